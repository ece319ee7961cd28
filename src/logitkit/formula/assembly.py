"""Assembly of the design matrix from the values of a schema's components.

A component is what a term multiplies, such as `log(x)` or `C(g)`. Numbers are stored as dense
columns and factors as integer codes. Many products of the two are stored as a sparse matrix.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Codes, Features
from logitkit.formula import limits
from logitkit.formula.calls import Operand
from logitkit.formula.expressions import plain_column
from logitkit.formula.parser import Formula
from logitkit.formula.schema import Block, Factor, Schema

# Up to this many factor-by-number columns are stored dense, so that pure factors can stay codes.
FEW_PRODUCTS = 32


@dataclass(frozen=True)
class _Product:
    """A block of columns: each row's cell (combination of levels) times each product of numbers.

    It is stored as `n_cells * n_numbers` columns, of which the model's are `kept`.
    """

    factors: list[tuple[Integers, int]]  # codes and the number of levels
    numbers: list[NDArray[Any]]  # rows by columns
    kept: Integers

    @property
    def n_cells(self) -> int:
        return math.prod(size for _, size in self.factors)

    @property
    def n_numbers(self) -> int:
        return math.prod(matrix.shape[1] for matrix in self.numbers)

    def cells(self, rows: Flags | slice) -> Integers:
        cells = self.factors[0][0][rows]
        for codes, size in self.factors[1:]:
            cells = cells * size + codes[rows]
        return cells

    def columns(self, rows: Flags | slice) -> Iterator[NDArray[Any]]:
        for first, *rest in itertools.product(*(matrix.T for matrix in self.numbers)):
            yield reduce(lambda x, y: np.multiply(x, y[rows], dtype=np.float64), rest, first[rows])


def assemble(
    schema: Schema, values: Sequence[NDArray[Any]], scorable: Flags, has_unseen: bool
) -> Features:
    """Build the features of the scorable rows, from each component's `values` on all rows.

    With `has_unseen`, a factor's code may be one past its levels, and has no column of the model.
    """
    n_rows = int(np.count_nonzero(scorable))
    rows = slice(None) if n_rows == len(scorable) else scorable
    products = [_make_product(schema, block, values, has_unseen) for block in schema.blocks]
    few = sum(len(p.kept) for p in products if p.factors and p.numbers) <= FEW_PRODUCTS
    is_dense = [not p.factors or (few and bool(p.numbers)) for p in products]
    dense = _store_dense(list(itertools.compress(products, is_dense)), rows, n_rows)

    order: list[Integers] = [np.arange(0)]
    indexed = []
    next_dense, next_indexed = 0, dense.shape[1]
    for product, in_dense in zip(products, is_dense, strict=True):
        if in_dense:
            order.append(next_dense + np.arange(len(product.kept)))
            next_dense += len(product.kept)
        else:
            indexed.append(product)
            order.append(next_indexed + product.kept)
            next_indexed += product.n_cells * product.n_numbers
    stored = (_store_codes if few else _store_sparse)(indexed, rows, n_rows) if indexed else None
    return Features(dense, stored, np.concatenate(order))


def _make_product(
    schema: Schema, block: Block, values: Sequence[NDArray[Any]], has_unseen: bool
) -> _Product:
    factors, numbers = [], []
    cell = number = np.zeros(1, dtype=np.intp)
    for index, reduced in block:  # a reduced factor has one column fewer than levels
        component, value = schema.components[index], values[index]
        if isinstance(component, Factor) and (component.contrast == "treatment" or not reduced):
            size = component.width(reduced=False) + has_unseen
            factors.append((value, size))
            levels = np.delete(np.arange(size - has_unseen), [component.base] if reduced else [])
            cell, number = (cell * size + levels[:, None]).ravel(), np.tile(number, len(levels))
        else:
            if isinstance(component, Factor):
                # Rows that will not be scored may have any code.
                value = component.contrast_matrix().take(value, axis=0, mode="clip")
            numbers.append(value)
            if (size := component.width(reduced)) > 1:
                number = (number * size + np.arange(size)[:, None]).ravel()
                cell = np.tile(cell, size)
    return _Product(factors, numbers, cell * math.prod(m.shape[1] for m in numbers) + number)


def _store_dense(products: Sequence[_Product], rows: Flags | slice, n_rows: int) -> Floats:
    is_float32 = bool(products) and all(
        len(p.numbers) == 1 and p.numbers[0].dtype == np.float32 for p in products
    )
    width = sum(len(product.kept) for product in products)
    dense = np.empty((n_rows, width), dtype=np.float32 if is_float32 else np.float64, order="F")
    start = 0
    for product in products:
        cells = product.cells(rows) if product.factors else None
        places: list[list[tuple[int, int]]] = [[] for _ in range(product.n_numbers)]
        for column, stored in enumerate(product.kept.tolist(), start):
            cell, number = divmod(stored, len(places))
            places[number].append((column, cell))
        for x, targets in zip(product.columns(rows), places, strict=True):
            for column, cell in targets:
                dense[:, column] = x if cells is None else np.where(cells == cell, x, 0)
        start += len(product.kept)
    return dense


def _store_codes(products: Sequence[_Product], rows: Flags | slice, n_rows: int) -> Codes:
    codes = np.empty((n_rows, len(products)), dtype=np.int32)
    width = 0
    for column, product in enumerate(products):
        codes[:, column] = product.cells(rows) + width
        width += product.n_cells
    return Codes(codes, width)


def _store_sparse(
    products: Sequence[_Product], rows: Flags | slice, n_rows: int
) -> sparse.csr_array:
    per_row = sum(product.n_numbers for product in products)
    index_type = np.int32 if n_rows * per_row < 2**31 else np.int64
    data = np.ones((n_rows, per_row))
    indices = np.empty((n_rows, per_row), dtype=index_type)
    slot = width = 0
    for product in products:
        count = product.n_numbers
        first = width + product.cells(rows) * count
        indices[:, slot : slot + count] = first[:, None] + np.arange(count)
        if product.numbers:
            for column, x in enumerate(product.columns(rows), slot):
                data[:, column] = x
        slot += count
        width += product.n_cells * count
    starts = np.arange(n_rows + 1, dtype=index_type) * per_row
    return sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(n_rows, width))


_NUMBER_BYTES, _CODE_BYTES = 8, 4
_WIDEST_TERM = 1000


def row_bytes(formula: Formula) -> int:
    """Estimate the bytes of one row: its stored features, and the columns that they come from.

    A column is taken for a number unless `C()` makes it a factor. Contrasts other than treatment
    are stored as numbers, and are taken to be as wide as they may be.
    """
    total = sum(
        _CODE_BYTES if _is_code(operand) else _NUMBER_BYTES * _estimate_width(operand)
        for operand in formula.operands
        if operand.call is not None or plain_column(operand.expression) is None
    )
    has_slopes_by_level = False
    for term in formula.terms:
        widths = [_estimate_width(operand) for operand in term if not _is_code(operand)]
        has_factor = len(widths) < len(term)
        columns = min(math.prod(widths), _WIDEST_TERM)
        total += columns * (_NUMBER_BYTES * bool(widths) + _CODE_BYTES * has_factor)
        has_slopes_by_level |= has_factor and bool(widths)
    return total + _NUMBER_BYTES * FEW_PRODUCTS * has_slopes_by_level


def _is_code(operand: Operand) -> bool:
    contrast = operand.options.get("contrast")
    return bool(operand.is_declared_factor or operand.cut) and contrast in (
        None,
        "treatment",
        "SAS",
    )


def _estimate_width(operand: Operand) -> int:
    if operand.is_declared_factor:
        levels = operand.options.get("levels")
        return len(levels) if isinstance(levels, list) else limits.CONTRAST_LEVELS
    return operand.basis.estimate_width(operand.options) if operand.basis else 1
