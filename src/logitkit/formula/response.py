"""The classes of a response column, and each row's place among them."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from logitkit.arrays import Integers
from logitkit.formula.encoding.columns import kind_of, read_codes
from logitkit.formula.encoding.levels import Level, as_level, match_levels
from logitkit.inference.family import Family, Nominal
from logitkit.sources.wording import listed, shown

# More distinct numbers than this are taken for a measurement or a count.
_MOST_NUMERIC_CLASSES = 20
_MOST_CLASSES = 1000


def learn_family(name: str, series: pd.Series, positive: object) -> Family:
    """From the training rows, none of which lacks its response."""
    is_numeric = kind_of(name, series) == "number"
    codes, values = read_codes(name, series)
    labels = [values[code] for code in np.flatnonzero(np.bincount(codes))]
    if any(isinstance(label, float) and math.isinf(label) for label in labels):
        raise ValueError(f"The response {name!r} contains infinity.")
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        # Only a missing value made them floats.
        labels = [int(label) for label in labels]
    _require_classes(name, labels, is_numeric, len(series))
    classes = tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
    if positive is None:
        return Nominal(classes)
    if len(classes) > 2:
        raise ValueError(
            f"positive names the event of two classes, but {name!r} has {len(classes)}: "
            f"{listed(classes)}. Leave it out for a multinomial fit, or recode the response."
        )
    (event,), _ = match_levels([as_level(positive)], classes)
    if event < 0:
        raise ValueError(
            f"positive={shown(positive)} is not a label of {name!r}, which has {listed(classes)}."
        )
    return Nominal(classes, baseline=1 - event)


def _require_classes(name: str, labels: list[Level], is_numeric: bool, rows: int) -> None:
    count = len(labels)
    if count == 1:
        raise ValueError(
            f"The response {name!r} has only one class, {shown(labels[0])}, in the rows used. "
            "A fit needs at least two."
        )
    has_fractions = any(isinstance(label, float) for label in labels)
    if is_numeric and count > (2 if has_fractions else _MOST_NUMERIC_CLASSES):
        raise ValueError(
            f"The response {name!r} looks continuous: it has {count:,} different numbers. For "
            "counts of successes, name the column of trials; for ordered grades, give their "
            "order; if the numbers are labels of classes, make the column text or categorical."
        )
    if count > _MOST_CLASSES or count > max(rows / 2, _MOST_NUMERIC_CLASSES):
        raise ValueError(
            f"The response {name!r} has {count:,} different labels in {rows:,} rows, which is too "
            f"many classes: the limit is {_MOST_CLASSES:,}, with two rows each on average."
        )


def positions(name: str, series: pd.Series, family: Family) -> Integers:
    """Each row's position among the classes; -1 where its label is missing or is none of them."""
    codes, values = read_codes(name, series)
    found, _ = match_levels(values, family.classes)
    return np.array([*found, -1], dtype=np.int32)[codes]
