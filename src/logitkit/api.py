"""The entry points for formulas: `fit`, `read`, `load`, their `Fit`, and what takes several."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from logitkit.export.one_row import RowScorer
from logitkit.families.survey import Survey
from logitkit.fitting.settings import Settings
from logitkit.formula.frames import suggest
from logitkit.formula.parser import Formula, parse_formula
from logitkit.messages import mention, option
from logitkit.model import auc_comparison
from logitkit.model.distributions import get_distributions
from logitkit.model.estimate import fit_frames
from logitkit.model.file import structs
from logitkit.model.file.envelope import read_model, write_model
from logitkit.model.model import Model
from logitkit.model.pooling import Pooled
from logitkit.model.predict import is_one_row
from logitkit.model.progress import show_progress
from logitkit.model.random_intercepts import profile_if_quick
from logitkit.model.reading import (
    HOW_TO_READ,
    READ_OPTIONS,
    learn_conventions,
    open_data,
    pass_on_notes,
    read_for_fit,
)
from logitkit.model.response import ResponseOptions, check_order
from logitkit.model.results import Results
from logitkit.model.roles import RoleOptions
from logitkit.model.scorecard import check_reasons, make_scale, warn_if_inverted
from logitkit.model.selection import wrap_in_woe
from logitkit.model.training_data import TrainingData
from logitkit.partitions.connection import Client
from logitkit.partitions.disk import free_on_error
from logitkit.sources import ReadOptions, Table, open_table


class Fit(Results):
    """A fitted model, from `fit` or `load`.

    A statistic that is not valid for it raises `NotValid`, which says why. A saved or pickled fit
    holds no training rows; members that need them then take the training table as `data`.
    Those that need all the rows at once raise `NeedsMemory` on streamed or distributed data.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    def __repr__(self) -> str:
        return f"<Fit {self.formula[:200]!r}: {self.method}, {self._result.n_rows:,} rows>"

    def __getstate__(self) -> dict[str, Any]:
        self._profile_for_saving()
        return {"version": structs.VERSION, "model": structs.to_data(self.model.to_struct())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = structs.from_data(state["model"], structs.Model, state["version"])
        super().__init__(Model.from_struct(saved))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON model file for `load`. An existing file is replaced only on success."""
        self._profile_for_saving()
        write_model(path, self.model.to_struct())

    def _profile_for_saving(self) -> None:
        self.training.profile_for_saving()
        profile_if_quick(self.training, None)

    def predict_proba(self, data: object, *, memory: str | float | None = None) -> pd.DataFrame:
        """Each class's probability. A row that cannot be scored gets NaN, and a warning says why.

        A dictionary of single values, or a Series, is one row, and is scored far more quickly than
        a table of one row. A conditional fit gives probabilities within the stratum, given one
        event in it. `memory` and Dask frames are as in `predict`.
        """
        quick = self._row_scorer.score(data) if is_one_row(data) else None
        return super().predict_proba(data, memory=memory) if quick is None else quick

    @cached_property
    def _row_scorer(self) -> RowScorer:
        return RowScorer(self.model)

    def to_sql(
        self, table: str, dialect: str = "duckdb", *, points: bool = False, reasons: int = 3
    ) -> str:
        """A `SELECT` that adds `predict`'s columns to a table: "duckdb", "sqlite" or "postgres".

        With `points`, it also adds a scorecard's `score` and so many `reasons`.
        """
        from logitkit.export.sql.query import to_sql

        return to_sql(self.model, table, dialect, check_reasons(reasons) if points else None)

    def to_python(self) -> str:
        """The source of a module that needs only the standard library.

        Its `predict_proba(row)` takes a mapping and gives `{label: probability}`, or None for a row
        that `predict` cannot score.
        """
        from logitkit.export.python.module import to_python

        return to_python(self.model)

    def report(
        self, path: str | os.PathLike[str], *, data: object = None, test: object = None
    ) -> None:
        """Write a self-contained HTML page. Its performance figures are those of `test`, a table
        of held-out rows, if one is given, and otherwise in sample.
        """
        from logitkit.report.page import write_report  # matplotlib is slow to import

        fit = self if data is None else Fit(self.model, self.training.get(data))
        write_report(fit, path, test)


def fit(
    formula: str | Formula,
    data: object,
    *,
    positive: object = None,
    reference: object = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    trials: str | None = None,
    offset: str | Sequence[str] | None = None,
    cov: str | None = None,
    cluster: str | None = None,
    order: Iterable[object] | Literal[False] | None = None,
    strata: str | None = None,
    survey: Survey | None = None,
    subset: str | None = None,
    scorecard: bool | Mapping[str, float] = False,
    firth: bool | Literal["auto"] = "auto",
    missing: str | None = None,
    memory: str | float | None = None,
    scheduler: str | Client | None = None,
    **options: Any,
) -> Fit:
    """Fit a logistic regression: binary for two labels, multinomial for more.

    With `order` it is ordinal, and with `strata` conditional. A term such as `(1 | clinic)` gives
    each group a random intercept.

    Args:
        formula: Such as `"low ~ age + race"`. `y ~ .` takes every column that has no role below.
        data: A pandas, polars or Arrow table, a Dask frame, a file, folder or glob, or a
            table from `read`.
        positive: The event's label; by default the second class. Classes are in the order that a
            categorical response declares, or else sorted.
        reference: The baseline class, with which the others are compared; by default the first.
        weights: The column that counts repeats of each row; fractions are allowed.
        sampling_weights: The column of survey or inverse-probability weights.
        trials: The column of trials, of which the response counts the successes.
        offset: The column added to the linear predictor; multinomial: one for each class.
        cov: `"model"`, `"HC0"`, `"HC1"` or `"HC3"`; by default HC0 under sampling weights.
        cluster: The column of clusters, for cluster-robust covariance.
        order: The labels from low to high, for proportional odds. An ordered categorical
            response with three classes or more brings its own, which `False` sets aside.
        strata: The column of matched sets (not survey strata), for conditional logit.
        survey: A complex survey's design, from which the covariance then comes.
        subset: A condition that picks the rows to fit, such as `"age >= 70"`. A survey's other
            units stay in its variance.
        scorecard: Whether to wrap each column in `woe`, and leave out those with an information
            value under 0.02 or a coefficient of the wrong sign. A dictionary also sets the scale,
            as in `{"points": 500, "odds": 20, "pdo": 40}`.
        firth: Whether to use Firth's estimator; `"auto"` does so if the data are separated.
        missing: `"drop"` incomplete rows, or keep them with an `"indicator"`. By default they
            are dropped, with a warning, unless they are more than half.
        memory: What the rows may take, such as `"500MB"`; by default half of what is free. Larger
            data are streamed from disk, with the same result.
        scheduler: A Dask cluster's address or `Client`. Its workers then read and hold the files.
        options: As in `LogisticRegression`: `C` (by default inf, no penalty; `"cv"` chooses it
            by cross-validation), `l1_ratio`, `standardize`, `solver`, `tol` and so on.
    """
    tunes = isinstance(options.get("C"), str) and options["C"] == "cv"
    settings = _make_settings(firth=firth, **(options | {"C": 1.0} if tunes else options))
    named = RoleOptions(weights, sampling_weights, trials, offset, cluster, strata, survey, subset)
    if not isinstance(scorecard, bool | Mapping):
        raise ValueError(f"scorecard must be True, False or a dictionary; got {scorecard!r}.")
    selects = scorecard is not False
    scale = make_scale(structs.Scale(), {} if isinstance(scorecard, bool) else scorecard)
    levels = order if order is None or order is False else check_order(order)
    for other, value in (("strata", strata), ("trials", trials)):
        if levels and value is not None:
            raise ValueError(
                mention("{order} cannot go with ") + option(other) + ": proportional odds needs a "
                f"grade in each row, and {other} a response of events."
            )
    needs_whole = option("C", "cv") if tunes else strata and mention("{strata} (conditional logit)")
    with (
        show_progress(bool(settings.verbose)),
        open_data(data, memory, scheduler) as table,
        nullcontext() if table is data else free_on_error(),
    ):
        if not isinstance(formula, Formula):
            reserved = [*named.list_reserved(table.columns), *table.row_labels]
            formula = parse_formula(formula, table.columns, reserved)
        formula = wrap_in_woe(formula) if selects else formula
        roles = named.assign(formula, table.columns)
        frames = read_for_fit(table, formula, roles, bool(levels), needs_whole)
        pass_on_notes(table)  # now, since they may explain an error in the fit
        keep_case = roles.response in table.conventions.keep_case
        sort = roles.response in table.incidental_orders
        response = ResponseOptions(positive, reference, levels, keep_case, sort)
        training = fit_frames(
            formula, frames, roles, settings, cov, response, missing, tunes, selects=selects
        )
        conventions = learn_conventions(table, frames)
        training.model = model = replace(training.model, conventions=conventions, scale=scale)
        if model.encoder.schema.has_bins and model.result.family.event is not None:
            get_distributions(training)  # now, so that they are saved with the model
        if selects and positive is None and reference is None:
            warn_if_inverted(model)
    if not (training.in_memory or table is data):
        # The temporary copy goes now; what needs the rows later reads them again.
        source = str(Path(table.name).expanduser().absolute()) if table.paths else data
        training = TrainingData(training.model, partial(open_data, source, table.budget, scheduler))
    return Fit(training.model, training)


def read(
    data: object,
    *,
    na: str | float | Iterable[str | float] | None = None,
    header: bool = True,
    skip: int | None = None,
    footer: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    categorical: str | Iterable[str] = (),
    merge_case: str | Iterable[str] = (),
    keep_case: str | Iterable[str] = (),
    memory: str | float | None = None,
    scheduler: str | Client | None = None,
) -> Table:
    """Open data with the command line's reading options, to pass to `fit`, `predict` and the rest.

    The result has `columns`, and its `read()` gives a pandas frame. Rows are read when they are
    used, so they need not fit in memory.

    Args:
        data: As in `fit`.
        na: The spellings of a missing value, in place of NA, null and the like.
        header: Whether a line names the columns. If not, they are V1, V2 and so on.
        skip, footer: How many lines lie above the table, and how many rows below it.
        separator: One character, or `"tab"`.
        decimal: The decimal mark, `"."` or `","`.
        encoding: Such as `"cp1252"`; by default UTF-8.
        sheet: The name of a workbook's sheet.
        categorical: Columns to read as text, so that they are factors.
        merge_case, keep_case: Columns in which `Yes` and `yes` are one level, and two.
        memory, scheduler: As in `fit`.
    """
    arguments = locals()
    options = ReadOptions(**{name: arguments[name] for name in READ_OPTIONS})
    return open_table(data, options, memory=memory, scheduler=scheduler)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a file that `Fit.save` wrote. Nothing in it is run as code."""
    return Fit(read_model(path, Model.from_struct))


def pool(fits: Iterable[Fit]) -> Pooled:
    """Pool the fits of one model to several imputed tables, by Rubin's rules.

    They must have the same terms, levels and knots. Imputing is other libraries' job.
    """
    return Pooled(fits)


def compare_auc(a: Fit, b: Fit, data: object, *, level: float = 0.95) -> pd.Series:
    """DeLong's paired test of two fits' AUCs, on the rows of `data` that both can score.

    It gives `auc_a`, `auc_b`, their `difference` (a less b), `se`, `lower`, `upper` and `p_value`,
    allowing for weights and clusters. The test is valid on rows that neither was fitted to.
    """
    for given in (a, b):
        if not isinstance(given, Fit):
            raise ValueError(f"compare_auc takes two Fits and a table; got {type(given).__name__}.")
    return auc_comparison.compare_auc((a.model, b.model), data, level)


def _make_settings(**options: Any) -> Settings:
    known = [field.name for field in fields(Settings)]
    for name in options.keys() - known:
        hint = suggest(name, [*known, *fit.__annotations__])
        hint = f" {HOW_TO_READ}" if name in READ_OPTIONS else hint
        raise ValueError(f"fit has no option {name!r}.{hint}")
    return Settings(**options)
