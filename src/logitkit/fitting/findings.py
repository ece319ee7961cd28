"""What a fit met, in words that name the columns and the remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from logitkit.diagnoses import (
    AliasingWarning,
    ConvergenceWarning,
    LogitkitWarning,
    SeparationWarning,
)
from logitkit.fitting.descent import LARGEST_HESSIAN
from logitkit.fitting.optimum import Optimum
from logitkit.solvers.solution import Status

_MOST_NAMES = 100


def findings(
    optimum: Optimum, aliased: Sequence[str] | None = None, infinite: Sequence[str] | None = None
) -> Iterator[LogitkitWarning]:
    """A warning for each thing that the user should know of a fit.

    A door that has its own names for the `aliased` or `infinite` terms may give them.
    """
    if aliased is None:
        aliased = [optimum.problem.term(j) for j in optimum.aliased.tolist()]
    if aliased:
        yield AliasingWarning(
            f"Aliased and left out: {listed(aliased)}. Each is constant or a combination of "
            "earlier columns, so it has no effect of its own."
        )
    if optimum.separation is not None:
        terms = listed(_infinite_columns(optimum) if infinite is None else infinite)
        outcome = (
            "Firth's penalised estimates, which are finite, are given instead."
            if optimum.firth
            else "No finite value estimates them, and predictions are the limiting probabilities. "
            "A penalty (set C) or, where it applies, firth=True gives finite estimates."
        )
        yield SeparationWarning(
            "The data are separated: some outcomes are predicted perfectly, so maximum likelihood "
            f"sends these terms to infinity: {terms}. {outcome}"
        )
    if not optimum.solution.converged:
        yield _stopped_short(optimum)


def _infinite_columns(optimum: Optimum) -> list[str]:
    coef = optimum.coef
    is_infinite = optimum.infinite()[: coef.size].reshape(coef.shape).any(axis=0)
    return [optimum.problem.term(j) for j in np.flatnonzero(is_infinite).tolist()]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _stopped_short(optimum: Optimum) -> LogitkitWarning:
    status, settings = optimum.solution.status, optimum.settings
    scaling = "" if settings.standardize else ", set standardize=True"
    if status is Status.OVERSHOOTING:
        return ConvergenceWarning(
            f"Gradient descent diverged: learning_rate={settings.learning_rate:g} makes the loss "
            f"rise. Lower learning_rate{scaling} or use solver='auto'."
        )
    if status is Status.ITERATION_LIMIT and settings.solver == "gd":
        return ConvergenceWarning(
            f"Gradient descent reached max_iter={settings.max_iter} before it converged. Raise "
            f"max_iter or learning_rate{scaling} or use solver='auto'."
        )
    if status is Status.ITERATION_LIMIT:
        return ConvergenceWarning(
            f"The fit reached max_iter={settings.max_iter} before it converged. Raise max_iter."
        )
    if status is Status.DIVERGING:
        return SeparationWarning(
            "The data appear to be separated: some coefficients grow without bound. With over "
            f"{LARGEST_HESSIAN:,} coefficients they are not named. Set C to add a penalty."
        )
    return ConvergenceWarning(
        "The fit did not converge: rounding errors hid any further progress. Look for extreme "
        "values in the columns, weights or offset, or lower C."
    )
