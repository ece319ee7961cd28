"""Firth's estimates, from a maximum-likelihood fit that has settled the rank and separation."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.multistart import patience_for, search
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.rank import untangled
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.subspace import Planes
from logitkit.objective.firth import FirthLoss
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.loss import Loss, hessian_work
from logitkit.objective.rows import Rows
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Solution, Status

# Each step takes a Hessian and every row's leverage. These limits allow a few minutes.
_MOST_COEFFICIENTS = 2000
_MOST_WORK = 5e10


@dataclass(frozen=True)
class FirthSolution(Solution):
    """The least of the local minima that were found. A profile must look at the others too."""

    others: tuple[Floats, ...] = ()


def other_minima(optimum: Optimum) -> tuple[Floats, ...]:
    return optimum.solution.others if isinstance(optimum.solution, FirthSolution) else ()


def with_firth(optimum: Optimum) -> Optimum:
    rows = optimum.reparam.rows
    loss = Loss(rows)
    if (obstacle := _obstacle(optimum, loss)) is not None:
        finding = "The data are separated, and " if optimum.settings.firth == "auto" else "No fit: "
        raise ValueError(f"{finding}{obstacle}. Set C (C=1, say) to fit with a penalty instead.")
    stopping, objective = optimum.settings.stopping(), FirthLoss(loss)
    first, *starts = _starts(optimum, objective)
    solution = _descend(objective, first, stopping)
    if solution.status is not Status.ITERATION_LIMIT:
        solution = _best(objective, solution, starts, stopping)
    if solution.status is Status.STALLED:
        solution = _sharpened(rows, solution, stopping)
    return replace(optimum, loss=loss, solution=solution, firth=True)


def _starts(optimum: Optimum, objective: FirthLoss) -> list[Floats]:
    """Far rows have all their leverage in the null model, and none at maximum likelihood."""
    rows, coef = optimum.reparam.rows, optimum.solution.coef
    starts = [coef]
    if optimum.separation is not None:
        finite = optimum.separation.drawn_back(coef)
        # The separated margins are 30 or more, where Firth's fit leaves the least of them near 1.
        starts = [finite + (coef - finite) / 30, finite]
    if objective.dense is None:
        return [min(starts, key=lambda x: objective.evaluate(x).value)] if starts[1:] else starts
    return [rows.likelihood.start(rows.columns, optimum.problem.intercept), *starts]


def _best(
    objective: FirthLoss, first: Solution, starts: list[Floats], stopping: Stopping
) -> Solution:
    """The least minimum that a search finds. `first` is kept as it is unless that is lower."""
    planes = Planes(objective, np.empty((0, len(first.coef))))
    known = [planes.at(first.coef, first.history[-1])] if first.converged else []
    starts = starts if known else [first.coef, *starts]
    if not (minima := search(planes, np.empty(0), known, starts, patience_for(objective))):
        return first
    if not (known and minima[0] is known[0]):
        last = _descend(objective, minima[0].coef, stopping)
        first = replace(last, history=first.history + last.history[-1:])
    return FirthSolution(**vars(first), others=tuple(other.coef for other in minima[1:]))


def _descend(objective: FirthLoss, start: Floats, stopping: Stopping) -> Solution:
    rows, point = objective.loss.rows, objective.evaluate(start)
    if point.value == np.inf and _offset_range(rows) > 1:
        # Wide offsets can leave no information at the start. Half of them shows the way.
        halved = rows.with_likelihoods(lambda own: replace(own, offset=own.offset / 2))
        point = objective.evaluate(2 * _descend(FirthLoss(Loss(halved)), start / 2, stopping).coef)
    found = newton(objective, FactoredDirections(objective), point, stopping)
    if found.status is Status.STALLED:
        # The tolerance is relative to the value, in which loss and penalty can all but cancel.
        decrement = abs(objective.evaluate(found.coef).gradient @ found.step)
        is_still = objective.moves_less_than(1e-3, found.coef, found.coef + found.step)
        if is_still and decrement <= stopping.tol**2 * rows.total_weight:
            return replace(found, status=Status.CONVERGED)
    return found


def _sharpened(rows: Rows, stalled: Solution, stopping: Stopping) -> Solution:
    """Many separated rows leave all the weight in a thin slab, where the columns are collinear."""
    none = np.zeros(rows.columns)
    given = Reparametrisation(rows, none, np.arange(rows.columns))
    if (sharp := untangled(given, rows.curvatures(stalled.coef), none)) is given:
        return stalled
    start = np.linalg.solve(sharp.mixing().toarray(), rows.by_column(stalled.coef).T).T
    found = _descend(FirthLoss(Loss(sharp.rows)), start.ravel(), stopping)
    coef = sharp.to_given(rows.by_column(found.coef)).ravel()
    return replace(stalled, coef=coef, status=found.status)


def _offset_range(rows: Rows) -> float:
    if cast(ClassLikelihood, rows.likelihood).offset is None:
        return 0.0
    offsets = rows.partitions.map(lambda part: cast(Any, part.likelihood).offset)
    return float(np.ptp(offsets.each(lambda own: (own.min(), own.max()))))


def _obstacle(optimum: Optimum, loss: Loss) -> str | None:
    rows, columns, size = loss.rows.count, len(optimum.reparam.centre), loss.rows.size
    if columns > rows:
        return f"there are more columns ({columns:,}) than rows ({rows:,})"
    if size > _MOST_COEFFICIENTS or hessian_work(loss.rows) * loss.rows.entries > _MOST_WORK:
        return f"{rows:,} rows and {size:,} coefficients are too many for Firth's fit"
    return None
