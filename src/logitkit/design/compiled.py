"""Design matrices in host memory, left where the caller has them and read by the kernels."""

import copy
from collections.abc import Callable

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.design.features import Codes, Features
from logitkit.kernels.calls import Matrix, QuantisedRows, SingleColumns, SparseRows, is_column_major
from logitkit.partitions import threads

_WIDEST_EXPANDED = 128
_LONG_ROW = 100
# A column with this many rows is read as quickly in place as from a copy beside the others.
_LONG_COLUMN = 256


def build_design(features: Features, centre: Floats, intercept: bool) -> Design:
    """The design matrix of these features, with `centre` subtracted from the dense columns."""
    if (own := features.own_design(centre, intercept)) is not None:
        return own
    if features.stored_width <= 2 * len(features.order):
        return Compiled(features, centre, intercept)
    dense = features.dense
    if features.indexed is None and is_column_major(dense) and len(dense) >= _LONG_COLUMN:
        return Compiled(features, centre, intercept, in_place=True)
    compact, kept = features.compact()
    return Compiled(compact, centre[kept], intercept)


def design_of(X: Floats) -> Design:
    """The design matrix that is exactly this array."""
    return Compiled(Features.from_dense(X), np.zeros(X.shape[1]), intercept=False)


class Compiled(Design):
    """Some consecutive rows of the features. Column `j` is column `slots[j]` of the `matrix`.

    The matrix has all the stored columns, unless the few in use are picked out `in_place`. The
    binary and multinomial methods compute a log loss and its derivatives in one read of the rows.
    """

    _has_rough_gram = False

    def __init__(
        self, features: Features, centre: Floats, intercept: bool, in_place: bool = False
    ) -> None:
        self.features, self.centre, self.intercept = features, centre, intercept
        order, entries = features.order, features.entries
        if in_place:
            self.matrix = Matrix(features.dense, centre[order], picks=order)
            order, entries = np.arange(len(order)), len(features.dense) * len(order)
        else:
            self.matrix = Matrix(features.dense, centre, _to_sparse_rows(features.indexed))
        self.slots = np.concatenate([[0], order + 1]) if intercept else order + 1
        self.rows, self.columns, self._width = self.matrix.rows, len(self.slots), self.matrix.width
        self.row_entries = 1 + entries / max(self.rows, 1)
        self._in_order = self.columns == self._width and not (order[1:] < order[:-1]).any()
        is_dense = features.indexed is None
        # Short columns stream best when they are not cut into blocks of rows.
        is_wide = self.rows < self._width
        self.shares_out_columns = is_dense and is_wide and is_column_major(features.dense)
        self.has_cheap_hessian = is_dense and self._width <= 1 + _WIDEST_EXPANDED

    def _to_stored(self, coef: Floats) -> Floats:
        if self._in_order:
            return coef
        stored = np.zeros((*coef.shape[:-1], self._width))
        stored[..., self.slots] = coef
        return stored

    def _from_stored(self, sums: Floats) -> Floats:
        return sums if self._in_order else sums.take(self.slots, axis=-1)

    def _from_stored_gram(self, gram: Floats) -> Floats:
        return gram if self._in_order else gram.take(self.slots, 0).take(self.slots, 1)

    def matvec(self, coef: Floats) -> Floats:
        return self.matrix.matvec(self._to_stored(coef))

    def rmatvec(self, residual: Floats) -> Floats:
        if not self.shares_out_columns:
            return self._from_stored(self.matrix.rmatvec(residual))
        runs = threads.split_evenly(self._width - 1, self.rows * self._width)
        sums = threads.run(lambda run: self.matrix.dense_columns(*run).rmatvec(residual), runs)
        return self._from_stored(np.hstack([sums[0], *(own[:, 1:] for own in sums[1:])]))

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        return self._from_stored(self.matrix.gram_product(weight, self._to_stored(vector)))

    def gram(self, weight: Floats) -> Floats:
        return self._from_stored_gram(self.matrix.gram(weight, self._has_rough_gram))

    def with_rough_gram(self) -> Design:
        rough = copy.copy(self)
        rough._has_rough_gram = True
        return rough

    def gram_diagonal(self, weight: Floats) -> Floats:
        return self._from_stored(self.matrix.gram_diagonal(weight))

    def quadratic_forms(self, matrix: Floats) -> Floats:
        return self.matrix.quadratic_forms(self._to_stored(self._to_stored(matrix).T).T)

    def block(self, rows: slice) -> Design:
        block = copy.copy(self)
        block.matrix = self.matrix.block(rows.start, rows.stop)
        block.rows = block.matrix.rows
        return block

    def _own_features(self) -> tuple[Features, Floats]:
        """The features of just these rows and of the matrix's columns, with their centre."""
        features, first = self.features, self.matrix.first
        rows = slice(first, first + self.rows)
        if self.matrix.picks is not None:
            return Features.from_dense(features.dense[rows, features.order]), self.matrix.centre
        if self.rows < len(features.dense):
            features = features.take(np.arange(rows.start, rows.stop))
        return features, self.centre

    def take(self, rows: Integers) -> Design:
        features, rows = self.features, rows + self.matrix.first
        if self.matrix.picks is None:
            return Compiled(features.take(rows), self.centre, self.intercept)
        taken = Features.from_dense(features.dense.T[np.ix_(features.order, rows)].T)
        return Compiled(taken, self.matrix.centre, self.intercept)

    def select(self, columns: Integers) -> Design:
        intercept = bool(self.intercept and len(columns) > 0 and columns[0] == 0)
        is_whole = self.rows == len(self.features.dense)
        features, centre = (self.features, self.centre) if is_whole else self._own_features()
        features = features.select(columns[int(intercept) :] - self.intercept)
        is_sparse = isinstance(features.indexed, sparse.csr_array)
        if is_sparse and features.stored_width > 2 * len(columns):
            features = _compact_sparse(features, self.matrix)
        return build_design(features, centre, intercept)

    def replace(self, columns: Integers, values: Floats) -> Design:
        features, centre = self._own_features()
        features = features.replace(columns - self.intercept, values.T)
        return build_design(features, np.append(centre, np.zeros(len(columns))), self.intercept)

    def toarray(self) -> Floats:
        features, centre = self._own_features()
        transposed = np.ones((self.columns, self.rows))
        body, order, split = transposed[int(self.intercept) :], features.order, len(centre)
        is_dense = order < split
        body[is_dense] = features.dense.T[order[is_dense]] - centre[order[is_dense], None]
        if features.indexed is not None:
            body[~is_dense] = features.indexed.tocsr()[:, order[~is_dense] - split].toarray().T
        return transposed.T

    def to_singles(self) -> SingleColumns:
        """A float32 copy of the columns after the intercept, which must all be dense."""
        matrix = self.matrix
        if not self._in_order:
            matrix = Matrix(self.toarray()[:, 1:], np.zeros(self.columns - 1))
        singles, count = SingleColumns(matrix), self.columns - 1
        threads.run(singles.fill, threads.split_evenly(count, self.rows * count))
        return singles

    def quantise(self, scale: Floats) -> Callable[[Floats, Floats], Floats]:
        """A rough `gram_product`, from a 16-bit copy of the dense columns times `scale`."""
        stored = self._to_stored(scale)[1:]
        # A stored column that the model leaves out must not set a row's unit.
        rows = QuantisedRows(self.matrix, np.where(stored > 0, stored, 1e-200))
        return lambda weight, v: self._from_stored(rows.gram_product(weight, self._to_stored(v)))

    def binary_loss(
        self, coef: Floats, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> tuple[float, Floats, Floats | None]:
        """The loss and its gradient. Unless the Hessian is cheap, each row's curvature too."""
        value, gradient, curvature, _ = self.matrix.binary_loss(
            self._to_stored(coef), labels, weight, offset, not self.has_cheap_hessian
        )
        return value, self._from_stored(gradient), curvature

    def binary_expansion(
        self, coef: Floats, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""
        value, gradient, _, hessian = self.matrix.binary_loss(
            self._to_stored(coef), labels, weight, offset, False, True
        )
        return value, self._from_stored(gradient), self._from_stored_gram(hessian)

    def multinomial_loss(
        self,
        coef: Floats,
        classes: int,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
    ) -> tuple[float, Floats, Floats | None]:
        """The loss and its gradient. Where X is long to read again, the probabilities too."""
        value, gradient, probabilities = self.matrix.multinomial_loss(
            self._to_stored(coef), classes, labels, weight, offset, self.row_entries > _LONG_ROW
        )
        return value, self._from_stored(gradient).ravel(), probabilities

    def multinomial_product(
        self, probabilities: Floats, weight: Floats | None, vector: Floats, single: bool
    ) -> Floats:
        """The Hessian's product with `vector`. `probabilities` has a row for every class."""
        own, stored = probabilities[-len(vector) :], self._to_stored(vector)
        product = self.matrix.multinomial_product(own, weight, stored, single)
        return self._from_stored(product).ravel()


def _to_sparse_rows(indexed: Codes | sparse.csr_array | None) -> SparseRows | None:
    if indexed is None:
        return None
    if isinstance(indexed, Codes):
        return SparseRows(indexed.width, None, indexed.codes, None)
    values = indexed.data
    is_one_hot = (values[:64] == 1).all() and (values == 1).all()
    width = indexed.shape[1]
    return SparseRows(width, indexed.indptr, indexed.indices, None if is_one_hot else values)


def _compact_sparse(features: Features, matrix: Matrix) -> Features:
    """`Features.compact` for the sparse columns, several times faster than SciPy's indexing."""
    split, order, stored = features.dense.shape[1], features.order.copy(), matrix.sparse
    assert stored is not None
    is_used = np.zeros(stored.width, dtype=bool)
    is_used[order[order >= split] - split] = True
    if not is_used.any():
        return Features(features.dense, None, order)
    place = np.where(is_used, np.cumsum(is_used) - 1, -1).astype(np.int32)
    order[order >= split] = split + place[order[order >= split] - split]
    runs = threads.split_evenly(matrix.rows, features.entries)
    counts = threads.run(lambda run: matrix.block(*run).count_selected(place), runs)
    starts = np.cumsum(np.concatenate([[0], *counts]), dtype=stored.indices.dtype)
    indices = np.empty(starts[-1], starts.dtype)
    values = np.empty(starts[-1], float if stored.values is None else stored.values.dtype)

    def fill(run: tuple[int, int]) -> None:
        own = slice(starts[run[0]], starts[run[1]])
        matrix.block(*run).copy_selected(place, indices[own], values[own])

    threads.run(fill, runs)
    shape = (matrix.rows, int(is_used.sum()))
    return Features(features.dense, sparse.csr_array((values, indices, starts), shape), order)
