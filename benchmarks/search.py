"""The search for the loosest tolerance, a power of ten, at which a peer reaches the optimum."""

import math
from collections.abc import Callable
from dataclasses import dataclass

GAP = 1e-8
MOST_DIGITS = 16


@dataclass(frozen=True)
class Attempt:
    """A fit at a tolerance of 10 ** -digits. One that was cut off has no gap."""

    digits: int
    seconds: float
    gap: float | None

    @property
    def missed(self) -> bool:
        return self.gap is not None and self.gap > GAP


def loosest(
    attempt: Callable[[int], Attempt], digits: int, hopeless: float, cut_offs: int
) -> Attempt:
    """The loosest attempt that does not miss, or else the miss at which the search gave up.

    A tighter fit never takes less time, so a miss slower than `hopeless` ends the search.
    So does being cut off `cut_offs` times, since those attempts cost the most.
    """
    miss = enough = None
    while True:
        last = attempt(digits)
        if last.missed:
            miss = last
        else:
            enough = last
        low = miss.digits + 1 if miss else 0
        high = enough.digits - 1 if enough else MOST_DIGITS
        arrived = enough is not None and enough.gap is not None
        if last.missed and last.seconds > hopeless and not arrived:
            return last
        cut_offs -= last.gap is None
        if low > high or not cut_offs:
            return enough or last
        digits = min(max(digits + _stride(last), low), high)


def _stride(last: Attempt) -> int:
    if last.gap is None:
        return -3
    if not last.missed:
        return -1
    # Near the optimum the gap falls with the square of the gradient.
    return max(1, round(math.log10(min(last.gap, 1.0) / GAP) / 2))
