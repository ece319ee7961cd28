"""From a frame of the columns that a formula needs to a fitted model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitkit.diagnoses import DataWarning, LogitkitWarning
from logitkit.fitting.findings import findings
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem, Settings
from logitkit.formula.encoding import Encoder, Formula, Level
from logitkit.formula.fitted import Fit
from logitkit.formula.matching import unvarying, unvarying_warning
from logitkit.formula.model import Dropped, Model
from logitkit.formula.reading import warn
from logitkit.formula.response import learn_family
from logitkit.formula.roles import Roles
from logitkit.formula.sample import Sample, usable_rows
from logitkit.formula.training import Training
from logitkit.formula.tuning import FOLDS, cross_validated_C
from logitkit.inference.analysis import NO_SPREAD, result_of
from logitkit.inference.family import Family, Nominal
from logitkit.inference.proportional import require_testable, score_tests
from logitkit.inference.result import COVARIANCES, NotValid, Result
from logitkit.inference.strata import less_means
from logitkit.sources.wording import listed


def settle_covariance(cov: str | None, roles: Roles, settings: Settings) -> tuple[str, Settings]:
    """The covariance to use, and settings in which Firth's fit is off if it cannot apply."""
    if cov is not None and cov not in COVARIANCES:
        raise ValueError(f"cov must be one of {', '.join(map(repr, COVARIANCES))}; got {cov!r}.")
    if roles.cluster is not None and cov in ("model", "HC3"):
        raise ValueError(f"cluster gives a covariance of its own; it cannot go with cov={cov!r}.")
    if roles.strata is not None and cov == "HC3":
        raise ValueError("strata cannot go with cov='HC3': a row of a stratum has no leverage.")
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


def _settle_method(family: Family, settings: Settings) -> Settings:
    if not family.has_own_intercepts:
        return settings
    if settings.firth not in (False, "auto"):
        raise ValueError(f"firth=True does not apply to {family.name} fits. Set C for a penalty.")
    if settings.solver == "gd":
        raise ValueError(f"solver='gd' does not apply to {family.name} fits. Use solver='auto'.")
    return replace(settings, firth=False)


def family_of(
    frame: pd.DataFrame, roles: Roles, positive: object, order: list[Level] | None = None
) -> Family:
    if roles.trials is None:
        in_strata = roles.strata is not None
        return learn_family(roles.response, frame[roles.response], positive, order, in_strata)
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
    order: list[Level] | None = None,
    tunes: bool = False,
) -> Fit:
    """The fit keeps `frame`, which must share no memory with the user's data."""
    # Under cross-validation, clusters only shape the folds.
    for_errors = replace(roles, cluster=None) if tunes else roles
    covariance, settings = settle_covariance(cov, for_errors, settings)
    frame, dropped = usable_rows(frame, roles, formula.variables if missing == "drop" else ())
    family = family_of(frame, roles, positive, order)
    settings = _settle_method(family, settings)
    if family.has_own_intercepts:
        # Factors are coded as they are beside an intercept, though the model will have none.
        formula = replace(formula, intercept=True)
    repeats = None if roles.sampling else roles.weight(frame)
    encoder = Encoder.learn(
        formula, frame, all_levels=settings.penalised, missing=missing, weights=repeats
    )
    if family.has_own_intercepts:
        encoder = Encoder(replace(encoder.schema, intercept=False))
    sample = Sample.of(frame, encoder, family, roles)
    if tunes:
        _require_information(sample, roles, settings)
        problem_of = partial(_problem, settings=settings)
        C = cross_validated_C(formula, sample, roles, settings, missing, problem_of)
        settings = replace(settings, C=C)
    return fit_sample(formula.text, sample, roles, dropped, settings, covariance, tunes)


def fit_sample(
    text: str,
    sample: Sample,
    roles: Roles,
    dropped: Dropped,
    settings: Settings,
    covariance: str,
    tuned: bool = False,
) -> Fit:
    _require_information(sample, roles, settings)
    problem = _problem(sample, settings)
    level = [] if roles.strata is None else unvarying(problem, roles)
    optimum = fit(problem, settings)
    result = result_of(optimum, sample.family, sample.outcomes, covariance)
    if tuned:
        chosen = f"{result.penalty}; C chosen by {FOLDS}-fold cross-validation"
        result = replace(result, penalty=chosen)
    found = list(_findings(optimum, result, roles, level))
    result = replace(result, diagnoses=tuple(map(str, found)))
    with suppress(NotValid):
        require_testable(result)
        tests = score_tests(result, optimum, sample.encoder.terms)
        result = replace(result, proportional_odds=tests)
    for finding in found:
        warn(finding)
    model = Model(text, sample.encoder, roles, dropped, result)
    return Fit(model, Training(model, sample, optimum))


def _problem(sample: Sample, settings: Settings) -> Problem:
    problem, stratum = sample.problem(), sample.outcomes.stratum
    if stratum is None or not (settings.standardize and settings.penalised):
        return problem
    # The spread that counts is the one within strata, whichever row comes first.
    stratum = pd.factorize(stratum[sample.outcomes.cases.row])[0]
    return replace(problem, features=less_means(problem.features, stratum))


def _findings(
    optimum: Optimum, result: Result, roles: Roles, level: list[str]
) -> Iterator[LogitkitWarning]:
    """`level` names the columns that do not vary within strata."""
    estimates, infinite = result.estimates, None
    if level:
        yield unvarying_warning(level, roles)
    if estimates.thresholds:
        infinite = [result.index[position] for position in estimates.infinite]
    aliased = [estimates.terms[j] for j in estimates.aliased if estimates.terms[j] not in level]
    yield from findings(optimum, aliased, infinite)
    if names := [result.index[position] for position in estimates.unmeasured]:
        yield DataWarning(
            f"No robust standard error for {listed(names)}: {NO_SPREAD}. A level needs several "
            "clusters or rows for its spread to be measured."
        )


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
