"""From a problem to its optimum, or to a path of them: the engine's entry points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.firth import with_firth
from logitkit.fitting.gradient_descent import fit_by_gradient_descent
from logitkit.fitting.nonsmooth import cornered_optima
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Coordinates
from logitkit.fitting.separation.ridge_limit import with_ridge_limit
from logitkit.fitting.settings import Settings
from logitkit.fitting.smooth import smooth_optimum
from logitkit.objective.loss import Loss
from logitkit.partitions.threads import arithmetic
from logitkit.solvers.solution import Solution, Status


def prepared(problem: Problem, settings: Settings) -> tuple[Problem, Coordinates, Penalty]:
    """The problem as the solvers take it, with its centred columns and their penalties."""
    problem = problem.without_absent_rows()
    is_textbook = settings.solver == "gd"
    if settings.constrained or is_textbook:
        problem = problem.symmetric()
    coordinates = Coordinates.of(problem, centring=settings.standardize or not is_textbook)
    return problem, coordinates, Penalty.of(problem, settings, coordinates)


def fit(
    problem: Problem, settings: Settings, start: Floats | None = None, *, predicts: bool = True
) -> Optimum:
    """Fit the model. `start`, shaped like `Optimum.coef`, affects only the time taken.

    On separated data, a fit that `predicts` new rows is the limit of the ridge path. Otherwise it
    goes out along any separating direction, which is quicker and fits the given rows alike.
    """
    with arithmetic():
        problem, coordinates, penalty = prepared(problem, settings)
        if not coordinates.rows.size:
            return _at_offset(problem, settings, coordinates)
        if settings.solver == "gd":
            return fit_by_gradient_descent(problem, settings, coordinates, penalty)
        if settings.constrained and not penalty.is_smooth:
            Cs = np.array([settings.C])
            return next(cornered_optima(problem, settings, coordinates, penalty, Cs, start))
        optimum = smooth_optimum(problem, settings, coordinates, penalty, start)
        if optimum.needs_firth:
            return with_firth(optimum)
        return with_ridge_limit(optimum, coordinates) if optimum.diverges and predicts else optimum


def _at_offset(problem: Problem, settings: Settings, coordinates: Coordinates) -> Optimum:
    """The fit of a model that has no coefficients."""
    loss, none = Loss(coordinates.rows), np.zeros(0)
    solution = Solution(none, Status.CONVERGED, [loss.evaluate(none).value], none)
    return Optimum(problem, settings, coordinates, loss, solution)


def fit_path(problem: Problem, settings: Settings, Cs: Floats) -> Iterator[Optimum]:
    """The optimum at each of the ascending, finite `Cs`, which take the place of `settings.C`."""
    settings = replace(settings, C=float(Cs[0]))
    with arithmetic():
        problem, coordinates, penalty = prepared(problem, settings)
    route = _smooth_optima if penalty.is_smooth else cornered_optima
    optima = route(problem, settings, coordinates, penalty, Cs, None)
    for _ in Cs:
        with arithmetic():
            optimum = next(optima)
        yield optimum


def _smooth_optima(
    problem: Problem,
    settings: Settings,
    coordinates: Coordinates,
    penalty: Penalty,
    Cs: Floats,
    start: Floats | None,
) -> Iterator[Optimum]:
    for C in Cs.tolist():
        optimum = smooth_optimum(problem, replace(settings, C=C), coordinates, penalty, start)
        start = optimum.coef
        yield optimum
