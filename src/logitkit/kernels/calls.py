"""The typed front of the C++ kernels, which trust every pointer and size that they are given.

Shapes, dtypes and layouts are checked here. The values of indices and labels are not: they
are checked once, when the data are read.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels.library import choose_variant, load

library = load(choose_variant())

_DOUBLE, _SINGLE, _INT32, _INT64 = map(np.dtype, ("f8", "f4", "i4", "i8"))


def check_array(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any] = _DOUBLE) -> Any:
    """The array, or a copy if it is not contiguous, aligned and of this type. None is passed on."""
    if array is None:
        return None
    if array.shape != shape:
        raise ValueError(f"A kernel needs an array of shape {shape}; got {array.shape}.")
    flags = array.flags
    # What has crossed a network may be unaligned.
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    return array.astype(dtype, order="C", casting="same_kind")


def _address(array: Any) -> int | None:
    if array is None:
        return None
    try:
        # Three times as quick as NumPy's way, but only for writable rows in one piece.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return int(array.ctypes.data)


def call(function: Any, *arguments: Any) -> None:
    """Call a kernel with the address of each array. The arguments live until it returns."""
    if not function(*[_address(x) if isinstance(x, np.ndarray) else x for x in arguments]):
        raise MemoryError("There is too little memory for a pass over the rows.")


class _Description(ctypes.Structure):
    """`Matrix` of matrix.h."""

    _fields_ = (
        *product(("rows", "columns", "width", "dense_bytes"), [ctypes.c_int64]),
        *product(("row_step", "column_step"), [ctypes.c_int64]),
        *product(("dense", "picks", "centre", "starts", "indices", "values"), [ctypes.c_void_p]),
        *product(("row_entries", "index_bytes", "value_bytes"), [ctypes.c_int64]),
    )


@dataclass(frozen=True)
class SparseRows:
    """`width` columns in compressed rows, whose `indices` ascend within each row.

    Without `starts`, `indices` has a row for each row. Without `values`, all entries are one.
    """

    width: int
    starts: Integers | None
    indices: Integers
    values: Floats | None


def is_column_major(dense: Floats) -> bool:
    """Whether the kernels read this array by columns. If not, they read it, or a copy, by rows."""
    return dense.strides[0] == dense.itemsize < dense.strides[1]


class Matrix:
    """A design matrix: a column of ones, `dense` less `centre`, and then the `sparse` columns.

    If `picks` is given, only those columns of `dense` count, and it must be column-major. The
    arrays are read where they lie. Coefficients and residuals have a row per linear predictor.
    """

    def __init__(
        self,
        dense: Floats,
        centre: Floats,
        sparse: SparseRows | None = None,
        picks: Integers | None = None,
    ) -> None:
        by_column, size = picks is not None or is_column_major(dense), dense.itemsize
        is_laid_out = is_column_major(dense) if by_column else dense.strides[1] == size
        if not (is_laid_out and dense.flags.aligned and dense.dtype in (_DOUBLE, _SINGLE)):
            kind = _SINGLE if dense.dtype == _SINGLE else _DOUBLE
            dense = dense.astype(kind, order="F" if by_column else "C")
        self.rows, columns = dense.shape
        if picks is not None:
            if not (is_column_major(dense) and ((picks >= 0) & (picks < columns)).all()):
                raise ValueError("Only columns that a column-major array has can be picked.")
            columns = len(picks)
        self.dense, self.centre = dense, check_array(centre, (columns,))
        self.picks = check_array(picks, (columns,), _INT64)
        self.sparse = sparse and _check_sparse(sparse, self.rows)
        self.split = 1 + columns
        self.width = self.split + (sparse.width if sparse else 0)
        self._whole: Matrix | None = None  # of a block, which is pickled as a view of that
        self._describe(0)

    def _describe(self, first: int) -> None:
        """Set the description that the kernels read, for rows that begin at `first`."""
        dense, sparse, size = self.dense, self.sparse, self.dense.itemsize
        steps = dense.strides[0] // size, dense.strides[1] // size if is_column_major(dense) else 1
        arrays = map(_address, (dense[first:], self.picks, self.centre))
        own = _Description(self.rows, self.split - 1, self.width, size, *steps, *arrays)
        if sparse is not None:
            own.index_bytes, own.row_entries = sparse.indices.itemsize, sparse.indices.shape[-1]
            own.indices = _address(sparse.indices[first if sparse.starts is None else 0 :])
            own.starts = None if sparse.starts is None else _address(sparse.starts[first:])
            if sparse.values is not None:
                own.values, own.value_bytes = _address(sparse.values), sparse.values.itemsize
        self.first, self._description, self._address = first, own, ctypes.addressof(own)

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy.
        if self._whole is not None:
            return Matrix.block, (self._whole, self.first, self.first + self.rows)
        return Matrix, (self.dense, self.centre, self.sparse, self.picks)

    def block(self, start: int, stop: int) -> Matrix:
        """A view of consecutive rows."""
        if not 0 <= start <= stop <= self.rows:
            raise ValueError(f"Rows {start} to {stop} are not among {self.rows}.")
        block = object.__new__(Matrix)
        vars(block).update(vars(self), rows=stop - start, _whole=self._whole or self)
        block._describe(self.first + start)
        return block

    def dense_columns(self, start: int, stop: int) -> Matrix:
        """A view of the ones and these consecutive dense columns."""
        dense, own = self.dense[self.first : self.first + self.rows], slice(start, stop)
        if self.picks is None:
            return Matrix(dense[:, own], self.centre[own])
        return Matrix(dense, self.centre[own], None, self.picks[own])

    def _by_row(self, values: Floats | None) -> Any:
        return check_array(values, (self.rows,))

    def matvec(self, coef: Floats) -> Floats:
        """coef X'."""
        count = len(coef)
        coef, out = check_array(coef, (count, self.width)), np.empty((count, self.rows))
        if count == 1:
            call(library.matvec, self._address, coef, out)
        else:
            call(library.matmul, self._address, count, coef, out)
        return out

    def rmatvec(self, residual: Floats) -> Floats:
        """residual X."""
        count = len(residual)
        residual, out = check_array(residual, (count, self.rows)), np.zeros((count, self.width))
        if count == 1:
            call(library.rmatvec, self._address, residual, out)
        else:
            call(library.rmatmul, self._address, count, residual, out)
        return out

    def gram(self, weight: Floats, single: bool = False) -> Floats:
        """X' diag(weight) X, for weights that are not negative; twice as quickly if `single`."""
        out = np.zeros((self.width, self.width))
        call(library.gram, self._address, self._by_row(weight), 4 if single else 8, out)
        return out

    def gram_diagonal(self, weight: Floats) -> Floats:
        out = np.zeros(self.width)
        call(library.gram_diagonal, self._address, self._by_row(weight), out)
        return out

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        vector, out = check_array(vector, (self.width,)), np.zeros(self.width)
        call(library.gram_product, self._address, self._by_row(weight), vector, out)
        return out

    def sparse_gram_products(self, weight: Floats, vectors: Floats) -> Floats:
        """`gram_product` of each row of `vectors`, as if only the sparse columns were not zero."""
        count = len(vectors)
        vectors, out = check_array(vectors, (count, self.width)), np.empty((count, self.width))
        weight = self._by_row(weight)
        call(library.sparse_gram_products, self._address, count, weight, vectors, out)
        return out

    def quadratic_forms(self, symmetric: Floats) -> Floats:
        """x' symmetric x for each row x."""
        symmetric, out = check_array(symmetric, (self.width, self.width)), np.empty(self.rows)
        call(library.quadratic_forms, self._address, symmetric, out)
        return out

    def binary_loss(
        self,
        coef: Floats,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
        with_curvature: bool = False,
        with_hessian: bool = False,
    ) -> tuple[float, Floats, Any, Any]:
        """The log loss and its gradient; and, or else None, the rows' curvature and the Hessian."""
        coef, labels = check_array(coef, (self.width,)), check_array(labels, (self.rows,), _INT32)
        out, curvature = np.zeros(self.width + 1), np.empty(self.rows) if with_curvature else None
        hessian = np.zeros((self.width, self.width)) if with_hessian else None
        outcomes = labels, self._by_row(weight), self._by_row(offset)
        call(library.binary_loss, self._address, *outcomes, coef, out, curvature, hessian)
        return out.item(-1), out[:-1], curvature, hessian

    def multinomial_loss(
        self,
        coef: Floats,
        classes: int,
        labels: Integers,
        weight: Floats | None,
        offset: Floats | None,
        with_probabilities: bool = False,
    ) -> tuple[float, Floats, Any]:
        """The log loss, its gradient, and the classes' probabilities or None.

        `coef` may leave out class 0, which then has zeros.
        """
        count = classes - (len(coef) < classes)
        coef, labels = (
            check_array(coef, (count, self.width)),
            check_array(labels, (self.rows,), _INT32),
        )
        outcomes = labels, self._by_row(weight), check_array(offset, (classes, self.rows))
        out = np.zeros(coef.size + 1)
        kept = np.empty((classes, self.rows)) if with_probabilities else None
        call(library.multinomial_loss, self._address, count, classes, *outcomes, coef, out, kept)
        return out.item(-1), out[:-1].reshape(coef.shape), kept

    def multinomial_product(
        self, probabilities: Floats, weight: Floats | None, vector: Floats, single: bool = False
    ) -> Floats:
        """The Hessian's product with `vector`, given the probabilities of its rows' classes.

        In `single` precision it is up to twice as quick, but every term must be within its range.
        """
        count = len(vector)
        vector, out = check_array(vector, (count, self.width)), np.empty((count, self.width))
        rows = check_array(probabilities, (count, self.rows)), self._by_row(weight)
        size = 4 if single else 8
        call(library.multinomial_product, self._address, count, size, *rows, vector, out)
        return out

    def is_canonical(self) -> bool:
        """Whether each row's sparse indices ascend and are in range, as the other kernels need."""
        out = np.ones(1, dtype=bool)
        call(library.check_indices, self._address, out)
        return bool(out[0])

    def count_selected(self, place: Integers) -> Integers:
        """How many entries each row has in the sparse columns whose `place` is not negative."""
        place = check_array(place, (self.width - self.split,), _INT32)
        out = np.zeros(self.rows, _INT64)
        call(library.count_selected, self._address, place, out)
        return out

    def copy_selected(self, place: Integers, indices: Integers, values: Floats) -> None:
        """Fill two contiguous arrays, as long as all those counts, with the places and values."""
        assert self.sparse is not None
        place, own = check_array(place, (self.width - self.split,), _INT32), self.sparse.values
        kinds = self.sparse.indices.dtype, _DOUBLE if own is None else own.dtype
        for target, kind in zip((indices, values), kinds, strict=True):
            if check_array(target, (len(indices),), kind) is not target:
                raise ValueError(f"A kernel can write only to a contiguous array of {kind}.")
        call(library.copy_selected, self._address, place, len(indices), indices, values)


def _check_sparse(sparse: SparseRows, rows: int) -> SparseRows:
    kind = _INT32 if sparse.indices.dtype == _INT32 else _INT64
    starts, values = check_array(sparse.starts, (rows + 1,), kind), sparse.values
    if starts is None and values is not None:
        raise ValueError("Sparse values need the start of each row.")
    shape = (rows, sparse.indices.shape[-1]) if starts is None else (len(sparse.indices),)
    if starts is not None and not 0 <= starts[0] <= starts[-1] <= shape[0]:
        raise ValueError("The rows of a sparse matrix reach past its entries.")
    if values is not None:
        values = check_array(values, shape, _SINGLE if values.dtype == _SINGLE else _DOUBLE)
    return SparseRows(sparse.width, starts, check_array(sparse.indices, shape, kind), values)


def _aligned(count: int, dtype: np.dtype[Any]) -> Any:
    """Room for four-byte numbers on a cache line: a vector that straddles two takes two loads."""
    memory = np.empty(count + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


class QuantisedRows:
    """The ones and the dense columns of a matrix, in 16 bits, for products good to four digits.

    `scale` must bring each dense column's weighted sum of squares within some powers of ten of one.
    """

    def __init__(self, matrix: Matrix, scale: Floats) -> None:
        rows, columns = self._shape = matrix.rows, matrix.split - 1
        half = -(-columns // 32) * 16
        words = _aligned(rows * half, _INT32)
        self._copy = check_array(scale, (columns,)), half, words, np.empty(rows)
        call(library.quantise, matrix._address, *self._copy)
        # Found once, since a fit takes thousands of products.
        self._addresses = [_address(x) if isinstance(x, np.ndarray) else x for x in self._copy]

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        rows, columns = self._shape
        weight, vector = check_array(weight, (rows,)), check_array(vector, (1 + columns,))
        out = np.empty(1 + columns)
        call(library.quantised_product, rows, columns, *self._addresses, weight, vector, out)
        return out


class SingleColumns:
    """The dense columns of a matrix, copied to float32 for coordinate descent."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, count = matrix, matrix.split - 1
        length = -(-matrix.rows // 32) * 32
        self._columns = _aligned(count * length, _SINGLE).reshape(count, length)
        self._scale = np.empty(count)

    def fill(self, run: tuple[int, int]) -> None:
        """Copy the columns from one position to another. Every column must be filled once."""
        source, out = self._matrix.dense_columns(*run), self._columns[slice(*run)]
        call(library.copy_as_singles, source._address, out.shape[1], out, self._scale[run[0] :])

    def descend(
        self,
        weight: Floats,
        gradient: Floats,
        penalty: Floats,
        start: Floats,
        value: float,
        goal: float,
        sweeps: int,
    ) -> tuple[Floats, bool]:
        """Lower a quadratic model around `start`, whose first coefficient is a free intercept.

        The rows of `penalty` are each coefficient's ridge, lasso, lower bound and upper bound. Also
        says whether, within `sweeps`, the gains fell to the `goal` or to the model's own error.
        """
        count, rows = self._matrix.split, self._matrix.rows
        data = count, rows, self._columns.shape[1], self._columns, self._scale
        model = check_array(weight, (rows,)), check_array(gradient, (count,))
        limits = check_array(penalty, (4, count)), check_array(start, (count,)), value, goal, sweeps
        out = np.zeros(count + 1)
        call(library.descend_coordinates, *data, *model, *limits, out)
        return out[:-1], bool(out[-1])
