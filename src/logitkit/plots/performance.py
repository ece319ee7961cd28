"""Plots of how well a fit's probabilities rank and match outcomes.

Each plot describes the rows of `data` or, without it, the training rows. With more than two classes
there is a curve for each of the commonest, against the rest. `data` may be beyond memory.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from logitkit.metrics.curves import SHARES, Ranking
from logitkit.metrics.performance import Performance
from logitkit.model.results import Results
from logitkit.plots.canvas import (
    COLOURS,
    GUIDE,
    add_legend,
    check_fit,
    count_characters,
    ensure_axes,
    escape_label,
    format_weight,
    shorten,
)

_UNIT = (-0.02, 1.02)
_NAME_WIDTH = 16


def roc_curve(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw the share of events flagged against the share of others flagged, over all thresholds."""
    return _plot(draw_roc, fit, data, ax)


def precision_recall_curve(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw precision against recall, over all thresholds."""
    return _plot(draw_precision_recall, fit, data, ax)


def calibration_curve(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw the observed share of events against the predicted probability: as dots for ten groups
    of rows, and as a smooth curve with a 95% band.
    """
    return _plot(draw_calibration, fit, data, ax)


def decision_curve(
    fit: Results,
    data: object = None,
    *,
    thresholds: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the net benefit of treating the rows at or above each threshold, beside that of treating
    all and none.
    """
    return _plot(partial(draw_decision, thresholds=thresholds), fit, data, ax)


def ks_curve(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw the shares of events and of others at or above each threshold, and their widest gap."""
    return _plot(draw_ks, fit, data, ax)


def lift_curve(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw the event rate among the highest-scoring rows, as a multiple of the overall rate."""
    return _plot(draw_lift, fit, data, ax)


def confusion_matrix(fit: Results, data: object = None, *, ax: Axes | None = None) -> Axes:
    """Draw observed against predicted classes, shaded by each cell's share of its row."""
    return _plot(draw_confusion, fit, data, ax)


def _plot(
    draw: Callable[[Performance, Axes | None], Axes], fit: Results, data: object, ax: Axes | None
) -> Axes:
    with check_fit(fit).performance(data) as performance:
        return draw(performance, ax)


def _curves(performance: Performance, what: str) -> list[tuple[Ranking, str, str]]:
    """Each ranking, with its colour and its class's name."""
    classes, drawn = performance.family.classes, performance.shown
    return [
        (ranking, COLOURS[drawn.index(k)], shorten(classes[k], _NAME_WIDTH))
        for k, ranking in performance.require_curves(what).items()
    ]


def draw_roc(performance: Performance, ax: Axes | None) -> Axes:
    curves, lines = _curves(performance, "ROC curve"), []
    ax = ensure_axes(ax)
    for ranking, colour, _ in curves:
        kept = ranking.drawn_points
        lines += ax.plot(ranking.false_positive_rate[kept], ranking.recall[kept], color=colour)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=_UNIT, ylim=_UNIT)
    add_legend(ax, lines, (f"{name}: AUC {r.auc:.3f}" for r, _, name in curves), "lower right")
    return ax


def draw_precision_recall(performance: Performance, ax: Axes | None) -> Axes:
    curves, lines = _curves(performance, "precision-recall curve"), []
    ax = ensure_axes(ax)
    for ranking, colour, _ in curves:
        kept = ranking.drawn_points
        recall, precision = ranking.recall[kept], ranking.precision[kept]
        lines += ax.plot(recall, precision, color=colour, drawstyle="steps-pre")
    if len(curves) == 1:
        ax.axhline(curves[0][0].rate, **GUIDE)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT, ylim=_UNIT)
    add_legend(
        ax, lines, (f"{name}: AP {r.average_precision:.3f}" for r, _, name in curves), "best"
    )
    return ax


def draw_calibration(performance: Performance, ax: Axes | None) -> Axes:
    curves, lines, top = _curves(performance, "calibration curve"), [], 0.0
    ax = ensure_axes(ax)
    for ranking, colour, _ in curves:
        predicted, observed, _ = ranking.bins
        lines += ax.plot(predicted, observed, "o", color=colour, markersize=4)
        top = max(top, predicted.max(), observed.max())
    for k, (predicted, observed, low, high) in performance.calibration.items():
        colour = COLOURS[performance.shown.index(k)]
        ax.plot(predicted, observed, color=colour)
        ax.fill_between(
            predicted, low, high, color=colour, alpha=0.16 / len(curves) ** 0.5, linewidth=0
        )
        top = max(top, predicted.max())
    ax.plot([0, 1], [0, 1], **GUIDE)
    # Rare events would otherwise huddle in one corner.
    limits = np.multiply(_UNIT, min(1.1 * top, 1.0))
    ax.set(xlabel="Predicted probability", ylabel="Observed share", xlim=limits, ylim=limits)
    add_legend(ax, lines, (name for _, _, name in curves), "upper left")
    return ax


def draw_decision(
    performance: Performance, ax: Axes | None, thresholds: ArrayLike | None = None
) -> Axes:
    table, curves = performance.net_benefit(thresholds), _curves(performance, "decision curve")
    ax, lines, labels = ensure_axes(ax), [], [name for _, _, name in curves]
    cuts = table.index.unique("threshold").to_numpy()
    model, everyone = table.to_numpy().T.reshape(2, len(performance.shown), -1)
    for _, colour, _ in curves:
        lines += ax.plot(cuts, model[COLOURS.index(colour)], color=colour)
    if performance.family.event is not None:
        lines += ax.plot(cuts, everyone[0], color=COLOURS[1], linewidth=1.2)
        labels = ["Treat by the model", "Treat all"]
    lines.append(ax.axhline(0, **GUIDE))
    # Past the highest probability no row is treated, and far below zero nothing is worth reading.
    last = max(ranking.threshold[1] for ranking, _, _ in curves) if thresholds is None else 1.0
    top = max(ranking.rate for ranking, _, _ in curves)
    ax.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-0.15 * top, 1.08 * top))
    ax.set_xlim(0, min(1.05 * last, cuts[-1]) or 1.0)
    add_legend(ax, lines, [*labels, "Treat none"])
    return ax


def draw_ks(performance: Performance, ax: Axes | None) -> Axes:
    curves = _curves(performance, "KS curve")
    ax = ensure_axes(ax)
    if performance.family.event is None:
        for ranking, colour, _ in curves:
            kept, gap = ranking.drawn_points, ranking.recall - ranking.false_positive_rate
            ax.plot(ranking.threshold[kept], gap[kept], color=colour, drawstyle="steps-post")
        ax.set_ylabel("True less false positive rate")
        labels = [f"{name}: KS {ranking.ks:.3f}" for ranking, _, name in curves]
    else:
        labels = _draw_distributions(ax, curves[0][0], performance)
    ax.set(xlabel="Threshold", ylim=(min(ax.get_ylim()[0], _UNIT[0]), _UNIT[1]))
    add_legend(ax, list(ax.lines[-len(labels) :]), labels, "best")
    return ax


def _draw_distributions(ax: Axes, ranking: Ranking, performance: Performance) -> list[str]:
    kept, widest, (event,) = ranking.drawn_points, ranking.ks_position, performance.shown
    threshold, shares = ranking.threshold, (ranking.recall, ranking.false_positive_rate)
    for share, colour in zip(shares, COLOURS, strict=False):
        ax.plot(threshold[kept], share[kept], color=colour, drawstyle="steps-post")
    ax.plot([threshold[widest]] * 2, [share[widest] for share in shares], ":", color="0.15")
    ax.set_ylabel("Share at or above the threshold")
    # The highest probability ends the axis, so that rare events fill it too.
    ax.set_xlim(*np.multiply(_UNIT, max(threshold[1], 1e-12)))
    names = (shorten(performance.family.classes[k], _NAME_WIDTH) for k in (event, 1 - event))
    return [*names, f"KS {ranking.ks:.3f}"]


def draw_lift(performance: Performance, ax: Axes | None) -> Axes:
    curves, lines = _curves(performance, "lift curve"), []
    ax = ensure_axes(ax)
    for ranking, colour, _ in curves:
        lines += ax.plot(SHARES, ranking.gains(SHARES) / SHARES, color=colour)
    ax.axhline(1, **GUIDE)
    ax.set(xlabel="Highest-scoring share of rows", ylabel="Lift", xlim=_UNIT, ylim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(ax, lines, (name for _, _, name in curves))
    return ax


def draw_confusion(performance: Performance, ax: Axes | None) -> Axes:
    names, counts = performance.confusion_labels, performance.confusion.matrix
    totals, places = counts.sum(axis=1, keepdims=True), np.arange(len(names))
    shares = counts / np.where(totals > 0, totals, 1)
    ax = ensure_axes(ax)
    ax.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white")
    size = "large" if len(names) <= 3 else "small" if len(names) <= 6 else "xx-small"
    for (row, column), count in np.ndenumerate(counts):
        text, colour = format_weight(float(count)), "white" if shares[row, column] > 0.65 else "0.1"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    labels = [escape_label(shorten(name, count_characters(ax, 0.2))) for name in names]
    is_level = max(map(len, labels)) * len(labels) <= count_characters(ax, 0.4)
    rotation, alignment = (0, "center") if is_level else (40, "right")
    ax.set_xticks(places, labels, rotation=rotation, ha=alignment, rotation_mode="anchor")
    ax.set_yticks(places, labels)
    ax.set(xlabel="Predicted", ylabel="Observed", ylim=(len(names) - 0.5, -0.5), frame_on=False)
    ax.tick_params(length=0)
    ax.grid(False)
    return ax
