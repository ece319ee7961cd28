"""Binary and multinomial logistic regression: classes that have no order.

`eta` has a row of log odds for each class but the baseline, and a column for each row of data. The
likelihood numbers the baseline as class 0. `Family` documents the methods.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.features import Features
from logitkit.families.base import Family, Label, SavedFamily
from logitkit.families.outcomes import Outcomes
from logitkit.families.roles import Roles, StrataCounts
from logitkit.fitting.problem import Cases, class_likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.likelihoods.multinomial import softmax
from logitkit.objective.rows import Block


@dataclass(frozen=True)
class Nominal(Family):
    """The baseline-category logit: each other class has its log odds against the `baseline`."""

    kind = "nominal"
    has_firth = True

    baseline: int = 0

    @property
    def name(self) -> str:
        return "binary" if len(self.classes) == 2 else "multinomial"

    @property
    def predictors(self) -> tuple[Label, ...]:
        return self.classes[: self.baseline] + self.classes[self.baseline + 1 :]

    @property
    def event(self) -> int | None:
        return 1 - self.baseline if len(self.classes) == 2 else None

    def describe(self) -> str:
        baseline = self.classes[self.baseline]
        if self.event is None:
            return f"{len(self.classes)} classes, each against {baseline}"
        return f"event {self.classes[self.event]}, against {baseline}"

    def save(self) -> SavedFamily:
        return SavedFamily(self.kind, self.classes, self.baseline)

    @classmethod
    def load(cls, saved: SavedFamily, roles: Roles, counts: StrataCounts | None) -> Self:
        if saved.baseline is None or saved.baseline >= len(saved.classes):
            raise ValueError("baseline is not valid.")
        return cls(saved.classes, saved.baseline)

    @property
    def engine_classes(self) -> tuple[Label, ...]:
        return self.classes[self.baseline], *self.predictors

    @property
    def n_offsets(self) -> int:
        return len(self.classes) if self.event is None else 1

    def relate_offsets(self, columns: Floats) -> Floats:
        if self.event is not None:
            return columns
        return np.asarray(np.delete(columns, self.baseline, axis=0) - columns[self.baseline])

    def build_cases(self, features: Features, outcomes: Outcomes) -> Cases:
        (row, labels, weight), offset = outcomes.cases, outcomes.case_offset
        codes = np.where(labels == self.baseline, 0, labels + (labels < self.baseline))
        if offset is not None:
            offset = offset[0] if self.event is not None else np.insert(offset, 0, 0.0, axis=0).T
        likelihood = class_likelihood(codes, len(self.classes), weight, offset)
        return Cases(features if outcomes.trials is None else features.take(row), likelihood)

    def _logits(self, eta: Floats) -> Floats:
        return np.insert(np.clip(eta, -1e300, 1e300), self.baseline, 0.0, axis=0)

    def probabilities(self, eta: Floats) -> Floats:
        return softmax(self._logits(eta))

    def log_odds(self, eta: Floats) -> Floats:
        logits = self._logits(eta)
        rests = (np.delete(logits, position, axis=0) for position in range(len(logits)))
        return np.asarray(logits - [np.logaddexp.reduce(rest, axis=0) for rest in rests])

    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        rest = softmax(np.delete(self._logits(eta), position, axis=0))
        return np.delete(np.insert(-rest, position, 1.0, axis=0), self.baseline, axis=0)

    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        p, excess = self.probabilities(eta), self._logits(change)
        excess -= (p * excess).sum(axis=0)
        gradient: Floats = -p[position] * p * (excess + excess[position])
        gradient[position] += p[position] * excess[position]
        return np.delete(gradient, self.baseline, axis=0)

    def row_information(self, block: Block, coef: Floats) -> Floats:
        likelihood, size = block.likelihood, len(self.classes)
        assert isinstance(likelihood, ClassLikelihood)
        information = np.zeros((size, size, block.design.rows))
        for k, other, weight in likelihood.pairs(likelihood.probabilities(block.design, coef)):
            information[k, k] += weight
            information[other, other] += weight
            information[k, other] = information[other, k] = -weight
        return information[1:, 1:]
