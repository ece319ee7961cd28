"""A fit's coefficients, grouped by the column of X that they belong to."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.formula.encoder import Encoder
    from logitkit.formula.levels import Level


class ColumnCoef(NamedTuple):
    """The coefficients of one column of X, with a row for each row of `coef_`.

    A numeric column has no `levels` and one coefficient. A categorical column has one for each
    level, and that of a reference level is zero.
    """

    name: str
    levels: tuple[Level, ...]
    coef: Floats


def group_by_column(encoder: Encoder, coef: Floats) -> list[ColumnCoef]:
    """Split `coef_` among the columns of the frame, in their order."""
    columns = []
    for name, variable in encoder.variables.items():
        (position,) = encoder.terms_by_variable[name]
        own = coef[:, encoder.terms[position].columns]
        if own.shape[1] < len(variable.levels):
            own = np.insert(own, variable.levels.index(variable.reference), 0.0, axis=1)
        columns.append(ColumnCoef(name, variable.levels, own))
    return columns


def find_converted_levels(frame: pd.DataFrame) -> dict[str, str]:
    """The type of the categories, by column, where the encoder keeps them in another form.

    It keeps an interval or a date as text, for example, and float32 by its shortest digits.
    """
    from logitkit.formula.frames import as_levels, factorize

    found = {}
    for name, dtype in frame.dtypes.items():
        if dtype.name.startswith(("category", "dictionary")):
            categories = factorize(str(name), frame[name])[1]
            if categories.dtype.kind not in "iu" and as_levels(categories) != categories.tolist():
                found[str(name)] = type(categories[0]).__name__
    return found
