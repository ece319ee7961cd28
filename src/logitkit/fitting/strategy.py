"""The choice of start and step for Newton's method on a smooth loss.

A large fit begins with a pilot fit to a sample of its rows. `choose_strategy` then picks the method
from the data's shape and what the pilot found, and `minimise` carries it out.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, cast

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import (
    CG_PASSES,
    DISCRIMINANT_HESSIAN,
    LARGEST_HESSIAN,
    ROUGH_GRAM_COLUMNS,
)
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Ridge
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.newton_cg import ConjugateDirections
from logitkit.solvers.row_space import fit_in_row_space, suits_row_space
from logitkit.solvers.solution import Solution, Status

# The condition number that leaves a solve, and so a standard error, seven digits.
ACCURATE_CONDITION = 1e9
# The one that leaves a factor in single precision two, which is enough to steer by.
_SINGLE_CONDITION = 1e5
_PILOT_STOPPING = Stopping(tol=2e-3, max_iter=40, condition_limit=ACCURATE_CONDITION)


class Workload(NamedTuple):
    """The facts about a smooth loss on which the choice of method depends."""

    coefficients: int
    hessian_cost: float  # in passes
    has_ridge: bool = False
    is_binary: bool = False
    in_memory: bool = True
    is_fused: bool = False  # every pass gives the Hessian too
    has_free_hessian: bool = False  # a pass can give it for little more
    is_warm: bool = False  # the caller has a warm start
    is_pilot: bool = False  # these rows are themselves a sample
    suits_row_space: bool = False  # many classes on far more sparse columns than rows


class Strategy(NamedTuple):
    """Where Newton's method starts, and how it solves for its steps."""

    # "refined pilot" is one step on from the pilot's optimum, with the Hessian of all rows there.
    start: Literal["given", "discriminant", "pilot", "refined pilot", "row space"]
    # "pilot's factor" is "cholesky" with a first factor that costs no pass.
    steps: Literal["cholesky", "pilot's factor", "cg", "cg, then cholesky"]


def choose_strategy(work: Workload, pilot: Literal["none", "start", "factor"]) -> Strategy:
    """Choose the method, given what a pilot fit found: nothing, a start, or a sound factor too."""
    if work.coefficients > LARGEST_HESSIAN:
        return Strategy("row space" if work.suits_row_space else "given", "cg")
    if pilot == "factor" and work.has_free_hessian and not work.is_pilot:
        return Strategy("refined pilot", "pilot's factor")
    if pilot == "factor" and not work.is_fused:
        return Strategy("pilot", "pilot's factor")
    is_cold = pilot == "none" and not work.is_warm
    if is_cold and work.is_binary and work.hessian_cost < DISCRIMINANT_HESSIAN:
        return Strategy("discriminant", "cholesky")
    # Outside memory a sample is too small for rare levels, whose wild guesses cost many passes.
    is_trusted = pilot == "factor" or (pilot == "start" and (work.in_memory or work.is_pilot))
    # Without a ridge only a Hessian can show the rank, so it is formed at any cost.
    tries_cg = work.has_ridge and 2 * work.hessian_cost > CG_PASSES
    return Strategy(
        "pilot" if is_trusted else "given", "cg, then cholesky" if tries_cg else "cholesky"
    )


def minimise(loss: Loss, start: Floats, stopping: Stopping, warm: bool = False) -> Solution:
    """Minimise a smooth loss. Unless `start` is `warm`, a better start may take its place."""
    return _descend(loss, start, stopping, warm, is_pilot=False)[0]


def _descend(
    loss: Loss, start: Floats, stopping: Stopping, warm: bool, is_pilot: bool
) -> tuple[Solution, Cholesky | None]:
    """`minimise`, with the factor of the last Hessian that was formed from these rows."""
    rows = loss.rows
    work = Workload(
        rows.size,
        loss.hessian_cost,
        has_ridge=loss.ridge is not None,
        is_binary=isinstance(rows.likelihood, Binary),
        in_memory=rows.partitions.in_memory,
        is_fused=loss.expansion.is_fused,
        has_free_hessian=loss.expansion.has_free_hessian,
        is_warm=warm,
        is_pilot=is_pilot,
        suits_row_space=suits_row_space(loss),
    )
    sample = _draw_sample(loss, work)
    guess, factor = (start, None) if sample is None else _fit_pilot(sample, start)
    strategy = choose_strategy(work, "factor" if factor else "start" if sample else "none")

    point: Floats | Point = start if strategy.start == "given" else guess
    if strategy.start == "discriminant":
        point = _start_from_discriminant(loss, start)
    elif strategy.start == "row space" and (found := fit_in_row_space(loss, stopping)):
        if found.converged:
            return found, None
        point = min(map(loss.evaluate, (start, found.coef)), key=lambda own: own.value)
    elif strategy.start == "refined pilot":
        loss = loss.without_fusion()
        point, factor = _refine_pilot(loss, guess, cast(Cholesky, factor))

    if strategy.steps in ("cg", "cg, then cholesky"):
        budget, limits = np.inf, stopping.for_iterative_steps(rows.size, rows.entries)
        if strategy.steps != "cg":
            budget = max(loss.hessian_cost, 2 * CG_PASSES)
            limits = replace(limits, condition_limit=1.0)
        attempt = newton(loss, ConjugateDirections(loss, budget), point, limits)
        if strategy.steps == "cg" or attempt.status in (Status.CONVERGED, Status.ITERATION_LIMIT):
            return attempt, None
        point = attempt.coef
    directions = FactoredDirections(loss, factor if strategy.steps == "pilot's factor" else None)
    return newton(loss, directions, point, stopping), directions.own_factor


def _refine_pilot(loss: Loss, start: Floats, factor: Cholesky) -> tuple[Point, Cholesky]:
    """One step by a sample's factor, and the Hessian of all rows there, which saves passes."""
    first = loss.evaluate(start)
    second, hessian = loss.expand(start - factor.solve(first.gradient))
    if not (second.value < first.value and np.isfinite(hessian).all()):
        return first, factor
    # Far more curvature than the sample's may be one outlier's, which would feign convergence.
    root, exact = factor.inverse_root(), Cholesky(hessian)
    is_alike = np.linalg.eigvalsh(root.T @ hessian @ root)[-1] < 4
    return second, exact if is_alike and exact.condition < ACCURATE_CONDITION else factor


def _start_from_discriminant(loss: Loss, start: Floats) -> Point:
    """Fisher's linear discriminant, if it is a better start; it usually saves two steps.

    Newton's first step from the null model has the same direction, but is too short.
    """
    null, total = loss.evaluate(start), loss.rows.total_weight
    if start[1:].any() or not abs(null.gradient[0]) < 1e-9 * total:
        return null
    factor = Cholesky(loss.hessian(start))
    step, events = factor.solve(-null.gradient), float(special.expit(start[0]))
    explained = min(-float(null.gradient @ step) / total, 0.8)
    if not (factor.is_sound and 0 < events < 1):
        return null
    coef = start + step / (1 - explained)
    coef[0] += (events - 0.5) * explained / (1 - explained) / (events * (1 - events))
    point = loss.evaluate(coef)
    return point if point.value < null.value else null


def _draw_sample(loss: Loss, work: Workload) -> Loss | None:
    """The loss of enough rows to give the Hessian to within some tenths, if that saves work."""
    if work.is_warm or work.coefficients > LARGEST_HESSIAN:
        return None
    rows, least = loss.rows, max(12 * work.coefficients, 2000)
    # A pilot's own sample can be smaller, as a pilot needs few digits.
    wanted = max(rows.count // 20, least, (15 if work.is_pilot else 60) * rows.size)
    size = min(wanted, rows.count // 4, rows.largest_sample)
    if size < least or (sample := rows.sample(size)) is None:
        return None
    sampled = Loss(sample, loss.ridge, loss.pinned)
    # With thousands of sparse columns, its factor alone would outlast conjugate gradients.
    passes = sampled.hessian_cost * sample.count / rows.count
    return None if work.has_ridge and work.in_memory and passes > 2 * CG_PASSES else sampled


def _fit_pilot(sample: Loss, start: Floats) -> tuple[Floats, Cholesky | None]:
    """Fit the sample for a start, and for a Cholesky factor if it has full rank and a finite
    optimum. Then so has the whole, and no full Hessian need ever be formed.
    """
    rows, attempts = sample.rows, [(sample, ACCURATE_CONDITION)]
    if rows.row_entries >= ROUGH_GRAM_COLUMNS and 2 * rows.row_entries > rows.columns:
        rough = rows.with_designs(lambda design: design.with_rough_gram())
        attempts.insert(0, (Loss(rough, sample.ridge, sample.pinned), _SINGLE_CONDITION))
    for loss, limit in attempts:
        stopping = replace(_PILOT_STOPPING, condition_limit=limit)
        solution, factor = _descend(loss, start, stopping, warm=False, is_pilot=True)
        if solution.converged:
            factor = factor or Cholesky(loss.hessian(solution.coef))
            if factor.condition < limit:
                return solution.coef, factor
        elif solution.status is not Status.ILL_CONDITIONED:
            break
    if solution.converged:
        return solution.coef, None
    if sample.ridge is not None:
        return start, None
    # A rare column is empty or separated in the sample: hold it back with a slight ridge.
    curvature = sample.curvature(start).diagonal()[: sample.rows.columns]
    steadied = Loss(sample.rows, Ridge(np.where(curvature > 0, 3e-3 * curvature, 1.0)))
    solution, _ = _descend(steadied, start, _PILOT_STOPPING, warm=False, is_pilot=True)
    return solution.coef if solution.converged else start, None
