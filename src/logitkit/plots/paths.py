"""Plots along a regularisation path: coefficients and held-out scores as C grows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit.arrays import Floats, Integers
from logitkit.fitting.path import mean_and_error
from logitkit.plots.canvas import add_legend, ensure_axes, escape_label

MOST_NAMED = 10
MOST_DRAWN = 300
_C_LABEL = "C (the penalty weakens to the right)"


def coefficient_path(path: Any, *, label: object = None, ax: Axes | None = None) -> Axes:
    """Draw each coefficient of a `logistic_path` that ever leaves zero; name the ten largest.

    With three classes or more, `label` says which class to draw. Only the 300 largest are drawn.
    """
    if not all(hasattr(path, name) for name in ("Cs", "coefs", "classes")):
        raise ValueError(f"Expected the result of logistic_path; got a {type(path).__name__}.")
    steps, row = _finite_steps(path.Cs), _row_of(path, label)
    Cs, coefs = path.Cs[steps], path.coefs[steps, row]
    size = np.abs(coefs).max(axis=0)
    drawn = np.argsort(-size, kind="stable")[: min(np.count_nonzero(size), MOST_DRAWN)]
    ax = ensure_axes(ax)
    ax.axhline(0.0, color="black", linewidth=0.6)
    ax.plot(Cs, coefs[:, drawn[MOST_NAMED:]], color="0.8", linewidth=0.7)
    lines = ax.plot(Cs, coefs[:, drawn[:MOST_NAMED]], marker="o" if len(Cs) == 1 else None)
    of_class = "" if path.coefs.shape[1] == 1 else f" for {escape_label(path.classes[row])}"
    ax.set(xscale="log", xlabel=_C_LABEL, ylabel=f"Coefficient{of_class}")
    if lines:
        add_legend(ax, lines, path.terms[drawn[:MOST_NAMED]], "upper left")
    return ax


def cross_validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted `LogisticRegressionCV`'s mean score, with a standard error on either side."""
    if not hasattr(model, "scores_"):
        raise ValueError(
            f"Expected a fitted LogisticRegressionCV; this {type(model).__name__} has no scores_."
        )
    scores, steps = model.scores_, _finite_steps(model.Cs_)
    is_loss = model.scoring in (None, "neg_log_loss")
    means, errors = mean_and_error(-scores[..., steps] if is_loss else scores[..., steps])
    ax, Cs, handles = ensure_axes(ax), model.Cs_[steps], []
    for mean, error in zip(means, errors, strict=True):
        handles += ax.plot(Cs, mean, marker="o", markersize=3)
        color = handles[-1].get_color()
        ax.fill_between(Cs, mean - error, mean + error, color=color, alpha=0.2, linewidth=0)
    names = [f"l1_ratio = {ratio:g}" for ratio in model.l1_ratios_]
    if np.isfinite(C := model.C_):
        handles.append(ax.axvline(C, color="black", linestyle="--", linewidth=1))
        ratio = f", l1_ratio = {model.l1_ratio_:g}" if len(names) > 1 else ""
        names.append(f"Chosen: C = {C:.3g}{ratio}")
    measure = (
        "log loss" if is_loss else model.scoring if isinstance(model.scoring, str) else "score"
    )
    ax.set(xscale="log", xlabel=_C_LABEL, ylabel=f"Held-out {measure}")
    add_legend(ax, handles, names, "best")
    return ax


def _finite_steps(Cs: Floats) -> Integers:
    """The positions of the finite Cs, in ascending order. A log scale has no place for inf."""
    if not np.isfinite(Cs).any():
        raise ValueError("There is no finite value of C to draw.")
    return np.argsort(Cs)[: np.count_nonzero(np.isfinite(Cs))]


def _row_of(path: Any, label: object) -> int:
    drawable = path.classes.tolist()[-path.coefs.shape[1] :]
    if label is None and len(drawable) == 1:
        return 0
    if label not in drawable:
        raise ValueError(f"label must name the class to draw, out of {drawable}; got {label!r}.")
    return int(drawable.index(label))
