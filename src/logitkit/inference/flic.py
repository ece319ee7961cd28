"""FLIC: Firth's slopes, with the intercepts refitted by maximum likelihood.

Firth's penalty draws every probability towards one half, which inflates rare ones. After the
refit, each class's mean probability is its observed share (Puhr, Heinze, Nold, Lusa and
Geroldinger, Statistics in Medicine 2017).
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.subspace import Restricted
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.rows import Blocks
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.newton import newton

_NEGLIGIBLE = 1e-9


class Refit(NamedTuple):
    """The refitted `optimum`, a `root` of its covariance, and the coefficients that `moved`."""

    optimum: Optimum
    root: Floats
    moved: tuple[int, ...]


def refit_intercepts(firth: Optimum, root: Floats) -> Refit | None:
    """Firth's fit with its intercepts refitted, or None if nothing serves as an intercept.

    `root @ root.T` is the covariance of Firth's fit.
    """
    if (constant := _find_constant(firth)) is None:
        return None
    loss, predictors = firth.loss, firth.loss.rows.likelihood.predictors
    shifts = np.kron(np.eye(predictors), constant[:, None])
    plane = Restricted(loss, firth.solution.coef, shifts)
    found = newton(
        plane, FactoredDirections(plane), np.zeros(predictors), firth.settings.stopping()
    )
    coef = plane.place(found.coef)
    # The delta method: an intercept has its own error, and moves with the slopes that it offsets.
    across = shifts.T @ loss.hessian(coef)
    own = Cholesky(across @ shifts).inverse_root()
    root = np.hstack([root - shifts @ (own @ own.T @ across @ root), shifts @ own])
    moved = np.flatnonzero((np.abs(firth.to_given @ shifts) > _NEGLIGIBLE).any(axis=1))
    refitted = replace(firth, solution=replace(firth.solution, coef=coef))
    return Refit(refitted, root, tuple(moved.tolist()))


def _find_constant(optimum: Optimum) -> Floats | None:
    """The combination of columns that is one in every row, as a factor's are in `y ~ 0 + g`."""
    rows = optimum.loss.rows
    if optimum.problem.intercept:
        return np.eye(1, rows.columns).ravel()
    gram = rows.total_with(rows.weights(), Blocks.gram)
    sums = rows.total_with(
        rows.weights(), lambda part, weight: part.design.rmatvec(weight[None])[0]
    )
    combination = Cholesky(gram).solve(sums)
    if sums @ combination < (1 - _NEGLIGIBLE) * rows.total_weight:
        return None
    shares = np.abs(combination) * np.sqrt(gram.diagonal() / rows.total_weight)
    return np.where(shares > _NEGLIGIBLE, combination, 0.0)
