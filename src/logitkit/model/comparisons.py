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
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula.components import ComponentValues
from logitkit.formula.encoder import EncodedTerm
from logitkit.formula.expressions import Expression, columns_of, nodes, plain_column
from logitkit.formula.levels import MISSING_LABEL
from logitkit.formula.schema import Component, Factor, Numeric
from logitkit.inference.intervals import USUAL_LEVEL, tabulate
from logitkit.model.counterfactuals import VariableTerms
from logitkit.model.odds_ratios import FIGURES, estimate_contrast, tabulate_ratios
from logitkit.model.training_data import TrainingData
from logitkit.model.values import find_quantiles, label_values, list_levels
from logitkit.partitions.threads import numeric_context

TIMES = " \N{MULTIPLICATION SIGN} "
MEAN = "the mean"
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
    where: str = ""  # the values of other terms at which alone it holds

    @property
    def leads(self) -> bool:
        """Whether it is a reference that comes first. A curve's stays among its values."""
        return self.contrast is None and not self.is_curve

    @property
    def label(self) -> str:
        if self.contrast is None:
            return f"{self.level} (reference)"
        change = f"{self.level} vs {self.against}" if self.against else self.level
        return f"{change}, at {self.where}" if self.where else change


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
        # For a number with gaps: its reference's label, and the contrast from there to its fill.
        self._to_fill: dict[str, tuple[str, Mapping[int, float]]] = {}

    def list_all(self) -> list[Comparison]:
        found, compared = [], dict[str, bool]()
        for term in self._encoder.terms:
            is_main = len(term.components) == len(term.variables) == 1
            for name in term.variables:
                if name not in compared and self._is_spread(name):
                    found += (own := list(self._compare_values(name)))
                    compared[name] = bool(own)
            is_covered = all(map(compared.get, term.variables))
            if term.is_curve:
                # A spline's columns go into the ratios of its variables, or have none.
                self.left_out += [term.name] * (not is_covered)
            elif not (is_main and is_covered):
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
        is_number = isinstance(component, Numeric) and component.woe is None
        return is_number and not self._encoder.is_indicator(cast(Numeric, component))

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
        components, variable = self._find_components(name), self._encoder.variables[name]
        is_plain = [
            plain_column(c.expression) and getattr(c, "basis", None) is None for c in components
        ]
        first, *others = (self._encoder.terms[k] for k in self._encoder.terms_by_variable[name])
        if any(isinstance(own, Numeric) and own.woe for own in components):
            return False
        if not others and len(first.components) == 1 and all(is_plain):
            return name in self.at
        if variable.kind == "factor":
            return all(is_plain) and all(isinstance(own, Factor) for own in components)
        is_alone = all(columns_of(own.expression) == [name] for own in components)
        return is_alone and self._encoder.schema.is_differentiable(name)

    def _compare_values(self, name: str) -> Iterator[Comparison]:
        """A variable's ratios through all its terms; none if that takes rows that are not here."""
        variable, terms = self._encoder.variables[name], VariableTerms(self._encoder, name)
        component, result = self._find_components(name)[0], self.training.model.result
        if levels := list_levels(variable):
            reference, labels = variable.reference if variable.levels else 0, label_values(levels)
            choice = _Choice(levels, reference, [*map(str, labels)], str(reference))
        elif (numbers := self._choose_numbers(name)) is None:
            return
        else:
            choice = numbers
        values = [*choice.values, *[variable.fill] * (variable.fill is not None)]
        if not terms.others:
            contrasts = terms.compare(values, choice.reference, None)
        elif self.training.has_rows and len(values) * result.n_rows <= _MOST_CODED_ROWS:
            partitions = self.training.partitions
            contrasts = terms.compare_over(values, choice.reference, result, partitions)
            self.averaged.append(name)
        else:
            return
        if variable.fill is not None and choice.against:
            self._to_fill[name] = choice.against, contrasts[-1]
        for code, (value, label) in enumerate(zip(choice.values, choice.labels, strict=True)):
            counted = (component, code) if levels or not choice.against else None
            counted = None if self._is_measurement(component) and levels else counted
            contrast = None if value == choice.reference else contrasts[code]
            yield Comparison(name, label, choice.against, contrast, counted, choice.is_curve)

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
            values = self.at[name]
            labels = [*map(_keep_if_short, values, format_values(values))]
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
        if others:
            return self._list_products(term)
        partners = (
            own
            for other in self._encoder.terms
            if first in other.components
            for own in other.components
            if own != first
        )
        where = ", ".join(dict.fromkeys(map(_describe_zero, partners)))
        return (own._replace(where=where) for own in self._list_main_effect(term))

    def _list_main_effect(self, term: EncodedTerm) -> Iterator[Comparison]:
        (own,), column = term.components, term.columns[0]
        if isinstance(own, Factor):
            yield from _list_factor(term, own)
        elif own.woe is not None:
            labels = own.woe.label_bins(self._encoder.variables[own.expression[1]].binary)
            values = own.woe.values.tolist()
            base = int(np.add(own.woe.non_events, own.woe.events).argmax())
            for code, label in enumerate(labels):
                contrast = None if code == base else {column: values[code] - values[base]}
                yield Comparison(own.expression[1], label, labels[base], contrast, (own, code))
        elif own.expression[0] == "missing":
            against, rest = self._to_fill.get(name := own.expression[1], (MEAN, {}))
            yield Comparison(name, MISSING_LABEL, against, {**rest, column: 1.0}, (own, 1))
        elif self._is_measurement(own):
            name, change, label = self._find_step(own)
            yield Comparison(name, label, "", {column: change}, (own, 0))
        else:
            name, (no, yes) = _name(own), _label_indicator(own)
            if plain_column(own.expression) and (fill := self._encoder.variables[name].fill):
                self._to_fill[name] = no, {column: fill}
            yield Comparison(name, no, no, None, (own, 0))
            yield Comparison(name, yes, no, {column: 1.0}, (own, 1))

    def _find_step(self, number: Component) -> tuple[str, float, str]:
        """A number's name, usual change and label. One that only rescales a column speaks as it."""
        name, *others = columns_of(number.expression)
        if others or not self._is_linear(name):
            return _name(number), *self._find_change(_name(number), number.expression)
        change, label = self._find_change(name, ("column", name))
        ends = ComponentValues(2, self._encoder.variables, {name: pd.Series([0.0, change])})
        return name, float(np.diff(ends.evaluate(number.expression))[0]), label

    def _list_products(self, term: EncodedTerm) -> Iterator[Comparison]:
        """An interaction's coefficients, each for the usual change in every number of it."""
        steps = {own: self._find_step(own) for own in term.components if self._is_measurement(own)}
        size, columns = prod(change for _, change, _ in steps.values()), iter(term.columns)
        name = TIMES.join(steps[own][0] if own in steps else _name(own) for own in term.components)
        for block in term.blocks:
            parts = [
                [steps[own][2]] if own in steps else _label_columns(own, drops)
                for own, drops in reversed(block)
            ]
            for labels in product(*parts):
                yield Comparison(name, TIMES.join(labels[::-1]), "", {next(columns): size})


class _Choice(NamedTuple):
    """The values of a variable to compare with a reference, and the labels of both."""

    values: list[Any]
    reference: Any
    labels: list[str]
    against: str
    is_curve: bool = False


def _name(component: Component) -> str:
    """A component's name for a reader, without the formula's `C()` of a column or its `I()`."""
    if isinstance(component, Factor) and component.names:
        # A sum of comparisons, whose first holds the number that is cut.
        cut = next(node[1] for node in nodes(component.expression) if node[0] == ">=")
        return plain_column(cut) or component.name
    is_wrapped = component.name.startswith("I(") and component.name.count("(") == 1
    return plain_column(component.expression) or (
        component.name[2:-1] if is_wrapped else component.name
    )


def _describe_zero(component: Component) -> str:
    """Where all of a component's columns are zero."""
    if isinstance(component, Factor) and component.contrast == "treatment":
        return f"{_name(component)} = {_label_columns(component, drops=False)[component.base]}"
    return f"{component.name} = 0"


def _keep_if_short(value: float, rounded: str) -> str:
    """A value in full if it has so few digits that someone may have typed it."""
    return f"{value:z.15g}" if float(f"{value:.6g}") == value else rounded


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


def _label_indicator(component: Component) -> list[str]:
    return ["0", "1"] if plain_column(component.expression) else ["False", "True"]


def _label_columns(component: Component, drops: bool) -> list[str]:
    if isinstance(component, Numeric):
        return ["per 1 of evidence"] if component.woe else _label_indicator(component)[1:]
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
    if estimates.collinearities is not None:
        # Such a coefficient has taken up the effect of an aliased column.
        listed[:, estimates.collinearities.columns + estimates.intercept] = np.nan
    for k, own in enumerate(comparisons):
        if own.contrast is None:
            figures[:, k, 0] = 0.0
        elif len(own.contrast) == 1:
            ((column, size),) = own.contrast.items()
            order = [0, 1, 2, 3, 4] if size > 0 else [0, 1, 3, 2, 4]
            factors = size, abs(size), size, size, 1
            figures[:, k] = listed[:, column + estimates.intercept, order] * factors
        else:
            figures[:, k] = estimate_contrast(inference, own.contrast, USUAL_LEVEL, method)
        if own.counted and isinstance(term := own.counted[0], Numeric) and term.woe:
            # The one coefficient's error says nothing of how well one bin's evidence is known.
            figures[:, k, 1:] = np.nan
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
