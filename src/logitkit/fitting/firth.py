"""Firth's estimates, from a maximum-likelihood fit that has settled the rank and separation."""

from dataclasses import replace

from logitkit.fitting.optimum import Optimum
from logitkit.objective.blocks import Blocks
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss
from logitkit.solvers.factored import FactoredDirections
from logitkit.solvers.newton import newton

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
    objective = FirthLoss(loss)
    solution = newton(objective, FactoredDirections(objective), start, optimum.settings.stopping())
    return replace(optimum, loss=loss, solution=solution, firth=True)


def _obstacle(optimum: Optimum, loss: Loss) -> str | None:
    rows, columns, size = loss.rows.design.rows, len(optimum.coordinates.centre), loss.rows.size
    if columns > rows:
        return f"there are more columns ({columns:,}) than rows ({rows:,})"
    if size > _MOST_COEFFICIENTS or loss.hessian_cost * loss.rows.entries > _MOST_WORK:
        return f"{rows:,} rows and {size:,} coefficients are too many for Firth's fit"
    return None
