"""The classes of y, of which some may have no weight.

scikit-learn's ensembles resample by weights, and need every member to keep every class. The engine
fits the classes that have weight, and the others are put back with a probability near zero.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Flags, Floats
from logitkit.diagnoses import DataWarning
from logitkit.fitting.checks import check_numbers
from logitkit.fitting.warnings import join_names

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

    def findings(self) -> list[DataWarning]:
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
        """The user's offset, checked, for the classes of the likelihood."""
        checked = checked_offset(offset, rows, len(self.labels))
        if checked is None or self.is_complete:
            return checked
        return None if self.is_single else offset_among(checked, self.present)

    def split(self, coefs: Floats, intercept: bool) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_`, from the coefficients of the fitted classes.

        The last two axes are the class (one row for two classes) and the column, intercept first.
        """
        if not intercept:
            coefs = np.concatenate([np.zeros((*coefs.shape[:-1], 1)), coefs], axis=-1)
        if not self.is_complete:
            coefs = among_all(coefs, self.present)
            # Some class is always at or above the mean, so the odds stay small for any X.
            coefs[..., ~self.present, :] = coefs[..., self.present, :].mean(axis=-2, keepdims=True)
            coefs[..., ~self.present, 0] += _NEVER
            if len(self.labels) == 2:
                coefs = np.diff(coefs, axis=-2)
        return coefs[..., 1:].copy(), coefs[..., 0].copy()


def among_all(coefs: Floats, present: Flags) -> Floats:
    """Coefficients of the `present` classes, with a row of NaN put in for each other class."""
    if coefs.shape[-2] < np.count_nonzero(present):
        coefs = np.concatenate([-coefs, coefs], axis=-2) / 2
    spread = np.full((*coefs.shape[:-2], len(present), coefs.shape[-1]), np.nan)
    spread[..., present, :] = coefs
    return spread


def offset_among(offset: Floats, present: Flags) -> Floats:
    """From a column for each class, the offset of a model of two or more `present` classes."""
    offset = offset[:, present]
    return offset[:, 1] - offset[:, 0] if offset.shape[1] == 2 else offset


def offset_shape(rows: int, classes: int) -> tuple[int, ...]:
    """With three classes or more, an offset shared by all would cancel: each needs its own."""
    return (rows,) if classes == 2 else (rows, classes)


def checked_offset(offset: Any, rows: int, classes: int) -> Floats | None:
    if offset is None:
        return None
    return check_numbers(offset, "offset", offset_shape(rows, classes))
