"""The training rows under other weights, which is how a fold or a bootstrap resample is fitted.

Weights belong to cases: the rows or, with trials, their two outcomes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.families.roles import Roles
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.parser import Formula
from logitkit.model.prepare import CodedRows, read_training_outcomes, weigh_outcomes


class Reweighting:
    """Learns from and poses the `coded` rows again. `weight` is each case's own."""

    def __init__(self, formula: Formula, coded: CodedRows, roles: Roles, missing: str) -> None:
        self._formula, self.coded, self._roles, self._missing = formula, coded, roles, missing
        row, _, weight = coded.outcomes.cases
        self.weight = np.ones(len(row)) if weight is None else weight
        # Whether a case's weight counts independent observations, which may go separate ways.
        self.is_divisible = weight is not None and not (roles.groups or roles.sampling)
        self._problem: Problem | None = None

    def relearn(self, weight: Floats) -> CodedRows:
        """All the rows, coded by the means, scales, knots and bins that these weights give."""
        coded, outcomes = self.coded, self.coded.outcomes
        if not coded.has_variables:
            return coded
        share = np.bincount(outcomes.cases.row, weight, len(outcomes)) / outcomes.totals
        repeats = share * outcomes.repeats
        weighed = None
        if coded.encoder.schema.woe_terms:
            # A family may have recoded the outcomes, and left some out of its cases.
            own = read_training_outcomes(coded.frame, coded.family, self._roles)
            by_case = share if own.trials is None else weight / self.weight
            weighed = weigh_outcomes(own, coded.family, by_case)
        encoder = coded.encoder.relearn(self._formula, coded.frame, repeats, self._missing, weighed)
        # Another mean could put a row outside a function's domain, as in log(center(x) + 1).
        if encoder is coded.encoder or (encoded := encoder.encode(coded.frame)).unscorable:
            return coded
        return replace(coded, encoder=encoder, features=encoded.features)

    def pose(self, coded: CodedRows, weight: Floats, settings: Settings) -> Problem:
        """The problem of the cases that have weight. `settings` may vary only in C."""
        if coded is self.coded:
            problem = self._problem = self._problem or coded.problem(settings)
        else:
            problem = coded.problem(settings)
        likelihood: Any = problem.likelihood
        weighted = problem.with_rows(problem.features, replace(likelihood, weight=weight))
        return weighted.without_absent_rows()
