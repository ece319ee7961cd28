"""The log loss of one tile: each function turns the scores `eta` into residuals, in place.

`weight` and `offset` are empty where the model has none.
"""

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.kernels.elementary import exp_nonpositive, log1p_nonnegative
from logitkit.kernels.jit import ordered, summing


@summing
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@ordered
def add(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] += source[i]


@ordered
def multiply(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] *= source[i]


@ordered
def binary_losses(labels: Integers, eta: Floats, loss: Floats) -> None:
    for i in range(len(loss)):
        sign = 2.0 * labels[i] - 1.0
        margin = sign * eta[i]
        odds = exp_nonpositive(-abs(margin))
        loss[i] = log1p_nonnegative(odds) + (-margin if margin < 0.0 else 0.0)
        eta[i] = -sign * (1.0 if margin < 0.0 else odds) / (1.0 + odds)


@ordered
def binary_roots(eta: Floats, weight: Floats, root: Floats) -> None:
    """Write the square root of each row's curvature."""
    for i in range(len(root)):
        half = exp_nonpositive(-0.5 * abs(eta[i]))
        root[i] = half / (1.0 + half * half)
    for i in range(len(root) if len(weight) else 0):
        root[i] *= np.sqrt(weight[i])


@ordered
def multinomial_losses(labels: Integers, eta: Floats, loss: Floats, scratch: Floats) -> None:
    count = len(loss)
    top, own, others = scratch[0], scratch[1], scratch[2]
    for i in range(count):
        top[i], others[i] = -np.inf, 0.0
    for k in range(len(eta)):
        scores = eta[k]
        for i in range(count):
            top[i] = scores[i] if scores[i] > top[i] else top[i]
    for i in range(count):
        loss[i] = top[i] - eta[labels[i], i]
    for k in range(len(eta)):
        scores = eta[k]
        for i in range(count):
            scores[i] = exp_nonpositive(scores[i] - top[i])
        for i in range(count):
            others[i] += 0.0 if labels[i] == k else scores[i]
    # Summing the other classes apart keeps 1 - p exact where p is nearly one.
    for i in range(count):
        own[i] = eta[labels[i], i]
        eta[labels[i], i] = -others[i]
    for i in range(count):
        loss[i] += log1p_nonnegative(others[i] + (own[i] - 1.0))
        own[i] = 1.0 / (own[i] + others[i])
    for k in range(len(eta)):
        multiply(own, eta[k, :count])
