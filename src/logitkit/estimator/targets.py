"""Labels, weights and offsets, as scikit-learn's users pass them, turned into a likelihood."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from logitkit.arrays import Floats, Integers, convert_tensor
from logitkit.estimator.classes import Classes
from logitkit.fitting.checks import check_weights, refuse_lookalikes, refuse_masked
from logitkit.fitting.problem import class_likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood


@dataclass(frozen=True)
class Targets:
    """The `likelihood` is of the `classes` that are present."""

    classes: Classes
    likelihood: ClassLikelihood

    @classmethod
    def of(cls, y: Any, rows: int, sample_weight: Any, class_weight: Any, offset: Any) -> Targets:
        names, labels = coded_labels(y, rows)
        if len(names) < 2:
            raise ValueError(
                f"y holds only one class, {names.tolist()[0]!r}; a fit needs at least two classes."
            )
        classes, weight = Classes.of(names), None
        if sample_weight is not None:
            weight = check_weights(sample_weight, "sample_weight", rows)
        if class_weight is not None:
            by_class = _class_weights(class_weight, names, labels, weight)
            weight = class_weighted(weight, by_class, labels)
        if weight is not None:
            present = np.bincount(labels, weight, len(names)) > 0
            if not present.any():
                raise ValueError("sample_weight and class_weight give every row a weight of zero.")
            classes = Classes.of(names, present)
            if not classes.is_complete:
                labels = np.maximum(np.cumsum(present) - 1, 0)[labels]
        offset = classes.fitted_offset(offset, rows)
        return cls(classes, class_likelihood(labels, classes.fitted, weight, offset))


class Recoding(NamedTuple):
    """What `Targets.of` decides, for rows that stay on a cluster or a device.

    For each of some names: its position among the fitted classes, and the factor on its weights.
    """

    classes: Classes
    labels: Integers
    factors: Floats | None

    @classmethod
    def of(cls, names: NDArray[Any], totals: Floats | None, class_weight: Any) -> Recoding:
        """One row with a name's total weight counts as all of its rows do. Names may repeat, and
        `totals` is None only if there are no weights of either kind.
        """
        stand_in = Targets.of(names, len(names), totals, class_weight, None)
        likelihood, factors = stand_in.likelihood, None
        if totals is not None and likelihood.weight is not None:
            factors = likelihood.weight / np.where(totals > 0, totals, 1)
        return cls(stand_in.classes, likelihood.labels, factors)


def class_weighted(weight: Floats | None, by_class: Floats, labels: Integers) -> Floats:
    return by_class[labels] * (1.0 if weight is None else weight)


def coded_labels(y: Any, rows: int) -> tuple[NDArray[Any], Integers]:
    return _coded(_checked_labels(y, rows))


def require_labels(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def label_array(values: Any, name: str) -> NDArray[Any]:
    """Labels in a type that holds them exactly. scikit-learn reads nullable integers as floats."""
    refuse_masked(values, name)
    if hasattr(values, "to_arrow") and str(values.dtype).endswith("Int128"):
        values = values.to_list()  # polars cannot give NumPy these
    labels = np.asarray(convert_tensor(values, name))
    if isinstance(values, list | tuple) and _is_changed(values, labels):
        labels = np.array(values, dtype=object)
    if not (labels.dtype == object and labels.size and all(map(_is_whole, labels.flat))):
        return labels
    whole = np.array([*map(int, labels.flat)], dtype=object).reshape(labels.shape)
    for kind in (np.int64, np.uint64):
        if np.iinfo(kind).min <= whole.min() and whole.max() <= np.iinfo(kind).max:
            return whole.astype(kind)
    return whole


def _is_changed(values: Sequence[Any], labels: NDArray[Any]) -> bool:
    """Whether NumPy's one type for a list may have rounded an integer, or spelt NaN as 'nan'."""
    if labels.dtype.kind == "U":
        return not all(isinstance(value, str) for value in np.array(values, dtype=object).flat)
    return labels.dtype.kind == "f" and bool((np.abs(labels) >= 2**53).any())


def _is_whole(value: Any) -> bool:
    if isinstance(value, bool | complex) or not isinstance(value, Number):
        return False
    number: Any = value
    return math.isfinite(number) and int(number) == number


def accuracy(y: Any, predicted: NDArray[Any], weight: Any, normalize: bool = True) -> float:
    labels, weight = label_array(y, "y"), convert_tensor(weight, "sample_weight")
    if predicted.dtype == object and _is_whole(predicted[0]):
        # scikit-learn's metrics take no integers beyond 64 bits.
        labels, predicted = labels.astype(str), predicted.astype(str)
    return float(accuracy_score(labels, predicted, sample_weight=weight, normalize=normalize))


def _checked_labels(y: Any, rows: int) -> NDArray[Any]:
    require_labels(y)
    labels: Any = y if sparse.issparse(y) else label_array(y, "y")
    if labels.ndim != 1 or sparse.issparse(y):
        labels = np.asarray(column_or_1d(labels, warn=True))
    if len(labels) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: lengths {rows} and {len(labels)}."
        )
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError(f"y contains {'NaN' if np.isnan(labels).any() else 'infinity'}.")
    require_discrete(labels)
    return np.asarray(labels)


def require_discrete(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "f" and (labels > np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: y is continuous, and a classifier needs class labels. For counts "
            "of successes or ordered grades, see `trials` and `order` in logitkit.fit."
        )


def _coded(y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The sorted classes and each row's position among them, without sorting the rows."""
    if y.dtype.kind in "biuf":
        low, high = int(y.min()), int(y.max())
        if high - low < 2**16 and max(-low, high) < 2**30:
            labels = y.astype(np.int32)
            labels -= low
            values = np.arange(low, high + 1).astype(y.dtype)
            if high - low < 2 or (present := np.bincount(labels) > 0).all():
                return values, labels
            return values[present], (np.cumsum(present) - 1)[labels]
    import pandas as pd

    codes, values = pd.factorize(y)
    if codes.min() < 0:
        raise ValueError("y contains missing values (NaN or None).")
    is_text = all(isinstance(value, str) for value in values)
    if y.dtype.kind not in "biuf" and not is_text and not all(map(_is_whole, values)):
        if any(isinstance(value, str) for value in values):
            raise ValueError("y mixes text with other labels; use one kind throughout.")
        if any(isinstance(value, bytes) for value in values):
            raise ValueError("y holds bytes; decode the labels to text.")
        check_classification_targets(y)
    classes, positions = np.unique(values, return_inverse=True)
    if is_text:
        if not all(map(str.strip, classes)):
            raise ValueError("y contains missing values (blank text). Leave out those rows.")
        refuse_lookalikes("y", map(str, classes))
    return classes.astype(y.dtype), positions[codes]


def balancing_weights(labels: Integers, weight: Floats | None, classes: int) -> Floats:
    """For each class, the factor that gives it an equal share of the total weight."""
    totals = np.bincount(labels, weight, classes)
    shares: Floats = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    return shares


def _class_weights(
    class_weight: Any, classes: NDArray[Any], labels: Integers, weight: Floats | None
) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return balancing_weights(labels, weight, len(classes))
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    by_class = compute_class_weight(class_weight, classes=classes, y=classes)
    return check_weights(by_class, "class_weight", len(classes))
