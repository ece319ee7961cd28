"""The envelope of a model file: its format, version and checksum."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np

from logitkit.files import replacing
from logitkit.store import structs

T = TypeVar("T")

FORMAT = "logitkit model"
VERSION = 2


class NeedsUpgrade(ValueError):
    """A sound file that holds something newer than this release."""


def checksum(model: object) -> str:
    """Of the content, not its layout. It shows accidents and edits, and proves no origin."""
    text = json.dumps(model, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write_model(path: str | os.PathLike[str], saved: structs.Model) -> None:
    model = msgspec.to_builtins(saved, enc_hook=np.generic.item)
    try:
        document = {"format": FORMAT, "version": VERSION, "checksum": checksum(model)}
    except ValueError:
        raise ValueError("The fit cannot be saved: some of its numbers overflowed.") from None
    with replacing(path) as draft:
        draft.write_text(json.dumps(document | {"model": model}) + "\n", encoding="utf-8")


def read_model(path: str | os.PathLike[str], build: Callable[[structs.Model], T]) -> T:
    """What `build` makes of the file's model. Whatever is wrong raises a ValueError."""
    document = _document(path)
    version = document.get("version")
    try:
        if type(version) is int and version > VERSION:
            raise NeedsUpgrade(f"its format is {version}, and this one reads up to {VERSION}.")
        if type(version) is not int or version < 1:
            raise ValueError("its version is not valid.")
        if document.get("checksum") != checksum(document.get("model")):
            raise ValueError("its checksum does not match.")
        return build(structs.from_json(document.get("model"), structs.Model))
    except NeedsUpgrade as error:
        raise ValueError(f"{path} is from a newer logitkit: {error} Upgrade logitkit.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or has been edited: {error}") from None


def _document(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes(), parse_constant=_refuse_constant)
    except FileNotFoundError:
        raise ValueError(f"The model file {path} does not exist.") from None
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a logitkit model file, or is truncated or damaged: {error}."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a logitkit model file.")
    return document


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
