"""Plots, as functions that take and return matplotlib axes."""

from logitkit.plots.boundary import decision_boundary
from logitkit.plots.curves import loss_curves, sigmoid
from logitkit.plots.history import loss_history

__all__ = ["decision_boundary", "loss_curves", "loss_history", "sigmoid"]
