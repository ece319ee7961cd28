"""Partial dependence (Friedman, Annals of Statistics 2001), on the scale of probability.

It is the mean prediction for the training rows, with one variable set to each of some values.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.formula.expressions import columns_of
from logitkit.formula.frames import read_codes, read_numbers
from logitkit.formula.levels import match_levels
from logitkit.formula.schema import Variable
from logitkit.inference.effects import Averages, mean_errors
from logitkit.inference.estimates import linear_predictors
from logitkit.inference.numerics import norms
from logitkit.inference.result import Result
from logitkit.metrics.performance import choose_shown_classes, find_largest, weigh_classes
from logitkit.model.counterfactuals import encode_with, repeat_values
from logitkit.model.margins import load_rows_to_predict
from logitkit.model.prepare import CodedRows
from logitkit.model.training_data import TrainingData
from logitkit.model.values import find_variable, label_values, list_levels
from logitkit.partitions.threads import numeric_context

MOST_LEVELS = 12
_POINTS = 30
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 100, 200_000


@dataclass(frozen=True)
class PartialDependence:
    """The mean probability of each class at each of one variable's values."""

    name: str
    values: list[Any]  # numbers, or the labels of the commonest levels
    levels: int | None  # how many the variable has in all; None for a number
    classes: list[str]
    probability: Floats  # classes by values; NaN where some row would have no probability
    limits: Floats | None  # lower and upper at 95%, for two classes
    n_sampled: int | None  # the rows averaged over, if they are a sample


def compute_partial_dependence(
    training: TrainingData, variables: Iterable[str] | None, most: int, data: object
) -> dict[str, PartialDependence]:
    """Compute it for these variables or, by default, for the `most` strongest."""
    if not isinstance(most, int | np.integer) or most < 1:
        raise ValueError(f"most must be a whole number, 1 or more; got {most!r}.")
    coded = load_rows_to_predict(training, "effects on the probability", data)
    rows = _AveragedRows(training.model.result, coded)
    names = rows.find_strongest(most) if variables is None else variables
    return {name: rows.vary(name) for name in names}


class _AveragedRows:
    """The rows to average over: all, or a seeded sample of many, in proportion to their weight."""

    def __init__(self, result: Result, coded: CodedRows) -> None:
        self.result, self.coded = result, coded
        self.weight = totals = coded.outcomes.totals
        width = len(coded.encoder.variables) + coded.features.dense.shape[1]
        most = _MOST_CELLS // (width + len(coded.family.classes))
        most = min(max(most, _FEWEST_ROWS), _MOST_ROWS)
        self.rows, share = np.arange(len(totals)), totals / totals.sum()
        if len(totals) > most:
            self.rows = np.random.default_rng(0).choice(len(totals), most, p=share)
            share = np.full(most, 1 / most)
        offset = coded.outcomes.offset
        self.averages = Averages(result, share, None if offset is None else offset[:, self.rows])
        self.shown = choose_shown_classes(coded.family, weigh_classes(coded.family, coded.outcomes))

    def find_strongest(self, most: int) -> list[str]:
        """The variables whose columns, times their coefficients, vary most among the rows."""
        encoder, schema = self.coded.encoder, self.coded.encoder.schema
        if len(encoder.variables) <= most:
            return list(encoder.variables)
        rows = self.rows[: max(50 * _MOST_CELLS // len(encoder.names), _FEWEST_ROWS)]
        estimates = self.result.estimates
        coef = estimates.coef[: estimates.n_coef].reshape(estimates.predictors, -1).T
        coef = np.where(np.isnan(coef), 0.0, coef)[int(estimates.intercept) :]
        sizes = self.coded.features.take(rows).toarray().std(axis=0) * norms(coef)
        spread = dict.fromkeys(encoder.variables, 0.0)
        for term, coding in zip(encoder.terms, schema.codings, strict=True):
            expressions = (schema.components[index].expression for index in coding.members)
            for name in {name for expression in expressions for name in columns_of(expression)}:
                spread[name] += float(np.square(sizes[term.columns]).sum())
        names = list(spread)
        return [names[j] for j in find_largest(np.array(list(spread.values())), most)]

    def vary(self, name: str) -> PartialDependence:
        variable, family, levels = find_variable(self.coded.encoder, name), self.coded.family, None
        if variable.kind == "factor":
            values = self._choose_levels(variable)
            levels = len(variable.levels) + variable.missing_level
        elif variable.binary:
            values, levels = [0, 1], 2
        else:
            values = self._choose_numbers(name)
        probability, limits = self._average(name, values)
        if levels is not None:
            values = [*map(str, label_values(values))]
        classes = [str(family.classes[k]) for k in self.shown]
        sampled = len(self.rows) if len(self.rows) < len(self.weight) else None
        return PartialDependence(name, values, levels, classes, probability, limits, sampled)

    def _choose_levels(self, variable: Variable) -> list[Any]:
        levels = list_levels(variable)
        if len(levels) <= MOST_LEVELS:
            return levels
        codes, found = read_codes(variable.name, self.coded.frame[variable.name])
        places = np.array([*match_levels(found, variable.levels)[0], len(variable.levels)])[codes]
        weights = np.bincount(places, self.weight).astype(np.float64)
        return [levels[k] for k in find_largest(weights, MOST_LEVELS)]

    def _choose_numbers(self, name: str) -> list[Any]:
        """Observed values, which every transform accepts, over the middle 98% of the rows."""
        x = read_numbers(name, self.coded.frame[name]).astype(np.float64)
        distinct, codes = np.unique(x[known := np.isfinite(x)], return_inverse=True)
        if len(distinct) > _POINTS:
            below = np.cumsum(np.bincount(codes, self.weight[known]))
            # Steps of equal length follow the tails, and steps of equal weight the bulk.
            by_weight = np.searchsorted(below, np.linspace(0.01, 0.99, _POINTS // 3) * below[-1])
            first, last = by_weight[[0, -1]] if np.ptp(by_weight) else (0, -1)
            steps = np.linspace(distinct[first], distinct[last], _POINTS - len(by_weight))
            distinct = distinct[np.union1d(by_weight, np.searchsorted(distinct, steps))]
        return list(distinct.tolist())

    @numeric_context()
    def _average(self, name: str, values: list[Any]) -> tuple[Floats, Floats | None]:
        """The mean probabilities at each value, and their limits.

        Limits are the delta method's on the log odds, so they stay between 0 and 1.
        """
        family, estimates = self.coded.family, self.result.estimates
        # Coding all the copies of the rows at once is much quicker than one value at a time.
        frame = self.coded.frame.iloc[np.tile(self.rows, len(values))].reset_index(drop=True)
        coded = encode_with(self.coded.encoder, frame, name, repeat_values(values, len(self.rows)))
        scorable = coded.scorable.copy()
        places = (np.cumsum(scorable) - 1).reshape(len(values), -1)
        if estimates.collinearities is not None:
            scorable[coded.scorable] = ~estimates.collinearities.broken_by(coded.features)
        means, se = np.full((len(self.shown), len(values)), np.nan), np.full(len(values), np.nan)
        has_limits = family.event is not None and estimates.root is not None
        for j in np.flatnonzero(scorable.reshape(places.shape).all(axis=1)):
            features = coded.features.take(places[j])
            if has_limits:
                means[:, j], gradient = self.averages.probability(features)
                se[j] = mean_errors(estimates, gradient)[0]
            else:
                # Gradients would cost the square of the number of classes.
                eta = linear_predictors(estimates, features, self.averages.offset)
                means[:, j] = family.probabilities(eta)[self.shown] @ self.averages.share
        if not has_limits:
            return means, None
        reach = self.result.critical_value(0.95) * se / (means * (1 - means))
        return means, special.expit(special.logit(means) + [[-1], [1]] * reach)
