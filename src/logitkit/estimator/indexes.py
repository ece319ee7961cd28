"""Rows are matched by position, so arguments with one pandas index in two orders get a warning."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from logitkit.diagnoses import DataWarning, warn


@dataclass(frozen=True)
class IndexHash:
    """Two sums of the hashes of an index's labels. Only `by_position` depends on their order.

    Adding gives the sums of two indexes end to end, so that partitions can be hashed apart.
    """

    rows: int = 0
    total: int = 0
    by_position: int = 0

    @classmethod
    def of(cls, index: Any) -> IndexHash:
        import pandas as pd

        hashes = pd.util.hash_pandas_object(pd.Index(index)).to_numpy()
        positions = np.arange(len(hashes), dtype=np.uint64)
        return cls(len(hashes), int(hashes.sum()), int(hashes @ positions))

    def __add__(self, other: IndexHash) -> IndexHash:
        by_position = self.by_position + other.by_position + self.rows * other.total
        total = self.total + other.total
        return IndexHash(self.rows + other.rows, total % 2**64, by_position % 2**64)


def is_pandas(values: Any) -> bool:
    # Arrays must not pay for importing pandas.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, (pandas.DataFrame, pandas.Series))


def compare_indexes(arguments: Mapping[str, Any]) -> None:
    """Of the arguments that are pandas frames or series."""
    indexes = {name: own.index for name, own in arguments.items() if is_pandas(own)}
    if len(indexes) > 1:
        first, *others = indexes.values()
        if not all(map(first.equals, others)):
            # Codes make 1 and 1.0 one label, and can be hashed whatever the labels are.
            codes, _ = first.append(others).factorize()
            runs = np.split(codes, np.cumsum([len(own) for own in indexes.values()])[:-1])
            compare_hashes(dict(zip(indexes, map(IndexHash.of, runs), strict=True)))


def compare_hashes(hashes: Mapping[str, IndexHash]) -> None:
    for (first, one), (second, other) in combinations(hashes.items(), 2):
        if (one.rows, one.total) == (other.rows, other.total) and one != other:
            message = (
                f"{first} and {second} have the same index in different orders, but rows are "
                f"matched by position. To match them by index, pass {second}.loc[{first}.index]; "
                f"if the positions are right, pass {second}.values."
            )
            warn(DataWarning(message))
            return
