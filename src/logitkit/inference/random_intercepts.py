"""The spread of random intercepts: its profile interval, and what follows from it."""

import math
from functools import cache

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.random_intercepts import LARGEST_SD, carry_to, descend
from logitkit.partitions.threads import numeric_context
from logitkit.solvers.newton import Stopping
from logitkit.solvers.solution import Status


def derive_measures(sd: Floats) -> dict[str, Floats]:
    """The intraclass correlation on the logistic scale, and the median odds ratio between two
    groups (Larsen and Merlo, American Journal of Epidemiology 2005). Both rise with `sd`.
    """
    with np.errstate(all="ignore"):
        icc = 1 / (1 + math.pi**2 / 3 / np.square(sd))
        return {
            "sd": sd,
            "icc": icc,
            "median_odds_ratio": np.exp(math.sqrt(2) * special.ndtri(0.75) * sd),
        }


def compare_with_boundary(chisq: float) -> dict[str, float]:
    """The likelihood-ratio test of no spread. Half of the null distribution is at zero (Self and
    Liang, JASA 1987).
    """
    return {"chisq": chisq, "p_value": float(special.chdtrc(1, chisq) / 2) if chisq > 0 else 1.0}


@numeric_context()
def profile_sd(optimum: Optimum, z: float) -> tuple[float, float]:
    """The standard deviations at which the deviance has risen by z², or else zero and infinity."""
    from scipy.optimize import brentq

    assert optimum.boundary is not None
    best = optimum.solution.coef
    if optimum.separation is not None:
        best = optimum.separation.finite_part(best)
    least, sd, known = optimum.loss.evaluate(best).value, float(best[-1]), [best]
    stopping = Stopping(math.sqrt(1e-9 / max(least, 1.0)), max_iter=200)

    @cache
    def find_excess(trial: float) -> float:
        """The root of the rise in deviance, which is nearly straight in sd, less z."""
        value = optimum.boundary if trial == 0 else least if trial == sd else None
        if value is None:
            start = carry_to(trial, min(known, key=lambda own: abs(own[-1] - trial)))
            _, found = descend(optimum.loss, start, stopping, holds_sd=True)
            # A search stalls only where the error of the integral hides any further gain.
            if found.status not in (Status.CONVERGED, Status.STALLED):
                raise NotValid("No interval for the standard deviation: a fit did not converge.")
            known.append(found.coef)
            value = found.history[-1]
        return math.sqrt(2 * max(value - least, 0.0)) - z

    def cross(inside: float, outside: float) -> float:
        return float(brentq(find_excess, inside, outside, xtol=1e-7, rtol=1e-7))

    def search(side: float) -> float:
        inside, step = sd, min(z * float(np.linalg.norm(root[-1])), max(sd, 1.0))
        while find_excess(outside := min(max(inside + side * step, 0.0), LARGEST_SD)) < 0:
            if outside in (0.0, LARGEST_SD):
                return math.inf if outside else 0.0
            inside, step = outside, step * (0.25 if inside == sd else 3)
        return cross(inside, outside)

    root = optimum.covariance_root()
    return search(-1), search(1)
