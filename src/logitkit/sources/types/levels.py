"""Text columns and their levels: dictionary encoding, blanks, letter case and order.

Cells are an Arrow array of text. A `Column` is what a table gives in the end: numbers or a factor.
"""

import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.messages import quote

Column: TypeAlias = "NDArray[Any] | pd.Categorical"

# Up to this many values, a loop in Python is faster than a call of pandas.
_FEW_LEVELS = 1000


@dataclass(frozen=True)
class DictionaryColumn:
    """Dictionary-encoded text: row i holds `values[codes[i]]`. Values may repeat or be null."""

    values: pa.Array
    codes: NDArray[np.int32]

    @classmethod
    def join(cls, chunks: Sequence[pa.DictionaryArray]) -> Self:
        """One column from batches made by `encode_cells`."""
        starts = np.cumsum([0] + [len(chunk.dictionary) for chunk in chunks]).tolist()
        return cls(
            pa.concat_arrays([chunk.dictionary.cast(pa.large_string()) for chunk in chunks]),
            np.concatenate(
                [c.indices.to_numpy() + s for c, s in zip(chunks, starts[:-1], strict=True)]
            ),
        )

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.values))

    def first(self, among: NDArray[np.bool_]) -> tuple[int, str]:
        """The first row whose value is among the flagged ones, and that value."""
        row = int(np.argmax(among[self.codes]))
        return row, self.values[int(self.codes[row])].as_py()

    def categorical(self) -> pd.Categorical:
        # Arrow sorts UTF-8 bytes, which is code-point order.
        levels = pc.unique(self.values).drop_null().sort()
        rank = pc.index_in(self.values, value_set=levels).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(rank[self.codes], pd.Index(levels.to_pandas()))


def encode_cells(cells: pa.Array) -> pa.DictionaryArray:
    return pc.dictionary_encode(cells, null_encoding="encode")


def null_out(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """The cells with null for each spelling of missing."""
    absent = pc.is_in(cells, value_set=pa.array(missing, cells.type))
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def without_blanks(cells: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """The cells with null for text that is empty, only white space, or a spelling of missing."""
    spaces = pc.utf8_is_space(cells)
    return null_out(pc.if_else(spaces, None, cells) if spaces.true_count else cells, ["", *missing])


def is_blank(values: "pd.Index[Any]") -> NDArray[np.bool_]:
    """Which of these values, none of them null, are text that is empty or only white space."""
    if values.dtype.kind not in "OU":
        return np.zeros(len(values), dtype=bool)
    if isinstance(values.dtype, pd.StringDtype) and len(values) > _FEW_LEVELS:
        return np.asarray(values.str.strip() == "")
    return np.array([isinstance(v, str) and not v.strip() for v in values.tolist()], dtype=bool)


def without_levels(column: pd.Categorical, unwanted: NDArray[np.bool_]) -> pd.Categorical:
    """Remove some levels. Unlike `remove_categories`, this never sorts those that are left."""
    return column.set_categories(column.categories[~unwanted]) if unwanted.any() else column


def normalise_text(text: str) -> str:
    """One spelling for text that looks the same: composed accents and ordinary spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def normalise_cells(cells: pa.Array) -> pa.Array:
    """`normalise_text` for every cell."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return pa.array([cell and normalise_text(cell) for cell in cells.to_pylist()], cells.type)


def match_cells(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells match the regular expression as a whole. Nulls do not."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def level_counts(column: pd.Categorical, rows: NDArray[Any] | None = None) -> NDArray[np.int64]:
    """How many rows each level has, if entry i of the column stands for `rows[i]` of them."""
    present = column.codes >= 0
    weights = None if rows is None else rows[present]
    return np.bincount(column.codes[present], weights, len(column.categories)).astype(np.int64)


def case_variants(column: pd.Categorical, rows: NDArray[Any] | None = None) -> list[list[int]]:
    """Groups of codes whose levels differ only in case, each from commonest to rarest."""
    if column.categories.inferred_type != "string":
        return []
    folded = pc.utf8_lower(pc.utf8_upper(pc.utf8_normalize(pa.array(column.categories), "NFKD")))
    if len(pc.unique(folded)) == len(folded):
        return []
    counts = level_counts(column, rows)
    keys = folded.to_pylist()
    groups: dict[str, list[int]] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        groups.setdefault(keys[code], []).append(code)
    return [group for group in groups.values() if len(group) > 1]


def merge_levels(column: pd.Categorical, groups: list[list[int]]) -> pd.Categorical:
    """The column with each group under its first spelling."""
    # The extra entry sends the missing code, -1, to itself.
    target = np.append(np.arange(len(column.categories)), -1)
    for group in groups:
        target[group] = group[0]
    joined = pd.Categorical.from_codes(target[column.codes], dtype=column.dtype)
    return without_levels(joined, target[:-1] != np.arange(len(column.categories)))


# The order of more levels than this means nothing, unless the column is ordered.
MOST_COMPARED = 1000


def join_orders(name: str, orders: Iterable[Sequence[Hashable]]) -> list[Hashable]:
    """The one order of a column's levels that agrees with each partition's, or a ValueError."""
    if (joined := _find_order(orders)) is None:
        raise ValueError(
            f"Column {quote(name)} is ordered, but its partitions do not agree on one order of the "
            "levels. Give every file or partition the same categories."
        )
    return joined


def is_agreed(levels: Collection[Hashable], orders: Iterable[Sequence[Hashable]]) -> bool:
    """Whether these levels are in the only order that agrees with all the others."""
    return len(levels) <= MOST_COMPARED and _find_order(orders) == list(levels)


def _find_order(orders: Iterable[Sequence[Hashable]]) -> list[Hashable] | None:
    """The order that agrees with all of these, if there is exactly one."""
    sorter: TopologicalSorter[Hashable] = TopologicalSorter()
    steps: set[tuple[Hashable, Hashable]] = set()
    for order in orders:
        for level in order:
            sorter.add(level)
        steps.update(pairwise(order))
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        joined = list(sorter.static_order())
    except CycleError:
        return None
    return joined if steps.issuperset(pairwise(joined)) else None
