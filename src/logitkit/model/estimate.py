"""The steps of a fit: prepare the rows, encode them, find the optimum, analyse it and warn."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

import pandas as pd
from scipy import sparse

from logitkit.diagnoses import DataWarning, LogitkitWarning, NotValid, SeparationWarning, warn
from logitkit.families.base import Family
from logitkit.families.outcomes import Observations
from logitkit.families.roles import Roles
from logitkit.families.survey import POINT_TO_SURVEY, Strata
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.fitting.warnings import SOME_C, Remedies, diagnose, is_separated
from logitkit.formula.calls import Operand
from logitkit.formula.components import NotFinite, require_finite
from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import Formula
from logitkit.inference.analysis import analyse, explain_no_spread
from logitkit.inference.result import COVARIANCES, Result
from logitkit.inference.tests import require_testable, score_tests
from logitkit.messages import mention, message_of, option, quote_all
from logitkit.model.cv import FOLDS, CaseFolds, choose_C
from logitkit.model.matrices import encode_matrix, matrix_encoder
from logitkit.model.model import Model
from logitkit.model.prepare import CodedRows, Prepared, collect_observations, prepare
from logitkit.model.response import ResponseOptions
from logitkit.model.scorecard import require_plain_binary
from logitkit.model.selection import select_variables
from logitkit.model.separation import explain_separation
from logitkit.model.subset import select_rows
from logitkit.model.survey import count_strata, refuse_lonely
from logitkit.model.training_data import CodedData, TrainingData
from logitkit.partitions import Partitions
from logitkit.solvers.solution import Status

# Surveys often draw two or three units in each stratum.
_FEW_UNITS = 4


def fit_frames(
    formula: Formula,
    frames: Partitions[pd.DataFrame],
    roles: Roles,
    settings: Settings,
    cov: str | None,
    response: ResponseOptions | Family,
    missing: str | None = None,
    tunes: bool = False,
    matrix: sparse.csr_array | None = None,
    strata: Strata | None = None,
    selects: bool = False,
) -> TrainingData:
    """Fit a formula to frames. With `tunes`, C is chosen by cross-validation.

    Frames in memory are kept, so they must share none with the user's data. A `matrix` takes the
    place of the formula's terms, and the frames' index then numbers its rows. A survey's `strata`
    are for frames that hold only some of its rows. With `selects`, a scorecard's variables are
    chosen among the terms.
    """
    if not (formula.terms or formula.intercept or roles.offset) and matrix is None:
        raise ValueError(
            "The formula has no terms and no intercept, and there is no offset: nothing to fit."
        )
    # Under cross-validation, clusters only shape the folds.
    for_errors = replace(roles, cluster=None) if tunes else roles
    covariance, settings = _choose_covariance(cov, for_errors, settings)
    strata = strata or count_strata(frames, roles)
    frames, outside = select_rows(frames, roles)
    prepared = prepare(
        formula, frames, roles, response=response, missing=missing, all_levels=settings.penalised
    )
    if matrix is not None:
        prepared = replace(prepared, encoder=matrix_encoder(matrix, prepared.encoder.intercept))
    encoder, family = prepared.encoder, prepared.family
    dropped = replace(prepared.dropped, outside=outside)
    if dropped.missing:
        share = f"{dropped.missing:,} of {dropped.missing + prepared.rows:,} rows"
        warn(DataWarning(f"Dropped {share} for missing values ({dropped.causes()})."))
    settings = _choose_method(family, settings)
    remedies = Remedies(
        penalty=_allows_penalty(covariance, roles) and family.has_penalty,
        firth=covariance == "model" and not roles.sampling and family.has_firth,
    )
    left_out: dict[str, str] = {}
    if selects:
        require_plain_binary(family, roles)

        def pose(own: Encoder) -> Problem:
            return _encode(replace(prepared, encoder=own), roles, None)[1].problem

        formula, encoder, left_out = select_variables(formula, encoder, pose, settings)
        prepared = replace(prepared, encoder=encoder)
    _require_enough_rows(prepared, settings, remedies)
    coded, observed = _encode(prepared, roles, matrix)
    family.require(f"{covariance} covariance")
    problem = family.adapt(observed.problem, observed.outcomes, settings)
    observed = observed._replace(problem=problem, survey=roles.survey, strata=strata)
    family = family.count_rows(observed.outcomes)
    if roles.survey is not None and strata is not None:
        refuse_lonely(strata, observed.outcomes, roles.survey)

    # An offset alone leaves nothing to tune.
    if tunes := tunes and bool(encoder.names or encoder.intercept or family.extras):
        # Factors are coded as they are beside an intercept, though the model may have none.
        formula = replace(formula, intercept=formula.intercept or family.has_own_intercepts)
        C = choose_C(CaseFolds(formula, coded.whole(), roles, missing or "drop"), settings)
        settings = replace(settings, C=C)
    unidentified, warnings = family.find_unidentified(problem, roles)
    optimum = fit(problem, settings)
    result = analyse(optimum, family.complete(optimum, observed.outcomes), observed, covariance)
    if tunes:
        chosen = f"{result.penalty}; C chosen by {FOLDS}-fold cross-validation"
        result = replace(result, penalty=chosen)
    warnings += _diagnose(optimum, result, encoder, coded, remedies, unidentified)
    warnings += _diagnose_errors(result, observed, roles)
    result = replace(result, diagnoses=tuple(map(message_of, warnings)))
    with suppress(NotValid):
        require_testable(result)
        result = replace(result, proportional_odds=score_tests(result, optimum, encoder.terms))
    for warning in warnings:
        warn(warning)
    model = Model(
        formula.text,
        encoder,
        roles,
        dropped,
        result,
        settings=settings,
        is_tuned=tunes,
        left_out=left_out,
    )
    return TrainingData(model, CodedData(coded, observed), optimum)


def fit_alone(training: TrainingData) -> Iterator[TrainingData]:
    """Fit each variable's own terms, without the others and with no penalty, to the same rows."""
    model, result = training.model, training.model.result
    if not training.get(None).has_variables:
        raise NotValid("No crude odds ratios: they need a table, and this fit had a sparse matrix.")
    groups: dict[frozenset[str], list[tuple[Operand, ...]]] = {}
    for term, operands in zip(model.encoder.terms, model.encoder.recover_terms(), strict=False):
        if len(operands) == 1 and len(result.estimates.positions(term.columns)):
            groups.setdefault(frozenset(term.variables), []).append(operands)
    cov, settings = None, Settings(firth="auto")
    if result.method != "penalized":
        cov = None if model.roles.survey else result.covariance
        settings = Settings(firth=model.recover_settings().firth)
    frames, missing = training.partitions.map(attrgetter("frame")), model.encoder.missing
    roles, strata = replace(model.roles, subset=None), training.strata
    for terms in groups.values():
        formula = model.recover_formula(terms)
        yield fit_frames(
            formula, frames, roles, settings, cov, result.family, missing, strata=strata
        )


def _choose_covariance(cov: str | None, roles: Roles, settings: Settings) -> tuple[str, Settings]:
    """The covariance to use, and settings in which Firth's fit is off if it cannot apply."""
    if cov is not None and cov not in COVARIANCES:
        raise ValueError(option("cov") + f" must be one of {quote_all(COVARIANCES)}; got {cov!r}.")
    if roles.cluster is not None and cov in ("model", "HC3"):
        raise ValueError(
            mention("{cluster} gives a covariance of its own; it cannot go with {cov}.", cov=cov)
        )
    if roles.survey is not None and (cov is not None or settings.constrained):
        raise ValueError(
            mention(
                "A survey gives a covariance of its own, so it cannot go with {cov}, {C} or bounds."
            )
        )
    usual = "HC0" if roles.sampling or roles.cluster is not None else "model"
    covariance = "survey" if roles.survey else cov or usual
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
    """Whether no standard errors were asked for, since a penalty leaves none."""
    unasked = ("model", "HC0") if roles.sampling else ("model",)
    return roles.cluster is None and covariance in unasked


def _choose_method(family: Family, settings: Settings) -> Settings:
    """The settings, with Firth's fit off if the family has none."""
    if settings.constrained and not family.has_penalty:
        raise ValueError(
            mention("A penalty, {C} or bounds") + f" cannot go with a {family.name} fit."
        )
    if family.has_firth:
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


def _require_enough_rows(prepared: Prepared, settings: Settings, remedies: Remedies) -> None:
    columns = prepared.encoder.intercept + len(prepared.encoder.names)
    if not settings.penalised and columns > max(prepared.rows, prepared.trials):
        is_asked = settings.firth not in (False, "auto")
        instead = ", in place of " + option("firth", True) if is_asked else ""
        penalty = "Set " + SOME_C + " to fit with a penalty" + instead + "."
        raise ValueError(
            f"There are more columns ({columns:,}, once coded) than rows ({prepared.rows:,}), so "
            "the data cannot settle the coefficients. "
            + (penalty if remedies.penalty else "Fit fewer terms or levels.")
        )


def _encode(
    prepared: Prepared, roles: Roles, matrix: sparse.csr_array | None
) -> tuple[Partitions[CodedRows], Observations]:
    """The usable rows as features and outcomes, and then as the engine takes them."""
    frames, encoder, family = prepared.frames, prepared.encoder, prepared.family
    features = None
    if matrix is not None:
        features = encode_matrix(encoder, matrix[frames.whole().index.to_numpy()]).features
    coded = frames.map(lambda frame: CodedRows.of(frame, encoder, family, roles, features))
    try:
        observed = collect_observations(coded, encoder, family)
    except NotFinite:
        # That error counts the rows of one partition only.
        require_finite(encoder.schema, frames.each(lambda f: encoder.encode(f).unscorable))
        raise
    if (keys := observed.totals.cluster_range) and keys[0] == keys[1]:
        raise ValueError(f"Column {roles.cluster!r} has one cluster; two are the least.")
    return coded, observed


def _diagnose(
    optimum: Optimum,
    result: Result,
    encoder: Encoder,
    coded: Partitions[CodedRows],
    remedies: Remedies,
    unidentified: list[str],
) -> Iterator[LogitkitWarning]:
    """The warnings about a fit, but for that on the `unidentified` columns."""
    estimates, family, cause = result.estimates, result.family, None
    if family.divergence_note and optimum.solution.status is Status.DIVERGING:
        yield SeparationWarning(family.divergence_note)
        return
    if is_separated(optimum):
        in_strata = None
        if not family.has_independent_rows:
            rows = coded.whole()
            in_strata = rows.features.take(rows.outcomes.cases.row), rows.outcomes.cases.labels
        cause = explain_separation(optimum, encoder, family, in_strata)
        extras = [result.index[j] for j in estimates.infinite if j >= estimates.n_coef]
        cause = cause._replace(terms=[*cause.terms, *extras])
    aliased = [name for j in estimates.aliased if (name := estimates.terms[j]) not in unidentified]
    related = []
    if estimates.collinearities is not None:
        columns = (estimates.collinearities.columns + estimates.intercept).tolist()
        related = [estimates.terms[j] for j in columns if j not in estimates.aliased]
    yield from diagnose(
        optimum, aliased, cause, remedies, bool(result.refitted_intercepts), related
    )


def _diagnose_errors(result: Result, observed: Observations, roles: Roles) -> Iterator[DataWarning]:
    if names := [result.index[position] for position in result.estimates.unmeasured]:
        advice = " A level needs several clusters or rows for its spread to be measured."
        yield DataWarning(
            f"No robust standard error for {quote_all(names)}: {explain_no_spread(observed)}."
            + advice * (roles.survey is None or len(names) < result.n_params)
        )
    if roles.sampling and roles.survey is None and (result.n_clusters or math.inf) <= _FEW_UNITS:
        yield DataWarning(
            f"{roles.cluster!r} has only {result.n_clusters} clusters. If they are a survey's "
            "units, numbered anew in each stratum, these errors are wrong. " + POINT_TO_SURVEY
        )
