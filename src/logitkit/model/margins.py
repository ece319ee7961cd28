"""Standardised risks and average marginal effects, with standard errors by the delta method.

A level's effect is the difference or the ratio of two mean predictions. A number's is a mean
derivative, or the ratio for one unit more.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitkit.inference.effects import Averages, Effect
from logitkit.messages import quote_all
from logitkit.model.counterfactuals import (
    Counterfactuals,
    join_groups,
    load_rows_to_vary,
    split_groups,
)
from logitkit.model.prepare import CodedRows
from logitkit.model.reading import warn_of
from logitkit.model.training_data import TrainingData
from logitkit.model.values import (
    check_values,
    find_few_values,
    find_quantiles,
    find_variable,
    label_values,
    list_levels,
)

_FIVE_NUMBERS = (0.0, 0.25, 0.5, 0.75, 1.0)


def load_rows_to_predict(
    training: TrainingData, what: str, data: object, by: str | None = None
) -> CodedRows:
    """`load_rows_to_vary`, for a fit whose mean probabilities have a meaning."""
    training.model.result.family.require(what)
    training.model.result.require_finite(what)
    return load_rows_to_vary(training, what, data, by)


def compute_risks(
    training: TrainingData, name: str, at: object, by: str | None, level: float, data: object
) -> pd.DataFrame:
    """Build the table of `Fit.risks`."""
    result, variable = training.model.result, find_variable(training.model.encoder, name)
    values = list_levels(variable) if at is None else check_values(variable, at, "at")
    coded = load_rows_to_predict(training, "risks", data, by)
    if not values:
        rows = training.get(data)
        values = find_few_values(rows, name, len(_FIVE_NUMBERS))
        values = (
            values or np.unique(find_quantiles(rows, [("column", name)], _FIVE_NUMBERS)).tolist()
        )
    tables, undetermined = {}, []
    for group, members in split_groups(coded, by):
        own = Counterfactuals(result, coded, variable, members)
        risks = dict(zip(label_values(values), map(own.risk, values), strict=True))
        table = own.averages.table(risks, level, name).rename(columns={"estimate": "risk"})
        tables[group] = table.drop(columns="p_value", errors="ignore").clip(0.0, 1.0)
        undetermined += [name] * own.is_undetermined
    warn_if_undetermined("risks", undetermined)
    return join_groups(tables, by)


def compute_marginal_effects(
    training: TrainingData, level: float, derivative: bool, scale: str, by: str | None, data: object
) -> pd.DataFrame:
    """Build the table of `Fit.marginal_effects`."""
    if scale not in ("difference", "ratio"):
        raise ValueError(f"scale must be 'difference' or 'ratio'; got {scale!r}.")
    if (is_ratio := scale == "ratio") and derivative:
        raise ValueError("derivative=True cannot go with scale='ratio', which compares two risks.")
    result = training.model.result
    coded = load_rows_to_predict(training, "marginal effects", data, by)
    averages = Averages(result, coded.outcomes.totals, coded.outcomes.offset)
    tables, undetermined = {}, []
    for group, members in split_groups(coded, by):
        effects: dict[str, Effect] = {}
        for name, variable in coded.encoder.variables.items():
            own = Counterfactuals(result, coded, variable, members)
            effects.update(_find_effects(own, derivative, is_ratio))
            undetermined += [name] * own.is_undetermined
        tables[group] = averages.table(effects, level, "variable")
    warn_if_undetermined("marginal effects", undetermined)
    table = join_groups(tables, by)
    return _exponentiate(table) if is_ratio else table


def _find_effects(
    rows: Counterfactuals, derivative: bool, is_ratio: bool
) -> Iterator[tuple[str, Effect]]:
    variable, compare = rows.variable, Effect.log_ratio if is_ratio else Effect.less
    if variable.kind == "factor":
        reference = rows.risk(variable.reference)
        levels = [level for level in list_levels(variable) if level != variable.reference]
        for level, label in zip(levels, label_values(levels), strict=True):
            yield f"{variable.name}[T.{label}]", compare(rows.risk(level), reference)
    elif variable.binary and not derivative:
        yield variable.name, compare(rows.risk(1.0), rows.risk(0.0))
    elif is_ratio:
        yield variable.name, compare(rows.risk(rows.observed + 1), rows.risk(rows.observed))
    else:
        yield variable.name, rows.slope()


def _exponentiate(logs: pd.DataFrame) -> pd.DataFrame:
    ratios = logs.assign(
        **{n: np.exp(logs[n]) for n in ("estimate", "lower", "upper") if n in logs}
    )
    return ratios.assign(se=logs["se"] * ratios["estimate"]) if "se" in logs else ratios


def warn_if_undetermined(what: str, variables: list[str]) -> None:
    if variables:
        names = quote_all(dict.fromkeys(variables))
        cause = "would put rows in an empty cell of an interaction, or break a collinearity"
        warn_of([f"The fit cannot determine some {what} of {names}: the change {cause}."])
