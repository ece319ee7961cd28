"""The best way to merge adjacent fine bins, found exactly by dynamic programming.

It maximises the information value, among the merges whose event rates have a given shape and whose
bins are large enough and have both outcomes. This is the problem of Navas-Palencia (2020), Optimal
binning: mathematical programming formulation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Flags, Floats

SHAPES = ("increasing", "decreasing", "peak", "valley")
# For each shape: the shapes of the bins before a last step, and whether that step rises.
_STEPS = (([0], True), ([1], False), ([0, 2], False), ([1, 3], True))


class Merge(NamedTuple):
    """The first fine bin of each bin, and the information value of those bins."""

    starts: list[int]
    value: float


def merge_bins(
    counts: Floats, totals: Floats, is_large: Callable[[Floats], Flags], most: int | None
) -> dict[str, Merge]:
    """The best merge of each shape that has one, into at `most` so many bins.

    `counts` has a row of non-events and a row of events. `totals` are those of all the data.
    `is_large` says which such counts are enough for a bin. A peak or a valley may turn at its first
    bin.
    """
    sums, size = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1), counts.shape[1]
    # These are indexed by a bin's first fine bin, and by the one after its last.
    others, events = merged = sums[:, None, :] - sums[:, :, None]
    with np.errstate(all="ignore"):
        rate = events / (events + others)
        shares = others / totals[0], events / totals[1]
        gain = (shares[0] - shares[1]) * np.log(shares[0] / shares[1])
    gain[~((others > 0) & (events > 0) & is_large(merged))] = -np.inf

    # The greatest value so far, by shape, by number of bins if that is limited, and by last bin.
    is_limited = most is not None
    best = np.full((len(SHAPES), most or 1, size + 1, size + 1), -np.inf)
    best[:2, 0, 0] = gain[0]

    def list_before(shape: int, start: int, ends: slice) -> Floats:
        """The values that may precede each bin from `start`, by shape, count and last start."""
        sources, rises = _STEPS[shape]
        change = rate[start, ends] - rate[:start, start, None]
        is_in_order = change > 1e-12 if rises else change < -1e-12
        return np.where(is_in_order, best[sources, :, :start, start, None], -np.inf)

    for start in range(1, size):
        for shape in range(len(SHAPES)):
            before = list_before(shape, start, ends := slice(start + 1, None)).max(axis=(0, 2))
            after = before[: len(before) - is_limited] + gain[start, ends]
            best[shape, is_limited:, start, ends] = after

    def trace(shape: int) -> Merge:
        last = best[shape, :, :, size]
        count, start = map(int, np.unravel_index(last.argmax(), last.shape))
        starts = [size, start]
        while start:
            count -= is_limited
            before = list_before(shape, start, slice(starts[-2], starts[-2] + 1))[:, count, :, 0]
            source, start = map(int, np.unravel_index(before.argmax(), before.shape))
            shape = _STEPS[shape][0][source]
            starts.append(start)
        return Merge(starts[:0:-1], float(last.max()))

    return {name: trace(k) for k, name in enumerate(SHAPES) if best[k, ..., size].max() > -np.inf}
