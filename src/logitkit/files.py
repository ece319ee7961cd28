"""Output files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft to write; it takes the place of `path` only if the block succeeds."""
    if Path(path).is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/null must be written to, never replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    draft = name_draft(target)
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        # Windows cannot delete a draft that is still open, which must not hide the first error.
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    with replace_atomically(path) as draft:
        draft.write_bytes(content)


def name_draft(target: Path) -> Path:
    """An unused, hidden name beside `target`.

    `tempfile` is no help: on Windows it tries billions of names in a folder that is forbidden.
    """
    return target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
