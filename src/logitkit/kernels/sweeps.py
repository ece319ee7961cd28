"""Single passes over rows `start` to `stop`: scores, then residuals, then sums, tile by tile.

Coefficients and sums have a row per linear predictor and a column per stored column. Arrays
with a value per row cover only the rows of the pass.
"""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels import dense, indexed
from logitkit.kernels.jit import kernel, ordered
from logitkit.kernels.losses import add, binary_losses, multinomial_losses, multiply, total
from logitkit.kernels.storage import Storage


@ordered
def _tile_scores(X: Storage, first: int, coef: Floats, eta: Floats) -> None:
    for i in range(len(eta)):
        eta[i] = coef[0]
    if X.column_major:
        dense.column_major_scores(X.dense, X.centre, first, coef[1:], eta)
    elif len(X.centre):
        dense.row_major_scores(X.dense, X.centre, first, coef[1:], eta)
    rest = coef[1 + len(X.centre) :]
    indexed.indexed_scores(X.starts, X.stride, X.indices, X.values, first, rest, eta)


@ordered
def _tile_sums(X: Storage, first: int, count: int, residual: Floats, row: int, out: Floats) -> None:
    """For every predictor; the tile's residuals are the `count` from `row`."""
    split = 1 + len(X.centre)
    for k in range(len(out)):
        own = residual[k, row : row + count]
        out[k, 0] += total(own)
        if split > 1 and not X.column_major:
            dense.row_major_sums(X.dense, X.centre, first, own, out[k, 1:])
        indexed.indexed_sums(X.starts, X.stride, X.indices, X.values, first, own, out[k, split:])
    # A wide column-major tile outgrows the cache, so all predictors take a few columns in turn.
    for j in range(0, len(X.dense) if X.column_major else 0, 4):
        for k in range(len(out)):
            if len(out) > 1:
                dense.fetch_share(X.dense, j + 4, first, count, k, len(out))
            own = residual[k, row : row + count]
            dense.column_major_sums(X.dense[j : j + 4], X.centre[j:], first, own, out[k, 1 + j :])


@kernel
def scores(X: Storage, start: int, stop: int, coef: Floats, out: Floats) -> None:
    for first in range(start, stop, X.tile):
        for k in range(len(coef)):
            _tile_scores(X, first, coef[k], out[k, first - start : first - start + X.tile])


@kernel
def sums(X: Storage, start: int, stop: int, residual: Floats, out: Floats) -> None:
    for first in range(start, stop, X.tile):
        _tile_sums(X, first, min(X.tile, stop - first), residual, first - start, out)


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
) -> float:
    """The log loss; its gradient is added to `gradient`."""
    work = np.empty((2, X.tile))
    value = 0.0
    for first in range(start, stop, X.tile):
        row, count = first - start, min(X.tile, stop - first)
        eta, loss = work[0, :count], work[1, :count]
        _tile_scores(X, first, coef[0], eta)
        if len(offset):
            add(offset[row:], eta)
        binary_losses(labels[row:], eta, loss)
        if len(weight):
            multiply(weight[row:], eta)
            multiply(weight[row:], loss)
        value += total(loss)
        _tile_sums(X, first, count, work, 0, gradient)
    return value


@kernel
def multinomial_gradient(
    X: Storage,
    start: int,
    stop: int,
    coef: Floats,
    labels: Integers,
    weight: Floats,
    offset: Floats,
    gradient: Floats,
    classes: int,
) -> float:
    """As `binary_gradient`. With one row of `coef` fewer than classes, class 0 scores zero."""
    eta, work = np.empty((classes, X.tile)), np.empty((4, X.tile))
    skipped = classes - len(coef)
    value = 0.0
    for first in range(start, stop, X.tile):
        row, count = first - start, min(X.tile, stop - first)
        loss = work[3, :count]
        for i in range(count):
            eta[0, i] = 0.0
        for k in range(len(coef)):
            _tile_scores(X, first, coef[k], eta[k + skipped, :count])
        for k in range(len(offset)):
            add(offset[k, row:], eta[k, :count])
        multinomial_losses(labels[row:], eta, loss, work)
        if len(weight):
            multiply(weight[row:], loss)
            for k in range(classes):
                multiply(weight[row:], eta[k, :count])
        value += total(loss)
        _tile_sums(X, first, count, eta[skipped:], 0, gradient)
    return value


@kernel
def gram_product(
    X: Storage, start: int, stop: int, weight: Floats, vector: Floats, out: Floats
) -> None:
    """Add X' diag(weight) X vector to `out`."""
    work = np.empty((1, X.tile))
    for first in range(start, stop, X.tile):
        eta = work[0, : min(X.tile, stop - first)]
        _tile_scores(X, first, vector, eta)
        multiply(weight[first - start :], eta)
        _tile_sums(X, first, len(eta), work, 0, out)
