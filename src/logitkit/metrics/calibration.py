"""Calibration: logistic regressions of the outcome on the predicted log odds.

A straight line gives Cox's slope and intercept (Biometrika 1958), and a natural spline gives the
smooth calibration curve. Errors allow for clusters and sampling weights, but take the predictions
as given.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases, Problem, class_likelihood
from logitkit.fitting.settings import Settings
from logitkit.inference.clusters import ClusterSums, count_and_squares
from logitkit.inference.numerics import critical_value, norms, restricted_cubic
from logitkit.objective.rows import Blocks
from logitkit.partitions import InMemory, Partitions
from logitkit.partitions.multipass import run_passes
from logitkit.partitions.quantiles import quantiles
from logitkit.partitions.threads import numeric_context

# Harrell's quantiles for three knots, and for four where each outcome has so many observations.
_FEW_KNOTS, _MORE_KNOTS, _ENOUGH_FOR_MORE = (0.1, 0.5, 0.9), (0.05, 0.35, 0.65, 0.95), 100
_POINTS = 80


class Scores(NamedTuple):
    """Some cases' predicted log odds of one class, and whether each has that class."""

    score: Floats
    is_event: Flags
    weight: Floats | None = None
    copies: Floats | None = None  # the observations in each case, if its weight is for sampling
    cluster: Integers | None = None


class SmoothCalibration(NamedTuple):
    """The observed share at some predicted probabilities, with pointwise 95% limits or NaN."""

    predicted: Floats
    observed: Floats
    lower: Floats
    upper: Floats


def _regress(
    scores: Partitions[Scores],
    columns: Callable[[Floats], Floats] | None,
    start: Floats | None = None,
) -> Optimum | None:
    """Fit an intercept and these columns of the score, or else the score as an offset.

    None if the coefficients are infinite or not unique.
    """

    def build_cases(own: Scores) -> Cases:
        dense = np.empty((len(own.score), 0)) if columns is None else columns(own.score)
        offset = own.score if columns is None else None
        return Cases(
            Features.from_dense(dense),
            class_likelihood(own.is_event.astype(np.int32), 2, own.weight, offset),
        )

    problem = Problem.from_partitions(scores.map(build_cases), True, str)
    optimum = fit(problem, Settings(), start, predicts=False)
    exists = optimum.separation is None and not len(optimum.aliased)
    return optimum if exists and optimum.solution.converged else None


def _as_column(score: Floats) -> Floats:
    return score[:, None]


def fit_line(score: Floats, is_event: Flags, weight: Floats) -> Floats:
    """The calibration intercept and slope, fitted together."""
    scores = InMemory([Scores(score, is_event, weight)])
    optimum = _regress(scores, _as_column, np.array([[0.0, 1.0]]))
    return np.full(2, np.nan) if optimum is None else optimum.coef[0]


def _estimate(
    optimum: Optimum, scores: Partitions[Scores], contrasts: Floats, is_independent: bool
) -> Floats:
    """The values of some contrasts, and below them their 95% limits."""
    values, reach = contrasts @ optimum.coef[0], np.full(len(contrasts), np.nan)
    if is_independent:
        root, df = _find_covariance_root(optimum, scores)
        reach[:] = norms(contrasts @ optimum.to_given @ root) * critical_value(0.95, df)
    return np.array([values, values - reach, values + reach])


def _find_covariance_root(optimum: Optimum, scores: Partitions[Scores]) -> tuple[Floats, float]:
    """A root of the covariance, robust if need be, and the degrees of freedom that go with it."""
    root, coef, df = optimum.covariance_root(), optimum.solution.coef, math.inf
    kinds = scores.each(lambda own: (own.cluster is not None, own.copies is not None))
    has_clusters, is_sampled = np.all(kinds, axis=0)
    pairs = optimum.loss.rows.partitions.zip(scores)

    def sum_by_cluster(pair: tuple[Blocks, Scores]) -> ClusterSums:
        return ClusterSums.of(pair[0].design, pair[0].residuals(coef), pair[1].cluster)

    def sum_squares(pair: tuple[Blocks, Scores]) -> Floats:
        return pair[0].gram(np.square(pair[0].residuals(coef)[0]) / pair[1].copies)

    if has_clusters:
        count, meat = count_and_squares(pairs.map(sum_by_cluster), root)
        if count < 2:
            return root * np.nan, df
        meat, df = meat * count / (count - 1), count - 1
    elif is_sampled:
        meat = root.T @ pairs.total(sum_squares) @ root
    else:
        return root, df
    variances, axes = np.linalg.eigh(meat)
    return root @ axes * np.sqrt(variances.clip(0.0)), df


@numeric_context()
def find_slope_and_intercept(scores: Partitions[Scores], is_independent: bool) -> Floats:
    """The slope, and the shift that would make the mean right, each followed by its 95% limits.

    There are no limits unless the cases, or their clusters, are independent.
    """
    figures = np.full((2, 3), np.nan)
    for row, columns in zip(figures, (_as_column, None), strict=True):
        if (optimum := _regress(scores, columns)) is not None:
            last = np.eye(optimum.coef.size)[-1:]
            row[:] = _estimate(optimum, scores, last, is_independent)[:, 0]
    return figures


@numeric_context()
def smooth_calibration(
    scores: Partitions[Scores], is_independent: bool
) -> SmoothCalibration | None:
    """The curve over the middle 98% of the predictions; None if the cases cannot support one."""

    def count(own: Scores) -> Floats:
        counts = own.weight if own.copies is None else own.copies
        return np.bincount(own.is_event, counts, 2).astype(np.float64)

    counts = scores.total(count)
    shares = np.array(
        [0.01, *(_MORE_KNOTS if counts.min() >= _ENOUGH_FOR_MORE else _FEW_KNOTS), 0.99]
    )
    values = scores.map(lambda own: (own.score, own.weight if own.copies is None else own.copies))
    low, *knots, high = run_passes(quantiles(shares, scores.partition_bytes), values)
    if len(distinct := np.unique(knots)) < 3:
        return None
    basis = partial(restricted_cubic, knots=distinct)
    if (optimum := _regress(scores, basis)) is None:
        return None
    # Even steps of probability draw the middle, and even steps of log odds the tails.
    first, last = special.expit([low, high]).tolist()
    even = special.logit(np.linspace(first, last, _POINTS // 2)[1:-1])
    grid = np.union1d(np.linspace(low, high, _POINTS // 2), even[np.isfinite(even)])
    contrasts = np.column_stack([np.ones(len(grid)), basis(grid)])
    curve = _estimate(optimum, scores, contrasts, is_independent)
    return SmoothCalibration(*special.expit([grid, *curve]))
