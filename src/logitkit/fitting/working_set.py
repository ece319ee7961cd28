"""Working sets: the few columns that can matter to a lasso.

Each fit runs on a copy of its working columns. One pass over all the columns then checks the
optimality conditions, and any column that breaks them joins the set. Along a path, one set serves
several values of C and one pass checks them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.warm_starts import Chains, Trail, working_rows
from logitkit.objective.rows import Blocks, Rows
from logitkit.solvers.newton import Stopping
from logitkit.solvers.solution import Solution, Status

# The fewest new columns that a working set has room for.
_LEAST_ROOM = 100
# One working set serves values of C up to this factor apart.
_REACH = 1.4
# So many fits fill the vector lanes of one pass.
_MOST_AT_ONCE = 8
# A column pulled this near to its threshold joins the set ahead of need.
_NEAR = 0.7
# While one outside is pulled this far beyond it, a rough fit is enough to rank the columns.
_FAR = 1.2
_ROUGH_STEPS = 3
_MOST_ROUGH_ROUNDS = 12


class Screen:
    def __init__(self, rows: Rows, penalty: Penalty) -> None:
        self.rows, self.penalty = rows, penalty
        self._always = (penalty.lasso == 0) | (penalty.lower > 0) | (penalty.upper < 0)
        weight = np.where(self._always, np.inf, penalty.lasso)
        self._may_rise, self._may_fall = (penalty.upper > 0) / weight, (penalty.lower < 0) / weight

    def pulls(self, part: Rows, coefs: list[Floats]) -> Floats:
        """For each fit to `part`, how hard the loss pulls each column, over its lasso's weight.

        Zero is optimal for a column while its pull is at most 1 / C.
        """

        def sums(whole: Blocks, own: Blocks) -> Floats:
            return whole.rmatvec(np.vstack([own.residuals(coef) for coef in coefs]))

        gradient = self.rows.total_with(part.partitions, sums).reshape(
            len(coefs), -1, len(self._always)
        )
        rise, fall = -gradient.min(axis=1) * self._may_rise, gradient.max(axis=1) * self._may_fall
        return np.asarray(np.maximum(rise, fall))

    def in_use(self, coef: Floats) -> Flags:
        in_use: Flags = self._always | self.rows.by_column(coef).any(axis=0)
        in_use[0] = True
        return in_use

    def working_set(self, coef: Floats, pull: Floats, Cs: Floats) -> tuple[Integers, bool]:
        """The columns in use and the likeliest to join them, and whether all that should do fit."""
        kept, rows = self.in_use(coef), self.rows.count
        # A face with nearly as many columns as rows gives poor Newton steps.
        room = max(min(max(2 * int(kept.sum()), rows // 10), rows // 4), _LEAST_ROOM)
        if kept.sum() + room >= len(pull):
            return np.arange(len(pull)), True
        strongest = np.argpartition(np.where(kept, 0.0, -pull), room)[:room]
        is_near = pull[strongest] * Cs[-1] > _NEAR
        kept[strongest[is_near]] = True
        return np.flatnonzero(kept), not is_near.all()


def screened_fits(
    rows: Rows, penalty: Penalty, Cs: Floats, start: Floats, stopping: Stopping, intercept: bool
) -> Iterator[Solution]:
    """The solution for each of the ascending `Cs`, each fit starting from those before."""
    screen, coef = Screen(rows, penalty), start.copy()
    rows.by_column(coef)[:] = rows.by_column(coef).clip(penalty.lower, penalty.upper)
    columns: Integers = np.flatnonzero(screen.in_use(coef))
    pull = screen.pulls(rows.select(columns), [coef[rows.places(columns)]])[0]
    outside, rounds = pull.max(), 0
    history: list[float] = []
    trail: Trail = []
    while len(Cs):
        batch = Cs[: np.searchsorted(Cs[:_MOST_AT_ONCE], Cs[0] * _REACH, side="right")]
        columns, has_room = screen.working_set(coef, pull, batch)
        is_whole = len(columns) == len(pull)
        rough = not has_room and outside * Cs[0] > _FAR and rounds < _MOST_ROUGH_ROUNDS
        steps = max(stopping.max_iter - len(history[1:]), 0)
        limits = replace(stopping, max_iter=min(_ROUGH_STEPS, steps) if rough else steps)
        part, sweeps = working_rows(rows, columns, intercept)
        places = rows.places(columns)
        batch = batch[:1] if rough else batch
        recent = [] if history else [(C, earlier[places]) for C, earlier in trail]
        chains = Chains(part, sweeps, penalty.select(columns), limits, rough)
        fits = chains.fits(batch, coef[places], recent)
        pulls: Floats = np.zeros((len(fits), len(pull)))
        if not is_whole:
            pulls = screen.pulls(part, [solution.coef for solution in fits])
        is_outside = np.ones(len(pull), dtype=bool)
        is_outside[columns] = False
        for C, solution, pull in zip(batch, fits, pulls, strict=True):
            coef = np.zeros(rows.size)
            coef[places] = solution.coef
            history += solution.history[1:] if history else solution.history
            outside, rounds = (pull * is_outside).max(), rounds + 1
            status = solution.status if np.isfinite(outside) else Status.ILL_CONDITIONED
            if rough or (status is Status.CONVERGED and outside > 1 / C):
                if len(history) <= stopping.max_iter:
                    break
                status = Status.ITERATION_LIMIT
            yield Solution(coef, status, history, np.zeros(rows.size))
            Cs, history, rounds, trail = Cs[1:], [], 0, [*trail[-1:], (C, coef)]
