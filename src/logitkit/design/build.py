"""Chooses how a design matrix is stored, from the shape of its features alone."""

from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats
from logitkit.design.base import Design
from logitkit.design.explicit import ExplicitDense, ExplicitSparse, to_transposed
from logitkit.design.features import Features

if TYPE_CHECKING:
    from logitkit.design.compiled import Compiled

# The most entries for which NumPy and SciPy finish before numba would have loaded.
LARGEST_EXPLICIT_DENSE = 1_000_000
LARGEST_EXPLICIT_SPARSE = 200_000


def build_design(features: Features, centre: Floats, intercept: bool) -> Design:
    """The design matrix of these features, with `centre` subtracted from the dense columns."""
    if (own := features.own_design(centre, intercept)) is not None:
        return own
    rows, columns = features.shape
    is_sparse = isinstance(features.indexed, sparse.csr_array)
    if not is_sparse and rows * columns <= LARGEST_EXPLICIT_DENSE:
        return ExplicitDense(to_transposed(features, centre, intercept))
    if features.stored_width > 2 * columns:
        compact, kept = features.compact()
        return build_design(compact, centre[kept], intercept)
    if features.indexed is not None and features.entries <= LARGEST_EXPLICIT_SPARSE:
        dense = np.column_stack([np.ones(rows), features.dense - centre])
        blocks = [sparse.csr_array(dense), features.indexed.tocsr()]
        slots = np.concatenate([np.zeros(int(intercept), np.intp), features.order + 1])
        return ExplicitSparse(sparse.hstack(blocks, format="csr", dtype=np.float64)[:, slots])
    from logitkit.design.compiled import Compiled

    return Compiled(features, centre, intercept, build_design)


def is_compiled(design: Design) -> TypeGuard["Compiled"]:
    """`isinstance(design, Compiled)`, without importing numba."""
    return design.is_compiled
