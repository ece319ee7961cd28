"""Checks and encodes the labels, weights and offsets that `fit` is given.

scikit-learn's ensembles resample by weights, and need every member to keep every class. The engine
fits the classes that have weight, and the others are put back with a probability near zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from logitkit.arrays import Flags, Floats, Integers, convert_tensor
from logitkit.diagnoses import DataWarning
from logitkit.fitting.checks import check_numbers, check_weights, refuse_lookalikes, refuse_masked
from logitkit.fitting.problem import class_likelihood
from logitkit.fitting.warnings import join_names
from logitkit.objective.likelihoods.classes import ClassLikelihood


def read_targets(
    y: Any, rows: int, sample_weight: Any, class_weight: Any, offset: Any
) -> tuple[Classes, ClassLikelihood]:
    """The classes of y, and the likelihood of those that have weight, for rows in memory."""
    names, codes = encode_labels(y, rows)
    weight = None if sample_weight is None else check_weights(sample_weight, "sample_weight", rows)
    is_weighted = weight is not None or class_weight is not None
    totals = class_totals(codes, weight, len(names)) if is_weighted else None
    coding = ClassCoding.of(names, totals, class_weight)
    return coding.classes, coding.make_likelihood(codes, weight, offset)


class ClassCoding(NamedTuple):
    """Which classes are fitted, and the factor on each class's weights, if there is one.

    It depends only on each class's total weight, so it serves rows in memory, on a cluster and on
    a device alike.
    """

    classes: Classes
    factors: Floats | None

    @classmethod
    def of(cls, names: NDArray[Any], totals: Floats | None, class_weight: Any) -> ClassCoding:
        """`names` are sorted. `totals` may be None if there are no weights of either kind."""
        if len(names) < 2:
            raise ValueError(
                f"y holds only one class, {names.tolist()[0]!r}; a fit needs at least two classes."
            )
        if totals is None:
            return cls(Classes.of(names), None)
        factors = None if class_weight is None else _class_weights(class_weight, names, totals)
        present = (totals if factors is None else totals * factors) > 0
        if not present.any():
            raise ValueError("sample_weight and class_weight give every row a weight of zero.")
        return cls(Classes.of(names, present), factors)

    def recode(
        self, codes: Any, weight: Any, take: Callable[..., Any] = np.take
    ) -> tuple[Any, Any]:
        """Each row's fitted class and its weight, from its position among all the classes.

        `take(table, codes)` looks the codes up in a NumPy array, wherever they are stored.
        """
        if self.factors is not None:
            weight = take(self.factors, codes) * (1.0 if weight is None else weight)
        if not self.classes.is_complete:
            codes = take(np.maximum(np.cumsum(self.classes.present) - 1, 0), codes)
        return codes, weight

    def make_likelihood(self, codes: Integers, weight: Any, offset: Any) -> ClassLikelihood:
        labels, weight = self.recode(codes, weight)
        offset = self.classes.fitted_offset(offset, len(codes))
        return class_likelihood(labels, self.classes.fitted, weight, offset)


def encode_labels(y: Any, rows: int) -> tuple[NDArray[Any], Integers]:
    """The sorted classes of y, and each row's position among them."""
    require_labels(y)
    labels: Any = y if sparse.issparse(y) else label_array(y, "y")
    if labels.ndim != 1 or sparse.issparse(y):
        labels = np.asarray(column_or_1d(labels, warn=True))
    require_rows("y", len(labels), rows)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError(f"y contains {'NaN' if np.isnan(labels).any() else 'infinity'}.")
    require_discrete(labels)
    return _factorise(np.asarray(labels))


def require_rows(name: str, rows: int, wanted: int) -> None:
    if rows != wanted:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: lengths {wanted} and {rows}."
        )


def require_labels(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def label_array(values: Any, name: str) -> NDArray[Any]:
    """Labels in a type that holds them exactly. scikit-learn reads nullable integers as floats."""
    refuse_masked(values, name)
    if hasattr(values, "to_arrow") and str(values.dtype).endswith("Int128"):
        values = values.to_list()  # polars cannot give NumPy these
    labels = np.asarray(convert_tensor(values, name))
    if isinstance(values, list | tuple) and _is_altered(values, labels):
        labels = np.array(values, dtype=object)
    if not (labels.dtype == object and labels.size and all(map(_is_whole, labels.flat))):
        return labels
    whole = np.array([*map(int, labels.flat)], dtype=object).reshape(labels.shape)
    for kind in (np.int64, np.uint64):
        if np.iinfo(kind).min <= whole.min() and whole.max() <= np.iinfo(kind).max:
            return whole.astype(kind)
    return whole


def _is_altered(values: Sequence[Any], labels: NDArray[Any]) -> bool:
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


def require_discrete(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "f" and (labels > np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: y is continuous, and a classifier needs class labels. For counts "
            "of successes or ordered grades, see `trials` and `order` in logitkit.fit."
        )


def _factorise(y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """`np.unique` with its inverse, without sorting the rows."""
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


def class_totals(codes: Integers, weight: Floats | None, classes: int) -> Floats:
    return np.bincount(codes, weight, classes).astype(np.float64)


def balancing_weights(totals: Floats) -> Floats:
    """For each class, the factor that gives it an equal share of the total weight."""
    shares: Floats = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    return shares


def _class_weights(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return balancing_weights(totals)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    by_class = compute_class_weight(class_weight, classes=classes, y=classes)
    return check_weights(by_class, "class_weight", len(classes))


# The log odds of a class without weight. Its probability is within rounding of zero, yet an
# ensemble can still average the linear predictors.
_NEVER = -36.0
_MOST_CLASSES = 5_000


class Classes(NamedTuple):
    """The sorted `labels` of y. Those marked `present` have rows of positive weight."""

    labels: NDArray[Any]
    present: Flags
    n_present: int

    @classmethod
    def of(cls, labels: NDArray[Any], present: Flags | None = None) -> Classes:
        if len(labels) > _MOST_CLASSES:
            raise ValueError(
                f"y has {len(labels):,} different labels, and the limit is {_MOST_CLASSES:,} "
                "classes. Check that y is not an identifier or a count, or merge rare classes."
            )
        if present is None:
            return cls(labels, np.ones(len(labels), dtype=bool), len(labels))
        return cls(labels, present, int(present.sum()))

    @property
    def is_complete(self) -> bool:
        return self.n_present == len(self.labels)

    @property
    def is_single(self) -> bool:
        """Whether the weights leave one class, and so nothing to fit."""
        return self.n_present == 1

    @property
    def fitted(self) -> int:
        """How many classes the likelihood has."""
        return max(2, self.n_present)

    def require_two(self) -> None:
        if self.is_single:
            raise ValueError(
                f"{self._one_left()}; a fit needs at least two. Give another class a positive "
                "weight in sample_weight or class_weight."
            )

    def diagnose(self) -> list[DataWarning]:
        """Warnings about classes without weight."""
        if self.is_complete:
            return []
        if self.is_single:
            return [DataWarning(f"{self._one_left()}. The model always predicts it.")]
        message = (
            f"Every row of these classes has a weight of zero: {self._listed(~self.present)}. They "
            "stay in classes_, with a probability near zero."
        )
        return [DataWarning(message)]

    def _one_left(self) -> str:
        return f"Weights of zero leave only one class of y, {self._listed(self.present)}"

    def _listed(self, chosen: Flags) -> str:
        return join_names([*map(repr, self.labels[chosen].tolist())])

    def fitted_offset(self, offset: Any, rows: int) -> Floats | None:
        """Check the user's offset, and return the part for the fitted classes."""
        checked = check_offset(offset, rows, len(self.labels))
        if checked is None or self.is_complete:
            return checked
        return None if self.is_single else select_offset(checked, self.present)

    def split(self, coefs: Floats, intercept: bool) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_`, from the coefficients of the fitted classes.

        The last two axes are the class (one row for two classes) and the column, intercept first.
        """
        if not intercept:
            coefs = np.concatenate([np.zeros((*coefs.shape[:-1], 1)), coefs], axis=-1)
        if not self.is_complete:
            coefs = expand_classes(coefs, self.present)
            # Some class is always at or above the mean, so the odds stay small for any X.
            coefs[..., ~self.present, :] = coefs[..., self.present, :].mean(axis=-2, keepdims=True)
            coefs[..., ~self.present, 0] += _NEVER
            if len(self.labels) == 2:
                coefs = np.diff(coefs, axis=-2)
        return coefs[..., 1:].copy(), coefs[..., 0].copy()


def expand_classes(coefs: Floats, present: Flags) -> Floats:
    """Coefficients of the `present` classes, with a row of NaN put in for each other class."""
    if present.all():
        return coefs
    if coefs.shape[-2] < np.count_nonzero(present):
        coefs = np.concatenate([-coefs, coefs], axis=-2) / 2
    spread = np.full((*coefs.shape[:-2], len(present), coefs.shape[-1]), np.nan)
    spread[..., present, :] = coefs
    return spread


def select_offset(offset: Floats, present: Flags) -> Floats:
    """The offset of a model of the `present` classes, from one with a column for each class."""
    offset = offset[:, present]
    return offset[:, 1] - offset[:, 0] if offset.shape[1] == 2 else offset


def check_offset(offset: Any, rows: int, classes: int) -> Floats | None:
    """Check the offset. Three classes or more need a column each: a shared one would cancel."""
    shape = (rows,) if classes == 2 else (rows, classes)
    return None if offset is None else check_numbers(offset, "offset", shape)
