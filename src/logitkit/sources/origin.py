"""Where a table's rows come from: its files, their temporary copies, and any cluster.

Readers open a copy by its path, and it goes with the process even if that is killed. On Linux it
has no name, and is opened through /proc. Elsewhere a file without a name cannot be opened again
(on Windows, nor can one marked delete-on-close), so copies are kept in a folder that a second
process removes when this one ends.
"""

import gzip
import os
import pickle
import platform
import shutil
import subprocess
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path, PosixPath
from typing import IO, Any, TypeVar

from logitkit.partitions import Partitions
from logitkit.partitions.connection import Client, connect
from logitkit.partitions.disk import name_disk_errors

Partition = TypeVar("Partition")

_COPY_SIZE = 2**20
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


class Origin:
    """A table's name, the files behind it, their temporary copies and any cluster that reads them.

    Copies go on `close`, when this is unreferenced, or with the process. The path of a copy is good
    in this process only, and must not be resolved.
    """

    def __init__(self, name: str = "the table") -> None:
        self.name = name
        self.paths: list[Path] = []
        self.client: Client = None
        self._listing = b""
        self._copies = TemporaryFiles()
        self._connection = ExitStack()
        weakref.finalize(self, self._copies.close)

    def connect(self, scheduler: str | Client, files: Mapping[str, Path]) -> None:
        """Connect to a Dask cluster, and check that all its workers see these files."""
        self.client = self._connection.enter_context(connect(scheduler))
        sizes = [(label, str(path), path.stat().st_size) for label, path in files.items()]
        # The token keeps a worker from trusting its check for an earlier table.
        self._listing = pickle.dumps((uuid.uuid4(), sizes))
        self.client.run(partial(_check_files, self._listing))

    def close(self) -> None:
        self._copies.close()
        self._connection.close()

    @contextmanager
    def new_copy(self) -> Iterator[Path]:
        """An empty file to write. An OSError in the block is blamed on the temporary folder."""
        with name_disk_errors():
            yield self._copies.create()

    def copy(self, source: IO[Any] | gzip.GzipFile) -> Path:
        """Copy a stream to a temporary file. Text is written as UTF-8."""
        with self.new_copy() as path:
            pass
        # Reading stays outside `name_disk_errors`, so that each failure is named rightly.
        while data := source.read(_COPY_SIZE):
            with name_disk_errors(), path.open("ab") as copy:
                copy.write(data.encode() if isinstance(data, str) else data)
        return path

    def on_workers(self, loaders: Sequence[Callable[[], Partition]]) -> Partitions[Partition]:
        """The partitions that these functions load, each on one of the cluster's workers."""
        from logitkit.partitions.cluster import Distributed

        # A worker may join after `connect`.
        return Distributed.of(loaders, self.client, partial(_check_files, self._listing))


@lru_cache(maxsize=8)
def _check_files(listing: bytes) -> None:
    """Check, on a worker and once for each table, that its files have the expected sizes."""
    for label, path, size in pickle.loads(listing)[1]:
        is_readable = os.access(path, os.R_OK)
        if not is_readable or Path(path).stat().st_size != size:
            fault = "has a different copy of" if is_readable else "cannot read"
            raise ValueError(
                f"The Dask worker on {platform.node()} {fault} {label}. Every worker must find "
                f"the same file at {path}, as on a shared disk."
            )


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
