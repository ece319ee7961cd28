"""The report's headline figures, and its section on how well the model predicts."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from logitkit.diagnoses import NotValid
from logitkit.metrics.curves import BINS, THRESHOLDS, Ranking
from logitkit.metrics.performance import FEW_CLASSES, Performance
from logitkit.plots import performance as plots
from logitkit.plots.canvas import format_weight
from logitkit.report.figures import figure, render_svg
from logitkit.report.html import Html, left_out, note, table, tag

_PANELS = (
    ("ROC curve", plots.draw_roc, "The nearer the top left, the better. Chance is dashed."),
    (
        "Precision and recall",
        plots.draw_precision_recall,
        "How pure the flagged rows stay as more events are found. AP is average precision.",
    ),
    (
        "Calibration",
        plots.draw_calibration,
        f"Up to {BINS} groups of like size, and a smooth curve with any 95% band. Honest "
        "probabilities lie on the dashed line.",
    ),
    (
        "Decision curve",
        plots.draw_decision,
        "Events found per row, less false alarms times the threshold's odds. The model helps where "
        "it beats treating all and none.",
    ),
    (
        "Kolmogorov-Smirnov",
        plots.draw_ks,
        "KS is the widest gap between the shares of events and of others that a threshold flags.",
    ),
    (
        "Lift",
        plots.draw_lift,
        "The event rate in the top rows, as a multiple of the overall rate.",
    ),
    (
        "Confusion matrix",
        plots.draw_confusion,
        "Each row is given its likeliest class. Shading is the share of the observed class.",
    ),
)
_CONFUSION_IN_STRATA = (
    "Each stratum's likeliest row is predicted to be its event, and rows that tie share that. "
    "Shading is the share of the observed class."
)


def _decimal(value: float, places: int = 3) -> str:
    return "n/a" if math.isnan(value) else f"{value:z.{places}f}"


def _percent(share: float) -> str:
    if math.isnan(share):
        return "n/a"
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{share:.1%}"


def headline(performance: Performance) -> Html:
    tiles = (
        tag("div", tag("dt", name), tag("dd", value), tag("dd", remark, kind="remark"))
        for name, value, remark in _headline_figures(performance)
    )
    return tag("dl", *tiles, kind="tiles")


def _headline_figures(performance: Performance) -> Iterator[tuple[str, ...]]:
    family, weights = performance.family, performance.totals.weights
    commonest = f"largest class {_percent(weights.max() / weights.sum())}"
    if len(family.classes) > FEW_CLASSES:
        yield "Accuracy", _percent(performance.confusion.accuracy(family)), commonest
        yield "Log loss", _decimal(performance.log_loss), "lower is better"
        return
    figures = performance.evaluate()
    remark = _interval(figures.auc_ci, 3, "chance is 0.5")
    mean = "Mean " * (family.event is None)
    yield f"{mean}AUC", _decimal(figures.auc), remark
    if family.event is not None and (ranking := performance.rankings[family.event]).has_both:
        yield "KS", _decimal(ranking.ks), f"Gini {_decimal(2 * figures.auc - 1)}"
    if (chance := performance.chance_hit_rate) is not None:
        commonest = f"hit rate; chance is {_percent(chance)}"
    yield "Accuracy", _percent(figures.accuracy), commonest
    yield "Log loss", _decimal(figures.log_loss), "lower is better"
    yield "Brier score", _decimal(figures.brier), "lower is better"
    lines = {
        "slope": (
            figures.calibration_slope,
            _interval(figures.calibration_slope_ci, 2, "ideally 1"),
        ),
        "intercept": (
            figures.calibration_intercept,
            _interval(figures.calibration_intercept_ci, 2, "ideally 0"),
        ),
    }
    for name, (value, remark) in lines.items():
        yield f"{mean}calibration {name}".capitalize(), _decimal(value, 2), remark


def _interval(limits: tuple[float, float], places: int, otherwise: str) -> str:
    lower, upper = (_decimal(limit, places) for limit in limits)
    return otherwise if math.isnan(limits[0]) else f"95%: {lower} to {upper}"


def describe_performance(performance: Performance) -> Iterator[Html]:
    family, chooses_in_sets = performance.family, performance.chance_hit_rate is not None
    if family.event is None:
        yield note(_describe_classes(performance))
    panels, reasons = [], []
    for title, draw, explanation in _PANELS:
        if draw is plots.draw_confusion and chooses_in_sets:
            explanation = _CONFUSION_IN_STRATA
        try:
            panels.append(figure(title, render_svg(partial(draw, performance), title), explanation))
        except NotValid as reason:
            reasons.append(left_out(reason))
    yield tag("div", *panels, kind="grid")
    yield from reasons
    if family.event is None:
        yield _by_class(performance)
        yield left_out("No threshold table: with several classes, the likeliest is predicted.")
    elif chooses_in_sets:
        yield left_out("No threshold table: each stratum's likeliest row is predicted.")
        yield _gains(performance.rankings[family.event])
    elif (ranking := performance.rankings[family.event]).has_both:
        yield from _thresholds(ranking, str(family.classes[family.event]))
        yield _gains(ranking)
    else:
        yield left_out("No threshold or lift table: these rows all have the same outcome.")


def _describe_classes(performance: Performance) -> str:
    text = "Each curve sets one class against all the others."
    drawn, total = len(performance.shown), len(performance.family.classes)
    if drawn < total:
        text += f" Only the commonest {drawn} of {total:,} classes are shown."
    if total > FEW_CLASSES:
        text += " For the AUC and calibration of them all, call evaluate()."
    return text


def _by_class(performance: Performance) -> Html:
    rows, confusion = [], performance.confusion
    for k, ranking in performance.rankings.items():
        chosen, hits, areas = confusion.predicted[k], confusion.correct[k], [math.nan] * 4
        if ranking.has_both:
            lift = ranking.gains(np.array([0.1]))[0] / 0.1
            areas = [ranking.auc, ranking.average_precision, ranking.ks, lift]
        with np.errstate(invalid="ignore"):
            shares = map(_percent, [ranking.rate, hits / chosen, hits / ranking.events[-1]])
        rows.append([str(performance.family.classes[k]), *shares, *map(_decimal, areas)])
    headings = ["Class", "Share", "Precision", "Recall", "AUC", "AP", "KS", "Lift in top 10%"]
    return table(headings, rows, "By class")


def _thresholds(ranking: Ranking, event: str) -> Iterator[Html]:
    best, least = ranking.ks_threshold, min(ranking.rate / 4, 0.1)
    thresholds = sorted({best, *THRESHOLDS[least <= THRESHOLDS].tolist()})
    rows = [
        [
            f"{threshold:.15g}",
            _percent(row[0]),
            *map(format_weight, row[1:5]),
            *map(_percent, row[5:]),
        ]
        for threshold, row in zip(thresholds, ranking.at(np.array(thresholds)).values, strict=True)
    ]
    headings = ["Threshold", "Flagged", "True pos.", "False pos.", "False neg.", "True neg."]
    headings += ["Precision", "Recall", "Specificity", "F1"]
    yield tag(
        "div",
        table(headings, rows, "Decision thresholds", [thresholds.index(best)]),
        kind="numbers",
    )
    yield note(
        f"A row is flagged if its probability of {event} is at least the threshold. The shaded "
        "threshold attains KS on these rows; the best one for you depends on what each error costs."
    )


def _gains(ranking: Ranking) -> Html:
    shares = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0])
    rows = [
        [f"{share:.0%}", _percent(found), _percent(lift * ranking.rate), _decimal(lift, 2)]
        for share, found in zip(shares, ranking.gains(shares), strict=True)
        for lift in [found / share]
    ]
    headings = ["Top rows", "Events found", "Event rate", "Lift"]
    return tag("div", table(headings, rows, "Lift and gains"), kind="numbers single")
