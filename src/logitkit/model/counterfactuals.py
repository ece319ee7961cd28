"""Counterfactual predictions: the training rows, coded again with one variable set to a value.

Their means are known as predictive margins, or standardised risks (Graubard and Korn, Biometrics
1999). Risks, marginal effects and a variable's odds ratios are all made from these means.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.design.compiled import build_design
from logitkit.design.features import Features
from logitkit.diagnoses import NotValid
from logitkit.formula.encoder import Encoded, Encoder
from logitkit.formula.frames import is_missing, read_codes, read_numbers
from logitkit.formula.levels import MISSING_LABEL, match_levels
from logitkit.formula.schema import Variable
from logitkit.inference.effects import Averages, Effect
from logitkit.inference.result import Result
from logitkit.model.prepare import CodedRows
from logitkit.model.training_data import TrainingData
from logitkit.partitions import Partitions

_RELATIVE_STEP = 1e-4
MOST_GROUPS = 200


def load_rows_to_vary(
    training: TrainingData, what: str, data: object, by: str | None = None
) -> CodedRows:
    """Get the training rows with their variables and the column `by`, or say why not."""
    if not isinstance(by, str | None):
        raise ValueError(f"by must be one column's name, not {type(by).__name__}.")
    coded = training.load(what, data, by).rows
    if not coded.has_variables:
        raise NotValid(f"No {what}: they need a table, and this fit had a sparse matrix.")
    return coded


def split_groups(coded: CodedRows, by: str | None) -> Iterator[tuple[Any, Integers]]:
    """Each value of the column `by` with its rows, the gaps last. Without `by`, all the rows."""
    if by is None:
        yield None, np.arange(len(coded.frame))
        return
    column = coded.frame[by]
    codes, labels = read_codes(by, column)
    used = np.unique(codes[codes >= 0]).tolist()
    if len(used) > MOST_GROUPS:
        raise ValueError(
            f"by={by!r} has {len(used):,} values, and the limit is {MOST_GROUPS} groups. Cut it "
            "into bands first."
        )
    if (variable := coded.encoder.variables.get(by)) and variable.kind == "factor":
        used.sort(key=match_levels(labels, variable.levels)[0].__getitem__)
    elif not getattr(column.dtype, "ordered", False):
        used.sort(key=lambda code: (isinstance(labels[code], str), labels[code]))
    for code in [*used, *[-1] * bool((codes < 0).any())]:
        yield MISSING_LABEL if code < 0 else labels[code], np.flatnonzero(codes == code)


def join_groups(tables: dict[Any, pd.DataFrame], by: str | None) -> pd.DataFrame:
    """The tables of `split_groups` as one, with any group first in the index."""
    return tables[None] if by is None else pd.concat(tables, names=[by])


def repeat_values(values: list[Any], rows: int) -> pd.Categorical:
    """A column that holds each value `rows` times in turn. None, which comes last, is missing."""
    known = pd.Index([value for value in values if value is not None] or [0])
    codes = np.array([-1 if value is None else k for k, value in enumerate(values)], np.int8)
    return pd.Categorical.from_codes(np.repeat(codes, rows), known)


def encode_with(encoder: Encoder, frame: pd.DataFrame, name: str, column: Any) -> Encoded:
    """Code the rows with one column replaced."""
    frame = frame.copy(deep=False)
    frame[name] = column
    return encoder.encode(frame)


class Counterfactuals:
    """Those of some `rows` in which a variable was observed, to be given other values of it.

    A mean is NaN if there is no such row, or if the new value leaves one without a probability.
    """

    def __init__(
        self, result: Result, coded: CodedRows, variable: Variable, rows: Integers
    ) -> None:
        self.variable, self._coded = variable, coded
        if not variable.is_required:
            rows = rows[~is_missing(coded.frame[variable.name].iloc[rows])]
        self._rows, self._is_all = rows, len(rows) == len(coded.frame)
        self.frame = coded.frame if self._is_all else coded.frame.iloc[rows]
        outcomes = coded.outcomes
        self.weight = float(outcomes.totals[rows].sum())
        self.averages = Averages(result, outcomes.totals, outcomes.offset).among(rows)
        self._collinearities = result.estimates.collinearities
        self.is_undetermined = False  # whether a change broke a collinearity of the rows

    @cached_property
    def observed(self) -> Floats:
        """The values of a variable that is a number."""
        name = self.variable.name
        return read_numbers(name, self.frame[name]).astype(np.float64)

    def _encode(self, values: Any) -> Features | None:
        encoded = encode_with(self._coded.encoder, self.frame, self.variable.name, values)
        return None if encoded.unscorable or not len(self.frame) else encoded.features

    def _give_up(self) -> Effect:
        self.is_undetermined = True
        return self.averages.undefined()

    def risk(self, value: object) -> Effect:
        """The mean probabilities at one value, or at an array with a value for each row."""
        is_each = isinstance(value, np.ndarray)
        features = self._encode(value if is_each else repeat_values([value], len(self.frame)))
        if features is None:
            return self.averages.undefined()
        if self._collinearities and self._collinearities.broken_by(features).any():
            return self._give_up()
        return self.averages.probability(features)

    def slope(self) -> Effect:
        """The mean derivative of the probabilities, by central differences of the columns."""
        name, schema, x = self.variable.name, self._coded.encoder.schema, self.observed
        if not (len(x) and schema.is_differentiable(name)):
            return self.averages.undefined()
        deviations = np.abs(x - np.median(x))
        reach = np.full(len(x), np.median(deviations) or np.mean(deviations) or 1.0)
        if schema.is_steep_near_zero(name):
            reach = np.where(x == 0, reach, np.minimum(reach, np.abs(x)))
        step = np.maximum(_RELATIVE_STEP * reach, 2 * np.spacing(np.abs(x)))
        low, high = x - step, x + step
        below, above = self._encode(low), self._encode(high)
        if below is None or above is None:
            return self.averages.undefined()
        if self._collinearities and self._collinearities.broken_along(below, above).any():
            return self._give_up()
        features = self._coded.features if self._is_all else self._coded.features.take(self._rows)
        return self.averages.slope(below, features, above, high - low)


class VariableTerms:
    """The terms that hold one variable. Their mean columns at a value give its mean log odds."""

    def __init__(self, encoder: Encoder, name: str) -> None:
        positions = encoder.terms_by_variable[name]
        self._name, self._encoder = name, encoder.select(positions)
        self._columns = np.array([j for k in positions for j in encoder.terms[k].columns], np.intp)
        # Without other variables in these terms, one row stands for all.
        self.others = [other for other in self._encoder.variables if other != name]

    def compare(
        self, values: list[Any], reference: Any, rows: Counterfactuals | None
    ) -> list[dict[int, float]]:
        """For each value, the mean change in each coded column from the reference, if not zero."""
        return self._subtract(np.array([self._average(own, rows) for own in (reference, *values)]))

    def compare_over(
        self, values: list[Any], reference: Any, result: Result, partitions: Partitions[CodedRows]
    ) -> list[dict[int, float]]:
        """The same over all the training rows, wherever they are."""

        def add_up(coded: CodedRows) -> Floats:
            variable = coded.encoder.variables[self._name]
            rows = Counterfactuals(result, coded, variable, np.arange(len(coded.frame)))
            means = [np.append(self._average(own, rows), 1.0) for own in (reference, *values)]
            return rows.weight * np.array(means) if rows.weight else np.zeros_like(means)

        sums = partitions.total(add_up)
        return self._subtract(sums[:, :-1] / sums[:, -1:])

    def _subtract(self, means: Floats) -> list[dict[int, float]]:
        return [
            dict(zip(self._columns[own != 0].tolist(), own[own != 0].tolist(), strict=True))
            for own in means[1:] - means[0]
        ]

    def _average(self, value: Any, rows: Counterfactuals | None) -> Floats:
        share: Floats
        frame, share = pd.DataFrame(index=[0]), np.ones(1)
        if rows is not None and self.others:
            frame, share = rows.frame[self.others], rows.averages.share
        encoded = encode_with(self._encoder, frame, self._name, repeat_values([value], len(frame)))
        if encoded.unscorable or not len(frame):
            return np.full(len(self._columns), np.nan)
        centre = np.zeros(encoded.features.dense.shape[1])
        return np.asarray(build_design(encoded.features, centre, False).rmatvec(share[None])[0])
