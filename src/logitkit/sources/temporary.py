"""Temporary files that readers open by path, and that go with the process even if it is killed.

On Linux they have no name, and are opened through /proc. Elsewhere a file without a name cannot
be opened again (on Windows, nor can one marked delete-on-close), so they are kept in a folder
that a second process removes when this one ends.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path, PosixPath
from typing import IO

_DESCRIPTORS = "/proc/self/fd"

# Its input ends when our process does. Windows may close our other files a moment later.
_CLEANER = """
import os, shutil, sys, time
sys.stdin.read()
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""
# Cleaners of folders that could not be removed on `close`. Their pipes must stay open.
_waiting: list[subprocess.Popen[bytes]] = []


class TemporaryFiles:
    """A set of files that only this user can read."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._folder: Path | None = None

    def create(self) -> Path:
        """The path of a new, empty file."""
        return self._create_unnamed() or self._create_named()

    def close(self) -> None:
        self._folder = None
        self._cleanup.close()

    def _create_unnamed(self) -> Path | None:
        if sys.platform != "linux":
            return None
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(prefix="logitkit-", buffering=0))
            path = _UnnamedPath(_DESCRIPTORS, str(file.fileno()))
            # Each holds a descriptor, and a glob may match more files than a process can open.
            if file.fileno() >= os.sysconf("SC_OPEN_MAX") // 4 or not os.access(path, os.W_OK):
                return None
            path.file = file
            self._cleanup.push(stack.pop_all())
            return path

    def _create_named(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="logitkit-"))
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            # In a frozen application, the executable would start the application again.
            if not getattr(sys, "frozen", False):
                self._cleanup.callback(_remove, self._folder, _start_cleaner(self._folder))
        descriptor, name = tempfile.mkstemp(dir=self._folder)
        os.close(descriptor)
        return Path(name)


class _UnnamedPath(PosixPath):
    """A path to an open descriptor, whose number will be another file's once it is closed."""

    file: IO[bytes] | None = None

    def __fspath__(self) -> str:
        if self.file is not None and self.file.closed:
            raise ValueError("This table is closed, and its temporary copy is gone. Open it again.")
        return str(self)


def _start_cleaner(folder: Path) -> subprocess.Popen[bytes]:
    """Start the process that removes the folder, in a session that Ctrl-C does not reach."""
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANER, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _remove(folder: Path, cleaner: subprocess.Popen[bytes]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Windows cannot delete a file that is open, as a reader's is while a traceback holds it.
        _waiting.append(cleaner)
    else:
        with cleaner:
            cleaner.kill()
