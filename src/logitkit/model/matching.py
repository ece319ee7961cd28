"""What a conditional fit asks of its strata, and what it reports of them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Integers
from logitkit.diagnoses import AliasingWarning, LogitkitWarning
from logitkit.families.conditional import first_rows, is_zero
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.problem import Problem
from logitkit.fitting.warnings import join_names
from logitkit.messages import quote
from logitkit.model.roles import Roles

# The recursion holds a few numbers for every row of a stratum and every count of its events.
_MOST_STEPS = 20_000_000


def check_strata(frame: pd.DataFrame, roles: Roles, outcomes: Outcomes) -> None:
    stratum = outcomes.stratum
    assert stratum is not None

    def first_where(is_wrong: Flags) -> Iterator[str]:
        for row in np.flatnonzero(is_wrong)[:1]:
            label = frame[roles.strata].iloc[[row]].tolist()[0]
            yield f"stratum {quote(label)} of {roles.strata!r}"

    if not len(outcomes.cases.row):
        raise ValueError(
            f"No stratum of {roles.strata!r} has both outcomes of {roles.response!r}, so none "
            "carries information. Each must be a matched set of rows to compare."
        )
    first = first_rows(stratum)
    for name in first_where(outcomes.weights != outcomes.weights[first]):
        raise ValueError(
            f"Column {roles.weights!r} varies within {name}. The likelihood has one factor for "
            "each stratum, so all its rows must have the same sampling weight."
        )
    if outcomes.cluster is not None:
        for name in first_where(outcomes.cluster != outcomes.cluster[first]):
            raise ValueError(
                f"Strata must nest within clusters, but {name} lies in more than one cluster of "
                f"{roles.cluster!r}."
            )
    for name in first_where(_steps(stratum, outcomes.response)[stratum] > _MOST_STEPS):
        raise ValueError(
            f"The exact likelihood of {name} is too large: its rows times those of its rarer "
            f"outcome exceed {_MOST_STEPS:,}. Strata this large can be an ordinary factor in the "
            "formula instead."
        )


def _steps(stratum: Integers, labels: Integers) -> Integers:
    sizes, ones = (
        np.bincount(stratum),
        np.bincount(stratum[labels == 1], minlength=stratum.max() + 1),
    )
    return np.asarray(sizes * np.minimum(ones, sizes - ones))


def unvarying(problem: Problem, roles: Roles) -> list[str]:
    """The columns that are constant within every informative stratum. Some other must not be."""
    names = [problem.name(j) for j in np.flatnonzero(is_zero(problem.features)).tolist()]
    if len(names) == problem.features.shape[1] and (names or not roles.offset):
        raise ValueError(
            f"No term varies within any stratum of {roles.strata!r} that has both outcomes, so "
            f"there is nothing to estimate. The terms are: {join_names(names) or 'none'}."
        )
    return names


def unvarying_warning(names: list[str], roles: Roles) -> LogitkitWarning:
    return AliasingWarning(
        f"These terms do not vary within any stratum of {roles.strata!r} that has both outcomes: "
        f"{join_names(names)}. Conditioning on the strata removes them, so their effects cannot be "
        "estimated, though their interactions with terms that vary can."
    )
