"""The command `logitkit evaluate`, which measures a saved model on labelled rows."""

import math
from typing import TYPE_CHECKING, Annotated

from logitkit.cli.console import format_table, show, show_json, working
from logitkit.cli.options import AsJson, Cluster, DataFile, Memory, ModelFile, Reading, flag
from logitkit.cli.source import open_source

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.metrics.evaluation import Evaluation

_BY_GROUP = {"n_used": "Rows", "event_rate": "Event rate", "expected_rate": "Expected"}
_BY_GROUP |= {"auc": "AUC", "gini": "Gini", "ks": "KS", "log_loss": "Log loss"}


def evaluate(
    model: ModelFile,
    file: DataFile,
    reading: Reading,
    by: Annotated[
        str | None, flag(value="COLUMN", help="Measure each group apart, such as each month.")
    ] = None,
    as_json: AsJson = False,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Measure a saved model on rows whose outcome is known."""
    with working(f"Loading {model}"):
        from logitkit.api import load
        from logitkit.metrics.evaluation import Evaluation

        fitted = load(model)
    with (
        open_source(file, reading, memory, scheduler) as source,
        source.working(f"Evaluating {file}"),
    ):
        evaluation = fitted.evaluate(source.table, by=by)
    if not isinstance(evaluation, Evaluation):
        _show_groups(evaluation, as_json)
        return
    if as_json:
        show_json({"positive": fitted.positive, **evaluation.to_dict()})
        return
    event = "" if fitted.positive is None else f" The event is {fitted.positive!r}."
    event += f"\n{fitted.notes['probability']}".rstrip()
    show(f"Rows: {evaluation.n_used:,} used, {evaluation.n_skipped:,} skipped.{event}\n")
    show(format_figures(evaluation, fitted.notes["accuracy"], in_full=True))


def _show_groups(groups: "pd.DataFrame", as_json: bool) -> None:
    if as_json:
        records = groups.rename_axis("group").reset_index().to_dict("records")
        show_json({"by": groups.index.name, "groups": records})
        return
    shown = groups.filter(list(_BY_GROUP))
    rows = (
        [str(label), f"{count:,}", *("" if math.isnan(own) else f"{own:.4f}" for own in figures)]
        for label, count, *figures in shown.itertuples()
    )
    show(format_table([str(groups.index.name), *(_BY_GROUP[own] for own in shown.columns)], rows))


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
            "Gini": _format(evaluation.gini),
            "KS": _format(evaluation.ks),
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
