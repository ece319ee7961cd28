"""Minimisation under linear equality constraints, as a profile likelihood needs."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from logitkit.arrays import Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.firth import SHARES, DenseFirthLoss, FirthLoss
from logitkit.objective.loss import Objective, Point
from logitkit.solvers.cholesky_bfgs import FactoredDirections
from logitkit.solvers.line_search import line_search
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Status

_MOST_STEPS = 200
# Leverages below this are not worth their part in an exact Hessian.
_SLIGHT_LEVERAGE = 0.02


class Restricted:
    """An objective on the plane of all `origin + basis @ free`."""

    def __init__(self, whole: Objective, origin: Floats, basis: Floats) -> None:
        self.whole, self.origin, self.basis = whole, origin, basis
        self.hessian_cost, self.hessian_is_exact = whole.hessian_cost, whole.hessian_is_exact
        # The latest of each, in all the parameters.
        self.whole_gradient: Floats = np.empty(0)
        self.whole_hessian: Floats = np.empty((0, 0))

    def place(self, free: Floats) -> Floats:
        return self.origin + self.basis @ free

    def evaluate(self, coef: Floats) -> Point:
        _, value, self.whole_gradient = self.whole.evaluate(self.place(coef))
        return Point(coef, value, self.whole_gradient @ self.basis)

    def hessian(self, coef: Floats) -> Floats:
        self.whole_hessian = self.whole.hessian(self.place(coef))
        return self.basis.T @ self.whole_hessian @ self.basis

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.whole.moves_less_than(limit, self.place(start), self.place(end))


class Minimum(NamedTuple):
    coef: Floats
    value: float
    error: float  # a generous estimate of the error in `value`
    # The derivatives of `coef` and `value` in each of the fixed functions.
    tangent: Floats
    slope: Floats


class Planes:
    """The parallel planes on which the linear functions `fixed @ coef` are held constant.

    `scale` has the parameters' standard errors, by which to choose those that are eliminated.
    """

    def __init__(self, objective: Objective, fixed: Floats, scale: Floats | float = 1.0) -> None:
        self.objective, self.fixed, (count, size) = objective, fixed, fixed.shape
        self._dense = objective.dense if isinstance(objective, FirthLoss) else None
        order = linalg.qr(fixed * scale, mode="r", pivoting=True)[1] if count else np.arange(size)
        self._free = np.sort(order[count:])
        # A point is `across @ values + basis @ free`, which fixes a coefficient to the last bit.
        self._across = np.zeros((size, count))
        self._across[order[:count]] = np.linalg.inv(fixed[:, order[:count]])
        self._basis = np.eye(size)[:, self._free] - self._across @ fixed[:, self._free]

    def repeat(self, times: float) -> Planes:
        """The same planes for a small Firth problem whose rows are all repeated."""
        assert self._dense is not None
        other = copy.copy(self)
        other._dense = self._dense.repeat(times)
        return other

    def at(self, coef: Floats, value: float, root: Floats | None = None) -> Minimum:
        """Wrap an unconstrained minimum, whose inverse Hessian is roughly `root @ root.T`."""
        count = len(self.fixed)
        tangent = self._across if root is None else root @ np.linalg.pinv(self.fixed @ root)
        return Minimum(coef, value, 0.0, tangent, np.zeros(count))

    def minimise(
        self,
        values: Floats,
        start: Floats,
        error: float,
        is_futile: Callable[[Floats, float, Floats], bool] | None = None,
    ) -> Minimum | None:
        """Descend on the plane of these `values`. None if no minimum is reached.

        `is_futile` may end the descent, given where Newton's step leads, the value there and a
        root of the inverse information.
        """
        origin = self._across @ values
        if self._dense is None:
            return self._minimise_by_passes(
                Restricted(self.objective, origin, self._basis), start, error
            )
        point = self._dense.evaluate(origin + self._basis @ start[self._free])
        if not math.isfinite(point.value):
            return None
        for _ in range(_MOST_STEPS):
            model = _PlaneStep(self._dense, point, self.fixed)
            # Where the information is nearly singular, rounding would lead off the plane.
            step = self._basis @ model.step[self._free]
            end, value = point.coef + step, point.value - model.decrement / 2
            if model.is_convex and is_futile is not None and is_futile(end, value, model.root):
                return None
            # Where the objective is not convex, a short step does not show that the end is near.
            if model.decrement < (error if model.is_convex else min(error, 1e-8)):
                break
            step *= model.trusted
            slope = float(step @ point.gradient)
            better = line_search(self._dense.evaluate, point, step, slope, False)
            if better is None:
                # Where only rounding stops progress, the value is as good as it can be.
                if model.decrement < 1e-3:
                    return Minimum(point.coef, point.value, 0.0, *model.derivatives())
                return None
            point = better
        else:
            return None
        return Minimum(end, value, model.decrement, *model.derivatives())

    def _minimise_by_passes(self, plane: Restricted, start: Floats, error: float) -> Minimum | None:
        point, tangent = plane.evaluate(start[self._free]), self._across
        if not math.isfinite(point.value):
            return None
        free, value = point.coef, point.value
        if len(free):
            stopping = Stopping(math.sqrt(error / max(abs(value), 1.0)), _MOST_STEPS)
            solution = newton(plane, FactoredDirections(plane), point, stopping)
            stalled = solution.status is Status.STALLED and len(solution.history) > 1
            if not (solution.converged or stalled):
                return None
            free, value = solution.coef, solution.history[-1]
            if len(self.fixed):
                products = self._basis.T @ plane.whole_hessian
                root = self._basis @ Cholesky(products @ self._basis).inverse_root()
                tangent = tangent - root @ (root.T @ (plane.whole_hessian @ tangent))
        return Minimum(plane.place(free), value, error, tangent, plane.whole_gradient @ tangent)


def normals(fixed: Floats, root: Floats) -> Floats:
    """Orthonormal columns across the planes, in the coordinates that `root` whitens."""
    across = (fixed @ root).T
    if len(fixed) > 1:
        return np.asarray(np.linalg.qr(across)[0])
    return np.asarray(across / math.hypot(*across.ravel().tolist()))


class _PlaneStep:
    """Newton's step on a plane, found where the information is the identity.

    Far rows change the information by many orders of magnitude from one point to another, so no
    one choice of coordinates would keep the Hessian's digits.
    """

    def __init__(self, objective: DenseFirthLoss, point: Point, fixed: Floats) -> None:
        bound, excess = objective.curvature(point.coef, _SLIGHT_LEVERAGE)
        self.root = objective.root(point.coef)
        self._fixed, self._gradient = fixed, point.gradient @ self.root
        self._normals = normals(fixed, self.root)
        for share in SHARES:
            self._hessian = bound - share * excess
            self._factor, failed = lapack.dpotrf(self._on_plane(self._hessian))
            if not failed:
                break
        step = -self._solve(self._gradient)
        self.step = self.root @ step
        self.decrement = float(np.square(self._factor @ step).sum())
        self.is_convex = share == 1
        # A Hessian that is barely positive definite asks for steps that are far too long.
        length = math.sqrt(step @ step)
        self.trusted = min(1.0, 4 * max(1 / length, self.decrement / length**2)) if length else 1.0

    def _on_plane(self, hessian: Floats) -> Floats:
        """The same matrix along the plane, and the identity across it."""
        if not len(self._fixed):
            return hessian
        across, product = self._normals, hessian @ self._normals
        half = (product - (across + across @ (across.T @ product)) / 2) @ across.T
        return np.asarray(hessian - half - half.T)

    def _solve(self, vectors: Floats) -> Floats:
        along = vectors - self._normals @ (self._normals.T @ vectors)
        return np.asarray(lapack.dpotrs(self._factor, along)[0])

    def derivatives(self) -> tuple[Floats, Floats]:
        if not len(self._fixed):
            return self._normals, np.empty(0)
        across = self._normals @ np.linalg.inv(self._fixed @ self.root @ self._normals)
        tangent = across - self._solve(self._hessian @ across)
        return self.root @ tangent, self._gradient @ tangent
