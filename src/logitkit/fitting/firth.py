"""Firth's estimates, from a maximum-likelihood fit that has settled the rank and separation."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.objective.blocks import Blocks
from logitkit.objective.classes import ClassLikelihood
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss
from logitkit.solvers.factored import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Solution

# Each step takes a Hessian and every row's leverage. These limits allow a few minutes.
_MOST_COEFFICIENTS = 2000
_MOST_WORK = 5e10


def with_firth(optimum: Optimum) -> Optimum:
    problem, design = optimum.problem, optimum.coordinates.design
    loss = Loss(Blocks(design, problem.likelihood))
    if (obstacle := _obstacle(optimum, loss)) is not None:
        finding = "The data are separated, and " if optimum.settings.firth == "auto" else "No fit: "
        raise ValueError(f"{finding}{obstacle}. Set C (C=1, say) to fit with a penalty instead.")
    # Firth's objective need not be convex. Start small problems where other programs do.
    start = problem.likelihood.start(design.columns, problem.intercept)
    if design.rows > 10_000:
        coef, separation = optimum.solution.coef, optimum.separation
        start = coef if separation is None else separation.drawn_back(coef)
    solution = _descend(loss.rows, start, optimum.settings.stopping())
    return replace(optimum, loss=loss, solution=solution, firth=True)


def _descend(rows: Blocks, start: Floats, stopping: Stopping) -> Solution:
    objective, likelihood = FirthLoss(Loss(rows)), rows.likelihood
    point = objective.evaluate(start)
    assert isinstance(likelihood, ClassLikelihood)
    if point.value == np.inf and likelihood.offset is not None and np.ptp(likelihood.offset) > 1:
        # Wide offsets can leave no information at the start. Half of them shows the way.
        halved = Blocks(rows.design, replace(likelihood, offset=likelihood.offset / 2))
        point = objective.evaluate(2 * _descend(halved, start / 2, stopping).coef)
    return newton(objective, FactoredDirections(objective), point, stopping)


def _obstacle(optimum: Optimum, loss: Loss) -> str | None:
    rows, columns, size = loss.rows.design.rows, len(optimum.coordinates.centre), loss.rows.size
    if columns > rows:
        return f"there are more columns ({columns:,}) than rows ({rows:,})"
    if size > _MOST_COEFFICIENTS or loss.hessian_cost * loss.rows.entries > _MOST_WORK:
        return f"{rows:,} rows and {size:,} coefficients are too many for Firth's fit"
    return None
