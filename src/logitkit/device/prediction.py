"""Linear predictors, probabilities and classes, computed and left on the device."""

from __future__ import annotations

import numpy as np

from logitkit.arrays import Floats
from logitkit.device.array_api import Array, Place
from logitkit.device.likelihoods import softmax
from logitkit.device.matrix import DeviceMatrix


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


def likeliest(eta: Array) -> Array:
    """The position of each row's likeliest class; the second of two that are equally likely."""
    xp = Place.of(eta).xp
    if eta.ndim == 2:
        return xp.argmax(eta, axis=1)
    return xp.astype(1 / (1 + xp.exp(-eta)) >= 0.5, xp.int64)
