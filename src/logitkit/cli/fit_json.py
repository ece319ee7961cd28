"""The record that `logitkit fit --json` prints."""

from typing import Any

from logitkit.api import Fit
from logitkit.cli.options import Holdout, in_flags
from logitkit.cli.training import FitInput
from logitkit.diagnoses import NotValid
from logitkit.metrics.evaluation import Evaluation

_FIGURES = ("nobs", "n_missing", "loglik", "deviance", "null_deviance", "aic", "bic")
_COEFFICIENT = ["class", "term", "coef", "se", "p_value", "odds_ratio"]
_COEFFICIENT += ["odds_ratio_lower", "odds_ratio_upper", "inference"]
_THRESHOLD = ["threshold", "estimate", "se"]


def describe_fit(
    fit: Fit, training: FitInput, testing: Holdout, tested: Evaluation | None
) -> dict[str, Any]:
    table = fit.coef_table().reset_index()
    is_threshold, holdout = table["kind"] == "threshold", None
    if "class" not in table:
        # Thresholds come with coefficients that all the classes share.
        table["class"] = None if is_threshold.any() else fit.positive
    thresholds = table[is_threshold].rename(columns={"term": "threshold", "coef": "estimate"})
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
        "coefficients": table[~is_threshold].reindex(columns=_COEFFICIENT).to_dict("records"),
        "thresholds": thresholds.reindex(columns=_THRESHOLD).to_dict("records") or None,
        "proportional_odds": _test_proportional_odds(fit),
        "strata": fit.strata,
        "holdout": holdout,
    }


def _if_valid(fit: Fit, member: str) -> object:
    try:
        return getattr(fit, member)
    except NotValid:
        return None


def _test_proportional_odds(fit: Fit) -> object:
    try:
        return fit.proportional_odds_test().reset_index().to_dict("records") or None
    except NotValid:
        return None
