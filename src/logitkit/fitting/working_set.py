"""Lasso fits on working sets, with warm starts along a path of C.

Each fit runs on the few columns that can matter. One pass over all the columns then
checks the KKT conditions, and any column that violates them joins the set, as in glmnet (Tibshirani
and others, JRSS B 2012). One set serves several values of C, and one pass checks all.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.compiled import Compiled
from logitkit.fitting.penalties import Penalty
from logitkit.kernels.calls import SingleColumns
from logitkit.objective.costs import LASSO_PASSES
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import threads
from logitkit.solvers.coordinate_descent import CoordinateDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.prox_newton import Preconditioner, ProximalDirections
from logitkit.solvers.solution import Solution, Status

# The fewest new columns that a working set has room for.
_LEAST_ROOM = 100
# One working set serves values of C up to this factor apart.
_REACH = 1.4
# So many fits fill the vector lanes of one pass.
_MOST_AT_ONCE = 8
# A column whose score is this near to its threshold joins the set ahead of need.
_NEAR = 0.7
# While one outside scores this far beyond it, a rough fit is enough to rank the columns.
_FAR = 1.2
_ROUGH_STEPS = 3
_MOST_ROUGH_ROUNDS = 12
# On fewer entries, two threads would only wait for the interpreter.
_LEAST_SHARED = 200_000
# So many entries stay in the processor's cache between sweeps.
_CACHED = 250_000
# The entries that may be copied for coordinate descent, 128 MB, unless X has over twice as many.
_MOST_SWEPT = 32_000_000

# The latest values of C, with their coefficients.
_Trail = list[tuple[float, Floats]]


def fit_working_sets(
    rows: Rows, penalty: Penalty, Cs: Floats, start: Floats, stopping: Stopping
) -> Iterator[Solution]:
    """The solution for each of the ascending `Cs`, each fit starting from those before."""
    check, coef = _KKTCheck(rows, penalty), start.copy()
    rows.by_column(coef)[:] = rows.by_column(coef).clip(penalty.lower, penalty.upper)
    columns: Integers = np.flatnonzero(check.in_use(coef))
    score = check.score(rows.select(columns), [coef[rows.places(columns)]])[0]
    outside, rounds = score.max(), 0
    history: list[float] = []
    trail: _Trail = []
    while len(Cs):
        batch = Cs[: np.searchsorted(Cs[:_MOST_AT_ONCE], Cs[0] * _REACH, side="right")]
        columns, has_room = check.choose_working_set(coef, score, batch)
        is_whole = len(columns) == len(score)
        rough = not has_room and outside * Cs[0] > _FAR and rounds < _MOST_ROUGH_ROUNDS
        steps = max(stopping.max_iter - len(history[1:]), 0)
        limits = replace(stopping, max_iter=min(_ROUGH_STEPS, steps) if rough else steps)
        subset = rows.select(columns)
        singles = _copy_for_sweeps(subset, rows)
        places = rows.places(columns)
        batch = batch[:1] if rough else batch
        recent = [] if history else [(C, earlier[places]) for C, earlier in trail]
        # Coordinate descent uses one core, so two threads share a large set.
        shares = singles is not None and len(batch) >= 4 and subset.entries >= _LEAST_SHARED
        own = penalty.select(columns)
        fit = partial(_fit_in_turn, subset, own, limits, singles, rough, coef[places], recent)
        fits = list(chain.from_iterable(threads.run(fit, np.array_split(batch, 1 + shares))))
        scores: Floats = np.zeros((len(fits), len(score)))
        if not is_whole:
            scores = check.score(subset, [solution.coef for solution in fits])
        is_outside = np.ones(len(score), dtype=bool)
        is_outside[columns] = False
        for C, solution, score in zip(batch, fits, scores, strict=True):
            coef = np.zeros(rows.size)
            coef[places] = solution.coef
            history += solution.history[1:] if history else solution.history
            outside, rounds = (score * is_outside).max(), rounds + 1
            status = solution.status if np.isfinite(outside) else Status.ILL_CONDITIONED
            if rough or (status is Status.CONVERGED and outside > 1 / C):
                if len(history) <= stopping.max_iter:
                    break
                status = Status.ITERATION_LIMIT
            yield Solution(coef, status, history, np.zeros(rows.size))
            Cs, history, rounds, trail = Cs[1:], [], 0, [*trail[-1:], (C, coef)]


class _KKTCheck:
    """The KKT conditions for leaving each column at zero."""

    def __init__(self, rows: Rows, penalty: Penalty) -> None:
        self.rows, self.penalty = rows, penalty
        self._always = (penalty.lasso == 0) | (penalty.lower > 0) | (penalty.upper < 0)
        weight = np.where(self._always, np.inf, penalty.lasso)
        self._may_rise, self._may_fall = (penalty.upper > 0) / weight, (penalty.lower < 0) / weight

    def score(self, subset: Rows, coefs: list[Floats]) -> Floats:
        """For each fit to `subset`, each column's downhill slope over its lasso weight.

        Zero is optimal for a column while this score is at most 1 / C.
        """

        def sums(whole: Blocks, own: Blocks) -> Floats:
            return whole.rmatvec(np.vstack([own.residuals(coef) for coef in coefs]))

        gradient = self.rows.total_with(subset.partitions, sums)
        gradient = gradient.reshape(len(coefs), -1, self.rows.columns)
        rise, fall = -gradient.min(axis=1) * self._may_rise, gradient.max(axis=1) * self._may_fall
        return np.asarray(np.maximum(rise, fall))

    def in_use(self, coef: Floats) -> Flags:
        in_use: Flags = self._always | self.rows.by_column(coef).any(axis=0)
        in_use[0] = True
        return in_use

    def choose_working_set(self, coef: Floats, score: Floats, Cs: Floats) -> tuple[Integers, bool]:
        """The columns in use and the likeliest to join, and whether all likely ones had room."""
        kept, rows = self.in_use(coef), self.rows.count
        # An active set with nearly as many columns as rows gives poor Newton steps.
        room = max(min(max(2 * int(kept.sum()), rows // 10), rows // 4), _LEAST_ROOM)
        if _can_sweep(self.rows):
            # A column at zero costs sweeps little, and a check of all the columns costs much.
            room = max(room, min(rows // 2, len(score) // 10))
        if kept.sum() + room >= len(score):
            return np.arange(len(score)), True
        strongest = np.argpartition(np.where(kept, 0.0, -score), room)[:room]
        is_near = score[strongest] * Cs[-1] > _NEAR
        kept[strongest[is_near]] = True
        return np.flatnonzero(kept), not is_near.all()


def _can_sweep(rows: Rows) -> bool:
    """Whether coordinate descent can fit these: dense, binary, in memory and with an intercept."""
    if not (rows.partitions.in_memory and isinstance(rows.likelihood, Binary)):
        return False
    design = rows.partitions.whole().design
    return isinstance(design, Compiled) and design.intercept and design.features.indexed is None


def _copy_for_sweeps(subset: Rows, whole: Rows) -> SingleColumns | None:
    """The working set as coordinate descent reads it, if that is the better method."""
    # On a long and narrow set, a Hessian costs less than the sweeps.
    is_narrow = 20 * subset.columns <= subset.count and subset.entries > _CACHED
    is_too_large = subset.entries > max(_MOST_SWEPT, whole.entries / 2)
    if is_narrow or is_too_large or not _can_sweep(subset):
        return None
    return cast(Compiled, subset.partitions.whole().design).to_singles()


def _fit_in_turn(
    rows: Rows,
    penalty: Penalty,
    stopping: Stopping,
    singles: SingleColumns | None,
    rough: bool,
    coef: Floats,
    trail: _Trail,
    Cs: Floats,
) -> list[Solution]:
    """Fit one working set at each C, starting from the fits before. `rough` fits stop early."""
    preconditioner = Preconditioner(expected_passes=0 if rough else LASSO_PASSES * len(Cs))
    stopping = stopping.for_iterative_steps(rows.size, rows.entries)
    trail, solutions = list(trail), []
    for C in Cs:
        loss = penalty.nonsmooth_loss(rows, C)
        lasso = loss.lasso
        assert lasso is not None
        if len(trail) > 1:
            coef = _extrapolate(trail, C).clip(*lasso.linear_range(coef, np.zeros_like(coef)))
        proximal = ProximalDirections(loss, lasso, preconditioner, rough)
        if singles is not None:
            directions = CoordinateDirections(loss, lasso, singles, None if rough else proximal)
            solution = newton(loss, directions, coef, stopping)
            singles = None if directions.has_crawled else singles
        else:
            solution = newton(loss, proximal, coef, stopping)
        # A step that ends on a bound may pass it by a rounding.
        coef = solution.coef.clip(lasso.lower, lasso.upper)
        trail.append((C, coef))
        solutions.append(replace(solution, coef=coef))
    return solutions


def _extrapolate(trail: _Trail, C: float) -> Floats:
    (first_C, first), (last_C, last) = trail[-2:]
    ahead = np.log(C / last_C) / np.log(last_C / first_C)
    return last + (last - first) * (float(ahead) if 0 < ahead < 2 else 0.0)
