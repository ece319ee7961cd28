"""Matrices as the features of a model whose every term is a plain column."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.design.features import Features
from logitkit.fitting.checks import refuse_masked, refuse_times, require_finite
from logitkit.formula.encoder import Encoded, Encoder
from logitkit.formula.schema import Coding, Numeric, Schema, Variable


def matrix_encoder(matrix: Any, intercept: bool) -> Encoder:
    """An encoder whose terms are the matrix's columns, called x0, x1 and so on."""
    names = [f"x{j}" for j in range(matrix.shape[1])]
    schema = Schema(
        {name: Variable.number(name) for name in names},
        tuple(Numeric(name, ("column", name)) for name in names),
        tuple(Coding((j,), (((j, False),),)) for j in range(len(names))),
        intercept,
    )
    schema.check_size()
    return Encoder(schema)


def frame_of_array(encoder: Encoder, array: Any) -> pd.DataFrame:
    """An array as a frame. Only a model fitted to an array takes its columns by position."""
    names = list(encoder.variables)
    if names != [f"x{j}" for j in range(len(names))]:
        raise ValueError("This model finds its columns by name, so it needs a table, not an array.")
    _require_width(array, len(names))
    refuse_masked(array, "X")
    refuse_times(array, "X")
    return pd.DataFrame(array, columns=names)


def _require_width(matrix: Any, columns: int) -> None:
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise ValueError(f"The matrix has shape {matrix.shape}; the model has {columns} columns.")


def encode_matrix(encoder: Encoder, matrix: Any) -> Encoded:
    """A copy of a sparse matrix as features. Columns are matched by position."""
    names = encoder.names
    if names != tuple(encoder.variables):
        raise ValueError("This model codes or transforms its columns, so it needs a table.")
    _require_width(matrix, len(names))
    features = Features.from_sparse(sparse.csr_array(matrix, dtype=np.float64, copy=True))
    require_finite(features, names.__getitem__)
    return Encoded(features, np.ones(matrix.shape[0], dtype=bool), (), ())
