"""The columns that are not predictors, and how they become `Outcomes`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.conditional import check_roles
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.formula.frames import read_numbers
from logitkit.messages import option, quote_all


@dataclass(frozen=True)
class Roles:
    """Names of columns. `weights` count repeats of a row, unless they are `sampling` weights.

    A row with a sampling weight may stand for several `copies`, and has their total weight.
    """

    response: str
    weights: str | None = None
    sampling: bool = False
    trials: str | None = None
    offset: tuple[str, ...] = ()
    cluster: str | None = None
    strata: str | None = None
    copies: str | None = None

    def __post_init__(self) -> None:
        if Counter(self.columns)[self.response] > 1:
            raise ValueError(f"The response {self.response!r} cannot have another role as well.")
        if self.strata is not None:
            check_roles(self)

    @property
    def numbers(self) -> list[str]:
        names = (self.weights, self.copies, self.trials, *self.offset)
        return [name for name in names if name is not None]

    @property
    def groups(self) -> list[str]:
        return [name for name in (self.cluster, self.strata) if name is not None]

    @property
    def columns(self) -> list[str]:
        return [self.response, *self.numbers, *self.groups]

    def weight(self, frame: pd.DataFrame) -> Floats | None:
        if self.weights is None:
            return None
        values = np.array(read_numbers(self.weights, frame[self.weights]), dtype=np.float64)
        name = f"Column {self.weights!r}"
        return check_weights(values, name, len(frame)) if len(frame) else values

    def offsets(self, frame: pd.DataFrame, family: Family) -> Floats | None:
        """A row for each linear predictor."""
        if not self.offset:
            return None
        if len(self.offset) != family.n_offsets:
            need = " is one column, added to the linear predictor."
            if family.n_offsets > 1:
                need = (
                    f" needs a column for each class, in the order {quote_all(family.classes)}: "
                    "one offset added to them all would cancel."
                )
            raise ValueError(f"In this {family.name} fit, " + option("offset") + need)
        return family.relate_offsets(np.array([_finite(frame, name) for name in self.offset]))

    def outcomes(self, frame: pd.DataFrame, family: Family, labels: Integers | None) -> Outcomes:
        """Of rows that are complete and present. Without `labels` the response counts successes."""
        trials = cluster = None
        if labels is None:
            labels, trials = self._counts(frame)
        if self.cluster is not None:
            cluster = _keys(frame[self.cluster])
        offset, weight = self.offsets(frame, family), self.weight(frame)
        copies = None if self.copies is None else _finite(frame, self.copies)
        return Outcomes(labels, trials, weight, self.sampling, offset, cluster, copies)

    def _counts(self, frame: pd.DataFrame) -> tuple[Integers, Integers]:
        assert self.trials is not None
        successes, trials = (_whole(frame, name) for name in (self.response, self.trials))
        for row in np.flatnonzero(successes > trials)[:1]:
            raise ValueError(
                f"Column {self.response!r} counts more successes ({successes[row]}) than "
                f"{self.trials!r} has trials ({trials[row]})."
            )
        return successes, trials


def _keys(groups: pd.Series) -> Integers:
    """A number for each group. A table's parts share their categories, and so these numbers."""
    if isinstance(groups.dtype, pd.CategoricalDtype):
        return groups.cat.codes.to_numpy(np.int64)
    if groups.dtype.kind == "f":
        return (groups.to_numpy(np.float64) + 0.0).view(np.int64)  # adding zero turns -0.0 to 0.0
    return groups.to_numpy(np.int64) if groups.dtype.kind == "i" else pd.factorize(groups)[0]


def _finite(frame: pd.DataFrame, name: str) -> Floats:
    return check_numbers(read_numbers(name, frame[name]), f"Column {name!r}", (len(frame),))


def _whole(frame: pd.DataFrame, name: str) -> Integers:
    values = _finite(frame, name)
    for value in values[(values < 0) | (values > 2**53) | (values != np.floor(values))][:1]:
        raise ValueError(
            f"With trials, column {name!r} must hold counts: whole numbers from 0, not {value:g}."
        )
    return values.astype(np.int64)
