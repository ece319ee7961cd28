"""What the estimators share: reading a problem, keeping a fit, and predicting from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit import diagnoses
from logitkit.arrays import Flags, Floats
from logitkit.design.features import Features
from logitkit.device import prediction as device_prediction
from logitkit.device.array_api import is_on_device
from logitkit.estimator import chunks, inputs, lazy, on_device, pickling, prediction
from logitkit.estimator.caveats import Caveats, binding_collinearities
from logitkit.estimator.classes import checked_offset
from logitkit.estimator.pairing import check_pairing
from logitkit.estimator.targets import Targets, accuracy, label_array, require_discrete
from logitkit.estimator.training import Training
from logitkit.fitting.checks import require_finite
from logitkit.fitting.collinearity import Collinearities
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.path import for_every_class
from logitkit.fitting.settings import Settings

if TYPE_CHECKING:
    from logitkit.api import Fit
    from logitkit.formula.encoder import Encoder


class ConvergenceWarning(diagnoses.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Caught by filters for either package's warning."""


def warn(finding: Warning) -> None:
    if isinstance(finding, diagnoses.ConvergenceWarning):
        finding = ConvergenceWarning(*finding.args)
    diagnoses.warn(finding)


def overruled(penalty: str | None, name: str, value: object) -> diagnoses.LogitkitWarning:
    return diagnoses.LogitkitWarning(
        f"{name}={value} has no effect with penalty={penalty!r}. Leave out penalty to use it."
    )


def _require_table(X: Any) -> None:
    if not inputs.is_table(X):
        raise ValueError("This model has categorical columns, so X must be a data frame.")


def _applied(function: Callable[[Floats], Any], eta: Any) -> Any:
    return lazy.mapped(function, eta) if chunks.is_dask(eta) else function(eta)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    class_weight: Any
    coef_: Any
    intercept_: Floats
    classes_: NDArray[Any]
    _encoder: Encoder | None = None
    _needs_offset = False
    _penalised = True
    _collinearities: Collinearities | None = None
    _column_labels: list[str] | None = None  # of a frame whose labels are not text

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __getstate__(self) -> dict[str, Any]:
        return pickling.write_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(pickling.read_state(state))
        if "_version" not in state and self.__sklearn_is_fitted__():
            # The first pickles did not record this.
            self._penalised = self._settings().penalised

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _training(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, penalised: bool
    ) -> Training:
        return Training.of(
            X, y, sample_weight, offset, self.class_weight, self.fit_intercept, penalised
        )

    def _keep(
        self, X: Any, training: Training, coef: Floats, offset: Any, optimum: Optimum | None = None
    ) -> None:
        """Called last, so that a failed fit changes nothing. `coef` is the engine's."""
        classes = training.classes
        collinearities = None if optimum is None else binding_collinearities(optimum)
        inputs.note_columns(self, X, fitting=True)
        self.classes_, self._encoder = classes.labels, training.encoder
        self._needs_offset, self._collinearities = offset is not None, collinearities
        self._penalised = optimum is None or optimum.settings.penalised
        if classes.fitted > 2:
            coef = for_every_class(coef, classes.fitted)
        self.coef_, self.intercept_ = classes.split(coef, training.problem.intercept)

    def infer(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        sampling_weight: Any = None,
        cov: str | None = None,
        cluster: Any = None,
        reference: object = None,
        order: Iterable[object] | Literal[False] | None = None,
        missing: str | None = None,
    ) -> Fit:
        """Fit these data with this estimator's settings, and return a `Fit` for inference.

        The estimator itself is left as it was. Its penalty is kept, so p-values need ``C=inf``.
        `sample_weight` counts repeats of rows. `sampling_weight` and the class weights are
        sampling weights, which bring robust standard errors. `cov`, `cluster` (a label per row),
        `reference`, `order` and `missing` are as in `logitkit.fit`. So a categorical `y` keeps its
        declared order, and an ordered one with three classes or more gets proportional odds.
        """
        from logitkit.api import Fit
        from logitkit.model.arrays import fit_arrays

        chunks.refuse_dask(X, "infer (logitkit.fit gives inference from a Dask frame)")
        on_device.refuse_on_device(X, "infer")
        if sampling_weight is not None and sample_weight is not None:
            raise ValueError("Give sample_weight or sampling_weight, not both.")
        weights = {"sample_weight": sample_weight, "sampling_weight": sampling_weight}
        check_pairing(X=X, y=y, **weights, offset=offset, cluster=cluster)
        if inputs.is_table(X):
            inputs.refuse_time_columns(X)
        if not sparse.issparse(X):
            X = inputs.as_frame(X)
        if order is None or order is False:
            require_discrete(label_array(y, "y"))
        weight = sample_weight if sampling_weight is None else sampling_weight
        if self.class_weight is not None:
            targets = Targets.of(y, X.shape[0], weight, self.class_weight, None)
            targets.classes.require_two()
            weight = targets.likelihood.weight
        training = fit_arrays(
            X,
            y,
            self._settings(),
            weight=weight,
            sampling=sampling_weight is not None or self.class_weight is not None,
            copies=None if self.class_weight is None else sample_weight,
            offset=offset,
            intercept=self.fit_intercept,
            cov=cov,
            cluster=cluster,
            reference=reference,
            order=order,
            missing=missing,
        )
        return Fit(training.model, training)

    @property
    def terms_(self) -> NDArray[Any]:
        """The name of each column of `coef_`: categorical columns of a frame have several."""
        check_is_fitted(self)
        if self._encoder is not None:
            return np.array(self._encoder.names, dtype=object)
        unnamed = [f"x{column}" for column in range(self.coef_.shape[1])]
        return np.array(getattr(self, "feature_names_in_", unnamed), dtype=object)

    def _dense_coef(self) -> Floats:
        return np.asarray(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_)

    def _matrix(self, X: Any) -> Any:
        if inputs.is_table(X):
            inputs.note_columns(self, X, fitting=False)
            return inputs.numeric_matrix(X)
        matrix = inputs.numeric_matrix(X)
        # Coefficients that were assigned by hand come with no record of the columns.
        if hasattr(self, "n_features_in_"):
            inputs.note_columns(self, X, fitting=False)
        return matrix

    def _linear_predictor(
        self, X: Any, offset: Any, needs_label: bool
    ) -> tuple[Floats, Caveats | None]:
        """Of rows in memory. The search for NaN and infinity waits for a sign of them."""
        coef, caveats, features = self._dense_coef(), None, None
        with np.errstate(all="ignore"):
            if self._encoder is None:
                matrix = self._matrix(X)
                eta = prediction.scores(matrix, coef)
            else:
                _require_table(X)
                inputs.note_columns(self, X, fitting=False)
                encoded = inputs.encode(self._encoder, inputs.as_frame(X), self._penalised)
                features, caveats = encoded.features, Caveats(encoded.unseen)
                eta = features.matvec(coef)
            # BLAS may skip a column whose coefficient is zero, NaN and all.
            if self._collinearities or not (math.isfinite(eta.sum()) and coef.all()):
                features = features or inputs.numeric_features(matrix)
                require_finite(features, inputs.namer(X, self._encoder))
                if (broken := self._undetermined(features)) is not None:
                    eta[broken], caveats = np.nan, self._counted(broken, X, caveats, needs_label)
            eta += self.intercept_
        eta = eta[:, 0] if len(coef) == 1 else eta
        shift = checked_offset(offset, len(eta), len(self.classes_))
        return eta if shift is None else eta + shift, caveats

    def _undetermined(self, features: Features) -> Flags | None:
        """The rows that break a collinearity of the training rows, if any do."""
        if self._collinearities is None:
            return None
        broken = self._collinearities.broken_by(features)
        return broken if broken.any() else None

    def _counted(self, broken: Flags, X: Any, found: Caveats | None, needs_label: bool) -> Caveats:
        assert self._collinearities is not None
        related = map(inputs.namer(X, self._encoder), self._collinearities.columns.tolist())
        caveats = Caveats(found.unseen if found else (), int(broken.sum()), tuple(related))
        if needs_label:
            caveats.require_determined()
        return caveats

    def _require_ready(self, offset: Any) -> None:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        if self._needs_offset and offset is None:
            raise ValueError("This model was fitted with an offset, so pass offset= to predict.")

    def _for_chunks(self, X: Any) -> Classifier:
        """A copy that later fits leave alone. X's columns are checked here, and once."""
        columns = chunks.without_rows(X)
        if self._encoder is not None:
            _require_table(columns)
        if hasattr(self, "n_features_in_"):
            inputs.note_columns(self, columns, fitting=False)
        model = Classifier()
        model.coef_, model.intercept_ = self._dense_coef().copy(), np.array(self.intercept_)
        model.classes_, model._encoder = np.array(self.classes_), self._encoder
        model._collinearities = self._collinearities
        model._penalised = self._penalised
        inputs.note_columns(model, columns, fitting=True)
        return model

    def _predictor(self, X: Any, offset: Any, needs_label: bool) -> Any:
        self._require_ready(offset)
        if offset is not None:
            check_pairing(X=X, offset=offset)
        if chunks.is_dask(X):
            predict = partial(self._for_chunks(X)._linear_predictor, needs_label=needs_label)
            return lazy.linear_predictor(predict, X, offset, len(self.classes_))
        eta, caveats = self._linear_predictor(X, offset, needs_label)
        if caveats is not None:
            caveats.warn()
        return eta

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor: one value per row for two classes, else one per row and class.

        It is NaN, with a warning, for a row that breaks a collinearity of an unpenalised fit.
        For a Dask array or frame, this and the predict methods return a lazy Dask array. For an
        array on a GPU or another device, they return one on that device.
        """
        if is_on_device(X):
            return on_device.predicted(self, X, offset, lambda eta: eta)
        return self._predictor(X, offset, needs_label=False)

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """A row of probabilities for each row of X, in the order of `classes_`."""
        if is_on_device(X):
            return on_device.predicted(self, X, offset, device_prediction.probabilities)
        return _applied(prediction.probabilities, self.decision_function(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithms of `predict_proba`, finite however small the probability."""
        if is_on_device(X):
            return on_device.predicted(self, X, offset, device_prediction.log_probabilities)
        return _applied(prediction.log_probabilities, self.decision_function(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The likeliest class. A probability of exactly 0.5 predicts the event, `classes_[1]`."""
        if is_on_device(X):
            return on_device.predicted_classes(self, X, offset)
        eta = self._predictor(X, offset, needs_label=True)
        return _applied(partial(prediction.labels, np.array(self.classes_)), eta)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        self._require_ready(offset)
        check_pairing(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if is_on_device(X):
            return on_device.accuracy(self, X, y, sample_weight, offset)
        classes = np.array(self.classes_)
        if chunks.is_dask(X):
            predict = partial(self._for_chunks(X)._linear_predictor, needs_label=True)
            return lazy.accuracy(predict, classes, X, y, sample_weight, offset)
        eta, caveats = self._linear_predictor(X, offset, needs_label=True)
        if caveats is not None:
            caveats.warn()
        return accuracy(y, prediction.labels(classes, eta), sample_weight)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self
