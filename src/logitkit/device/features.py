"""X on a device. It is read a run of rows at a time, and never copied whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.design.features import Features
from logitkit.device.columns import Columns
from logitkit.device.design import DeviceDesign
from logitkit.device.place import Array, Place, to_host

# A centre within this many typical deviations of zero costs under a digit if it is applied late.
_NEAR_ZERO = 8.0


@dataclass(frozen=True)
class DeviceFeatures(Features):
    """`dense` is the caller's array, of any real type; `rows`, if given, are those in use."""

    dense: Array
    rows: Array | None = None

    @cached_property
    def _columns(self) -> Columns:
        return Columns(Place.of(self.dense), self.dense, self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self._columns.count, len(self.order)

    @property
    def entries(self) -> int:
        return self.shape[0] * self.stored_width

    @property
    def single(self) -> Flags:
        return np.full(len(self.order), self.dense.dtype == self._columns.place.xp.float32)

    def take(self, rows: Integers) -> Features:
        return replace(self, rows=self._columns.positions(rows))

    def select(self, columns: Integers) -> Features:
        return replace(self, order=self.order[columns])

    def compact(self) -> tuple[Features, Integers]:
        """The model's columns, fetched to the host."""
        place, (kept, order) = self._columns.place, np.unique(self.order, return_inverse=True)
        runs = (self._columns.given(run) for run in self._columns.runs())
        fetched = [to_host(place.xp.take(run, place.put(kept), axis=1)) for run in runs]
        return Features(np.concatenate(fetched), None, order), kept

    def dense_rows(self, rows: Integers) -> Floats:
        return to_host(self._columns.place.floats(self._columns.take(rows).X))

    def not_finite(self) -> Iterator[tuple[int, int, float]]:
        xp = self._columns.place.xp
        for run in self._columns.runs():
            values = self._columns.given(run)
            if not xp.all(finite := xp.isfinite(values)):
                row = int(xp.argmin(xp.astype(xp.all(finite, axis=1), xp.int8)))
                entries = to_host(values[row, :])
                column = int(np.argmin(np.isfinite(entries)))
                yield run.start + row, column, float(entries[column])

    def own_design(self, centre: Floats, intercept: bool) -> Design:
        sample = self.dense_rows(np.linspace(0, self.shape[0] - 1, 63).astype(np.intp))
        deviation = np.median(np.abs(sample - centre), axis=0)
        in_order = np.array_equal(self.order, np.arange(self.stored_width))
        columns = replace(
            self._columns,
            centre=self._columns.place.put(centre),
            is_near_zero=bool(np.all(np.abs(centre) <= _NEAR_ZERO * deviation)),
            order=None if in_order else self.order,
        )
        return DeviceDesign(columns, intercept)
