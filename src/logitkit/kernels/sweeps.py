"""Passes over rows `start` to `stop` for one linear predictor: X b, residuals and X' r by tile.

Coefficients and sums have one row, for one linear predictor, and a column per stored column.
Arrays with a value per row cover only the rows of the pass.
"""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels import dense, grams, indexed
from logitkit.kernels.jit import kernel, ordered
from logitkit.kernels.losses import add, binary_losses, binary_roots, multiply, total
from logitkit.kernels.storage import Storage


@ordered
def _dense_scores(X: Storage, first: int, coef: Floats, eta: Floats) -> None:
    for i in range(len(eta)):
        eta[i] = coef[0]
    if X.column_major:
        dense.column_major_scores(X.dense, X.centre, first, coef[1:], eta)
    elif len(X.centre):
        dense.row_major_scores(X.dense, X.centre, first, coef[1:], eta)


@ordered
def _dense_sums(X: Storage, first: int, residual: Floats, out: Floats) -> None:
    out[0] += total(residual)
    if X.column_major:
        dense.column_major_sums(X.dense, X.centre, first, residual, out[1:])
    elif len(X.centre):
        dense.row_major_sums(X.dense, X.centre, first, residual, out[1:])


@ordered
def _tile_scores(X: Storage, first: int, coef: Floats, eta: Floats) -> None:
    _dense_scores(X, first, coef, eta)
    rest = coef[1 + len(X.centre) :]
    indexed.indexed_scores(X.starts, X.stride, X.indices, X.values, first, rest, eta)


@ordered
def _tile_sums(X: Storage, first: int, residual: Floats, out: Floats) -> None:
    _dense_sums(X, first, residual, out)
    rest = out[1 + len(X.centre) :]
    indexed.indexed_sums(X.starts, X.stride, X.indices, X.values, first, residual, rest)


@kernel
def matvec(X: Storage, start: int, stop: int, coef: Floats, out: Floats) -> None:
    for first in range(start, stop, X.tile):
        _tile_scores(X, first, coef[0], out[0, first - start : first - start + X.tile])


@kernel
def rmatvec(X: Storage, start: int, stop: int, residual: Floats, out: Floats) -> None:
    for first in range(start, stop, X.tile):
        _tile_sums(X, first, residual[0, first - start : first - start + X.tile], out[0])


@kernel
def binary_gradient(
    X: Storage,
    start: int,
    stop: int,
    coef: Floats,
    labels: Integers,
    weight: Floats,
    offset: Floats,
    gradient: Floats,
    hessian: Floats,
) -> float:
    """The log loss. Its gradient is added to `gradient`, and unless `hessian` is empty, the
    dense columns' Hessian is added to that, as in `grams`.
    """
    work, value = np.empty((3, X.tile)), 0.0
    tile = grams.new_tile(X, 64 if len(hessian) else 0)
    for first in range(start, stop, X.tile):
        row, count = first - start, min(X.tile, stop - first)
        eta, loss, root = work[0, :count], work[1, :count], work[2, :count]
        _tile_scores(X, first, coef[0], eta)
        if len(offset):
            add(offset[row:], eta)
        if len(hessian):
            binary_roots(eta, weight[row:], root)
            for at in range(0, count, len(tile)):
                grams.add_dense_gram(X, first + at, root[at : at + len(tile)], tile, hessian)
        binary_losses(labels[row:], eta, loss)
        if len(weight):
            multiply(weight[row:], eta)
            multiply(weight[row:], loss)
        value += total(loss)
        _tile_sums(X, first, eta, gradient[0])
    return value


@kernel
def gram_product(
    X: Storage, start: int, stop: int, weight: Floats, vector: Floats, out: Floats
) -> None:
    """Add X' diag(weight) X vector to `out`."""
    work, split = np.empty(X.tile), 1 + len(X.centre)
    rest, sums = vector[split:], out[0, split:]
    for first in range(start, stop, X.tile):
        eta, own = work[: min(X.tile, stop - first)], weight[first - start :]
        _dense_scores(X, first, vector, eta)
        indexed.indexed_scores(X.starts, X.stride, X.indices, X.values, first, rest, eta, own, sums)
        _dense_sums(X, first, eta, out[0])
