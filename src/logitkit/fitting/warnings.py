"""What a fit met, in words that name the columns and the remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.design.features import Features
from logitkit.diagnoses import (
    AliasingWarning,
    ConvergenceWarning,
    LogitkitWarning,
    SeparationWarning,
)
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.fitting.strategy import LARGEST_HESSIAN
from logitkit.messages import mention, option
from logitkit.solvers.solution import Status

_MOST_NAMES = 8
_MOST_LEVELS = 3
_MOST_CHARACTERS = 80
SOME_C = mention("{C} (") + mention("{C}, say)", C=1)


class SeparationCause(NamedTuple):
    """A clause for each level that separates, and the names of the infinite terms."""

    levels: Sequence[str]
    terms: Sequence[str]


class Remedies(NamedTuple):
    """Which remedies the caller's other options leave open. No message advises another."""

    penalty: bool = True
    firth: bool = True


def diagnose(
    optimum: Optimum,
    aliased: Sequence[str] | None = None,
    blame: SeparationCause | None = None,
    allowed: Remedies | None = None,
    refitted_intercepts: bool = False,
    related: Sequence[str] = (),
) -> Iterator[LogitkitWarning]:
    """A warning for each thing that the user should know of a fit.

    A caller that knows the terms behind the columns may name the `aliased` ones and those `related`
    to them, and say what to `blame` if the fit `is_separated`.
    """
    if aliased is None:
        aliased = [optimum.problem.term(j) for j in optimum.aliased.tolist()]
    if aliased:
        yield AliasingWarning(
            f"Aliased and left out: {join_names(aliased)}. Each is constant or a combination of "
            "earlier columns, so it has no effect of its own."
            + f" Its effect is merged into that of {join_names(related)}."
            * bool(related)
        )
    if is_separated(optimum):
        blame = blame or SeparationCause(
            (), [optimum.problem.term(j) for j in infinite_columns(optimum)]
        )
        yield _separated(optimum, blame, allowed or Remedies(), refitted_intercepts)
    is_explained = optimum.separation is None and is_separated(optimum)
    if not (optimum.solution.converged or is_explained):
        yield _stopped_short(optimum)


def is_separated(optimum: Optimum) -> bool:
    """Whether separation was proved or, in a model too large for that, is apparent."""
    return optimum.separation is not None or optimum.solution.status is Status.DIVERGING


def infinite_columns(optimum: Optimum) -> list[int]:
    coef = optimum.coef
    is_infinite = optimum.infinite()[: coef.size].reshape(coef.shape).any(axis=0)
    return list(np.flatnonzero(is_infinite).tolist())


def is_on_host(problem: Problem) -> bool:
    return not problem.cases.in_memory or type(problem.features) is Features


def join_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    cut = _MOST_CHARACTERS
    return ", ".join(name[:cut] + "..." * (len(name) > cut) for name in names[:_MOST_NAMES]) + more


def cause_of_separation(levels: Sequence[str]) -> str:
    if (more := len(levels) - _MOST_LEVELS) > 0:
        levels = [*levels[:_MOST_LEVELS], f"and likewise {more:,} more level{'s' * (more > 1)}"]
    return "; ".join(levels) or "some outcomes are predicted perfectly"


def _separated(
    optimum: Optimum, blame: SeparationCause, allowed: Remedies, refitted: bool
) -> LogitkitWarning:
    cause = cause_of_separation(blame.levels)
    if optimum.separation is None:
        return SeparationWarning(
            f"The data appear to be separated: {cause}. Some coefficients grow without bound; "
            f"among over {LARGEST_HESSIAN:,} they are not named. "
            + _remedy(optimum, blame, allowed)
        )
    if optimum.firth:
        flic = ", with the intercept refitted so that the mean probability is the observed rate"
        outcome = f"Firth's estimates, which are finite, are given instead{flic * refitted}."
    else:
        outcome = "No finite value estimates them. " + _remedy(optimum, blame, allowed)
    return SeparationWarning(
        f"The data are separated: {cause}. Maximum likelihood sends these terms to infinity: "
        f"{join_names(blame.terms)}. " + outcome
    )


def _remedy(optimum: Optimum, blame: SeparationCause, allowed: Remedies) -> str:
    if optimum.settings.penalised:
        return "For finite estimates, give every term a penalty_factor above 0."
    if not allowed.penalty:
        merge = "merge such a level with another, or " * bool(blame.levels)
        return f"For finite estimates, {merge}leave out a term that separates."
    firth = (
        allowed.firth
        and optimum.settings.bounds is None
        and is_on_host(optimum.problem)
        and optimum.separation is not None
    )
    return (
        "For finite estimates, set "
        + SOME_C
        + (mention(" or {firth}.", firth=True) if firth else ".")
    )


def _stopped_short(optimum: Optimum) -> LogitkitWarning:
    status, settings = optimum.solution.status, optimum.settings
    if status is Status.ITERATION_LIMIT or status is Status.OVERSHOOTING:
        return ConvergenceWarning(_at_limit(status, settings))
    return ConvergenceWarning(
        "The fit did not converge: rounding errors hid any further progress. Look for extreme "
        "values in the columns, weights or offset"
        + (mention(", or lower {C}.") if settings.penalised else ".")
    )


def _at_limit(status: Status, settings: Settings) -> str:
    reached = mention("reached {max_iter} before it converged. ", max_iter=int(settings.max_iter))
    if settings.solver != "gd":
        return "The fit " + reached + mention("Raise {max_iter}.")
    scaling = "" if settings.standardize else mention(", set {standardize}", standardize=True)
    others = scaling + mention(" or use {solver}.", solver="auto")
    if status is Status.ITERATION_LIMIT:
        return (
            "Gradient descent " + reached + mention("Raise {max_iter} or {learning_rate}") + others
        )
    rate = option("learning_rate", float(settings.learning_rate))
    return (
        "Gradient descent diverged: "
        + rate
        + mention(" makes the loss rise. Lower {learning_rate}")
        + others
    )
