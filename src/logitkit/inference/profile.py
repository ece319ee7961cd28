"""The objective with linear functions of the parameters held fixed, and the limits that gives.

Firth's objective keeps the penalty of the whole model (Heinze and Schemper, Statistics in
Medicine 2002).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.inference.numerics import norms
from logitkit.kernels.pool import arithmetic
from logitkit.objective.loss import Objective, Point
from logitkit.solvers.factored import FactoredDirections
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.solution import Status

# The errors allowed in a least value: on the way to an answer, and in the answer.
_ROUGH, _FINE = 1e-3, 1e-9
_MOST_STEPS = 200
_MOST_HALVINGS = 12
_MOST_TRIALS = 60


class Restricted:
    """An objective on the plane of all `origin + basis @ free`."""

    def __init__(self, whole: Objective, origin: Floats, basis: Floats) -> None:
        self.whole, self.origin, self.basis = whole, origin, basis
        self.hessian_cost, self.hessian_is_exact = whole.hessian_cost, whole.hessian_is_exact

    def place(self, free: Floats) -> Floats:
        return self.origin + self.basis @ free

    def evaluate(self, coef: Floats) -> Point:
        point = self.whole.evaluate(self.place(coef))
        return Point(coef, point.value, point.gradient @ self.basis)

    def hessian(self, coef: Floats) -> Floats:
        return self.basis.T @ self.whole.hessian(self.place(coef)) @ self.basis

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.whole.moves_less_than(limit, self.place(start), self.place(end))


class _Station(NamedTuple):
    """The best point at some distance along a path."""

    distance: float
    free: Floats
    rise: float  # in deviance
    slope: float  # of `rise` in `distance`


class _Path:
    """Planes that share a basis, their origins at `start + distance * direction`."""

    def __init__(self, whole: Objective, start: Point, direction: Floats, basis: Floats) -> None:
        self.whole, self.start, self.direction, self.basis = whole, start, direction, basis
        self.stations = [_Station(0.0, np.zeros(basis.shape[1]), 0.0, 0.0)]

    def at(self, distance: float, error: float, halvings: int = 0) -> _Station | None:
        """A plane too far to start on is approached by way of nearer ones."""
        station = self._solve(distance, error)
        if station is not None or halvings == _MOST_HALVINGS:
            return station
        halfway = (self._nearest(distance)[0].distance + distance) / 2
        return self.at(halfway, _ROUGH, halvings + 1) and self.at(distance, error, halvings + 1)

    def _nearest(self, distance: float) -> list[_Station]:
        return sorted(self.stations, key=lambda station: abs(station.distance - distance))[:2]

    def _guess(self, distance: float) -> Floats:
        near, *other = self._nearest(distance)
        if not other or other[0].distance == near.distance:
            return near.free
        share = (distance - near.distance) / (other[0].distance - near.distance)
        return near.free + share * (other[0].free - near.free)

    def _solve(self, distance: float, error: float) -> _Station | None:
        plane = Restricted(self.whole, self.start.coef + distance * self.direction, self.basis)
        free = self._guess(distance)
        if len(free):
            stopping = Stopping(math.sqrt(error / max(abs(self.start.value), 1.0)), _MOST_STEPS)
            solution = newton(plane, FactoredDirections(plane), free, stopping)
            # Where only rounding stops progress, the value is as good as it can be.
            stalled = solution.status is Status.STALLED and len(solution.history) > 1
            if not (solution.converged or stalled):
                return None
            free = solution.coef
        point = self.whole.evaluate(plane.place(free))
        if not math.isfinite(point.value):
            return None
        rise = max(2 * (point.value - self.start.value), 0.0)
        self.stations.append(
            _Station(distance, free, rise, 2 * float(point.gradient @ self.direction))
        )
        return self.stations[-1]

    def reach(self, z: float) -> float:
        """The distance at which the deviance has risen by z², or NaN if it cannot be found.

        The root of the rise is nearly straight, so Newton's rule on it needs few trials.
        """
        inside, outside, distance, error = 0.0, math.inf, z, _ROUGH
        for _ in range(_MOST_TRIALS):
            if (station := self.at(distance, error)) is None:
                break
            height = math.sqrt(station.rise)
            is_near = abs(z - height) < 0.03 * z
            if error == _FINE or not is_near:
                inside, outside = (distance, outside) if height < z else (inside, distance)
            step = 2 * height * (z - height) / station.slope if station.slope > 0 else math.inf
            if error == _FINE and abs(step) < 1e-4 * distance and abs(z - height) < 1e-4 * z:
                return distance + step
            if outside - inside < 1e-8 * distance:
                return distance
            error = _FINE if is_near else error
            distance += step
            if not inside < distance < min(outside, 4 * max(inside, z)):
                distance = min((inside + outside) / 2, 4 * max(inside, z))
        return math.nan


class Profiler:
    """Takes functions of the user's coefficients, and works where their covariance is spherical."""

    @arithmetic()
    def __init__(self, optimum: Optimum) -> None:
        self._objective, self._to_given = optimum.objective, optimum.to_given
        self._best = self._objective.evaluate(optimum.solution.coef)
        self._root = optimum.covariance_root()

    def _spherical(self, functions: Floats) -> tuple[Floats, Floats, Floats]:
        """The functions at unit length, their estimates in that unit, and their standard errors."""
        working = functions @ self._to_given
        rows = working @ self._root
        se = norms(rows)
        return rows / se[:, None], working @ self._best.coef / se, se

    def _path(self, rows: Floats, change: Floats) -> _Path:
        """At a distance of one, these spherical functions have changed by `change`."""
        axes, upper = np.linalg.qr(rows.T, mode="complete")
        count = len(rows)
        direction = axes[:, :count] @ np.linalg.solve(upper[:count].T, change)
        basis = self._root @ axes[:, count:]
        return _Path(self._objective, self._best, self._root @ direction, basis)

    @arithmetic()
    def limits(self, function: Floats, z: float) -> tuple[float, float]:
        rows, estimate, se = self._spherical(function[None])
        down, up = (self._path(rows, np.array([side])).reach(z) for side in (-1.0, 1.0))
        return float((estimate[0] - down) * se[0]), float((estimate[0] + up) * se[0])

    @arithmetic()
    def rise(self, functions: Floats) -> float:
        """The rise in deviance when these functions are held at zero."""
        if not len(functions):
            return 0.0
        rows, estimates, _ = self._spherical(functions)
        station = self._path(rows, -estimates).at(1.0, _FINE)
        return math.nan if station is None else station.rise
