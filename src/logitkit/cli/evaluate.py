"""The command `logitkit evaluate`, which measures a saved model on labelled rows."""

import math
from typing import TYPE_CHECKING

from logitkit.cli.console import show, show_json, working
from logitkit.cli.options import AsJson, Cluster, DataFile, Memory, ModelFile, Reading
from logitkit.cli.source import open_source

if TYPE_CHECKING:
    from logitkit.metrics.evaluation import Evaluation


def evaluate(
    model: ModelFile,
    file: DataFile,
    reading: Reading,
    as_json: AsJson = False,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Measure a saved model on rows whose outcome is known."""
    with working(f"Loading {model}"):
        from logitkit.api import load

        fitted = load(model)
    with (
        open_source(file, reading, memory, scheduler) as source,
        source.working(f"Evaluating {file}"),
    ):
        evaluation = fitted.evaluate(source.table)
    if as_json:
        show_json({"positive": fitted.positive, **evaluation.to_dict()})
        return
    event = "" if fitted.positive is None else f" The event is {fitted.positive!r}."
    event += f"\n{fitted.notes['probability']}".rstrip()
    show(f"Rows: {evaluation.n_used:,} used, {evaluation.n_skipped:,} skipped.{event}\n")
    show(format_figures(evaluation, fitted.notes["accuracy"], in_full=True))


def format_figures(evaluation: "Evaluation", accuracy_note: str, *, in_full: bool) -> str:
    mean = "mean over the classes" * (len(evaluation.by_class) > 1)
    figures = {
        "Accuracy": _format(evaluation.accuracy, accuracy_note),
        "Log loss": _format(evaluation.log_loss),
        "AUC": _format(evaluation.auc, mean, _describe(evaluation.auc_ci)),
    }
    if in_full:
        slope, intercept = evaluation.calibration_slope_ci, evaluation.calibration_intercept_ci
        figures |= {
            "Brier score": _format(evaluation.brier),
            "Calibration slope": _format(evaluation.calibration_slope, _describe(slope)),
            "Calibration intercept": _format(
                evaluation.calibration_intercept, _describe(intercept)
            ),
        }
    width = max(map(len, figures))
    return "\n".join(f"{name:<{width}} {figure}" for name, figure in figures.items())


def _describe(limits: tuple[float, float]) -> str:
    return "95% interval {:z.4f} to {:z.4f}".format(*limits) if math.isfinite(limits[0]) else ""


def _format(value: float, *remarks: str) -> str:
    text = " not defined on these rows" if math.isnan(value) else f"{value: z.4f}"
    return f"{text}  ({'; '.join(filter(None, remarks))})" if any(remarks) else text
