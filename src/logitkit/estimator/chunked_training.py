"""The arguments of `fit`, read into a problem whose rows stay where Dask has them."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.estimator import chunks, inputs
from logitkit.estimator.classes import Classes
from logitkit.estimator.targets import Recoding, class_weighted, coded_labels, require_labels
from logitkit.fitting.checks import check_numbers, check_weights
from logitkit.fitting.problem import Cases, Problem, class_likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.partitions import Partitions

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.formula.encoder import Encoder


class _Chunk(NamedTuple):
    """`labels` are positions among the chunk's own `classes`."""

    X: Any
    classes: NDArray[Any]
    labels: Integers
    weight: Floats | None
    offset: Any

    @classmethod
    def of(cls, rows: tuple[Any, ...]) -> _Chunk:
        X, y, weight, offset = rows
        count = chunks.rows_in(X)
        if weight is not None:
            weight = check_numbers(weight, "sample_weight", (count,))
            if weight.any():
                check_weights(weight, "sample_weight", count)
        y = y[:, 0] if np.shape(y)[1:] == (1,) else y
        return cls(X, *coded_labels(y, count), weight, offset)

    def tally(self) -> tuple[NDArray[Any], Floats]:
        totals = np.bincount(self.labels, self.weight, len(self.classes))
        return self.classes, totals.astype(np.float64)


def chunked_problem(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    class_weight: Any,
    intercept: bool,
    penalised: bool,
) -> tuple[Problem, Classes, Encoder | None]:
    """The problem, its classes, and the encoder if X is a frame with factors."""
    require_labels(y)
    columns = chunks.without_rows(X)
    rows = chunks.aligned(X, y=y, sample_weight=sample_weight, offset=offset)
    parts = rows.map(_Chunk.of)
    is_weighted = sample_weight is not None or class_weight is not None
    recodings = _recodings(parts.each(_Chunk.tally), is_weighted, class_weight)
    present = [k for k, own in enumerate(recodings) if own.factors is None or own.factors.any()]
    labelled = parts.with_values(recodings).select(present).map(_labelled)

    encoder = None
    if (frame := inputs.frame_with_factors(columns)) is None:
        cases = labelled.map(lambda own: Cases(_numeric_features(own[0]), own[1]))
    else:
        encoder, cases = _encoded(frame, labelled.map(_present_rows), intercept, penalised)
    problem = Problem.from_partitions(cases, intercept, inputs.namer(columns, encoder))
    return problem, recodings[0].classes, encoder


def _recodings(
    tallies: list[tuple[NDArray[Any], Floats]], is_weighted: bool, class_weight: Any
) -> list[Recoding]:
    """Of each chunk's own classes."""
    names, totals = map(chunks.concatenate, zip(*tallies, strict=True))
    classes, labels, factors = Recoding.of(names, totals if is_weighted else None, class_weight)
    ends = pairwise(accumulate((len(own) for own, _ in tallies), initial=0))
    runs = [slice(*pair) for pair in ends]
    return [
        Recoding(classes, labels[own], None if factors is None else factors[own]) for own in runs
    ]


def _labelled(part: tuple[_Chunk, Recoding]) -> tuple[Any, ClassLikelihood]:
    chunk, (classes, labels, factors) = part
    weight = None if factors is None else class_weighted(chunk.weight, factors, chunk.labels)
    offset = classes.fitted_offset(chunk.offset, len(chunk.labels))
    return chunk.X, class_likelihood(labels[chunk.labels], classes.fitted, weight, offset)


def _numeric_features(X: Any) -> Features:
    # A strided view would be copied anew in every pass.
    is_strided = isinstance(X, np.ndarray) and not X.flags.forc
    return inputs.numeric_features(X.copy() if is_strided else X)


def _present_rows(part: tuple[Any, ClassLikelihood]) -> tuple[pd.DataFrame, ClassLikelihood]:
    frame, likelihood = inputs.as_frame(part[0]), part[1]
    if (rows := likelihood.present_rows()) is None:
        return frame, likelihood
    return frame.iloc[rows], likelihood.take(rows)


def _encoded(
    columns: pd.DataFrame,
    parts: Partitions[tuple[pd.DataFrame, ClassLikelihood]],
    intercept: bool,
    all_levels: bool,
) -> tuple[Encoder, Partitions[Cases]]:
    from logitkit.formula.column_stats import TableStats
    from logitkit.formula.encoder import Encoder
    from logitkit.formula.learn import learn_schema, training_rows

    formula = inputs.formula_of(columns, intercept)
    shared = _shared_categories(parts.map(lambda own: own[0]))
    parts = parts.map(lambda own: (_recategorised(own[0], shared), own[1]))
    rows = parts.map(lambda own: training_rows(formula, own[0], "drop", own[1].weight))
    census = rows.total(lambda own: TableStats.of(own, formula, "drop"))
    encoder = Encoder(learn_schema(formula, census, rows, all_levels))
    return encoder, parts.map(lambda own: Cases(inputs.encode(encoder, own[0]).features, own[1]))


def _shared_categories(frames: Partitions[pd.DataFrame]) -> dict[str, pd.CategoricalDtype]:
    """One type for each categorical column, whose partitions may each declare only some levels."""

    def categorical(frame: pd.DataFrame) -> dict[str, Any]:
        return {str(name): own for name, own in frame.dtypes.items() if own == "category"}

    declared: dict[str, list[pd.CategoricalDtype]] = {}
    for dtypes in frames.results(categorical):
        for name, dtype in dtypes.items():
            declared.setdefault(name, []).append(dtype)
    return {name: _joined(name, dtypes) for name, dtypes in declared.items()}


def _joined(name: str, dtypes: list[pd.CategoricalDtype]) -> pd.CategoricalDtype:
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


def _recategorised(frame: pd.DataFrame, dtypes: dict[str, pd.CategoricalDtype]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, own in dtypes.items():
        frame[name] = frame[name].astype("category").cat.set_categories(own.categories, own.ordered)
    return frame
