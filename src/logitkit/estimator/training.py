"""The arguments of `fit`, read into a problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import LogitkitWarning
from logitkit.estimator import chunks, inputs
from logitkit.estimator.chunked_training import chunked_problem
from logitkit.estimator.classes import Classes
from logitkit.estimator.targets import Targets
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.warnings import diagnose, is_separated

if TYPE_CHECKING:
    from logitkit.formula.encoder import Encoder


@dataclass(frozen=True)
class Training:
    """`rows` are those of X that the problem holds, where it does not hold them all."""

    problem: Problem
    classes: Classes
    encoder: Encoder | None = None
    rows: Integers | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        class_weight: Any,
        fit_intercept: object,
        penalised: bool,
    ) -> Training:
        intercept = require_flag("fit_intercept", fit_intercept)
        if chunks.is_dask(X):
            return cls(
                *chunked_problem(X, y, sample_weight, offset, class_weight, intercept, penalised)
            )
        if (frame := inputs.frame_with_factors(X)) is None:
            features = inputs.numeric_features(X)
            targets = Targets.of(y, len(features.dense), sample_weight, class_weight, offset)
            problem = Problem.of(features, targets.likelihood, intercept, inputs.namer(X, None))
            return cls(problem, targets.classes)
        targets = Targets.of(y, len(frame), sample_weight, class_weight, offset)
        likelihood = targets.likelihood
        if (rows := likelihood.present_rows()) is not None:
            frame, likelihood = frame.iloc[rows], likelihood.take(rows)
        encoder = inputs.learn_encoder(frame, intercept, penalised, likelihood.weight)
        features = inputs.encode(encoder, frame).features
        problem = Problem.of(features, likelihood, intercept, inputs.namer(X, encoder))
        return cls(problem, targets.classes, encoder, rows)

    def findings(self, optimum: Optimum) -> list[LogitkitWarning]:
        """The warnings of a fit, which name any level that separates the classes."""
        culprit = None
        if is_separated(optimum):
            from logitkit.families.nominal import Nominal
            from logitkit.model.separation import explain_separation

            labels = self.classes.labels[self.classes.present].tolist()
            culprit = explain_separation(optimum, self.encoder, Nominal(tuple(labels)))
        # At the limit of the ridge path, aliased columns are not left out.
        return [*diagnose(optimum, None if optimum.shared is None else [], culprit)]

    def constant_coef(self) -> Floats:
        """In place of a fit, where the weights leave one class."""
        problem = self.problem.without_absent_rows()
        problem.require_finite()
        return np.zeros((1, problem.intercept + problem.columns))


def require_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)
