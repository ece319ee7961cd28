"""Fitting and predicting where X lives, when that is a GPU or another device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.multiclass import unique_labels

from logitkit.device import prediction
from logitkit.device.array_api import Array, Place, computing_beside, is_on_device
from logitkit.device.likelihoods import class_totals
from logitkit.estimator import device_inputs, inputs
from logitkit.estimator.training import Training, require_flag
from logitkit.fitting.checks import require_finite
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.messages import option

if TYPE_CHECKING:
    from logitkit.estimator.base import Classifier


def refuse_on_device(X: Any, purpose: str) -> None:
    if is_on_device(X):
        raise ValueError(
            "Not available on a device: "
            + purpose
            + ". Move X to the host, with X.cpu() in torch or X.get() in CuPy."
        )


def training(
    model: Classifier, settings: Settings, X: Array, y: Any, sample_weight: Any, offset: Any
) -> Training:
    if settings.penalised and settings.l1_ratio:
        refuse_on_device(X, "the lasso and the elastic net (" + option("l1_ratio") + " above 0)")
    if settings.bounds is not None:
        refuse_on_device(X, option("bounds"))
    if settings.firth:
        refuse_on_device(X, option("firth"))
    intercept = require_flag("fit_intercept", model.fit_intercept)
    features = device_inputs.checked_features(X)
    targets = device_inputs.checked_targets(
        Place.of(X), y, features.shape[0], sample_weight, model.class_weight, offset
    )
    problem = Problem.of(features, targets.likelihood, intercept, inputs.namer(X, None))
    return Training(problem, targets.classes)


def predicted(
    model: Classifier,
    X: Array,
    offset: Any,
    result: Callable[[Array], Array],
    needs_label: bool = False,
) -> Array:
    """`result` of the linear predictor."""
    model._require_ready(offset)
    coef, place = model._dense_coef(), Place.of(X)
    if model._encoder is not None:
        raise ValueError("This model has categorical columns, so X must be a data frame.")
    with computing_beside(X), np.errstate(all="ignore"):
        features = device_inputs.checked_features(X)
        if hasattr(model, "n_features_in_"):
            inputs.note_columns(model, X, fitting=False)
        eta = prediction.scores(features.dense, coef, model.intercept_)
        # BLAS may skip a column whose coefficient is zero, NaN and all.
        if not (coef.all() and place.xp.isfinite(place.xp.sum(eta))):
            require_finite(features, inputs.namer(X, None))
        if (broken := model._undetermined(features)) is not None:
            model._counted(broken, X, None, needs_label).warn()
            eta = place.xp.where(place.put(broken[:, None]), math.nan, eta)
        eta = eta[:, 0] if len(coef) == 1 else eta
        shift = device_inputs.checked_offset(place, offset, X.shape[0], len(model.classes_))
        return result(eta if shift is None else eta + shift)


def predicted_classes(model: Classifier, X: Array, offset: Any) -> Any:
    """On the device, unless the classes are text or other things that it cannot hold."""

    def classes_of(eta: Array) -> Any:
        place, classes = Place.of(eta), np.asarray(model.classes_)
        positions = prediction.likeliest(eta)
        if classes.dtype.kind not in "biuf":
            return classes.take(device_inputs.on_host(positions))
        # torch cannot index its wider unsigned types.
        signed = place.put(classes.astype(np.int64) if classes.dtype.kind == "u" else classes)
        found = place.xp.take(signed, positions, axis=0)
        return place.xp.astype(found, place.put(classes).dtype, copy=False)

    return predicted(model, X, offset, classes_of, needs_label=True)


def accuracy(model: Classifier, X: Array, y: Any, sample_weight: Any, offset: Any) -> float:
    def share_right(eta: Array) -> float:
        place, rows, known = Place.of(eta), int(eta.shape[0]), np.asarray(model.classes_)
        classes, labels = device_inputs.coded(place, y, rows)
        unique_labels(classes, known)  # refuses a mix of text and numbers
        positions = {label: position for position, label in enumerate(known.tolist())}
        wanted = place.put(np.array([positions.get(label, -1) for label in classes.tolist()]))
        is_right = place.xp.take(wanted, labels, axis=0) == prediction.likeliest(eta)
        weight = device_inputs.checked_sample_weight(place, sample_weight, rows)
        wrong, right = class_totals(place.xp.astype(is_right, place.xp.int8), weight, 2)
        return float(right / (right + wrong))

    return float(predicted(model, X, offset, share_right, needs_label=True))
