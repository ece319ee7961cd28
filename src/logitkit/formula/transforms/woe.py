"""`woe(x)`: bins that are learned from the outcome, each coded by its weight of evidence.

A bin's weight of evidence is the log of its share of the non-events over its share of the events
(Siddiqi 2017, Intelligent Credit Scoring). A value that no bin holds is *neutral*, and gets zero.
"""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Sequence
from functools import partial
from itertools import chain, compress, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from logitkit.arrays import Flags, Floats, Integers
from logitkit.formula import limits
from logitkit.formula.levels import MISSING_LABEL, Level, match_levels
from logitkit.formula.transforms.base import (
    Basis,
    BasisTable,
    Options,
    TrainingSize,
    Weighted,
    register,
    require_whole,
)
from logitkit.formula.transforms.bins import (
    check_breaks,
    find_quantiles,
    find_roundest,
    format_number,
    label_intervals,
)
from logitkit.formula.transforms.optimal_bins import SHAPES, Merge, merge_bins
from logitkit.partitions.multipass import Multipass, apply_to, fold

# A partition's values, with NaN for a gap and a factor's levels as their positions. Beside them is
# a row each of the weight of non-events, that of events, and the observations that those stand for.
Evidence: TypeAlias = tuple[Floats, Floats]

_FINE_BINS, _MOST_BINS = 50, 20
# By default a bin needs this many observations, but a share of them all between these two.
_USUAL_SIZE, _USUAL_SHARES = 100, (0.02, 0.05)
_RICH_SIZE, _RICH_SHARE = 20, 0.01
# A turn must add this much to the log-likelihood, and this share to the information value.
_CLEAR_GAIN, _CLEAR_SHARE = 10.0, 0.1
# A level is pooled if it expects fewer rows of the rarer outcome, or has a lower ratio of signal to
# noise, unless its rate is so many standard errors from the overall one.
_RARE, _SIGNAL, _STRIKING = 5.0, 0.5, 4.0


@register
class Woe(Basis, frozen=True, tag="Woe"):
    """The bins of one column, and the weight of `non_events` and `events` in each.

    The bins are, in order: a number's intervals between its `breaks`, which a factor lacks; the
    `groups`, of levels or of one special code each; and the gaps, if there were any.
    """

    function = "woe"
    options = ("breaks", "direction", "min_size", "max_bins", "special")
    is_differentiable = False

    breaks: tuple[float, ...] | None
    groups: tuple[tuple[Level, ...], ...]
    has_gaps: bool
    non_events: tuple[float, ...] = ()
    events: tuple[float, ...] = ()

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return 1

    @classmethod
    def learn(
        cls, options: Options, size: TrainingSize, levels: Sequence[Level] = ()
    ) -> Multipass[Woe]:
        """Learn from partitions of `Evidence`. A factor comes with its `levels`."""
        rules = _Rules.of(options, levels)
        codes = tuple((own,) for own in levels or rules.special)
        fine = cls(None if levels else rules.breaks or (), codes, has_gaps=True)
        sums = yield from fold(partial(_add_up, fine), operator.add)
        totals, unit = sums[:2], sums[:2].sum() / max(sums[2], sums[3])
        usual = float(np.clip(_USUAL_SIZE * unit / totals.sum(), *_USUAL_SHARES))
        least = usual if rules.min_size is None else rules.min_size
        if not (levels or rules.breaks) and sums[4]:
            count = max(_FINE_BINS, math.ceil(2 / max(least, 2 / limits.BINS)))
            size = size._replace(weight=totals.sum() / unit)
            found = find_quantiles((np.arange(count) + 0.5) / count, size)
            ends = (yield from apply_to(partial(_select_ordinary, fine, unit), found)).tolist()
            breaks = tuple(find_roundest(low, high) for low, high in pairwise(ends) if low < high)
            fine = cls(breaks, codes, has_gaps=True)
        counts = yield from fold(partial(_count, fine, levels), operator.add)
        merger = _Merger(counts / unit, totals / unit, least, rules)
        intervals = [] if levels else merger.merge_intervals(len(fine.breaks or ()) + 1)
        first, present = sum(map(len, intervals)), np.flatnonzero(counts.any(axis=0)).tolist()
        groups = [[j] for j in present if first <= j < first + len(codes)]
        if levels:
            free = [j for (j,) in groups if levels[j] not in rules.special]
            groups = [*merger.merge_levels(free), *(own for own in groups if own[0] not in free)]
        gaps = [[j] for j in present if j == first + len(codes)]
        merged = [counts[:, own].sum(axis=1) for own in (*intervals, *groups, *gaps)]
        return cls(
            None
            if fine.breaks is None
            else tuple(fine.breaks[own[0] - 1] for own in intervals[1:]),
            tuple(tuple(codes[j - first][0] for j in own) for own in groups),
            bool(gaps),
            *map(tuple, np.transpose(merged).tolist()),
        )

    @property
    def labels(self) -> list[str]:
        return ["woe"]

    @property
    def first_group(self) -> int:
        return 0 if self.breaks is None else len(self.breaks) + 1

    @property
    def size(self) -> int:
        """The number of bins, which is also the position that stands for neutral."""
        return self.first_group + len(self.groups) + self.has_gaps

    @property
    def gap(self) -> int:
        """The position of a missing value."""
        return self.size - self.has_gaps

    def label_bins(self, is_binary: bool) -> list[str]:
        intervals = [] if self.breaks is None else label_intervals(self.breaks)
        if is_binary and self.breaks == (1.0,):
            intervals = ["0", "1"]
        spell = str if self.breaks is None else lambda code: format_number(float(code))
        groups = (", ".join(map(spell, own)) for own in self.groups)
        return [*intervals, *groups, *[MISSING_LABEL] * self.has_gaps]

    @property
    def values(self) -> Floats:
        """Each bin's weight of evidence, and then zero."""
        return np.append(weigh_evidence(np.array([self.non_events, self.events]))[0], 0.0)

    @property
    def information_value(self) -> float:
        return float(weigh_evidence(np.array([self.non_events, self.events]))[1].sum())

    def place_levels(self, levels: Sequence[Level]) -> list[int]:
        """The position of each level's bin."""
        places = {level: k for k, own in enumerate(self.groups) for level in own}
        return [places.get(level, self.size) for level in levels]

    def locate(self, x: Floats, levels: Sequence[Level] = ()) -> Integers:
        """The position of each value's bin. A factor's values are positions in its `levels`."""
        if self.breaks is None:
            table = np.array([*self.place_levels(levels), self.size, self.gap])
            return table[np.nan_to_num(x, nan=-1).astype(np.intp)]
        places = _count_breaks(self.breaks, x)
        for position, (code,) in enumerate(self.groups, self.first_group):
            places[x == code] = position
        places[np.isnan(x)] = self.gap
        return places

    def locate_one(self, x: float) -> int:
        """`locate` for one number that is not missing."""
        if (x,) in self.groups:
            return self.first_group + self.groups.index((x,))
        return bisect.bisect_right(self.breaks or (), x)

    def apply(self, x: Floats) -> Floats:
        return self.values[self.locate(x), None]

    def tabulate(self) -> BasisTable:
        raise NotImplementedError("Exporters look a value's bin up.")

    def is_valid(self) -> bool:
        counts, members = (self.non_events, self.events), [*chain.from_iterable(self.groups)]
        limits.check(len(members) + self.size, 2 * limits.LEVELS, "bins and levels")
        limits.check(len(self.breaks or ()), limits.BINS, "breaks")
        are_codes = all(len(own) == 1 and not isinstance(own[0], str) for own in self.groups)
        return (
            (self.breaks is None or (are_codes and all(a < b for a, b in pairwise(self.breaks))))
            and len(set(members)) == len(members)
            and all(len(own) == self.size > 0 and min(own) >= 0 for own in counts)
        )


def weigh_evidence(counts: Floats) -> Floats:
    """Each bin's weight of evidence and information value, from its non-events and events.

    A bin that lacks an outcome is first given half a row of the rarer one, and as large a share of
    the other. That keeps its evidence finite, and of the right sign.
    """
    if not (totals := counts.sum(axis=1, keepdims=True)).all():
        return np.zeros_like(counts)
    shares = counts / totals + ~counts.all(axis=0) * 0.5 / max(totals.min(), 1.0)
    evidence = np.log(shares[0] / shares[1])
    return np.array([evidence, (shares[0] - shares[1]) * evidence])


def _count_breaks(breaks: Sequence[float], x: Floats) -> Integers:
    """How many breaks are at or below each value. Few comparisons beat a search's branches."""
    if len(x) < 1000:
        return np.searchsorted(breaks, x, side="right")
    places = np.zeros(len(x), np.uint8)
    for own in breaks:
        places += (x >= own).view(np.uint8)
    return places.astype(np.intp)


class _Rules(NamedTuple):
    """The options, checked."""

    breaks: tuple[float, ...] | None
    direction: str | None
    min_size: float | None
    max_bins: int
    special: tuple[Level, ...]

    @classmethod
    def of(cls, options: Options, levels: Sequence[Level]) -> _Rules:
        breaks, direction, least, most, codes = map(options.get, Woe.options)
        if levels and (breaks is not None or direction is not None):
            raise ValueError("breaks and direction are for a number, and this column has levels.")
        if breaks is not None and options.keys() - {"breaks", "special"}:
            raise ValueError(
                "breaks fix the bins, so no other option but special can go with them."
            )
        if direction not in (None, *SHAPES):
            raise ValueError(f"direction must be one of {', '.join(map(repr, SHAPES))}.")
        if not (least is None or (isinstance(least, int | float) and 0 <= least < 1)):
            raise ValueError("min_size must be a share of the rows, from 0 and below 1.")
        codes = [] if codes is None else codes if isinstance(codes, list) else [codes]
        limits.check(len(codes), limits.BINS, "special codes")
        if not all(isinstance(own, str | int | float if levels else int | float) for own in codes):
            raise ValueError(f"special must be a list of {'levels' if levels else 'numbers'}.")
        if levels:
            codes = [levels[j] for j in match_levels(codes, levels)[0] if j >= 0]
        else:
            # A column that was stored in single precision has other digits for -999.9.
            codes = [*codes, *(float(np.float32(own)) for own in codes if own % 1)]
        return cls(
            None if breaks is None else check_breaks(breaks),
            direction,
            least,
            require_whole("max_bins", _MOST_BINS if most is None else most, 1, 50),
            tuple(dict.fromkeys(codes)),
        )


def _is_ordinary(bins: Woe, x: Floats) -> Flags:
    is_finite = np.isfinite(x)
    return (
        is_finite & ~np.isin(x, bins.groups)
        if bins.breaks is not None and bins.groups
        else is_finite
    )


def _add_up(bins: Woe, rows: Evidence) -> Floats:
    """The three totals, the number of rows, and that of those with an ordinary value."""
    ordinary = np.count_nonzero(_is_ordinary(bins, rows[0]))
    return np.append(rows[1].sum(axis=1), [len(rows[0]), ordinary])


def _select_ordinary(bins: Woe, unit: float, rows: Evidence) -> Weighted:
    x, weight = rows[0], (rows[1][0] + rows[1][1]) / unit
    return (x, weight) if (kept := _is_ordinary(bins, x)).all() else (x[kept], weight[kept])


def _count(bins: Woe, levels: Sequence[Level], rows: Evidence) -> Floats:
    places = bins.locate(rows[0], levels)
    return np.array([np.bincount(places, own, bins.size + 1) for own in rows[1][:2]], np.float64)


class _Merger(NamedTuple):
    """Merges fine bins, given the observations of each outcome in them and in all the rows."""

    counts: Floats
    totals: Floats
    least: float  # share of the observations in a bin
    rules: _Rules

    def merge_intervals(self, count: int) -> list[list[int]]:
        """The first `count` fine bins in runs. An empty one joins the one before."""
        if self.rules.breaks is not None:
            return [[j] for j in range(count)]
        starts = [0, *np.flatnonzero(self.counts[:, :count].any(axis=0)).tolist()[1:], count]
        return self._merge([[*range(*ends)] for ends in pairwise(starts)], self.rules.direction)

    def merge_levels(self, positions: list[int]) -> list[list[int]]:
        """Groups of these levels, from the lowest event rate to the highest."""
        sizes = self.counts.sum(axis=0)
        is_noise = _find_noise(self.counts[:, positions])
        pooled = [*compress(positions, is_noise)]
        parts = [*([j] for j in compress(positions, ~is_noise)), *[pooled] * bool(pooled)]
        parts.sort(key=lambda own: self.counts[1, own].sum() / sizes[own].sum())
        if len(parts) > limits.BINS:
            below = np.cumsum([sizes[own].sum() for own in parts])
            starts = np.unique(np.ceil(limits.BINS * below / below[-1]), return_index=True)[1]
            parts = [[*chain(*parts[a:b])] for a, b in pairwise([*starts, len(parts)])]
        return [sorted(own) for own in self._merge(parts, "increasing")] if parts else []

    def _is_large(self, counts: Floats) -> Flags:
        shares = counts.sum(axis=0) / self.totals.sum() * (1 + 1e-12)
        # A small bin that holds many of the rare outcome, such as a flag for fraud, is reliable.
        is_rich = counts[self.totals.argmin()] >= max(
            _RICH_SIZE, _USUAL_SHARES[1] * self.totals.min()
        )
        is_rich &= (shares >= _RICH_SHARE) & (self.rules.min_size is None)
        return np.asarray((shares >= self.least) | is_rich)

    def _merge(self, parts: list[list[int]], direction: str | None) -> list[list[int]]:
        counts = np.column_stack([self.counts[:, own].sum(axis=1) for own in parts])
        starts = [0]
        # A limit on the bins makes the search slower, so it is tried only where it binds.
        for most in (None, self.rules.max_bins):
            if found := merge_bins(counts, self.totals, self._is_large, most):
                starts = _choose_shape(found, counts, direction).starts
            if len(starts) <= self.rules.max_bins:
                break
        return [[*chain(*parts[a:b])] for a, b in pairwise([*starts, len(parts)])]


def _find_noise(counts: Floats) -> Flags:
    """The levels whose own event rates are more noise than signal, and would be sorted by chance.

    The signal is the variance between the levels' log odds, estimated by the method of moments.
    """
    sizes, totals = counts.sum(axis=0), counts.sum(axis=1)
    if not totals.all():
        return np.ones(len(sizes), dtype=bool)
    rate = totals[1] / totals.sum()
    information = sizes * rate * (1 - rate)
    squares = (counts[1] - sizes * rate) ** 2 / information
    signal = (squares.sum() - len(sizes) + 1) / information.sum()
    is_weak = (signal * information < _SIGNAL) | (sizes * min(rate, 1 - rate) < _RARE)
    return np.asarray(is_weak & ~((squares > _STRIKING**2) & (counts[totals.argmin()] >= _RARE)))


def _choose_shape(found: dict[str, Merge], counts: Floats, direction: str | None) -> Merge:
    """The best merge in the `direction`, or else a monotone one unless a turn is clearly better."""

    def choose(*shapes: str | None) -> Merge:
        return max((found[own] for own in shapes if own in found), key=lambda own: own.value)

    def measure_likelihood(merge: Merge) -> float:
        merged = np.add.reduceat(counts, merge.starts, axis=1)
        return float(special.xlogy(merged, merged / merged.sum(axis=0)).sum())

    if direction is not None:
        # A turn may lie at either end.
        return choose(direction, *SHAPES[:2] * (direction in SHAPES[2:]))
    straight, turning = choose(*SHAPES[:2]), choose(*SHAPES)
    gain = measure_likelihood(turning) - measure_likelihood(straight)
    is_clear = gain > _CLEAR_GAIN and turning.value > (1 + _CLEAR_SHARE) * straight.value
    return turning if is_clear else straight
