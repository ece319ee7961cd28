"""Working sets: the few columns that can matter to a lasso.

Each fit runs on a copy of its working columns. One pass over all the columns then checks the
optimality conditions, and any column that breaks them joins the set. Along a path, one set serves
several values of C and one pass checks them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.fitting.penalties import Penalty
from logitkit.objective.blocks import Blocks
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.preconditioner import Preconditioner
from logitkit.solvers.proximal import ProximalDirections
from logitkit.solvers.solution import Solution, Status

_LEAST_ROOM = 100
# One working set serves values of C up to this factor apart.
_REACH = 1.4
# Enough to rank the columns that are still outside.
_ROUGH_STEPS = 3
FAR = 1.25
EXP = 30
GROW = 1.0
NEAR = 0.9


def screened_fits(
    rows: Blocks, penalty: Penalty, Cs: Floats, start: Floats, stopping: Stopping
) -> Iterator[Solution]:
    """The solution for each of the ascending `Cs`, each fit starting from those before."""
    screen = Screen(rows, penalty)
    coef = start.copy()
    rows.by_column(coef)[:] = rows.by_column(coef).clip(penalty.lower, penalty.upper)
    pull = screen.pulls(rows, [coef])[0]
    history: list[float] = []
    trail: list[tuple[float, Floats]] = []
    while len(Cs):
        batch = Cs[: np.searchsorted(Cs, Cs[0] * _REACH, side="right")]
        columns, is_far = screen.working_set(coef, pull, batch)
        # Rough fits carry no promise of progress, so only so many are tried.
        is_far = is_far and len(history) < 15 * _ROUGH_STEPS
        steps_left = max(stopping.max_iter - len(history[1:]), 0)
        limits = replace(stopping, max_iter=min(_ROUGH_STEPS, steps_left) if is_far else steps_left)
        batch = batch[:1] if is_far else batch
        is_whole = len(columns) == rows.design.columns
        part = rows if is_whole else Blocks(rows.design.select(columns), rows.likelihood)
        places = rows.places(columns)
        recent = [] if history else [(C, earlier[places]) for C, earlier in trail]
        fits = list(
            _fits(part, penalty.select(columns), batch, coef[places], recent, limits, is_far)
        )
        pulls = np.zeros((len(fits), len(pull)))
        if not is_whole:
            pulls = screen.pulls(part, [solution.coef for solution in fits])
        for C, solution, pull in zip(batch, fits, pulls, strict=True):
            coef = np.zeros(rows.size)
            coef[places] = solution.coef
            history += solution.history[1:] or solution.history if history else solution.history
            outside = np.delete(pull, columns).max(initial=0.0)
            if np.isnan(outside):
                solution = replace(solution, status=Status.ILL_CONDITIONED)
            elif len(history) <= stopping.max_iter and (is_far or outside > 1 / C):
                break
            yield Solution(coef, solution.status, history, np.zeros(rows.size))
            Cs, history, trail = Cs[1:], [], [*trail[-1:], (C, coef)]


def _fits(
    rows: Blocks,
    penalty: Penalty,
    Cs: Floats,
    coef: Floats,
    trail: list[tuple[float, Floats]],
    stopping: Stopping,
    rough: bool,
) -> Iterator[Solution]:
    preconditioner = Preconditioner(expected_passes=0 if rough else EXP * len(Cs))
    for C in Cs:
        loss = penalty.cornered_loss(rows, C)
        assert loss.lasso is not None
        if len(trail) > 1:
            coef = _extrapolated(trail, C).clip(*loss.lasso.cell(coef, np.zeros_like(coef)))
        directions = ProximalDirections(loss, loss.lasso, preconditioner, rough)
        solution = newton(loss, directions, coef, stopping)
        # A step that ends on a bound may pass it by a rounding.
        coef = solution.coef.clip(loss.lasso.lower, loss.lasso.upper)
        trail.append((C, coef))
        yield replace(solution, coef=coef)


def _extrapolated(trail: list[tuple[float, Floats]], C: float) -> Floats:
    (first_C, first), (last_C, last) = trail[-2:]
    ahead = np.log(C / last_C) / np.log(last_C / first_C)
    return last + (last - first) * (float(ahead) if 0 < ahead < 2 else 0.0)


class Screen:
    def __init__(self, rows: Blocks, penalty: Penalty) -> None:
        self.rows, self.penalty = rows, penalty
        self.always = (penalty.lasso == 0) | (penalty.lower > 0) | (penalty.upper < 0)
        self._may_rise = (penalty.upper > 0) / np.where(self.always, np.inf, penalty.lasso)
        self._may_fall = (penalty.lower < 0) / np.where(self.always, np.inf, penalty.lasso)

    def pulls(self, part: Blocks, coefs: list[Floats]) -> Floats:
        """For each fit to `part`, how hard the loss pulls each column, over its lasso's weight.

        Zero is optimal for a column while its pull is at most 1 / C.
        """
        residuals = np.vstack([part.residuals(coef) for coef in coefs])
        gradient = self.rows.sums(residuals).reshape(len(coefs), -1, len(self.always))
        rise, fall = -gradient.min(axis=1) * self._may_rise, gradient.max(axis=1) * self._may_fall
        return np.maximum(rise, fall)

    def working_set(self, coef: Floats, pull: Floats, Cs: Floats) -> tuple[Integers, bool]:
        """The columns to fit for these `Cs`, and whether there was no room for some that should."""
        kept = self.always | self.rows.by_column(coef).any(axis=0)
        # With no more rows than a face has columns, its Newton step says little.
        capacity = self.rows.design.rows * self.rows.likelihood.predictors
        room = max(min(max(int(GROW * kept.sum()), capacity // 10), capacity // 4), _LEAST_ROOM)
        if kept.sum() + room >= len(pull):
            return np.arange(len(pull)), False
        pull = np.where(kept, 0.0, pull)
        strongest = np.argpartition(-pull, room)[:room]
        kept[strongest[pull[strongest] * Cs[-1] > NEAR]] = True
        kept[strongest[0]] = True
        return np.flatnonzero(kept), bool(pull.max() * Cs[0] > FAR)
