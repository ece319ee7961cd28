"""The first look at the data: the usable rows, the classes, and how the predictors are coded."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Flags
from logitkit.fitting.checks import checked_weights
from logitkit.formula.encoding import Encoder, Formula, Level
from logitkit.formula.encoding.census import Census, TrainingRows
from logitkit.formula.encoding.columns import Scan, read_codes, read_numbers
from logitkit.formula.encoding.learning import check_missing, learn_schema
from logitkit.formula.encoding.levels import match_levels
from logitkit.formula.encoding.moments import Extent
from logitkit.formula.model import Dropped
from logitkit.formula.response import Labels, ResponseOptions
from logitkit.formula.roles import Roles
from logitkit.inference.family import Family, Nominal
from logitkit.parts import Parts
from logitkit.sources.wording import counted, shown


@dataclass(frozen=True)
class Survey:
    """`frames` hold only the usable rows, of which there are `rows`."""

    frames: Parts[pd.DataFrame]
    dropped: Dropped
    family: Family
    encoder: Encoder
    rows: int


def surveyed(
    formula: Formula,
    frames: Parts[pd.DataFrame],
    roles: Roles,
    *,
    response: ResponseOptions,
    missing: str | None,
    all_levels: bool,
) -> Survey:
    """Takes one pass, and more only for transforms that have state.

    With `missing=None`, incomplete rows are dropped only if they are no more than half.
    Outside memory, a term such as `log(x)` is not computed here. `Sample.of` refuses the first part
    in which it is not finite.
    """
    policy = "drop" if missing is None else missing
    check_missing(policy)
    required = formula.variables if policy == "drop" else ()
    screened = frames.map(partial(_Screened.of, roles, required, formula.variables))
    found = screened.total(partial(_Findings.of, formula, roles, policy))
    dropped = found.counts.dropped(roles, required)
    if missing is None and dropped.missing > found.counts.used:
        raise ValueError(
            f"{dropped.missing:,} of {dropped.missing + found.counts.used:,} rows have missing "
            f"values ({dropped.causes()}), so the fit would describe only a minority. "
            f"{_gap_remedies(dropped, roles)} To fit the {found.counts.used:,} complete rows "
            "alone, pass missing='drop'."
        )
    family = _family(found.labels, screened, dropped, roles, response)
    if roles.weights is not None and not roles.sampling:
        checked_weights([found.weights.low, found.weights.high], f"Column {roles.weights!r}", 2)
    if family.has_own_intercepts:
        # Factors are coded as they are beside an intercept, though the model will have none.
        formula = replace(formula, intercept=True)
    schema = learn_schema(formula, found.census, screened.map(lambda part: part.rows), all_levels)
    if family.has_own_intercepts:
        schema = replace(schema, intercept=False)
    usable = _usable(frames, screened, dropped)
    return Survey(usable, dropped, family, Encoder(schema), found.counts.used)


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
    frames: Parts[pd.DataFrame], roles: Roles, required: Sequence[str]
) -> tuple[Parts[pd.DataFrame], Dropped]:
    """The rows that are present, and complete in the roles and the `required` predictors."""
    screened = frames.map(partial(_Screened.of, roles, required, ()))
    dropped = screened.total(lambda part: part.counts).dropped(roles, required)
    return _usable(frames, screened, dropped), dropped


def family_of(
    frames: Parts[pd.DataFrame],
    roles: Roles,
    response: ResponseOptions | None = None,
    _: None = None,
) -> Family:
    """The model of the response, from those rows that are usable whatever the predictors hold."""
    screened = frames.map(partial(_Screened.of, roles, (), ()))
    dropped = screened.total(lambda part: part.counts).dropped(roles, ())
    labels = screened.total(lambda part: part.labels(roles))
    return _family(labels, screened, dropped, roles, response or ResponseOptions())


def _family(
    labels: Labels,
    screened: Parts[_Screened],
    dropped: Dropped,
    roles: Roles,
    response: ResponseOptions,
) -> Family:
    if roles.trials is not None:
        for option in response.chosen:
            raise ValueError(
                f"With trials the response counts the events, so {option} does not apply."
            )
        return Nominal((0, 1))
    name = roles.response
    if len(labels.values.levels) == 1:
        (only,) = labels.distinct(name)
        lost = screened.total(partial(_rows_of_other_classes, roles, only))
        raise one_class(f"{name!r} has only one class, {shown(only)}", lost, dropped, roles)
    return labels.family(name, response, roles.strata is not None)


def _rows_of_other_classes(roles: Roles, label: Level, part: _Screened) -> Counter[str]:
    """How many rows with another label are "absent", and how many "incomplete"."""
    codes, labels = read_codes(roles.response, part.frame[roles.response])
    is_other = np.array([*(found < 0 for found in match_levels(labels, [label])[0]), False])[codes]
    absent = is_absent(part.frame, roles)
    return Counter(
        absent=int((is_other & absent).sum()), incomplete=int((is_other & ~absent).sum())
    )


def one_class(finding: str, lost: Counter[str], dropped: Dropped, roles: Roles) -> ValueError:
    """The refusal of a response of one class, with what became of the rows of the others."""
    causes = []
    if lost["absent"]:
        causes.append(f"a weight of zero in {roles.weights!r} ({counted(lost['absent'], 'row')})")
    if lost["incomplete"]:
        causes.append(f"missing values ({dropped.causes()})")
    cause = f" Every row of another class was left out for {' or '.join(causes)}." * bool(causes)
    remedies = f" {_gap_remedies(dropped, roles)}" if lost["incomplete"] else ""
    return ValueError(
        f"The response {finding}, in the rows used.{cause} A fit needs at least two.{remedies}"
    )


def _gap_remedies(dropped: Dropped, roles: Roles) -> str:
    """An indicator can stand in only for a predictor."""
    if dropped.by_column.keys() <= set(roles.columns):
        return "Fill in the gaps."
    return (
        "Leave predictors with many gaps out of the model, or pass missing='indicator' to keep "
        "their rows."
    )


@dataclass(frozen=True)
class _Counts:
    used: int
    incomplete: int
    absent: int
    gaps: Counter[str]

    def __add__(self, other: _Counts) -> _Counts:
        return _Counts(
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.absent + other.absent,
            self.gaps + other.gaps,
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
                f"{_gap_remedies(dropped, roles)}"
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
        used, gaps = scan.complete([*roles.columns, *required], present)
        n_used, n_present = int(np.count_nonzero(used)), int(np.count_nonzero(present))
        weight = None
        if roles.weights is not None and not roles.sampling:
            weight = read_numbers(roles.weights, frame[roles.weights])[used].astype(np.float64)
        counts = _Counts(n_used, n_present - n_used, len(frame) - n_present, Counter(gaps))
        return cls(frame, TrainingRows(scan, used, n_used, weight), counts)

    def labels(self, roles: Roles) -> Labels:
        if roles.trials is not None:
            return Labels()
        return Labels.of(roles.response, self.rows.series(roles.response))

    def usable(self) -> pd.DataFrame:
        return self.frame if self.rows.count == len(self.frame) else self.frame[self.rows.used]


def _usable(
    frames: Parts[pd.DataFrame], screened: Parts[_Screened], dropped: Dropped
) -> Parts[pd.DataFrame]:
    return screened.map(_Screened.usable) if dropped.missing or dropped.absent else frames


@dataclass(frozen=True)
class _Findings:
    counts: _Counts
    labels: Labels
    weights: Extent
    census: Census

    @classmethod
    def of(cls, formula: Formula, roles: Roles, missing: str, part: _Screened) -> _Findings:
        rows = part.rows
        weights = Extent(math.inf, -math.inf) if rows.weight is None else Extent.of(rows.weight)
        return cls(part.counts, part.labels(roles), weights, Census.of(rows, formula, missing))

    def __add__(self, other: _Findings) -> _Findings:
        return _Findings(
            self.counts + other.counts,
            self.labels + other.labels,
            self.weights + other.weights,
            self.census + other.census,
        )
