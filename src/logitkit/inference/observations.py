"""A fit's rows as the engine takes them, with their outcomes and totals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from logitkit.design.features import Features
from logitkit.families.base import Family
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.problem import Cases, PartitionStats, Problem
from logitkit.partitions import Partitions

_MOST = np.iinfo(np.int64).max


class OutcomeTotals(NamedTuple):
    """Counts and sums of the outcomes, which add up over partitions."""

    rows: int
    nobs: float  # the observations that the rows stand for
    weight: float
    saturated: float
    log_orderings: float
    least_weight: float  # of one observation
    fractional: bool  # whether some row is repeated a fractional number of times
    sampling: bool
    grouped: bool  # whether the independent units are clusters or strata, and not rows
    cluster_range: tuple[int, int] | None  # the least and greatest key

    @classmethod
    def of(cls, outcomes: Outcomes) -> OutcomeTotals:
        repeats, weights, trials = outcomes.repeats, outcomes.weights, outcomes.trials
        keys = outcomes.cluster
        return cls(
            len(outcomes),
            float(repeats.sum()),
            float(outcomes.totals.sum()),
            0.0 if trials is None else float(weights @ outcomes.saturated()),
            outcomes.log_orderings(),
            float(np.min(weights / repeats, initial=np.inf)) if outcomes.sampling else 1.0,
            outcomes.weight is not None and bool((repeats != np.floor(repeats)).any()),
            outcomes.sampling,
            outcomes.case_units is not None,
            None if keys is None else (keys.min(initial=_MOST), keys.max(initial=-_MOST)),
        )

    def add(self, other: OutcomeTotals) -> OutcomeTotals:
        summed = self._fields[: self._fields.index("least_weight")]
        sums = {name: getattr(self, name) + getattr(other, name) for name in summed}
        if self.cluster_range and other.cluster_range:
            lows, highs = zip(self.cluster_range, other.cluster_range, strict=True)
            sums["cluster_range"] = min(lows), max(highs)
        sums["fractional"] = self.fractional or other.fractional
        return self._replace(least_weight=min(self.least_weight, other.least_weight), **sums)

    @property
    def clustered(self) -> bool:
        return self.cluster_range is not None


@dataclass(frozen=True)
class Observations:
    """The engine's problem, and the outcomes of each of its partitions."""

    problem: Problem
    outcomes: Partitions[Outcomes]
    totals: OutcomeTotals

    @classmethod
    def of(
        cls,
        coded: Partitions[tuple[Features, Outcomes]],
        family: Family,
        intercept: bool,
        name: Callable[[int], str],
    ) -> Observations:
        """Build the cases. Outside memory, this is the pass that stores the coded rows."""
        intercept = family.has_engine_intercept(intercept)
        both = coded.map(lambda own: (family.build_cases(*own), own[1]))
        both, summaries = both.persist(partial(_summarise, not coded.in_memory))
        cases, outcomes = both.map(lambda own: own[0]), both.map(lambda own: own[1])
        totals = reduce(OutcomeTotals.add, [own for own, _ in summaries])
        if coded.in_memory:
            return cls(Problem(cases, intercept, name), outcomes, totals)
        problem = Problem.from_stats(cases, [stats for _, stats in summaries], intercept, name)
        filled = [number for number, (own, _) in enumerate(summaries) if own.rows]
        return cls(problem, outcomes.select(filled), totals)


def _summarise(
    with_stats: bool, partition: tuple[Cases, Outcomes]
) -> tuple[OutcomeTotals, PartitionStats | None]:
    return OutcomeTotals.of(partition[1]), PartitionStats.of(*partition[0]) if with_stats else None
