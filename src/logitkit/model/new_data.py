"""Reading new data for a fitted model: its columns, under its names and with its types."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from logitkit.formula.frames import match_columns
from logitkit.formula.levels import Level, Verbatim
from logitkit.messages import Message, option
from logitkit.model.model import Model
from logitkit.model.reading import name_refusal, require_exact_groups, warn_of, with_booleans
from logitkit.partitions import InMemory, Partitions
from logitkit.sources import MISSING, Conventions, Table, open_table
from logitkit.sources.types.cells import CODE, EXACT_INTEGERS
from logitkit.sources.types.levels import case_variants, merge_levels


def read_columns(model: Model, table: Table, extra: Iterable[str]) -> pd.DataFrame:
    """The model's predictors, offsets and strata, and `extra` columns with other roles."""
    table, columns, options, finish = _plan_reading(model, table, extra)
    frame = finish(table.read(columns, scoring=True, **options))
    return _require_fractions(model.conventions, table.conventions, frame)


def read_partitions(
    model: Model, table: Table, extra: Iterable[str], purpose: str
) -> Partitions[pd.DataFrame]:
    """`read_columns` in partitions that leave room to predict them.

    Rows that depend on each other must come in one partition, or `purpose` is refused.
    """
    if not (family := model.result.family).has_independent_rows:
        with name_refusal(f"{purpose} of a {family.name} model"):
            return InMemory([read_columns(model, table, extra)])
    table, columns, options, finish = _plan_reading(model, table, extra)
    frames = table.partitions(columns, scoring=True, extra_row_bytes=_row_bytes(model), **options)
    return frames.map(finish).map(partial(_require_fractions, model.conventions, table.conventions))


def _require_fractions(
    learned: Conventions, read: Conventions, frame: pd.DataFrame
) -> pd.DataFrame:
    """Refuse 5 for 5% in a column of percentages that was `read` as plain numbers."""
    signed = {name.casefold() for name in read.units or ()}
    for name, limit in learned.percent_limits.items():
        if name.casefold() not in signed and name in frame and frame[name].dtype.kind in "iuf":
            for value in frame[name][frame[name].abs().between(limit, math.inf, "left")][:1]:
                raise ValueError(
                    f"Column {name!r} holds the number {value:g}, which would be {100 * value:g}%: "
                    "far beyond the percentages that the model learned. Divide the column by 100, "
                    "or write it as text with the sign %."
                )
    return frame


def _row_bytes(model: Model) -> int:
    """Roughly what predicting adds to a row: the coded terms, and a dozen numbers a class.

    A factor is stored as one code, however many columns it has.
    """
    coded = sum(min(len(term.columns), 16) for term in model.encoder.terms)
    return 8 * (coded + 12 * len(model.result.family.classes))


def _plan_reading(
    model: Model, table: Table, extra: Iterable[str]
) -> tuple[Table, list[str], dict[str, Any], Callable[[pd.DataFrame], pd.DataFrame]]:
    """The table to read, its columns, the options for reading, and what to do to each frame."""
    variables, roles, learned = model.encoder.variables, model.roles, model.conventions
    _require_same_positions(model, table)
    _require_roles(model, table)
    known = _find_groups(model, table)
    names = [*variables, *roles.offset, *model.result.family.columns, *known, *extra]
    if not (found := _match_columns(names, table, learned.layout)):
        # The rows must still be counted.
        first = [*table.columns[:1]]
        return table, first, {"text": first}, lambda frame: frame.iloc[:, :0]
    levels = known | {name: variable.levels for name, variable in variables.items()}
    levels[roles.response] = model.result.family.classes
    levels = {name: own for name, own in levels.items() if name in found}
    groups = [name for name in roles.groups if name in found]
    text = [name for name, known in levels.items() if any(isinstance(v, str) for v in known)]
    whole = ((name, v) for name, known in levels.items() for v in known if isinstance(v, int))
    labels = [name for name, level in whole if abs(level) >= EXACT_INTEGERS]
    labels += [*text, *learned.spelled, *(name for name in groups if name not in variables)]
    # A column of 0 and 1 may come as true and false, which the encoder reads.
    numbers = [name for name, v in variables.items() if v.kind == "number" and not v.binary]
    # Typed numbers stay numbers, so that 0.5 can match the level "0.50".
    named = {"text": text * table.is_text, "labels": labels, "numbers": numbers + roles.numbers}
    options = {kind: {found[n] for n in own if n in found} for kind, own in named.items()}
    relabel = _plan_relabelling(model, table, found, levels)

    def finish(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        frame.columns = pd.Index(list(found))
        require_exact_groups(frame, groups)
        frame = with_booleans(frame)
        for name, step in relabel.items():
            if isinstance(column := frame[name].array, pd.Categorical):
                frame[name] = step(column)
        return frame

    return _apply_conventions(model, table, found, levels), list(found.values()), options, finish


def _find_groups(model: Model, table: Table) -> dict[str, tuple[Level, ...]]:
    """The known values of those columns of groups that the table has. The others are warned of."""
    columns, known = {name.casefold() for name in table.columns}, model.result.family.known_groups
    absent = [name for name in known if name.casefold() not in columns]
    warn_of(
        f"The data have no column {name!r}, so every row counts as a new group's."
        for name in absent
    )
    return {name: levels for name, levels in known.items() if name not in absent}


def _apply_conventions(
    model: Model, table: Table, found: dict[str, str], levels: dict[str, tuple[Level, ...]]
) -> Table:
    """The table under the model's conventions, with its own names for the columns."""
    learned = model.conventions
    words = {found[name]: set(MISSING).intersection(known) for name, known in levels.items()}
    if learned.na:
        # The model keeps no list of groups, but NA could be one.
        groups = [found[name] for name in model.roles.groups if name in found]
        words |= {name: set(MISSING) for name in groups}
    words = {name: own.difference(learned.na) for name, own in words.items()}
    if learned.units is not None:
        units = {found[name]: unit for name, unit in learned.units.items() if name in found}
        learned = replace(learned, units=units)
    return table.with_conventions(learned, words)


def _plan_relabelling(
    model: Model, table: Table, found: dict[str, str], levels: dict[str, tuple[Level, ...]]
) -> dict[str, Callable[[pd.Categorical], pd.Categorical]]:
    """A step for each column whose text must match its levels more loosely or more strictly."""
    learned, asked, steps = model.conventions, table.options, {}
    for name, column in found.items():
        known = levels.get(name, ())
        if column in asked.keep_case:
            steps[name] = partial(_mark_verbatim, ".")
        elif column in asked.merge_case or name in learned.merge_case:
            steps[name] = partial(_merge_case, known)
        elif name in learned.keep_case:
            steps[name] = partial(_mark_verbatim, ".")
        elif name in learned.spelled and known and not isinstance(known[0], str):
            steps[name] = partial(_mark_verbatim, CODE)
    return dict(steps)


def _mark_verbatim(pattern: str, column: pd.Categorical) -> pd.Categorical:
    values = column.categories.tolist()
    marked = [Verbatim(v) if isinstance(v, str) and re.search(pattern, v) else v for v in values]
    return pd.Categorical.from_codes(column.codes, pd.Index(marked, dtype=object), column.ordered)


def _merge_case(levels: Sequence[Level], column: pd.Categorical) -> pd.Categorical:
    """Values that differ only in case as one, under the model's spelling if it has one."""
    known = [level for level in levels if isinstance(level, str)]
    spellings = pd.Index(known).append(column.categories).unique() if known else column.categories
    # With no rows to count, each group goes under its first spelling, in every partition.
    groups = case_variants(pd.Categorical([], spellings))
    return merge_levels(column.set_categories(spellings), groups) if groups else column


def _require_same_positions(model: Model, table: Table) -> None:
    """Without a header, a column that is left out or added shifts all those after it."""
    learned, width = model.conventions.headerless_width, table.conventions.headerless_width
    if learned is None or width in (None, learned):
        return
    if width != learned - 1 or model.roles.response != f"V{learned}":
        raise ValueError(
            f"{table.name} has {width} columns, but the model was fitted on {learned}. Without a "
            "header, columns go by position, so give the same columns in the same order. A column "
            "that the model does not need may be empty." + table.advise_separator()
        )


def _require_roles(model: Model, table: Table) -> None:
    roles, columns = model.roles, {name.casefold() for name in table.columns}
    need = f"{table.name} needs" if table.paths else "the data need"
    reasons = dict.fromkeys(roles.offset, "The model was fitted with an offset")
    for name, reason in {**reasons, **model.result.family.columns}.items():
        if name.casefold() not in columns:
            raise ValueError(f"{reason}, so {need} the column {name!r}.")


def _match_columns(names: list[str], table: Table, layout: dict[str, Any]) -> dict[str, str]:
    try:
        labels, notes = match_columns(dict.fromkeys(names), table.columns)
    except ValueError as error:
        if not (table.paths or table.is_text):
            raise
        cause = str(error).replace("The data", table.name, 1)
        advice = _advise_layout(names, table, layout) or table.advise_separator()
        raise ValueError(cause + advice) from None
    warn_of(notes)
    return {name: str(label) for name, label in labels.items()}


def _advise_layout(names: list[str], table: Table, layout: dict[str, Any]) -> str:
    """A sentence on the fit's layout options, if they would have found the columns."""
    lacking = {name: value for name, value in layout.items() if name not in table.options.layout}
    if not lacking:
        return ""
    if table.paths:  # standard input cannot be read again to make sure
        try:
            with open_table(table.name, replace(table.options, **lacking)) as again:
                match_columns(dict.fromkeys(names), again.columns)
        except ValueError:
            return ""
    asked = [piece for name, value in lacking.items() for piece in (" and ", option(name, value))]
    return Message(" The model was fitted with ", *asked[1:], ", which this file needs too.")
