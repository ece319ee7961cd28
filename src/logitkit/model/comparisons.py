"""The odds ratios that a paper's table or a forest plot lists, variable by variable.

A level is compared with the reference level, and a number with another of its values. Where a
variable interacts, its log odds ratio is the mean over the training rows, and the interaction's own
coefficients follow. What would take rows that the fit cannot reach is given as its coefficient.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula.encoder import EncodedTerm
from logitkit.formula.expressions import Expression, columns_of, plain_column
from logitkit.formula.schema import MISSING_LABEL, Component, Factor, Numeric
from logitkit.inference.intervals import USUAL_LEVEL, tabulate
from logitkit.model.counterfactuals import Counterfactuals, VariableTerms
from logitkit.model.odds_ratios import FIGURES, estimate_contrast, tabulate_ratios
from logitkit.model.training_data import TrainingData
from logitkit.model.values import find_quantiles, label_values, list_levels
from logitkit.partitions.threads import numeric_context

_TIMES = " \N{MULTIPLICATION SIGN} "
_SHARES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
# Averaging a variable's levels over the rows of an interaction may code this many rows in all.
_MOST_CODED_ROWS = 5e7


class Comparison(NamedTuple):
    """One odds ratio. `contrast` maps coded columns to weights, and is None for a reference."""

    variable: str
    level: str
    against: str  # the reference's label; "" if `level` says it all
    contrast: Mapping[int, float] | None
    # The component and its code in the rows that this describes; a number's code is 0.
    counted: tuple[Component, int] | None = None
    is_curve: bool = False

    @property
    def leads(self) -> bool:
        """Whether it is a reference that comes first. A curve's stays among its values."""
        return self.contrast is None and not self.is_curve

    @property
    def label(self) -> str:
        if self.contrast is None:
            return f"{self.level} (reference)"
        return f"{self.level} vs {self.against}" if self.against else self.level


def format_values(values: Sequence[float]) -> list[str]:
    """Numbers in as few digits as tell them apart, but at least three and all the whole ones."""

    def spell(value: float, digits: int) -> str:
        whole = len(f"{abs(value):.0f}")
        return f"{value:z.{max(digits, whole if whole < 16 else 0)}g}"

    spellings = ([spell(value, digits) for value in values] for digits in range(3, 18))
    return next(texts for texts in spellings if len(set(texts)) == len(set(values)))


@dataclass
class Comparisons:
    """Lists the comparisons of one fit. `training` has rows unless they cannot be had.

    With `per`, a linear number changes by one unit or as that says, and any other number takes its
    values in `at`, the first being the reference. Those that `at` lacks are added to it, as the
    quartiles. Without `per`, a number changes by its interquartile range, and a curve gets four
    percentiles against its median.
    """

    training: TrainingData
    per: Mapping[str, float] | None = None
    at: dict[str, list[float]] = field(default_factory=dict)
    averaged: list[str] = field(default_factory=list)  # the variables averaged over interactions
    left_out: list[str] = field(default_factory=list)  # the terms that no ratio describes

    def __post_init__(self) -> None:
        self._encoder = self.training.model.encoder

    def list_all(self) -> list[Comparison]:
        found, compared = [], dict[str, bool]()
        for term in self._encoder.terms:
            name, *others = term.variables or [""]
            is_main = len(term.components) == 1 and not others and self._is_spread(name)
            if is_main and name not in compared:
                found += (own := list(self._compare_values(name)))
                compared[name] = bool(own)
            if not (is_main and compared[name]):
                found += self._list_coefficients(term)
        # A gap's flag comes after all other terms, but belongs with its variable.
        order = {name: k for k, name in enumerate(dict.fromkeys(own.variable for own in found))}
        return sorted(found, key=lambda own: (order[own.variable], not own.leads))

    @cached_property
    def _quantiles(self) -> dict[Expression, Floats]:
        """The `_SHARES` of each number, or none without the rows."""
        if not (self.training.has_rows and self.training.has_variables):
            return {}
        numbers = [own for own in self._encoder.schema.components if self._is_measurement(own)]
        variables = {
            ("column", name): None for own in numbers for name in columns_of(own.expression)
        }
        wanted = [own for own in variables if self._encoder.variables[own[1]].kind == "number"]
        if self.per is None:
            wanted = [*dict.fromkeys(wanted + [own.expression for own in numbers])]
        else:
            wanted = [
                own for own in wanted if not self._is_linear(own[1]) and own[1] not in self.at
            ]
        return dict(zip(wanted, find_quantiles(self.training, wanted, _SHARES), strict=True))

    def _is_measurement(self, component: Component) -> bool:
        """Whether a component is a number that takes values other than 0 and 1."""
        return isinstance(component, Numeric) and not self._encoder.is_indicator(component)

    def _find_components(self, name: str) -> list[Component]:
        terms = (self._encoder.terms[k] for k in self._encoder.terms_by_variable[name])
        found = (own for term in terms for own in term.components)
        return [own for own in dict.fromkeys(found) if name in columns_of(own.expression)]

    def _is_linear(self, name: str) -> bool:
        first, *others = self._find_components(name)
        return not others and isinstance(first, Numeric) and first.is_affine

    def _is_spread(self, name: str) -> bool:
        """Whether a variable's effect lies in coefficients that cannot each be read alone.

        A step, such as `I(age > 60)`, and a function of two variables can be, and are left so.
        """
        if not name:
            return False
        components, variable = self._find_components(name), self._encoder.variables[name]
        is_plain = [
            plain_column(c.expression) and getattr(c, "basis", None) is None for c in components
        ]
        if len(self._encoder.terms_by_variable[name]) == 1 and all(is_plain):
            return name in self.at
        if variable.kind == "factor":
            return all(is_plain) and all(isinstance(own, Factor) for own in components)
        is_alone = all(columns_of(own.expression) == [name] for own in components)
        return is_alone and self._encoder.schema.is_differentiable(name)

    def _compare_values(self, name: str) -> Iterator[Comparison]:
        """A variable's ratios through all its terms; none if that takes rows that are not here."""
        variable, terms = self._encoder.variables[name], VariableTerms(self._encoder, name)
        component = self._find_components(name)[0]
        if levels := list_levels(variable):
            reference, labels = variable.reference if variable.levels else 0, label_values(levels)
            choice = _Choice(levels, reference, [*map(str, labels)], str(reference))
        elif (numbers := self._choose_numbers(name)) is None:
            return
        else:
            choice = numbers
        rows = self._load_rows(name, len(choice.values)) if terms.others else None
        if terms.others and rows is None:
            return
        self.averaged += [name] * bool(terms.others)
        contrasts = terms.compare(choice.values, choice.reference, rows)
        for code, (value, label) in enumerate(zip(choice.values, choice.labels, strict=True)):
            counted = (component, code) if levels or not choice.against else None
            counted = None if self._is_measurement(component) and levels else counted
            contrast = None if value == choice.reference else contrasts[code]
            yield Comparison(name, label, choice.against, contrast, counted, choice.is_curve)

    def _load_rows(self, name: str, values: int) -> Counterfactuals | None:
        model = self.training.model
        if not self.training.has_rows or values * model.result.n_rows > _MOST_CODED_ROWS:
            return None
        if not self.training.partitions.in_memory:
            return None
        coded, variable = self.training.rows, model.encoder.variables[name]
        return Counterfactuals(model.result, coded, variable, np.arange(len(coded.frame)))

    def _choose_numbers(self, name: str) -> "_Choice | None":
        expression = ("column", name)
        if name not in self.at and self._is_linear(name):
            change, label = self._find_change(name, expression)
            return _Choice([change], 0.0, [label], "")
        if name not in self.at and expression not in self._quantiles:
            return None
        if self.per is not None:
            if name not in self.at:
                self.at[name] = _spread_out(self._quantiles[expression], [2, 3, 4])
            labels = format_values(values := self.at[name])
            return _Choice(values, values[0], labels, labels[0])
        quantiles = self._quantiles[expression]
        if sum(own.width(False) for own in self._find_components(name)) == 1:
            low, high, label = _describe_range(quantiles)
            return _Choice([high], low, [label], "")
        values, median = _spread_out(quantiles, [1, 2, 3, 4, 5]), float(quantiles[3])
        labels = format_values(values)
        return _Choice(values, median, labels, labels[values.index(median)], is_curve=True)

    def _find_change(self, name: str, expression: Expression) -> tuple[float, str]:
        """The change in a number that enters as a straight line, and its label."""
        if self.per is None and expression in self._quantiles:
            low, high, label = _describe_range(self._quantiles[expression])
            return high - low, label
        change = (self.per or {}).get(name, 1)
        return change, f"per {change:,.15g}"

    def _list_coefficients(self, term: EncodedTerm) -> Iterator[Comparison]:
        first, *others = term.components
        name = _name(first)
        if term.is_curve:
            # An interaction's columns of a spline go into the mean ratios of its variables.
            self.left_out += [term.name] * (not others)
        elif others:
            yield from self._list_products(term)
        elif isinstance(first, Factor):
            yield from _list_factor(term, first)
        elif first.expression[0] == "missing":
            contrast = {term.columns[0]: 1.0}
            yield Comparison(first.expression[1], MISSING_LABEL, "the mean", contrast, (first, 1))
        elif self._is_measurement(first):
            change, label = self._find_change(name, first.expression)
            yield Comparison(name, label, "", {term.columns[0]: change}, (first, 0))
        else:
            no, yes = ("0", "1") if plain_column(first.expression) else ("False", "True")
            yield Comparison(name, no, no, None, (first, 0))
            yield Comparison(name, yes, no, {term.columns[0]: 1.0}, (first, 1))

    def _list_products(self, term: EncodedTerm) -> Iterator[Comparison]:
        """An interaction's coefficients, each for the usual change in every number of it."""
        changes = {
            own: self._find_change(_name(own), own.expression)
            for own in term.components
            if self._is_measurement(own)
        }
        size, columns = prod(change for change, _ in changes.values()), iter(term.columns)
        name = _TIMES.join(map(_name, term.components))
        for block in term.blocks:
            parts = [
                [changes[own][1]] if own in changes else _label_columns(own, drops)
                for own, drops in reversed(block)
            ]
            for labels in product(*parts):
                yield Comparison(name, _TIMES.join(labels[::-1]), "", {next(columns): size})


class _Choice(NamedTuple):
    """The values of a variable to compare with a reference, and the labels of both."""

    values: list[Any]
    reference: Any
    labels: list[str]
    against: str
    is_curve: bool = False


def _name(component: Component) -> str:
    """A component's name for a reader, without the formula's `C()` of a column or its `I()`."""
    is_wrapped = component.name.startswith("I(") and component.name.count("(") == 1
    return plain_column(component.expression) or (
        component.name[2:-1] if is_wrapped else component.name
    )


def _spread_out(quantiles: Floats, positions: list[int]) -> list[float]:
    """The distinct quantiles at these positions, or all of them if those are mostly tied."""
    values = np.unique(quantiles[positions])
    return list((values if len(values) > 2 else np.unique(quantiles)).tolist())


def _describe_range(quantiles: Floats) -> tuple[float, float, str]:
    """The quartiles or, if they are equal, the extremes, with a label."""
    kind, ends = (
        ("IQR", quantiles[[2, 4]]) if quantiles[2] < quantiles[4] else ("range", quantiles[[0, -1]])
    )
    low, high = ends.tolist()
    return low, high, "{}, {} to {}".format(kind, *format_values([low, high]))


def _label_columns(component: Component, drops: bool) -> list[str]:
    if isinstance(component, Numeric):
        return ["1"]
    labels = (label[len(component.name) + 1 : -1] for label in component.labels(drops))
    is_treatment = drops and component.contrast == "treatment"
    return [label.removeprefix("T." * is_treatment) for label in labels]


def _list_factor(term: EncodedTerm, factor: Factor) -> Iterator[Comparison]:
    """Each level against the reference, under any contrasts."""
    labels, base = _label_columns(factor, drops=False), factor.base
    is_reduced = len(term.columns) < len(labels)
    matrix = factor.contrast_matrix() if is_reduced and factor.contrast != "treatment" else None
    for code, label in enumerate(labels):
        contrast: dict[int, float] | None = None
        if code != base and matrix is not None:
            weights = zip(term.columns, (matrix[code] - matrix[base]).tolist(), strict=True)
            contrast = {column: weight for column, weight in weights if weight}
        elif code != base and is_reduced:
            contrast = {term.columns[code - (code > base)]: 1.0}
        elif code != base:
            contrast = {term.columns[code]: 1.0, term.columns[base]: -1.0}
        yield Comparison(_name(factor), label, labels[base], contrast, (factor, code))


@numeric_context()
def estimate_comparisons(
    training: TrainingData, comparisons: Sequence[Comparison], method: str | None
) -> Floats:
    """The `FIGURES` in log odds, as predictors by comparisons by figures.

    A ratio that is one coefficient's has the limits and p-value that the summary gives it.
    """
    inference, result = training.coefficients(None), training.model.result
    estimates = result.estimates
    flat = np.full((estimates.size, len(FIGURES)), np.nan)
    flat[:, 0] = estimates.coef
    if result.no_errors is None:
        p_values, limits, _ = tabulate(result)
        flat[:, 1:] = np.column_stack([estimates.se, limits, p_values])
    listed = flat[: estimates.n_coef].reshape(
        estimates.predictors, len(estimates.terms), len(FIGURES)
    )
    figures = np.full((estimates.predictors, len(comparisons), len(FIGURES)), np.nan)
    for k, own in enumerate(comparisons):
        if own.contrast is None:
            figures[:, k, 0] = 0.0
        elif len(own.contrast) == 1:
            ((column, size),) = own.contrast.items()
            order = [0, 1, 2, 3, 4] if size > 0 else [0, 1, 3, 2, 4]
            figures[:, k] = listed[:, column + estimates.intercept, order] * [
                size,
                abs(size),
                size,
                size,
                1,
            ]
        else:
            figures[:, k] = estimate_contrast(inference, own.contrast, USUAL_LEVEL, method)
    return figures


def tabulate_forest(training: TrainingData, data: object) -> pd.DataFrame:
    """Build the table of `Fit.forest_table`."""
    training = training if data is None else training.get(data)
    training.profile_for_display(None)
    result, listing = training.model.result, Comparisons(training)
    comparisons = [own for own in listing.list_all() if own.contrast is not None or own.is_curve]
    figures = estimate_comparisons(training, comparisons, "wald")
    keys = [(k, own.variable, own.label) for k in result.family.predictors for own in comparisons]
    index = pd.MultiIndex.from_tuples(keys, names=["class", "variable", "comparison"])
    table = tabulate_ratios(figures, index, result.no_errors is None)
    table["is_curve"] = np.tile([own.is_curve for own in comparisons], len(figures)).astype(bool)
    table["coef"] = figures[..., 0].ravel()
    if result.no_errors is None:
        table["se"] = figures[..., 1].ravel()
    table.attrs |= {"averaged": listing.averaged, "left_out": listing.left_out}
    return table.droplevel("class") if len(figures) == 1 else table
