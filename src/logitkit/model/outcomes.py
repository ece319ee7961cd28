"""Reading a frame's response, weights, offsets and clusters as `Outcomes`."""

from __future__ import annotations

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.outcomes import Outcomes
from logitkit.families.roles import Roles
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.formula.frames import read_numbers
from logitkit.messages import option, quote_all


def read_weights(roles: Roles, frame: pd.DataFrame) -> Floats | None:
    if roles.weights is None:
        return None
    values = np.array(read_numbers(roles.weights, frame[roles.weights]), dtype=np.float64)
    name = f"Column {roles.weights!r}"
    return check_weights(values, name, len(frame)) if len(frame) else values


def read_offsets(roles: Roles, frame: pd.DataFrame, family: Family) -> Floats | None:
    """The offsets, with a row for each linear predictor, or None if there are none."""
    if not roles.offset:
        return None
    if len(roles.offset) != family.n_offsets:
        need = " is one column, added to the linear predictor."
        if family.n_offsets > 1:
            need = (
                f" needs a column for each class, in the order {quote_all(family.classes)}: "
                "one offset added to them all would cancel."
            )
        raise ValueError(f"In this {family.name} fit, " + option("offset") + need)
    return family.relate_offsets(np.array([_read_finite(frame, name) for name in roles.offset]))


def read_outcomes(
    roles: Roles, frame: pd.DataFrame, family: Family, labels: Integers | None
) -> Outcomes:
    """The outcomes of complete rows. Without `labels`, the response counts successes."""
    trials = cluster = None
    if labels is None:
        labels, trials = _read_counts(roles, frame)
    if roles.cluster is not None:
        cluster = _number_groups(frame[roles.cluster])
    offset, weight = read_offsets(roles, frame, family), read_weights(roles, frame)
    copies = None if roles.copies is None else _read_finite(frame, roles.copies)
    return Outcomes(labels, trials, weight, roles.sampling, offset, cluster, copies)


def _read_counts(roles: Roles, frame: pd.DataFrame) -> tuple[Integers, Integers]:
    assert roles.trials is not None
    successes, trials = (_read_whole(frame, name) for name in (roles.response, roles.trials))
    for row in np.flatnonzero(successes > trials)[:1]:
        raise ValueError(
            f"Column {roles.response!r} counts more successes ({successes[row]}) than "
            f"{roles.trials!r} has trials ({trials[row]})."
        )
    return successes, trials


def _number_groups(groups: pd.Series) -> Integers:
    """A number for each group. Partitions share their categories, and so these numbers."""
    if isinstance(groups.dtype, pd.CategoricalDtype):
        return groups.cat.codes.to_numpy(np.int64)
    if groups.dtype.kind == "f":
        return (groups.to_numpy(np.float64) + 0.0).view(np.int64)  # adding zero turns -0.0 to 0.0
    return groups.to_numpy(np.int64) if groups.dtype.kind == "i" else pd.factorize(groups)[0]


def _read_finite(frame: pd.DataFrame, name: str) -> Floats:
    return check_numbers(read_numbers(name, frame[name]), f"Column {name!r}", (len(frame),))


def _read_whole(frame: pd.DataFrame, name: str) -> Integers:
    values = _read_finite(frame, name)
    for value in values[(values < 0) | (values > 2**53) | (values != np.floor(values))][:1]:
        raise ValueError(
            f"With trials, column {name!r} must hold counts: whole numbers from 0, not {value:g}."
        )
    return values.astype(np.int64)
