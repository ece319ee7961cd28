"""A copy of some columns of a large sparse matrix.

It is apart from `Features.compact`, which small fits use, because it loads the compiler.
"""

import numpy as np
from scipy import sparse

from logitkit.design.features import Features
from logitkit.kernels import gather
from logitkit.kernels.storage import frozen, unsigned
from logitkit.partitions import threads


def with_used_columns(features: Features, matrix: sparse.csr_array) -> Features:
    """`Features.compact` for the sparse columns, several times faster than SciPy's indexing."""
    split, order = features.dense.shape[1], features.order.copy()
    if not len(used := np.unique(order[order >= split]) - split):
        return Features(features.dense, None, order)
    place = np.full(matrix.shape[1], -1, dtype=np.int32)
    place[used] = np.arange(len(used))
    order[order >= split] = split + place[order[order >= split] - split]
    old, columns, values = matrix.indptr, unsigned(matrix.indices), frozen(matrix.data)
    runs = threads.runs(matrix.shape[0])
    starts = np.zeros_like(old)

    def count(run: tuple[int, int]) -> None:
        gather.count_kept(frozen(old[run[0] :]), columns, place, starts[1:][run[0] : run[1]])

    def fill(run: tuple[int, int]) -> None:
        source, target = slice(old[run[0]], None), slice(starts[run[0]], starts[run[1]])
        gather.copy_kept(columns[source], values[source], place, indices[target], data[target])

    threads.run(count, runs)
    np.cumsum(starts, out=starts)
    indices, data = np.empty(starts[-1], starts.dtype), np.empty(starts[-1], values.dtype)
    threads.run(fill, runs)
    shape = (matrix.shape[0], len(used))
    return Features(features.dense, sparse.csr_array((data, indices, starts), shape), order)
