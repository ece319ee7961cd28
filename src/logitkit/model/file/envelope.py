"""Reading and writing a model file, whose envelope holds a format, version and checksum."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from logitkit.files import replace_atomically
from logitkit.model.file import structs
from logitkit.model.file.structs import VERSION

T = TypeVar("T")

FORMAT = "logitkit model"
# The covariance of 5,000 coefficients takes 600 MB, and the largest formula a million lists.
_MOST_BYTES = 2 * 10**9
_MOST_LISTS = 3_000_000


class NeedsUpgrade(ValueError):
    """A sound file that holds something newer than this release."""


def checksum(model: object) -> str:
    """A SHA-256 of the content, not its layout. It shows accidents and edits, not origin."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write_model(path: str | os.PathLike[str], saved: structs.Model) -> None:
    """Write a model file. One that exists is replaced only on success."""
    model = structs.to_data(saved)
    try:
        document = {"format": FORMAT, "version": VERSION, "checksum": checksum(model)}
    except ValueError:
        raise ValueError("The fit cannot be saved: some of its numbers overflowed.") from None
    text = json.dumps(document | {"model": model}) + "\n"
    _check_size(path, len(text))
    with replace_atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_model(path: str | os.PathLike[str], build: Callable[[structs.Model], T]) -> T:
    """What `build` makes of the file's model. Whatever is wrong raises a ValueError."""
    envelope = _read_envelope(path)
    try:
        if envelope.version > VERSION:
            raise NeedsUpgrade(
                f"its format is {envelope.version}, and this one reads up to {VERSION}."
            )
        if envelope.version < 1:
            raise ValueError("its version is not valid.")
        # Decoding by type stops at the first fault, so it goes before the checksum's plain parse.
        saved = msgspec.json.decode(envelope.model, type=structs.Model)
        if envelope.checksum != checksum(msgspec.json.decode(envelope.model)):
            raise ValueError("its checksum does not match.")
        return build(saved)
    except NeedsUpgrade as error:
        raise ValueError(f"{path} is from a newer logitkit: {error} Upgrade logitkit.") from None
    except (ValueError, RecursionError) as error:
        cause = str(error).removesuffix(".")
        raise ValueError(f"{path} is damaged or has been edited: {cause}.") from None


class _Envelope(msgspec.Struct):
    format: str = ""
    version: int = 0
    checksum: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def _read_envelope(path: str | os.PathLike[str]) -> _Envelope:
    try:
        _check_size(path, Path(path).stat().st_size)
        content = Path(path).read_bytes()
    except FileNotFoundError:
        raise ValueError(f"The model file {path} does not exist.") from None
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from None
    try:
        text = content.decode(json.detect_encoding(content))
        if text.count("[") + text.count("{") > _MOST_LISTS:
            raise ValueError(f"it has over {_MOST_LISTS:,} lists and objects")
        envelope = msgspec.json.decode(text, type=_Envelope)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a logitkit model file, or is truncated or damaged: {error}."
        ) from None
    if envelope.format != FORMAT:
        raise ValueError(f"{path} is not a logitkit model file.")
    return envelope


def _check_size(path: str | os.PathLike[str], size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError(f"{path} is too large for a model file: the limit is 2 GB.")
