"""Plots, as functions that take and return matplotlib axes."""

from logitkit.plots.bins import bins_plot
from logitkit.plots.boundary import decision_boundary
from logitkit.plots.curves import loss_curves, sigmoid
from logitkit.plots.effects import effect_plot
from logitkit.plots.forest import forest_plot
from logitkit.plots.history import loss_history
from logitkit.plots.influence import influence_plot
from logitkit.plots.odds_ratios import odds_ratio_curve
from logitkit.plots.paths import coefficient_path, cross_validation_curve
from logitkit.plots.performance import (
    calibration_curve,
    confusion_matrix,
    decision_curve,
    ks_curve,
    lift_curve,
    precision_recall_curve,
    roc_curve,
)

__all__ = [
    "bins_plot",
    "calibration_curve",
    "coefficient_path",
    "confusion_matrix",
    "cross_validation_curve",
    "decision_boundary",
    "decision_curve",
    "effect_plot",
    "forest_plot",
    "influence_plot",
    "ks_curve",
    "lift_curve",
    "loss_curves",
    "loss_history",
    "odds_ratio_curve",
    "precision_recall_curve",
    "roc_curve",
    "sigmoid",
]
