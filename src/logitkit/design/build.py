"""The choice of storage for a set of features. It depends on their shape alone."""

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats
from logitkit.design.base import Design
from logitkit.design.explicit import ExplicitDense, ExplicitSparse
from logitkit.design.features import Features

# The most entries for which NumPy and SciPy finish before numba would have loaded.
LARGEST_EXPLICIT_DENSE = 1_000_000
LARGEST_EXPLICIT_SPARSE = 200_000


def build_design(features: Features, centre: Floats, intercept: bool) -> Design:
    """The design of these features, with `centre` taken from the stored dense columns."""
    if (own := features.own_design(centre, intercept)) is not None:
        return own
    rows, columns = features.shape
    is_sparse = isinstance(features.indexed, sparse.csr_array)
    if not is_sparse and rows * columns <= LARGEST_EXPLICIT_DENSE:
        return ExplicitDense(written_out(features, centre, intercept))
    if features.stored_width > 2 * columns:
        compact, kept = features.compact()
        return build_design(compact, centre[kept], intercept)
    if features.indexed is not None and features.entries <= LARGEST_EXPLICIT_SPARSE:
        dense = np.column_stack([np.ones(rows), features.dense - centre])
        parts = [sparse.csr_array(dense), features.indexed.tocsr()]
        slots = np.concatenate([np.zeros(int(intercept), np.intp), features.order + 1])
        return ExplicitSparse(sparse.hstack(parts, format="csr", dtype=np.float64)[:, slots])
    from logitkit.design.compiled import Compiled

    return Compiled(features, centre, intercept)


def written_out(features: Features, centre: Floats, intercept: bool) -> Floats:
    """The whole design, transposed."""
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
