"""Large design matrices, left in the caller's memory and read by the compiled kernels."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.design.explicit import to_transposed
from logitkit.design.features import Codes, Features
from logitkit.kernels import gather, grams, several, squares, sweeps
from logitkit.kernels.lanes import SIDE
from logitkit.kernels.storage import Storage, frozen, unsigned
from logitkit.partitions import threads

_NO_VALUES, _NO_MATRIX = np.empty(0), np.empty((0, 0))
_WIDEST_EXPANDED = 128


class Compiled(Design):
    """A view of rows `start` to `stop` of the features; column `j` is stored column `slots[j]`.

    `build` chooses the storage anew when columns are selected or replaced. The kernels behind the
    binary and multinomial methods compute a log loss and its derivatives in one read of the rows.
    """

    is_compiled = True

    def __init__(
        self,
        features: Features,
        centre: Floats,
        intercept: bool,
        build: Callable[[Features, Floats, bool], Design],
    ) -> None:
        self.features, self.intercept, self._build = features, intercept, build
        self.storage = _storage(features, centre)
        self.slots = np.concatenate([np.zeros(int(intercept), np.intp), features.order + 1])
        self.start, self.stop = 0, len(features.dense)
        self.rows, self.columns = self.stop, len(self.slots)
        self.row_entries = 1 + features.entries / max(self.rows, 1)
        self._dense_width = 1 + features.dense.shape[1]
        self._width = 1 + features.stored_width
        # Short columns stream best when they are not cut into blocks of rows.
        is_wide = features.indexed is None and self.rows < self._width
        self.shares_out_columns = is_wide and self.storage.column_major
        self._in_order = np.array_equal(self.slots, np.arange(self._width))

    def _to_stored(self, coef: Floats) -> Floats:
        if self._in_order:
            return frozen(coef)
        stored = np.zeros((len(coef), self._width))
        stored[:, self.slots] = coef
        return frozen(stored)

    def _from_stored(self, sums: Floats) -> Floats:
        return sums if self._in_order else sums.take(self.slots, axis=1)

    def matvec(self, coef: Floats) -> Floats:
        out = np.empty((len(coef), self.rows))
        passes = sweeps if len(coef) == 1 else several
        passes.matvec(self.storage, self.start, self.stop, self._to_stored(coef), out)
        return out

    def rmatvec(self, residual: Floats) -> Floats:
        out = np.zeros((len(residual), self._width))
        X, residual = self.storage, np.array(residual, order="C")
        passes = sweeps if len(residual) == 1 else several
        if not self.shares_out_columns:
            passes.rmatvec(X, self.start, self.stop, residual, out)
            return self._from_stored(out)

        def add_columns(run: tuple[int, int]) -> None:
            own = X._replace(dense=X.dense[slice(*run)], centre=X.centre[slice(*run)])
            sums = np.zeros((len(residual), 1 + len(own.centre)))
            passes.rmatvec(own, self.start, self.stop, residual, sums)
            out[:, 0], out[:, 1 + run[0] : 1 + run[1]] = sums[:, 0], sums[:, 1:]

        threads.run(add_columns, threads.split_evenly(len(X.centre)))
        return self._from_stored(out)

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        out, stored = np.zeros((1, self._width)), self._to_stored(vector[None])[0]
        sweeps.gram_product(self.storage, self.start, self.stop, frozen(weight), stored, out)
        product: Floats = self._from_stored(out)[0]
        return product

    def _new_dense_gram(self) -> Floats:
        """Zeros for the kernels to add the dense columns' products to."""
        return np.zeros((self._dense_width + SIDE,) * 2)

    def gram(self, weight: Floats) -> Floats:
        split, dense = self._dense_width, self._new_dense_gram()
        cross, square = np.zeros((self._width - split, split)), np.zeros((self._width - split,) * 2)
        grams.gram(self.storage, self.start, np.sqrt(weight), dense, cross, square)
        upper = dense[:split, :split]
        if len(square):
            upper = np.block([[upper, cross.T], [cross, square]])
        return self._from_upper(upper)

    def _from_upper(self, upper: Floats) -> Floats:
        """The Gram matrix of the design's columns, from the upper triangle for the stored ones."""
        upper = upper[: self._width, : self._width]
        whole = np.where(np.tri(self._width, dtype=bool), upper.T, upper)
        return whole if self._in_order else whole[np.ix_(self.slots, self.slots)]

    def gram_diagonal(self, weight: Floats) -> Floats:
        out, split = np.zeros(self._width), self._dense_width
        out[0] = weight.sum()
        if split > 1:
            squares.dense_squares(self.storage, self.start, frozen(weight), out[1:])
        if self._width > split:
            squares.indexed_squares(self.storage, self.start, frozen(weight), out[split:])
        diagonal: Floats = self._from_stored(out[None])[0]
        return diagonal

    def quadratic_forms(self, matrix: Floats) -> Floats:
        stored, split = np.zeros((self._width, self._width)), self._dense_width
        stored[np.ix_(self.slots, self.slots)] = matrix
        cross, square = frozen(stored[split:, :split]), frozen(stored[split:, split:])
        out = np.empty(self.rows)
        buffer = np.empty((min(max(2**16 // split, 512), self.rows), split))
        for row in range(0, self.rows, max(len(buffer), 1)):
            tile, rows = buffer[: self.rows - row], slice(row, row + len(buffer))
            squares.copy_tile(self.storage, self.start + row, tile)
            out[rows] = np.einsum("ij,ij->i", tile @ stored[:split, :split], tile)
            if len(square):
                squares.indexed_forms(
                    self.storage, self.start + row, tile, cross, square, out[rows]
                )
        return out

    def block(self, rows: slice) -> Design:
        block = copy.copy(self)
        block.start, block.stop = self.start + rows.start, self.start + rows.stop
        block.rows = block.stop - block.start
        return block

    def _own_features(self) -> Features:
        if self.rows == len(self.features.dense):
            return self.features
        return self.features.take(np.arange(self.start, self.stop))

    def take(self, rows: Integers) -> Design:
        features = self.features.take(rows + self.start)
        return Compiled(features, self.storage.centre, self.intercept, self._build)

    def select(self, columns: Integers) -> Design:
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        features = self._own_features().select(columns[int(intercept) :] - self.intercept)
        matrix = features.indexed
        if isinstance(matrix, sparse.csr_array) and features.stored_width > 2 * len(columns):
            features = _compact_sparse(features, matrix)
        return self._build(features, self.storage.centre, bool(intercept))

    def replace(self, columns: Integers, values: Floats) -> Design:
        features = self._own_features().replace(columns - self.intercept, values.T)
        centre = np.concatenate([self.storage.centre, np.zeros(len(columns))])
        return self._build(features, centre, self.intercept)

    def toarray(self) -> Floats:
        return to_transposed(self._own_features(), self.storage.centre, self.intercept).T

    def binary_loss(
        self, coef: Floats, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> tuple[float, Floats]:
        return self._sweep(sweeps.binary_gradient, coef[None], labels, weight, offset, _NO_MATRIX)

    @property
    def expands(self) -> bool:
        """Whether `binary_expansion` is available, which gives the Hessian too, and cheaply."""
        return self.features.indexed is None and self.features.stored_width <= _WIDEST_EXPANDED

    def binary_expansion(
        self, coef: Floats, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> tuple[float, Floats, Floats]:
        upper = self._new_dense_gram()
        slope = self._sweep(sweeps.binary_gradient, coef[None], labels, weight, offset, upper)
        return *slope, self._from_upper(upper)

    def multinomial_loss(
        self,
        coef: Floats,
        classes: int,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
    ) -> tuple[float, Floats]:
        offset = _NO_MATRIX if offset is None else offset
        return self._sweep(several.multinomial_gradient, coef, labels, weight, offset, classes)

    def multinomial_product(
        self, probabilities: Floats, weight: Floats | None, vector: Floats
    ) -> Floats:
        """The Hessian's product with `vector`."""
        stored = self._to_stored(vector)
        rows = frozen(probabilities), frozen(_NO_VALUES if weight is None else weight)
        out = np.zeros(stored.shape)
        several.multinomial_product(self.storage, self.start, self.stop, stored, *rows, out)
        return self._from_stored(out).ravel()

    def _sweep(
        self,
        kernel: Any,
        coef: Floats,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
        *more: object,
    ) -> tuple[float, Floats]:
        stored = self._to_stored(coef)
        gradient = np.zeros(stored.shape)
        outcome = (frozen(_NO_VALUES if own is None else own) for own in (labels, weight, offset))
        value = kernel(self.storage, self.start, self.stop, stored, *outcome, gradient, *more)
        return value, self._from_stored(gradient).ravel()


def _storage(features: Features, centre: Floats) -> Storage:
    dense, indexed = features.dense, features.indexed
    column_major = dense.strides[0] < dense.strides[1] and not dense.flags.c_contiguous
    tile = _tile_rows(dense.shape[1], column_major)
    head = frozen(dense.T if column_major else dense), column_major, frozen(centre)
    if indexed is None:
        return Storage(*head, None, 0, None, None, tile)
    if isinstance(indexed, Codes):
        return Storage(*head, None, indexed.codes.shape[1], unsigned(indexed.codes), None, tile)
    starts, indices = unsigned(indexed.indptr), unsigned(indexed.indices)
    tile = min(tile, _tile_rows(indexed.nnz // max(len(dense), 1), False))
    is_one_hot = (indexed.data[:64] == 1).all() and (indexed.data == 1).all()
    return Storage(*head, starts, 0, indices, None if is_one_hot else frozen(indexed.data), tile)


def _tile_rows(columns: int, column_major: bool) -> int:
    # Column-major tiles need long runs to stream well; row-major ones fit the first-level cache.
    return 1024 if column_major else min(max(2**12 // max(columns, 1) // 8 * 8, 8), 256)


def _compact_sparse(features: Features, matrix: sparse.csr_array) -> Features:
    """`Features.compact` for the sparse columns, several times faster than SciPy's indexing."""
    split, order = features.dense.shape[1], features.order.copy()
    if not len(used := np.unique(order[order >= split]) - split):
        return Features(features.dense, None, order)
    place = np.full(matrix.shape[1], -1, dtype=np.int32)
    place[used] = np.arange(len(used))
    order[order >= split] = split + place[order[order >= split] - split]
    old, columns, values = matrix.indptr, unsigned(matrix.indices), frozen(matrix.data)
    runs = threads.split_evenly(matrix.shape[0])
    starts = np.zeros_like(old)

    def count(run: tuple[int, int]) -> None:
        gather.count_kept(frozen(old[run[0] :]), columns, place, starts[1:][run[0] : run[1]])

    def fill(run: tuple[int, int]) -> None:
        source, target = slice(old[run[0]], None), slice(starts[run[0]], starts[run[1]])
        gather.copy_kept(columns[source], values[source], place, indices[target], data[target])

    threads.run(count, runs)
    np.cumsum(starts, out=starts)
    indices, data = np.empty(starts[-1], starts.dtype), np.empty(starts[-1], values.dtype)
    threads.run(fill, runs)
    shape = (matrix.shape[0], len(used))
    return Features(features.dense, sparse.csr_array((data, indices, starts), shape), order)
