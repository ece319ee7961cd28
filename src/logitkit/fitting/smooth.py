"""Smooth fits: those with no penalty or a ridge.

Most data need one run of Newton's method, whose convergence also proves that the columns have
full rank and the maximum is finite. Only when that run gives up is the cause looked for: first in
the columns, then in separation.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting import rank
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.outliers import HugeEntries, hints_at_huge_entries
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.separation.detect import (
    USABLE_CONDITION,
    find_separation,
    find_separation_among,
)
from logitkit.fitting.settings import Settings
from logitkit.fitting.strategy import ACCURATE_CONDITION, minimise
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.loss import Loss
from logitkit.objective.penalties import Ridge
from logitkit.solvers.solution import Status

_FINAL = (Status.CONVERGED, Status.ITERATION_LIMIT)
# Steps from such a Hessian are short for want of digits, not for being near the optimum.
_HOPELESS_CONDITION = 1e15


def fit_smooth(
    problem: Problem,
    settings: Settings,
    centred: Reparametrisation,
    penalty: Penalty,
    start: Floats | None,
) -> Optimum:
    stages = _SmoothFit(problem, settings, penalty.ridge / settings.C)
    best = stages.attempt(centred, ACCURATE_CONDITION, start)
    is_final = stages.is_final(best)
    if not is_final:
        problem.require_finite()
    if hints_at_huge_entries(best) and (
        huge := HugeEntries.find(centred, problem, stages.strength == 0)
    ):
        scaled = huge.fit(stages.solve, settings)
        # Firth's penalty depends on the real size of every row.
        if not (scaled.needs_firth or (is_final and _is_better(best, scaled))):
            return scaled
    return best if is_final else stages.recover(best, start is not None)


def _is_better(plain: Optimum, scaled: Optimum) -> bool:
    """Whether the fit to the rows as given went lower: scaling them leaves an error of its own."""
    one, other = (own.loss.evaluate(own.solution.coef).value for own in (plain, scaled))
    return plain.solution.converged and one < other


@dataclass(frozen=True)
class _SmoothFit:
    """The stages of a smooth fit: `attempt`, and if that gives up, `recover`."""

    problem: Problem
    settings: Settings
    strength: Floats  # of the ridge on each column
    is_finite: bool = False  # whether the data are known not to be separated

    def attempt(
        self, reparam: Reparametrisation, condition_limit: float | None, given: Floats | None = None
    ) -> Optimum:
        ridge = Ridge(self.strength, reparam.mix) if self.strength.any() else None
        loss, stopping = Loss(reparam.rows, ridge), self.settings.stopping(condition_limit)
        start = reparam.start(self.problem.intercept, given)
        solution = minimise(loss, start, stopping, warm=given is not None)
        return Optimum(self.problem, self.settings, reparam, loss, solution)

    def solve(
        self, settings: Settings, centred: Reparametrisation, start: Floats | None, is_finite: bool
    ) -> Optimum:
        stages = replace(self, settings=settings, is_finite=is_finite)
        best = stages.attempt(centred, ACCURATE_CONDITION, start)
        return best if stages.is_final(best) else stages.recover(best, start is not None)

    def is_final(self, best: Optimum) -> bool:
        if best.solution.status not in _FINAL:
            return False
        # A free column may vary only in its last digits, which centring brings out.
        is_large = np.abs(best.coef * best.reparam.centre) > 1e10
        return not np.count_nonzero(is_large & (self.strength == 0))

    def recover(self, best: Optimum, was_warm: bool) -> Optimum:
        """The optimum, after a first attempt that gave up."""
        centred = best.reparam
        if best.loss.rows.size > LARGEST_HESSIAN:
            return self.resume(self.check_separation(best)) if self.settings.penalised else best
        if (
            not best.solution.converged
            and (cleared := self.start_without_outliers(centred)) is not None
        ):
            return cleared
        if best.solution.status is not Status.DIVERGING or was_warm:
            best = self.attempt(self.repair(centred), USABLE_CONDITION)
        if best.solution.status not in _FINAL:
            best = self.resume(self.check_separation(best))
        return self.recondition(best)

    def start_without_outliers(self, centred: Reparametrisation) -> Optimum | None:
        """The optimum, if it is near that of the ordinary rows and far outliers agree with it.

        From any other start they swamp the Hessian until their probabilities have run out.
        """
        if not isinstance(self.problem.likelihood, ClassLikelihood):
            return None
        weight = rank.levelling_weights(centred.rows)
        if weight is None or weight.fold(np.min, min) == 1:
            return None
        levelled = replace(centred, rows=centred.rows.reweight(weight.map(np.square)))
        best = self.attempt(levelled, ACCURATE_CONDITION)
        if best.solution.converged:
            best = self.attempt(centred, ACCURATE_CONDITION, best.coef)
        return best if best.solution.converged else None

    def repair(self, centred: Reparametrisation) -> Reparametrisation:
        reparam = rank.rescale(centred, self.strength)
        reparam = rank.drop_aliased(reparam, self.problem, self.strength == 0)
        weight = reparam.rows.weights().map(lambda own: own / 4)
        return rank.orthogonalise(reparam, weight, self.strength)

    def check_separation(self, doubtful: Optimum) -> Optimum:
        if self.is_finite:
            return doubtful
        rows = doubtful.loss.rows
        if self.settings.penalised:
            free = np.flatnonzero(self.strength[doubtful.reparam.kept] == 0)
            separation = find_separation_among(rows, free, self.problem.intercept)
            return replace(doubtful, separation=separation)
        if (separation := find_separation(rows, doubtful.solution)) is None:
            return doubtful
        return replace(
            doubtful,
            loss=Loss(rows.in_limit(separation.separated), pinned=separation.pinned),
            solution=replace(doubtful.solution, coef=separation.start),
            separation=separation,
        )

    def resume(self, best: Optimum) -> Optimum:
        """Go on to the optimum, now that it is known whether it is finite."""
        stopping = self.settings.stopping()
        if best.separation is not None and self.settings.penalised:
            stopping = stopping.for_limit(best.loss.rows.total_weight)
        solution = minimise(best.loss, best.solution.coef, stopping, warm=True)
        coef = solution.coef
        if best.separation is not None and not self.settings.penalised:
            coef = best.separation.towards_limit(best.reparam.rows, coef)
        history = best.solution.history + solution.history[1:]
        return replace(best, solution=replace(solution, coef=coef, history=history))

    def recondition(self, best: Optimum) -> Optimum:
        """Refit if columns are collinear on just those rows that carry weight at the optimum."""
        coef = best.solution.coef
        if best.separation is not None or best.solution.status is Status.ITERATION_LIMIT:
            return best
        if Cholesky(best.loss.hessian(coef)).condition < ACCURATE_CONDITION:
            return best
        weight = best.loss.rows.curvatures(coef)
        reparam = rank.orthogonalise(best.reparam, weight, self.strength)
        if reparam is not best.reparam:
            best = self.attempt(reparam, None)
        if Cholesky(best.loss.hessian(best.solution.coef)).condition < _HOPELESS_CONDITION:
            return best
        return replace(best, solution=replace(best.solution, status=Status.STALLED))
