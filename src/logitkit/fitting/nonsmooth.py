"""Non-smooth fits: those with a lasso or bounds.

A column is free if no penalty holds it. Only free columns are checked for aliasing and separation.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.outliers import HugeEntries, find_scaling, hints_at_huge_entries
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.problem import Problem
from logitkit.fitting.rank import drop_aliased
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.separation.detect import Separation, find_separation_among
from logitkit.fitting.settings import Settings
from logitkit.fitting.working_set import fit_working_sets
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.solvers.solution import Solution


def fit_nonsmooth(
    problem: Problem,
    settings: Settings,
    reparam: Reparametrisation,
    penalty: Penalty,
    Cs: Floats,
    given: Floats | None,
) -> Iterator[Optimum]:
    """The optimum at each of the ascending `Cs`, from the warm start `given` if there is one.

    Once a fit leads to huge entries, such as a fill value of 1e30, the rest scale them down.
    """

    def solve(
        own: Settings, scaled: Reparametrisation, start: Floats | None, is_finite: bool
    ) -> Optimum:
        optima = partial(_fit_each, problem, own, scaled, penalty, np.array([own.C]), start)
        # Stopping once the loss is level suits separation, but a huge entry levels it too.
        if is_finite or (first := next(optima())).separation is None:
            return next(optima(is_finite=True))
        return first

    plain = _fit_each(problem, settings, reparam, penalty, Cs, given)
    huge, unsearched = None, np.ones(reparam.rows.columns, dtype=bool)
    for C in Cs.tolist():
        if huge is None:
            optimum = next(plain)
            if hints_at_huge_entries(optimum):
                # A column that meets the KKT conditions at zero cannot have misled the fit.
                suspects = unsearched & (
                    optimum.coef.any(axis=0) | (not optimum.solution.converged)
                )
                unsearched &= ~suspects
                if suspects.any() and find_scaling(reparam.rows.select(np.flatnonzero(suspects))):
                    huge = HugeEntries.find(reparam, problem, penalty.is_free & ~penalty.is_bounded)
        yield optimum if huge is None else huge.fit(solve, replace(settings, C=C))


def _fit_each(
    problem: Problem,
    settings: Settings,
    reparam: Reparametrisation,
    penalty: Penalty,
    Cs: Floats,
    given: Floats | None,
    is_finite: bool = False,
) -> Iterator[Optimum]:
    """Fit at each C. `is_finite` says that the data are known not to be separated."""
    start, stopping = reparam.start(problem.intercept, given), settings.stopping()
    rows = reparam.rows
    if penalty.is_free.sum() > problem.intercept:
        problem.require_finite()
        stopping = stopping if is_finite else stopping.for_limit(rows.total_weight)
        # Bounds can make either of two equal columns necessary.
        droppable = penalty.is_free & ~penalty.is_bounded
        if droppable.sum() <= LARGEST_HESSIAN:
            reparam = drop_aliased(reparam, problem, droppable)
            start, penalty = start[rows.places(reparam.kept)], penalty.select(reparam.kept)
            rows = reparam.rows
    separations: dict[bytes, Separation | None] = {}
    is_open = (penalty.lower == -np.inf) | (penalty.upper == np.inf)
    may_diverge = np.flatnonzero(penalty.is_free & is_open & (not is_finite))
    solutions = fit_working_sets(rows, penalty, Cs, start, stopping)
    for C, solution in zip(Cs, solutions, strict=True):
        if not solution.converged:
            problem.require_finite()
        coef = rows.by_column(solution.coef)[:, may_diverge]
        is_inside = (penalty.lower[may_diverge] < coef) & (coef < penalty.upper[may_diverge])
        free = may_diverge[is_inside.any(axis=0)]
        if free.tobytes() not in separations:
            separations[free.tobytes()] = find_separation_among(rows, free, problem.intercept)
        own, loss = replace(settings, C=float(C)), penalty.nonsmooth_loss(rows, C)
        solution = _centre_classes(solution, penalty, reparam)
        yield Optimum(problem, own, reparam, loss, solution, separations[free.tobytes()])


def _centre_classes(solution: Solution, penalty: Penalty, reparam: Reparametrisation) -> Solution:
    """The multinomial optimum whose unconstrained coefficients sum to zero over the classes."""
    if not (rows := reparam.rows).likelihood.symmetric:
        return solution
    coef, may_shift = rows.by_column(solution.coef), penalty.is_free & ~penalty.is_bounded
    coef = coef - coef.mean(axis=0) * may_shift
    # The intercept of the user's columns is not that of the centred ones.
    coef[:, 0] -= reparam.to_given(coef)[:, 0].mean() * may_shift[0]
    return replace(solution, coef=coef.ravel())
