"""A model applied to new rows. Each keeps its place, whether or not it can be scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.formula.accounts import Account
from logitkit.formula.encoding import Encoded, Unscorable
from logitkit.formula.encoding.columns import read_numbers
from logitkit.formula.model import Model
from logitkit.formula.new_rows import read_columns as read_columns
from logitkit.inference.intervals import COLUMNS, probability_intervals
from logitkit.inference.linear import linear_predictors
from logitkit.inference.strata import OneEventEach, less_origins
from logitkit.sources.wording import listed


@dataclass(frozen=True)
class Scored:
    """`features` and `eta` are of the rows marked `scorable`; `account` is of the others."""

    model: Model
    index: pd.Index[Any]
    scorable: Flags
    features: Features
    eta: Floats
    account: Account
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


def scored_rows(model: Model, frame: pd.DataFrame, encoded: Encoded | None = None) -> Scored:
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
    account = Account(len(frame), lost, tuple(causes), encoded.notes, encoded.unseen)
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
    return listed(
        [term.name for term in model.encoder.terms if not columns.isdisjoint(term.columns)]
    )
