"""Where to centre each column, so that a large origin costs no digits."""

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features


def typical_rows(rows: int, weight: Floats | None, count: int = 63) -> Integers:
    """A few rows spread evenly through the data's weight."""
    shares: Floats = np.arange(0.5, count) / count
    if weight is None:
        return np.asarray(shares * rows, dtype=np.intp)
    cumulative = np.cumsum(weight)
    return np.asarray(np.searchsorted(cumulative, shares * cumulative[-1]))


def centred(features: Features, weight: Floats | None) -> tuple[Features, Floats]:
    """The features, and a centre for each of their stored dense columns.

    Any value in the bulk of a column will do. The median of a few rows costs no pass, ignores
    outliers, and turns a constant column into exact zeros.
    """
    rows = typical_rows(features.shape[0], weight, 63 if features.dense.shape[1] < 2000 else 7)
    if isinstance(features.indexed, sparse.csr_array):
        features = _with_far_columns_dense(features, features.indexed[rows])
    sample = features.dense[rows]
    sample.sort(axis=0)
    return features, sample[len(rows) // 2].astype(np.float64)


def _with_far_columns_dense(features: Features, sample: sparse.csr_array) -> Features:
    """Only a column with hardly any zeros can lie far from zero, so little is written out."""
    full = np.flatnonzero(np.bincount(sample.indices) > 0.9 * sample.shape[0])
    if not len(full):
        return features
    low, high = np.percentile(sample[:, full].toarray(), [25, 75], axis=0)
    far = full[high - low < 0.01 * np.abs(high)] + features.dense.shape[1]
    columns = np.flatnonzero(np.isin(features.order, far))
    if not len(columns):
        return features
    return features.replace(columns, features.select(columns).toarray())
