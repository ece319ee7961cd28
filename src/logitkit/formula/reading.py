"""From whatever the user passes as data to the columns that a model needs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from inspect import currentframe
from pathlib import Path

import pandas as pd

from logitkit.diagnoses import DataWarning, LogitkitWarning, NeedsMemory
from logitkit.formula.encoding import Formula, row_bytes
from logitkit.formula.encoding.expressions import plain_column
from logitkit.formula.roles import Roles
from logitkit.parts import Held, Parts
from logitkit.parts.connection import failures_named
from logitkit.sources import Table, open_table

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn(warning: LogitkitWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def warn_of(notes: Iterable[str]) -> None:
    for note in notes:
        warn(DataWarning(note))


@contextmanager
def opened(data: object, memory: object = None, scheduler: str | None = None) -> Iterator[Table]:
    """Whoever opened a table closes it and passes on its notes."""
    if isinstance(data, Table):
        if memory is not None or scheduler is not None:
            raise ValueError("For a table from open_table, give memory and scheduler to that.")
        yield data
        return
    with open_table(data, memory=memory, scheduler=scheduler) as table, failures_named(scheduler):
        yield table
    warn_of(table.notes)


def with_booleans(frame: pd.DataFrame, response: str | None = None) -> pd.DataFrame:
    """A table gives booleans as two levels, but to a formula they are the numbers 0 and 1.

    A response that declares True before False keeps that order.
    """
    for name, dtype in frame.dtypes.items():
        if (
            isinstance(dtype, pd.CategoricalDtype)
            and dtype.categories.inferred_type == "boolean"
            and (name != response or dtype.categories.is_monotonic_increasing)
        ):
            frame[name] = frame[name].astype("boolean")
    return frame


def fitting_bytes(formula: Formula, columns: int) -> int:
    """What a fit adds to each row: its coded columns, a copy, and the engine's few values."""
    return row_bytes(formula) + 8 * columns + 128


def read_for_fit(
    table: Table, formula: Formula, roles: Roles, is_ordered: bool, needs_whole: str | None
) -> Parts[pd.DataFrame]:
    """The columns that a fit needs, sharing no memory with a table that the user may change.

    `needs_whole` names whatever makes the fit need them all in memory.
    """
    names = [*roles.columns, *formula.variables]
    labels = {plain_column(piece.expression) for piece in formula.pieces if piece.coding == "C"}
    labels |= {*roles.groups, *[roles.response] * is_ordered} - {*formula.variables}
    work = fitting_bytes(formula, len(names))

    def read(text: Collection[str]) -> Parts[pd.DataFrame]:
        if needs_whole is None:
            return table.parts(names, text=text, numbers=roles.numbers, extra_row_bytes=work)
        with refused_as(needs_whole):
            return Held([table.read(names, text=text, numbers=roles.numbers)])

    try:
        frames = read(())
    except NeedsMemory:
        raise
    except ValueError:
        # Labels may mix numbers and words, as in 1, 2, 3+. Numbers alone keep their own order.
        if not (text := [name for name in names if name in labels and _is_mixed(table, name)]):
            raise
        frames = read(text)
    deep = frames.in_memory and not table.paths
    return frames.map(lambda frame: with_booleans(frame.copy(deep), roles.response))


def _is_mixed(table: Table, name: str) -> bool:
    try:
        table.parts([name])
    except ValueError:
        return True
    return False


@contextmanager
def refused_as(purpose: str) -> Iterator[None]:
    """A refusal to hold all the rows names what the user asked for, not the step that met it."""
    try:
        yield
    except NeedsMemory:
        raise NeedsMemory(purpose) from None
