"""A model's predictions for rows that have an outcome, ready for the metrics."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from logitkit.diagnoses import DataWarning, NotValid
from logitkit.families.roles import Roles
from logitkit.families.survey import Survey
from logitkit.formula.components import Unscorable
from logitkit.formula.frames import complete_cases, read_codes
from logitkit.formula.levels import MISSING_LABEL
from logitkit.inference.estimates import Estimates, linear_predictors
from logitkit.messages import option, pluralise
from logitkit.metrics.evaluation import Evaluation, Forecasts
from logitkit.metrics.performance import Performance
from logitkit.model.counterfactuals import MOST_GROUPS
from logitkit.model.model import Model
from logitkit.model.new_data import read_partitions
from logitkit.model.predict import SkippedRows, score_rows
from logitkit.model.prepare import CodedRows, is_absent
from logitkit.model.reading import open_data, warn_of
from logitkit.model.response import locate_classes, read_outcomes
from logitkit.model.subset import find_inside
from logitkit.model.training_data import TrainingData
from logitkit.partitions import Partitions
from logitkit.partitions.threads import numeric_context
from logitkit.sources import Table

NONE_PRESENT = "every weight is zero, or no row is in the fit's subset"


@contextmanager
def open_performance(training: TrainingData, data: object) -> Iterator[Performance]:
    """Predict the labelled rows of `data` or, if it is None, the training rows.

    Use the result within the block, after which the table's cluster may be gone.
    """
    model, is_training, purpose = training.model, data is None, "performance figures"
    if is_training and model.result.family.predicts_from_terms:
        forecasts = training.get(None).partitions.map(partial(_forecast, model.result.estimates))
        kept, rows = forecasts.persist(lambda own: len(own.outcomes))
        yield Performance(model.result.family, kept.select(np.flatnonzero(rows).tolist()))
        return
    if is_training:
        # Rows in sets or groups are predicted with those in mind, as new rows are.
        data = training.load(f"{purpose} of the training rows", None).rows.frame
    with open_data(data) as table:
        performance, skipped = _forecast_table(model, table, purpose)
        if not is_training:
            _warn_of_skipped(skipped)
            performance = replace(performance, training_loss=partial(_training_loss, training))
        yield performance


def evaluate_model(model: Model, data: object, memory: object = None) -> Evaluation:
    with open_data(data, memory) as table:
        performance, skipped = _forecast_table(model, table, "evaluation")
        _warn_of_skipped(skipped)
        if performance.no_interval is not None:
            warn_of([performance.no_interval])
        return performance.evaluate()


def evaluate_groups(model: Model, data: object, by: object, memory: object) -> pd.DataFrame:
    """Build the table of `Fit.evaluate(data, by=)`."""
    if not isinstance(by, str):
        raise ValueError(f"by must be one column's name, not {type(by).__name__}.")
    with open_data(data, memory) as table:
        roles = _choose_roles(model, table)
        frames = read_partitions(model, table, [*roles.to_read, by], "evaluation")
        frames, found = frames.persist(partial(_list_groups, by))
        ranks = dict(chain(*(own.items() for own in found)))
        labels = sorted(
            ranks.keys() - {None}, key=lambda own: (ranks[own], isinstance(own, str), own)
        )
        if len(labels) > MOST_GROUPS:
            raise ValueError(
                option("by", by) + f" has over {MOST_GROUPS} values. Cut it into bands first."
            )
        _, skipped = _forecast_frames(model, roles, frames)
        _warn_of_skipped(skipped)
        rows = {}
        for label in [*labels, *[None] * (None in ranks)]:
            own = frames.map(partial(_select_group, by, label))
            # A group in which no row has an outcome yet, such as the latest month, is left out.
            with suppress(NotValid), warnings.catch_warnings(action="ignore", category=DataWarning):
                rows[MISSING_LABEL if label is None else label] = _summarise(
                    _forecast_frames(model, roles, own)[0]
                )
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(by)


def _list_groups(by: str, frame: pd.DataFrame) -> dict[Any, int]:
    """A column's values, with None for gaps, and any rank that an ordered type gives them.

    Those past the limit are not all listed.
    """
    (codes, values), is_ordered = (
        read_codes(by, frame[by]),
        getattr(frame[by].dtype, "ordered", False),
    )
    used = np.unique(codes)[: MOST_GROUPS + 2].tolist()
    return {[*values, None][code]: code * bool(is_ordered) for code in used}


def _select_group(by: str, label: object, frame: pd.DataFrame) -> pd.DataFrame:
    codes, values = read_codes(by, frame[by])
    return frame[np.array([own == label for own in (*values, None)])[codes]]


def _summarise(performance: Performance) -> dict[str, float]:
    figures, event = performance.evaluate(), performance.family.event
    rates = {}
    if event is not None:
        weights = performance.totals.weights
        expected = performance.forecasts.total(
            partial(
                lambda family, own: own.outcomes.totals @ family.probabilities(own.eta)[event],
                performance.family,
            )
        )
        rates = {
            "event_rate": weights[event] / weights.sum(),
            "expected_rate": expected / weights.sum(),
        }
    names = ["auc", "gini", "ks", "accuracy", "log_loss", "brier"]
    names += ["calibration_slope", "calibration_intercept"]
    return {"n_used": figures.n_used, **rates, **{name: getattr(figures, name) for name in names}}


@numeric_context()
def _forecast(estimates: Estimates, rows: CodedRows) -> Forecasts:
    outcomes = rows.outcomes
    return Forecasts(outcomes, linear_predictors(estimates, rows.features, outcomes.offset))


def _warn_of_skipped(skipped: SkippedRows) -> None:
    if skipped.lost:
        rows = pluralise(skipped.lost, "row")
        warn_of([f"Skipped {rows} of {skipped.rows:,}: {skipped.reasons}."])


def _training_loss(training: TrainingData) -> tuple[int, float]:
    """The count and the mean log loss that evaluating the training rows would give."""
    result = training.model.result
    if not result.family.predicts_from_terms and training.has_rows:
        with suppress(NotValid), open_performance(training, None) as own:
            return own.totals.rows, own.log_loss
    return result.n_rows, -result.ungrouped_loglik / result.total_weight


def _forecast_table(model: Model, table: Table, purpose: str) -> tuple[Performance, SkippedRows]:
    """Predict the table's labelled rows in one pass, and keep the predictions."""
    roles = _choose_roles(model, table)
    return _forecast_frames(model, roles, read_partitions(model, table, roles.to_read, purpose))


def _find_cluster(model: Model) -> str | None:
    # The AUC of rows that come in sets has no error, with clusters or without.
    is_independent = model.result.family.has_independent_rows
    return (model.roles.cluster or model.roles.random) if is_independent else None


def _choose_roles(model: Model, table: Table) -> Roles:
    return drop_absent_roles(replace(model.roles, cluster=_find_cluster(model), random=None), table)


def _forecast_frames(
    model: Model, roles: Roles, frames: Partitions[pd.DataFrame]
) -> tuple[Performance, SkippedRows]:
    family, cluster = model.result.family, _find_cluster(model)
    kept, notes = frames.map(partial(forecast_rows, model, roles)).persist(lambda p: p[1:])
    each_skipped, unclustered = zip(*notes, strict=True)
    skipped = SkippedRows.combine(model, list(each_skipped))
    warn_of(skipped.notes)
    if not (filled := [j for j, own in enumerate(each_skipped) if own.lost < own.rows]):
        raise NotValid(f"No row can be evaluated: {skipped.reasons or NONE_PRESENT}.")
    no_interval = None
    if cluster != roles.cluster:
        no_interval = f"the data have no column of clusters, {cluster!r}. Add it"
    elif model.roles.survey and model.roles.survey.replicates:
        no_interval = (
            "replicate weights do not show the units. Fit with the survey's psu and strata"
        )
    elif gaps := sum(unclustered):
        no_interval = f"the cluster {cluster!r} is missing in {pluralise(gaps, 'row')}. Fill it in"
    if no_interval is not None:
        lacks = "The AUC has no standard error or interval, and nor has the calibration"
        no_interval = f"{lacks}: {no_interval} to get them."
    forecasts = kept.select(filled).map(itemgetter(0))
    return Performance(family, forecasts, skipped.lost, no_interval), skipped


def forecast_rows(
    model: Model, roles: Roles, frame: pd.DataFrame
) -> tuple[Forecasts | None, SkippedRows, int]:
    """Predict the usable rows, and count those skipped and those used without their cluster."""
    family = model.result.family
    if (absent := is_absent(frame, roles) | ~find_inside(frame, roles)).any():
        frame = frame[~absent]
    scored = score_rows(model, frame)
    others = [name for name in (roles.response, *roles.numbers) if name not in roles.offset]
    complete, gaps = complete_cases(frame, others)
    causes = [*scored.skipped.causes]
    # A column with a role may be a predictor too.
    causes += [c for name, n in gaps.items() if (c := Unscorable(name, "missing", n)) not in causes]
    used, labels = scored.scorable & complete, None
    if roles.trials is None:
        response = frame[roles.response]
        labels = locate_classes(roles.response, response, family)
        if (unseen := (labels < 0) & response.notna().to_numpy()).any():
            example = response[unseen].iloc[:1].tolist()[0]
            causes.append(Unscorable(roles.response, "unseen level", int(unseen.sum()), example))
        used &= labels >= 0
        if (unevaluable := family.find_unevaluable(labels[used], frame, used)).any():
            causes.append(f"{pluralise(int(unevaluable.sum()), 'row')} {family.unevaluable_note}")
            used[used] = ~unevaluable
        labels = labels[used]
    skipped = replace(scored.skipped, lost=int(np.count_nonzero(~used)), causes=tuple(causes))
    if not used.any():
        return None, skipped, 0
    rows = frame.loc[used, list(dict.fromkeys(roles.columns))]
    if unclustered := 0 if roles.cluster is None else int(rows[roles.cluster].isna().sum()):
        roles = replace(roles, cluster=None)
    prediction = scored.condition(frame, used).prediction
    outcomes = read_outcomes(roles, rows, family, labels)
    return Forecasts(outcomes, prediction.eta, prediction.choices()), skipped, unclustered


def drop_absent_roles(roles: Roles, table: Table) -> Roles:
    """Drop the roles whose columns the table lacks: new rows need no groups, subset or weights."""
    columns = {name.casefold() for name in table.columns}
    if roles.copies is not None and roles.copies.casefold() not in columns:
        roles = replace(roles, copies=None)
    if roles.survey is not None:
        # Of the design, only the strata are needed: they tell units of the same name apart.
        roles = replace(roles, survey=Survey(strata=roles.cluster and roles.survey.strata))
    if any(name.casefold() not in columns for name in roles.groups if name != roles.strata):
        roles = replace(roles, cluster=None, survey=None)
    if any(name.casefold() not in columns for name in roles.subset_columns):
        warn_of([f"The data lack a column of the subset {roles.subset!r}, so every row counts."])
        roles = replace(roles, subset=None, subset_columns=())
    if roles.weights is None or roles.weights.casefold() in columns:
        return roles
    warn_of([f"The data have no column of weights, {roles.weights!r}, so each row counts once."])
    return replace(roles, weights=None, copies=None)
