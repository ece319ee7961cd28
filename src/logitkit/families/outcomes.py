"""The outcomes of a table's rows, their totals, and their translation into the engine's cases."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.families.survey import Strata, Survey
from logitkit.fitting.problem import Problem
from logitkit.partitions import Partitions

_MOST = np.iinfo(np.int64).max


class CaseRows(NamedTuple):
    """The cases: the engine's rows. A row of trials makes two, its failures and successes."""

    row: Integers  # of the table
    labels: Integers
    weight: Floats | None


@dataclass(frozen=True)
class Outcomes:
    """The response, weights, offsets and clusters of the rows used.

    No row has a weight of zero, or no trials. `response` is a position among the classes or, with
    `trials`, a count of successes. `weight` counts repeats of the row unless it is for `sampling`;
    it is then the total over the row's `copies`, if it has any. `offset` has a row for each linear
    predictor. `cluster` has a key for each cluster that is the same in every partition.
    """

    response: Integers
    trials: Integers | None = None
    weight: Floats | None = None
    sampling: bool = False
    offset: Floats | None = None
    cluster: Integers | None = None
    copies: Floats | None = None
    survey_stratum: Integers | None = None  # a key, like `cluster`
    replicates: Floats | None = None  # a row for each column of replicate weights

    def __len__(self) -> int:
        return len(self.response)

    @cached_property
    def cases(self) -> CaseRows:
        if self.trials is None:
            return CaseRows(np.arange(len(self)), self.response, self.weight)
        counts = np.column_stack([self.trials - self.response, self.response])
        row, labels = np.nonzero(counts)
        return CaseRows(row, labels, counts[row, labels] * self.weights[row])

    @property
    def case_offset(self) -> Floats | None:
        return None if self.offset is None else self.offset.take(self.cases.row, axis=1)

    @property
    def case_units(self) -> Integers | None:
        """A key for each case's independent unit, such as its cluster. None if that is its row."""
        return None if self.cluster is None else self.cluster[self.cases.row]

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def repeats(self) -> Floats:
        """How many observations each row stands for."""
        if self.copies is not None:
            return self.copies
        return np.ones(len(self)) if self.sampling else self.weights

    @property
    def case_copies(self) -> Floats:
        """How many observations, or trials, each case stands for."""
        row, _, weight = self.cases
        return np.asarray((1.0 if weight is None else weight) / (self.weights / self.repeats)[row])

    @property
    def totals(self) -> Floats:
        """The weight of all of each row's trials."""
        return self.weights if self.trials is None else self.weights * self.trials

    def by_row(self, values: Floats) -> Floats:
        """Values whose last axis runs over the cases, summed within each row."""
        if self.trials is None:
            return values
        return np.add.reduceat(values, self.first_cases, axis=-1)

    @property
    def first_cases(self) -> Integers:
        return np.flatnonzero(np.diff(self.cases.row, prepend=-1))

    def saturated(self) -> Floats:
        """Each row's unweighted log-likelihood at its own proportion, less `log_orderings`."""
        if self.trials is None:
            return np.zeros(len(self))
        counts = np.stack([self.response, self.trials - self.response])
        return np.asarray(special.xlogy(counts, counts / self.trials).sum(axis=0))

    def log_orderings(self) -> float:
        """The binomial coefficients' part of the log-likelihood."""
        if self.trials is None:
            return 0.0
        failures = self.trials - self.response
        logs = -np.log1p(self.trials) - special.betaln(self.response + 1, failures + 1)
        return float(self.weights @ logs)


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


class Observations(NamedTuple):
    """The engine's problem, with the outcomes of each of its partitions and their totals.

    A `survey` without replicates comes with its `strata`.
    """

    problem: Problem
    outcomes: Partitions[Outcomes]
    totals: OutcomeTotals
    survey: Survey | None = None
    strata: Strata | None = None


def list_strata(outcomes: Partitions[Outcomes]) -> Integers:
    """The keys of a survey's strata that have rows here."""
    return outcomes.fold(lambda own: np.sort(pd.unique(np.asarray(own.survey_stratum))), np.union1d)


def find_zero(features: Features) -> Flags:
    """The columns that hold nothing but zeros."""
    stored = [features.dense.any(axis=0)]
    if features.indexed is not None:
        stored.append(abs(features.indexed.tocsr()).sum(axis=0) > 0)
    return ~np.concatenate(stored)[features.order]
