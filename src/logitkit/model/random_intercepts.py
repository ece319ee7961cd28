"""What a fit says of its random intercept: the spread between the groups, and each one's effect."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from logitkit.diagnoses import NotValid
from logitkit.families.base import SavedGroups
from logitkit.families.mixed import Mixed
from logitkit.fitting.random_intercepts import LARGEST_SD
from logitkit.inference.intervals import USUAL_LEVEL
from logitkit.inference.numerics import critical_value
from logitkit.inference.random_intercepts import compare_with_boundary, derive_measures, profile_sd
from logitkit.inference.result import Result
from logitkit.model.training_data import TrainingData

# Rows times parameters, up to which the interval is profiled unasked: in a second or two.
_QUICK_WORK = 1e6


def _get_groups(result: Result, what: str) -> tuple[str, SavedGroups]:
    if not isinstance(family := result.family, Mixed) or family.groups is None:
        raise NotValid(f"No {what}: this fit has no random intercept, such as (1 | clinic).")
    return family.column, family.groups


def _get_sd(result: Result) -> float:
    sd = float(result.estimates.centred_extras[0])
    return sd if sd <= LARGEST_SD else math.inf


def get_measure(result: Result, name: str) -> pd.Series:
    """One of the measures of spread, by grouping column."""
    column, _ = _get_groups(result, name)
    return pd.Series(derive_measures(np.array([_get_sd(result)]))[name], [column], name=name)


def tabulate_spread(training: TrainingData, level: float, data: object) -> pd.DataFrame:
    """Build the table of `Fit.random_summary`."""
    result, z = training.model.result, critical_value(level)
    _get_groups(result, "random_summary")
    known, position = result.profile_limits if level == USUAL_LEVEL else {}, result.estimates.n_coef
    if position not in known and result.no_errors is None:
        known[position] = profile_sd(training.get(data).optimum, z)
    measures = derive_measures(np.array([_get_sd(result), *known.get(position, [np.nan] * 2)]))
    return pd.DataFrame(measures, ["estimate", "lower", "upper"]).T.rename_axis("measure")


def profile_if_quick(training: TrainingData, data: object) -> None:
    """Find the interval for a summary or a model file, if the rows are few and at hand."""
    result = training.model.result
    is_quick = result.n_rows * result.estimates.size <= _QUICK_WORK
    if isinstance(result.family, Mixed) and is_quick and (training.has_rows or data is not None):
        with suppress(NotValid):
            tabulate_spread(training, USUAL_LEVEL, data)


def tabulate_effects(result: Result) -> pd.DataFrame:
    column, groups = _get_groups(result, "random effects")
    index = pd.Index(groups.labels, name=column)
    return pd.DataFrame({"effect": groups.modes, "se": groups.errors}, index)


def compare_with_none(result: Result) -> pd.Series:
    _, groups = _get_groups(result, "test of a random intercept")
    rise = 2 * (result.ungrouped_loglik - groups.fixed_loglik) if _get_sd(result) else 0.0
    return pd.Series(compare_with_boundary(max(rise, 0.0)))


def describe_spread(result: Result) -> str:
    """The measures of spread in a phrase, with the interval if it has been profiled."""
    measures = derive_measures(np.array(_get_sd(result)))
    limits = result.profile_limits.get(result.estimates.n_coef)
    interval = "" if limits is None else " (95% profile interval {:.3f} to {:.3f})".format(*limits)
    return (
        f"SD {measures['sd']:.3f}{interval}, intraclass correlation {measures['icc']:.3f}, median "
        f"odds ratio {measures['median_odds_ratio']:#.3g}"
    )
