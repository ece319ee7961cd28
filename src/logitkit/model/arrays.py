"""A `Fit` from predictors and outcomes that are held apart, as an estimator's are."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from logitkit.arrays import convert_tensor
from logitkit.families.base import Family
from logitkit.families.roles import Roles
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.fitting.settings import Settings
from logitkit.formula.parser import formula_from_columns
from logitkit.messages import quote_all
from logitkit.model.estimate import Task, fit_frames, settle_covariance, settle_method, warn_of_gaps
from logitkit.model.matrices import encode_matrix, matrix_encoder
from logitkit.model.prepare import CodedRows, choose_family, prepare
from logitkit.model.response import ResponseOptions, check_order
from logitkit.model.training_data import TrainingData
from logitkit.partitions import InMemory
from logitkit.sources.types.typed import from_arrow


def fit_arrays(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    weight: Any = None,
    sampling: bool = False,
    copies: Any = None,
    offset: Any = None,
    intercept: bool = True,
    cov: str | None = None,
    cluster: Any = None,
    reference: object = None,
    order: Iterable[object] | Literal[False] | None = None,
    missing: str | None = None,
) -> TrainingData:
    """`X` is a pandas frame, or a sparse matrix, whose columns are called x0, x1 and so on.

    The other arrays are matched to its rows by position. Tables given to the fit later hold them
    as the columns `y` (or the name of a series), `weight`, `copies`, `cluster` and `offset`
    (multinomial: `offset0`, `offset1`...), plus an underscore where a predictor has that name.
    A multinomial offset has the classes in sorted order, as the estimator's has.
    """
    is_sparse = sparse.issparse(X)
    names = [f"x{j}" for j in range(X.shape[1])] if is_sparse else [str(c) for c in X.columns]
    beside = _Beside(X.shape[0], names)
    label = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
    if weight is not None:
        weight = check_weights(weight, "sample_weight", beside.rows)
    if copies is not None:
        copies = check_weights(copies, "sample_weight", beside.rows)
    levels = order if order is None or order is False else check_order(order)
    response = ResponseOptions(reference=reference, order=levels)
    roles = Roles(
        response=beside.add(label, beside.labels("y", y)),
        weights=None if weight is None else beside.add("weight", weight),
        sampling=sampling,
        copies=None if copies is None else beside.add("copies", copies),
        offset=() if offset is None else beside.add_offsets(offset),
        cluster=None
        if cluster is None
        else beside.add("cluster", beside.labels("cluster", cluster)),
    )
    frame = pd.DataFrame(beside.columns, copy=True)
    if len(roles.offset) > 2:
        roles = _offsets_in_order(roles, choose_family(InMemory([frame]), roles, response))
    if not is_sparse:
        formula = formula_from_columns(roles.response, names, intercept=intercept)
        predictors = X.set_axis(names, axis=1).reset_index(drop=True).copy()
        frame = pd.concat([predictors, frame], axis=1).set_axis(X.index)
        return fit_frames(formula, InMemory([frame]), roles, settings, cov, response, missing)
    covariance, settings = settle_covariance(cov, roles, settings)
    # The matrix has no gaps and needs no coding, so only the other columns are surveyed.
    empty = formula_from_columns(roles.response, [], intercept=True)
    survey = prepare(
        empty, InMemory([frame]), roles, response=response, missing=missing, all_levels=False
    )
    frame, family, dropped = survey.frames.whole(), survey.family, survey.dropped
    warn_of_gaps(dropped, survey.rows)
    settings = settle_method(family, settings)
    encoder = matrix_encoder(names, intercept and not family.has_own_intercepts)
    features = encode_matrix(encoder, sparse.csr_array(X)[frame.index.to_numpy()]).features
    text = f"{roles.response} ~ .{'' if intercept else ' - 1'}"
    task = Task(text, encoder, family, roles, dropped, covariance)
    task.require_enough_rows(survey, settings)
    coded = task.coded(InMemory([CodedRows.of(frame, encoder, family, roles, features)]), settings)
    return task.fitted(coded, settings)


def _offsets_in_order(roles: Roles, family: Family) -> Roles:
    """From the sorted order of the classes to the model's."""
    classes = sorted(family.classes, key=lambda label: (isinstance(label, str), label))
    if len(family.predictors) == 1:
        return roles
    if len(roles.offset) != len(classes):
        raise ValueError(
            f"offset needs a column for each class, in the order {quote_all(classes)}."
        )
    return replace(roles, offset=tuple(roles.offset[classes.index(k)] for k in family.classes))


def _exact(values: Any) -> Any:
    """A column that pandas can take, with its declared order and its long integers intact."""
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        values = pa.array(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({"labels": values}))
    if hasattr(values, "to_arrow") and str(values.dtype).endswith("Int128"):
        values = values.to_list()  # Arrow has no such type
    if hasattr(values, "to_arrow"):
        # Only a table tells a polars Enum from a Categorical, whose order means nothing.
        return from_arrow(pa.table(values.to_frame()))
    if isinstance(getattr(values, "dtype", None), pd.api.extensions.ExtensionDtype):
        return values
    values = convert_tensor(values, "This argument")
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    # pandas cannot index by float16.
    return array.astype(np.float64) if array.dtype.kind == "f" else array


class _Beside:
    """Columns to set beside the predictors, under names that those do not use."""

    def __init__(self, rows: int, taken: Collection[str]) -> None:
        self.rows, self.taken = rows, set(taken)
        self.columns: dict[str, Any] = {}

    def labels(self, name: str, values: Any) -> pd.Categorical:
        if (shape := np.shape(column := _exact(values))) != (self.rows,):
            raise ValueError(
                f"{name} has shape {shape}, but its length must be that of X, {self.rows}."
            )
        return pd.Categorical(column)

    def add(self, name: str, values: Any) -> str:
        while name in self.taken or name in self.columns:
            name += "_"
        self.columns[name] = values
        return name

    def add_offsets(self, offset: Any) -> tuple[str, ...]:
        values = check_numbers(offset, "offset", (self.rows, *np.shape(offset)[1:2]))
        if values.ndim == 1:
            return (self.add("offset", values),)
        return tuple(self.add(f"offset{k}", column) for k, column in enumerate(values.T))
