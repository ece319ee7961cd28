"""Profile likelihood: limits and likelihood-ratio tests for contrasts of the coefficients.

Firth's objective keeps the penalty of the whole model (Heinze and Schemper, Statistics in
Medicine 2002). It is not convex, so its profile is the least of several branches, and may fall
again beyond a rise.
"""

from __future__ import annotations

import math
import warnings
from functools import cached_property

import numpy as np

from logitkit.arrays import Floats
from logitkit.diagnoses import ConvergenceWarning, NotValid
from logitkit.fitting.firth import other_minima
from logitkit.fitting.multistart import DISTINCT, search, step_work
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.subspace import Minimum, Planes
from logitkit.inference.numerics import critical_value, norms
from logitkit.objective.firth import FirthLoss
from logitkit.partitions.threads import numeric_context

# The errors allowed in a least value: on the way to an answer, and in the answer.
_ROUGH, _FINE = 3e-2, 1e-7
_MOST_HALVINGS = 30
_MOST_TRIALS = 200
# The work, in multiplications or so, that a whole table spends on starts that find nothing better.
_WORK = 4e7
_MOST_PATIENCE = 40
_USUAL_Z = critical_value(0.95)
_LOST = (
    "No profile: on the way from the estimate, rounding hides the likelihood's maximum. The "
    "columns are nearly collinear there. Use Wald's: confint(method='wald') and wald_tests()."
)


def _least_patience(optimum: Optimum) -> int:
    """The more local minima the fit met, the more branches a profile has, whatever they cost."""
    return min(len(other_minima(optimum)), 8)


def search_cost(optimum: Optimum) -> float:
    """Roughly how many times as long a profile takes as one with a single branch."""
    return 1.0 + 12.0 * _least_patience(optimum)


class Profiler:
    """Profiles one fit's likelihood along contrasts: rows of weights on the engine's parameters.

    `patience` is how many fruitless starts a search for a better branch may try.
    """

    @numeric_context()
    def __init__(self, optimum: Optimum) -> None:
        self.objective, self._to_given = optimum.objective, optimum.to_given
        solution, others = optimum.solution, other_minima(optimum)
        # The estimate, and then any other local minima, each with a root of its covariance.
        self.minima, self.patience = [], 0
        for coef in (solution.coef, *others):
            value = self.objective.evaluate(coef).value
            if isinstance(self.objective, FirthLoss) and math.isfinite(value):
                self.minima.append((coef, value, self.objective.root(coef)))
            elif not self.minima:
                self.minima.append((coef, value, optimum.covariance_root()))
        if isinstance(self.objective, FirthLoss):
            share = _WORK / (step_work(self.objective) * len(solution.coef))
            self.patience = int(np.clip(share, _least_patience(optimum), _MOST_PATIENCE))
        self._profiles: dict[bytes, _ProfileLikelihood] = {}

    def _profile(self, contrasts: Floats) -> _ProfileLikelihood:
        if (key := contrasts.tobytes()) not in self._profiles:
            # Only the latest is kept, so that a p-value and its limits share their work.
            self._profiles = {key: _ProfileLikelihood(self, contrasts @ self._to_given)}
        return self._profiles[key]

    @numeric_context()
    def limits(self, contrast: Floats, z: float) -> tuple[float, float]:
        """The least and greatest values at which the deviance has risen by no more than z²."""
        return self._profile(contrast[None]).limits(z)

    @numeric_context()
    def rise(self, contrasts: Floats) -> float:
        """The rise in deviance when these contrasts are held at zero."""
        if not len(contrasts):
            return 0.0
        profile = self._profile(contrasts)
        return profile.rise(profile.null)


class _ProfileLikelihood:
    """The least value of the objective on each *plane* where some contrasts are held fixed.

    The contrasts are measured in standard errors. A *branch* is a local minimum followed from plane
    to plane.
    """

    def __init__(self, profiler: Profiler, contrasts: Floats) -> None:
        root = profiler.minima[0][2]
        self._se = norms(contrasts @ root)
        self._planes = Planes(profiler.objective, contrasts / self._se[:, None], norms(root))
        self._best, *self._others = (self._planes.at(*minimum) for minimum in profiler.minima)
        self._patience = profiler.patience
        self._is_convex = not isinstance(profiler.objective, FirthLoss)
        self._ends: dict[tuple[float, float], Minimum] = {}
        self._has_warned = False
        if not math.isfinite(self._best.value):
            raise NotValid(_LOST)

    def rise(self, minimum: Minimum) -> float:
        return max(2 * (minimum.value - self._best.value), 0.0)

    def _values(self, minimum: Minimum) -> Floats:
        return self._planes.fixed @ minimum.coef

    def _place(self, minimum: Minimum) -> float:
        """The value of the only contrast."""
        return float(self._values(minimum)[0])

    def _guess(self, near: Minimum, values: Floats) -> Floats:
        return near.coef + near.tangent @ (values - self._values(near))

    def _step(self, near: Minimum, values: Floats, error: float) -> Minimum | None:
        return self._planes.minimise(values, self._guess(near, values), error)

    def _continue(self, near: Minimum, values: Floats) -> Minimum | None:
        """Follow a branch to a plane. One too far to start on is reached by way of nearer ones."""
        share, failures = 1.0, 0
        while failures < _MOST_HALVINGS:
            target = values + (1 - share) * (self._values(near) - values)
            found = self._step(near, target, _FINE if share == 1 else _ROUGH)
            if found is None:
                share, failures = share / 2, failures + 1
            elif share == 1:
                return found
            else:
                near, share = found, min(4 * share, 1.0)
        return None

    def _least(self, values: Floats, known: list[Minimum], others: list[Minimum]) -> Minimum:
        """The best branch on a plane: one `known`, one through `others`, or one from a search."""
        # By the normal approximation, a minimum far from the plane rises too much to matter.
        others = sorted(
            others, key=lambda x: self.rise(x) + np.square(values - self._values(x)).sum()
        )
        starts = (self._guess(other, values) for other in others[: self._patience])
        if not (minima := search(self._planes, values, known, starts, self._patience)):
            raise NotValid(_LOST)
        least = minima[0]
        if not any(least is minimum for minimum in known):
            least = self._step(least, values, _FINE) or least
        return self._warn_if_better(least)

    def _warn_if_better(self, minimum: Minimum) -> Minimum:
        if minimum.value < self._best.value - 10 * DISTINCT and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                "A profile found a higher penalised likelihood than the estimates have. It has too "
                "many local maxima to search them all: use fewer terms, or set C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return minimum

    @cached_property
    def null(self) -> Minimum:
        """The least value where the contrasts are zero."""
        zero, near = np.zeros(len(self._se)), [self._best]
        if len(zero) == 1 and not self._is_convex and self._patience:
            # The branch on which the usual limit lies must be tried, or the two could disagree.
            near.append(self._end(-math.copysign(1.0, self._place(self._best)), _USUAL_Z))
        near.sort(key=lambda minimum: float(np.square(self._values(minimum)).sum()))
        found = [x for x in [self._continue(near[0], zero)] if x is not None]
        return self._least(zero, found, near[1:] + self._others)

    def limits(self, z: float) -> tuple[float, float]:
        away = math.copysign(1.0, self._place(self._best))
        near, far = self._end(-away, z), self._end(away, z)
        if not self._is_convex:
            # The interval must hold zero just when the test accepts it. Where the values that
            # would be accepted have a gap at zero, those beyond the gap are left out.
            is_accepted, is_held = self.rise(self.null) <= z**2, away * self._place(near) <= 0
            if is_accepted and not is_held:
                near = self._outermost([self.null], -away, z, math.inf)
            elif is_held and not is_accepted:
                near = self._outermost([self._best, *self._others], -away, z, 0.0)
        lower, upper = sorted(self._place(end) * float(self._se[0]) for end in (near, far))
        return lower, upper

    def _end(self, side: float, z: float) -> Minimum:
        if (side, z) not in self._ends:
            self._ends[side, z] = self._outermost([self._best, *self._others], side, z, math.inf)
        return self._ends[side, z]

    def _outermost(self, seeds: list[Minimum], side: float, z: float, bound: float) -> Minimum:
        """The last point towards `side`, short of `bound`, at which the rise is z²."""
        seeds = [x for x in seeds if self.rise(x) <= z**2 and side * self._place(x) < bound]
        end = self._cross(
            max(seeds, key=lambda x: side * self._place(x) + math.sqrt(z**2 - self.rise(x))),
            side,
            z,
            bound,
        )
        while True:
            beyond = [x for x in seeds if side * (self._place(x) - self._place(end)) > 0]
            if beyond:
                inside = max(beyond, key=lambda x: side * self._place(x))
            else:
                inside = self._least(self._values(end), [end], seeds if seeds[1:] else [])
                if inside.value > end.value - DISTINCT:
                    return end
            end = self._cross(inside, side, z, bound)

    def _cross(self, inside: Minimum, side: float, z: float, bound: float) -> Minimum:
        """Follow a branch outwards until the deviance has risen by z².

        The root of the rise is nearly straight, so Newton's rule on it needs few trials. Early
        trials take a step or two on their plane, much as in Venzon and Moolgavkar (1988).
        """
        origin, latest, outside = side * self._place(self._best), inside, bound
        leap = 0.0  # how far the trial at `outside` was from its start
        for _ in range(_MOST_TRIALS):
            place, start = side * self._place(latest), side * self._place(inside)
            height, slope = math.sqrt(self.rise(latest)), side * float(latest.slope[0])
            step = height * (z - height) / slope if slope > 0 else math.inf
            if (
                latest.error <= _FINE
                and abs(z - height) < 1e-4 * z
                and abs(step) < 1e-4 * abs(place - origin)
                and place + step < bound
            ):
                coef = self._guess(latest, np.array([side * (place + step)]))
                return latest._replace(coef=coef, value=self._best.value + z**2 / 2)
            target, stride = place + step, max(2 * abs(start - origin), z)
            if bound - start < 1e-6 * abs(start - origin):
                return inside
            is_bracketed = start <= target < min(outside, start + stride)
            if not is_bracketed and outside - start < leap / 16:
                # The trial outside may have fallen on another branch. Repeat it from close by.
                latest, target, outside, leap = inside, outside, bound, 0.0
            elif not is_bracketed:
                latest, target = inside, min((start + outside) / 2, start + stride)
            error = min(max((z - height) ** 2 / 10, _FINE), _ROUGH)
            found = self._step(latest, np.array([side * target]), error)
            gap = math.inf if found is None else self.rise(self._warn_if_better(found)) - z**2
            if found is not None and gap < -4 * found.error:
                inside = found
            elif found is None or gap > 4 * found.error:
                outside, leap = target, abs(target - side * self._place(latest))
            latest = found or inside
        raise NotValid(_LOST)
