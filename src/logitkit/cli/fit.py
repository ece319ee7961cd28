"""The command `logitkit fit`, which fits a file and prints the result as text or as JSON."""

import sys
import textwrap
import warnings
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from logitkit.cli.console import say, show, show_json
from logitkit.cli.evaluate import format_figures
from logitkit.cli.options import (
    AsJson,
    Card,
    Choice,
    Cluster,
    DataFile,
    Holdout,
    Memory,
    Method,
    Reading,
    RoleFlags,
    SurveyFlags,
    flag,
    in_flags,
)
from logitkit.cli.outputs import check_not_input, check_writable
from logitkit.cli.source import open_source
from logitkit.diagnoses import (
    AliasingWarning,
    ConvergenceWarning,
    DataWarning,
    NotValid,
    SeparationWarning,
)
from logitkit.files import write_atomically
from logitkit.terminal import WIDTH

if TYPE_CHECKING:
    from logitkit.api import Fit
    from logitkit.cli.training import FitInput
    from logitkit.metrics.evaluation import Evaluation

# The keys of the JSON record.
_FIGURES = ("nobs", "n_missing", "loglik", "deviance", "null_deviance", "aic", "bic")
_COEFFICIENT = ["class", "term", "coef", "se", "p_value", "odds_ratio"]
_COEFFICIENT += ["odds_ratio_lower", "odds_ratio_upper", "inference"]
_THRESHOLD = ["threshold", "estimate", "se"]


def fit(
    file: DataFile,
    choice: Choice,
    testing: Holdout,
    roles: RoleFlags,
    design: SurveyFlags,
    method: Method,
    reading: Reading,
    card: Card,
    output: Annotated[
        Path | None, flag("--output", "-o", value="MODEL", help="Save the model, as JSON.")
    ] = None,
    report: Annotated[
        Path | None, flag("--report", value="PAGE", help="Write a report, as one HTML page.")
    ] = None,
    table: Annotated[
        Path | None,
        flag(
            "--table",
            value="FILE",
            help="Write the odds ratios for a paper: .docx, .tex, .md, .html or .csv.",
        ),
    ] = None,
    crude: Annotated[
        bool, flag("--crude", help="Add to that table each variable alone, on the same rows.")
    ] = False,
    as_json: AsJson = False,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Fit a model, and print its coefficients, standard errors and odds ratios."""
    outputs = _check_outputs(
        {"--output": output, "--report": report, "--table": table, "--scorecard": card.scorecard}
    )
    if table is not None:
        from logitkit.tables.table import check_format

        check_format(table)
    elif crude:
        raise ValueError("--crude adds a column to the table, so it needs --table FILE.")
    needs_whole = "--C cv" if method.C == "cv" else None if roles.strata is None else "--strata"
    if needs_whole and scheduler is not None:
        raise ValueError(
            f"{needs_whole} needs all the rows in memory at once, so it cannot go with --scheduler."
        )
    with open_source(file, reading, memory, scheduler) as source:
        with source.working(f"Reading {file}"):
            from logitkit.cli.training import prepare

            for path in outputs:
                check_not_input(path, source.table.paths)
            training = prepare(source.table, choice, roles, design, testing, needs_whole)
        with source.working("Fitting"):
            fitted = _run_fit(training, method, card)
        with source.working("Summarising" if training.test is None else "Testing"):
            evaluation = None if training.test is None else _evaluate(fitted, training.test)
            record = _build_record(fitted, training, testing, evaluation) if as_json else None
            text = "" if as_json else _format_fit(fitted, training, testing, evaluation)
        if table is not None:
            from logitkit.tables.table import table as tabulate

            with source.working("Tabulating"):
                ratios = tabulate(fitted, crude=crude)
        points = b"" if card.scorecard is None else _write_card(fitted)
        # Saved before anything is printed, so that a closed pipe cannot cost the model. The report
        # goes first: if that long step is interrupted, no file has changed.
        if report is not None:
            # Whatever is amiss in these rows was said when they were fitted or evaluated.
            quiet = warnings.catch_warnings(action="ignore", category=DataWarning)
            with source.working("Writing the report"), quiet:
                fitted.report(report, test=training.test)
        if table is not None:
            ratios.save(table)
        if card.scorecard is not None:
            write_atomically(card.scorecard, points)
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
    if table is not None:
        say(f"Wrote the table to {table}.")
    if card.scorecard is not None:
        say(f"Wrote the scorecard to {card.scorecard}.")


def _write_card(fitted: "Fit") -> bytes:
    from logitkit.sources.write_csv import escape_formula

    card = fitted.scorecard().rename(index=escape_formula)
    return card.to_csv(lineterminator="\n", float_format="%.10g").encode()


def _check_outputs(named: dict[str, Path | None]) -> list[Path]:
    """The files that these flags name, which must be writable and distinct."""
    outputs, flags = {name: path for name, path in named.items() if path}, dict[Path, str]()
    for name, path in outputs.items():
        check_writable(path)
        if (first := flags.setdefault(path.resolve(), name)) != name:
            raise ValueError(f"{first} and {name} both name {path}. Give each its own file.")
    return list(outputs.values())


def _run_fit(training: "FitInput", method: Method, card: Card) -> "Fit":
    from logitkit import api

    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        # These are the fit's diagnoses, which the summary starts with.
        for category in (AliasingWarning, ConvergenceWarning, SeparationWarning):
            warnings.simplefilter("ignore", category)
        return api.fit(
            training.formula,
            training.rows,
            scorecard=card.option(),
            **vars(training.options),
            **method.options(),
        )


def _evaluate(fitted: "Fit", held_out: object) -> "Evaluation":
    with warnings.catch_warnings(record=True) as caught:
        evaluation = fitted.evaluate(held_out)
    for warning in caught:
        say(f"Warning, on the held-out rows: {in_flags(warning.message)}")
    return evaluation


def _format_fit(
    fitted: "Fit",
    training: "FitInput",
    testing: Holdout,
    evaluation: "Evaluation | None",
) -> str:
    from logitkit.model.page import Summary

    page = fitted.summary().page
    diagnoses, notes = ([*map(in_flags, texts)] for texts in (page.diagnoses, page.notes))
    facts = [(name, in_flags(text) if name == "Weights" else text) for name, text in page.facts]
    summary = Summary(replace(page, diagnoses=diagnoses, facts=facts, notes=notes))
    if evaluation is None:
        return summary
    held, rest = training.n_held, training.n_rest
    unit = f"in whole {training.kept_whole}, " * bool(training.kept_whole)
    sentence = (
        f"Held out {held:,} of {rest + held:,} rows ({unit}stratified, seed "
        f"{testing.seed or 0}). The model above, and any saved copy, was fitted on the other "
        f"{rest:,} rows alone. On the held-out rows:"
    )
    figures = format_figures(evaluation, fitted.notes["accuracy"], in_full=False)
    return f"{summary}\n\n{textwrap.fill(sentence, WIDTH)}\n\n{textwrap.indent(figures, '  ')}"


def _build_record(
    fit: "Fit", training: "FitInput", testing: Holdout, tested: "Evaluation | None"
) -> dict[str, Any]:
    """Build the record that `--json` prints."""
    table = fit.coef_table().reset_index()
    is_threshold, holdout = table["kind"] == "threshold", None
    if "class" not in table:
        # Thresholds come with coefficients that all the classes share.
        table["class"] = None if is_threshold.any() else fit.positive
    terms = table[table["kind"].isin(["intercept", "term"])]
    thresholds = table[is_threshold].rename(columns={"term": "threshold", "coef": "estimate"})
    if tested is not None:
        holdout = {"rows": training.n_held, "seed": testing.seed or 0, **tested.to_dict()}
    figures, proportional_odds = dict.fromkeys(_FIGURES), None
    for name in figures:
        with suppress(NotValid):
            figures[name] = getattr(fit, name)
    with suppress(NotValid):
        proportional_odds = fit.proportional_odds_test().reset_index().to_dict("records") or None
    random_intercept, design = None, fit.model.result.design
    with suppress(NotValid):
        spread = fit.random_summary().to_dict("index")
        random_intercept = {
            "column": fit.random_sd.index[0],
            **spread,
            "test": dict(fit.random_test()),
        }
    return {
        "formula": fit.formula,
        "family": fit.family,
        "method": fit.method,
        "converged": fit.converged,
        "diagnoses": [in_flags(diagnosis) for diagnosis in fit.diagnoses],
        "classes": fit.classes,
        "positive": fit.positive,
        "reference_levels": fit.reference_levels,
        "left_out": training.left_out | fit.left_out,
        "aliased": fit.aliased,
        "infinite": fit.infinite,
        **figures,
        "coefficients": terms.reindex(columns=_COEFFICIENT).to_dict("records"),
        "thresholds": thresholds.reindex(columns=_THRESHOLD).to_dict("records") or None,
        "proportional_odds": proportional_odds,
        "strata": fit.strata and fit.strata._asdict(),
        "random_intercept": random_intercept,
        "design": design and design._asdict(),
        "holdout": holdout,
    }
