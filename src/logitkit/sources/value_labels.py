"""Value labels: the names that Stata, SPSS and SAS give to the codes of a column."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.sources.cells import sentinels

Code: TypeAlias = float | str


class LabelledColumn:
    """The codes that a column holds, and whether they are categories.

    Labels alone do not make a factor: an age may have only 99 labelled, as "refused". So numbers
    are a factor if most of their distinct values have labels, or if `is_forced`.
    """

    def __init__(self, labels: Mapping[Code, str], is_forced: bool, na: tuple[str, ...]) -> None:
        self._labels, self._is_forced = labels, is_forced
        self._codes: set[Code] = set()
        self._missing = {*na, *sentinels(na)}

    def add(self, values: pa.ChunkedArray) -> None:
        found = pc.unique(values).drop_null().to_pylist()
        codes = [code for code in found if code not in self._missing]
        self._codes.update(self._labels.keys() & codes)
        # Twice as many codes as labels prove a measurement, whose values need not be held.
        self._codes.update(codes if self._is_forced else codes[: 2 * len(self._labels) + 1])

    @property
    def named(self) -> dict[Code, str]:
        """The labelled codes that some row has. A label such as "18" for 18 is no name."""
        found = sorted(self._codes & self._labels.keys())
        return {code: self._labels[code] for code in found if self._labels[code] != spell(code)}

    @property
    def is_factor(self) -> bool:
        return self._is_forced or 2 * len(self.named) > len(self._codes)

    def levels(self) -> dict[Code, str]:
        """In the order of the codes. Codes that share a label stay apart, as "other (8)"."""
        names = {code: spell(code) for code in self._codes} | dict(self._labels)
        uses = Counter(names.values())
        return {
            code: names[code] if uses[names[code]] == 1 else f"{names[code]} ({spell(code)})"
            for code in sorted(self._codes)
        }


def apply_levels(values: pa.ChunkedArray, levels: Mapping[Code, str]) -> pa.Array:
    positions = pd.Index(list(levels)).get_indexer(values.to_pandas())
    indices = pa.array(positions, pa.int32(), mask=positions < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(levels.values(), pa.large_string()))


def spell(code: Code) -> str:
    return str(code) if isinstance(code, str) else repr(code).removesuffix(".0")
