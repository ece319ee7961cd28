"""The odds ratios of one variable, between two of its values and through every term that holds it.

The log of such a ratio is a contrast: a weighted sum of coefficients, whose weights are the mean
changes in the coded columns. Here a contrast maps columns, without the intercept, to weights.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.formula.schema import Variable
from logitkit.inference.intervals import CoefficientInference
from logitkit.model.counterfactuals import (
    Counterfactuals,
    VariableTerms,
    join_groups,
    load_rows_to_vary,
    split_groups,
)
from logitkit.model.margins import warn_if_undetermined
from logitkit.model.training_data import TrainingData
from logitkit.model.values import (
    check_values,
    find_few_values,
    find_quantiles,
    find_variable,
    label_values,
    list_levels,
)
from logitkit.partitions.threads import numeric_context

FIGURES = ("estimate", "se", "lower", "upper", "p_value")
_CURVE_POINTS = 60


def compute_odds_ratios(
    training: TrainingData,
    name: str,
    at: object,
    reference: object,
    by: str | None,
    level: float,
    method: str | None,
    data: object,
) -> pd.DataFrame:
    """Build the table of `Fit.odds_ratios(of=name)`."""
    result, encoder = training.model.result, training.model.encoder
    variable, inference = find_variable(encoder, name), training.coefficients(data)
    inference.check(level, method)
    values, reference = _choose_values(training, variable, at, reference, data)
    terms, groups = VariableTerms(encoder, name), dict[Any, Counterfactuals | None]({None: None})
    if terms.others or by is not None:
        coded = load_rows_to_vary(training, f"odds ratios of {name!r}", data, by)
        groups = {
            group: Counterfactuals(result, coded, variable, members)
            for group, members in split_groups(coded, by)
        }
    index, tables, is_undetermined = pd.Index(label_values(values), name=name), {}, False
    if len(classes := result.family.predictors) > 1:
        index = pd.MultiIndex.from_product([classes, index], names=["class", name])
    for group, rows in groups.items():
        contrasts = terms.compare(values, reference, rows)
        figures = np.stack([estimate_contrast(inference, c, level, method) for c in contrasts], 1)
        is_undetermined |= not all(is_estimable(inference, own) for own in contrasts)
        tables[group] = tabulate_ratios(figures, index, result.no_errors is None)
    warn_if_undetermined("odds ratios", [name] * is_undetermined)
    table = join_groups(tables, by)
    table.attrs["reference"] = label_values([reference])[0]
    return table.rename_axis(columns=f"against {table.attrs['reference']}")


@numeric_context()
def tabulate_ratios(figures: Floats, index: pd.Index, has_errors: bool) -> pd.DataFrame:
    """The `odds_ratio` of some `FIGURES` and, if they have any, its limits and p-value."""
    estimate, _, lower, upper, p_value = figures.reshape(-1, len(FIGURES)).T
    errors = {"lower": np.exp(lower), "upper": np.exp(upper), "p_value": p_value}
    return pd.DataFrame({"odds_ratio": np.exp(estimate), **(errors if has_errors else {})}, index)


def _choose_values(
    training: TrainingData, variable: Variable, at: object, reference: object, data: object
) -> tuple[list[Any], Any]:
    """The values to compare and the one to compare them with. A number's default is its curve."""
    values = None if at is None else check_values(variable, at, "at")
    if reference is not None:
        reference, *others = check_values(variable, reference, "reference")
        if others:
            raise ValueError("reference must be one value.")
    elif variable.binary or variable.kind == "factor":
        reference = 0 if variable.binary else variable.reference
    if levels := list_levels(variable):
        return values or [level for level in levels if level != reference] or levels, reference
    if values is not None and reference is not None:
        return values, reference
    if data is None and not training.has_rows:
        raise ValueError(
            f"{variable.name!r} is a number, so give at and reference, or pass the training rows "
            "as data= to take them from its quantiles."
        )
    if not (rows := training.get(data)).has_variables:
        raise NotValid("No quantiles: this fit had a sparse matrix. Give at and reference.")
    ((low, median, high),) = find_quantiles(rows, [("column", variable.name)], (0.01, 0.5, 0.99))
    reference = float(median) if reference is None else reference
    if values is None:
        values = find_few_values(rows, variable.name, _CURVE_POINTS)
        values = np.union1d(values or np.linspace(low, high, _CURVE_POINTS), [reference]).tolist()
    return values, reference


def _place(inference: CoefficientInference, contrast: Mapping[int, float], k: int) -> Floats:
    """The contrast of predictor `k`, as a weight on every parameter."""
    estimates = inference.result.estimates
    weights = np.zeros(estimates.size)
    first = k * len(estimates.terms) + estimates.intercept
    weights[first + np.array(list(contrast), np.intp)] = list(contrast.values())
    return weights


def is_estimable(inference: CoefficientInference, contrast: Mapping[int, float]) -> bool:
    """False if it depends on which aliased column was left out. Its intercept's weight is zero."""
    estimates, is_defined = inference.result.estimates, np.isfinite([*contrast.values()]).all()
    has_aliased = estimates.aliased or estimates.collinearities
    return not (has_aliased and is_defined) or estimates.is_estimable(
        _place(inference, contrast, 0)
    )


@numeric_context()
def estimate_contrast(
    inference: CoefficientInference, contrast: Mapping[int, float], level: float, method: str | None
) -> Floats:
    """The `FIGURES` in a row for each linear predictor, with NaN for whatever the fit lacks."""
    estimates, weights = inference.result.estimates, np.array([*contrast.values()])
    figures = np.full((estimates.predictors, len(FIGURES)), np.nan)
    if not contrast:
        figures[:, :-1] = 0.0
    elif np.isfinite(weights).all() and is_estimable(inference, contrast):
        places = _find_places(inference, list(contrast))
        figures[:, 0] = (
            np.where(estimates.is_aliased[places], 0.0, estimates.coef[places]) @ weights
        )
        for k in range(estimates.predictors if inference.result.no_errors is None else 0):
            try:
                found = inference.contrast(_place(inference, contrast, k), level, method)
            except NotValid:  # it is infinite, or rests on one cluster
                continue
            figures[k] = [found[name] for name in FIGURES]
    return figures


def _find_places(inference: CoefficientInference, columns: Sequence[int]) -> Any:
    """Where the coefficients of some columns lie among the parameters: predictors by columns."""
    estimates = inference.result.estimates
    firsts = np.arange(estimates.predictors) * len(estimates.terms) + estimates.intercept
    return np.add.outer(firsts, np.array(columns, np.intp))
