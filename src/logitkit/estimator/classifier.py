"""What the estimators share: reading a problem, keeping a fit, and predicting from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from logitkit import diagnoses
from logitkit.arrays import Floats
from logitkit.design.features import Features
from logitkit.estimator import inputs
from logitkit.estimator.targets import Targets, checked_offset
from logitkit.fitting.checks import require_finite
from logitkit.fitting.findings import findings
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem

if TYPE_CHECKING:
    from logitkit.formula.encoding import Encoder


class ConvergenceWarning(diagnoses.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Caught by filters for either package's warning."""


def warn(finding: Warning) -> None:
    if isinstance(finding, diagnoses.ConvergenceWarning):
        finding = ConvergenceWarning(*finding.args)
    warnings.warn(finding, stacklevel=4)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    class_weight: Any
    coef_: Any
    intercept_: Floats
    classes_: NDArray[Any]
    _encoder: Encoder | None = None
    _needs_offset = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _problem(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, penalised: bool
    ) -> tuple[Problem, Callable[[Optimum], None]]:
        """The problem, and a function that keeps its optimum: a failed fit changes nothing."""
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False; got {self.fit_intercept!r}.")
        intercept, encoder = bool(self.fit_intercept), None
        if (frame := inputs.frame_with_factors(X)) is None:
            features = inputs.numeric_features(X)
            targets = Targets.of(y, len(features.dense), sample_weight, self.class_weight, offset)
            likelihood = targets.likelihood
        else:
            targets = Targets.of(y, len(frame), sample_weight, self.class_weight, offset)
            likelihood = targets.likelihood
            if likelihood.weight is not None and not likelihood.weight.all():
                rows = np.flatnonzero(likelihood.weight)
                frame, likelihood = frame.iloc[rows], likelihood.take(rows)
            encoder = inputs.learn_encoder(frame, intercept, penalised, likelihood.weight)
            features = inputs.encoded_features(encoder, frame)

        def keep(optimum: Optimum) -> None:
            inputs.note_columns(self, X, fitting=True)
            self.classes_, self._encoder = targets.classes, encoder
            self._needs_offset = offset is not None
            self.coef_, self.intercept_ = split_coef(optimum.coef, intercept, len(self.classes_))
            for finding in findings(optimum):
                warn(finding)

        return Problem(features, likelihood, intercept, inputs.namer(X, encoder)), keep

    @property
    def terms_(self) -> NDArray[Any]:
        """The name of each column of `coef_`: categorical columns of a frame have several."""
        check_is_fitted(self)
        if self._encoder is not None:
            return np.array(self._encoder.names, dtype=object)
        unnamed = [f"x{column}" for column in range(self.coef_.shape[1])]
        return np.array(getattr(self, "feature_names_in_", unnamed), dtype=object)

    def _features(self, X: Any) -> Features:
        if self._encoder is not None:
            if not inputs.is_table(X):
                raise ValueError("This model has categorical columns, so X must be a data frame.")
            inputs.note_columns(self, X, fitting=False)
            return inputs.encoded_features(self._encoder, inputs.as_frame(X))
        if inputs.is_table(X):
            inputs.note_columns(self, X, fitting=False)
            return inputs.numeric_features(X)
        features = inputs.numeric_features(X)
        # Coefficients that were assigned by hand come with no record of the columns.
        if hasattr(self, "n_features_in_"):
            inputs.note_columns(self, X, fitting=False)
        return features

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: one value per row for two classes, else one per row and class."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        if self._needs_offset and offset is None:
            raise ValueError("This model was fitted with an offset, so pass offset= to predict.")
        features = self._features(X)
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.asarray(self.coef_)
        with np.errstate(all="ignore"):
            eta = features.scores(coef) + self.intercept_
            # BLAS may skip a column whose coefficient is zero, NaN and all.
            if not (np.isfinite(eta.sum()) and coef.all()):
                require_finite(features, inputs.namer(X, self._encoder))
        eta = eta[:, 0] if len(coef) == 1 else eta
        shift = checked_offset(offset, len(eta), len(self.classes_))
        return eta if shift is None else eta + shift

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """A row of probabilities for each row of X, in the order of `classes_`."""
        eta = self.decision_function(X, offset)
        if eta.ndim == 1:
            return np.asarray(special.expit(np.stack([-eta, eta], axis=1)))
        return np.asarray(special.softmax(eta, axis=1))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithms of `predict_proba`, finite however small the probability."""
        eta = self.decision_function(X, offset)
        if eta.ndim == 1:
            return np.asarray(special.log_expit(np.stack([-eta, eta], axis=1)))
        return np.asarray(special.log_softmax(eta, axis=1))

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class. A probability of exactly 0.5 predicts the event, `classes_[1]`."""
        eta = self.decision_function(X, offset)
        likeliest = special.expit(eta) >= 0.5 if eta.ndim == 1 else eta.argmax(axis=1)
        return np.asarray(self.classes_).take(likeliest.astype(np.intp))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self


def split_coef(coef: Floats, intercept: bool, classes: int) -> tuple[Floats, Floats]:
    """`coef_` and `intercept_` from the engine's coefficients."""
    if 1 < len(coef) < classes:
        # scikit-learn has no reference class: each column sums to zero over the classes.
        coef = np.vstack([np.zeros(coef.shape[1]), coef])
        coef -= coef.mean(axis=0)
    if not intercept:
        return coef, np.zeros(len(coef))
    return coef[:, 1:].copy(), coef[:, 0].copy()
