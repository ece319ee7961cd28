"""The arguments of `Fit.contrast` and `odds_ratios(per=)`, as a number for each coefficient."""

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.fitting.checks import check_numbers
from logitkit.fitting.warnings import join_names
from logitkit.formula.encoder import Encoder
from logitkit.formula.frames import suggest
from logitkit.inference.result import Result


def parse_contrast(result: Result, weights: Any) -> Floats:
    """A weight for each parameter, from a mapping by label or a full sequence."""
    labels = result.index.tolist()
    if isinstance(weights, Mapping | pd.Series):
        contrast = _place_values(result, labels, dict(weights), 0.0)
    elif np.shape(weights) == (len(labels),):
        contrast = check_numbers(weights, "The contrast", (len(labels),))
    else:
        raise ValueError(
            f"A contrast maps coefficients to their weights, as in {{{labels[-1]!r}: 1}}, or "
            f"lists a weight for each of the {len(labels)}."
        )
    if not contrast.any():
        raise ValueError("A contrast needs a weight that is not zero.")
    if result.family.extras_kind == "sd" and contrast[-1]:
        raise ValueError("A standard deviation has no contrast. See random_summary().")
    return contrast


def parse_per(result: Result, per: Mapping[str, float], encoder: Encoder) -> Floats:
    """The change in its column for which each coefficient's odds ratio is wanted."""
    if not isinstance(per, Mapping | pd.Series):
        raise ValueError(f"per maps terms to changes, as in {{'age': 10}}; got {per!r}.")
    if len(per):
        _check_single_ratios(result, encoder, list(per.keys()))
    estimates = result.estimates
    by_term = _place_values(result, list(estimates.terms), dict(per.items()), 1.0)
    if not by_term.all():
        raise ValueError("per must give a change that is not zero.")
    return np.tile(by_term, estimates.predictors)


def _check_single_ratios(result: Result, encoder: Encoder, labels: list[str]) -> None:
    """Refuse a change in a column that cannot change while the other columns stay as they are."""
    uses = {
        name: [encoder.terms[k] for k in own] for name, own in encoder.terms_by_variable.items()
    }
    term_of = {encoder.names[j]: term for term in encoder.terms for j in term.columns}
    for label in labels:
        changed = [label] if label in uses else []
        if label in term_of:
            changed = term_of[label].changing_variables
        for name in changed:
            term, *others = uses[name]
            if others or term.is_curve:
                terms = join_names([t.name for t in uses[name]])
                raise ValueError(
                    f"per cannot give one odds ratio for {name!r}: it enters through {terms}, so "
                    "its ratio depends on where the change is made. Name the values, as in "
                    f"odds_ratios(of={name!r}, at=..., reference=...)."
                )
            if label not in term_of and len(term.columns):
                columns = [encoder.names[j] for j in term.columns]
                raise ValueError(
                    f"{name!r} has no coefficient of its own: it enters as {join_names(columns)}. "
                    f"Give per the change in such a column, as in {{{columns[0]!r}: 1}}."
                )


def _place_values(
    result: Result, labels: list[Hashable], by_label: Mapping[Any, Any], default: float
) -> Floats:
    position, values = {label: j for j, label in enumerate(labels)}, np.full(len(labels), default)
    for label, value in by_label.items():
        if label not in position:
            hint = suggest(str(label), result.estimates.terms)
            if labels and isinstance(labels[-1], tuple):
                hint = f" Name it by class and term, as in {labels[-1]!r}."
            raise ValueError(f"The fit has no coefficient {label!r}.{hint}")
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"The value for {label!r} must be a finite number; got {value!r}.")
        values[position[label]] = value
    return values
