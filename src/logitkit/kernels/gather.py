"""Copies some columns of a CSR matrix. `place` is each column's new number, or -1."""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels.jit import kernel


@kernel
def count_kept(starts: Integers, indices: Integers, place: Integers, counts: Integers) -> None:
    for i in range(len(counts)):
        count = 0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            count += place[indices[at]] >= 0
        counts[i] = count


@kernel
def copy_kept(
    indices: Integers, values: Floats, place: Integers, new_indices: Integers, new_values: Floats
) -> None:
    # Every entry is written and the unwanted are overwritten: a branch would be mispredicted.
    at, to = 0, np.uint64(0)
    while to < np.uint64(len(new_indices)):
        column = place[indices[at]]
        new_indices[to], new_values[to] = column, values[at]
        at, to = at + 1, to + np.uint64(column >= 0)
