"""The fit of a model with random intercepts, which starts from the fit without them.

That fit has found any aliased columns and any separation, which are the same in both. Newton's
method then runs with a fixed number of points for each group. Where it stops the points are counted
again, until the log-likelihood has settled at the optimum.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.subspace import Restricted
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.likelihoods.random_intercepts import SETTLED, RandomIntercepts
from logitkit.objective.loss import Loss
from logitkit.objective.rows import Block, Rows
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Solution, Status

# Beyond this standard deviation the outcome is all but fixed within a group.
LARGEST_SD = 50.0
# Far from the optimum a rough integral serves, and few steps are taken before it is checked.
_ROUGH, _ROUGH_STOPPING = 1e-5, Stopping(tol=1e-3, max_iter=6)
# Points that were counted at one place serve wherever no log odds, nor sd, differ by more.
_SAME_POINTS = 0.2
# A log-likelihood that changes by less than `_FLAT` from zero to `_FAR_SD` is searched from both.
_FLAT, _FAR_SD = 10.0, 6.0
_FIRST_SDS = np.geomspace(0.05, 3, 25)


def settle(loss: Loss, coef: Floats, error: float = SETTLED) -> Loss:
    """The same loss, with as many points for each group as it needs at `coef`."""
    whole = loss.rows.partitions.whole()

    def count(block: Block) -> np.ndarray:
        return cast(RandomIntercepts, block.likelihood).count_points(block.design, coef, error)

    likelihood = replace(
        cast(RandomIntercepts, whole.likelihood), points=np.concatenate(whole.each(count))
    )
    return Loss(Rows.of(whole.design, likelihood), pinned=loss.pinned)


def add_random_intercepts(fixed: Optimum, problem: Problem) -> Optimum:
    """The optimum of `problem`, given that of its rows with no random intercept."""
    whole, separation = fixed.loss.rows.partitions.whole(), fixed.separation
    likelihood = replace(cast(RandomIntercepts, problem.likelihood), offset=whole.likelihood.offset)
    loss = Loss(Rows.of(whole.design, likelihood), pinned=fixed.loss.pinned)
    coef = (
        fixed.solution.coef if separation is None else separation.finite_part(fixed.solution.coef)
    )
    sd = _guess_sd(fixed.loss.rows, likelihood, coef)
    boundary, stopping = fixed.loss.expansion.slope(coef)[0], fixed.settings.stopping()
    loss, solution = descend(loss, carry_to(sd, np.append(coef, 0.0)), stopping)
    # Data that say little about sd, as with a few events, can have a second maximum further out.
    if boundary - solution.history[-1] < _FLAT:
        far = carry_to(_FAR_SD, np.append(coef, 0.0))
        if settle(loss, far, 0.1).evaluate(far).value < boundary + _FLAT:
            again = descend(loss, far, stopping)
            if again[1].history[-1] < solution.history[-1] - 1e-7:
                loss, solution = again
    is_no_better = solution.history[-1] > boundary * (1 - 1e-13) - 1e-9
    if is_no_better and solution.status is not Status.DIVERGING:
        solution = replace(fixed.solution, coef=np.append(coef, 0.0))
        loss = settle(loss, solution.coef)
    coef, sd = solution.coef[:-1], abs(solution.coef[-1])
    if separation is not None:
        # The limit must hold however far out a group's intercept lies.
        coef = separation.towards_limit(fixed.reparam.rows, coef, margin=30 + 10 * sd + sd**2 / 2)
        separation = replace(separation, directions=np.pad(separation.directions, ((0, 1), (0, 0))))
    solution = replace(solution, coef=np.append(coef, sd))
    return replace(
        fixed,
        problem=problem,
        loss=loss,
        solution=solution,
        separation=separation,
        boundary=boundary,
    )


def _guess_sd(rows: Rows, groups: RandomIntercepts, coef: Floats) -> float:
    """The best of some values under a quadratic model of each group's log-likelihood.

    Zero is always a stationary point, so where that looks best the search starts from one instead.
    """
    whole, firsts = rows.partitions.whole(), groups.starts[:-1]
    score = np.add.reduceat(whole.residuals(coef)[0], firsts)
    information = np.add.reduceat(
        cast(Binary, whole.likelihood).row_curvature(whole.design, coef), firsts
    )
    ratios = (1 + sd**2 * information for sd in _FIRST_SDS)
    gains = [
        np.sum((sd * score) ** 2 / own - np.log(own))
        for sd, own in zip(_FIRST_SDS, ratios, strict=True)
    ]
    return float(_FIRST_SDS[np.argmax(gains)]) if max(gains) > 0 else 1.0


def carry_to(sd: float, coef: Floats) -> Floats:
    """Parameters with another `sd`, and about the same probabilities for a new group.

    Averaging over the intercepts flattens the log odds by the root of 1 + 0.346 sd² (Zeger, Liang
    and Albert, Biometrics 1988).
    """
    return np.append(coef[:-1] * math.sqrt((1 + 0.346 * sd**2) / (1 + 0.346 * coef[-1] ** 2)), sd)


def descend(
    loss: Loss, coef: Floats, stopping: Stopping, holds_sd: bool = False
) -> tuple[Loss, Solution]:
    """Minimise from `coef`, and count the points again every few steps and near the end."""
    history: list[float] = []
    is_near, axes = holds_sd, np.eye(len(coef))[:, : len(coef) - holds_sd]
    while True:
        loss = settle(loss, coef, SETTLED if is_near else _ROUGH)
        plane = Restricted(loss, coef - axes @ (coef @ axes), axes)
        steps = min(_ROUGH_STOPPING.max_iter, stopping.max_iter - max(len(history) - 1, 0))
        limits = replace(stopping if is_near else _ROUGH_STOPPING, max_iter=steps)
        found = newton(plane, FactoredDirections(plane), coef @ axes, limits)
        history, start, coef = history[:-1] + found.history, coef, plane.place(found.coef)
        status, is_cut = found.status, found.status is Status.ITERATION_LIMIT
        if abs(coef[-1]) > LARGEST_SD:
            status = Status.DIVERGING
        elif is_cut or not (is_near and loss.moves_less_than(_SAME_POINTS, start, coef)):
            status, is_near = Status.ITERATION_LIMIT, is_near or not is_cut
            if len(history) <= stopping.max_iter:
                continue
        return loss, Solution(coef, status, history, axes @ found.step)
