"""New rows that have an outcome, beside what the model says of them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Integers
from logitkit.diagnoses import NotValid
from logitkit.families.roles import Roles
from logitkit.formula.components import Unscorable
from logitkit.formula.frames import complete_cases
from logitkit.messages import pluralise
from logitkit.metrics.evaluation import Evaluation, Forecasts, evaluate
from logitkit.model.model import Model
from logitkit.model.new_data import read_partitions
from logitkit.model.outcomes import read_outcomes
from logitkit.model.predict import SkippedRows, score_rows
from logitkit.model.prepare import is_absent
from logitkit.model.reading import open_data, warn_of
from logitkit.model.response import locate_classes
from logitkit.partitions import Partitions
from logitkit.sources import Table


class LabelledForecasts(NamedTuple):
    """The rows that have both a prediction and an outcome, and the account of the others.

    `no_interval` says why the clusters that the AUC's error needs are unknown, if they are.
    """

    forecasts: Partitions[Forecasts]
    account: SkippedRows
    no_interval: str | None

    def warn_of_skipped(self) -> None:
        if (account := self.account).lost:
            skipped = pluralise(account.lost, "row")
            warn_of([f"Skipped {skipped} of {account.rows:,}: {account.reasons}."])


def evaluate_model(model: Model, data: object, memory: object = None) -> Evaluation:
    with open_data(data, memory) as table:
        rows = forecast(model, table, "evaluation")
        rows.warn_of_skipped()
        if rows.no_interval is not None:
            warn_of([rows.no_interval])
        family, with_error = model.result.family, rows.no_interval is None
        return evaluate(family, rows.forecasts, rows.account.lost, with_error)


def forecast(
    model: Model, table: Table, purpose: str, with_clusters: bool = True
) -> LabelledForecasts:
    """This is the only pass over the table: what it gives is kept."""
    # A conditional model's AUC has no error, with clusters or without.
    cluster = (
        model.roles.cluster if with_clusters and model.result.family.has_independent_rows else None
    )
    roles = _roles_at_hand(replace(model.roles, cluster=cluster), table)
    frames = read_partitions(model, table, roles.columns, purpose)
    kept, notes = frames.map(partial(_judged_part, model, roles)).persist(lambda part: part[1:])
    accounts, unclustered = zip(*notes, strict=True)
    account = SkippedRows.combine(model, list(accounts))
    warn_of(account.notes)
    if not (filled := [j for j, own in enumerate(accounts) if own.lost < own.rows]):
        raise NotValid(f"No row can be evaluated: {account.reasons or 'every weight is zero'}.")
    no_interval = None
    if cluster != roles.cluster:
        no_interval = f"the data have no column of clusters, {cluster!r}. Add it"
    elif gaps := sum(unclustered):
        no_interval = f"the cluster {cluster!r} is missing in {pluralise(gaps, 'row')}. Fill it in"
    if no_interval is not None:
        no_interval = f"The AUC has no standard error or interval: {no_interval} to get them."
    return LabelledForecasts(kept.select(filled).map(_forecasts), account, no_interval)


class _JudgedPart(NamedTuple):
    forecasts: Forecasts | None
    account: SkippedRows
    unclustered: int = 0  # rows that count, though their cluster is missing


def _forecasts(part: _JudgedPart) -> Forecasts:
    assert part.forecasts is not None
    return part.forecasts


def _judged_part(model: Model, roles: Roles, frame: pd.DataFrame) -> _JudgedPart:
    family = model.result.family
    if (absent := is_absent(frame, roles)).any():
        frame = frame[~absent]
    scored = score_rows(model, frame)
    others = [name for name in (roles.response, *roles.numbers) if name not in roles.offset]
    complete, gaps = complete_cases(frame, others)
    causes = [*scored.skipped.causes]
    # A column with a role may be a predictor too.
    causes += [c for name, n in gaps.items() if (c := Unscorable(name, "missing", n)) not in causes]
    used, labels = scored.scorable & complete, None
    if roles.trials is None:
        labels = locate_classes(roles.response, frame[roles.response], family)
        causes += _unseen_labels(frame[roles.response], labels)
        used &= labels >= 0
        if (unfit := family.find_unevaluable(labels[used], frame, used)).any():
            causes.append(f"{pluralise(int(unfit.sum()), 'row')} {family.unevaluable_note}")
            used[used] = ~unfit
        labels = labels[used]
    account = replace(scored.skipped, lost=int(np.count_nonzero(~used)), causes=tuple(causes))
    if not used.any():
        return _JudgedPart(None, account)
    rows = frame.loc[used, list(dict.fromkeys(roles.columns))]
    if unclustered := 0 if roles.cluster is None else int(rows[roles.cluster].isna().sum()):
        roles = replace(roles, cluster=None)
    outcomes, prediction = (
        read_outcomes(roles, rows, family, labels),
        scored.condition(frame, used).prediction,
    )
    return _JudgedPart(
        Forecasts(outcomes, prediction.eta, prediction.choices()), account, unclustered
    )


def _unseen_labels(response: pd.Series, labels: Integers) -> list[Unscorable]:
    if not (unseen := (labels < 0) & response.notna().to_numpy()).any():
        return []
    example = response[unseen].iloc[:1].tolist()[0]
    return [Unscorable(str(response.name), "unseen level", int(unseen.sum()), example)]


def _roles_at_hand(roles: Roles, table: Table) -> Roles:
    """New rows may come without clusters or weights."""
    columns = {name.casefold() for name in table.columns}
    if roles.copies is not None and roles.copies.casefold() not in columns:
        roles = replace(roles, copies=None)
    if roles.cluster is not None and roles.cluster.casefold() not in columns:
        roles = replace(roles, cluster=None)
    if roles.weights is None or roles.weights.casefold() in columns:
        return roles
    warn_of([f"The data have no column of weights, {roles.weights!r}, so each row counts once."])
    return replace(roles, weights=None, copies=None)
