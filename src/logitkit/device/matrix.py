"""The design matrix of an array on a device, centred and cast to float64 in runs of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.design.features import Features
from logitkit.device.array_api import Array, Place, to_host

# 512 MB as float64: a GPU then takes longer over a run than Python takes to launch its kernels.
RUN_ENTRIES = 2**26
# About this many vectors are alive at once for each linear predictor.
_TEMPORARIES = 8


@dataclass(frozen=True)
class DeviceMatrix:
    """A view of the caller's array `X`, less `centre` and followed by the columns of `added`.

    `rows` picks from X and `order` from the stored columns; None picks all.
    """

    place: Place
    X: Array
    rows: Array | None = None
    centre: Array | None = None
    is_near_zero: bool = False  # whether products may be centred afterwards, with no loss
    added: Array | None = None
    order: Integers | None = None

    @property
    def count(self) -> int:
        return int((self.X if self.rows is None else self.rows).shape[0])

    @property
    def stored_width(self) -> int:
        return int(self.X.shape[1] + (0 if self.added is None else self.added.shape[1]))

    @property
    def slots(self) -> Integers:
        """The stored column that each of the view's columns shows."""
        return np.arange(self.stored_width) if self.order is None else self.order

    def runs(self, predictors: int = 1) -> Iterator[slice]:
        """Slices of rows that are few enough for the temporary arrays of a product."""
        length = max(RUN_ENTRIES // max(self.stored_width, _TEMPORARIES * predictors), 1)
        for first in range(0, self.count, length):
            yield slice(first, min(first + length, self.count))

    def as_given(self, run: slice) -> Array:
        """Rows of X as float64: a view, if that is what X holds."""
        return self.place.floats(self._stored(run))

    def _stored(self, run: slice) -> Array:
        if self.rows is None:
            return self.X[run, :]
        return self.place.take(self.X, self.rows[run])

    def centre_rows(self, run: slice) -> Array:
        xp = self.place.xp
        # The subtraction promotes float32, which saves a copy.
        values = self._stored(run) if self.X.dtype == xp.float32 else self.as_given(run)
        values = values - self.centre
        if self.added is not None:
            values = xp.concat([values, self.added[run, :]], axis=1)
        return values if self.order is None else xp.take(values, self.place.put(self.order), axis=1)

    def read_rows(self, run: slice) -> tuple[Array, Array | None]:
        """A run of rows, and the centre if it has yet to be subtracted from them.

        Centring writes the run out and reads it back, which doubles the cost of a pass.
        """
        if self.is_near_zero and self.order is None:
            return self.as_given(run), self.centre
        return self.centre_rows(run), None

    def positions(self, rows: Integers | Array) -> Array:
        """Where some of these rows lie in X."""
        return self.place.put(rows) if self.rows is None else self.place.take(self.rows, rows)

    def take(self, rows: Integers | Array) -> DeviceMatrix:
        added = None if self.added is None else self.place.take(self.added, rows)
        return replace(
            self, X=self.place.take(self.X, self.positions(rows)), rows=None, added=added
        )


# Given a run of rows and its linear predictors, returns their summed loss or None, and residuals.
RowTerms = Callable[[slice, Array], tuple[Array | None, Array]]


class DeviceDesign(Design):
    """A design matrix on a device. Values per row may be given on the host or on the device.

    Runs add up on the device, so the host waits for it once in a product.
    """

    is_one_block = True

    def __init__(self, stored: DeviceMatrix, intercept: bool) -> None:
        self.stored, self.intercept, self.place = stored, intercept, stored.place
        self.rows, self.columns = stored.count, intercept + len(stored.slots)
        self.row_entries = self.columns

    def _predict_runs(self, coef: Floats) -> Iterator[tuple[slice, Array, Array | None, Array]]:
        """For each run: its slice, the result of `read_rows`, and its linear predictors."""
        intercepts = self.place.put(coef[:, :1] if self.intercept else np.zeros((len(coef), 1)))
        slopes = self.place.put(coef[:, int(self.intercept) :])
        for run in self.stored.runs(len(coef)):
            values, centre = self.stored.read_rows(run)
            level = intercepts if centre is None else intercepts - slopes @ centre[:, None]
            yield run, values, centre, slopes @ values.T + level

    def matvec_by_run(self, coef: Floats) -> Iterator[tuple[slice, Array]]:
        """`matvec` for each run of rows, left on the device."""
        return ((run, eta) for run, _, _, eta in self._predict_runs(coef))

    def sweep(self, coef: Floats, terms: RowTerms) -> tuple[float, Floats]:
        """The total loss and the flat `rmatvec` of the residuals, from one read of the rows."""
        xp = self.place.xp
        value = xp.zeros((), dtype=xp.float64, device=self.place.device)
        sums: Array = 0.0
        for run, values, centre, eta in self._predict_runs(coef):
            own, residual = terms(run, eta)
            level, slopes = xp.sum(residual, axis=1, keepdims=True), residual @ values
            if centre is not None:
                slopes = slopes - level * centre
            sums = sums + (xp.concat([level, slopes], axis=1) if self.intercept else slopes)
            value = value if own is None else value + own
        return float(to_host(value)), to_host(sums).ravel()

    def _design_runs(self, predictors: int = 1) -> Iterator[tuple[slice, Array]]:
        xp = self.place.xp
        for run in self.stored.runs(predictors):
            shape = (run.stop - run.start, int(self.intercept))
            ones = xp.ones(shape, dtype=xp.float64, device=self.place.device)
            yield run, xp.concat([ones, self.stored.centre_rows(run)], axis=1)

    def matvec(self, coef: Floats) -> Floats:
        here = self.place.put(coef)
        return np.hstack([to_host(here @ X.T) for _, X in self._design_runs(len(coef))])

    def rmatvec(self, residual: Floats | Array) -> Floats:
        here = self.place.put(residual)
        return to_host(sum(here[:, run] @ X for run, X in self._design_runs()))

    def gram(self, weight: Floats | Array) -> Floats:
        root = self.place.xp.sqrt(self.place.put(weight))
        gram: Array = 0.0
        for run, X in self._design_runs():
            X *= root[run][:, None]
            gram = gram + X.T @ X
        return to_host(gram)

    def gram_diagonal(self, weight: Floats | Array) -> Floats:
        here = self.place.put(weight)
        return to_host(sum(here[run] @ (X * X) for run, X in self._design_runs()))

    def gram_product(self, weight: Floats | Array, vector: Floats) -> Floats:
        here = self.place.put(weight)
        return self.sweep(vector[None], lambda run, eta: (None, eta * here[run]))[1]

    def quadratic_forms(self, matrix: Floats) -> Floats:
        xp, here = self.place.xp, self.place.put(matrix)
        return np.hstack([to_host(xp.sum((X @ here) * X, axis=1)) for _, X in self._design_runs()])

    def block(self, rows: slice) -> Design:
        return self.take(np.arange(self.rows)[rows])

    def take(self, rows: Integers | Array) -> Design:
        return DeviceDesign(self.stored.take(rows), self.intercept)

    def select(self, columns: Integers) -> Design:
        intercept = bool(self.intercept and len(columns) > 0 and columns[0] == 0)
        order = self.stored.slots[columns[int(intercept) :] - self.intercept]
        return DeviceDesign(replace(self.stored, order=order), intercept)

    def replace(self, columns: Integers, values: Floats) -> Design:
        stored, added = self.stored, self.place.put(values.T)
        order = stored.slots.copy()
        order[columns - self.intercept] = stored.stored_width + np.arange(len(columns))
        if stored.added is not None:
            added = self.place.xp.concat([stored.added, added], axis=1)
        return DeviceDesign(replace(stored, added=added, order=order), self.intercept)

    def toarray(self) -> Floats:
        return np.vstack([to_host(X) for _, X in self._design_runs()])


# A centre within this many typical deviations of zero costs under a digit if it is applied late.
_NEAR_ZERO = 8.0


@dataclass(frozen=True)
class DeviceFeatures(Features):
    """Features on a device. `dense` is the caller's array; `rows`, if given, are those in use."""

    dense: Array
    rows: Array | None = None

    @cached_property
    def _matrix(self) -> DeviceMatrix:
        return DeviceMatrix(Place.of(self.dense), self.dense, self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.count, len(self.order)

    @property
    def entries(self) -> int:
        return self.shape[0] * self.stored_width

    @property
    def single(self) -> Flags:
        return np.full(len(self.order), self.dense.dtype == self._matrix.place.xp.float32)

    def take(self, rows: Integers) -> Features:
        return replace(self, rows=self._matrix.positions(rows))

    def select(self, columns: Integers) -> Features:
        return replace(self, order=self.order[columns])

    def compact(self) -> tuple[Features, Integers]:
        """The model's columns, fetched to the host."""
        place, (kept, order) = self._matrix.place, np.unique(self.order, return_inverse=True)
        runs = (self._matrix.as_given(run) for run in self._matrix.runs())
        fetched = [to_host(place.xp.take(run, place.put(kept), axis=1)) for run in runs]
        return Features(np.concatenate(fetched), None, order), kept

    def dense_rows(self, rows: Integers) -> Floats:
        return to_host(self._matrix.place.floats(self._matrix.take(rows).X))

    def not_finite(self) -> Iterator[tuple[int, int, float]]:
        xp = self._matrix.place.xp
        for run in self._matrix.runs():
            values = self._matrix.as_given(run)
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
            self._matrix,
            centre=self._matrix.place.put(centre),
            is_near_zero=bool(np.all(np.abs(centre) <= _NEAR_ZERO * deviation)),
            order=None if in_order else self.order,
        )
        return DeviceDesign(columns, intercept)
