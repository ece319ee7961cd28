"""Average marginal effects: the training rows are coded again with one variable changed.

A level's effect is a difference of mean predictions, and a number's is a mean derivative. Standard
errors come from the delta method.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from logitkit.design.features import Features
from logitkit.diagnoses import NotValid
from logitkit.formula.encoder import Encoded, Encoder
from logitkit.formula.frames import is_missing, read_numbers
from logitkit.formula.schema import MISSING_LABEL, Variable
from logitkit.inference.effects import Averages, Effect
from logitkit.messages import quote_all
from logitkit.model.prepare import CodedRows
from logitkit.model.reading import warn_of
from logitkit.model.training_data import TrainingData

_RELATIVE_STEP = 1e-4


def marginal_effects(
    training: TrainingData, data: object, level: float, derivative: bool
) -> pd.DataFrame:
    """Build the table of `Fit.marginal_effects`."""
    result, coded = training.model.result, load_rows_to_vary(training, "marginal effects", data)
    totals = coded.outcomes.totals
    averages = Averages(result, totals / totals.sum(), coded.outcomes.offset)
    effects: dict[str, Effect] = {}
    undetermined = []
    for name, variable in coded.encoder.variables.items():
        own = _VariableEffects(coded, averages, variable)
        if variable.kind == "factor":
            effects.update(own.by_level())
        elif variable.binary and not derivative:
            effects[name] = own.at(1.0).less(own.at(0.0))
        else:
            effects[name] = own.slope()
        if own.is_undetermined:
            undetermined.append(name)
    if undetermined:
        names = quote_all(undetermined)
        cause = "would put rows in an empty cell of an interaction, or break a collinearity"
        warn_of([f"The fit cannot determine some marginal effects of {names}: the change {cause}."])
    return averages.table(effects, level)


def load_rows_to_vary(training: TrainingData, what: str, data: object) -> CodedRows:
    """Get the training rows with their variables, or say why the fit cannot give `what`."""
    training.model.result.family.require(what)
    training.model.result.require_finite(what)
    coded = training.load(what, data).rows
    if not coded.encoder.variables.keys() <= set(coded.frame.columns):
        raise NotValid(f"No {what}: they need a table, and this fit had a sparse matrix.")
    return coded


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


class _VariableEffects:
    """The effects of one variable, averaged over the rows in which it was observed.

    An effect is undefined if the altered column leaves one of them without a probability.
    """

    def __init__(self, coded: CodedRows, averages: Averages, variable: Variable) -> None:
        self.encoder, self.averages, self.variable = coded.encoder, averages, variable
        self.frame, self.features = coded.frame, coded.features
        if variable.fill is not None or variable.missing_level:
            rows = np.flatnonzero(~is_missing(coded.frame[variable.name]))
            self.frame, self.features = self.frame.iloc[rows], self.features.take(rows)
            self.averages = averages.among(rows)
        self.collinearities = averages.result.estimates.collinearities
        self.is_undetermined = False  # whether a change broke a collinearity of those rows

    def _features(self, values: Any) -> Features | None:
        encoded = encode_with(self.encoder, self.frame, self.variable.name, values)
        return None if encoded.unscorable else encoded.features

    def _undetermined(self) -> Effect:
        self.is_undetermined = True
        return self.averages.undefined()

    def at(self, value: object) -> Effect:
        """The mean prediction with the variable set to `value` in every row."""
        features = self._features(repeat_values([value], len(self.frame)))
        if features is None:
            return self.averages.undefined()
        if self.collinearities and self.collinearities.broken_by(features).any():
            return self._undetermined()
        return self.averages.probability(features)

    def by_level(self) -> Iterator[tuple[str, Effect]]:
        variable = self.variable
        reference = self.at(variable.reference)
        for level in (*variable.levels, *[None] * variable.missing_level):
            if level != variable.reference:
                label = MISSING_LABEL if level is None else level
                yield f"{variable.name}[T.{label}]", self.at(level).less(reference)

    def slope(self) -> Effect:
        """The mean derivative, by central differences of the columns."""
        name, schema = self.variable.name, self.encoder.schema
        x = read_numbers(name, self.frame[name]).astype(np.float64)
        deviations = np.abs(x - np.median(x))
        reach = np.full(len(x), np.median(deviations) or np.mean(deviations) or 1.0)
        if schema.is_steep_near_zero(name):
            reach = np.where(x == 0, reach, np.minimum(reach, np.abs(x)))
        step = np.maximum(_RELATIVE_STEP * reach, 2 * np.spacing(np.abs(x)))
        low, high = x - step, x + step
        below, above = self._features(low), self._features(high)
        if below is None or above is None or not schema.is_differentiable(name):
            return self.averages.undefined()
        if self.collinearities and self.collinearities.broken_along(below, above).any():
            return self._undetermined()
        return self.averages.slope(below, self.features, above, high - low)
