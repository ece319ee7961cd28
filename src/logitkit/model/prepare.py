"""The first look at the data: the usable rows, the classes, and how the predictors are coded."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Integers
from logitkit.design.features import Features
from logitkit.families.base import Family
from logitkit.families.nominal import Nominal
from logitkit.families.outcomes import Outcomes
from logitkit.families.roles import Roles
from logitkit.fitting.checks import check_weights
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.column_stats import ColumnStats, TableStats, TrainingRows
from logitkit.formula.components import NotFinite
from logitkit.formula.encoder import Encoder
from logitkit.formula.frames import Scan, read_codes, read_numbers
from logitkit.formula.learn import learn_schema
from logitkit.formula.levels import Level, match_levels
from logitkit.formula.moments import Extent
from logitkit.formula.parser import Formula
from logitkit.inference.observations import Observations
from logitkit.messages import mention, option, pluralise, quote
from logitkit.model.model import Dropped
from logitkit.model.outcomes import read_outcomes
from logitkit.model.response import Labels, ResponseOptions, locate_classes
from logitkit.partitions import InMemory, Partitions

_TRIALS = {True: "succeed", False: "fail"}


@dataclass(frozen=True)
class Prepared:
    """`frames` hold only the usable rows, of which there are `rows`.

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
    response: ResponseOptions,
    missing: str | None,
    all_levels: bool,
) -> Prepared:
    """Takes one pass, and more only for transforms that have state.

    With `missing=None`, incomplete rows are dropped only if they are no more than half.
    Outside memory, a term such as `log(x)` is not computed here. `CodedRows.of` refuses the first
    part in which it is not finite.
    """
    policy = "drop" if missing is None else missing
    if policy not in ("drop", "indicator"):
        raise ValueError(option("missing") + f" must be 'drop' or 'indicator', not {policy!r}.")
    required = formula.variables if policy == "drop" else ()
    screened = frames.map(partial(_Screened.of, roles, required, formula.variables))
    found = screened.total(partial(_Findings.of, formula, roles, policy))
    dropped, used = found.counts.dropped(roles, required), found.counts.used
    if missing is None and dropped.missing > used:
        raise ValueError(
            f"{dropped.missing:,} of {dropped.missing + used:,} rows have missing "
            f"values ({dropped.causes()}), so the fit would describe only a minority. "
            + _gap_remedies(dropped, used, roles)
            + f" To fit the {used:,} complete rows alone, "
            + mention("pass {missing}.", missing="drop")
        )
    family = _family(found.labels, screened, dropped, roles, response)
    if roles.weights is not None and not roles.sampling:
        check_weights([found.weights.low, found.weights.high], f"Column {roles.weights!r}", 2)
    if family.has_own_intercepts:
        # Factors are coded as they are beside an intercept, though the model will have none.
        formula = replace(formula, intercept=True)
    schema = learn_schema(formula, found.stats, screened.map(lambda part: part.rows), all_levels)
    if family.has_own_intercepts:
        schema = replace(schema, intercept=False)
    usable = _usable(frames, screened, dropped)
    return Prepared(usable, dropped, family, Encoder(schema), used, found.counts.trials)


def is_absent(frame: pd.DataFrame, roles: Roles) -> Flags:
    """A row of zero weight, or with no successes in no trials, is absent whatever else it holds."""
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
    screened = frames.map(partial(_Screened.of, roles, required, ()))
    dropped = screened.total(lambda part: part.counts).dropped(roles, required)
    return _usable(frames, screened, dropped), dropped


def choose_family(
    frames: Partitions[pd.DataFrame],
    roles: Roles,
    response: ResponseOptions | None = None,
) -> Family:
    """The model of the response, from those rows that are usable whatever the predictors hold."""
    screened = frames.map(partial(_Screened.of, roles, (), ()))
    dropped = screened.total(lambda part: part.counts).dropped(roles, ())
    labels = screened.total(lambda part: part.labels(roles))
    return _family(labels, screened, dropped, roles, response or ResponseOptions())


def _family(
    labels: Labels,
    screened: Partitions[_Screened],
    dropped: Dropped,
    roles: Roles,
    response: ResponseOptions,
) -> Family:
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
        absent, incomplete = screened.total(partial(_rows_of_other_classes, roles, only)).tolist()
        causes = [f"a weight of zero in {roles.weights!r}"] * bool(absent)
        causes += [f"missing values ({dropped.causes()})"] * bool(incomplete)
        lost = f" Another class is in {pluralise(absent + incomplete, 'row')}, left out for "
        what = quote(only) if roles.trials is None else f"as the trials all {_TRIALS[bool(only)]}"
        raise ValueError(
            f"The response {name!r} has only one class, {what}, in the rows used. A fit needs at "
            "least two."
            + (f"{lost}{' or '.join(causes)}." if causes else "")
            + (" " + _gap_remedies(dropped, labels.rows, roles) if incomplete else "")
        )
    if roles.trials is not None:
        return Nominal((0, 1))
    return labels.family(name, response, roles.strata)


def _successes_and_failures(frame: pd.DataFrame, roles: Roles) -> tuple[Flags, Flags]:
    """Which rows have some of each. Counts that are not valid are refused later, by `Roles`."""
    assert roles.trials is not None
    successes, trials = (read_numbers(c, frame[c]) for c in (roles.response, roles.trials))
    known = ~(np.isnan(successes) | np.isnan(trials))
    return known & (successes != 0), known & (successes != trials)


def _rows_of_other_classes(roles: Roles, label: Level, part: _Screened) -> Integers:
    """How many rows with another label are absent, and how many are not."""
    if roles.trials is None:
        codes, labels = read_codes(roles.response, part.frame[roles.response])
        is_other = np.array([*(j < 0 for j in match_levels(labels, [label])[0]), False])[codes]
    else:
        is_other = _successes_and_failures(part.frame, roles)[int(label)]
    absent = is_absent(part.frame, roles)
    return np.array([(is_other & absent).sum(), (is_other & ~absent).sum()])


def _gap_remedies(dropped: Dropped, used: int, roles: Roles) -> str:
    """An indicator can stand in only for a predictor, and only for one that has some values."""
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


@dataclass(frozen=True)
class _Counts:
    used: int
    incomplete: int
    absent: int
    gaps: Counter[str]
    trials: float

    def __add__(self, other: _Counts) -> _Counts:
        return _Counts(
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.absent + other.absent,
            self.gaps + other.gaps,
            self.trials + other.trials,
        )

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
                + _gap_remedies(dropped, 0, roles)
            )
        return dropped


@dataclass(frozen=True)
class _Screened:
    """A part with its usable rows marked."""

    frame: pd.DataFrame
    rows: TrainingRows
    counts: _Counts

    @classmethod
    def of(
        cls, roles: Roles, required: Sequence[str], others: Sequence[str], frame: pd.DataFrame
    ) -> _Screened:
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
        counts = _Counts(n_used, n_present - n_used, len(frame) - n_present, gaps, trials)
        return cls(frame, rows, counts)

    def labels(self, roles: Roles) -> Labels:
        if roles.trials is None:
            return Labels.of(roles.response, self.rows.series(roles.response))
        by_label = zip((1, 0), _successes_and_failures(self.frame, roles), strict=True)
        found: dict[int, Level] = {k: k for k, has in by_label if (has & self.rows.used).any()}
        return Labels(ColumnStats(levels=found, most=2), self.rows.count)

    def usable(self) -> pd.DataFrame:
        return self.frame if self.rows.count == len(self.frame) else self.frame[self.rows.used]


def _usable(
    frames: Partitions[pd.DataFrame], screened: Partitions[_Screened], dropped: Dropped
) -> Partitions[pd.DataFrame]:
    return screened.map(_Screened.usable) if dropped.missing or dropped.absent else frames


@dataclass(frozen=True)
class _Findings:
    counts: _Counts
    labels: Labels
    weights: Extent
    stats: TableStats

    @classmethod
    def of(cls, formula: Formula, roles: Roles, missing: str, part: _Screened) -> _Findings:
        rows = part.rows
        weights = Extent(math.inf, -math.inf) if rows.weight is None else Extent.of(rows.weight)
        return cls(part.counts, part.labels(roles), weights, TableStats.of(rows, formula, missing))

    def __add__(self, other: _Findings) -> _Findings:
        return _Findings(
            self.counts + other.counts,
            self.labels + other.labels,
            self.weights + other.weights,
            self.stats + other.stats,
        )


@dataclass(frozen=True)
class CodedRows:
    """The rows used, or a part of them. None of it shares memory with the user's data."""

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
        labels = None
        if roles.trials is None:
            labels = locate_classes(roles.response, frame[roles.response], family)
            if labels.min(initial=0) < 0:
                raise ValueError(f"Column {roles.response!r} has a label that is not a class.")
        outcomes = family.arrange(read_outcomes(roles, frame, family, labels), frame, roles)
        return cls(frame, encoder, family, features, outcomes)

    def problem(self, settings: Settings) -> Problem:
        observed = collect_observations(InMemory([self]), self.encoder, self.family)
        return self.family.adapt(observed.problem, observed.outcomes, settings)


def collect_observations(
    samples: Partitions[CodedRows], encoder: Encoder, family: Family
) -> Observations:
    coded = samples.map(lambda sample: (sample.features, sample.outcomes))
    return Observations.of(coded, family, encoder.intercept, encoder.names.__getitem__)
