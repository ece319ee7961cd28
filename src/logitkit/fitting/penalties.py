"""The penalty that the settings put on each column."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.coordinates import Coordinates
from logitkit.fitting.problem import Problem, Settings
from logitkit.objective.blocks import Blocks


def moments(problem: Problem, coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation; a constant column's is taken as one."""
    if not problem.intercept:
        # The variance of an uncentred column would be lost to cancellation.
        with_intercept = Problem(problem.features, problem.likelihood, True, problem.name)
        mean, deviation = moments(with_intercept, Coordinates.of(with_intercept))
        return mean[1:], deviation[1:]
    rows = Blocks(coordinates.design, problem.likelihood)
    share = rows.row_weights() / problem.likelihood.total_weight(rows.design.rows)
    mean = rows.total(lambda block: block.design.sums(share[None, block.rows])[0])
    squares = rows.total(lambda block: block.design.squares(share[block.rows]))
    variance = squares - mean**2
    return mean + coordinates.centre, np.sqrt(np.where(variance > 1e-12 * squares, variance, 1.0))


def ridge_strength(problem: Problem, settings: Settings, coordinates: Coordinates) -> Floats:
    """The ridge on each column, for an objective divided by C. The intercept is free."""
    strength = np.full(len(coordinates.centre), (1 - settings.l1_ratio) / settings.C)
    if settings.standardize and settings.penalised:
        strength *= moments(problem, coordinates)[1] ** 2
    strength[: int(problem.intercept)] = 0.0
    return strength
