"""DeLong's paired test of two models' AUCs, on the rows that both can score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitkit.diagnoses import NotValid
from logitkit.messages import pluralise
from logitkit.metrics.evaluation import compare_areas
from logitkit.model.evaluate import NONE_PRESENT, drop_absent_roles, forecast_rows
from logitkit.model.model import Model
from logitkit.model.new_data import read_columns
from logitkit.model.predict import score_rows
from logitkit.model.reading import name_refusal, open_data, warn_of

_WHAT = "comparison of AUCs"


def compare_auc(models: tuple[Model, Model], data: object, level: float) -> pd.Series:
    """Build the result of `logitkit.compare_auc`."""
    families = [model.result.family for model in models]
    for family in families:
        family.require(_WHAT)
    shared = [replace(model.roles, offset=(), cluster=None, random=None) for model in models]
    if shared[0] != shared[1] or {*families[0].classes} != {*families[1].classes}:
        raise NotValid(
            f"No {_WHAT}: the fits must have the same response, classes, weights and subset."
        )
    if shared[0].survey and shared[0].survey.replicates:
        raise NotValid(f"No {_WHAT}: replicate weights do not show the survey's units.")
    cluster, *others = {own.roles.cluster or own.roles.random for own in models} - {None} or {None}
    if others:
        raise NotValid(f"No {_WHAT}: the fits have different columns of clusters.")
    with open_data(data) as table, name_refusal(f"a {_WHAT}"):
        common = drop_absent_roles(replace(shared[0], cluster=cluster), table)
        roles = [replace(common, offset=model.roles.offset) for model in models]
        frames = [read_columns(m, table, own.to_read) for m, own in zip(models, roles, strict=True)]
    if cluster is not None and (common.cluster is None or frames[0][cluster].hasnans):
        raise NotValid(f"No {_WHAT}: the data must give every row's cluster, in {cluster!r}.")
    scored = [score_rows(model, frame) for model, frame in zip(models, frames, strict=True)]
    both = np.logical_and(*(own.scorable for own in scored))
    (first, skipped, _), (second, *_) = (
        forecast_rows(model, own, frame[both])
        for model, own, frame in zip(models, roles, frames, strict=True)
    )
    warn_of(dict.fromkeys(note for own in scored for note in own.skipped.notes))
    causes = [*(cause for own in scored for cause in own.skipped.causes), *skipped.causes]
    reasons = "; ".join(dict.fromkeys(map(str, causes)))
    if first is None or second is None:
        raise NotValid(f"No row can be evaluated by both fits: {reasons or NONE_PRESENT}.")
    if lost := int(np.count_nonzero(~both)) + skipped.lost:
        warn_of([f"Skipped {pluralise(lost, 'row')} of {len(both):,} for both fits: {reasons}."])
    return pd.Series(compare_areas(families, [first, second], level))
