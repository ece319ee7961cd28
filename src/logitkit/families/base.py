"""What is particular to a kind of outcome. The rest of inference sees only linear predictors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.fitting.problem import class_likelihood
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.likelihoods.multinomial import softmax
from logitkit.objective.rows import Block

Label: TypeAlias = str | int | float | bool


class Family(ABC):
    """It holds no rows. In every array the last axis runs over rows; `eta` and `offset` have a
    row for each of the `predictors`, and probabilities one for each of the `classes`.
    """

    classes: tuple[Label, ...]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def predictors(self) -> tuple[Label, ...]:
        """What each linear predictor is called."""

    @property
    def event(self) -> int | None:
        """The position of the class that a model of two classes is about."""
        return None

    @property
    def thresholds(self) -> tuple[str, ...]:
        """The names of the cut points between ordered classes."""
        return ()

    @property
    def has_own_intercepts(self) -> bool:
        """Whether thresholds or strata take the intercept's place."""
        return bool(self.thresholds)

    @abstractmethod
    def describe(self) -> str:
        """What the coefficients compare, to follow the response's name."""

    @abstractmethod
    def likelihood(
        self, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> Likelihood:
        """The engine's view of outcomes given as positions in `classes`."""

    @abstractmethod
    def probabilities(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def log_odds(self, eta: Floats) -> Floats:
        """Of each class against the rest, exact where its probability rounds to 0 or 1."""

    @abstractmethod
    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        """How one class's `log_odds` change with each linear predictor."""

    @abstractmethod
    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        """The Hessian of one class's probability in `eta`, times `change`."""

    def row_scores(self, block: Block, coef: Floats) -> Floats:
        """The derivative of each row's weighted log-likelihood in each linear predictor."""
        return -block.likelihood.residuals(block.design, coef)

    @abstractmethod
    def row_information(self, block: Block, coef: Floats) -> Floats:
        """The derivative of `row_scores`, negated: predictors by predictors by rows."""

    def by_predictor(self, working: Floats) -> Floats:
        """From the engine's parameters, along the first axis, to the coefficients of its columns
        in each row of `eta` in turn.
        """
        return working

    def most_likely(self, probabilities: Floats) -> Integers:
        if self.event is None:
            return np.asarray(probabilities.argmax(axis=0))
        return np.where(probabilities[self.event] >= 0.5, self.event, 1 - self.event)


@dataclass(frozen=True)
class Nominal(Family):
    """Unordered classes. Each but the `baseline` has a linear predictor: its log odds on that."""

    classes: tuple[Label, ...]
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

    def likelihood(
        self, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> Likelihood:
        codes = np.where(labels == self.baseline, 0, labels + (labels < self.baseline))
        if offset is not None:
            offset = offset[0] if self.event is not None else np.insert(offset, 0, 0.0, axis=0).T
        return class_likelihood(codes, len(self.classes), weight, offset)

    def _scores(self, eta: Floats) -> Floats:
        return np.insert(np.clip(eta, -1e300, 1e300), self.baseline, 0.0, axis=0)

    def probabilities(self, eta: Floats) -> Floats:
        return softmax(self._scores(eta))

    def log_odds(self, eta: Floats) -> Floats:
        scores = self._scores(eta)
        rests = (np.delete(scores, position, axis=0) for position in range(len(scores)))
        return np.asarray(scores - [np.logaddexp.reduce(rest, axis=0) for rest in rests])

    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        rest = softmax(np.delete(self._scores(eta), position, axis=0))
        return np.delete(np.insert(-rest, position, 1.0, axis=0), self.baseline, axis=0)

    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        p, excess = self.probabilities(eta), self._scores(change)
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


@dataclass(frozen=True)
class Matched(Nominal):
    """Two classes within strata. `eta` is a row's log odds of being its stratum's one event."""

    @property
    def name(self) -> str:
        return "conditional"

    @property
    def has_own_intercepts(self) -> bool:
        return True
