"""Small design matrices, copied to float64 and multiplied by NumPy or SciPy.

They need no compiler, whose start-up would cost far more than their whole fit.
"""

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.design.features import Features


class ExplicitDense(Design):
    """A dense design matrix, stored transposed so that NumPy's inner loops are long."""

    def __init__(self, transposed: Floats) -> None:
        self.transposed = transposed
        self.columns, self.rows = transposed.shape
        self.row_entries = self.columns

    def matvec(self, coef: Floats) -> Floats:
        return coef @ self.transposed

    def rmatvec(self, residual: Floats) -> Floats:
        return residual @ self.transposed.T

    def gram(self, weight: Floats) -> Floats:
        scaled: Floats = self.transposed * np.sqrt(weight)
        return scaled @ scaled.T

    def gram_diagonal(self, weight: Floats) -> Floats:
        return np.square(self.transposed) @ weight

    def quadratic_forms(self, matrix: Floats) -> Floats:
        forms: Floats = np.einsum("ji,ji->i", matrix @ self.transposed, self.transposed)
        return forms

    def block(self, rows: slice) -> Design:
        return ExplicitDense(self.transposed[:, rows])

    def take(self, rows: Integers) -> Design:
        return ExplicitDense(self.transposed.take(rows, axis=1))

    def select(self, columns: Integers) -> Design:
        return ExplicitDense(self.transposed[columns])

    def replace(self, columns: Integers, values: Floats) -> Design:
        transposed = self.transposed.copy()
        transposed[columns] = values
        return ExplicitDense(transposed)

    def toarray(self) -> Floats:
        return self.transposed.T


class ExplicitSparse(Design):
    """A design matrix in compressed sparse rows."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix
        self.rows, self.columns = matrix.shape
        self.row_entries = matrix.nnz / max(self.rows, 1)

    def matvec(self, coef: Floats) -> Floats:
        return np.ascontiguousarray((self.matrix @ coef.T).T)

    def rmatvec(self, residual: Floats) -> Floats:
        return np.ascontiguousarray((self.matrix.T @ residual.T).T)

    def gram(self, weight: Floats) -> Floats:
        return np.asarray((self.matrix.T @ self.matrix.multiply(weight[:, None])).toarray())

    def gram_diagonal(self, weight: Floats) -> Floats:
        return np.asarray(self.matrix.power(2).T @ weight)

    def quadratic_forms(self, matrix: Floats) -> Floats:
        step = 1 + 2**20 // self.columns
        runs = (self.matrix[first : first + step] for first in range(0, self.rows, step))
        return np.concatenate([run.multiply(run @ matrix).sum(axis=1) for run in runs])

    def take(self, rows: Integers | slice) -> Design:
        return ExplicitSparse(self.matrix[rows])

    block = take

    def select(self, columns: Integers) -> Design:
        return ExplicitSparse(self.matrix[:, columns])

    def replace(self, columns: Integers, values: Floats) -> Design:
        order = np.arange(self.columns)
        order[columns] = self.columns + np.arange(len(columns))
        extended = sparse.hstack([self.matrix, sparse.csr_array(values.T)], format="csr")
        return ExplicitSparse(extended[:, order])

    def toarray(self) -> Floats:
        return np.asarray(self.matrix.toarray())


def to_transposed(features: Features, centre: Floats, intercept: bool) -> Floats:
    """The design matrix, transposed and dense. `centre` has a value per stored dense column."""
    rows, columns = features.shape
    transposed = np.empty((intercept + columns, rows))
    transposed[: int(intercept)] = 1.0
    body, order = transposed[int(intercept) :], features.order
    if features.indexed is None:
        if features.dense.flags.f_contiguous and features.dense.dtype == np.float64:
            features.dense.T.take(order, axis=0, out=body, mode="clip")
        else:
            body[:] = features.dense.T[order]
        body -= centre[order, None]
    else:
        is_dense = order < features.dense.shape[1]
        body[is_dense] = features.dense.T[order[is_dense]] - centre[order[is_dense], None]
        indexed = features.indexed.tocsr()[:, order[~is_dense] - features.dense.shape[1]]
        body[~is_dense] = indexed.toarray().T
    return transposed
