"""A model applied to new rows. Each keeps its place, whether or not it can be scored."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.formula.encoding import Encoded, Unscorable, complete_cases
from logitkit.formula.encoding.columns import read_numbers
from logitkit.formula.matrices import encode_matrix, frame_of_array
from logitkit.formula.model import Model
from logitkit.formula.reading import opened, read_for_model, warn_of
from logitkit.formula.response import positions
from logitkit.formula.roles import Roles
from logitkit.formula.sample import is_absent
from logitkit.inference.evaluation import Evaluation, evaluate
from logitkit.inference.intervals import COLUMNS, probability_intervals
from logitkit.inference.linear import linear_predictors
from logitkit.inference.numerics import critical_value
from logitkit.inference.outcomes import Outcomes
from logitkit.inference.result import NotValid
from logitkit.inference.strata import OneEventEach, less_origins
from logitkit.sources import Table
from logitkit.sources.wording import counted


@dataclass(frozen=True)
class Scored:
    """`features` and `eta` are of the rows marked `scorable`; `causes` account for the others."""

    model: Model
    index: pd.Index[Any]
    scorable: Flags
    features: Features
    eta: Floats
    causes: tuple[Unscorable, ...]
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
        codes[self.scorable] = family.most_likely(family.probabilities(self.eta))
        classes = pd.Series(family.classes)
        if classes.dtype.kind in "bi" and not self.scorable.all():
            # Whole numbers and booleans keep their kind beside a gap.
            classes = classes.convert_dtypes()
        return classes.reindex(codes).set_axis(self.index).rename("prediction")

    def intervals(self, level: float) -> pd.DataFrame:
        result, family = self.model.result, self.model.result.family
        features = self.features
        if self.within is not None:
            features = self.within.gradients(features)
        values = probability_intervals(result, features, self.eta, critical_value(level))
        if family.event is not None:
            return self._spread(values[family.event], pd.Index(COLUMNS))
        columns = pd.MultiIndex.from_product([COLUMNS, family.classes])
        return self._spread(np.concatenate(values.transpose(1, 0, 2)), columns)


def read_columns(model: Model, table: Table, extra: Iterable[str]) -> pd.DataFrame:
    """The model's predictors, offsets and strata, and `extra` columns with other roles."""
    variables, roles = model.encoder.variables, model.roles
    columns = {c.casefold() for c in table.columns}
    for name in roles.offset:
        if name.casefold() not in columns:
            raise ValueError(
                f"The model was fitted with the offset {name!r}, so the data need that column."
            )
    if roles.strata is not None and roles.strata.casefold() not in columns:
        raise ValueError(
            "A conditional model gives probabilities within the stratum, so the data need the "
            f"column of strata, {roles.strata!r}."
        )
    levels = {name: variable.levels for name, variable in variables.items()}
    levels[roles.response] = model.result.family.classes
    text = [name for name, known in levels.items() if any(isinstance(v, str) for v in known)]
    text += [name for name in roles.groups if name not in [*variables, *roles.numbers]]
    # A column of 0 and 1 may come as true and false, which the encoder reads.
    numbers = [name for name, v in variables.items() if v.kind == "number" and not v.binary]
    names = [*variables, *roles.offset, *([] if roles.strata is None else [roles.strata]), *extra]
    return read_for_model(table, names, text, [*numbers, *roles.numbers])


def score(model: Model, data: object) -> Scored:
    if isinstance(data, np.ndarray):
        data = frame_of_array(model.encoder, data)
    if sparse.issparse(data):
        if model.roles.offset or model.roles.strata is not None:
            needed = "an offset" if model.roles.offset else "strata"
            raise ValueError(f"The model was fitted with {needed}: pass a table that holds it.")
        encoded = encode_matrix(model.encoder, data)
        frame = pd.DataFrame(index=pd.RangeIndex(len(encoded.scorable)))
    else:
        with opened(data) as table:
            frame = read_columns(model, table, ())
        encoded = model.encoder.encode(frame)
    scored = _scored(model, frame, encoded)
    if scored.causes:
        lost = counted(int(np.count_nonzero(~scored.scorable)), "row")
        rest = "" if model.roles.strata is None else " The rest of a stratum share its one event."
        warn_of([f"No prediction for {lost} of {len(frame):,}: {_joined(scored.causes)}.{rest}"])
    return _within_strata(scored, frame, scored.scorable)


def _strata(model: Model, frame: pd.DataFrame, rows: Flags) -> Integers:
    return pd.factorize(frame[model.roles.strata][rows])[0]


def _within_strata(scored: Scored, frame: pd.DataFrame, rows: Flags) -> Scored:
    """For a conditional model, these scorable rows set against each other."""
    model = scored.model
    if model.roles.strata is None or not rows.any():
        return scored
    stratum = _strata(model, frame, rows)
    features = scored.features.take(np.flatnonzero(rows[scored.scorable]))
    offset = model.roles.offsets(frame[rows], model.result.family) if model.roles.offset else None
    with np.errstate(all="ignore"):
        # A large origin that a stratum shares would cost digits.
        eta = linear_predictors(model.result.estimates, less_origins(features, stratum), offset)
    within = OneEventEach(eta[0], stratum)
    return replace(
        scored, scorable=rows, features=features, eta=within.log_odds[None], within=within
    )


def _joined(causes: Sequence[object]) -> str:
    return "; ".join(map(str, causes))


def _scored(model: Model, frame: pd.DataFrame, encoded: Encoded) -> Scored:
    warn_of(encoded.notes)
    scorable, features, causes = encoded.scorable.copy(), encoded.features, [*encoded.unscorable]
    for name in model.roles.offset:
        values = read_numbers(name, frame[name])
        scorable &= np.isfinite(values)
        if count := np.count_nonzero(np.isnan(values)):
            causes.append(Unscorable(name, "missing", int(count)))
        if count := np.count_nonzero(np.isinf(values)):
            causes.append(Unscorable(name, "not finite", int(count), "inf"))
    if (strata := model.roles.strata) is not None and frame[strata].hasnans:
        scorable &= frame[strata].notna().to_numpy()
        causes.append(Unscorable(strata, "missing", int(frame[strata].isna().sum())))
    if len(causes) > len(encoded.unscorable):
        features = features.take(np.flatnonzero(scorable[encoded.scorable]))
    offsets = frame.loc[scorable, list(dict.fromkeys(model.roles.offset))]
    offset = model.roles.offsets(offsets, model.result.family)
    with np.errstate(all="ignore"):
        eta = linear_predictors(model.result.estimates, features, offset)
    if (overflows := np.isnan(eta).any(axis=0)).any():
        causes.append(Unscorable("linear predictor", "not finite", int(overflows.sum()), "NaN"))
        scorable[scorable] = ~overflows
        features, eta = features.take(np.flatnonzero(~overflows)), eta[:, ~overflows]
    return Scored(model, frame.index, scorable, features, eta, tuple(causes))


class Judged(NamedTuple):
    """The rows that have both a prediction and an outcome, and the account of the others."""

    outcomes: Outcomes
    eta: Floats
    skipped: int
    causes: str


def evaluation(model: Model, data: object) -> Evaluation:
    outcomes, eta, skipped, causes = judged(model, data)
    if skipped:
        warn_of([f"Skipped {counted(skipped, 'row')} of {len(outcomes) + skipped:,}: {causes}."])
    return evaluate(model.result.family, outcomes, eta, skipped)


def judged(model: Model, data: object) -> Judged:
    family = model.result.family
    with opened(data) as table:
        roles = _roles_at_hand(model.roles, table)
        frame = read_columns(model, table, roles.columns)
    if (absent := is_absent(frame, roles)).any():
        frame = frame[~absent]
    scored = _scored(model, frame, model.encoder.encode(frame))
    others = [name for name in roles.columns if name not in (*roles.offset, roles.strata)]
    complete, gaps = complete_cases(frame, others)
    causes: list[object] = [
        *scored.causes,
        *(Unscorable(name, "missing", n) for name, n in gaps.items()),
    ]
    used, labels = scored.scorable & complete, None
    if roles.trials is None:
        response = frame[roles.response]
        labels = positions(roles.response, response, family)
        if (unseen := (labels < 0) & response.notna().to_numpy()).any():
            example = response[unseen].iloc[:1].tolist()[0]
            causes.append(Unscorable(roles.response, "unseen level", int(unseen.sum()), example))
        used &= labels >= 0
        if roles.strata is not None:
            unfit = _lack_one_event(_strata(model, frame, used), labels[used] == family.event)
            if unfit.any():
                causes.append(
                    f"{counted(int(unfit.sum()), 'row')} in strata that do not have one event "
                    "among several rows, which the probabilities assume"
                )
            used[used] = ~unfit
            scored, roles = _within_strata(scored, frame, used), replace(roles, strata=None)
        labels = labels[used]
    if not used.any():
        raise NotValid(f"No row can be evaluated: {_joined(causes) or 'every weight is zero'}.")
    outcomes = roles.outcomes(frame.loc[used, list(dict.fromkeys(roles.columns))], family, labels)
    eta = scored.eta[:, used[scored.scorable]]
    return Judged(outcomes, eta, int(np.count_nonzero(~used)), _joined(causes))


def _lack_one_event(stratum: Integers, is_event: Flags) -> Flags:
    return np.asarray((np.bincount(stratum, is_event) != 1) | (np.bincount(stratum) < 2))[stratum]


def _roles_at_hand(roles: Roles, table: Table) -> Roles:
    """New rows need no clusters, and may come without weights."""
    columns = {name.casefold() for name in table.columns}
    if roles.copies is not None and roles.copies.casefold() not in columns:
        roles = replace(roles, copies=None)
    if roles.weights is None or roles.weights.casefold() in columns:
        return replace(roles, cluster=None)
    warn_of([f"The data have no column of weights, {roles.weights!r}, so each row counts once."])
    return replace(roles, cluster=None, weights=None, copies=None)
