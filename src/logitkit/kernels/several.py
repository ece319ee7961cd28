"""The passes of `sweeps` for several linear predictors at once, each in its own vector lane.

Coefficients, scores and sums have a row per predictor. The dense columns are read a panel at a
time: a centred copy of a few rows and columns, which stays in cache.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels import indexed
from logitkit.kernels.jit import kernel, ordered, prefetch, scalar
from logitkit.kernels.lanes import SIDE, add_square, aligned_zeros, padded
from logitkit.kernels.losses import add, multinomial_losses, multiply, total
from logitkit.kernels.storage import Storage

_RUN = 64


@scalar
def _panel_columns(X: Storage) -> int:
    # Column-major data stream well only in long runs of a few columns.
    return 16 if X.column_major else 64


class _Work(NamedTuple):
    """Room for a tile of `len(by_row)` rows. All but `panel` have a column per predictor."""

    panel: Floats
    by_row: Floats
    coef: Floats
    sums: Floats


@ordered
def _work(X: Storage, coef: Floats) -> _Work:
    rows, lanes, columns = 1024 if X.column_major else _RUN, padded(len(coef)), len(X.centre)
    shape = (_panel_columns(X), rows + SIDE) if X.column_major else (rows, _panel_columns(X))
    by_column = aligned_zeros(columns, lanes)
    for k in range(len(coef)):
        for j in range(columns):
            by_column[j, k] = coef[k, 1 + j]
    panel, by_row = aligned_zeros(shape[0], shape[1]), aligned_zeros(rows, lanes)
    return _Work(panel, by_row, by_column, aligned_zeros(padded(columns), lanes))


@ordered
def _fill(X: Storage, first: int, count: int, column: int, width: int, panel: Floats) -> None:
    if X.column_major:
        for j in range(width):
            source, target, centre = X.dense[column + j, first:], panel[j], X.centre[column + j]
            for i in range(count):
                target[i] = source[i] - centre
    else:
        centres = X.centre[column:]
        for i in range(count):
            source, target = X.dense[first + i, column:], panel[i]
            for j in range(width):
                target[j] = source[j] - centres[j]


@ordered
def _fetch(X: Storage, first: int, count: int, column: int, turn: int, turns: int) -> None:
    """Ask for a share of the panel after this one, to arrive while this one is worked on."""
    column += _panel_columns(X)
    if column >= len(X.centre):
        first, column = first + count, 0
    width = min(_panel_columns(X), len(X.centre) - column)
    line, lines, at, length = (
        (column, width, first, count) if X.column_major else (first, count, column, width)
    )
    step = 64 // X.dense.itemsize
    per_line = -(-length // step)
    begin, end = lines * per_line * turn // turns, lines * per_line * (turn + 1) // turns
    own, place = divmod(begin, per_line)
    for _ in range(end - begin):
        prefetch(X.dense, (line + own) * X.dense.shape[1] + at + place * step)
        own, place = (own, place + 1) if place + 1 < per_line else (own + 1, 0)


@ordered
def _tile_scores(
    X: Storage, first: int, count: int, coef: Floats, work: _Work, eta: Floats
) -> None:
    panel = work.panel.T if X.column_major else work.panel
    work.by_row.fill(0.0)
    for column in range(0, len(X.centre), _panel_columns(X)):
        own = work.coef[column : column + _panel_columns(X)]
        _fill(X, first, count, column, len(own), work.panel)
        for i in range(0, count, SIDE):
            _fetch(X, first, count, column, i // SIDE, padded(count) // SIDE)
            for k in range(0, len(coef), SIDE):
                add_square(panel[i:], own[:, k:], work.by_row[i:, k:])
    for k in range(len(coef)):
        scores, rest = eta[k, :count], coef[k, 1 + len(X.centre) :]
        for i in range(count):
            scores[i] = coef[k, 0] + work.by_row[i, k]
        indexed.indexed_scores(X.starts, X.stride, X.indices, X.values, first, rest, scores)


@ordered
def _tile_sums(
    X: Storage, first: int, count: int, residual: Floats, work: _Work, out: Floats, is_filled: bool
) -> None:
    """The dense columns' sums stay in `work` until `_collect`. `is_filled`: scores came first."""
    for k in range(len(out)):
        own, rest = residual[k, :count], out[k, 1 + len(X.centre) :]
        out[k, 0] += total(own)
        for i in range(count):
            work.by_row[i, k] = own[i]
        indexed.indexed_sums(X.starts, X.stride, X.indices, X.values, first, own, rest)
    panel = work.panel if X.column_major else work.panel.T
    for column in range(0, len(X.centre), _panel_columns(X)):
        width = min(_panel_columns(X), len(X.centre) - column)
        if width < len(X.centre) or not is_filled:
            _fill(X, first, count, column, width, work.panel)
        runs, groups = -(-count // _RUN), padded(width) // SIDE
        for turn in range(runs * groups):
            if not is_filled:
                _fetch(X, first, count, column, turn, runs * groups)
            i, j = turn // groups * _RUN, turn % groups * SIDE
            left, right = panel[j:, i:], work.by_row[i : min(i + _RUN, count)]
            for k in range(0, len(out), SIDE):
                add_square(left, right[:, k:], work.sums[column + j :, k:])


@ordered
def _collect(work: _Work, out: Floats) -> None:
    for k in range(len(out)):
        for j in range(len(work.coef)):
            out[k, 1 + j] += work.sums[j, k]


@kernel
def matvec(X: Storage, start: int, stop: int, coef: Floats, out: Floats) -> None:
    work = _work(X, coef)
    eta = np.empty((len(coef), len(work.by_row)))
    for first in range(start, stop, len(work.by_row)):
        count = min(len(work.by_row), stop - first)
        _tile_scores(X, first, count, coef, work, eta)
        _copy(eta, 0, count, out, first - start)


@kernel
def rmatvec(X: Storage, start: int, stop: int, residual: Floats, out: Floats) -> None:
    work = _work(X, out)
    own = np.empty((len(out), len(work.by_row)))
    for first in range(start, stop, len(work.by_row)):
        count = min(len(work.by_row), stop - first)
        _copy(residual, first - start, count, own, 0)
        _tile_sums(X, first, count, own, work, out, False)
    _collect(work, out)


@ordered
def _copy(source: Floats, at: int, count: int, target: Floats, to: int) -> None:
    for k in range(len(source)):
        line, place = source[k, at:], target[k, to:]
        for i in range(count):
            place[i] = line[i]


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
    work, skipped, value = _work(X, coef), classes - len(coef), 0.0
    tile = len(work.by_row)
    eta, scratch = aligned_zeros(classes, tile), aligned_zeros(4, tile)
    for first in range(start, stop, tile):
        row, count = first - start, min(tile, stop - first)
        loss = scratch[3, :count]
        eta[0].fill(0.0)
        _tile_scores(X, first, count, coef, work, eta[skipped:])
        for k in range(len(offset)):
            add(offset[k, row:], eta[k, :count])
        multinomial_losses(labels[row:], eta, loss, scratch)
        if len(weight):
            multiply(weight[row:], loss)
            for k in range(classes):
                multiply(weight[row:], eta[k, :count])
        value += total(loss)
        _tile_sums(X, first, count, eta[skipped:], work, gradient, True)
    _collect(work, gradient)
    return value


@kernel
def multinomial_product(
    X: Storage, start: int, stop: int, vector: Floats, chances: Floats, weight: Floats, out: Floats
) -> None:
    """Add the Hessian's product with `vector`. `chances` has a row for every class."""
    work, skipped = _work(X, vector), len(chances) - len(vector)
    tile = len(work.by_row)
    change, mean = aligned_zeros(len(vector), tile), np.empty(tile)
    for first in range(start, stop, tile):
        row, count = first - start, min(tile, stop - first)
        _tile_scores(X, first, count, vector, work, change)
        mean.fill(0.0)
        for k in range(len(vector)):
            own, chance = change[k], chances[k + skipped, row:]
            for i in range(count):
                mean[i] += chance[i] * own[i]
        for k in range(len(vector)):
            own, chance = change[k], chances[k + skipped, row:]
            for i in range(count):
                own[i] = (own[i] - mean[i]) * chance[i]
            if len(weight):
                multiply(weight[row:], own[:count])
        _tile_sums(X, first, count, change, work, out, True)
    _collect(work, out)
