"""The quickest way down a smooth loss: which Newton steps to take, and from where."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Ridge
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.newton_cg import ConjugateDirections
from logitkit.solvers.solution import Solution, Status

# The most coefficients whose Hessian is ever formed: 200 MB, and a second or so to factorise.
LARGEST_HESSIAN = 5000
# The condition number that leaves a solve, and so a standard error, seven digits.
ACCURATE_CONDITION = 1e9
# In place of two Hessians, conjugate gradients usually take about this many passes.
_USUAL_PASSES = 60
_SAMPLE_STOPPING = Stopping(tol=2e-3, max_iter=40, condition_limit=ACCURATE_CONDITION)


def descend(loss: Loss, start: Floats, stopping: Stopping, warm: bool = False) -> Solution:
    """Minimise the loss. Unless `start` is `warm`, a fit to a sample may take its place."""
    iterative = stopping.for_iterative_steps(loss.rows.size, loss.rows.entries)
    if loss.rows.size > LARGEST_HESSIAN:
        return newton(loss, ConjugateDirections(loss), start, iterative)
    factor = None
    # A sample's own fit may start from a smaller sample, and needs fewer digits.
    is_pilot = stopping is _SAMPLE_STOPPING
    if not warm and (sample := _sample(loss, is_pilot)) is not None:
        guess, factor = _pilot(sample, start)
        # Outside memory a sample is too small for rare levels, whose wild guesses cost many passes.
        start = guess if factor is not None or is_pilot or loss.rows.partitions.in_memory else start
        if factor is not None and not is_pilot and loss.expansion.takes_hessian_freely:
            loss = loss.unfused()
            point, factor = _refined(loss, start, factor)
            return newton(loss, FactoredDirections(loss, factor), point, stopping)
        factor = None if loss.expansion.is_fused else factor
    elif not warm and isinstance(loss.rows.likelihood, Binary) and loss.hessian_cost < 10:
        return newton(loss, FactoredDirections(loss), _discriminant(loss, start), stopping)
    # Without a ridge only a Hessian can show the rank, so it is formed at any cost.
    if factor is None and loss.ridge is not None and 2 * loss.hessian_cost > _USUAL_PASSES:
        directions = ConjugateDirections(loss, budget=max(loss.hessian_cost, 2 * _USUAL_PASSES))
        attempt = newton(loss, directions, start, replace(iterative, condition_limit=1.0))
        if attempt.status in (Status.CONVERGED, Status.ITERATION_LIMIT):
            return attempt
        start = attempt.coef
    return newton(loss, FactoredDirections(loss, factor), start, stopping)


def _refined(loss: Loss, start: Floats, factor: Cholesky) -> tuple[Point, Cholesky]:
    """One step by a sample's factor, and the Hessian of all rows there, which saves passes."""
    first = loss.evaluate(start)
    second, hessian = loss.expand(start - factor.solve(first.gradient))
    if not (second.value < first.value and np.isfinite(hessian).all()):
        return first, factor
    # Far more curvature than the sample's may be one outlier's, which would feign convergence.
    root, exact = factor.inverse_root(), Cholesky(hessian)
    is_alike = np.linalg.eigvalsh(root.T @ hessian @ root)[-1] < 4
    return second, exact if is_alike and exact.condition < ACCURATE_CONDITION else factor


def _discriminant(loss: Loss, start: Floats) -> Point:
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


def _sample(loss: Loss, is_pilot: bool) -> Loss | None:
    """The loss of enough rows to give the Hessian to within some tenths, if that saves work."""
    rows = loss.rows
    least = max(12 * rows.size, 2000)
    wanted = max(rows.count // 20, least, (15 if is_pilot else 60) * rows.size)
    size = min(wanted, rows.count // 4, rows.largest_sample)
    if size < least or (sample := rows.sample(size)) is None:
        return None
    sampled = Loss(sample, loss.ridge, loss.pinned)
    # With thousands of sparse columns, its factor alone would outlast conjugate gradients.
    passes = sampled.hessian_cost * sample.count / rows.count
    is_slower = loss.ridge is not None and rows.partitions.in_memory and passes > 2 * _USUAL_PASSES
    return None if is_slower else sampled


def _pilot(sample: Loss, start: Floats) -> tuple[Floats, Cholesky | None]:
    """A start, and a Hessian if the sample has a finite optimum and full rank.

    Then so has the whole, and no full Hessian need ever be formed.
    """
    solution = descend(sample, start, _SAMPLE_STOPPING)
    if solution.converged:
        factor = Cholesky(sample.hessian(solution.coef))
        return solution.coef, factor if factor.condition < ACCURATE_CONDITION else None
    if sample.ridge is not None:
        return start, None
    # A rare column is empty or separated in the sample: hold it back with a slight ridge.
    curvature = sample.curvature(start).diagonal()[: sample.rows.columns]
    steadied = Loss(sample.rows, Ridge(np.where(curvature > 0, 3e-3 * curvature, 1.0)))
    solution = descend(steadied, start, _SAMPLE_STOPPING)
    return solution.coef if solution.converged else start, None
