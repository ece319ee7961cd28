"""A survey's covariance from replicate weights: the spread of the fits that each of them gives.

See Wolter (2007), Introduction to Variance Estimation.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.families.outcomes import Observations, Outcomes
from logitkit.families.survey import Survey
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases, Problem
from logitkit.inference.estimates import Estimates
from logitkit.partitions import Partitions


def estimate_by_replicates(
    model: Estimates, optimum: Optimum, observed: Observations, survey: Survey
) -> Estimates:
    """The `model`'s estimates with the replicates' covariance, or with no `root` if none has any.

    A coefficient is unmeasured if some replicate cannot estimate it.
    """
    coefs = np.full((len(survey.replicates), model.size), np.nan)
    for number in np.flatnonzero(_check_replicates(observed, survey)).tolist():
        coefs[number] = _refit(model, optimum, observed, number)
    deviations = coefs - (model.coef if survey.mse else coefs.mean(axis=0))
    has_spread = np.isfinite(deviations).all(axis=0) & model.is_estimated
    root = np.where(has_spread, deviations, 0.0).T * np.sqrt(np.asarray(survey.scale))
    lost, centre = (
        np.flatnonzero(model.is_estimated & ~has_spread),
        partial(model.family.uncentre, centre=-model.centre),
    )
    # The model's own errors, were the weights to average one.
    length = model.se[lost] * np.sqrt(observed.totals.weight / observed.totals.rows)
    return replace(
        model,
        root=centre(root) if has_spread.any() else None,
        unmeasured=tuple(lost.tolist()),
        unmeasured_directions=centre(np.eye(model.size)[:, lost] * length)
        if len(lost) and has_spread.any()
        else None,
    )


def _check_replicates(observed: Observations, survey: Survey) -> Flags:
    """Which replicates weigh some row of the fit. Those unlike the main weights are refused."""

    def add_up(own: Outcomes) -> Floats:
        each = np.asarray(own.replicates)
        gap = np.abs(each.mean(axis=0) - own.weights).sum()
        return np.hstack([own.weights.sum(), gap, each.sum(axis=1), (each > 0) @ own.weights])

    total, gap, *rest = observed.outcomes.total(add_up)
    totals, kept = np.reshape(rest, (2, -1))
    # Each row's mean over the replicates is its weight, but for the noise of drawing them.
    if gap > (0.3 + len(totals) ** -0.5) * total:
        main = "no main weights were given" if survey.weights is None else f"{survey.weights!r}"
        raise ValueError(
            f"The replicate weights do not average to the main weights ({main}). Name the column "
            "that they replicate and, if they are factors, multiply them by it."
        )
    for name, own, usual in zip(survey.replicates, totals, kept, strict=True):
        if not usual / 100 <= own <= 100 * usual:
            raise ValueError(f"Column {name!r} is no replicate: it is far from the main weights.")
    return np.asarray(totals > 0)


def _refit(model: Estimates, optimum: Optimum, observed: Observations, number: int) -> Floats:
    """One replicate's coefficients; not finite where they have no estimate, or another meaning."""
    problem = optimum.problem
    cases = problem.cases.zip(observed.outcomes).map(partial(_reweight, number))
    start = None if optimum.separation else optimum.coef
    again = Problem.from_partitions(cases, problem.intercept, problem.name)
    found = fit(again, optimum.settings, start, predicts=False)
    own = Estimates.of(found, model.family, None)
    coef = own.coef + (0.0 if found.solution.converged else np.nan)
    if own.collinearities is not None and own.aliased != model.aliased:
        # An aliased column's effect has gone into those that it repeats, and into any intercept.
        is_merged = np.isin(np.arange(len(own.terms)) - own.intercept, own.collinearities.columns)
        coef[: own.n_coef][np.tile(is_merged, own.predictors)] = np.nan
        if own.collinearities.involves_intercept:
            coef[own.n_coef :] = np.nan
            coef[: own.n_coef * own.intercept : len(own.terms)] = np.nan
    return np.asarray(coef)


def _reweight(number: int, pair: tuple[Cases, Outcomes]) -> Cases:
    (features, likelihood), outcomes = pair
    assert outcomes.replicates is not None
    own: Any = likelihood
    factor = (outcomes.replicates[number] / outcomes.weights)[outcomes.cases.row]
    return Cases(features, replace(own, weight=own.weighted(factor)))


def count_freedom(outcomes: Partitions[Outcomes]) -> int:
    """The rank of the replicate weights in the rows of the fit, less one, as in R's survey."""
    sizes = np.linalg.eigvalsh(outcomes.total(lambda own: np.inner(own.replicates, own.replicates)))  # type: ignore[arg-type]
    return int(np.count_nonzero(sizes > 1e-12 * sizes[-1])) - 1
