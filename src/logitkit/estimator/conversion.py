"""Conversion of a fitted estimator to scikit-learn's own classes, for tools that know no others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from logitkit.arrays import Floats
from logitkit.estimator import prediction
from logitkit.estimator.columns import ColumnCoef
from logitkit.fitting.settings import Settings

if TYPE_CHECKING:
    from logitkit.formula.levels import Level

# Too small to change a probability, and still positive in ONNX's float32.
_TIE_BREAK = 1e-30


def make_classifier(
    classes: NDArray[Any],
    coef: Floats,
    intercept: Floats,
    settings: Settings,
    fit_intercept: bool,
    iterations: int,
) -> Any:
    """scikit-learn's `LogisticRegression`, with copies of these values as its fitted attributes."""
    predictors = 1 if len(classes) == 2 else len(classes)
    if len(coef) != predictors:
        raise ValueError(
            f"scikit-learn needs coef_ of shape {predictors, coef.shape[1]} for {len(classes)} "
            f"classes; this model's has shape {coef.shape}."
        )
    classifier = LogisticRegression(
        C=float(settings.C),
        l1_ratio=float(settings.l1_ratio),
        fit_intercept=bool(fit_intercept),
        solver="saga" if settings.l1_ratio else "lbfgs",
    )
    classifier.classes_ = np.array(classes)
    classifier.coef_ = np.array(coef, dtype=np.float64, order="C")
    classifier.intercept_ = np.full(predictors, intercept, dtype=np.float64)
    classifier.n_features_in_ = coef.shape[1]
    classifier.n_iter_ = np.array([iterations], dtype=np.int32)
    # At a probability of 0.5 logitkit predicts the event, and scikit-learn the other class.
    if predictors == 1 and prediction.probabilities(classifier.intercept_)[0, 1] == 0.5:
        classifier.intercept_[0] = _TIE_BREAK
    return classifier


def choose_unknown_handling(wanted: str | None, penalised: bool) -> str:
    """`OneHotEncoder`'s `handle_unknown`; by default, what logitkit does with a new level."""
    if wanted not in (None, "warn", "ignore", "error"):
        raise ValueError(f"handle_unknown must be 'warn', 'ignore' or 'error'; got {wanted!r}.")
    if not penalised and wanted not in (None, "error"):
        raise ValueError(
            f"handle_unknown={wanted!r} needs a penalised fit (a finite C). Without a penalty, a "
            "new level has no estimate."
        )
    return wanted or ("warn" if penalised else "error")


def require_plain_levels(columns: Sequence[ColumnCoef], converted: Mapping[str, str]) -> None:
    """Refuse levels that `OneHotEncoder` would not find in the frame that was fitted."""
    for column in columns:
        if column.name in converted:
            held = f"categories of type {converted[column.name]}"
        elif len({isinstance(level, str) for level in column.levels}) > 1:
            held = "both text and numbers as categories"
        else:
            continue
        raise ValueError(
            f"Column {column.name!r} has {held}, which cannot be passed on to scikit-learn's "
            "OneHotEncoder. Make them text, with .cat.rename_categories(str), and fit again."
        )


def make_encoder(
    columns: Sequence[ColumnCoef], by_name: bool, handle_unknown: str
) -> tuple[Any, Floats]:
    """A fitted `ColumnTransformer` for these columns, and the coefficients of its output.

    The numeric columns come first, and then an indicator for every level.
    """
    import pandas as pd

    keys: list[Any] = [own.name if by_name else place for place, own in enumerate(columns)]
    keyed = dict(zip(keys, columns, strict=True))
    numbers = {key: own for key, own in keyed.items() if not own.levels}
    factors = {key: _sort_levels(own) for key, own in keyed.items() if own.levels}
    categories = {key: _make_categories(own.levels) for key, own in factors.items()}
    # "passthrough" would let booleans beside floats turn the output into an array of objects.
    as_numbers = FunctionTransformer(validate=True, feature_names_out="one-to-one")
    one_hot = OneHotEncoder(categories=list(categories.values()), handle_unknown=handle_unknown)
    steps = [("numbers", as_numbers, list(numbers)), ("levels", one_hot, list(factors))]
    encoder = ColumnTransformer([step for step in steps if step[2]])
    # A global transform_output="pandas" would refuse the sparse indicators.
    encoder.set_output(transform="default")
    # The levels are given, so one row is enough to fit on.
    row = {key: categories[key][:1] if key in factors else np.zeros(1) for key in keys}
    encoder.fit(pd.DataFrame(row))
    return encoder, np.hstack([own.coef for own in (numbers | factors).values()])


def _sort_levels(column: ColumnCoef) -> ColumnCoef:
    # OneHotEncoder looks numbers up by bisection.
    levels: Any = column.levels
    order = sorted(range(len(levels)), key=levels.__getitem__)
    return ColumnCoef(column.name, tuple(levels[at] for at in order), column.coef[:, order])


def _make_categories(levels: Sequence[Level]) -> NDArray[Any]:
    """The levels in an array that holds them exactly."""
    if not isinstance(levels[0], str):
        for dtype in (None, np.uint64):
            with suppress(OverflowError):
                if (numbers := np.array(levels, dtype=dtype)).tolist() == list(levels):
                    return numbers
    return np.array(levels, dtype=object)
