"""From a problem to its optimum.

Most data need one run of Newton's method, whose convergence also proves that the columns have
full rank and the maximum is finite. Only when that run gives up is the cause looked for: first in
the columns, then in separation.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting import conditioning
from logitkit.fitting.checks import firth_obstacle, require_finite
from logitkit.fitting.coordinates import Coordinates
from logitkit.fitting.descent import ACCURATE_CONDITION, LARGEST_HESSIAN, descend
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import ridge_strength
from logitkit.fitting.problem import Problem, Settings
from logitkit.fitting.separation import USABLE_CONDITION, find_separation
from logitkit.fitting.textbook import fit_by_gradient_descent
from logitkit.kernels.pool import single_threaded_blas
from logitkit.objective.blocks import Blocks
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss
from logitkit.objective.multinomial import Multinomial
from logitkit.objective.penalty import Ridge
from logitkit.solvers.factored import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Status

_SETTLED = (Status.CONVERGED, Status.ITERATION_LIMIT)


def fit(problem: Problem, settings: Settings, start: Floats | None = None) -> Optimum:
    """Fit the model. `start`, shaped like `Optimum.coef`, affects only the time taken."""
    problem = problem.without_absent_rows()
    likelihood = problem.likelihood
    if isinstance(likelihood, Multinomial) and (settings.penalised or settings.solver == "gd"):
        problem = replace(problem, likelihood=replace(likelihood, symmetric=True))
    # Overflow is expected in trial steps, and is judged by the results.
    with single_threaded_blas(), np.errstate(all="ignore"):
        if settings.solver == "gd":
            return fit_by_gradient_descent(problem, settings)
        optimum = _Search(problem, settings).optimum(start)
        diverges = optimum.separation is not None or optimum.solution.status is Status.DIVERGING
        wants_firth = diverges if settings.firth == "auto" else settings.firth
        return _with_firth(optimum) if wants_firth else optimum


class _Search:
    """The stages of a fit. Each takes the best `Optimum` so far and returns a better one."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.centred = Coordinates.of(problem)
        self.strength = ridge_strength(problem, settings, self.centred)
        # Rounding allows no more than this.
        self.stopping = Stopping(max(settings.tol, 1e-12), settings.max_iter)

    def optimum(self, start: Floats | None) -> Optimum:
        best = self._attempt(self.centred, ACCURATE_CONDITION, start)
        if best.solution.status in _SETTLED:
            return best
        require_finite(self.problem.features, self.problem.name)
        if best.loss.rows.size > LARGEST_HESSIAN:
            return self._persist(best) if self.settings.penalised else best
        if best.solution.status is not Status.DIVERGING or start is not None:
            best = self._attempt(self._repaired(), USABLE_CONDITION)
        if best.solution.status not in _SETTLED:
            best = self._persist(best if self.settings.penalised else self._separate(best))
        return self._sharpen(best)

    def _loss(self, coordinates: Coordinates) -> Loss:
        ridge = Ridge(self.strength, coordinates.mix) if self.settings.penalised else None
        return Loss(Blocks(coordinates.design, self.problem.likelihood), ridge)

    def _attempt(
        self, coordinates: Coordinates, condition_limit: float | None, given: Floats | None = None
    ) -> Optimum:
        loss = self._loss(coordinates)
        start = self.problem.likelihood.start(coordinates.design.columns, self.problem.intercept)
        if given is not None:
            start[: given.size] = coordinates.to_working(given).ravel()
        stopping = Stopping(self.stopping.tol, self.stopping.max_iter, condition_limit)
        solution = descend(loss, start, stopping, warm=given is not None)
        return Optimum(self.problem, self.settings, coordinates, loss, solution)

    def _repaired(self) -> Coordinates:
        features, likelihood = self.problem.features, self.problem.likelihood
        coordinates = conditioning.rescaled(self.centred, likelihood, self.strength)
        if len(unpenalised := np.flatnonzero(self.strength == 0)):
            single = np.zeros(len(self.strength), dtype=bool)
            if features.dense.dtype == np.float32:
                single[int(self.problem.intercept) :] = features.order < features.dense.shape[1]
            free = coordinates.select(unpenalised)
            aliased = conditioning.aliased_columns(free, likelihood, single)
            if len(aliased) == len(self.strength):
                raise ValueError("Every column is zero and there is no intercept: nothing to fit.")
            coordinates = coordinates.select(np.setdiff1d(coordinates.kept, aliased))
        weight = Blocks(coordinates.design, likelihood).row_weights() / 4
        return conditioning.untangled(coordinates, likelihood, weight, self.strength)

    def _separate(self, doubtful: Optimum) -> Optimum:
        rows = doubtful.loss.rows
        separation = find_separation(rows, doubtful.solution)
        if separation is None:
            return doubtful
        limit = Blocks(rows.design, rows.likelihood.in_limit(separation.separated))
        return replace(
            doubtful,
            loss=Loss(limit, pinned=separation.pinned),
            solution=replace(doubtful.solution, coef=separation.start),
            separation=separation,
        )

    def _persist(self, best: Optimum) -> Optimum:
        """Go on to the optimum, now that it is known to be finite."""
        solution = descend(best.loss, best.solution.coef, self.stopping, warm=True)
        coef = solution.coef
        if best.separation is not None:
            coef = best.separation.towards_limit(self._loss(best.coordinates).rows, coef)
        history = best.solution.history + solution.history[1:]
        return replace(best, solution=replace(solution, coef=coef, history=history))

    def _sharpen(self, best: Optimum) -> Optimum:
        """Columns can be collinear on just those rows that carry weight at the optimum."""
        coef = best.solution.coef
        if best.separation is not None or best.solution.status is Status.ITERATION_LIMIT:
            return best
        if Cholesky(best.loss.hessian(coef)).condition < ACCURATE_CONDITION:
            return best
        weight = best.loss.rows.joined(lambda b: b.likelihood.row_curvature(b.design, coef))
        likelihood = self.problem.likelihood
        coordinates = conditioning.untangled(best.coordinates, likelihood, weight, self.strength)
        return best if coordinates is best.coordinates else self._attempt(coordinates, None)


def _with_firth(optimum: Optimum) -> Optimum:
    problem, settings, design = optimum.problem, optimum.settings, optimum.coordinates.design
    loss = Loss(Blocks(design, problem.likelihood))
    obstacle = firth_obstacle(problem, loss.rows.size, loss.hessian_cost * loss.rows.entries)
    if obstacle is not None:
        finding = "The data are separated, and " if settings.firth == "auto" else "No fit: "
        raise ValueError(f"{finding}{obstacle}. Set C (C=1, say) to fit with a penalty instead.")
    # Firth's objective need not be convex. Start small problems where other programs do.
    start = problem.likelihood.start(design.columns, problem.intercept)
    if design.rows > 10_000:
        coef, separation = optimum.solution.coef, optimum.separation
        start = coef if separation is None else separation.drawn_back(coef)
    objective = FirthLoss(loss)
    stopping = Stopping(max(settings.tol, 1e-12), settings.max_iter)
    solution = newton(objective, FactoredDirections(objective), start, stopping)
    return replace(optimum, loss=loss, solution=solution, firth=True)
