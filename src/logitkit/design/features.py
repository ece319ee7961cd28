"""The predictors' values, as the entry points hand them to the engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.kernels.calls import Matrix, SparseRows
from logitkit.partitions import threads


@dataclass(frozen=True)
class Codes:
    """Indicator columns held as codes: row `i` has a one in each of the columns `codes[i]`.

    `codes` has a column per factor. Every factor owns a range of the `width` indicator
    columns, and the ranges ascend, so each row of `codes` ascends too.
    """

    codes: NDArray[np.int32]
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.width

    def __getitem__(self, rows: Integers) -> Codes:
        return Codes(self.codes.take(rows, axis=0), self.width)

    def tocsr(self) -> sparse.csr_array:
        starts = np.arange(len(self.codes) + 1) * self.codes.shape[1]
        return sparse.csr_array((np.ones(self.codes.size), self.codes.ravel(), starts), self.shape)


@dataclass(frozen=True)
class Features:
    """The model's columns without the intercept, before centring.

    The stored columns are those of `dense` (float32 or float64, possibly none) and then those
    of `indexed`. Column `j` of the model is stored column `order[j]`; stored columns that `order`
    leaves out, such as reference levels, take no part.
    """

    dense: Floats
    indexed: Codes | sparse.csr_array | None
    order: Integers

    @classmethod
    def from_dense(cls, X: Floats) -> Features:
        return cls(X, None, np.arange(X.shape[1]))

    @classmethod
    def from_sparse(cls, X: sparse.csr_array) -> Features:
        """The matrix as it is, or a copy if its indices are unsorted or repeated."""
        none = np.empty((X.shape[0], 0))
        if (X.indptr[1:] < X.indptr[:-1]).any():
            raise ValueError("The sparse matrix is damaged: its indptr does not ascend.")
        matrix = Matrix(none, np.empty(0), SparseRows(X.shape[1], X.indptr, X.indices, None))
        runs = threads.split_evenly(len(none), X.nnz)
        if not all(threads.run(lambda run: matrix.block(*run).is_canonical(), runs)):
            if not 0 <= X.indices[: X.nnz].min() <= X.indices[: X.nnz].max() < X.shape[1]:
                raise ValueError("The sparse matrix is damaged: it has indices outside its shape.")
            X = X.copy()
            X.has_canonical_format = X.has_sorted_indices = False
            X.sum_duplicates()
        return cls(none, X, np.arange(X.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.order)

    @property
    def stored_width(self) -> int:
        return int(self.dense.shape[1] + (0 if self.indexed is None else self.indexed.shape[1]))

    @property
    def entries(self) -> int:
        """How many numbers or codes are stored."""
        if isinstance(self.indexed, Codes):
            return self.dense.size + self.indexed.codes.size
        return self.dense.size + (0 if self.indexed is None else self.indexed.nnz)

    @property
    def single(self) -> Flags:
        """Which columns are stored in single precision."""
        return self.order < (self.dense.shape[1] if self.dense.dtype == np.float32 else 0)

    def own_design(self, centre: Floats, intercept: bool) -> Design | None:
        """A design matrix for features that are not in host memory; otherwise None."""
        return None

    def dense_rows(self, rows: Integers) -> Floats:
        """A copy of a few rows of `dense`."""
        return self.dense.take(rows, axis=0) if self.dense.flags.c_contiguous else self.dense[rows]

    def take(self, rows: Integers) -> Features:
        """A copy of these rows."""
        indexed = None if self.indexed is None else self.indexed[rows]
        if self.dense.flags.c_contiguous:
            return Features(self.dense.take(rows, axis=0), indexed, self.order)
        if self.dense.flags.f_contiguous:
            return Features(self.dense.T.take(rows, axis=1).T, indexed, self.order)
        return Features(self.dense[rows], indexed, self.order)

    def select(self, columns: Integers) -> Features:
        """These columns of the model, on the same storage."""
        return Features(self.dense, self.indexed, self.order[columns])

    def replace(self, columns: Integers, values: Floats) -> Features:
        """A copy in which these columns of the model are new, last dense columns."""
        split = self.dense.shape[1]
        order = np.where(self.order < split, self.order, self.order + len(columns))
        order[columns] = split + np.arange(len(columns))
        return Features(np.hstack([self.dense, values]), self.indexed, order)

    def compact(self) -> tuple[Features, Integers]:
        """A copy that stores only the model's columns, and which dense columns it kept."""
        split = self.dense.shape[1]
        used, order = np.unique(self.order, return_inverse=True)
        kept, rest = used[used < split], used[used >= split] - split
        indexed = self.indexed.tocsr()[:, rest] if self.indexed is not None and len(rest) else None
        return Features(self.dense[:, kept], indexed, order), kept

    def matvec(self, coef: Floats) -> Floats:
        """X coef', with a row of `coef` per linear predictor."""
        stored = np.zeros((self.stored_width, len(coef)))
        stored[self.order] = coef.T
        split = self.dense.shape[1]
        # In runs, since float32 is copied to float64 on the way.
        eta, run = np.empty((len(self.dense), len(coef))), 1 + 2**20 // (1 + split)
        for first in range(0, len(eta), run):
            np.matmul(self.dense[first : first + run], stored[:split], out=eta[first : first + run])
        if isinstance(self.indexed, Codes):
            for codes in self.indexed.codes.T:
                eta += stored[split:].take(codes, axis=0)
        elif self.indexed is not None:
            eta += self.indexed @ stored[split:]
        return eta

    def not_finite(self) -> Iterator[tuple[int, int, float]]:
        """The row, stored column and value of the first NaN or infinity in each run of rows."""
        for first in range(0, len(self.dense), 2**14):
            run = self.dense[first : first + 2**14]
            if not (finite := np.isfinite(run)).all():
                row, column = np.argwhere(~finite)[0].tolist()
                yield first + row, column, float(run[row, column])
        if isinstance(matrix := self.indexed, sparse.csr_array):
            for place in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
                row = int(np.searchsorted(matrix.indptr, place, side="right")) - 1
                yield row, self.dense.shape[1] + matrix.indices[place], float(matrix.data[place])

    def toarray(self) -> Floats:
        """The columns as a dense float64 array. Use it on a few rows or columns at a time."""
        compact, _ = self.compact()
        blocks = [compact.dense.astype(np.float64)]
        if compact.indexed is not None:
            blocks.append(compact.indexed.tocsr().toarray())
        return np.hstack(blocks)[:, compact.order]
