"""Coefficients as the user names them, turned into numbers for each coefficient."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.fitting.checks import checked_numbers
from logitkit.formula.encoding.columns import suggestion
from logitkit.inference.result import Result


def contrast_weights(result: Result, weights: Any) -> Floats:
    """From a mapping by label, or a sequence with a weight for every coefficient."""
    labels = result.index.tolist()
    if isinstance(weights, Mapping | pd.Series):
        function = _by_label(result, labels, dict(weights), 0.0)
    elif np.shape(weights) == (len(labels),):
        function = checked_numbers(weights, "The contrast", (len(labels),))
    else:
        raise ValueError(
            f"A contrast maps coefficients to their weights, as in {{{labels[-1]!r}: 1}}, or "
            f"lists a weight for each of the {len(labels)}."
        )
    if not function.any():
        raise ValueError("A contrast needs a weight that is not zero.")
    return function


def units(result: Result, per: Mapping[str, float]) -> Floats:
    """The change in its column for which each coefficient's odds ratio is wanted."""
    if not isinstance(per, Mapping | pd.Series):
        raise ValueError(f"per maps terms to changes, as in {{'age': 10}}; got {per!r}.")
    estimates = result.estimates
    by_term = _by_label(result, list(estimates.terms), dict(per.items()), 1.0)
    if not by_term.all():
        raise ValueError("per must give a change that is not zero.")
    return np.tile(by_term, estimates.predictors)


def _by_label(
    result: Result, labels: list[Hashable], given: Mapping[Any, Any], default: float
) -> Floats:
    position, values = {label: j for j, label in enumerate(labels)}, np.full(len(labels), default)
    for label, value in given.items():
        if label not in position:
            hint = suggestion(str(label), result.estimates.terms)
            if labels and isinstance(labels[-1], tuple):
                hint = f" Name it by class and term, as in {labels[-1]!r}."
            raise ValueError(f"The fit has no coefficient {label!r}.{hint}")
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"The value for {label!r} must be a finite number; got {value!r}.")
        values[position[label]] = value
    return values
