"""From a file and the flags of `fit` to a formula and the rows to fit it on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from logitkit.cli import split
from logitkit.cli.options import Choice, Holdout, RoleFlags, SurveyFlags, given
from logitkit.families.roles import Roles
from logitkit.families.survey import Survey
from logitkit.formula.frames import suggest
from logitkit.formula.parser import Formula, formula_from_columns, parse_formula
from logitkit.messages import quote, quote_all
from logitkit.model.reading import read_columns
from logitkit.model.roles import RoleOptions
from logitkit.partitions import Partitions
from logitkit.sources import Table, find_unfit_columns, open_table


@dataclass(frozen=True)
class FitInput:
    """The formula, the `rows` to fit it on, and any held-out rows to `test` it on."""

    formula: Formula
    rows: Table
    left_out: dict[str, str]  # the reason for each column that is not a predictor
    test: Table | None
    n_held: int  # these two are zero without a split
    n_rest: int
    options: RoleOptions
    kept_whole: str | None  # what the groups that a split keeps whole are called


def prepare(
    table: Table,
    choice: Choice,
    flags: RoleFlags,
    design: SurveyFlags,
    testing: Holdout,
    needs_whole: str | None,
) -> FitInput:
    """Read and split the rows. `needs_whole` is the flag, if any, that needs them in memory."""
    _check_names(table, choice, flags)
    survey = Survey(**design.options()) if design.options() else None
    if survey is not None and testing.test_size is not None:
        raise ValueError(
            "--test-size would break up the survey's design, so it cannot go with one."
        )
    options = RoleOptions(**given(flags), survey=survey, subset=choice.subset)
    formula = _build_formula(table, choice, options.list_reserved(table.columns))
    categorical = choice.categorical or []
    candidates = [name for name in formula.variables if name not in categorical]
    screened = [] if choice.target is None else candidates
    own = options.assign(formula, table.columns)
    # Keeping the outermost groups whole keeps any others whole too.
    groups = {"clusters": own.cluster, "strata": own.strata, "groups": own.random}
    kept_whole = next((name for name, column in groups.items() if column), None)
    rows = read_columns(table, formula, own, needs_whole, text=categorical, candidates=screened)
    test, n_held, n_rest = None, 0, 0
    if testing.test_size is not None:
        keys = partial(_split_keys, own)
        rows, held, n_rest, n_held = split.split(rows, keys, testing.test_size, testing.seed or 0)
        if not n_held:
            raise ValueError("--test-size found nothing to hold out: too few rows or clusters.")
        test = _as_table(held, table)
    left_out: dict[str, str] = {}
    if choice.target is not None and not (rows.in_memory and rows.whole().empty):
        formula, left_out = _drop_unfit_columns(formula, rows, candidates, table, n_held)
        rows = rows.map(lambda frame: frame.drop(columns=[*left_out.keys() - {*own.to_read}]))
    return FitInput(
        formula, _as_table(rows, table), left_out, test, n_held, n_rest, options, kept_whole
    )


def _as_table(rows: Partitions[pd.DataFrame], origin: Table) -> Table:
    table = open_table(rows, memory=origin.budget)
    # `fit` copies a table that has no file behind it, in case its owner changes it.
    table.name, table.paths = origin.name, origin.paths
    table.conventions, table.incidental_orders = origin.conventions, origin.incidental_orders
    return table


def _split_keys(roles: Roles, frame: pd.DataFrame) -> split.Keys:
    outcome = frame[roles.response]
    if roles.trials is not None:
        outcome = _classify_counts(outcome, frame[roles.trials])
    return outcome, next((frame[column] for column in roles.groups), None)


def _drop_unfit_columns(
    formula: Formula,
    rows: Partitions[pd.DataFrame],
    candidates: Sequence[str],
    table: Table,
    n_held: int,
) -> tuple[Formula, dict[str, str]]:
    """The formula without the columns that would ruin it, and the reason for each."""
    left_out = find_unfit_columns(rows, candidates, n_held, first=table.columns[0])
    for name, reason in left_out.items():
        keep = f" To keep it, name it in --formula or pass --categorical {quote(name)}."
        remedy = "" if reason == "empty" else keep
        table.note(f"Left out {quote(name)}: it is {reason}.{remedy}")
    predictors = [name for name in formula.variables if name not in left_out]
    if not predictors:
        raise ValueError(f"{table.name} has no column to predict {quote(formula.response)} from.")
    return formula_from_columns(formula.response, predictors), left_out


def _build_formula(table: Table, choice: Choice, with_role: list[str]) -> Formula:
    dropped = choice.drop or []
    reserved = {*dropped, *with_role, *table.row_labels}
    if choice.target is not None:
        others = [name for name in table.columns if name != choice.target and name not in reserved]
        formula = formula_from_columns(choice.target, others)
    else:
        formula = parse_formula(choice.formula or "", table.columns, reserved)
    for name in dropped:
        if name in (formula.response, formula.random, *formula.variables, *with_role):
            raise ValueError(f"Cannot --drop {quote(name)}: the model uses it.")
    return formula


def _check_names(table: Table, choice: Choice, roles: RoleFlags) -> None:
    named = [
        *([] if choice.target is None else [("target", choice.target)]),
        *(("drop", name) for name in choice.drop or []),
        *(("categorical", name) for name in choice.categorical or []),
        *(("merge_case", name) for name in table.options.merge_case),
        *(("keep_case", name) for name in table.options.keep_case),
        *roles.columns(),
    ]
    for option, name in named:
        if name not in table.columns:
            is_list = set(name.split(",")) <= set(table.columns)
            hint = " Repeat the flag for each." if is_list else suggest(name, table.columns)
            raise ValueError(
                f"--{option.replace('_', '-')}: {table.name} has no column {quote(name)}.{hint} "
                f"Its columns are {quote_all(table.columns, 20)}." + table.advise_separator()
            )


def _classify_counts(successes: pd.Series, trials: pd.Series) -> pd.Series:
    """Class counts as none, some or all of their trials: they have too many values to stratify."""
    counts = pd.to_numeric(successes.astype(object), errors="coerce")
    return ((counts > 0).astype(int) + (counts == trials)).where(counts.notna())
