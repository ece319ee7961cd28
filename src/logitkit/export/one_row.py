"""A quick way to score one row that is given as a mapping.

It takes only a row whose cells are plain numbers and known levels. Any other needs the reading
rules, warnings and errors of `predict`.
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from logitkit.export.plan import plan_predictors
from logitkit.formula.expressions import Expression, evaluate, plain_column
from logitkit.formula.schema import Component, Factor
from logitkit.model.model import Model
from logitkit.sources.types.cells import sentinels

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class _NotPlain(Exception):
    """The row needs more than this module does."""


class RowScorer:
    """Follows a model's plan with Python's scalars, which for one row are quicker than arrays."""

    def __init__(self, model: Model) -> None:
        self._model, self._variables = model, model.encoder.variables
        result, conventions = model.result, model.conventions
        self._is_able = result.family.predicts_from_terms and len(model.roles.offset) <= 1
        self._is_able &= result.estimates.collinearities is None
        self._missing, self._limits = sentinels(conventions.na), conventions.percent_limits
        self._positions = {
            name: {level: k for k, level in enumerate(own.levels)}
            for name, own in self._variables.items()
        }
        components = model.encoder.schema.components
        self._evidence = {
            own.name: (
                own.woe,
                own.woe.values.tolist(),
                own.woe.place_levels(self._variables[own.expression[1]].levels),
            )
            for own in model.encoder.schema.woe_terms
            if own.woe is not None
        }
        self._components, self._plans = components, plan_predictors(model) if self._is_able else []
        self._columns, self._index = pd.Index(result.family.classes), pd.RangeIndex(1)

    def score(self, row: Any) -> pd.DataFrame | None:
        """What `predict_proba` gives for the row; None if it is not plain."""
        if not self._is_able:
            return None
        label = getattr(row, "name", None)
        try:
            eta = self._find_log_odds(
                dict(zip(row.index.tolist(), row.tolist(), strict=True))
                if isinstance(row, pd.Series)
                else row
            )
        except (_NotPlain, KeyError, TypeError, OverflowError):
            return None
        family, estimates = self._model.result.family, self._model.result.estimates
        chances = family.probabilities(
            family.add_extras(np.array(eta)[:, None], estimates.centred_extras)
        )
        index = self._index if label is None else pd.Index([label])
        return pd.DataFrame(chances.T, index.view(), self._columns.view(), copy=False)

    def _find_log_odds(self, row: Mapping[str, Any]) -> list[float]:
        values = {name: self._read(name, row[name]) for name in self._variables}
        columns = {own.name: self._compute(own, values) for own in self._components}
        offset = sum(self._read_number(name, row[name]) for name in self._model.roles.offset)
        etas = []
        for constant, summands in self._plans:
            eta = constant + offset
            for numbers, factors, table, centre in summands:
                slopes = table[:, *(columns[own.name][0] for own in factors)].tolist()
                products = map(math.prod, product(*(columns[own.name] for own in numbers[::-1])))
                for slope, x, at in zip(slopes, products, centre.tolist(), strict=True):
                    eta += slope * (x - at)
            etas.append(eta)
        if not all(map(math.isfinite, etas)):
            raise _NotPlain
        return etas

    def _read(self, name: str, cell: Any) -> Any:
        """A number or a level's position, or None for a gap that the model has a use for."""
        variable = self._variables[name]
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            if variable.is_required:
                raise _NotPlain
            return None
        return self._positions[name][cell] if variable.levels else self._read_number(name, cell)

    def _read_number(self, name: str, cell: Any) -> float:
        if not isinstance(cell, _NUMBERS):
            raise _NotPlain
        if (x := float(cell)) in self._missing or not abs(x) < self._limits.get(name, math.inf):
            raise _NotPlain
        return x

    def _compute(self, component: Component, values: dict[str, Any]) -> list[Any]:
        """A number's columns, or the position of a factor's level."""
        name = plain_column(component.expression)
        if name is not None and component.name in self._evidence:
            woe, evidence, places = self._evidence[component.name]
            x = values[name]
            place = woe.gap if x is None else places[x] if places else woe.locate_one(x)
            if place == woe.size:
                raise _NotPlain
            return [evidence[place]]
        if name is not None and isinstance(component, Factor):
            return [len(component.levels) if values[name] is None else values[name]]
        if name is not None:
            x = self._read_leaf(values, component.expression)
        else:
            x = float(evaluate(component.expression, lambda leaf: self._read_leaf(values, leaf)))
        if not math.isfinite(x) or (isinstance(component, Factor) and x not in component.levels):
            raise _NotPlain
        if isinstance(component, Factor):
            return [component.levels.index(x)]
        if component.basis is None:
            return [x]
        with np.errstate(all="ignore"):
            return list(component.basis.apply(np.array([x]))[0].tolist())

    def _read_leaf(self, values: dict[str, Any], leaf: Expression) -> float:
        variable, x = self._variables[leaf[1]], values[leaf[1]]
        if leaf[0] != "column":
            return float(
                x is None if leaf[0] == "missing" else x == self._positions[leaf[1]][leaf[2]]
            )
        if variable.levels:
            return float(variable.levels[x])
        return float(variable.fill if x is None else x)  # type: ignore[arg-type]
