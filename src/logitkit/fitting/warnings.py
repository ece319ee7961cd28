"""Warnings of aliasing, separation and failure to converge, with the columns and the remedy."""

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
from logitkit.messages import mention, option
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.solvers.solution import Status

_MOST_LEVELS, _MOST_RELATED = 3, 2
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
        merged = f" Its effect is merged into that of {join_names(related, _MOST_RELATED)}."
        yield AliasingWarning(
            f"Aliased and left out: {join_names(aliased)}. Each is constant or a combination of "
            f"earlier columns, so it has no effect of its own.{merged * bool(related)}"
        )
    if is_separated(optimum):
        if blame is None:
            blame = SeparationCause((), [*map(optimum.problem.term, infinite_columns(optimum))])
        text = _explain_separation(optimum, blame, allowed or Remedies(), refitted_intercepts)
        yield SeparationWarning(text)
    is_explained = optimum.separation is None and is_separated(optimum)
    if not (optimum.solution.converged or is_explained):
        yield ConvergenceWarning(_explain_stop(optimum.solution.status, optimum.settings))


def is_separated(optimum: Optimum) -> bool:
    """Whether separation was proved or, in a model too large for that, is apparent."""
    return optimum.separation is not None or optimum.solution.status is Status.DIVERGING


def infinite_columns(optimum: Optimum) -> list[int]:
    coef = optimum.coef
    is_infinite = optimum.infinite()[: coef.size].reshape(coef.shape).any(axis=0)
    return list(np.flatnonzero(is_infinite).tolist())


def is_on_host(problem: Problem) -> bool:
    """Whether the rows are anywhere but on a device such as a GPU."""
    return not problem.cases.in_memory or type(problem.features) is Features


def join_names(names: Sequence[str], most: int = 8) -> str:
    """The first few names, each cut to a readable length, and a count of the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:80] + "..." * (len(name) > 80) for name in names[:most]) + more


def cause_of_separation(levels: Sequence[str]) -> str:
    if (more := len(levels) - _MOST_LEVELS) > 0:
        levels = [*levels[:_MOST_LEVELS], f"and likewise {more:,} more level{'s' * (more > 1)}"]
    return "; ".join(levels) or "some outcomes are predicted perfectly"


def _explain_separation(
    optimum: Optimum, blame: SeparationCause, allowed: Remedies, refitted: bool
) -> str:
    cause, remedy = cause_of_separation(blame.levels), _advise(optimum, blame, allowed)
    if optimum.separation is None:
        return (
            f"The data appear to be separated: {cause}. Some coefficients grow without bound; "
            f"among over {LARGEST_HESSIAN:,} they are not named. " + remedy
        )
    outcome = "No finite value estimates them. " + remedy
    if optimum.firth:
        flic = ", with the intercept refitted so that the mean probability is the observed rate"
        outcome = f"Firth's estimates, which are finite, are given instead{flic * refitted}."
    return (
        f"The data are separated: {cause}. Maximum likelihood sends these terms to infinity: "
        f"{join_names(blame.terms)}. " + outcome
    )


def _advise(optimum: Optimum, blame: SeparationCause, allowed: Remedies) -> str:
    if optimum.settings.penalised:
        return "For finite estimates, give every term a penalty_factor above 0."
    if not allowed.penalty:
        merge = "merge such a level with another, or " * bool(blame.levels)
        return f"For finite estimates, {merge}leave out a term that separates."
    is_plain = optimum.settings.bounds is None and is_on_host(optimum.problem)
    firth = allowed.firth and is_plain and optimum.separation is not None
    return "For finite estimates, set " + SOME_C + mention(" or {firth}" * firth + ".", firth=True)


def _explain_stop(status: Status, settings: Settings) -> str:
    """Why a fit ended before it converged, and what to change."""
    scaling = "" if settings.standardize else mention(", set {standardize}", standardize=True)
    others = scaling + mention(" or use {solver}.", solver="auto")
    if status is Status.OVERSHOOTING:
        rate = option("learning_rate", float(settings.learning_rate))
        advice = mention(" makes the loss rise. Lower {learning_rate}") + others
        return "Gradient descent diverged: " + rate + advice
    if status is not Status.ITERATION_LIMIT:
        return mention(
            "The fit did not converge: rounding errors hid any further progress. Look for extreme "
            "values in the columns, weights or offset" + ", or lower {C}" * settings.penalised + "."
        )
    reached = mention("reached {max_iter} before it converged. ", max_iter=int(settings.max_iter))
    if settings.solver != "gd":
        return "The fit " + reached + mention("Raise {max_iter}.")
    return "Gradient descent " + reached + mention("Raise {max_iter} or {learning_rate}") + others
