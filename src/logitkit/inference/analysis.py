"""The covariance and log-likelihoods of a fit, gathered from its `Optimum` into a `Result`.

A *root* of a covariance is an R with R R' equal to it. The solver works on centred and perhaps
recombined (`mix`) columns, and `to_given` maps their coefficients to the user's.
"""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.outcomes import Observations, find_zero, list_strata
from logitkit.families.survey import DesignSize
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.fitting.subspace import Restricted
from logitkit.inference.clusters import count_clusters
from logitkit.inference.covariance import estimate_robustly
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import as_count
from logitkit.inference.replicates import count_freedom, estimate_by_replicates
from logitkit.inference.result import BOUNDS_ALONE, Result
from logitkit.messages import mention, option
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.likelihoods.random_intercepts import RandomIntercepts
from logitkit.objective.rows import Blocks
from logitkit.partitions.threads import numeric_context
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import newton

_NEGLIGIBLE = 1e-9


@numeric_context()
def analyse(optimum: Optimum, family: Family, observed: Observations, covariance: str) -> Result:
    """The result of a fit, with the kind of `covariance` asked for wherever that is valid."""
    no_errors, totals = _explain_no_errors(optimum), observed.totals
    root = firth_penalty = clusters = None
    loglik = log_likelihood(optimum)
    refitted: tuple[int, ...] = ()
    if no_errors is None:
        factor = Cholesky(optimum.loss.hessian(optimum.solution.coef))
        root = factor.inverse_root()
        if optimum.firth:
            firth_penalty = _log_determinant(optimum, factor) / 2
            if optimum.settings.firth == "auto" and (refit := _refit_intercepts(optimum, root)):
                optimum, root, refitted = refit
                loglik, at_firth = log_likelihood(optimum), loglik
                firth_penalty += at_firth - loglik
    estimates = Estimates.of(optimum, family, root)
    survey = observed.survey
    if root is not None and survey is not None and survey.replicates:
        estimates = estimate_by_replicates(estimates, optimum, observed, survey)
    elif root is not None and covariance != "model":
        estimates, clusters = estimate_robustly(
            estimates, optimum, family, observed, root, covariance
        )
    if root is not None and estimates.root is None:
        no_errors = explain_no_spread(observed)
    if totals.clustered:
        clusters = clusters or count_clusters(observed.outcomes)
    design = None if survey is None else _measure_design(observed, clusters)
    if design and design.df < 1 and no_errors is None:
        estimates = replace(estimates, root=None, unmeasured_directions=None)
        no_errors = "the rows of the fit leave the survey's design no degrees of freedom"
    return Result(
        family=family,
        estimates=estimates,
        method=optimum.method,
        penalty=_describe_penalty(optimum),
        converged=optimum.solution.converged,
        no_errors=no_errors,
        covariance=covariance,
        n_clusters=clusters,
        sampling=totals.sampling,
        n_rows=totals.rows,
        nobs=as_count(totals.nobs),
        total_weight=totals.weight,
        ungrouped_loglik=loglik,
        null_loglik=fit_submodel(optimum.problem, np.arange(0))[0],
        saturated=totals.saturated,
        log_orderings=totals.log_orderings,
        firth_penalty=firth_penalty,
        refitted_intercepts=refitted,
        fractional_weights=totals.fractional,
        design=design,
    )


def explain_no_spread(observed: Observations) -> str:
    """Why some coefficients, or all, may have no robust error."""
    if observed.survey is not None and observed.survey.replicates:
        return "under some replicate's weights the estimate is infinite or not unique"
    if observed.strata is not None and not observed.strata.unsampled.any():
        return "the survey's fpc says that it is a census, which has no sampling error"
    return (
        "the estimates rest on a single cluster, or on rows that the fit matches exactly, so the "
        "scores have no spread to measure"
    )


def _measure_design(observed: Observations, clusters: int | None) -> DesignSize:
    """The degrees of freedom are the units less the strata, of those that have rows in the fit."""
    if (strata := observed.strata) is None:
        return DesignSize(0, 0, count_freedom(observed.outcomes))
    used = list_strata(observed.outcomes)
    df = (clusters or observed.totals.rows) - len(used)
    return DesignSize(len(strata.keys), int(strata.units.sum()), df)


def estimate_parameters(optimum: Optimum, family: Family) -> Estimates:
    """The parameters that `analyse` would give, for predictions alone: there is no covariance."""
    if optimum.firth and optimum.settings.firth == "auto":
        optimum, *_ = _refit_intercepts(optimum, optimum.covariance_root()) or [optimum]
    return Estimates.of(optimum, family, None)


def log_likelihood(optimum: Optimum) -> float:
    """The log-likelihood without any penalty; for separated data, its limit."""
    return -optimum.loss.expansion.slope(optimum.solution.coef)[0]


def fit_submodel(problem: Problem, columns: Integers) -> tuple[float, int]:
    """The greatest log-likelihood with these features alone, and the number of parameters."""
    likelihood = problem.likelihood
    is_null = problem.intercept and not len(columns)
    if is_null and isinstance(likelihood, ClassLikelihood) and likelihood.offset is None:
        return _null_log_likelihood(likelihood.class_weights()), likelihood.classes - 1
    if is_null and isinstance(likelihood, RandomIntercepts) and likelihood.offset is None:
        merged = likelihood.merge_outcomes()
        problem = problem.with_rows(problem.features.take(np.arange(len(merged.labels))), merged)
    if len(columns) and not problem.intercept:
        zero = np.all(problem.cases.each(lambda cases: find_zero(cases.features)), axis=0)
        columns = columns[~zero[columns]]
    optimum = fit(problem.select(columns), Settings(), predicts=False)
    return log_likelihood(optimum), optimum.loss.rows.size


def _null_log_likelihood(totals: Floats) -> float:
    """The log-likelihood when each class has its share of the total weight as its probability."""
    *others, largest = np.sort(totals)
    # A share near one would lose its logarithm's digits.
    loglik = -largest * np.log1p(sum(others) / largest)
    return float(loglik + np.dot(others, np.log(others) - np.log(totals.sum())))


def _log_determinant(optimum: Optimum, factor: Cholesky) -> float:
    """The log determinant of the information about the user's coefficients."""
    reparam = optimum.reparam  # its centring does not change the determinant
    if reparam.mix is None:
        return factor.log_determinant()
    change = np.linalg.slogdet(reparam.mix[reparam.kept].toarray())[1]
    return factor.log_determinant() - 2 * optimum.problem.likelihood.predictors * float(change)


def _explain_no_errors(optimum: Optimum) -> str | None:
    if optimum.settings.penalised:
        remedy = option("C", np.inf) + ("" if optimum.settings.bounds is None else " and no bounds")
        return "a penalty biases the estimates, so the usual formulas do not hold; use " + remedy
    if optimum.method == "penalized":
        return "the usual formulas do not hold for estimates kept within bounds"
    if not optimum.solution.converged:
        return "the fit did not converge"
    if optimum.settings.solver == "gd":
        return (
            "gradient descent stops short of the optimum and does not look for separation; "
            + mention("use {solver}", solver="auto")
        )
    if optimum.loss.rows.size > LARGEST_HESSIAN:
        return f"the covariance of over {LARGEST_HESSIAN:,} coefficients is too large to form"
    return None


def _describe_penalty(optimum: Optimum) -> str:
    settings = optimum.settings
    if not settings.penalised:
        return BOUNDS_ALONE if optimum.method == "penalized" else ""
    scaled = ", on standardised columns" if settings.standardize else ""
    return f"C={settings.C:g}, l1_ratio={settings.l1_ratio:g}{scaled}"


def _refit_intercepts(
    firth: Optimum, root: Floats
) -> tuple[Optimum, Floats, tuple[int, ...]] | None:
    """FLIC: Firth's slopes, with the intercepts refitted by maximum likelihood.

    Firth's penalty draws every probability towards one half, which inflates rare ones. After the
    refit, each class's mean probability is its observed share (Puhr, Heinze, Nold, Lusa and
    Geroldinger, Statistics in Medicine 2017).

    `root @ root.T` is the covariance of Firth's fit. Returns the new optimum, its own root and the
    coefficients that moved, or None if nothing serves as an intercept.
    """
    if (constant := _find_constant(firth)) is None:
        return None
    loss, predictors = firth.loss, firth.loss.rows.likelihood.predictors
    shifts = np.kron(np.eye(predictors), constant[:, None])
    plane = Restricted(loss, firth.solution.coef, shifts)
    found = newton(
        plane, FactoredDirections(plane), np.zeros(predictors), firth.settings.stopping()
    )
    coef = plane.place(found.coef)
    # The delta method: an intercept has its own error, and moves with the slopes that it offsets.
    across = shifts.T @ loss.hessian(coef)
    own = Cholesky(across @ shifts).inverse_root()
    root = np.hstack([root - shifts @ (own @ own.T @ across @ root), shifts @ own])
    moved = np.flatnonzero((np.abs(firth.to_given @ shifts) > _NEGLIGIBLE).any(axis=1))
    refitted = replace(firth, solution=replace(firth.solution, coef=coef))
    return refitted, root, tuple(moved.tolist())


def _find_constant(optimum: Optimum) -> Floats | None:
    """The combination of columns that is one in every row, as a factor's are in `y ~ 0 + g`."""
    rows = optimum.loss.rows
    if optimum.problem.intercept:
        return np.eye(1, rows.columns).ravel()
    gram = rows.total_with(rows.weights(), Blocks.gram)
    sums = rows.total_with(rows.weights(), lambda own, weight: own.design.rmatvec(weight[None])[0])
    combination = Cholesky(gram).solve(sums)
    if sums @ combination < (1 - _NEGLIGIBLE) * rows.total_weight:
        return None
    shares = np.abs(combination) * np.sqrt(gram.diagonal() / rows.total_weight)
    return np.where(shares > _NEGLIGIBLE, combination, 0.0)
