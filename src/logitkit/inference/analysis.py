"""From features and outcomes, through the engine, to a `Result`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.fitting.descent import LARGEST_HESSIAN
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem, Settings
from logitkit.inference.estimates import Estimates
from logitkit.inference.family import Family
from logitkit.inference.outcomes import Outcomes
from logitkit.inference.result import Result
from logitkit.inference.sandwich import sandwich_root
from logitkit.inference.strata import is_zero, less_origins
from logitkit.kernels.pool import arithmetic
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.classes import ClassLikelihood
from logitkit.objective.conditional import Conditional
from logitkit.objective.loss import Loss

# A robust error this small beside the model's own is rounding.
_VANISHING = 1e-6
NO_SPREAD = "the fit matches the clusters or rows concerned exactly, so their scores are all zero"


def problem_of(
    features: Features,
    family: Family,
    outcomes: Outcomes,
    intercept: bool,
    name: Callable[[int], str],
) -> Problem:
    row, labels, weight = outcomes.cases
    offset = outcomes.case_offset
    if outcomes.stratum is not None:
        stratum = outcomes.stratum[row]
        features = less_origins(features.take(row), stratum)
        shift = None if offset is None else offset[0]
        return Problem(features, Conditional(labels == 1, stratum, weight, shift), False, name)
    if outcomes.trials is not None:
        features = features.take(row)
    intercept = intercept or bool(family.thresholds)
    return Problem(features, family.likelihood(labels, weight, offset), intercept, name)


@arithmetic()
def result_of(
    optimum: Optimum,
    family: Family,
    outcomes: Outcomes,
    covariance: str,
) -> Result:
    no_errors = _why_no_errors(optimum)
    root = firth_penalty = None
    if no_errors is None:
        factor = Cholesky(optimum.loss.hessian(optimum.solution.coef))
        root = factor.inverse_root()
        if optimum.firth:
            firth_penalty = _log_determinant(optimum, factor) / 2
    estimates = Estimates.of(optimum, family, root)
    if root is not None and covariance != "model":
        root = sandwich_root(optimum, family, outcomes, root, covariance)
        estimates = _with_robust_errors(estimates, estimates.with_root(optimum, root), outcomes)
        if 0 < len(estimates.unmeasured) == estimates.is_estimated.sum():
            estimates, no_errors = replace(estimates, root=None), NO_SPREAD
    return Result(
        family=family,
        estimates=estimates,
        method=optimum.method,
        penalty=_penalty(optimum),
        converged=optimum.solution.converged,
        no_errors=no_errors,
        covariance=covariance,
        n_clusters=outcomes.n_clusters,
        sampling=outcomes.sampling,
        n_rows=len(outcomes),
        nobs=outcomes.nobs,
        total_weight=float(outcomes.totals.sum()),
        kernel=log_likelihood(optimum),
        null_kernel=submodel(optimum.problem, np.arange(0))[0],
        saturated=float(outcomes.weights @ outcomes.saturated()),
        log_orderings=outcomes.log_orderings(),
        firth_penalty=firth_penalty,
        diagnoses=(),
        strata=outcomes.strata,
    )


def _with_robust_errors(model: Estimates, robust: Estimates, outcomes: Outcomes) -> Estimates:
    """Marks the coefficients whose robust error is zero, as for a level that is one cluster."""
    # The model's errors shrink as sampling weights grow, and robust ones do not.
    unit = np.sqrt(np.min(outcomes.weights / outcomes.repeats))
    vanishes = robust.se < _VANISHING * unit * model.se
    return replace(robust, unmeasured=tuple(np.flatnonzero(vanishes).tolist()))


def log_likelihood(optimum: Optimum) -> float:
    """Without any penalty; for separated data, its limit."""
    return -Loss(optimum.loss.rows).evaluate(optimum.solution.coef).value


def submodel(problem: Problem, columns: Integers) -> tuple[float, int]:
    """The greatest log-likelihood with these features alone, and the number of parameters."""
    likelihood = problem.likelihood
    is_null = problem.intercept and not len(columns)
    if is_null and isinstance(likelihood, ClassLikelihood) and likelihood.offset is None:
        return _at_own_shares(likelihood.class_weights()), likelihood.classes - 1
    if len(columns) and not problem.intercept:
        columns = columns[~is_zero(problem.features)[columns]]
    features = problem.features.select(columns)
    if not len(columns):
        features = Features.from_dense(np.empty((features.shape[0], 0)))
    smaller = replace(problem, features=features, name=lambda j: problem.name(int(columns[j])))
    if not (len(columns) or problem.intercept):
        # The engine needs a column, so give it one and hold its coefficient at zero.
        loss = fit(replace(smaller, intercept=True), Settings(max_iter=0)).loss
        return -loss.evaluate(np.zeros(loss.rows.size)).value, 0
    optimum = fit(smaller, Settings())
    return log_likelihood(optimum), optimum.loss.rows.size


def _at_own_shares(totals: Floats) -> float:
    """The log-likelihood when each class has its share of the total weight as its probability."""
    *others, largest = np.sort(totals)
    # A share near one would lose its logarithm's digits.
    kernel = -largest * np.log1p(sum(others) / largest)
    return float(kernel + np.dot(others, np.log(others) - np.log(totals.sum())))


def _log_determinant(optimum: Optimum, factor: Cholesky) -> float:
    """Of the information about the user's coefficients. Centring does not change it."""
    coordinates = optimum.coordinates
    if coordinates.mix is None:
        return factor.log_determinant()
    change = np.linalg.slogdet(coordinates.mix[coordinates.kept].toarray())[1]
    return factor.log_determinant() - 2 * optimum.problem.likelihood.predictors * float(change)


def _why_no_errors(optimum: Optimum) -> str | None:
    if optimum.settings.penalised:
        return "a penalty biases the estimates, so the usual formulas do not hold; use C=inf"
    if optimum.method == "penalized":
        return "the usual formulas do not hold for estimates kept within bounds"
    if not optimum.solution.converged:
        return "the fit did not converge"
    if optimum.settings.solver == "gd":
        return (
            "gradient descent stops short of the optimum and does not look for separation; "
            "use solver='auto'"
        )
    if optimum.loss.rows.size > LARGEST_HESSIAN:
        return f"the covariance of over {LARGEST_HESSIAN:,} coefficients is too large to form"
    return None


def _penalty(optimum: Optimum) -> str:
    settings = optimum.settings
    if not settings.penalised:
        return "bounds alone" if optimum.method == "penalized" else ""
    scaled = ", on standardised columns" if settings.standardize else ""
    return f"C={settings.C:g}, l1_ratio={settings.l1_ratio:g}{scaled}"
