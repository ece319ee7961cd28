"""The first pass, which finds the usable rows, family and encoder, and the rows once coded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Self

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.families.base import Family
from logitkit.families.outcomes import Observations, Outcomes, OutcomeTotals
from logitkit.families.roles import Roles
from logitkit.fitting.checks import check_weights
from logitkit.fitting.problem import Cases, PartitionStats, Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.column_stats import ColumnStats, TableStats, TrainingRows
from logitkit.formula.components import NotFinite
from logitkit.formula.encoder import Encoder
from logitkit.formula.frames import Scan, read_codes, read_numbers
from logitkit.formula.learn import learn_schema
from logitkit.formula.levels import Level, match_levels
from logitkit.formula.moments import Extent
from logitkit.formula.parser import Formula
from logitkit.formula.transforms.woe import Woe
from logitkit.messages import mention, option, pluralise, quote
from logitkit.model.model import Dropped
from logitkit.model.response import (
    Labels,
    ResponseOptions,
    choose_family,
    locate_classes,
    read_outcomes,
)
from logitkit.partitions import InMemory, Partitions

_TRIALS = {True: "succeed", False: "fail"}


@dataclass(frozen=True)
class Prepared:
    """What the first pass found. `frames` hold only the usable rows, of which there are `rows`.

    `trials` counts each as often as its frequency weight and its number of trials.
    """

    frames: Partitions[pd.DataFrame]
    dropped: Dropped
    family: Family
    encoder: Encoder
    rows: int
    trials: float


def prepare(
    formula: Formula,
    frames: Partitions[pd.DataFrame],
    roles: Roles,
    *,
    response: ResponseOptions | Family,
    missing: str | None,
    all_levels: bool,
) -> Prepared:
    """Make the first pass, and more passes only for transforms that learn from the data.

    With `missing=None`, incomplete rows are dropped only if they are no more than half. Outside
    memory, a term such as `log(x)` is not computed here. `CodedRows.of` refuses the first partition
    in which it is not finite.
    """
    policy = "drop" if missing is None else missing
    if policy not in ("drop", "indicator"):
        raise ValueError(option("missing") + f" must be 'drop' or 'indicator', not {policy!r}.")
    required = formula.required_variables if policy == "drop" else ()
    marked = frames.map(partial(_MarkedRows.of, roles, required, formula.variables))
    found = marked.total(partial(_FirstPass.of, formula, roles, policy))
    dropped, used = found.counts.dropped(roles, required), found.counts.used
    if missing is None and dropped.missing > used:
        raise ValueError(
            f"{dropped.missing:,} of {dropped.missing + used:,} rows have missing "
            f"values ({dropped.causes()}), so the fit would describe only a minority. "
            + _advise_on_gaps(dropped, used, roles)
            + f" To fit the {used:,} complete rows alone, "
            + mention("pass {missing}.", missing="drop")
        )
    family = response
    if not isinstance(family, Family):
        family = _choose_family(found.labels, marked, dropped, roles, family)
    if roles.weights is not None and not roles.sampling:
        check_weights([found.weights.low, found.weights.high], f"Column {roles.weights!r}", 2)
    if family.has_own_intercepts:
        # Factors are coded as they are beside an intercept, though the model will have none.
        formula = replace(formula, intercept=True)
    rows = marked.map(lambda partition: partition.rows)
    if family.event is not None and any(own.basis is Woe for own in formula.operands):
        rows = marked.map(partial(_add_outcomes, family, roles))
    schema = learn_schema(formula, found.stats, rows, all_levels)
    if family.has_own_intercepts:
        schema = replace(schema, intercept=False)
    usable = marked.map(_MarkedRows.usable) if dropped.missing or dropped.absent else frames
    return Prepared(usable, dropped, family, Encoder(schema), used, found.counts.trials)


def _add_outcomes(family: Family, roles: Roles, partition: _MarkedRows) -> TrainingRows:
    outcomes = read_training_outcomes(partition.usable(), family, roles)
    return replace(partition.rows, outcomes=weigh_outcomes(outcomes, family))


def weigh_outcomes(outcomes: Outcomes, family: Family, share: Floats | float = 1.0) -> Floats:
    """Each row's weight of non-events and of events, and the observations that those stand for.

    `share` has a factor for each case.
    """
    row, labels, weight = outcomes.cases
    weight = share * (np.ones(len(row)) if weight is None else weight)
    parts = weight * (labels != family.event), weight * (labels == family.event)
    return np.array(
        [np.bincount(row, own, len(outcomes)) for own in (*parts, share * outcomes.case_copies)],
        np.float64,
    )


def is_absent(frame: pd.DataFrame, roles: Roles) -> Flags:
    """The rows of zero weight, or with no successes in no trials, whatever else they hold."""
    absent = np.zeros(len(frame), dtype=bool)
    if roles.weights is not None:
        absent |= read_numbers(roles.weights, frame[roles.weights]) == 0
    if roles.trials is not None:
        successes, trials = (read_numbers(c, frame[c]) for c in (roles.response, roles.trials))
        absent |= (trials == 0) & ~(successes > 0)
    return absent


def usable_rows(
    frames: Partitions[pd.DataFrame], roles: Roles, required: Sequence[str]
) -> tuple[Partitions[pd.DataFrame], Dropped]:
    """The rows that are present, and complete in the roles and the `required` predictors."""
    marked = frames.map(partial(_MarkedRows.of, roles, required, ()))
    dropped = marked.total(lambda partition: partition.counts).dropped(roles, required)
    return marked.map(_MarkedRows.usable) if dropped.missing or dropped.absent else frames, dropped


def find_family(
    frames: Partitions[pd.DataFrame], roles: Roles, response: ResponseOptions
) -> Family:
    """The family alone, from the rows that are usable whatever the predictors hold."""
    marked = frames.map(partial(_MarkedRows.of, roles, (), ()))
    dropped = marked.total(lambda partition: partition.counts).dropped(roles, ())
    labels = marked.total(lambda partition: partition.labels(roles))
    return _choose_family(labels, marked, dropped, roles, response)


def _choose_family(
    labels: Labels,
    marked: Partitions[_MarkedRows],
    dropped: Dropped,
    roles: Roles,
    response: ResponseOptions,
) -> Family:
    """`choose_family`, after refusing a response of one class with the reason for it."""
    name = roles.response
    if roles.trials is not None:
        for chosen in response.chosen:
            raise ValueError(
                "With trials the response counts the events, so "
                + option(chosen)
                + " does not apply."
            )
    if len(labels.values.levels) == 1:
        (only,) = labels.distinct(name)
        absent, incomplete = marked.total(partial(_count_other_classes, roles, only)).tolist()
        causes = [f"a weight of zero in {roles.weights!r}"] * bool(absent)
        causes += [f"missing values ({dropped.causes()})"] * bool(incomplete)
        lost = f" Another class is in {pluralise(absent + incomplete, 'row')}, left out for "
        what = quote(only) if roles.trials is None else f"as the trials all {_TRIALS[bool(only)]}"
        raise ValueError(
            f"The response {name!r} has only one class, {what}, in the rows used. A fit needs at "
            "least two."
            + (f"{lost}{' or '.join(causes)}." if causes else "")
            + (" " + _advise_on_gaps(dropped, labels.rows, roles) if incomplete else "")
        )
    return choose_family(labels, roles, response)


def _successes_and_failures(frame: pd.DataFrame, roles: Roles) -> tuple[Flags, Flags]:
    """Which rows have some of each. Counts that are not valid are refused later."""
    assert roles.trials is not None
    successes, trials = (read_numbers(c, frame[c]) for c in (roles.response, roles.trials))
    known = ~(np.isnan(successes) | np.isnan(trials))
    return known & (successes != 0), known & (successes != trials)


def _count_other_classes(roles: Roles, label: Level, partition: _MarkedRows) -> Integers:
    """How many rows with another label are absent, and how many are not."""
    if roles.trials is None:
        codes, labels = read_codes(roles.response, partition.frame[roles.response])
        is_other = np.array([*(j < 0 for j in match_levels(labels, [label])[0]), False])[codes]
    else:
        is_other = _successes_and_failures(partition.frame, roles)[int(label)]
    absent = is_absent(partition.frame, roles)
    return np.array([(is_other & absent).sum(), (is_other & ~absent).sum()])


def _advise_on_gaps(dropped: Dropped, used: int, roles: Roles) -> str:
    """What to do about missing values. An indicator serves only a predictor with some values."""
    gaps = [count for name, count in dropped.by_column.items() if name not in roles.columns]
    if not gaps:
        return "Fill in the gaps."
    remedy = (
        "Leave predictors with many gaps out of the model (by "
        + option("drop", in_python="the formula")
        + ")"
    )
    if max(gaps) == dropped.missing + used:
        return remedy + "."
    return remedy + mention(", or pass {missing} to keep their rows.", missing="indicator")


class _Additive:
    """A dataclass that adds up over partitions, field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class _RowCounts(_Additive):
    """How many rows are usable and why the others are not, with the `gaps` in each column."""

    used: int
    incomplete: int
    absent: int
    gaps: Counter[str]
    trials: float

    def dropped(self, roles: Roles, required: Sequence[str]) -> Dropped:
        if not (self.used or self.incomplete):
            raise ValueError(
                "Every row has a weight of zero or no trials, so there is nothing to fit."
            )
        gaps = {name: self.gaps[name] for name in (*roles.columns, *required) if name in self.gaps}
        dropped = Dropped(self.incomplete, gaps, self.absent)
        if not self.used:
            raise ValueError(
                f"No row is complete. Missing values by column: {dropped.causes()}. "
                + _advise_on_gaps(dropped, 0, roles)
            )
        return dropped


@dataclass(frozen=True)
class _MarkedRows:
    """A partition with its usable rows marked."""

    frame: pd.DataFrame
    rows: TrainingRows
    counts: _RowCounts

    @classmethod
    def of(
        cls, roles: Roles, required: Sequence[str], others: Sequence[str], frame: pd.DataFrame
    ) -> _MarkedRows:
        present = ~is_absent(frame, roles)
        scan = Scan(frame, [*roles.columns, *required, *others])
        weight = None
        if roles.weights is not None and not roles.sampling:
            weight = read_numbers(roles.weights, frame[roles.weights])
        rows = TrainingRows.of(scan, [*roles.columns, *required], present, weight)
        used, n_used, repeats = rows.used, rows.count, rows.weight
        for name in filter(None, (roles.trials, roles.copies)):
            repeats = read_numbers(name, frame[name])[used] * (1.0 if repeats is None else repeats)
        trials = float(n_used if repeats is None else repeats.sum())
        n_present, gaps = int(np.count_nonzero(present)), Counter(rows.gaps)
        counts = _RowCounts(n_used, n_present - n_used, len(frame) - n_present, gaps, trials)
        return cls(frame, rows, counts)

    def labels(self, roles: Roles) -> Labels:
        if roles.trials is None:
            return Labels.of(roles.response, self.rows.series(roles.response))
        by_label = zip((1, 0), _successes_and_failures(self.frame, roles), strict=True)
        found: dict[int, Level] = {k: k for k, has in by_label if (has & self.rows.used).any()}
        return Labels(ColumnStats(levels=found, most=2), self.rows.count)

    def usable(self) -> pd.DataFrame:
        return self.frame if self.rows.count == len(self.frame) else self.frame[self.rows.used]


@dataclass(frozen=True)
class _FirstPass(_Additive):
    """All that the first pass adds up over partitions."""

    counts: _RowCounts
    labels: Labels
    weights: Extent
    stats: TableStats

    @classmethod
    def of(cls, formula: Formula, roles: Roles, missing: str, partition: _MarkedRows) -> _FirstPass:
        rows = partition.rows
        weights = Extent.of(np.empty(0) if rows.weight is None else rows.weight)
        stats = TableStats.of(rows, formula, missing)
        return cls(partition.counts, partition.labels(roles), weights, stats)


@dataclass(frozen=True)
class CodedRows:
    """A partition of usable rows, with their features and outcomes.

    None of it shares memory with the user's data.
    """

    frame: pd.DataFrame
    encoder: Encoder
    family: Family
    features: Features
    outcomes: Outcomes

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        encoder: Encoder,
        family: Family,
        roles: Roles,
        features: Features | None = None,
    ) -> CodedRows:
        if features is None:
            encoded = encoder.encode(frame)
            if encoded.unscorable:
                raise NotFinite(f"Column {encoded.unscorable[0]}.")
            features = encoded.features
        outcomes = family.arrange(read_training_outcomes(frame, family, roles), frame, roles)
        return cls(frame, encoder, family, features, outcomes)

    @property
    def has_variables(self) -> bool:
        """False if the features came from a sparse matrix, and the frame has only the roles."""
        return self.encoder.variables.keys() <= set(self.frame.columns)

    def problem(self, settings: Settings) -> Problem:
        """These rows alone as the engine's problem."""
        observed = collect_observations(InMemory([self]), self.encoder, self.family)
        return self.family.adapt(observed.problem, observed.outcomes, settings)


def read_training_outcomes(frame: pd.DataFrame, family: Family, roles: Roles) -> Outcomes:
    """The outcome of every usable row, before the family arranges them for its likelihood."""
    labels = None
    if roles.trials is None:
        labels = locate_classes(roles.response, frame[roles.response], family)
        if labels.min(initial=0) < 0:
            raise ValueError(f"Column {roles.response!r} has a label that is not a class.")
    return read_outcomes(roles, frame, family, labels)


def collect_observations(
    partitions: Partitions[CodedRows], encoder: Encoder, family: Family
) -> Observations:
    """Build the engine's cases. Outside memory, this is the pass that stores the coded rows."""
    intercept, name = family.has_engine_intercept(encoder.intercept), encoder.names.__getitem__
    in_memory = partitions.in_memory

    def summarise(own: tuple[Cases, Outcomes]) -> tuple[OutcomeTotals, PartitionStats | None]:
        return OutcomeTotals.of(own[1]), None if in_memory else PartitionStats.of(*own[0])

    both = partitions.map(
        lambda own: (family.build_cases(own.features, own.outcomes), own.outcomes)
    )
    both, summaries = both.persist(summarise)
    cases, outcomes = both.map(lambda own: own[0]), both.map(lambda own: own[1])
    totals = reduce(OutcomeTotals.add, [own for own, _ in summaries])
    if in_memory:
        return Observations(Problem(cases, intercept, name), outcomes, totals)
    problem = Problem.from_stats(cases, [stats for _, stats in summaries], intercept, name)
    filled = [number for number, (own, _) in enumerate(summaries) if own.rows]
    return Observations(problem, outcomes.select(filled), totals)
