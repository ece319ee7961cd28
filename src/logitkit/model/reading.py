"""Opening the user's data, and reading from it the columns that a fit needs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from logitkit.diagnoses import DataWarning, NeedsMemory, warn
from logitkit.families.roles import Roles
from logitkit.formula.assembly import row_bytes
from logitkit.formula.parser import Formula
from logitkit.messages import Message, Option, message_of
from logitkit.partitions import InMemory, Partitions
from logitkit.partitions.connection import Client, name_failures
from logitkit.sources import Conventions, ReadOptions, Table, open_table
from logitkit.sources.types.cells import EXACT_INTEGERS

READ_OPTIONS = [field.name for field in fields(ReadOptions)]
HOW_TO_READ = "Give reading options to logitkit.read(data, ...), and pass its result as the data."


def warn_of(notes: Iterable[str]) -> None:
    for note in notes:
        warn(DataWarning(note))


def pass_on_notes(table: Table) -> None:
    """Turn what the table noted while reading into warnings, unless it shows them itself."""
    if not table.shows_own_notes:
        warn_of(table.notes)
        table.notes.clear()


@contextmanager
def open_data(
    data: object, memory: object = None, scheduler: str | Client | None = None
) -> Iterator[Table]:
    """The data as a table, which is closed afterwards unless it was one already."""
    if isinstance(data, Table) and not (memory is None and scheduler is None):
        raise ValueError("For a table from logitkit.read, give memory and scheduler to that.")
    try:
        with ExitStack() as stack:
            if not isinstance(data, Table):
                data = stack.enter_context(open_table(data, memory=memory, scheduler=scheduler))
                stack.enter_context(name_failures(scheduler))
            yield data
    except ValueError as error:
        # An error that advises a reading option must say where those go.
        parts = Message(message_of(error)).parts
        if any(isinstance(part, Option) and part.name in READ_OPTIONS for part in parts):
            error.add_note(HOW_TO_READ)
        raise
    pass_on_notes(data)


def with_booleans(frame: pd.DataFrame, response: str | None = None) -> pd.DataFrame:
    """The frame with its categoricals of True and False as booleans, which a formula takes for 0
    and 1. A response that declares True before False keeps that order.
    """
    for name, dtype in frame.dtypes.items():
        if (
            isinstance(dtype, pd.CategoricalDtype)
            and dtype.categories.inferred_type == "boolean"
            and (name != response or dtype.categories.is_monotonic_increasing)
        ):
            frame[name] = frame[name].astype("boolean")
    return frame


def read_columns(
    table: Table,
    formula: Formula,
    roles: Roles,
    needs_whole: str | None,
    is_ordered: bool = False,
    text: Collection[str] = (),
    candidates: Collection[str] = (),
) -> Partitions[pd.DataFrame]:
    """The columns that a fit needs, each read as its role requires.

    `needs_whole` names any option that takes all the rows in memory at once. `is_ordered` is for
    an ordinal response. `text` and `candidates` are as in `Table.partitions`.
    """
    needs_whole = needs_whole or (formula.random and "a random intercept")
    names = [*roles.to_read, *formula.variables]
    factors = (*roles.groups, *formula.factor_options)
    labels = [name for name in factors if name not in formula.numeric_variables]
    labels += [roles.response] * is_ordered  # grades may mix numbers and words: 1, 2, 3+
    numbers = roles.numbers + [roles.response] * (roles.trials is not None)
    options: dict[str, Any] = {"text": text, "numbers": numbers, "labels": labels}
    options["response"] = roles.response if roles.trials is None else None
    if needs_whole is not None:
        with name_refusal(needs_whole):
            return InMemory([table.read(names, **options)])
    # A fit adds to each row its coded columns, a copy and the solver's values.
    work = row_bytes(formula) + 8 * len(names) + 128
    return table.partitions(names, extra_row_bytes=work, candidates=candidates, **options)


def read_for_fit(
    table: Table, formula: Formula, roles: Roles, is_ordered: bool, needs_whole: str | None
) -> Partitions[pd.DataFrame]:
    """`read_columns`, checked, and sharing no memory with a table that the user may change."""
    frames = read_columns(table, formula, roles, needs_whole, is_ordered)
    may_be_shared, groups = frames.in_memory and not table.paths, roles.groups

    def finish(frame: pd.DataFrame) -> pd.DataFrame:
        require_exact_groups(frame, groups)
        return with_booleans(frame.copy(deep=may_be_shared), roles.response)

    return frames.map(finish)


def learn_conventions(table: Table, frames: Partitions[pd.DataFrame]) -> Conventions:
    """How the table was read, with a limit on each column of percentages to tell 5 from 5%."""
    names = [name for name, unit in (table.conventions.units or {}).items() if unit == "%"]
    if not names:
        return table.conventions
    sizes = pd.DataFrame(frames.each(lambda f: f.filter(names).select_dtypes("number").abs().max()))
    # Rounded, since a model file holds no row's value.
    limits = np.ceil(3 * sizes.max().replace(np.inf, np.nan).dropna()).clip(lower=1.0)
    return replace(table.conventions, percent_limits={str(k): v for k, v in limits.items()})


def require_exact_groups(frame: pd.DataFrame, groups: Iterable[str]) -> None:
    """Refuse identifiers that were rounded to floats before they came here."""
    for name in groups:
        if name in frame and frame[name].dtype.kind == "f":
            size = np.abs(frame[name].to_numpy())
            for value in size[(size >= EXACT_INTEGERS) & np.isfinite(size)][:1]:
                raise ValueError(
                    f"Column {name!r} holds floats as large as {value:g}, which have lost their "
                    "last digits, so different groups may look alike. Load the identifiers from "
                    "their source as text or as integers (in pandas, with dtype='Int64')."
                )


@contextmanager
def name_refusal(purpose: str) -> Iterator[None]:
    """Make a NeedsMemory name what the user asked for, and not the step that raised it."""
    try:
        yield
    except NeedsMemory:
        raise NeedsMemory(purpose) from None
