"""Turns the arguments of `fit` into the engine's `Problem`, wherever X is stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.device.array_api import is_on_device
from logitkit.diagnoses import LogitkitWarning
from logitkit.estimator import validation
from logitkit.estimator.array_api import check_features, read_device_targets
from logitkit.estimator.columns import find_converted_levels
from logitkit.estimator.dask import build_dask_problem
from logitkit.estimator.targets import Classes, read_targets
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.warnings import diagnose, is_separated
from logitkit.partitions.dask_types import is_dask

if TYPE_CHECKING:
    from logitkit.formula.encoder import Encoder


@dataclass(frozen=True)
class TrainingSet:
    """A problem, with the classes and the encoder that relate it to the user's y and X.

    A frame with factors loses its rows of weight zero; `rows` then lists those of X that remain.
    `converted_levels` is what `find_converted_levels` found in such a frame.
    """

    problem: Problem
    classes: Classes
    encoder: Encoder | None = None
    rows: Integers | None = None
    converted_levels: dict[str, str] | None = None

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
    ) -> TrainingSet:
        """Check and encode the arguments. With a penalty, every level of a factor gets a column."""
        intercept = validation.require_flag("fit_intercept", fit_intercept)
        if is_dask(X):
            training = cls(
                *build_dask_problem(X, y, sample_weight, offset, class_weight, intercept, penalised)
            )
            if training.encoder is None:
                return training
            columns = validation.as_frame(validation.empty_like(X))
            return replace(training, converted_levels=find_converted_levels(columns))
        encoder, rows, converted = None, None, None
        if is_on_device(X):
            features = check_features(X)
            classes, likelihood = read_device_targets(X, y, sample_weight, class_weight, offset)
        elif (frame := validation.frame_with_factors(X)) is None:
            features = validation.numeric_features(X)
            classes, likelihood = read_targets(
                y, features.shape[0], sample_weight, class_weight, offset
            )
        else:
            from logitkit.formula.encoder import Encoder

            classes, likelihood = read_targets(y, len(frame), sample_weight, class_weight, offset)
            if (rows := likelihood.present_rows()) is not None:
                frame, likelihood = frame.iloc[rows], likelihood.take(rows)
            formula = validation.formula_of(frame, intercept)
            encoder = Encoder.learn(formula, frame, all_levels=penalised, weights=likelihood.weight)
            features = validation.encode(encoder, frame).features
            converted = find_converted_levels(frame)
        problem = Problem.of(features, likelihood, intercept, validation.column_namer(X, encoder))
        return cls(problem, classes, encoder, rows, converted)

    def diagnose(self, optimum: Optimum) -> list[LogitkitWarning]:
        """The warnings of a fit, which name any level that separates the classes."""
        culprit = None
        if is_separated(optimum):
            from logitkit.families.nominal import Nominal
            from logitkit.model.separation import explain_separation

            labels = self.classes.labels[self.classes.present].tolist()
            culprit = explain_separation(optimum, self.encoder, Nominal(tuple(labels)))
        # At the limit of the ridge path, aliased columns share a coefficient, so none is named.
        return [*diagnose(optimum, None if optimum.shared is None else [], culprit)]

    def constant_coef(self) -> Floats:
        """Coefficients of zero, which stand in for a fit if the weights leave one class."""
        problem = self.problem.without_absent_rows()
        problem.require_finite()
        return np.zeros((1, problem.intercept + problem.columns))
