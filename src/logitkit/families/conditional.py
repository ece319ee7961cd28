"""Conditional logistic regression for matched sets, as R's `clogit` (Cox, JRSS B 1972).

The likelihood is the chance that just these rows of a stratum are its events, given how many it
has. That removes each stratum's own odds, so only differences between its rows count. A `stratum`
array numbers each row's set from zero. The *cases*, which the likelihood sees, are the rows of the
*informative* strata: those with both outcomes. `Family` documents the methods of `Matched`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.compiled import design_of
from logitkit.design.features import Features
from logitkit.diagnoses import AliasingWarning, LogitkitWarning
from logitkit.families.base import Choices, Linear, Prediction, SavedFamily
from logitkit.families.nominal import Nominal
from logitkit.families.outcomes import CaseRows, Outcomes, find_zero
from logitkit.families.roles import Roles, StrataCounts
from logitkit.families.survey import POINT_TO_SURVEY
from logitkit.fitting.problem import Cases, Problem
from logitkit.fitting.settings import Settings
from logitkit.fitting.warnings import join_names
from logitkit.messages import option, quote
from logitkit.objective.likelihoods.conditional import Conditional
from logitkit.objective.rows import Blocks
from logitkit.partitions import Partitions

# The likelihood's recursion holds a few numbers for every row of a stratum and count of events.
_MOST_STEPS = 20_000_000
# So few strata of so many rows on average, with sampling weights, are taken for a survey's.
_FEW_STRATA, _LARGE_STRATUM = 100, 30


@dataclass(frozen=True)
class Matched(Nominal):
    """A binary model within the matched sets that the column `strata` names.

    A prediction's `eta` is the row's log odds of being the event, given that its set has one.
    """

    kind = "conditional"
    has_own_intercepts = True
    has_firth = False
    has_independent_rows = False
    exclusions: ClassVar[Mapping[str, str]] = {
        "marginal effects": "the strata's own odds are unknown",
        "effects on the probability": "the strata's own odds are unknown",
        "risks": "the strata's own odds are unknown",
        "decision curve": "a row's probability within its stratum is not its risk",
        "comparison of AUCs": "DeLong's test needs independent rows",
        "influence measures": "its rows are not independent",
        "BIC": "its likelihood has no agreed number of observations",
        "HC3 covariance": "a row of a stratum has no leverage",
    }
    probability_note = "Probabilities are within the stratum, given one event in it."
    coefficient_note = f"Odds ratios compare rows of the same stratum. {probability_note}"
    accuracy_note = "hit rate: strata whose likeliest row is the event"
    unevaluable_note = "in strata that do not have one event among several rows"

    strata: str = ""
    counts: StrataCounts | None = None

    @property
    def name(self) -> str:
        return self.kind

    @property
    def columns(self) -> Mapping[str, str]:
        return {self.strata: "A conditional model gives probabilities within the stratum"}

    def describe_rows(self, rows: int) -> Iterator[tuple[str, str]]:
        assert self.counts is not None
        strata, informative, informative_rows = self.counts
        rest = (
            f"of which {informative:,} informative; no information in {strata - informative:,} "
            f"with only one outcome ({rows - informative_rows:,} rows)"
        )
        rest = "all informative" if informative == strata else rest
        yield "Strata", f"{self.strata}: {strata:,}, {rest}"

    @classmethod
    def load(cls, saved: SavedFamily, roles: Roles, counts: StrataCounts | None) -> Self:
        if roles.strata is None or counts is None or len(saved.classes) != 2:
            raise ValueError("strata is not valid.")
        return replace(super().load(saved, roles, counts), strata=roles.strata, counts=counts)

    def has_engine_intercept(self, intercept: bool) -> bool:
        return False

    def arrange(self, outcomes: Outcomes, frame: pd.DataFrame, roles: Roles) -> Outcomes:
        values = {field.name: getattr(outcomes, field.name) for field in fields(outcomes)}
        values["response"] = (outcomes.response == self.event).astype(np.int32)
        matched = _MatchedOutcomes(**values, stratum=pd.factorize(frame[self.strata])[0])
        _check_strata(matched, frame[self.strata], roles)
        return matched

    def build_cases(self, features: Features, outcomes: Outcomes) -> Cases:
        (row, labels, weight), offset = outcomes.cases, outcomes.case_offset
        stratum = _case_strata(outcomes)
        offset = None if offset is None else offset[0]
        likelihood = Conditional(labels == 1, stratum, weight, offset)
        return Cases(_subtract_smallest(features.take(row), stratum), likelihood)

    def count_rows(self, outcomes: Partitions[Outcomes]) -> Self:
        whole = outcomes.whole()
        assert isinstance(whole, _MatchedOutcomes)
        used = _case_strata(whole)
        counts = StrataCounts(int(whole.stratum.max()) + 1, len(np.unique(used)), len(used))
        return replace(self, counts=counts)

    def count_observations(self, rows: float, clusters: int | None) -> float:
        assert self.counts is not None
        if 1 in (clusters, self.counts.informative):
            raise ValueError(
                "Robust covariance needs informative strata in two clusters or more; these lie "
                "in one."
            )
        return self.counts.informative

    def adapt(
        self, problem: Problem, outcomes: Partitions[Outcomes], settings: Settings
    ) -> Problem:
        if not (settings.standardize and settings.penalised):
            return problem
        # The spread that counts is the one within strata, whichever row comes first.
        stratum = pd.factorize(_case_strata(outcomes.whole()))[0]
        columns = problem.features.toarray()
        means = _sum_within(stratum, 1 / np.bincount(stratum)[stratum], columns)
        return problem.with_rows(Features.from_dense(columns - means), problem.likelihood)

    def find_unidentified(
        self, problem: Problem, roles: Roles
    ) -> tuple[list[str], list[LogitkitWarning]]:
        names = [problem.name(j) for j in np.flatnonzero(find_zero(problem.features)).tolist()]
        where = f"within any stratum of {self.strata!r} that has both outcomes"
        if len(names) == problem.features.shape[1] and (names or not roles.offset):
            raise ValueError(
                f"No term varies {where}, so there is nothing to estimate. The terms are: "
                f"{join_names(names) or 'none'}."
            )
        warning = AliasingWarning(
            f"These terms do not vary {where}: {join_names(names)}. Conditioning on the strata "
            "removes them, so their effects cannot be estimated, though their interactions with "
            "terms that vary can."
        )
        return names, [warning] if names else []

    def log_likelihood(self, cases: Cases, outcomes: Outcomes, eta: Floats) -> float:
        return -cases.likelihood.evaluate(design_of(eta.T), np.ones(1))[0]

    def remove_nuisance(
        self, rows: Blocks, vectors: Floats, outcomes: Outcomes
    ) -> tuple[Blocks, Floats]:
        first, columns = _first_rows(_case_strata(outcomes)), rows.design.toarray()
        within = Blocks(design_of(columns - columns[first]), rows.likelihood)
        return within, vectors - vectors[:, first]

    def condition(
        self, alone: Prediction, linear: Linear, frame: pd.DataFrame, rows: Flags
    ) -> Prediction:
        stratum = self._number_strata(frame, rows)
        # A large value that a stratum shares would cost digits.
        eta = linear(_subtract_smallest(alone.features, stratum))[0]
        return _MatchedPrediction(self, eta, alone.features, stratum)

    def find_undetermined(
        self,
        breaks: Callable[[Features], Flags],
        features: Features,
        frame: pd.DataFrame,
        rows: Flags,
    ) -> Flags:
        # Each difference within a stratum bears on all its rows.
        stratum = self._number_strata(frame, rows)
        broken = np.bincount(stratum, breaks(_subtract_smallest(features, stratum)))
        return np.asarray(broken[stratum] > 0)

    def find_unevaluable(self, labels: Integers, frame: pd.DataFrame, rows: Flags) -> Flags:
        stratum = self._number_strata(frame, rows)
        events, sizes = np.bincount(stratum, labels == self.event), np.bincount(stratum)
        return np.asarray((events != 1) | (sizes < 2))[stratum]

    @property
    def accuracy_classes(self) -> list[int]:
        return [1 - self.baseline]

    def _number_strata(self, frame: pd.DataFrame, rows: Flags) -> Integers:
        return pd.factorize(frame[self.strata][rows])[0]


@dataclass(frozen=True, kw_only=True)
class _MatchedOutcomes(Outcomes):
    """Training outcomes in strata. `response` is 1 for an event."""

    stratum: Integers

    @cached_property
    def cases(self) -> CaseRows:
        """The rows of informative strata, in order of stratum and with the events first."""
        stratum, labels = self.stratum, self.response
        events = np.bincount(stratum, labels)
        row = np.flatnonzero(((events > 0) & (events < np.bincount(stratum)))[stratum])
        row = row[np.argsort(2 * stratum[row] - labels[row], kind="stable")]
        return CaseRows(row, labels[row], None if self.weight is None else self.weight[row])

    @property
    def case_units(self) -> Integers:
        return (self.stratum if self.cluster is None else self.cluster)[self.cases.row]


def _case_strata(outcomes: Outcomes) -> Integers:
    assert isinstance(outcomes, _MatchedOutcomes)
    return outcomes.stratum[outcomes.cases.row]


def _check_strata(outcomes: _MatchedOutcomes, labels: pd.Series, roles: Roles) -> None:
    stratum, strata = outcomes.stratum, labels.name

    def name_first(is_wrong: Flags) -> Iterator[str]:
        for row in np.flatnonzero(is_wrong)[:1]:
            label = labels.iloc[[row]].tolist()[0]
            yield f"stratum {quote(label)} of {strata!r}"

    if not len(outcomes.cases.row):
        raise ValueError(
            f"No stratum of {strata!r} has both outcomes of {roles.response!r}, so none "
            "carries information. Each must be a matched set of rows to compare."
        )
    first, count = _first_rows(stratum), int(stratum.max()) + 1
    if roles.sampling and count <= _FEW_STRATA and len(stratum) >= _LARGE_STRATUM * count:
        raise ValueError(
            option("strata") + f" fits a conditional logit to matched sets, but {strata!r} has "
            f"{count} large groups with sampling weights. " + POINT_TO_SURVEY
        )
    for name in name_first(outcomes.weights != outcomes.weights[first]):
        raise ValueError(
            f"Column {roles.weights!r} varies within {name}. The likelihood has one factor for "
            "each stratum, so all its rows must have the same sampling weight. " + POINT_TO_SURVEY
        )
    if outcomes.cluster is not None:
        for name in name_first(outcomes.cluster != outcomes.cluster[first]):
            raise ValueError(
                f"Strata must nest within clusters, but {name} lies in more than one cluster of "
                f"{roles.cluster!r}."
            )
    sizes, events = np.bincount(stratum), np.bincount(stratum, outcomes.response)
    for name in name_first((sizes * np.minimum(events, sizes - events))[stratum] > _MOST_STEPS):
        raise ValueError(
            f"The exact likelihood of {name} is too large: its rows times those of its rarer "
            f"outcome exceed {_MOST_STEPS:,}. Strata this large can be an ordinary factor in the "
            "formula instead."
        )


class _MatchedPrediction(Prediction):
    """Each row's log odds of being the event, given that its stratum has exactly one: a softmax.

    `leads` marks each stratum's likeliest row, the first of any that tie. It is kept apart, since
    the others may be too small to show beside it. `_odds` are theirs against it, and `_rescaled`
    against the runner-up. `_followers` sums the latter, and `_rivals` the odds of all but the row.
    """

    def __init__(self, family: Matched, eta: Floats, features: Features, stratum: Integers) -> None:
        self.stratum, eta = stratum, np.clip(eta, -1e300, 1e300)
        order = np.lexsort((-eta, stratum))
        self._leader = order[np.flatnonzero(np.diff(stratum[order], prepend=-1))][stratum]
        self.leads: Flags = self._leader == np.arange(len(eta))
        behind = np.where(self.leads, -np.inf, eta - eta[self._leader])
        second = np.full(len(eta), -1e301)
        np.maximum.at(second, stratum, behind)
        self._odds, self._rescaled = np.exp(behind), np.exp(behind - second[stratum])
        self._followers = np.bincount(stratum, self._rescaled)[stratum]
        self._rivals = 1.0 + (np.bincount(stratum, self._odds)[stratum] - self._odds)
        with np.errstate(divide="ignore"):
            lead = -second[stratum] - np.log(self._followers)
        log_odds = np.where(self.leads, lead, behind - np.log(self._rivals))
        super().__init__(family, log_odds[None], features)

    def choose_classes(self) -> Integers:
        event = self.family.accuracy_classes[0]
        return np.where(self.leads, event, 1 - event)

    def gradients(self) -> Features:
        """Each row less the weighted mean of its stratum's others."""
        columns = _subtract_rows(self.features, self._leader).toarray()
        rivals = _sum_within(self.stratum, self._odds, columns) - self._odds[:, None] * columns
        followers = _sum_within(
            self.stratum, self._rescaled / np.maximum(self._followers, 1), columns
        )
        means = np.where(self.leads[:, None], followers, rivals / self._rivals[:, None])
        return Features.from_dense(columns - means)

    def choices(self) -> Choices:
        """Rows that tie for the lead share it, so that their order plays no part."""
        stratum, eta = self.stratum, self.eta[0]
        highest = np.full(stratum.max() + 1, -np.inf)
        np.maximum.at(highest, stratum, eta)
        leads = eta == highest[stratum]
        shares = leads / np.bincount(stratum, leads)[stratum]
        return Choices(shares, 1 / np.bincount(stratum)[stratum])


def _first_rows(stratum: Integers) -> Integers:
    """For each row, the position of its stratum's first row."""
    first = np.full(stratum.max(initial=0) + 1, len(stratum))
    np.minimum.at(first, stratum, np.arange(len(stratum)))
    return first[stratum]


def _subtract_rows(features: Features, origin: Integers) -> Features:
    """Each row less another. Whatever the two share becomes exactly zero, however large."""
    dense = np.subtract(features.dense, features.take(origin).dense, dtype=np.float64)
    if features.indexed is None:
        return Features(dense, None, features.order)
    indexed = features.indexed.tocsr()
    return Features(dense, sparse.csr_array(indexed - indexed[origin]), features.order)


def _subtract_smallest(features: Features, stratum: Integers) -> Features:
    """Each row less the smallest of its stratum. Taking an outlier would cost the rest digits."""
    magnitudes = np.abs(features.dense, dtype=np.float64)
    size = magnitudes @ (1 / np.maximum(magnitudes.mean(axis=0), 1e-300))
    least = np.full(stratum.max() + 1, np.inf)
    np.minimum.at(least, stratum, size)
    smallest = np.flatnonzero(size == least[stratum])
    origin = np.zeros(len(least), dtype=np.intp)
    np.maximum.at(origin, stratum[smallest], smallest)
    return _subtract_rows(features, origin[stratum])


def _sum_within(stratum: Integers, share: Floats, columns: Floats) -> Floats:
    """For each row, the sum of `share` times `columns` over its stratum."""
    members = sparse.csr_array((share, (stratum, np.arange(len(stratum)))))
    return np.asarray(members @ columns)[stratum]
