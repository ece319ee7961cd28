"""A fit by gradient descent, on the columns as given or z-scored, with no other help."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty, moments
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.settings import Settings
from logitkit.objective.loss import Loss
from logitkit.objective.penalties import Ridge
from logitkit.solvers.gradient_descent import gradient_descent


def fit_by_gradient_descent(
    problem: Problem, settings: Settings, reparam: Reparametrisation, penalty: Penalty
) -> Optimum:
    problem.require_finite()
    strength = penalty.ridge / settings.C
    loss = Loss(reparam.rows, Ridge(strength))
    shift = np.zeros(len(strength))
    spread: Floats = np.ones(len(strength))
    if settings.standardize:
        mean, spread = moments(problem, reparam)
        if problem.intercept:
            shift[1:] = (mean - reparam.centre)[1:]
    objective = _StandardisedLoss(loss, shift, spread)
    options = settings.learning_rate, settings.tolerance, settings.max_iter, bool(settings.verbose)
    solution = gradient_descent(objective.evaluate, loss.rows.size, *options)
    history = [mean_loss * objective.total_weight for mean_loss in solution.history]
    solution = replace(solution, coef=objective.to_working(solution.coef), history=history)
    return Optimum(problem, settings, reparam, loss, solution)


class _StandardisedLoss:
    """The mean loss on columns (x - shift) / spread, which are never written out."""

    def __init__(self, loss: Loss, shift: Floats, spread: Floats) -> None:
        self.loss, self.shift, self.spread = loss, shift, spread
        self.total_weight = loss.rows.total_weight

    def to_working(self, coef: Floats) -> Floats:
        working = coef.reshape(-1, len(self.spread)) / self.spread
        working[:, 0] -= working @ self.shift
        return working.ravel()

    def evaluate(self, coef: Floats) -> tuple[float, Floats]:
        _, value, gradient = self.loss.evaluate(self.to_working(coef))
        gradient = gradient.reshape(-1, len(self.spread))
        gradient = (gradient - gradient[:, :1] * self.shift) / self.spread
        return value / self.total_weight, gradient.ravel() / self.total_weight
