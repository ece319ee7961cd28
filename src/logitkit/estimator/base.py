"""The base class of both estimators: storing a fit, predicting, `infer` and `to_sklearn`."""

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
from logitkit.arrays import Floats
from logitkit.design.features import Features
from logitkit.device.array_api import Place, is_on_device, use_device_of
from logitkit.estimator import array_api, dask, prediction, validation
from logitkit.estimator.alignment import check_pairing
from logitkit.estimator.columns import group_by_column
from logitkit.estimator.prediction import RowWarnings
from logitkit.estimator.selection import measure_importances
from logitkit.estimator.targets import (
    accuracy,
    check_offset,
    label_array,
    read_targets,
    require_discrete,
)
from logitkit.estimator.training import TrainingSet
from logitkit.first_pickles import convert_encoder
from logitkit.fitting.checks import require_finite
from logitkit.fitting.collinearity import Collinearities
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.path import for_every_class
from logitkit.fitting.settings import Settings
from logitkit.fitting.warnings import is_separated, join_names
from logitkit.partitions.dask_types import is_dask

if TYPE_CHECKING:
    from logitkit.api import Fit
    from logitkit.formula.encoder import Encoder

_PICKLE_VERSION = 2


class ConvergenceWarning(diagnoses.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A warning that filters for logitkit's and for scikit-learn's both catch."""


def warn(warning: Warning) -> None:
    if isinstance(warning, diagnoses.ConvergenceWarning):
        warning = ConvergenceWarning(*warning.args)
    diagnoses.warn(warning)


def make_ignored_warning(
    penalty: str | None, name: str, value: object
) -> diagnoses.LogitkitWarning:
    return diagnoses.LogitkitWarning(
        f"{name}={value} has no effect with penalty={penalty!r}. Leave out penalty to use it."
    )


def _apply(on_host: Callable[[Floats], Any], on_device: Callable[[Any], Any], eta: Any) -> Any:
    """Apply a function to a linear predictor, wherever that is stored."""
    if is_on_device(eta):
        with use_device_of(eta), np.errstate(all="ignore"):
            return on_device(eta)
    return dask.map_chunks(on_host, eta) if is_dask(eta) else on_host(eta)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier that predicts in memory, on a device or lazily with Dask."""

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
    _converted_levels: dict[str, str] | None = None  # see `find_converted_levels`

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __getstate__(self) -> dict[str, Any]:
        """The pickled state: versioned plain data, which names no class of this package."""
        state = self.__dict__ | {"_version": _PICKLE_VERSION}
        if self._encoder is not None:
            from logitkit.model.file import encoding  # loads pandas

            state["_encoder"] = encoding.write_schema(self._encoder.schema)
        if (found := self._collinearities) is not None:
            state["_collinearities"] = found.weights, found.centre, found.constant, found.tolerance
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if (version := self.__dict__.pop("_version", 1)) > _PICKLE_VERSION:
            raise ValueError(
                f"This pickle has format {version}, from a newer logitkit. Upgrade it."
            )
        if (found := state.get("_collinearities")) is not None:
            self._collinearities = Collinearities(*found)
        if (data := state.get("_encoder")) is not None:
            from logitkit.formula.encoder import Encoder
            from logitkit.model.file import encoding

            saved = convert_encoder(data) if version == 1 else data
            self._encoder = Encoder(encoding.read_schema(saved))
            if "_penalised" not in state:
                # The first pickles did not record this. It decides how unseen levels are scored.
                self._penalised = self._settings().penalised

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _store_fit(
        self,
        X: Any,
        training: TrainingSet,
        coef: Floats,
        offset: Any,
        optimum: Optimum | None = None,
    ) -> None:
        """Set the fitted attributes from the engine's `coef`, once nothing else can fail."""
        classes, collinearities = training.classes, None
        # Maximum likelihood on separated data is the ridge path's limit, and keeps every column.
        if optimum is not None and not (is_separated(optimum) and optimum.method == "ml"):
            collinearities = Collinearities.of(optimum)
        validation.check_columns(self, X, fitting=True)
        self.classes_, self._encoder = classes.labels, training.encoder
        self._converted_levels = training.converted_levels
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

        advice = " (logitkit.fit gives inference from a Dask frame)" if is_dask(X) else ""
        validation.require_in_memory(X, "infer" + advice)
        if sampling_weight is not None and sample_weight is not None:
            raise ValueError("Give sample_weight or sampling_weight, not both.")
        weights = {"sample_weight": sample_weight, "sampling_weight": sampling_weight}
        check_pairing(X=X, y=y, **weights, offset=offset, cluster=cluster)
        if validation.is_table(X):
            validation.check_column_types(X)
        if not sparse.issparse(X):
            X = validation.as_frame(X)
        if order is None or order is False:
            require_discrete(label_array(y, "y"))
        weight = sample_weight if sampling_weight is None else sampling_weight
        if self.class_weight is not None:
            classes, likelihood = read_targets(y, X.shape[0], weight, self.class_weight, None)
            classes.require_two()
            weight = likelihood.weight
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

    @property
    def column_importances_(self) -> Floats:
        """One number for each column of X, by which `SelectFromModel` can keep whole columns.

        It is the absolute coefficient of a numeric column, and the range of the coefficients of a
        categorical column's levels, summed over the rows of `coef_`.
        """
        check_is_fitted(self)
        return measure_importances(self._encoder, self._dense_coef())

    def to_sklearn(self, *, handle_unknown: str | None = None) -> Any:
        """A fitted copy made only of scikit-learn's classes, with the same probabilities.

        It is scikit-learn's `LogisticRegression`, or a `Pipeline` that ends in one if X had text
        or categorical columns. `handle_unknown` says what its `OneHotEncoder` does with a new
        level: "error", or an effect of zero with "warn" or "ignore". The default is "warn" for a
        penalised fit, and otherwise "error". A fit with an offset raises a ValueError.
        """
        from sklearn.pipeline import Pipeline

        from logitkit.estimator import conversion

        check_is_fitted(self)
        if self._needs_offset:
            raise ValueError(
                "This model was fitted with an offset, and scikit-learn's predict methods take "
                "none. With two classes, make the offset a column of X, with bounds of 1 and 1."
            )
        unknown = conversion.choose_unknown_handling(handle_unknown, self._penalised)
        coef, names, encoder = self._dense_coef(), getattr(self, "feature_names_in_", None), None
        columns = [] if self._encoder is None else group_by_column(self._encoder, coef)
        if any(column.levels for column in columns):
            conversion.require_plain_levels(columns, self._converted_levels or {})
            encoder, coef = conversion.make_encoder(columns, names is not None, unknown)
        steps = int(np.max(getattr(self, "n_iter_", 0)))
        classifier = conversion.make_classifier(
            self.classes_, coef, self.intercept_, self._settings(), self.fit_intercept, steps
        )
        if self._collinearities is not None:
            related = join_names(self.terms_[self._collinearities.columns].tolist())
            warn(
                diagnoses.AliasingWarning(
                    f"In training, some columns were constant or exactly collinear ({related}). "
                    "logitkit gives NaN for a row that breaks that pattern, but scikit-learn will "
                    "give it an arbitrary score. To avoid that, penalise those columns or leave "
                    "out the redundant ones."
                )
            )
        if encoder is not None:
            return Pipeline([("encoder", encoder), ("classifier", classifier)])
        if names is not None:
            classifier.feature_names_in_ = names.copy()
        return classifier

    def _dense_coef(self) -> Floats:
        return np.asarray(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor: one value per row for two classes, else one per row and class.

        It is NaN, with a warning, for a row that breaks a collinearity of an unpenalised fit.
        For a Dask array or frame, this and the predict methods return a lazy Dask array. For an
        array on a GPU or another device, they return one on that device.
        """
        return self._linear_predictor(X, offset, needs_label=False)

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """A row of probabilities for each row of X, in the order of `classes_`."""
        eta = self.decision_function(X, offset)
        return _apply(prediction.probabilities, array_api.probabilities, eta)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithms of `predict_proba`, finite however small the probability."""
        eta = self.decision_function(X, offset)
        return _apply(prediction.log_probabilities, array_api.log_probabilities, eta)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The likeliest class. A probability of exactly 0.5 predicts the event, `classes_[1]`."""
        eta = self._linear_predictor(X, offset, needs_label=True)
        classes = np.array(self.classes_)
        return _apply(partial(prediction.labels, classes), partial(array_api.labels, classes), eta)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of `predict`."""
        self._require_ready(offset)
        check_pairing(X=X, y=y, sample_weight=sample_weight, offset=offset)
        classes = np.array(self.classes_)
        if is_dask(X):
            predict = self._make_chunk_predictor(X, needs_label=True)
            return dask.score_chunks(predict, classes, X, y, sample_weight, offset)
        eta = self._predict_now(X, offset, needs_label=True)
        if is_on_device(eta):
            with use_device_of(eta), np.errstate(all="ignore"):
                return array_api.accuracy(classes, y, sample_weight, eta)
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

    def _linear_predictor(self, X: Any, offset: Any, needs_label: bool) -> Any:
        """With `needs_label`, a row that the fit cannot determine is an error, and not NaN."""
        self._require_ready(offset)
        if offset is not None:
            check_pairing(X=X, offset=offset)
        if not is_dask(X):
            return self._predict_now(X, offset, needs_label)
        predict = self._make_chunk_predictor(X, needs_label)
        return dask.predict_lazily(predict, X, offset, len(self.classes_))

    def _predict_now(self, X: Any, offset: Any, needs_label: bool) -> Any:
        predict = self._predict_on_device if is_on_device(X) else self._predict_in_memory
        eta, row_warnings = predict(X, offset, needs_label)
        row_warnings.warn()
        return eta

    def _predict_in_memory(
        self, X: Any, offset: Any, needs_label: bool
    ) -> tuple[Floats, RowWarnings]:
        coef, found, encoded = self._dense_coef(), RowWarnings(), None
        with np.errstate(all="ignore"):
            # A table's labels are checked before its values. Other input has no shape until read.
            if is_array := self._encoder is None and not validation.is_table(X):
                X = validation.numeric_matrix(X)
            self._check_columns(X)
            if self._encoder is None:
                matrix = X if is_array else validation.numeric_matrix(X)
                eta = prediction.matvec(matrix, coef)
            else:
                encoded = validation.encode(self._encoder, validation.as_frame(X), self._penalised)
                eta = encoded.features.matvec(coef)
            if self._needs_check(coef, eta.sum()):
                features = encoded.features if encoded else validation.numeric_features(matrix)
                blanks, found = self._check_rows(X, features, needs_label)
                eta += blanks
            eta += self.intercept_
        eta = eta[:, 0] if len(coef) == 1 else eta
        shift = check_offset(offset, len(eta), len(self.classes_))
        found = found._replace(unseen=encoded.unseen) if encoded else found
        return eta if shift is None else eta + shift, found

    def _predict_on_device(self, X: Any, offset: Any, needs_label: bool) -> tuple[Any, RowWarnings]:
        coef, found, place = self._dense_coef(), RowWarnings(), Place.of(X)
        with use_device_of(X), np.errstate(all="ignore"):
            features = array_api.check_features(X)
            self._check_columns(X)
            eta = array_api.linear_predictor(features.dense, coef, self.intercept_)
            if self._needs_check(coef, place.xp.sum(eta)):
                blanks, found = self._check_rows(X, features, needs_label)
                eta = eta + place.put(blanks)
            eta = eta[:, 0] if len(coef) == 1 else eta
            shift = array_api.check_offset(place, offset, X.shape[0], len(self.classes_))
            return eta if shift is None else eta + shift, found

    def _needs_check(self, coef: Floats, total: Any) -> bool:
        # NaN in X shows in the total, unless BLAS skips its column for a coefficient of zero.
        return self._collinearities is not None or not (math.isfinite(total) and coef.all())

    def _make_chunk_predictor(self, X: Any, needs_label: bool) -> dask.Predictor:
        """Check X's columns now, and give lazy tasks a copy that later fits leave alone."""
        columns = validation.empty_like(X)
        self._check_columns(columns)
        model = Classifier()
        model.coef_, model.intercept_ = self._dense_coef().copy(), np.array(self.intercept_)
        model.classes_, model._encoder = np.array(self.classes_), self._encoder
        model._collinearities, model._penalised = self._collinearities, self._penalised
        validation.check_columns(model, columns, fitting=True)
        return partial(model._predict_in_memory, needs_label=needs_label)

    def _require_ready(self, offset: Any) -> None:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        if self._needs_offset and offset is None:
            raise ValueError("This model was fitted with an offset, so pass offset= to predict.")

    def _check_columns(self, X: Any) -> None:
        if self._encoder is not None and not validation.is_table(X):
            raise ValueError("This model has categorical columns, so X must be a data frame.")
        # Coefficients that were assigned by hand come with no record of the columns.
        if hasattr(self, "n_features_in_"):
            validation.check_columns(self, X, fitting=False)

    def _check_rows(
        self, X: Any, features: Features, needs_label: bool
    ) -> tuple[Floats | float, RowWarnings]:
        """Refuse NaN and infinity, and find any rows that break a collinearity of the fit.

        Returns what to add to the linear predictor: NaN for such rows, and zero for the others.
        """
        name, known = validation.column_namer(X, self._encoder), self._collinearities
        require_finite(features, name)
        if known is None or not (broken := known.broken_by(features)).any():
            return 0.0, RowWarnings()
        found = RowWarnings((), int(broken.sum()), tuple(map(name, known.columns.tolist())))
        if needs_label:
            raise ValueError(found.explain("They have no label; predict_proba marks them with NaN"))
        return np.where(broken[:, None], np.nan, 0.0), found
