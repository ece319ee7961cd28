"""Predictions for Dask's arrays and frames: a task for each chunk, and none of them run yet."""

from __future__ import annotations

import math
import sys
import uuid
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats
from logitkit.diagnoses import DataWarning
from logitkit.estimator import chunks, prediction, shuffles, targets
from logitkit.estimator.caveats import Caveats
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.partitions import threads

# A method of a model that will not change, given a chunk of X and its offset.
Predictor = Callable[[Any, Any], tuple[Floats, Caveats | None]]


def linear_predictor(predict: Predictor, X: Any, offset: Any, classes: int) -> Any:
    """A Dask array with X's chunks of rows, which has a column per class if there are over two."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    blocks = chunks.row_chunks(X, alone=not chunks.is_dask(offset))
    lengths = X.chunks[0] if chunks.is_array(X) else (math.nan,) * len(blocks)
    shifts = _offset_chunks(offset, lengths)
    if shifts:
        blocks, shifts = shuffles.paired([blocks, shifts])
    width = () if classes == 2 else (classes,)
    # The model is a task of its own, so that it travels to each worker once.
    token = uuid.uuid4().hex
    name, model = f"logitkit-predict-{token}", f"logitkit-model-{token}"
    layer: dict[Any, Any] = {model: (partial(partial, _of_chunk, predict, width),)}
    for number, block in enumerate(blocks):
        shift = shifts[number].key if shifts else offset
        layer[name, number, *[0] * len(width)] = (_call, model, number, block.key, shift)
    graph = HighLevelGraph.from_collections(name, layer, [*blocks, *shifts])
    library: Any = dask.array
    return library.Array(graph, name, (lengths, *zip(width)), meta=np.empty((0, *width)))


def _call(function: Callable[..., Floats], *arguments: Any) -> Floats:
    return function(*arguments)


def _of_chunk(predict: Predictor, width: tuple[int, ...], number: int, X: Any, offset: Any) -> Any:
    rows = chunks.rows_in(X)
    if np.ndim(offset) and len(offset) != rows:
        raise ValueError(
            f"Chunk {number} has {rows} rows of X and {len(offset)} of offset. Give them the same "
            "chunks, or chunks of known lengths."
        )
    if not rows:
        return np.empty((0, *width))
    try:
        eta, caveats = threads.alone(partial(predict, X), offset)
    except ValueError as error:
        raise ValueError(f"In chunk {number} of X: {error}") from None
    # A cluster's own function passes a worker's warning on to the client.
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)
    for message in caveats.messages() if caveats else ():
        warn(f"In chunk {number} of X: {message}", DataWarning)
    return eta


def _offset_chunks(offset: Any, lengths: Sequence[float]) -> list[Any]:
    """No chunks if there is no offset, or one number for all the rows."""
    import dask.array

    library: Any = dask.array
    if offset is None or not (chunks.is_dask(offset) or np.ndim(offset)):
        return []
    if chunks.is_dask(offset) and not offset.ndim:
        return chunks.row_chunks(offset, alone=False) * len(lengths)
    if not chunks.is_dask(offset):
        # A copy, since the caller's array may change before it is used.
        offset = library.from_array(check_numbers(offset, "offset", np.shape(offset)).copy(), -1)
    rows = offset.shape[0] if chunks.is_array(offset) else math.nan
    if math.isnan(rows + sum(lengths)):
        shifts = chunks.row_chunks(offset, alone=False)
        if len(shifts) == len(lengths):
            return shifts
        raise ValueError(
            "offset cannot be matched to chunks of unknown length without computing them. Give it "
            "the same chunks as X, or use arrays after compute_chunk_sizes()."
        )
    chunks.require_rows("offset", int(rows), int(sum(lengths)))
    return chunks.row_chunks(offset.rechunk({0: lengths}, method="tasks"), alone=False)


def mapped(function: Callable[[Floats], Any], eta: Any) -> Any:
    """`function` of each chunk of a linear predictor. It gives a value or a row for each row."""
    meta = function(np.empty((0, *eta.shape[1:])))
    return eta.map_blocks(
        function,
        chunks=(eta.chunks[0], *zip(meta.shape[1:])),
        new_axis=list(range(eta.ndim, meta.ndim)) or None,
        drop_axis=list(range(meta.ndim, eta.ndim)),
        meta=meta,
    )


def accuracy(
    predict: Predictor, classes: NDArray[Any], X: Any, y: Any, sample_weight: Any, offset: Any
) -> float:
    rows = chunks.aligned(X, y=y, sample_weight=sample_weight, offset=offset)
    right, total, caveats = zip(*rows.each(partial(_tally, predict, classes)), strict=True)
    check_weights(sum(total), "sample_weight", 1)
    if unseen := [own.unseen for own in caveats if own is not None]:
        from logitkit.formula.components import add_counts

        Caveats(tuple(add_counts(unseen))).warn()
    return float(sum(right) / sum(total))


def _tally(
    predict: Predictor, classes: NDArray[Any], rows: tuple[Any, ...]
) -> tuple[float, float, Caveats | None]:
    """The weight of the rows that are predicted rightly, and of them all."""
    X, y, weight, offset = rows
    count = chunks.rows_in(X)
    weight = check_numbers(1.0 if weight is None else weight, "sample_weight", (count,))
    if not weight.any():
        return 0.0, 0.0, None
    eta, caveats = predict(X, offset)
    right = targets.accuracy(y, prediction.labels(classes, eta), weight, normalize=False)
    return right, weight.sum(), caveats
