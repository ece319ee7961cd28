"""From whatever the user passes as data to a frame of the columns that a model needs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from inspect import currentframe
from pathlib import Path

import pandas as pd

from logitkit.diagnoses import DataWarning, LogitkitWarning
from logitkit.formula.encoding import Formula, match_columns
from logitkit.formula.encoding.expressions import plain_column
from logitkit.formula.roles import Roles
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
def opened(data: object) -> Iterator[Table]:
    """Whoever opened a table closes it and passes on its notes."""
    if isinstance(data, Table):
        yield data
        return
    with open_table(data) as table:
        yield table
    warn_of(table.notes)


def with_booleans(frame: pd.DataFrame) -> pd.DataFrame:
    """A table gives booleans as two levels, but to a formula they are the numbers 0 and 1."""
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type == "boolean":
            frame[name] = frame[name].astype("boolean")
    return frame


def read_for_fit(table: Table, formula: Formula, roles: Roles, is_ordered: bool) -> pd.DataFrame:
    """The columns that a fit needs, sharing no memory with a table that the user may change."""
    names = [*roles.columns, *formula.variables]
    labels = {plain_column(piece.expression) for piece in formula.pieces if piece.coding == "C"}
    labels |= {*roles.groups, *[roles.response] * is_ordered} - {*formula.variables}
    try:
        frame = table.read(names, numbers=roles.numbers)
    except ValueError:
        # Labels may mix numbers and words, as in 1, 2, 3+. Numbers alone keep their own order.
        if not (text := [name for name in names if name in labels and _is_mixed(table, name)]):
            raise
        frame = table.read(names, text=text, numbers=roles.numbers)
    return with_booleans(frame if table.paths else frame.copy())


def _is_mixed(table: Table, name: str) -> bool:
    try:
        table.read([name])
    except ValueError:
        return True
    return False


def read_for_model(
    table: Table, names: Iterable[str], text: Collection[str], numbers: Collection[str]
) -> pd.DataFrame:
    """These columns under the model's names for them, typed as the model knows them."""
    labels, notes = match_columns(dict.fromkeys(names), table.columns)
    warn_of(notes)
    found = {name: str(label) for name, label in labels.items()}
    if not found:
        # The rows must still be counted.
        return table.read(table.columns[:1], text=table.columns[:1], scoring=True).iloc[:, :0]
    frame = table.read(
        found.values(),
        text={found[name] for name in text if name in found},
        numbers={found[name] for name in numbers if name in found},
        scoring=True,
    )
    frame.columns = pd.Index(list(found))
    return with_booleans(frame)
