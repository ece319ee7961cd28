"""Checks that an output can be written, made before the work that would fill it."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from logitkit.files import name_draft

_STDIN, _STDOUT = 0, 1


def check_writable(output: Path) -> None:
    if str(output) == "-":
        raise ValueError("This output needs a file name, not '-'.")
    if output.is_dir():
        raise ValueError(f"Cannot write {output}: it is a folder.")
    if output.exists() and not os.access(output, os.W_OK):
        raise ValueError(f"Cannot write {output}: it is read-only.")
    if output.exists() and not output.is_file():
        return
    draft = name_draft(Path(os.path.realpath(output)))
    if not draft.parent.is_dir():
        raise ValueError(f"Cannot write {output}: the folder {draft.parent} does not exist.")
    try:
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise ValueError(f"Cannot write {output}: {error.strerror}.") from None


def check_not_input(output: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse a file that is also read, under any name. No `output` means standard output.

    An input that is a folder would take any new file in it for data.
    """
    inputs = list(inputs)
    for folder in filter(Path.is_dir, inputs):
        if output and folder.resolve() in Path(os.path.realpath(output)).parents:
            raise ValueError(
                f"Cannot write {output}: it is inside the input folder {folder}. Choose another."
            )
    written = _identity(output or _STDOUT)
    if written is None:
        return
    sources: dict[Path | int, str] = {path: str(path) for path in inputs}
    for source, name in {**sources, _STDIN: "on standard input"}.items():
        if _identity(source) == written:
            raise ValueError(
                f"Cannot write {output or 'to standard output'}: it is the input {name}. "
                "Choose another name."
            )


def _identity(file: Path | int) -> tuple[int, int] | None:
    """What all links to a regular file share. A terminal or a pipe has none."""
    with suppress(OSError):
        status = os.fstat(file) if isinstance(file, int) else file.stat()
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
