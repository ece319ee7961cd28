"""Large designs, left in the caller's memory and read by the compiled kernels."""

from __future__ import annotations

import copy

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design import build
from logitkit.design.base import Design
from logitkit.design.features import Codes, Features
from logitkit.design.fused import FusedLosses
from logitkit.design.gathering import with_used_columns
from logitkit.kernels import grams, several, squares, sweeps
from logitkit.kernels.lanes import SIDE
from logitkit.kernels.storage import Storage, frozen, unsigned
from logitkit.partitions import threads


def _tile_rows(columns: int, column_major: bool) -> int:
    # Column-major tiles need long runs to stream well; row-major ones fit the first-level cache.
    return 1024 if column_major else min(max(2**12 // max(columns, 1) // 8 * 8, 8), 256)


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


class Compiled(Design):
    """Rows `start` to `stop` of the features; column `j` is stored column `slots[j]`."""

    def __init__(self, features: Features, centre: Floats, intercept: bool) -> None:
        self.features, self.intercept = features, intercept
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

    @property
    def fused(self) -> FusedLosses:
        return FusedLosses(self)

    def to_stored(self, coef: Floats) -> Floats:
        if self._in_order:
            return frozen(coef)
        stored = np.zeros((len(coef), self._width))
        stored[:, self.slots] = coef
        return frozen(stored)

    def from_stored(self, sums: Floats) -> Floats:
        return sums if self._in_order else sums.take(self.slots, axis=1)

    def matvec(self, coef: Floats) -> Floats:
        out = np.empty((len(coef), self.rows))
        passes = sweeps if len(coef) == 1 else several
        passes.matvec(self.storage, self.start, self.stop, self.to_stored(coef), out)
        return out

    def rmatvec(self, residual: Floats) -> Floats:
        out = np.zeros((len(residual), self._width))
        X, residual = self.storage, np.array(residual, order="C")
        passes = sweeps if len(residual) == 1 else several
        if not self.shares_out_columns:
            passes.rmatvec(X, self.start, self.stop, residual, out)
            return self.from_stored(out)

        def share(run: tuple[int, int]) -> None:
            own = X._replace(dense=X.dense[slice(*run)], centre=X.centre[slice(*run)])
            sums = np.zeros((len(residual), 1 + len(own.centre)))
            passes.rmatvec(own, self.start, self.stop, residual, sums)
            out[:, 0], out[:, 1 + run[0] : 1 + run[1]] = sums[:, 0], sums[:, 1:]

        threads.run(share, threads.runs(len(X.centre)))
        return self.from_stored(out)

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        out, stored = np.zeros((1, self._width)), self.to_stored(vector[None])[0]
        sweeps.gram_product(self.storage, self.start, self.stop, frozen(weight), stored, out)
        product: Floats = self.from_stored(out)[0]
        return product

    def new_dense_gram(self) -> Floats:
        """Zeros for the kernels to add the dense columns' products to."""
        return np.zeros((self._dense_width + SIDE,) * 2)

    def gram(self, weight: Floats) -> Floats:
        split, dense = self._dense_width, self.new_dense_gram()
        cross, square = np.zeros((self._width - split, split)), np.zeros((self._width - split,) * 2)
        grams.gram(self.storage, self.start, np.sqrt(weight), dense, cross, square)
        upper = dense[:split, :split]
        if len(square):
            upper = np.block([[upper, cross.T], [cross, square]])
        return self.from_upper(upper)

    def from_upper(self, upper: Floats) -> Floats:
        """A symmetric matrix for the design's columns, from the upper half for the stored."""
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
        diagonal: Floats = self.from_stored(out[None])[0]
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
        return Compiled(features, self.storage.centre, self.intercept)

    def select(self, columns: Integers) -> Design:
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        features = self._own_features().select(columns[int(intercept) :] - self.intercept)
        matrix = features.indexed
        if isinstance(matrix, sparse.csr_array) and features.stored_width > 2 * len(columns):
            features = with_used_columns(features, matrix)
        return build.build_design(features, self.storage.centre, bool(intercept))

    def replace(self, columns: Integers, values: Floats) -> Design:
        features = self._own_features().replace(columns - self.intercept, values.T)
        centre = np.concatenate([self.storage.centre, np.zeros(len(columns))])
        return build.build_design(features, centre, self.intercept)

    def toarray(self) -> Floats:
        return build.written_out(self._own_features(), self.storage.centre, self.intercept).T
