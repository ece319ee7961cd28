"""Predictions for whatever the user passes: a matrix, a table in parts or a Dask frame."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.diagnoses import NeedsMemory
from logitkit.messages import pluralise
from logitkit.model.matrices import encode_matrix, frame_of_array
from logitkit.model.model import Model
from logitkit.model.new_data import read_columns, read_partitions
from logitkit.model.reading import open_data, warn_of
from logitkit.model.scoring import Scored, SkippedRows, score_rows
from logitkit.partitions import Budget, Partitions
from logitkit.partitions.dask_types import is_dask_frame
from logitkit.sources import Table

Rows = TypeVar("Rows", pd.Series, pd.DataFrame)


def predict(
    model: Model, data: object, view: Callable[[Scored], Rows], memory: object = None
) -> Rows:
    """`view` of all the rows; for a Dask frame, a lazy collection of it."""
    if memory is not None:
        memory = Budget.of(memory)
    if isinstance(data, np.ndarray):
        data = frame_of_array(model.encoder, data)
    if sparse.issparse(data):
        views = [_view_of_matrix(model, view, data)]
    elif is_dask_frame(data):
        return _lazy(model, view, data)  # type: ignore[no-any-return]
    else:
        with open_data(data, memory) as table:
            frames = read_partitions(model, table, (), "predictions")
            views = frames.each(partial(_view_of_frame, model, view))
    _warn(model, [account for _, account in views])
    pieces = [rows for rows, _ in views if len(rows)] or [views[0][0]]
    return pieces[0] if len(pieces) == 1 else pd.concat(pieces)


def predict_partitions(
    model: Model, table: Table, view: Callable[[Scored], Rows]
) -> tuple[Partitions[Rows], int]:
    """`view` of each part, and the number of rows. All are scored before any is returned, so an
    error or a warning comes before the caller's output.
    """
    frames = read_partitions(model, table, (), "predictions")
    views, accounts = frames.map(partial(_view_of_frame, model, view)).persist(lambda pair: pair[1])
    _warn(model, accounts)
    return views.map(lambda pair: pair[0]), sum(account.rows for account in accounts)


def _view_of_frame(
    model: Model, view: Callable[[Scored], Rows], frame: pd.DataFrame
) -> tuple[Rows, SkippedRows]:
    scored = score_rows(model, frame)
    return view(scored.condition(frame, scored.scorable)), scored.account


def _view_of_matrix(
    model: Model, view: Callable[[Scored], Rows], matrix: object
) -> tuple[Rows, SkippedRows]:
    for name in (*model.roles.offset, *model.result.family.columns):
        needed = "an offset" if name in model.roles.offset else f"the column {name!r}"
        raise ValueError(f"The model was fitted with {needed}: pass a table that holds it.")
    encoded = encode_matrix(model.encoder, matrix)
    scored = score_rows(model, pd.DataFrame(index=pd.RangeIndex(len(encoded.scorable))), encoded)
    return view(scored), scored.account


def _warn(model: Model, accounts: list[SkippedRows]) -> None:
    account = SkippedRows.summed(model, accounts)
    warn_of(account.notes)
    if account.causes:
        lost = pluralise(account.lost, "row")
        note = model.result.family.probability_note
        warn_of(
            [f"No prediction for {lost} of {account.rows:,}: {account.reasons}. {note}".strip()]
        )


def _lazy(model: Model, view: Callable[[Scored], Rows], frame: Any) -> Any:
    if not (family := model.result.family).has_independent_rows:
        raise NeedsMemory(f"predictions of a {family.name} model")
    task = partial(_view_of_partition, model, view)
    # Scoring no rows gives the types, and refuses a missing column before anything is computed.
    return frame.map_partitions(task, meta=task(frame._meta))


def _view_of_partition(model: Model, view: Callable[[Scored], Rows], frame: pd.DataFrame) -> Rows:
    # A table needs a row, so one of missing values stands in for none.
    with open_data(frame if len(frame) else frame.reset_index(drop=True).reindex([0])) as table:
        rows, account = _view_of_frame(model, view, read_columns(model, table, ()))
    if len(frame):
        _warn(model, [account])
    else:
        rows = rows.iloc[:0].set_axis(frame.index)
    # Labels need one type in all partitions, and any of them may have a gap.
    return rows.convert_dtypes() if rows.ndim == 1 and rows.dtypes.kind in "biu" else rows
