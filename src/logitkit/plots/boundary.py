"""The decision boundary of a classifier with two features."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from logitkit.arrays import Floats, Integers
from logitkit.plots.canvas import add_legend, ensure_axes, escape_label

GRID_SIDE = 300
MARKERS = "os^Dv<>"


def decision_boundary(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the rows of `X` by class, over the regions where `model` predicts each class.

    `model` is any fitted classifier with `predict_proba` and `classes_`. `X` is an array or a
    frame with two numeric columns.
    """
    if not (hasattr(model, "classes_") and hasattr(model, "predict_proba")):
        raise ValueError(
            "decision_boundary needs a fitted classifier with classes_ and predict_proba; "
            f"this {type(model).__name__} is not one."
        )
    points = _check_points(X)
    codes = _class_codes(y, model.classes_, len(points))
    fitted_names = getattr(model, "feature_names_in_", None)
    names = getattr(X, "columns", fitted_names)
    across, up = np.meshgrid(_span(points[:, 0]), _span(points[:, 1]))
    grid = np.column_stack([across.ravel(), up.ravel()])
    probabilities = model.predict_proba(
        grid if fitted_names is None else pd.DataFrame(grid, columns=names)
    )

    ax = ensure_axes(ax)
    handles = []
    for code, margin in enumerate(_margins(np.asarray(probabilities))):
        colour = colormaps["tab10"](code % 10)
        margin = margin.reshape(across.shape)
        if margin.max() > 0:
            ax.contourf(across, up, margin, levels=[0, margin.max()], colors=[colour], alpha=0.15)
        if margin.min() < 0 < margin.max():
            ax.contour(across, up, margin, levels=[0], colors="0.25", linewidths=1)
        marker = MARKERS[code % len(MARKERS)]
        rows = points[codes == code]
        style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.5, "zorder": 3}
        handles.append(ax.scatter(rows[:, 0], rows[:, 1], color=colour, marker=marker, **style))
    xlabel, ylabel = ("Feature 1", "Feature 2") if names is None else map(escape_label, names)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=across[0, [0, -1]], ylim=up[[0, -1], 0])
    add_legend(ax, handles, model.classes_)
    return ax


def _check_points(X: Any) -> Floats:
    shape = np.shape(X)
    if len(shape) != 2 or shape[1] != 2 or shape[0] == 0:
        raise ValueError(f"decision_boundary draws rows of two features; X has shape {shape}.")
    try:
        points = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"decision_boundary needs two numeric features: {error}.") from None
    if not np.isfinite(points).all():
        raise ValueError("X contains NaN or infinity, which cannot be drawn.")
    return points


def _class_codes(y: ArrayLike, classes: ArrayLike, rows: int) -> Integers:
    labels = np.ravel(y)
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(labels)} labels.")
    code_of = {label: code for code, label in enumerate(np.ravel(classes).tolist())}
    try:
        return np.array([code_of[label] for label in labels.tolist()])
    except KeyError as error:
        raise ValueError(f"y has the label {error}, which is not a class of the model.") from None


def _span(column: Floats) -> Floats:
    low, high = column.min(), column.max()
    margin = 0.08 * ((high - low) or abs(high) or 1.0)
    return np.linspace(low - margin, high + margin, GRID_SIDE)


def _margins(probabilities: Floats) -> Floats:
    """Per class, its log probability less that of its best rival: zero on its boundary.

    Log odds are linear in a logistic model, so the contour is straight even between grid points.
    """
    logs = np.log(np.maximum(probabilities.T, np.finfo(np.float64).tiny, dtype=np.float64))
    second, best = np.sort(logs, axis=0)[-2:]
    return np.asarray(logs - np.where(logs == best, second, best))
