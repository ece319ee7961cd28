"""Checks X, be it an array, a sparse matrix or a table, and turns it into `Features`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils.validation import check_array, validate_data

from logitkit.arrays import convert_tensor
from logitkit.design.features import Features
from logitkit.device.array_api import is_on_device
from logitkit.diagnoses import DataWarning, NeedsMemory, warn
from logitkit.fitting.checks import make_times_error, refuse_masked, refuse_times
from logitkit.partitions.dask_types import empty_frame, is_dask, is_dask_array

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.formula.encoder import Encoded, Encoder
    from logitkit.formula.parser import Formula

_FLOATS = (np.float64, np.float32)


def check_columns(estimator: Any, X: Any, fitting: bool) -> None:
    """Record the number and labels of X's columns, or check them against the record."""
    names = getattr(estimator, "feature_names_in_", None)
    is_plain = names is None and _is_matrix(X)
    if is_plain and fitting:
        estimator.n_features_in_, estimator._column_labels = X.shape[1], None
    elif is_plain and X.shape[1] == estimator.n_features_in_:
        return
    elif is_dask(X):
        check_columns(estimator, empty_like(X), fitting)
    elif fitting:
        validate_data(estimator, X, reset=True, skip_check_array=True)
        # scikit-learn records only labels that are text.
        is_numbered = is_table(X) and not hasattr(estimator, "feature_names_in_")
        estimator._column_labels = _column_names(X) if is_numbered else None
    elif names is None or not _is_pandas(X) or X.columns.tolist() != names.tolist():
        known = estimator._column_labels if names is None else names.tolist()
        # scikit-learn compares the labels only if both are text.
        is_text = not _is_pandas(X) or X.columns.inferred_type == "string"
        if known is not None and is_table(X) and (names is None or not is_text):
            _require_same_order(known, _column_names(X))
        validate_data(estimator, X, reset=False, skip_check_array=True)


def _require_same_order(known: list[str], given: list[str]) -> None:
    if given == known or len(given) != len(known):
        return
    labels = set(known)
    for position, (label, expected) in enumerate(zip(given, known, strict=True)):
        if label != expected and label in labels:
            raise ValueError(
                f"The columns of X are in another order than in fit: position {position} has "
                f"column {label}, not {expected}. Select them in the order that fit was given."
            )


def _is_matrix(X: Any) -> bool:
    return type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix) and X.ndim == 2


def _is_pandas(X: Any) -> bool:
    # Arrays must not pay for importing pandas.
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def numeric_matrix(X: Any) -> Any:
    """X as an array or a CSR matrix of floats.

    Usual input skips scikit-learn's checks, which cost more than a small prediction.
    """
    if _is_pandas(X) and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(X.dtypes)):
        X = X.to_numpy()
    if _is_matrix(X) and all(X.shape) and X.dtype in _FLOATS:
        return X
    X = convert_tensor(X, "X")
    if is_table(X):
        check_column_types(X)
    elif isinstance(X, np.ndarray):
        refuse_masked(X, "X")
        refuse_times(X, "X")
    elif isinstance(X, list | tuple) and X:
        for row in X if isinstance(X[0], np.ndarray) else ():
            refuse_masked(row, "X")
        refuse_times(np.asarray(X[:1]), "X")
    # Under scikit-learn's dispatch, a tensor in host memory would not become a NumPy array.
    with config_context(array_api_dispatch=False):
        return check_array(
            X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name="X"
        )


def check_column_types(X: Any) -> None:
    """Refuse the columns of a pandas, polars or Arrow table that are neither numbers nor levels."""
    if _is_pandas(X):
        for name, dtype in X.dtypes.items():
            if dtype.kind == "O" and dtype.name.startswith(("sparse_union", "dense_union")):
                raise ValueError(f"Column {name!r} is an Arrow union. Convert it to one type.")
        is_time = [dtype.kind in "mM" or dtype.name.startswith("period") for dtype in X.dtypes]
    elif hasattr(X, "column_names"):
        is_time = [sys.modules["pyarrow"].types.is_temporal(field.type) for field in X.schema]
    else:
        is_time = [getattr(dtype, "is_temporal", bool)() for dtype in X.dtypes]
    if any(is_time):
        raise make_times_error(f"Column {_column_names(X)[is_time.index(True)]!r}")


def numeric_features(X: Any) -> Features:
    """X as `Features`, without a copy if possible. NaN and infinity are looked for later."""
    X = numeric_matrix(X)
    if not sparse.issparse(X):
        return Features.from_dense(X)
    return Features.from_sparse(sparse.csr_array(cast(Any, X)))


def is_table(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def as_frame(X: Any) -> pd.DataFrame:
    """A table or a dense matrix as a pandas frame, with text for column names."""
    import pandas as pd

    from logitkit.sources import open_table

    if isinstance(X, pd.DataFrame):
        frame = X.set_axis(_column_names(X), axis=1)
    elif is_table(X):
        with open_table(X) as table:
            frame = table.read(table.columns)
    else:
        return pd.DataFrame(numeric_features(X).dense, copy=False).add_prefix("x")
    if not any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes):
        return frame
    from logitkit.model.reading import with_booleans

    return with_booleans(frame)


def frame_with_factors(X: Any) -> pd.DataFrame | None:
    """X as a frame, if it is a table with a column that is not numeric."""
    if not is_table(X):
        return None
    check_column_types(X)
    frame = as_frame(X)
    return None if all(dtype.kind in "biufc" for dtype in frame.dtypes) else frame


def formula_of(frame: pd.DataFrame, intercept: bool) -> Formula:
    """A formula with a term for each column, and a response that is none of them."""
    from logitkit.formula.parser import formula_from_columns

    response = "y" * (1 + max(map(len, frame.columns)))
    return formula_from_columns(response, list(frame.columns), intercept=intercept)


def encode(encoder: Encoder, frame: pd.DataFrame, unseen_as_zero: bool = False) -> Encoded:
    """Encode the frame's factors, and raise a ValueError if any row cannot be used."""
    encoded = encoder.encode(frame, unseen_as_zero=unseen_as_zero)
    if encoded.unscorable:
        causes = "; ".join(map(str, encoded.unscorable))
        is_new = any(own.cause == "unseen level" for own in encoded.unscorable)
        remedy = " Only a penalised fit (a finite C) scores new levels." if is_new else ""
        raise ValueError(
            f"X has rows that cannot be used (NaN, infinity or new levels): {causes}.{remedy}"
        )
    for note in encoded.notes:
        warn(DataWarning(note))
    return encoded


def column_namer(X: Any, encoder: Encoder | None) -> Callable[[int], str]:
    """A function that gives the name of each column of the features, for messages."""
    if encoder is not None:
        return encoder.names.__getitem__
    return _column_names(X).__getitem__ if is_table(X) else "x{}".format


def _column_names(X: Any) -> list[str]:
    # An Arrow table's `columns` are its data.
    return [*map(str, X.columns if hasattr(X, "dtypes") else X.column_names)]


def empty_like(X: Any) -> Any:
    """A NumPy array or pandas frame with the columns of a Dask collection, and no rows."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a frame as X; this one has {X.ndim} dimensions.")
    if not is_dask_array(X):
        return empty_frame(X)
    if np.isnan(X.shape[1]):
        raise ValueError("The number of X's columns is unknown. Call X.compute_chunk_sizes().")
    return np.empty((0, X.shape[1]))


def refuse_on_device(X: Any, purpose: str) -> None:
    if is_on_device(X):
        raise ValueError(
            "Not available on a device: "
            + purpose
            + ". Move X to the host, with X.cpu() in torch or X.get() in CuPy."
        )


def require_in_memory(X: Any, purpose: str) -> None:
    if is_dask(X):
        raise NeedsMemory(purpose)
    refuse_on_device(X, purpose)


def require_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)
