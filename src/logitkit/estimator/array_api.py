"""The estimator's arguments and predictions for an X on a GPU or another array-API device.

Arguments are checked on the device. One that fails is fetched and given to the host's checks, which
word the error.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import unique_labels

from logitkit.arrays import Floats
from logitkit.design.features import Features
from logitkit.device.array_api import Array, Place, detach, is_on_device, to_host
from logitkit.device.likelihoods import class_totals, device_likelihood, softmax
from logitkit.device.matrix import DeviceFeatures, DeviceMatrix
from logitkit.estimator import targets
from logitkit.estimator.targets import ClassCoding, Classes, encode_labels
from logitkit.estimator.validation import refuse_on_device
from logitkit.fitting.checks import check_weights
from logitkit.fitting.settings import Settings
from logitkit.messages import option
from logitkit.objective.likelihoods.classes import ClassLikelihood

_REAL = ("bool", "integral", "real floating")


def check_features(X: Array) -> Features:
    place = Place.of(X)
    if not place.has_float64():
        raise ValueError(
            f"X is on the device {place.device}, which has no float64, and the sums need it. "
            "Move X to the host or to a device that has."
        )
    if str(getattr(X, "layout", "")).startswith("torch.sparse"):
        raise ValueError("Not available on a device: a sparse X. Move X to the host.")
    if X.ndim != 2 or not all(X.shape):
        raise ValueError(
            f"X must be a 2D array with at least one row and column; got shape {tuple(X.shape)}."
        )
    if not place.xp.isdtype(X.dtype, _REAL):
        raise ValueError(f"X must hold real numbers; got {X.dtype}.")
    return DeviceFeatures(detach(X), None, np.arange(X.shape[1]))


def check_offset(place: Place, offset: Any, rows: int, classes: int) -> Array | None:
    shape = (rows,) if classes == 2 else (rows, classes)
    if (here := _if_usable(place, offset, shape)) is not None:
        return place.floats(here)
    return place.put(targets.check_offset(_fetch(offset), rows, classes))


def read_device_targets(
    X: Array, y: Any, sample_weight: Any, class_weight: Any, offset: Any
) -> tuple[Classes, ClassLikelihood]:
    """Check and encode the arguments of `fit`, on X's device."""
    place, rows = Place.of(X), int(X.shape[0])
    names, codes = _encode_labels(place, y, rows)
    weight = _check_weights(place, sample_weight, rows)
    is_weighted = weight is not None or class_weight is not None
    totals = class_totals(codes, weight, len(names)) if is_weighted else None
    classes, _ = coding = ClassCoding.of(names, totals, class_weight)
    labels, weight = coding.recode(codes, weight, place.take)
    if classes.is_complete:
        offset = check_offset(place, offset, rows, len(names))
    else:
        offset = place.put(classes.fitted_offset(_fetch(offset), rows))
    return classes, device_likelihood(labels, classes.fitted, weight, offset)


def check_settings(X: Any, settings: Settings) -> None:
    """Refuse the settings that need X on the host, if it is on a device."""
    if settings.penalised and settings.l1_ratio:
        refuse_on_device(X, "the lasso and the elastic net (" + option("l1_ratio") + " above 0)")
    if settings.bounds is not None:
        refuse_on_device(X, option("bounds"))
    if settings.firth:
        refuse_on_device(X, option("firth"))


def linear_predictor(X: Array, coef: Floats, intercept: Floats) -> Array:
    """X coef' + intercept, in float64."""
    place = Place.of(X)
    columns, slopes = DeviceMatrix(place, X), place.put(np.asarray(coef, dtype=np.float64).T)
    products = place.xp.concat([columns.as_given(run) @ slopes for run in columns.runs(len(coef))])
    return products + place.put(np.asarray(intercept, dtype=np.float64))


def probabilities(eta: Array) -> Array:
    """Probabilities, a column per class, from one linear predictor or from one per class."""
    if eta.ndim == 2:
        return softmax(eta.T).T
    xp = Place.of(eta).xp
    # Each has an exponential of its own, since 1 - p loses a small probability.
    return 1 / (1 + xp.exp(xp.stack([eta, -eta], axis=1)))


def log_probabilities(eta: Array) -> Array:
    xp = Place.of(eta).xp
    if eta.ndim == 1:
        against = xp.stack([eta, -eta], axis=1)
        return -xp.logaddexp(xp.zeros_like(against), against)
    eta = eta - xp.max(eta, axis=1, keepdims=True)
    return eta - xp.log(xp.sum(xp.exp(eta), axis=1, keepdims=True))


def _likeliest(eta: Array) -> Array:
    """The position of each row's likeliest class; the second of two that are equally likely."""
    xp = Place.of(eta).xp
    if eta.ndim == 2:
        return xp.argmax(eta, axis=1)
    return xp.astype(1 / (1 + xp.exp(-eta)) >= 0.5, xp.int64)


def labels(classes: NDArray[Any], eta: Array) -> Any:
    """Each row's likeliest class: on the device, unless the classes are not numbers."""
    place, positions = Place.of(eta), _likeliest(eta)
    if classes.dtype.kind not in "biuf":
        return classes.take(_fetch(positions))
    # torch cannot index its wider unsigned types.
    found = place.take(
        classes.astype(np.int64) if classes.dtype.kind == "u" else classes, positions
    )
    return place.xp.astype(found, place.put(classes).dtype, copy=False)


def accuracy(classes: NDArray[Any], y: Any, sample_weight: Any, eta: Array) -> float:
    place, rows = Place.of(eta), int(eta.shape[0])
    names, codes = _encode_labels(place, y, rows)
    unique_labels(names, classes)  # refuses a mix of text and numbers
    positions = {label: position for position, label in enumerate(classes.tolist())}
    wanted = np.array([positions.get(label, -1) for label in names.tolist()])
    is_right = place.take(wanted, codes) == _likeliest(eta)
    weight = _check_weights(place, sample_weight, rows)
    wrong, right = class_totals(place.xp.astype(is_right, place.xp.int8), weight, 2)
    return float(right / (right + wrong))


def _if_usable(place: Place, values: Any, shape: tuple[int, ...]) -> Array | None:
    """The values, if they are finite numbers of this shape that are on this device already."""
    xp = place.xp
    if not (place.holds(values) and values.shape == shape and xp.isdtype(values.dtype, _REAL)):
        return None
    is_finite = not xp.isdtype(values.dtype, "real floating") or xp.all(xp.isfinite(values))
    return detach(values) if is_finite else None


def _check_weights(place: Place, given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    if (here := _if_usable(place, given, (rows,))) is not None:
        weight = place.floats(here)
        if place.xp.min(weight) >= 0 and place.xp.max(weight) > 0:
            return weight
    return place.put(check_weights(_fetch(given), "sample_weight", rows))


def _encode_labels(place: Place, y: Any, rows: int) -> tuple[NDArray[Any], Array]:
    """The sorted classes, on the host, and each row's position among them, on the device."""
    xp, here = place.xp, _if_usable(place, y, (rows,))
    if here is not None:
        is_float = xp.isdtype(here.dtype, "real floating")
        values = place.floats(here) if is_float else xp.astype(here, xp.int64, copy=False)
        if not is_float or xp.all(values == xp.floor(values)):
            classes = xp.sort(xp.unique_values(values))
            # NumPy lacks some of the narrowest floats.
            kind = xp.float64 if is_float and here.dtype != xp.float32 else here.dtype
            return to_host(xp.astype(classes, kind)), xp.searchsorted(classes, values)
    classes, labels = encode_labels(_fetch(y), rows)
    return classes, xp.astype(place.put(labels), xp.int64)


def _fetch(values: Any) -> Any:
    return to_host(values) if is_on_device(values) else values
