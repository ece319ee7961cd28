"""The arguments that go with an X on a device, checked there.

An argument that fails a check is fetched and given to the host's checks, which word the error.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.device.array_api import Array, Place, detached, is_on_device, to_host
from logitkit.device.likelihoods import class_totals, device_likelihood
from logitkit.device.matrix import DeviceFeatures
from logitkit.estimator.classes import offset_shape
from logitkit.estimator.targets import Recoding, Targets, coded_labels
from logitkit.fitting.checks import check_numbers, check_weights

_REAL = ("bool", "integral", "real floating")


def on_host(values: Any) -> Any:
    return to_host(values) if is_on_device(values) else values


def checked_features(X: Array) -> DeviceFeatures:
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
    return DeviceFeatures(detached(X), None, np.arange(X.shape[1]))


def finite_here(place: Place, values: Any, shape: tuple[int, ...]) -> Array | None:
    """The values, if they are finite numbers of this shape that are on this device already."""
    xp = place.xp
    if not (place.holds(values) and values.shape == shape and xp.isdtype(values.dtype, _REAL)):
        return None
    is_finite = not xp.isdtype(values.dtype, "real floating") or xp.all(xp.isfinite(values))
    return detached(values) if is_finite else None


def checked_offset(place: Place, offset: Any, rows: int, classes: int) -> Array | None:
    if offset is None:
        return None
    shape = offset_shape(rows, classes)
    if (here := finite_here(place, offset, shape)) is not None:
        return place.floats(here)
    return place.put(check_numbers(on_host(offset), "offset", shape))


def checked_sample_weight(place: Place, given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    if (here := finite_here(place, given, (rows,))) is not None:
        weight = place.floats(here)
        if place.xp.min(weight) >= 0 and place.xp.max(weight) > 0:
            return weight
    return place.put(check_weights(on_host(given), "sample_weight", rows))


def coded(place: Place, y: Any, rows: int) -> tuple[NDArray[Any], Array]:
    """The sorted classes, on the host, and each row's position among them, on the device."""
    xp, here = place.xp, finite_here(place, y, (rows,))
    if here is not None:
        is_float = xp.isdtype(here.dtype, "real floating")
        values = place.floats(here) if is_float else xp.astype(here, xp.int64, copy=False)
        if not is_float or xp.all(values == xp.floor(values)):
            classes = xp.sort(xp.unique_values(values))
            # NumPy lacks some of the narrowest floats.
            kind = xp.float64 if is_float and here.dtype != xp.float32 else here.dtype
            return to_host(xp.astype(classes, kind)), xp.searchsorted(classes, values)
    classes, labels = coded_labels(on_host(y), rows)
    return classes, xp.astype(place.put(labels), xp.int64)


def checked_targets(
    place: Place, y: Any, rows: int, sample_weight: Any, class_weight: Any, offset: Any
) -> Targets:
    xp = place.xp
    classes, labels = coded(place, y, rows)
    weight = checked_sample_weight(place, sample_weight, rows)
    is_weighted = weight is not None or class_weight is not None
    totals = class_totals(labels, weight, len(classes)) if is_weighted else None
    recoding = Recoding.of(classes, totals, class_weight)
    if recoding.factors is not None and class_weight is not None:
        factor = xp.take(place.put(recoding.factors), labels, axis=0)
        weight = factor if weight is None else factor * weight
    if recoding.classes.is_complete:
        offset = checked_offset(place, offset, rows, len(classes))
    else:
        labels = xp.take(place.put(recoding.labels.astype(np.int64)), labels, axis=0)
        offset = place.put(recoding.classes.fitted_offset(on_host(offset), rows))
    likelihood = device_likelihood(labels, recoding.classes.fitted, weight, offset)
    return Targets(recoding.classes, likelihood)
