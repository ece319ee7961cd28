"""Partitions for tests: quick stand-ins for a streamed file and for a cluster."""

import pickle
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cloudpickle

from logitkit.partitions import Budget, Streamed


def _ship(value):
    return pickle.loads(cloudpickle.dumps(value))


class Shipped(Streamed):
    """Partitions that, like a cluster's, pickle each task and result but not themselves."""

    def __reduce__(self):
        raise TypeError("A task refers to the parts themselves.")

    def results(self, task):
        return map(_ship, super().results(_ship(task)))

    def _store_each(self, store):
        return Streamed(self._loaders, len(self), self.budget)._store_each(store)

    def map(self, change):
        return _as_shipped(super().map(_ship(change)))

    def zip(self, other):
        return _as_shipped(super().zip(other))

    def select(self, numbers):
        return _as_shipped(super().select(numbers))

    def persist(self, note):
        parts, notes = super().persist(_ship(note))
        return _as_shipped(parts), _ship(notes)

    def shuffle(self, split, count):
        return _as_shipped(super().shuffle(_ship(split), count))


def _as_shipped(parts):
    return Shipped(parts._loaders, len(parts), parts.budget)


def in_parts(values, memory="1MB"):
    return _as_shipped(
        Streamed.of([lambda value=value: value for value in values], Budget.of(memory))
    )


def uneven_runs(rows, count=4):
    """Slices of different lengths, the first of one row."""
    cuts = sorted({0, 1, rows, *(int(rows * (k / count) ** 1.5) for k in range(count))})
    return [slice(*ends) for ends in pairwise(cuts)]


def open_files_in(folder):
    """The links in /proc to this process's open files under a folder, named or not."""
    links = []
    for link in Path("/proc/self/fd").iterdir():
        # Another thread may close a file after it is listed.
        with suppress(FileNotFoundError):
            if str(folder) in str(link.readlink()):
                links.append(link)
    return links
