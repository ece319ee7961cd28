"""What `fit --json` prints."""

from typing import Any

import numpy as np

from logitkit.api import Fit
from logitkit.cli.options import Holdout, in_flags
from logitkit.cli.training import Training
from logitkit.diagnoses import NotValid
from logitkit.inference.intervals import tabulate
from logitkit.metrics.evaluation import Evaluation
from logitkit.model.results import recall_of

_FIGURES = ("nobs", "n_missing", "loglik", "deviance", "null_deviance", "aic", "bic")


def fit_record(
    fit: Fit, training: Training, testing: Holdout, tested: Evaluation | None
) -> dict[str, Any]:
    holdout = None
    if tested is not None and training.held_out is not None:
        holdout = {"rows": training.held_out.n_held, "seed": testing.seed or 0, **tested.to_dict()}
    return {
        "formula": fit.formula,
        "family": fit.family,
        "method": fit.method,
        "converged": fit.converged,
        "diagnoses": [in_flags(diagnosis) for diagnosis in fit.diagnoses],
        "classes": fit.classes,
        "positive": fit.positive,
        "reference_levels": fit.model.encoder.reference_levels,
        "left_out": training.left_out,
        "aliased": fit.aliased,
        "infinite": fit.infinite,
        **{name: _if_valid(fit, name) for name in _FIGURES},
        "coefficients": _coefficients(fit),
        "thresholds": _thresholds(fit),
        "proportional_odds": _proportional_odds(fit),
        "strata": None if fit.strata is None else fit.strata._asdict(),
        "holdout": holdout,
    }


def _if_valid(fit: Fit, member: str) -> object:
    try:
        return getattr(fit, member)
    except NotValid:
        return None


def _thresholds(fit: Fit) -> list[dict[str, Any]] | None:
    if fit.family != "ordinal":
        return None
    has_errors = fit.model.result.no_errors is None
    errors = fit.thresholds_se if has_errors else fit.thresholds * np.nan
    rows = zip(fit.thresholds.items(), errors, strict=True)
    return [{"threshold": name, "estimate": value, "se": se} for (name, value), se in rows]


def _proportional_odds(fit: Fit) -> object:
    if not fit.model.result.proportional_odds:
        return None
    return fit.proportional_odds_test().reset_index().to_dict("records")


def _coefficients(fit: Fit) -> list[dict[str, Any]]:
    result = fit.model.result
    labels = [None] if fit.family == "ordinal" else result.family.predictors
    names = [(label, term) for label in labels for term in result.estimates.terms]
    coef = result.estimates.coef
    se, p_value, lower, upper, method = _inference(fit)
    with np.errstate(over="ignore"):
        columns = {
            "coef": coef,
            "se": se,
            "p_value": p_value,
            "odds_ratio": np.exp(coef),
            "odds_ratio_lower": np.exp(lower),
            "odds_ratio_upper": np.exp(upper),
            "inference": method,
        }
    return [
        {"class": label, "term": term, **{key: values[row] for key, values in columns.items()}}
        for row, (label, term) in enumerate(names)
    ]


def _inference(fit: Fit) -> tuple[Any, ...]:
    """The summary's errors, p-values and limits, and each row's method; NaN where not valid."""
    result = fit.model.result
    size = result.estimates.size
    if result.no_errors is not None:
        return *np.full((4, size), np.nan), [None] * size
    recall_of(fit).profile_for_display(None)
    table = tabulate(result)
    methods = ["profile" if is_profiled else "wald" for is_profiled in table.is_profiled]
    return result.estimates.se, table.p_values, *table.limits.T, methods
