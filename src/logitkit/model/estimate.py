"""From the columns that a formula needs to a fitted model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from logitkit.diagnoses import DataWarning, LogitkitWarning, NotValid, warn
from logitkit.families.base import Family
from logitkit.families.roles import Roles
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.settings import Settings
from logitkit.fitting.warnings import SOME_C, Remedies, diagnose, is_separated
from logitkit.formula.components import NotFinite, require_finite
from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import Formula
from logitkit.inference.analysis import NO_SPREAD, analyse
from logitkit.inference.proportional_odds import require_testable, score_tests
from logitkit.inference.result import COVARIANCES, Result
from logitkit.messages import mention, message_of, option, quote_all
from logitkit.model.cv import FOLDS, choose_C
from logitkit.model.model import Dropped, Model
from logitkit.model.prepare import CodedRows, Prepared, collect_observations, prepare
from logitkit.model.response import ResponseOptions
from logitkit.model.separation import Labelled, explain_separation
from logitkit.model.training_data import CodedData, TrainingData
from logitkit.partitions import Partitions


def settle_covariance(cov: str | None, roles: Roles, settings: Settings) -> tuple[str, Settings]:
    """The covariance to use, and settings in which Firth's fit is off if it cannot apply."""
    if cov is not None and cov not in COVARIANCES:
        raise ValueError(option("cov") + f" must be one of {quote_all(COVARIANCES)}; got {cov!r}.")
    if roles.cluster is not None and cov in ("model", "HC3"):
        raise ValueError(
            mention("{cluster} gives a covariance of its own; it cannot go with {cov}.", cov=cov)
        )
    covariance = cov or ("HC0" if roles.sampling or roles.cluster is not None else "model")
    if settings.constrained and not _allows_penalty(covariance, roles):
        raise ValueError(
            mention("A penalised or bounded fit has no standard errors: {cov} and {cluster} need ")
            + option("C", math.inf)
            + ("." if settings.bounds is None else " and no bounds.")
        )
    if covariance == "model" and not roles.sampling:
        return covariance, settings
    if settings.firth not in (False, "auto"):
        raise ValueError(
            option("firth", True) + " cannot go with robust covariance or sampling weights."
        )
    return covariance, replace(settings, firth=False)


def _allows_penalty(covariance: str, roles: Roles) -> bool:
    """A penalty leaves no errors, so none may be asked for beyond those that come unasked."""
    unasked = ("model", "HC0") if roles.sampling else ("model",)
    return roles.cluster is None and covariance in unasked


def settle_method(family: Family, settings: Settings) -> Settings:
    if not family.has_own_intercepts:
        return settings
    if settings.firth not in (False, "auto"):
        raise ValueError(
            option("firth", True) + f" does not apply to {family.name} fits. Leave it out."
        )
    if settings.solver == "gd":
        raise ValueError(
            option("solver", "gd")
            + f" does not apply to {family.name} fits. "
            + mention("Use {solver}.", solver="auto")
        )
    return replace(settings, firth=False)


def fit_frames(
    formula: Formula,
    frames: Partitions[pd.DataFrame],
    roles: Roles,
    settings: Settings,
    cov: str | None,
    response: ResponseOptions | None = None,
    missing: str | None = None,
    tunes: bool = False,
) -> TrainingData:
    """Frames in memory are kept, so they must share none with the user's data."""
    if not (formula.terms or formula.intercept or roles.offset):
        raise ValueError(
            "The formula has no terms and no intercept, and there is no offset: nothing to fit."
        )
    # Under cross-validation, clusters only shape the folds.
    for_errors = replace(roles, cluster=None) if tunes else roles
    covariance, settings = settle_covariance(cov, for_errors, settings)
    survey = prepare(
        formula,
        frames,
        roles,
        response=response or ResponseOptions(),
        missing=missing,
        all_levels=settings.penalised,
    )
    encoder, family = survey.encoder, survey.family
    warn_of_gaps(survey.dropped, survey.rows)
    settings = settle_method(family, settings)
    task = Task(formula.text, encoder, family, roles, survey.dropped, covariance)
    task.require_enough_rows(survey, settings)
    samples = survey.frames.map(partial(CodedRows.of, encoder=encoder, family=family, roles=roles))
    try:
        coded = task.coded(samples, settings)
    except NotFinite:
        # That was the count in one part.
        require_finite(encoder.schema, survey.frames.each(lambda f: encoder.encode(f).unscorable))
        raise
    if not (encoder.names or encoder.intercept or family.extras):
        tunes = False  # an offset alone leaves nothing to tune
    if tunes:
        # Factors are coded as they are beside an intercept, though the model may have none.
        formula = replace(formula, intercept=formula.intercept or family.has_own_intercepts)
        policy = missing or "drop"
        C = choose_C(formula, samples.whole(), roles, settings, policy)
        settings = replace(settings, C=C)
    return task.fitted(coded, settings, tunes)


def warn_of_gaps(dropped: Dropped, used: int) -> None:
    if dropped.missing:
        share = f"{dropped.missing:,} of {dropped.missing + used:,} rows"
        warn(DataWarning(f"Dropped {share} for missing values ({dropped.causes()})."))


@dataclass(frozen=True)
class Task:
    """A model that lacks only its estimates."""

    text: str
    encoder: Encoder
    family: Family
    roles: Roles
    dropped: Dropped
    covariance: str

    @property
    def allowed(self) -> Remedies:
        is_plain = self.covariance == "model" and not self.roles.sampling
        return Remedies(
            penalty=_allows_penalty(self.covariance, self.roles),
            firth=is_plain and not self.family.has_own_intercepts,
        )

    def coded(self, samples: Partitions[CodedRows], settings: Settings) -> CodedData:
        observed = collect_observations(samples, self.encoder, self.family)
        if (keys := observed.totals.cluster_range) and keys[0] == keys[1]:
            raise ValueError(f"Column {self.roles.cluster!r} has one cluster; two are the least.")
        self.family.require(f"{self.covariance} covariance")
        problem = self.family.adapt(observed.problem, observed.outcomes, settings)
        return CodedData(samples, replace(observed, problem=problem))

    def fitted(self, coded: CodedData, settings: Settings, tuned: bool = False) -> TrainingData:
        problem, roles = coded.observed.problem, self.roles
        family = self.family.count_rows(coded.observed.outcomes)
        unidentified, found = family.find_unidentified(problem, roles)
        optimum = fit(problem, settings)
        result = analyse(optimum, family, coded.observed, self.covariance)
        if tuned:
            chosen = f"{result.penalty}; C chosen by {FOLDS}-fold cross-validation"
            result = replace(result, penalty=chosen)
        found += _findings(optimum, result, self, coded, unidentified)
        result = replace(result, diagnoses=tuple(map(message_of, found)))
        with suppress(NotValid):
            require_testable(result)
            tests = score_tests(result, optimum, self.encoder.terms)
            result = replace(result, proportional_odds=tests)
        for finding in found:
            warn(finding)
        return TrainingData(
            Model(self.text, self.encoder, roles, self.dropped, result), coded, optimum
        )

    def require_enough_rows(self, survey: Prepared, settings: Settings) -> None:
        columns = self.encoder.intercept + len(self.encoder.names)
        if not settings.penalised and columns > max(survey.rows, survey.trials):
            instead = (
                ""
                if settings.firth in (False, "auto")
                else ", in place of " + option("firth", True)
            )
            penalty = "Set " + SOME_C + " to fit with a penalty" + instead + "."
            raise ValueError(
                f"There are more columns ({columns:,}, once coded) than rows ({survey.rows:,}), so "
                "the data cannot settle the coefficients. "
                + (penalty if self.allowed.penalty else "Fit fewer terms or levels.")
            )


def _raw_cases(family: Family, coded: CodedData) -> Labelled | None:
    """The cases with their own columns, if the problem holds only differences between rows."""
    if family.has_independent_rows:
        return None
    sample = coded.samples.whole()
    row, labels, _ = sample.outcomes.cases
    return sample.features.take(row), labels


def _findings(
    optimum: Optimum, result: Result, task: Task, coded: CodedData, unidentified: list[str]
) -> Iterator[LogitkitWarning]:
    """The warnings about a fit, but for that on the `unidentified` columns."""
    estimates, cause = result.estimates, None
    if is_separated(optimum):
        cause = explain_separation(
            optimum, task.encoder, task.family.engine_classes, _raw_cases(task.family, coded)
        )
        cuts = [result.index[j] for j in estimates.infinite if j >= estimates.n_coef]
        cause = cause._replace(terms=[*cause.terms, *cuts])
    aliased = [name for j in estimates.aliased if (name := estimates.terms[j]) not in unidentified]
    related = []
    if estimates.collinearities is not None:
        columns = (estimates.collinearities.columns + estimates.intercept).tolist()
        related = [estimates.terms[j] for j in columns if j not in estimates.aliased]
    yield from diagnose(
        optimum, aliased, cause, task.allowed, bool(result.refitted_intercepts), related
    )
    if names := [result.index[position] for position in estimates.unmeasured]:
        yield DataWarning(
            f"No robust standard error for {quote_all(names)}: {NO_SPREAD}. A level needs several "
            "clusters or rows for its spread to be measured."
        )
