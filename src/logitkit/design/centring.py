"""Chooses a centre for each column, so that values far from zero lose no digits."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features


def choose_centre(features: Features, typical_rows: Callable[[int, int], Integers]) -> Floats:
    """A centre for each column; zero for a sparse one, unless it lies far from zero.

    Any value in the bulk of a column will do. The median of a few rows costs no pass, ignores
    outliers, and turns a constant column into exact zeros. `typical_rows` is the likelihood's.
    """
    split = features.dense.shape[1]
    rows = typical_rows(features.shape[0], 63 if split < 2000 else 7)
    stored, sample = np.zeros(features.stored_width), features.dense_rows(rows)
    sample.sort(axis=0)
    stored[:split] = _round_median(sample)
    if isinstance(features.indexed, sparse.csr_array):
        _centre_far_columns(features.indexed[rows], stored[split:])
    return stored[features.order]


def _round_median(ascending: Floats) -> Floats:
    """Each column's median, to the leading digit of its interquartile range.

    A model file holds the centres, and must not hold the value of any one row. Where the range is
    zero, half the rows share the value.
    """
    quarter = len(ascending) // 4
    middle = ascending[len(ascending) // 2]
    with np.errstate(all="ignore"):
        spread = np.subtract(ascending[-1 - quarter], ascending[quarter], dtype=np.float64)
        step = 10.0 ** np.floor(np.log10(spread))
        rounded = np.rint(middle / step) * step
    return np.asarray(np.where(np.isfinite(rounded), rounded, middle))


def _centre_far_columns(sample: sparse.csr_array, centre: Floats) -> None:
    """Centre the sparse columns that lie far from zero. Only nearly full ones can."""
    full = np.flatnonzero(np.bincount(sample.indices) > 0.9 * sample.shape[0])
    if len(full):
        values = np.sort(sample[:, full].toarray(), axis=0)
        low, high = np.percentile(values, [25, 75], axis=0, method="lower")
        centre[full] = np.where(high - low < 0.01 * np.abs(high), _round_median(values), 0.0)


def align_centre(features: Features, centre: Floats) -> tuple[Features, Floats]:
    """The features with every centred column made dense, and the centres of the dense columns."""
    if features.indexed is not None:
        far = np.flatnonzero((centre != 0) & (features.order >= features.dense.shape[1]))
        if len(far):
            features = features.replace(far, features.select(far).toarray())
    stored = np.zeros(features.stored_width)
    stored[features.order] = centre
    return features, stored[: features.dense.shape[1]]


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """The lower weighted median of each column, leaving out NaN."""
    order = np.argsort(values, axis=0)
    running = np.take_along_axis(weights * ~np.isnan(values), order, axis=0).cumsum(axis=0)
    middle = np.argmax(running >= running[-1] / 2, axis=0)
    return np.take_along_axis(values, np.take_along_axis(order, middle[None], 0), 0).ravel()
