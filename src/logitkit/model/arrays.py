"""A `Fit` from predictors and outcomes that are held apart, as an estimator's are."""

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
from logitkit.formula.parser import Formula, formula_from_columns
from logitkit.messages import quote_all
from logitkit.model.estimate import fit_frames
from logitkit.model.prepare import find_family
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
    """Fit `y` on `X`: a pandas frame, or a sparse matrix with columns called x0, x1 and so on.

    The other arrays are matched to its rows by position. Tables given to the fit later hold them as
    the columns `y` (or the name of a series), `weight`, `copies`, `cluster` and `offset`
    (multinomial: `offset0`, `offset1`...), plus an underscore where a predictor has that name. A
    multinomial offset has the classes in sorted order, as the estimator's has.
    """
    is_sparse = sparse.issparse(X)
    names = [f"x{j}" for j in range(X.shape[1])] if is_sparse else [str(c) for c in X.columns]
    others = _RoleColumns(X.shape[0], names)
    label = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
    if weight is not None:
        weight = check_weights(weight, "sample_weight", others.rows)
    if copies is not None:
        copies = check_weights(copies, "sample_weight", others.rows)
    levels = order if order is None or order is False else check_order(order)
    response = ResponseOptions(reference=reference, order=levels)
    roles = Roles(
        response=others.add_labels(label, "y", y),
        weights=None if weight is None else others.add("weight", weight),
        sampling=sampling,
        copies=None if copies is None else others.add("copies", copies),
        offset=() if offset is None else others.add_offsets(offset),
        cluster=None if cluster is None else others.add_labels("cluster", "cluster", cluster),
    )
    frame = pd.DataFrame(others.columns, copy=True)
    if len(roles.offset) > 2:
        roles = _reorder_offsets(roles, find_family(InMemory([frame]), roles, response))
    if is_sparse:
        # The matrix has no gaps and needs no coding, so the formula has no terms of its own.
        text = f"{roles.response} ~ .{'' if intercept else ' - 1'}"
        formula = Formula(text, roles.response, (), intercept)
    else:
        formula = formula_from_columns(roles.response, names, intercept=intercept)
        predictors = X.set_axis(names, axis=1).reset_index(drop=True).copy()
        frame = pd.concat([predictors, frame], axis=1).set_axis(X.index)
    matrix = sparse.csr_array(X) if is_sparse else None
    return fit_frames(
        formula, InMemory([frame]), roles, settings, cov, response, missing, matrix=matrix
    )


def _reorder_offsets(roles: Roles, family: Family) -> Roles:
    """Put the offsets, which follow the sorted classes, in the order of the model's classes."""
    classes = sorted(family.classes, key=lambda label: (isinstance(label, str), label))
    if len(family.predictors) == 1:
        return roles
    if len(roles.offset) != len(classes):
        raise ValueError(
            f"offset needs a column for each class, in the order {quote_all(classes)}."
        )
    return replace(roles, offset=tuple(roles.offset[classes.index(k)] for k in family.classes))


def _to_column(values: Any) -> Any:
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


class _RoleColumns:
    """The response, weights and so on, as columns under names that no predictor has."""

    def __init__(self, rows: int, taken: Collection[str]) -> None:
        self.rows, self.taken = rows, set(taken)
        self.columns: dict[str, Any] = {}

    def add_labels(self, name: str, argument: str, values: Any) -> str:
        if (shape := np.shape(column := _to_column(values))) != (self.rows,):
            raise ValueError(
                f"{argument} has shape {shape}, but its length must be that of X, {self.rows}."
            )
        return self.add(name, pd.Categorical(column))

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
