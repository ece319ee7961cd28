"""Training rows, coded for the engine."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from logitkit.design.features import Features
from logitkit.fitting.problem import Problem
from logitkit.formula.encoding import Encoder
from logitkit.formula.encoding.scoring import NotFinite
from logitkit.formula.matching import check_strata
from logitkit.formula.response import positions
from logitkit.formula.roles import Roles
from logitkit.inference.family import Family
from logitkit.inference.observations import Observations
from logitkit.inference.outcomes import Outcomes
from logitkit.parts import Held, Parts


@dataclass(frozen=True)
class Sample:
    """The rows used, or a part of them. None of it shares memory with the user's data."""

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
                raise NotFinite(f"Column {encoded.unscorable[0]}.")
            features = encoded.features
        labels = None
        if roles.trials is None:
            labels = positions(roles.response, frame[roles.response], family)
            if labels.min(initial=0) < 0:
                raise ValueError(f"Column {roles.response!r} has a label that is not a class.")
        outcomes = roles.outcomes(frame, family, labels)
        if roles.strata is not None:
            check_strata(frame, roles, outcomes)
        return cls(frame, encoder, family, features, outcomes)

    def problem(self) -> Problem:
        return observed_in(Held([self]), self.encoder, self.family).problem


def observed_in(samples: Parts[Sample], encoder: Encoder, family: Family) -> Observations:
    coded = samples.map(lambda sample: (sample.features, sample.outcomes))
    return Observations.of(coded, family, encoder.intercept, encoder.names.__getitem__)
