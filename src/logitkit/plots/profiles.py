"""The mean probability of the training rows, with one variable set to each of some values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.formula.encoder import Encoded
from logitkit.formula.expressions import columns_of
from logitkit.formula.frames import read_codes, read_numbers, suggest
from logitkit.formula.levels import match_levels
from logitkit.formula.schema import MISSING_LABEL, Variable
from logitkit.inference.effects import mean_errors
from logitkit.inference.estimates import centred_design, linear_predictors
from logitkit.inference.numerics import norms
from logitkit.model.results import Results, recall_of
from logitkit.partitions.threads import numeric_context
from logitkit.plots.predictions import checked, class_weights, commonest, drawn_classes

MOST_LEVELS = 12
_WHAT = "effects on the probability"
_POINTS = 30
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 100, 200_000


@dataclass(frozen=True)
class Profile:
    """`probability` has a row for each of `classes`; `limits` are its lower and upper at 95%.

    `values` are numbers along an axis or, if there are `levels` in all, the labels of those drawn.
    """

    name: str
    values: list[Any]
    levels: int | None
    classes: list[str]
    probability: Floats
    limits: Floats | None


class Profiler:
    """Many rows are stood in for by a seeded sample, drawn in proportion to their weight."""

    def __init__(self, fit: Results, data: object) -> None:
        self.fit, self.result = fit, checked(fit).model.result
        self.result.family.require(_WHAT)
        self.result.require_finite(_WHAT)
        self.sample = sample = recall_of(fit).in_memory(_WHAT, data).sample
        if not sample.encoder.variables.keys() <= set(sample.frame.columns):
            raise NotValid(f"No {_WHAT}: this fit had a sparse matrix.")
        self.weight = totals = sample.outcomes.totals
        width = len(sample.encoder.variables) + sample.features.dense.shape[1]
        most = _MOST_CELLS // (width + len(sample.family.classes))
        most = min(max(most, _FEWEST_ROWS), _MOST_ROWS)
        self.rows, self.share = np.arange(len(totals)), totals / totals.sum()
        if len(totals) > most:
            self.rows = np.random.default_rng(0).choice(len(totals), most, p=self.share)
            self.share = np.full(most, 1 / most)
        offset = sample.outcomes.offset
        self.offset = None if offset is None else offset[:, self.rows]
        self.drawn = drawn_classes(sample.family, class_weights(sample.family, sample.outcomes))

    def strongest(self, most: int) -> list[str]:
        """The variables whose columns, times their coefficients, vary most among the rows."""
        encoder, schema = self.sample.encoder, self.sample.encoder.schema
        if len(encoder.variables) <= most:
            return list(encoder.variables)
        rows = self.rows[: max(50 * _MOST_CELLS // len(encoder.names), _FEWEST_ROWS)]
        coef = pd.DataFrame(self.fit.coef).loc[list(encoder.names)].fillna(0.0).to_numpy()
        sizes = self.sample.features.take(rows).toarray().std(axis=0) * norms(coef)
        spread = dict.fromkeys(encoder.variables, 0.0)
        for term, coding in zip(encoder.terms, schema.codings, strict=True):
            parts = (schema.components[index].expression for index in coding.members)
            for name in {name for part in parts for name in columns_of(part)}:
                spread[name] += float(np.square(sizes[term.columns]).sum())
        names = list(spread)
        return [names[j] for j in commonest(np.array(list(spread.values())), most)]

    def profile(self, name: str) -> Profile:
        variables, family = self.sample.encoder.variables, self.sample.family
        if name not in variables:
            hint = suggest(str(name), list(variables))
            raise ValueError(f"The model has no variable {name!r}.{hint}")
        variable, levels = variables[name], None
        if variable.kind == "factor":
            values, levels = self._levels(variable), len(variable.levels) + variable.missing_level
        elif variable.binary:
            values, levels = [0, 1], 2
        else:
            values = self._numbers(name)
        probability, limits = self._means(self._altered(name, values))
        if levels is not None:
            values = [MISSING_LABEL if value is None else str(value) for value in values]
        classes = [str(family.classes[k]) for k in self.drawn]
        return Profile(name, values, levels, classes, probability, limits)

    def _levels(self, variable: Variable) -> list[Any]:
        levels = [*variable.levels, *[None] * variable.missing_level]
        if len(levels) <= MOST_LEVELS:
            return levels
        codes, found = read_codes(variable.name, self.sample.frame[variable.name])
        places = np.array([*match_levels(found, variable.levels)[0], len(variable.levels)])[codes]
        weights = np.bincount(places, self.weight).astype(np.float64)
        return [levels[k] for k in commonest(weights, MOST_LEVELS)]

    def _numbers(self, name: str) -> list[Any]:
        """Observed values, which every transform accepts, over the middle 98% of the rows."""
        x = read_numbers(name, self.sample.frame[name]).astype(np.float64)
        distinct, codes = np.unique(x[known := ~np.isnan(x)], return_inverse=True)
        if len(distinct) > _POINTS:
            below = np.cumsum(np.bincount(codes, self.weight[known]))
            # Steps of equal length follow the tails, and steps of equal weight the bulk.
            by_weight = np.searchsorted(below, np.linspace(0.01, 0.99, _POINTS // 3) * below[-1])
            first, last = by_weight[[0, -1]] if np.ptp(by_weight) else (0, -1)
            steps = np.linspace(distinct[first], distinct[last], _POINTS - len(by_weight))
            distinct = distinct[np.union1d(by_weight, np.searchsorted(distinct, steps))]
        return list(distinct.tolist())

    def _altered(self, name: str, values: list[Any]) -> Encoded:
        """The rows once for each value, in turn."""
        frame = self.sample.frame.iloc[np.tile(self.rows, len(values))].reset_index(drop=True)
        known = pd.Index([value for value in values if value is not None])
        codes = [-1 if value is None else k for k, value in enumerate(values)]
        column = pd.Series(pd.Categorical.from_codes(np.repeat(codes, len(self.rows)), known))
        frame = pd.concat([frame.drop(columns=name), column.rename(name)], axis=1)
        return self.sample.encoder.encode(frame)

    @numeric_context()
    def _means(self, altered: Encoded) -> tuple[Floats, Floats | None]:
        """NaN at a value that leaves some row without a probability.

        Limits are the delta method's on the log odds, so they stay between 0 and 1.
        """
        family, estimates = self.sample.family, self.result.estimates
        scorable = altered.scorable.copy()
        places = (np.cumsum(scorable) - 1).reshape(-1, len(self.rows))
        if estimates.collinearities is not None:
            scorable[altered.scorable] = ~estimates.collinearities.broken_by(altered.features)
        scorable = scorable.reshape(places.shape)
        offset = (
            None
            if self.offset is None
            else np.tile(self.offset, len(scorable))[:, altered.scorable]
        )
        eta = linear_predictors(estimates, altered.features, offset)
        means = np.full((len(self.drawn), len(scorable)), np.nan)
        se, root = np.full(len(scorable), np.nan), None if family.event is None else estimates.root
        for j in np.flatnonzero(scorable.all(axis=1)):
            p = family.probabilities(eta[:, places[j]])
            means[:, j] = p[self.drawn] @ self.share
            if root is not None:
                design = centred_design(estimates, altered.features.take(places[j]))
                se[j] = mean_errors(estimates, design.rmatvec((p[0] * p[1] * self.share)[None]))[0]
        if root is None:
            return means, None
        reach = self.result.critical_value(0.95) * se / (means * (1 - means))
        return means, special.expit(special.logit(means) + [[-1], [1]] * reach)
