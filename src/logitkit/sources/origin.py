"""Where a table's rows come from: its files, their temporary copies, and any cluster."""

import gzip
import os
import pickle
import platform
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, TypeVar

from logitkit.partitions import Partitions
from logitkit.partitions.connection import Client, connect
from logitkit.partitions.disk import name_disk_errors
from logitkit.sources.temporary import TemporaryFiles

Partition = TypeVar("Partition")

_COPY_SIZE = 2**20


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
