"""`logitkit fit`."""

import sys
import textwrap
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from logitkit.cli.console import WIDTH, say, show, show_json
from logitkit.cli.evaluate import figures_text
from logitkit.cli.options import (
    AsJson,
    Choice,
    Cluster,
    DataFile,
    Holdout,
    Memory,
    Method,
    Reading,
    Roles,
    flag,
    given,
    in_flags,
)
from logitkit.cli.outputs import check_not_input, check_writable
from logitkit.cli.source import opened
from logitkit.diagnoses import AliasingWarning, ConvergenceWarning, DataWarning, SeparationWarning

if TYPE_CHECKING:
    from logitkit.api import Fit
    from logitkit.cli.training import HeldOut, Training
    from logitkit.metrics.evaluation import Evaluation


def fit(
    file: DataFile,
    choice: Choice,
    testing: Holdout,
    roles: Roles,
    method: Method,
    reading: Reading,
    output: Annotated[
        Path | None, flag("--output", "-o", value="MODEL", help="Save the model, as JSON.")
    ] = None,
    report: Annotated[
        Path | None, flag("--report", value="PAGE", help="Write a report, as one HTML page.")
    ] = None,
    as_json: AsJson = False,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Fit a model, and print its coefficients, standard errors and odds ratios."""
    outputs = [path for path in (output, report) if path is not None]
    for path in outputs:
        check_writable(path)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError(f"--output and --report both name {report}. Give each its own file.")
    needs_whole = "--C cv" if method.C == "cv" else None if roles.strata is None else "--strata"
    if needs_whole and scheduler is not None:
        raise ValueError(
            f"{needs_whole} needs all the rows in memory at once, so it cannot go with --scheduler."
        )
    with opened(file, reading, memory, scheduler) as source:
        with source.working(f"Reading {file}"):
            from logitkit.cli.records import fit_record
            from logitkit.cli.training import prepare

            for path in outputs:
                check_not_input(path, source.table.paths)
            training = prepare(source.table, choice, roles, testing, needs_whole)
        with source.working("Fitting", _compiling):
            fitted = _fitted(training, roles, method)
        with source.working("Summarising" if training.held_out is None else "Testing"):
            tested = None if training.held_out is None else _tested(fitted, training.held_out)
            record = fit_record(fitted, training, testing, tested) if as_json else None
            text = "" if as_json else _text(fitted, training, testing, roles, tested)
        # Saved before anything is printed, so that a closed pipe cannot cost the model. The report
        # goes first: if that long step is interrupted, neither file has changed.
        if report is not None:
            with source.working("Writing the report"):
                _report(fitted, training, report)
        if output is not None:
            fitted.save(output)
    if record is None:
        show(text)
    else:
        for diagnosis in record["diagnoses"]:
            say(f"Warning: {diagnosis}")
        show_json(record)
    if output is not None:
        say(f"Saved the model to {output}.")
    if report is not None:
        say(f"Wrote the report to {report}.")


def _compiling() -> str:
    """Only a large fit loads the compiler, and importing it here to ask would slow small ones."""
    is_large = "numba" in sys.modules
    return " (the first large fit also compiles its kernels, for 10 to 20 seconds)" * is_large


def _report(fitted: "Fit", training: "Training", path: Path) -> None:
    rows = None if training.held_out is None else training.held_out.rows
    # Whatever is amiss in these rows was said when they were fitted or evaluated.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        fitted.report(path, test=rows)


def _fitted(training: "Training", roles: Roles, method: Method) -> "Fit":
    from logitkit import api

    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        # These are the fit's diagnoses, which the summary starts with.
        for category in (AliasingWarning, ConvergenceWarning, SeparationWarning):
            warnings.simplefilter("ignore", category)
        return api.fit(training.formula, training.rows, **given(roles), **method.options())


def _tested(fitted: "Fit", held_out: "HeldOut") -> "Evaluation":
    with warnings.catch_warnings(record=True) as caught:
        evaluation = fitted.evaluate(held_out.rows)
    for warning in caught:
        say(f"Warning, on the held-out rows: {in_flags(warning.message)}")
    return evaluation


def _text(
    fitted: "Fit", training: "Training", testing: Holdout, roles: Roles, tested: "Evaluation | None"
) -> str:
    from logitkit.model.page import Summary

    page = fitted.summary().page
    diagnoses, notes = ([*map(in_flags, texts)] for texts in (page.diagnoses, page.notes))
    facts = [(name, in_flags(text) if name == "Weights" else text) for name, text in page.facts]
    summary = Summary(replace(page, diagnoses=diagnoses, facts=facts, notes=notes))
    if tested is None or training.held_out is None:
        return summary
    held, rest = training.held_out.n_held, training.held_out.n_rest
    unit = "" if roles.strata is None else "in whole strata, "
    unit = unit if roles.cluster is None else "in whole clusters, "
    account = (
        f"Held out {held:,} of {rest + held:,} rows ({unit}stratified, seed "
        f"{testing.seed or 0}). The model above, and any saved copy, was fitted on the other "
        f"{rest:,} rows alone. On the held-out rows:"
    )
    figures = figures_text(tested, in_full=False, in_strata=roles.strata is not None)
    return f"{summary}\n\n{textwrap.fill(account, WIDTH)}\n\n{textwrap.indent(figures, '  ')}"
