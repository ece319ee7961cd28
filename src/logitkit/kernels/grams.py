"""The Gram matrix X' W X, tile by tile. Only the upper triangle of a padded matrix is summed."""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels.indexed import entry, row_start
from logitkit.kernels.jit import kernel, ordered, prefetch
from logitkit.kernels.lanes import SIDE, add_square, aligned_zeros, padded
from logitkit.kernels.storage import Storage

# So many columns of a tile stay in the second-level cache while the others pass by.
_BAND = 256


@ordered
def new_tile(X: Storage, rows: int) -> Floats:
    # An odd number of cache lines spreads the rows over the whole cache.
    return aligned_zeros(rows, padded(1 + len(X.centre)) | SIDE)


@ordered
def fill_tile(X: Storage, first: int, factor: Floats, tile: Floats) -> None:
    """Write the ones and the centred dense columns, each row times its factor."""
    for i in range(len(factor)):
        tile[i, 0] = factor[i]
    if X.column_major:
        flat, step = tile.reshape(-1), np.uint64(tile.shape[1])
        for j in range(len(X.centre)):
            source, centre, at = X.dense[j, first:], X.centre[j], np.uint64(1 + j)
            for i in range(0, len(factor), SIDE):
                prefetch(source, len(factor) + i)
            for i in range(len(factor)):
                flat[at] = (source[i] - centre) * factor[i]
                at += step
    else:
        for i in range(len(factor)):
            source, target, scale = X.dense[first + i], tile[i, 1:], factor[i]
            for j in range(len(X.centre)):
                target[j] = (source[j] - X.centre[j]) * scale


@ordered
def add_dense_gram(X: Storage, first: int, root: Floats, tile: Floats, out: Floats) -> None:
    """Add the Gram matrix of the `len(root)` rows from `first`, whose weights have these roots."""
    fill_tile(X, first, root, tile)
    rows, width = tile[: len(root)], 1 + len(X.centre)
    # The memory bus is idle now, so each square asks for a share of the next tile.
    ahead = (first + len(root)) * len(X.centre)
    end = 0 if X.column_major else ahead + len(root) * len(X.centre)
    share = 1 + len(root) * SIDE * SIDE * 2 // width
    for band in range(0, width, _BAND):
        stop = min(band + _BAND, width)
        for i in range(0, stop, SIDE):
            for j in range(max(i, band), stop, SIDE):
                for position in range(ahead, min(ahead + share, end), 64 // X.dense.itemsize):
                    prefetch(X.dense, position)
                ahead += share
                add_square(rows[:, i:].T, rows[:, j:], out[i:, j:])


@ordered
def _add_indexed_gram(
    starts: Integers | None,
    stride: int,
    indices: Integers | None,
    values: Floats | None,
    first: int,
    root: Floats,
    tile: Floats,
    cross: Floats,
    square: Floats,
) -> None:
    if indices is None:
        return
    for i in range(len(root)):
        stop = row_start(starts, stride, first + i + 1)
        for a in range(row_start(starts, stride, first + i), stop):
            column, scaled = indices[a], entry(values, a) * root[i]
            for j in range(cross.shape[1]):
                cross[column, j] += scaled * tile[i, j]
            scaled *= root[i]
            for b in range(a, stop):
                square[column, indices[b]] += scaled * entry(values, b)


@kernel
def gram(
    X: Storage, first: int, root: Floats, dense: Floats, cross: Floats, square: Floats
) -> None:
    """Sum three blocks: `dense` (with the ones), `square` (indexed columns) and their `cross`."""
    tile = new_tile(X, 64 if len(X.centre) < 64 else 128)
    for row in range(0, len(root), len(tile)):
        own, at = root[row : row + len(tile)], first + row
        add_dense_gram(X, at, own, tile, dense)
        _add_indexed_gram(X.starts, X.stride, X.indices, X.values, at, own, tile, cross, square)
