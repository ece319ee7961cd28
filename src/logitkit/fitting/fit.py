"""The engine's entry points: `fit` for one optimum, and `fit_path` for one at each C."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.firth import fit_firth
from logitkit.fitting.gradient_descent import fit_by_gradient_descent
from logitkit.fitting.nonsmooth import fit_nonsmooth
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty
from logitkit.fitting.problem import Problem
from logitkit.fitting.random_intercepts import add_random_intercepts
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.separation.ridge_limit import move_to_ridge_limit
from logitkit.fitting.settings import Settings
from logitkit.fitting.smooth import fit_smooth
from logitkit.objective.likelihoods.random_intercepts import RandomIntercepts
from logitkit.objective.loss import Loss
from logitkit.partitions.threads import numeric_context
from logitkit.solvers.solution import Solution, Status


def prepare(problem: Problem, settings: Settings) -> tuple[Problem, Reparametrisation, Penalty]:
    """The problem as the solvers take it, with its centred columns and their penalties."""
    problem = problem.without_absent_rows()
    is_textbook = settings.solver == "gd"
    if settings.constrained or is_textbook:
        problem = problem.symmetric()
    reparam = Reparametrisation.of(problem, centring=settings.standardize or not is_textbook)
    return problem, reparam, Penalty.of(problem, settings, reparam)


def fit(
    problem: Problem, settings: Settings, start: Floats | None = None, *, predicts: bool = True
) -> Optimum:
    """Fit the model. `start`, shaped like `Optimum.coef`, affects only the time taken.

    On separated data, a fit that `predicts` new rows is the limit of the ridge path. Otherwise it
    goes out along any separating direction, which is quicker and fits the given rows alike.
    """
    with numeric_context():
        if isinstance(mixed := problem.likelihood, RandomIntercepts):
            fixed = fit(problem.with_rows(problem.features, mixed.binary), settings, predicts=False)
            return add_random_intercepts(fixed, problem)
        problem, reparam, penalty = prepare(problem, settings)
        if not reparam.rows.size:  # the model is only an offset
            loss, none = Loss(reparam.rows), np.zeros(0)
            solution = Solution(none, Status.CONVERGED, [loss.evaluate(none).value], none)
            return Optimum(problem, settings, reparam, loss, solution)
        if settings.solver == "gd":
            return fit_by_gradient_descent(problem, settings, reparam, penalty)
        if settings.constrained and not penalty.is_smooth:
            Cs = np.array([settings.C])
            return next(fit_nonsmooth(problem, settings, reparam, penalty, Cs, start))
        optimum = fit_smooth(problem, settings, reparam, penalty, start)
        if optimum.needs_firth:
            return fit_firth(optimum)
        return move_to_ridge_limit(optimum, reparam) if optimum.diverges and predicts else optimum


def fit_path(problem: Problem, settings: Settings, Cs: Floats) -> Iterator[Optimum]:
    """The optimum at each of the ascending, finite `Cs`, which take the place of `settings.C`."""
    settings = replace(settings, C=float(Cs[0]))
    with numeric_context():
        problem, reparam, penalty = prepare(problem, settings)
    is_smooth = penalty.is_smooth
    recent: deque[tuple[float, Floats]] = deque(maxlen=3)
    nonsmooth = fit_nonsmooth(problem, settings, reparam, penalty, Cs, None)
    for C in Cs.tolist():
        with numeric_context():
            if is_smooth:
                start = _extrapolate(recent, math.log(C), penalty) if recent else None
                optimum = fit_smooth(problem, replace(settings, C=C), reparam, penalty, start)
                recent.append((math.log(C), optimum.coef))
            else:
                optimum = next(nonsmooth)
        yield optimum


def _extrapolate(recent: deque[tuple[float, Floats]], at: float, penalty: Penalty) -> Floats:
    """A warm start at log C = `at`, from the coefficients at the last values of log C."""
    if len(recent) < 3:
        return recent[-1][1]
    (a, first), (b, second), (c, last) = recent
    before, slope = (second - first) / (b - a), (last - second) / (c - b)
    # The path is straight in log C while the classes separate, and otherwise slows to a halt.
    old, new = (np.sum(np.square(own) @ penalty.ridge) for own in (before, slope))
    start = last + np.sqrt(np.minimum(new / old, 1.0)) * min(at - c, c - b) * slope
    return start if np.isfinite(start).all() else last
