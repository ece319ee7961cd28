"""The training rows: which are used, and what the engine is given of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitkit.arrays import Flags
from logitkit.design.features import Features
from logitkit.fitting.problem import Problem
from logitkit.formula.encoding import Encoder, complete_cases
from logitkit.formula.encoding.columns import read_numbers
from logitkit.formula.matching import check_strata
from logitkit.formula.model import Dropped
from logitkit.formula.response import positions
from logitkit.formula.roles import Roles
from logitkit.inference.analysis import problem_of
from logitkit.inference.family import Family
from logitkit.inference.outcomes import Outcomes


def is_absent(frame: pd.DataFrame, roles: Roles) -> Flags:
    """A row of zero weight, or with no successes in no trials, is absent whatever else it holds."""
    absent = np.zeros(len(frame), dtype=bool)
    if roles.weights is not None:
        absent |= read_numbers(roles.weights, frame[roles.weights]) == 0
    if roles.trials is not None:
        successes, trials = (read_numbers(c, frame[c]) for c in (roles.response, roles.trials))
        absent |= (trials == 0) & ~(successes > 0)
    return absent


def usable_rows(
    frame: pd.DataFrame, roles: Roles, required: Sequence[str]
) -> tuple[pd.DataFrame, Dropped]:
    """The rows that are present, and complete in the roles and the `required` predictors."""
    if (absent := is_absent(frame, roles)).all():
        raise ValueError("Every row has a weight of zero or no trials, so there is nothing to fit.")
    frame = frame[~absent] if absent.any() else frame
    complete, gaps = complete_cases(frame, [*roles.columns, *required])
    dropped = Dropped(int(np.count_nonzero(~complete)), gaps, int(np.count_nonzero(absent)))
    if not complete.any():
        raise ValueError(f"No row is complete. Missing values by column: {dropped.causes()}.")
    return frame[complete] if dropped.missing else frame, dropped


@dataclass(frozen=True)
class Sample:
    """The rows used. None of it shares memory with the user's data."""

    frame: pd.DataFrame
    encoder: Encoder
    family: Family
    features: Features
    outcomes: Outcomes

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        encoder: Encoder,
        family: Family,
        roles: Roles,
        features: Features | None = None,
    ) -> Sample:
        if features is None:
            encoded = encoder.encode(frame)
            if encoded.unscorable:
                raise ValueError(f"Column {encoded.unscorable[0]}.")
            features = encoded.features
        labels = None
        if roles.trials is None:
            labels = positions(roles.response, frame[roles.response], family)
            if labels.min() < 0:
                raise ValueError(f"Column {roles.response!r} has a label that is not a class.")
        outcomes = roles.outcomes(frame, family, labels)
        if roles.strata is not None:
            check_strata(frame, roles, outcomes)
        return cls(frame, encoder, family, features, outcomes)

    def problem(self) -> Problem:
        intercept, name = self.encoder.intercept, self.encoder.names.__getitem__
        return problem_of(self.features, self.family, self.outcomes, intercept, name)
