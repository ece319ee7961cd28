"""Firth's bias-reduced fit (Firth, Biometrika 1993), by Newton's method from several starts."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.multistart import choose_patience, search
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.rank import orthogonalise
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.subspace import Planes
from logitkit.fitting.warnings import SOME_C
from logitkit.objective.costs import MOST_FIRTH_COEFFICIENTS, MOST_FIRTH_WORK, hessian_work
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss
from logitkit.objective.rows import Rows
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Solution, Status


def other_minima(optimum: Optimum) -> tuple[Floats, ...]:
    """The higher local minima that were found, which a profile must look at too."""
    return optimum.solution.others


def fit_firth(optimum: Optimum) -> Optimum:
    """Firth's fit, from the maximum-likelihood fit that has settled the rank and separation."""
    loss = Loss(optimum.reparam.rows)
    if (obstacle := _find_obstacle(optimum)) is not None:
        opening = "The data are separated, and " if optimum.settings.firth == "auto" else "No fit: "
        raise ValueError(f"{opening}{obstacle}. Set " + SOME_C + " to fit with a penalty instead.")
    stopping, objective = optimum.settings.stopping(), FirthLoss(loss)
    first, *starts = _choose_starts(optimum, objective)
    solution = _descend(objective, first, stopping)
    if solution.status is not Status.ITERATION_LIMIT:
        solution = _find_least(objective, solution, starts, stopping)
    if solution.status is Status.STALLED:
        solution = _finish_stalled(objective, solution, stopping)
    return replace(optimum, loss=loss, solution=solution, firth=True)


def _choose_starts(optimum: Optimum, objective: FirthLoss) -> list[Floats]:
    """Starts that differ in the leverage of far rows: the null model gives them all of it, and
    maximum likelihood none.
    """
    rows, coef = optimum.reparam.rows, optimum.solution.coef
    starts = [coef]
    if optimum.separation is not None:
        finite = optimum.separation.finite_part(coef)
        # The separated margins are 30 or more, where Firth's fit leaves the least of them near 1.
        starts = [finite + (coef - finite) / 30, finite]
    if objective.dense is None:
        return [min(starts, key=lambda x: objective.evaluate(x).value)] if starts[1:] else starts
    return [rows.likelihood.start(rows.columns, optimum.problem.intercept), *starts]


def _find_least(
    objective: FirthLoss, first: Solution, starts: list[Floats], stopping: Stopping
) -> Solution:
    """The least minimum that a search finds. `first` is kept as it is unless that is lower."""
    planes = Planes(objective, np.empty((0, len(first.coef))))
    is_minimum = _is_minimum(objective, first, stopping)
    known = [planes.at(first.coef, first.history[-1])] if is_minimum else []
    starts = starts if known else [first.coef, *starts]
    if not (minima := search(planes, np.empty(0), known, starts, choose_patience(objective))):
        return first
    if not (known and minima[0] is known[0]):
        last = _descend(objective, minima[0].coef, stopping)
        first = replace(last, history=first.history + last.history[-1:])
    return replace(first, others=tuple(other.coef for other in minima[1:]))


def _descend(objective: FirthLoss, start: Floats, stopping: Stopping) -> Solution:
    rows, point = objective.loss.rows, objective.evaluate(start)
    if point.value == np.inf and _offset_range(rows) > 1:
        # Wide offsets can leave no information at the start. Half of them shows the way.
        halved = rows.with_likelihoods(lambda own: replace(own, offset=own.offset / 2))
        point = objective.evaluate(2 * _descend(FirthLoss(Loss(halved)), start / 2, stopping).coef)
    return newton(objective, FactoredDirections(objective), point, stopping)


def _is_minimum(objective: FirthLoss, found: Solution, stopping: Stopping) -> bool:
    if found.status is not Status.STALLED:
        return found.converged
    # The tolerance is relative to the value, in which loss and penalty can all but cancel.
    decrement = abs(float(objective.evaluate(found.coef).gradient @ found.step))
    is_still = objective.moves_less_than(1e-3, found.coef, found.coef + found.step)
    return is_still and decrement <= stopping.tol**2 * objective.loss.rows.total_weight


def _finish_stalled(objective: FirthLoss, stalled: Solution, stopping: Stopping) -> Solution:
    """Go on with orthogonalised columns, and only then accept a stall as convergence.

    Many separated rows leave all the weight in a thin slab, where the columns are collinear.
    """
    rows, found, coef = objective.loss.rows, stalled, stalled.coef
    none = np.zeros(rows.columns)
    given = Reparametrisation(rows, none, np.arange(rows.columns))
    if (reparam := orthogonalise(given, rows.curvatures(coef), none)) is not given:
        start = np.linalg.solve(reparam.mixing().toarray(), rows.by_column(coef).T).T
        objective = FirthLoss(Loss(reparam.rows))
        found = _descend(objective, start.ravel(), stopping)
        coef = reparam.to_given(rows.by_column(found.coef)).ravel()
    status = Status.CONVERGED if _is_minimum(objective, found, stopping) else found.status
    return replace(stalled, coef=coef, status=status)


def _offset_range(rows: Rows) -> float:
    if rows.likelihood.offset is None:
        return 0.0
    offsets = rows.partitions.map(lambda partition: cast(Any, partition.likelihood).offset)
    return float(np.ptp(offsets.each(lambda own: (own.min(), own.max()))))


def _find_obstacle(optimum: Optimum) -> str | None:
    rows, columns = optimum.reparam.rows, len(optimum.reparam.centre)
    if columns > rows.count:
        return f"there are more columns ({columns:,}) than rows ({rows.count:,})"
    if rows.size > MOST_FIRTH_COEFFICIENTS or hessian_work(rows) * rows.entries > MOST_FIRTH_WORK:
        return f"{rows.count:,} rows and {rows.size:,} coefficients are too many for Firth's fit"
    return None
