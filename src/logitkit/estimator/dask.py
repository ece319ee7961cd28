"""Fitting and lazy prediction for Dask arrays and frames, a chunk of rows at a time."""

from __future__ import annotations

import math
import operator
import sys
import uuid
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.diagnoses import DataWarning
from logitkit.estimator import alignment, prediction, shuffles, validation
from logitkit.estimator.prediction import RowWarnings
from logitkit.estimator.targets import (
    ClassCoding,
    Classes,
    accuracy,
    class_totals,
    encode_labels,
    require_labels,
    require_rows,
)
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.fitting.problem import Cases, Problem
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.partitions import Partitions, threads
from logitkit.partitions.dask_types import is_dask, is_dask_array

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.formula.encoder import Encoder


class _Chunk(NamedTuple):
    """The checked arguments for one chunk. `codes` are positions among its own `classes`."""

    X: Any
    classes: NDArray[Any]
    codes: Integers
    weight: Floats | None
    offset: Any

    @classmethod
    def of(cls, rows: tuple[Any, ...]) -> _Chunk:
        X, y, weight, offset = rows
        count = X.shape[0]
        if weight is not None:
            weight = check_numbers(weight, "sample_weight", (count,))
            if weight.any():
                check_weights(weight, "sample_weight", count)
        y = y[:, 0] if np.shape(y)[1:] == (1,) else y
        return cls(X, *encode_labels(y, count), weight, offset)

    def total_by_class(self) -> tuple[NDArray[Any], Floats]:
        return self.classes, class_totals(self.codes, self.weight, len(self.classes))


def build_dask_problem(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    class_weight: Any,
    intercept: bool,
    penalised: bool,
) -> tuple[Problem, Classes, Encoder | None]:
    """A problem whose rows stay where Dask has them, its classes, and any encoder of factors."""
    require_labels(y)
    columns = validation.empty_like(X)
    rows = alignment.align_chunks(X, y=y, sample_weight=sample_weight, offset=offset)
    checked = rows.map(_Chunk.of)
    own_names, own_totals = zip(*checked.each(_Chunk.total_by_class), strict=True)
    listed = alignment.concatenate(own_names)
    names, codes = encode_labels(listed, len(listed))
    totals = class_totals(codes, np.concatenate(own_totals), len(names))
    coding = ClassCoding.of(names, check_weights(totals, "sample_weight", len(names)), class_weight)
    # Where each chunk's own classes lie among all the classes.
    positions = np.split(codes, np.cumsum([*map(len, own_names)])[:-1])
    present = [k for k, own in enumerate(own_totals) if own @ coding.classes.present[positions[k]]]
    labelled = (
        checked.with_values(positions).select(present).map(partial(_attach_likelihood, coding))
    )

    encoder = None
    if (frame := validation.frame_with_factors(columns)) is None:
        cases = labelled.map(lambda own: Cases(_numeric_features(own[0]), own[1]))
    else:
        encoder, cases = _encode_frames(frame, labelled.map(_drop_unweighted), intercept, penalised)
    problem = Problem.from_partitions(cases, intercept, validation.column_namer(columns, encoder))
    return problem, coding.classes, encoder


def _attach_likelihood(
    coding: ClassCoding, pair: tuple[_Chunk, Integers]
) -> tuple[Any, ClassLikelihood]:
    chunk, positions = pair
    return chunk.X, coding.make_likelihood(positions[chunk.codes], chunk.weight, chunk.offset)


def _numeric_features(X: Any) -> Features:
    # A strided view would be copied anew in every pass.
    is_strided = isinstance(X, np.ndarray) and not X.flags.forc
    return validation.numeric_features(X.copy() if is_strided else X)


def _drop_unweighted(pair: tuple[Any, ClassLikelihood]) -> tuple[pd.DataFrame, ClassLikelihood]:
    frame, likelihood = validation.as_frame(pair[0]), pair[1]
    if (rows := likelihood.present_rows()) is None:
        return frame, likelihood
    return frame.iloc[rows], likelihood.take(rows)


def _encode_frames(
    columns: pd.DataFrame,
    frames: Partitions[tuple[pd.DataFrame, ClassLikelihood]],
    intercept: bool,
    all_levels: bool,
) -> tuple[Encoder, Partitions[Cases]]:
    """Learn one encoder from all the partitions, and apply it to each."""
    from logitkit.formula.column_stats import TableStats
    from logitkit.formula.encoder import Encoder
    from logitkit.formula.learn import learn_schema, training_rows

    formula = validation.formula_of(columns, intercept)
    shared = _shared_categories(frames.map(lambda own: own[0]))
    frames = frames.map(lambda own: (_set_categories(own[0], shared), own[1]))
    rows = frames.map(lambda own: training_rows(formula, own[0], "drop", own[1].weight))
    stats = rows.total(lambda own: TableStats.of(own, formula, "drop"))
    encoder = Encoder(learn_schema(formula, stats, rows, all_levels))
    cases = frames.map(lambda own: Cases(validation.encode(encoder, own[0]).features, own[1]))
    return encoder, cases


def _shared_categories(frames: Partitions[pd.DataFrame]) -> dict[str, pd.CategoricalDtype]:
    """One type for each categorical column, whose partitions may each declare only some levels."""
    declared: dict[str, list[pd.CategoricalDtype]] = {}
    for dtypes in frames.results(lambda frame: frame.dtypes.to_dict()):
        for name, dtype in dtypes.items():
            if dtype == "category":
                declared.setdefault(str(name), []).append(dtype)
    return {name: _join_categories(name, dtypes) for name, dtypes in declared.items()}


def _join_categories(name: str, dtypes: list[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    import pandas as pd

    from logitkit.sources.types.levels import join_orders

    first, *others = levels = [own.categories for own in dtypes]
    if all(map(first.equals, others)):
        return dtypes[0]
    if orders := {tuple(own.categories) for own in dtypes if own.ordered}:
        return pd.CategoricalDtype(join_orders(name, orders), ordered=True)
    # `astype("category")` gives each partition the levels that it happens to hold, sorted.
    met = first.append(others).unique()
    is_sorted = all(own.is_monotonic_increasing for own in levels)
    return pd.CategoricalDtype(met.sort_values() if is_sorted else met)


def _set_categories(frame: pd.DataFrame, dtypes: dict[str, pd.CategoricalDtype]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, own in dtypes.items():
        frame[name] = frame[name].astype("category").cat.set_categories(own.categories, own.ordered)
    return frame


# A method of a model that will not change, given a chunk of X and its offset.
Predictor = Callable[[Any, Any], tuple[Floats, RowWarnings]]


def predict_lazily(predict: Predictor, X: Any, offset: Any, classes: int) -> Any:
    """The linear predictor as a lazy Dask array, in X's chunks of rows."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    blocks = alignment.row_chunks(X, alone=not is_dask(offset))
    lengths = X.chunks[0] if is_dask_array(X) else (math.nan,) * len(blocks)
    shifts = _offset_chunks(offset, lengths)
    if shifts:
        blocks, shifts = shuffles.order_shuffles([blocks, shifts])
    width = () if classes == 2 else (classes,)
    # The model is a task of its own, so that it travels to each worker once.
    token = uuid.uuid4().hex
    name, model = f"logitkit-predict-{token}", f"logitkit-model-{token}"
    layer: dict[Any, Any] = {model: (partial(partial, _predict_chunk, predict, width),)}
    for number, block in enumerate(blocks):
        shift = shifts[number].key if shifts else offset
        layer[name, number, *[0] * len(width)] = (operator.call, model, number, block.key, shift)
    graph = HighLevelGraph.from_collections(name, layer, [*blocks, *shifts])
    return dask.array.Array(graph, name, (lengths, *zip(width)), meta=np.empty((0, *width)))


def _predict_chunk(
    predict: Predictor, width: tuple[int, ...], number: int, X: Any, offset: Any
) -> Any:
    rows = X.shape[0]
    if np.ndim(offset) and len(offset) != rows:
        raise ValueError(
            f"Chunk {number} has {rows} rows of X and {len(offset)} of offset. Give them the same "
            "chunks, or chunks of known lengths."
        )
    if not rows:
        return np.empty((0, *width))
    try:
        eta, row_warnings = threads.run_alone(partial(predict, X), offset)
    except ValueError as error:
        raise ValueError(f"In chunk {number} of X: {error}") from None
    # A cluster's own function passes a worker's warning on to the client.
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)
    for message in row_warnings.messages():
        warn(f"In chunk {number} of X: {message}", DataWarning)
    return eta


def _offset_chunks(offset: Any, lengths: Sequence[float]) -> list[Any]:
    """The offset in chunks of these lengths; none if it is None or one number for all rows."""
    import dask.array

    if offset is None or not (is_dask(offset) or np.ndim(offset)):
        return []
    if is_dask(offset) and not offset.ndim:
        return alignment.row_chunks(offset, alone=False) * len(lengths)
    if not is_dask(offset):
        # A copy, since the caller's array may change before it is used.
        offset = dask.array.from_array(check_numbers(offset, "offset", np.shape(offset)).copy(), -1)
    rows = offset.shape[0] if is_dask_array(offset) else math.nan
    if math.isnan(rows + sum(lengths)):
        shifts = alignment.row_chunks(offset, alone=False)
        if len(shifts) == len(lengths):
            return shifts
        raise ValueError(
            "offset cannot be matched to chunks of unknown length without computing them. Give it "
            "the same chunks as X, or use arrays after compute_chunk_sizes()."
        )
    require_rows("offset", int(rows), int(sum(lengths)))
    return alignment.row_chunks(offset.rechunk({0: lengths}, method="tasks"), alone=False)


def map_chunks(function: Callable[[Floats], Any], eta: Any) -> Any:
    """Apply `function`, which gives a value or a row for each row, to a lazy linear predictor."""
    meta = function(np.empty((0, *eta.shape[1:])))
    return eta.map_blocks(
        function,
        chunks=(eta.chunks[0], *zip(meta.shape[1:])),
        new_axis=list(range(eta.ndim, meta.ndim)) or None,
        drop_axis=list(range(meta.ndim, eta.ndim)),
        meta=meta,
    )


def score_chunks(
    predict: Predictor, classes: NDArray[Any], X: Any, y: Any, sample_weight: Any, offset: Any
) -> float:
    """The accuracy over all the chunks, computed now."""
    rows = alignment.align_chunks(X, y=y, sample_weight=sample_weight, offset=offset)
    right, total, row_warnings = zip(
        *rows.each(partial(_count_correct, predict, classes)), strict=True
    )
    check_weights(sum(total), "sample_weight", 1)
    if unseen := [own.unseen for own in row_warnings if own.unseen]:
        from logitkit.formula.components import add_counts

        RowWarnings(tuple(add_counts(unseen))).warn()
    return float(sum(right) / sum(total))


def _count_correct(
    predict: Predictor, classes: NDArray[Any], rows: tuple[Any, ...]
) -> tuple[float, float, RowWarnings]:
    """The weight of the rows that are predicted rightly, and of them all."""
    X, y, weight, offset = rows
    count = X.shape[0]
    weight = check_numbers(1.0 if weight is None else weight, "sample_weight", (count,))
    if not weight.any():
        return 0.0, 0.0, RowWarnings()
    eta, row_warnings = predict(X, offset)
    right = accuracy(y, prediction.labels(classes, eta), weight, normalize=False)
    return right, weight.sum(), row_warnings
