"""From a frame of the columns that a formula needs to a fitted model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from logitkit.fitting.findings import findings
from logitkit.fitting.fit import fit
from logitkit.fitting.problem import Settings
from logitkit.formula.encoding import Encoder, Formula
from logitkit.formula.fitted import Fit
from logitkit.formula.model import Dropped, Model
from logitkit.formula.reading import warn
from logitkit.formula.response import learn_family
from logitkit.formula.roles import Roles
from logitkit.formula.sample import Sample, usable_rows
from logitkit.formula.training import Training
from logitkit.inference.analysis import result_of
from logitkit.inference.family import Family, Nominal
from logitkit.inference.result import COVARIANCES


def settle_covariance(cov: str | None, roles: Roles, settings: Settings) -> tuple[str, Settings]:
    """The covariance to use, and settings in which Firth's fit is off if it cannot apply."""
    if cov is not None and cov not in COVARIANCES:
        raise ValueError(f"cov must be one of {', '.join(map(repr, COVARIANCES))}; got {cov!r}.")
    if roles.cluster is not None and cov in ("model", "HC3"):
        raise ValueError(f"cluster gives a covariance of its own; it cannot go with cov={cov!r}.")
    if settings.constrained and (roles.cluster is not None or cov not in (None, "model")):
        raise ValueError(
            "A penalised or bounded fit has no standard errors: cov and cluster need C=inf."
        )
    covariance = cov or ("HC0" if roles.sampling or roles.cluster is not None else "model")
    if covariance == "model" and not roles.sampling:
        return covariance, settings
    if settings.firth not in (False, "auto"):
        raise ValueError("firth=True cannot go with robust covariance or sampling weights.")
    return covariance, replace(settings, firth=False)


def family_of(frame: pd.DataFrame, roles: Roles, positive: object) -> Family:
    if roles.trials is None:
        return learn_family(roles.response, frame[roles.response], positive)
    if positive is not None:
        raise ValueError("With trials the response counts the events, so positive does not apply.")
    return Nominal((0, 1))


def fit_frame(
    formula: Formula,
    frame: pd.DataFrame,
    roles: Roles,
    settings: Settings,
    cov: str | None,
    positive: object = None,
    missing: str = "drop",
) -> Fit:
    """The fit keeps `frame`, which must share no memory with the user's data."""
    covariance, settings = settle_covariance(cov, roles, settings)
    frame, dropped = usable_rows(frame, roles, formula.variables if missing == "drop" else ())
    family = family_of(frame, roles, positive)
    repeats = None if roles.sampling else roles.weight(frame)
    encoder = Encoder.learn(
        formula, frame, all_levels=settings.penalised, missing=missing, weights=repeats
    )
    sample = Sample.of(frame, encoder, family, roles)
    return fit_sample(formula.text, sample, roles, dropped, settings, covariance)


def fit_sample(
    text: str, sample: Sample, roles: Roles, dropped: Dropped, settings: Settings, covariance: str
) -> Fit:
    _require_information(sample, roles, settings)
    optimum = fit(sample.problem(), settings)
    found = list(findings(optimum))
    diagnoses = tuple(map(str, found))
    result = result_of(optimum, sample.family, sample.outcomes, covariance, diagnoses)
    for finding in found:
        warn(finding)
    model = Model(text, sample.encoder, roles, dropped, result)
    return Fit(model, Training(model, sample, optimum))


def _require_information(sample: Sample, roles: Roles, settings: Settings) -> None:
    outcomes = sample.outcomes
    if np.ptp(outcomes.cases.labels) == 0:
        raise ValueError(
            f"The response {roles.response!r} has only one class: the trials all succeed or all "
            "fail. A fit needs both."
        )
    columns = sample.encoder.intercept + len(sample.encoder.names)
    counted = outcomes.repeats * (1 if outcomes.trials is None else outcomes.trials)
    if not settings.penalised and columns > max(len(outcomes), counted.sum()):
        raise ValueError(
            f"There are more columns ({columns:,}, once coded) than rows ({len(outcomes):,}), so "
            "the data cannot settle the coefficients. Set C (C=1, say) to fit with a penalty."
        )
