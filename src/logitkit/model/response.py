"""The response: its classes, the rule that chooses the family, and each row's `Outcomes`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.conditional import Matched
from logitkit.families.mixed import Mixed
from logitkit.families.nominal import Nominal
from logitkit.families.ordinal import ProportionalOdds
from logitkit.families.outcomes import Outcomes
from logitkit.families.roles import Roles
from logitkit.fitting.checks import check_numbers, check_weights, refuse_lookalikes
from logitkit.formula.column_stats import ColumnStats, levels_of
from logitkit.formula.frames import read_codes, read_numbers
from logitkit.formula.levels import Level, as_level, match_levels
from logitkit.messages import mention, option, quote, quote_all
from logitkit.partitions.hashing import hash_keys

# More distinct numbers than this are taken for a measurement or a count.
_MOST_NUMERIC_CLASSES = 20
_MOST_CLASSES = 1000
# Labels past this many serve no message, and would fill memory.
_MOST_COUNTED = 10_000


def check_order(order: object) -> list[Level]:
    """The option `order` as a list of levels."""
    if isinstance(order, str | bytes | Set | Mapping) or not isinstance(order, Iterable):
        raise ValueError(
            option("order") + f" must list the labels from low to high; got {order!r}."
        )
    levels = [as_level(level) for level in order]
    if not 2 <= len(levels) <= _MOST_CLASSES:
        raise ValueError(
            option("order") + f" must list 2 to {_MOST_CLASSES:,} labels; got {quote_all(levels)}."
        )
    return levels


@dataclass(frozen=True)
class ResponseOptions:
    """How the response's labels become classes. The first three are as in `fit`.

    `keep_case` allows classes that differ only in case. `sort` is for a categorical whose
    categories are in an order that nobody declared, such as that of first appearance.
    """

    positive: object = None
    reference: object = None
    order: list[Level] | Literal[False] | None = None
    keep_case: bool = False
    sort: bool = False

    @property
    def chosen(self) -> list[str]:
        """The names of the options that single out a class."""
        return [name for name in ("positive", "reference") if getattr(self, name) is not None]


@dataclass(frozen=True)
class Labels:
    """The distinct values of the response in some rows, which add up over partitions."""

    values: ColumnStats = field(default_factory=ColumnStats)
    rows: int = 0
    dtype: pd.CategoricalDtype | None = None

    @classmethod
    def of(cls, name: str, series: pd.Series) -> Labels:
        dtype = series.dtype if isinstance(series.dtype, pd.CategoricalDtype) else None
        return cls(levels_of(name, series, _MOST_COUNTED), len(series), dtype)

    def __add__(self, other: Labels) -> Labels:
        return Labels(self.values + other.values, self.rows + other.rows, self.dtype)

    def distinct(self, name: str, sort: bool = False) -> list[Level]:
        """The labels that some row has: in the order of their categories, or else sorted."""
        found, is_declared = self.values.levels, self.dtype is not None and not sort
        labels = [found[key] for key in (sorted(found) if is_declared else found)]
        if any(isinstance(label, float) and math.isinf(label) for label in labels):
            raise ValueError(f"The response {name!r} contains infinity.")
        if all(isinstance(label, float) and label.is_integer() for label in labels):
            # Only a missing value made them floats.
            labels = [int(label) for label in labels]
        return labels if is_declared else sorted(labels, key=lambda x: (isinstance(x, str), x))


def choose_family(found: Labels, roles: Roles, options: ResponseOptions) -> Family:
    """The kind of model that the roles and options ask for, given two labels or more."""
    if roles.random is not None:
        fixed = choose_family(found, replace(roles, random=None), options)
        if not isinstance(fixed, Nominal) or fixed.event is None:
            raise ValueError(
                f"A random intercept needs a binary response, and this fit would be {fixed.name}."
            )
        return Mixed(fixed.classes, fixed.baseline, roles.random)
    if roles.trials is not None:
        return Nominal((0, 1))
    name = roles.response
    is_numeric, labels = found.values.is_number(name), found.distinct(name, options.sort)
    if (strata := roles.strata) is not None:
        refuse_lookalikes(name, labels, options.keep_case)
        if len(labels) > 2:
            raise ValueError(
                option("strata")
                + f" needs a response of two classes, but {name!r} has {len(labels)}: "
                f"{quote_all(labels)}. For choices, give each alternative a row and mark the "
                "chosen one."
            )
        return Matched(tuple(labels), _choose_baseline(name, tuple(labels), options), strata)
    order = options.order
    if order is None and found.dtype is not None and found.dtype.ordered and len(labels) > 2:
        order = labels
    if not order:
        _require_classes(name, labels, is_numeric, found.rows)
    elif len(labels) > _MOST_CLASSES:
        raise _too_many(name, labels, found.rows)
    refuse_lookalikes(name, labels, options.keep_case)
    if not order:
        return Nominal(tuple(labels), _choose_baseline(name, tuple(labels), options))
    for chosen in options.chosen:
        nominal = f" or, if the classes of {name!r} have no order, pass " + option("order", False)
        raise ValueError(
            "Ordered classes have no one event or baseline, so "
            + option(chosen)
            + " does not apply. Leave it out"
            + (nominal if options.order is None else "")
            + "."
        )
    return ProportionalOdds(_order_labels(name, labels, order))


def _order_labels(name: str, labels: list[Level], order: list[Level]) -> tuple[Level, ...]:
    """The labels in the user's order, as the data spell them. One that no row has is left out."""
    found = [j for j in match_levels(order, labels)[0] if j >= 0]
    errors = []
    if unlisted := [labels[j] for j in sorted(set(range(len(labels))) - set(found))]:
        errors.append(f"it lacks {quote_all(unlisted)}")
    if repeated := [labels[j] for j, count in Counter(found).items() if count > 1]:
        errors.append(f"it repeats {quote_all(repeated)}")
    if errors:
        raise ValueError(
            option("order")
            + f" must name each label of {name!r} once, but {' and '.join(errors)}. "
            f"It is: {quote_all(order)}."
        )
    return tuple(labels[j] for j in found)


def _choose_baseline(name: str, classes: tuple[Level, ...], options: ResponseOptions) -> int:
    def position(chosen: str) -> int:
        label = getattr(options, chosen)
        (found,), _ = match_levels([as_level(label)], classes)
        if found < 0:
            raise ValueError(
                option(chosen, label)
                + f" is not a label of {name!r}, which has {quote_all(classes)} "
                "in the rows used."
            )
        return found

    if options.positive is None:
        return 0 if options.reference is None else position("reference")
    if len(classes) > 2:
        raise ValueError(
            option("positive")
            + f" names the event of two classes, but {name!r} has {len(classes)}: "
            f"{quote_all(classes)}. Leave it out for a multinomial fit, whose baseline class is "
            "set by " + option("reference", ...) + ", or recode the response."
        )
    event = position("positive")
    if options.reference is not None and position("reference") == event:
        raise ValueError(
            f"The class {quote(classes[event])} cannot be both the event and the baseline. "
            + mention("Pass {positive} or {reference} alone.")
        )
    return 1 - event


def _require_classes(name: str, labels: list[Level], is_numeric: bool, rows: int) -> None:
    count = len(labels)
    has_fractions = any(isinstance(label, float) for label in labels)
    if is_numeric and count > (2 if has_fractions else _MOST_NUMERIC_CLASSES):
        raise ValueError(
            f"The response {name!r} looks continuous: it has {_format_count(labels)} different "
            "numbers. "
            + mention(
                "For counts of successes, name the column of {trials}; for ordered grades, "
                "give their {order}; if the numbers are labels of classes, make the column "
            )
            + option("categorical")
            + "."
        )
    if count > _MOST_CLASSES or count > max(rows / 2, _MOST_NUMERIC_CLASSES):
        raise _too_many(name, labels, rows)


def _too_many(name: str, labels: list[Level], rows: int) -> ValueError:
    return ValueError(
        f"The response {name!r} has {_format_count(labels)} different labels in {rows:,} rows, "
        f"which is too many classes: the limit is {_MOST_CLASSES:,}, with two rows each on average."
    )


def _format_count(labels: list[Level]) -> str:
    return f"more than {_MOST_COUNTED:,}" if len(labels) > _MOST_COUNTED else f"{len(labels):,}"


def locate_classes(name: str, series: pd.Series, family: Family) -> Integers:
    """Each row's position among the classes; -1 where its label is missing or is none of them."""
    codes, values = read_codes(name, series)
    found, _ = match_levels(values, family.classes)
    return np.array([*found, -1], dtype=np.int32)[codes]


def read_offsets(roles: Roles, frame: pd.DataFrame, family: Family) -> Floats | None:
    """The offsets, with a row for each linear predictor, or None if there are none."""
    if not roles.offset:
        return None
    if len(roles.offset) != family.n_offsets:
        need = " is one column, added to the linear predictor."
        if family.n_offsets > 1:
            need = (
                f" needs a column for each class, in the order {quote_all(family.classes)}: "
                "one offset added to them all would cancel."
            )
        raise ValueError(f"In this {family.name} fit, " + option("offset") + need)
    return family.relate_offsets(np.array([_read_finite(frame, name) for name in roles.offset]))


def read_outcomes(
    roles: Roles, frame: pd.DataFrame, family: Family, labels: Integers | None
) -> Outcomes:
    """The outcomes of complete rows. Without `labels`, the response counts successes."""
    trials = weight = replicates = None
    if labels is None:
        labels, trials = _read_counts(roles, frame)
    cluster, stratum = read_units(roles, frame)
    offset = read_offsets(roles, frame, family)
    if roles.weights is not None:
        weight = _read_weights(frame, roles.weights)
    if roles.survey is not None and roles.survey.replicates:
        replicates = np.array([_read_weights(frame, name) for name in roles.survey.replicates])
    copies = None if roles.copies is None else _read_finite(frame, roles.copies)
    sample = cluster, copies, stratum, replicates
    return Outcomes(labels, trials, weight, roles.sampling, offset, *sample)


def read_units(roles: Roles, frame: pd.DataFrame) -> tuple[Integers | None, Integers | None]:
    """A key for each row's cluster, and one for its stratum if there is a survey."""
    cluster = None if roles.cluster is None else _number_groups(frame[roles.cluster])
    if roles.survey is None:
        return cluster, None
    if roles.survey.strata is None:
        return cluster, np.zeros(len(frame), np.int64)
    stratum = _number_groups(frame[roles.survey.strata])
    # Units of the same name in two strata are two units.
    return None if cluster is None else hash_keys(stratum).view(np.int64) + cluster, stratum


def _read_weights(frame: pd.DataFrame, name: str) -> Floats:
    weight = np.array(read_numbers(name, frame[name]), dtype=np.float64)
    # A replicate may give all the rows of a partition no weight.
    if weight.any():
        check_weights(weight, f"Column {name!r}", len(frame))
    return weight


def _read_counts(roles: Roles, frame: pd.DataFrame) -> tuple[Integers, Integers]:
    assert roles.trials is not None
    successes, trials = (_read_whole(frame, name) for name in (roles.response, roles.trials))
    for row in np.flatnonzero(successes > trials)[:1]:
        raise ValueError(
            f"Column {roles.response!r} counts more successes ({successes[row]}) than "
            f"{roles.trials!r} has trials ({trials[row]})."
        )
    return successes, trials


def _number_groups(groups: pd.Series) -> Integers:
    """A number for each group. Partitions share their categories, and so these numbers."""
    if isinstance(groups.dtype, pd.CategoricalDtype):
        return groups.cat.codes.to_numpy(np.int64)
    if groups.dtype.kind == "f":
        return (groups.to_numpy(np.float64) + 0.0).view(np.int64)  # adding zero turns -0.0 to 0.0
    return groups.to_numpy(np.int64) if groups.dtype.kind in "biu" else pd.factorize(groups)[0]


def _read_finite(frame: pd.DataFrame, name: str) -> Floats:
    return check_numbers(read_numbers(name, frame[name]), f"Column {name!r}", (len(frame),))


def _read_whole(frame: pd.DataFrame, name: str) -> Integers:
    values = _read_finite(frame, name)
    for value in values[(values < 0) | (values > 2**53) | (values != np.floor(values))][:1]:
        raise ValueError(
            f"With trials, column {name!r} must hold counts: whole numbers from 0, not {value:g}."
        )
    return values.astype(np.int64)
