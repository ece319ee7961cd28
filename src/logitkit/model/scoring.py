"""Which rows were left unscored, and why: counted in each part, and told once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.families.conditional import OneEventEach, less_origins
from logitkit.formula.components import Cause, Unscorable, add_counts, unseen_note
from logitkit.formula.encoder import Encoded
from logitkit.formula.frames import read_numbers
from logitkit.inference.estimates import linear_predictors
from logitkit.inference.intervals import COLUMNS, probability_intervals
from logitkit.messages import quote_all
from logitkit.model.model import Model


@dataclass(frozen=True)
class SkippedRows:
    """`lost` of `rows` went unused. A cause that is no column's is given as a phrase.

    `notes` are sentences on levels that were matched despite their letter case. `unseen`
    counts the rows that were scored despite a new level; the sum of the parts makes it a note.
    """

    rows: int
    lost: int
    causes: tuple[Unscorable | str, ...]
    notes: tuple[str, ...]
    unseen: tuple[Unscorable, ...] = ()

    @classmethod
    def summed(cls, model: Model, accounts: Sequence[SkippedRows]) -> SkippedRows:
        """As if the parts were one. Each example is from the first part that has one."""
        causes = [cause for account in accounts for cause in account.causes]
        counted = _in_order(model, (cause for cause in causes if not isinstance(cause, str)))
        notes: dict[str, str] = {}
        for note in (note for account in accounts for note in account.notes):
            # One note for a column, whichever of its levels each part goes on to list.
            notes.setdefault(note.partition(" were matched: ")[0], note)
        unseen = _in_order(model, (own for account in accounts for own in account.unseen))
        return cls(
            sum(account.rows for account in accounts),
            sum(account.lost for account in accounts),
            (*counted, *(cause for cause in causes if isinstance(cause, str))),
            (*notes.values(), *([unseen_note(unseen)] if unseen else [])),
        )

    @property
    def reasons(self) -> str:
        return "; ".join(map(str, self.causes))


def _in_order(model: Model, causes: Iterable[Unscorable]) -> list[Unscorable]:
    """Added up, in the model's order of columns and not that in which the parts met them."""
    schema, roles = model.encoder.schema, model.roles
    names = [*schema.variables, *(own.name for own in schema.components), *roles.columns]
    place = {name: j for j, name in enumerate(dict.fromkeys(names))}
    kinds = get_args(Cause)
    return sorted(
        add_counts([causes]),
        key=lambda own: (place.get(own.column, len(place)), own.column, kinds.index(own.cause)),
    )


@dataclass(frozen=True)
class Scored:
    """`features` and `eta` are of the rows marked `scorable`; `account` is of the others."""

    model: Model
    index: pd.Index[Any]
    scorable: Flags
    features: Features
    eta: Floats
    account: SkippedRows
    within: OneEventEach | None = None  # for a conditional model

    def _spread(self, values: Floats, columns: pd.Index[Any]) -> pd.DataFrame:
        everywhere = np.full((len(values), len(self.index)), np.nan)
        everywhere[:, self.scorable] = values
        return pd.DataFrame(everywhere.T, self.index, columns)

    def probabilities(self) -> pd.DataFrame:
        family = self.model.result.family
        return self._spread(family.probabilities(self.eta), pd.Index(family.classes))

    def labels(self) -> pd.Series:
        family = self.model.result.family
        codes = np.full(len(self.index), -1)
        if self.within is None or family.event is None:
            codes[self.scorable] = family.most_likely(family.probabilities(self.eta))
        else:
            codes[self.scorable] = np.where(self.within.leads, family.event, 1 - family.event)
        classes = pd.Series(family.classes)
        if classes.dtype.kind in "biu" and not self.scorable.all():
            # Whole numbers and booleans keep their kind beside a gap.
            classes = classes.convert_dtypes()
        return classes.reindex(codes).set_axis(self.index).rename("prediction")

    def intervals(self, level: float) -> pd.DataFrame:
        result, family = self.model.result, self.model.result.family
        features = self.features
        if self.within is not None:
            features = self.within.gradients(features)
        values = probability_intervals(result, features, self.eta, result.critical_value(level))
        if family.event is not None:
            return self._spread(values[family.event], pd.Index(COLUMNS))
        columns = pd.MultiIndex.from_product([COLUMNS, family.classes])
        return self._spread(np.concatenate(values.transpose(1, 0, 2)), columns)


def strata_of(model: Model, frame: pd.DataFrame, rows: Flags) -> Integers:
    return pd.factorize(frame[model.roles.strata][rows])[0]


def within_strata(scored: Scored, frame: pd.DataFrame, rows: Flags) -> Scored:
    """For a conditional model, these scorable rows set against each other."""
    model = scored.model
    if model.roles.strata is None or not rows.any():
        return scored
    stratum = strata_of(model, frame, rows)
    features = scored.features.take(np.flatnonzero(rows[scored.scorable]))
    offset = model.roles.offsets(frame[rows], model.result.family) if model.roles.offset else None
    with np.errstate(all="ignore"):
        # A large origin that a stratum shares would cost digits.
        eta = linear_predictors(model.result.estimates, less_origins(features, stratum), offset)
    within = OneEventEach(eta[0], stratum)
    return replace(
        scored, scorable=rows, features=features, eta=within.log_odds[None], within=within
    )


def score_rows(model: Model, frame: pd.DataFrame, encoded: Encoded | None = None) -> Scored:
    """`encoded` is given only where the columns come from a matrix, and not from the frame."""
    if encoded is None:
        encoded = model.encoder.encode(frame, unseen_as_zero=model.result.is_penalised)
    scorable, features, gaps = encoded.scorable.copy(), encoded.features, []
    for name in dict.fromkeys(model.roles.offset):
        values = read_numbers(name, frame[name])
        scorable &= np.isfinite(values)
        if count := np.count_nonzero(np.isnan(values)):
            gaps.append(Unscorable(name, "missing", int(count)))
        if count := np.count_nonzero(np.isinf(values)):
            gaps.append(Unscorable(name, "not finite", int(count), "inf"))
    if (strata := model.roles.strata) is not None and frame[strata].hasnans:
        scorable &= frame[strata].notna().to_numpy()
        gaps.append(Unscorable(strata, "missing", int(frame[strata].isna().sum())))
    if gaps:
        features = features.take(np.flatnonzero(scorable[encoded.scorable]))
    # An offset may be a predictor too.
    causes = [*encoded.unscorable, *(gap for gap in gaps if gap not in encoded.unscorable)]
    if (undetermined := _undetermined(model, frame, scorable, features)).any():
        causes.append(Unscorable(_collinear_terms(model), "undetermined", int(undetermined.sum())))
        scorable[scorable] = ~undetermined
        features = features.take(np.flatnonzero(~undetermined))
    offsets = frame.loc[scorable, list(dict.fromkeys(model.roles.offset))]
    offset = model.roles.offsets(offsets, model.result.family)
    with np.errstate(all="ignore"):
        eta = linear_predictors(model.result.estimates, features, offset)
    if (overflows := np.isnan(eta).any(axis=0)).any():
        causes.append(Unscorable("linear predictor", "not finite", int(overflows.sum()), "NaN"))
        scorable[scorable] = ~overflows
        features, eta = features.take(np.flatnonzero(~overflows)), eta[:, ~overflows]
    lost = int(np.count_nonzero(~scorable))
    account = SkippedRows(len(frame), lost, tuple(causes), encoded.notes, encoded.unseen)
    return Scored(model, frame.index, scorable, features, eta, account)


def _undetermined(model: Model, frame: pd.DataFrame, rows: Flags, features: Features) -> Flags:
    """Which of these rows have a score that depends on which aliased columns were left out."""
    collinearities = model.result.estimates.collinearities
    if collinearities is None or not rows.any():
        return np.zeros(features.shape[0], dtype=bool)
    if model.roles.strata is None:
        return collinearities.broken_by(features)
    # Only differences within a stratum count, and each of them bears on all its rows.
    stratum = strata_of(model, frame, rows)
    breaks = np.bincount(stratum, collinearities.broken_by(less_origins(features, stratum)))
    return np.asarray(breaks[stratum] > 0)


def _collinear_terms(model: Model) -> str:
    assert model.result.estimates.collinearities is not None
    columns = set(model.result.estimates.collinearities.columns.tolist())
    return quote_all(
        [term.name for term in model.encoder.terms if not columns.isdisjoint(term.columns)]
    )
