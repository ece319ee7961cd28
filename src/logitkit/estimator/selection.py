"""Support for scikit-learn's `SelectFromModel` on frames with categorical columns."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Floats
from logitkit.estimator.columns import group_by_column

if TYPE_CHECKING:
    from logitkit.formula.encoder import Encoder


def measure_importances(encoder: Encoder | None, coef: Floats) -> Floats:
    """Each column's absolute coefficient, or the range of its levels', summed over the classes.

    The range does not depend on the reference level, and for two levels it is the absolute
    coefficient of a 0/1 column.
    """
    if encoder is None:
        return np.asarray(np.abs(coef).sum(axis=0))
    columns = group_by_column(encoder, coef)
    return np.array(
        [(np.ptp(own.coef, axis=1) if own.levels else np.abs(own.coef)).sum() for own in columns]
    )


def check_selector(encoder: Encoder | None) -> None:
    """Refuse, from `fit`, a `SelectFromModel` that would take `coef_` to match X's columns."""
    if encoder is None or all(len(term.columns) == 1 for term in encoder.terms):
        return
    # The selector has no hook for its estimator, and would return a mask of the wrong length.
    caller = sys._getframe(2)
    if not caller.f_globals.get("__name__", "").startswith("sklearn.feature_selection"):
        return
    if getattr(caller.f_locals.get("self"), "importance_getter", None) == "auto":
        term = next(term for term in encoder.terms if len(term.columns) != 1)
        raise ValueError(
            "SelectFromModel expects one coefficient for each column of X, but the categorical "
            f"column {term.variables[0]!r} has {len(term.columns)}. To select whole columns, give "
            "it importance_getter='column_importances_'."
        )
