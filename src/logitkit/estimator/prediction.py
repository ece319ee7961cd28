"""Linear predictors and probabilities, in runs of rows that stay in the processor's cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from logitkit.arrays import Floats
from logitkit.partitions import threads

_RUN_ENTRIES = 2**16
# BLAS's products with many classes are slow on fewer rows than this.
_FEWEST_ROWS = 64


def scores(X: Any, coef: Floats) -> Floats:
    """X coef' in float64, for an array or a sparse matrix."""
    slopes = np.ascontiguousarray(coef.T, dtype=np.float64)
    if not isinstance(X, np.ndarray):
        return np.asarray(X @ slopes)
    return _by_runs(lambda rows: rows.astype(np.float64, copy=False) @ slopes, X, len(coef))


def probabilities(eta: Floats) -> Floats:
    """A column for each class, from one linear predictor or from one for each class."""
    if eta.ndim == 1:
        return _by_runs(_of_two_classes, eta, 2)
    return _by_runs(_of_many_classes, eta, eta.shape[1])


def log_probabilities(eta: Floats) -> Floats:
    if eta.ndim == 1:
        return np.asarray(special.log_expit(np.stack([-eta, eta], axis=1)))
    return np.asarray(special.log_softmax(eta, axis=1))


def labels(classes: NDArray[Any], eta: Floats) -> NDArray[Any]:
    likeliest = probabilities(eta)[:, 1] >= 0.5 if eta.ndim == 1 else eta.argmax(1)
    return classes.take(likeliest.astype(np.intp))


def _of_two_classes(eta: Floats) -> Floats:
    # Each has an exponential of its own, since 1 - p loses a small probability.
    odds = np.empty((len(eta), 2))
    odds[:, 0] = eta
    np.negative(eta, out=odds[:, 1])
    np.exp(odds, out=odds)
    odds += 1
    return np.divide(1, odds, out=odds)


def _of_many_classes(eta: Floats) -> Floats:
    # NumPy is slow to reduce short rows, so the classes go down the first axis.
    odds = eta.T.copy()
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds.T


def _by_runs(task: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
    run = max(_FEWEST_ROWS, _RUN_ENTRIES // max(width, values.shape[-1] if values.ndim > 1 else 1))
    if len(values) <= run:
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(task(values))
    result = np.empty((len(values), width))

    def fill(first: int) -> None:
        result[first : first + run] = task(values[first : first + run])

    threads.run(fill, range(0, len(values), run))
    return result
