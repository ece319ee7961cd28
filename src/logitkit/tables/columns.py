"""The numbers in a table of odds ratios: a column for each fit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.roles import Roles
from logitkit.formula.levels import MISSING_LABEL
from logitkit.formula.schema import Component, Factor
from logitkit.inference.intervals import USUAL_LEVEL
from logitkit.inference.result import Result
from logitkit.model.comparisons import MEAN, TIMES, Comparison, Comparisons, estimate_comparisons
from logitkit.model.estimate import fit_alone
from logitkit.model.odds_ratios import tabulate_ratios
from logitkit.model.pooling import Combined, find_complete_df
from logitkit.model.prepare import CodedRows, read_training_outcomes
from logitkit.model.random_intercepts import describe_spread, profile_if_quick
from logitkit.model.summary import describe_covariance
from logitkit.model.training_data import TrainingData
from logitkit.model.values import read_expression
from logitkit.partitions.threads import numeric_context

NUMBERS = ["n", "events", "odds_ratio", "lower", "upper", "p_value"]
KEYS = ["class", "variable", "level"]
MOST_ROWS = 5000


@dataclass
class Tabulation:
    """Collects the columns of one table, and its notes with the titles that each is about.

    A column has the `NUMBERS` and `is_reference`, by `KEYS`. Its class is "" unless it has several.
    `per` and `at` are as in `Comparisons`. The first fit to choose a number's values sets them.
    """

    per: Mapping[str, float]
    at: dict[str, list[float]]
    labels: Mapping[str, str]
    columns: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def add(self, title: str, imputations: Sequence[TrainingData]) -> None:
        """Add one fit, or the pooled fits to several imputed tables."""
        self._note(title, _describe_rows(imputations))
        self.columns[title] = self._tabulate(title, imputations)
        if (first := imputations[0]).model.roles.random is not None and len(imputations) == 1:
            profile_if_quick(first, None)
            self._note(title, [f"Random intercept: {describe_spread(first.model.result)}."])

    def add_crude(self, title: str, imputations: Sequence[TrainingData]) -> None:
        """Add each variable's own fit to the same rows."""
        self._note(title, [*_describe_rows(imputations), "Each variable is fitted alone."])
        by_variable = zip(*map(fit_alone, imputations), strict=True)
        if pieces := [self._tabulate(title, alone) for alone in by_variable]:
            self.columns[title] = pd.concat(pieces)

    def label(self, name: str) -> str:
        """What to call a variable, or an interaction of some."""
        return self.labels.get(name) or TIMES.join(self.labels.get(p, p) for p in name.split(TIMES))

    def _note(self, title: str, texts: Iterator[str] | list[str]) -> None:
        for text in texts:
            self.notes[text] = [*dict.fromkeys([*self.notes.get(text, []), title])]

    @numeric_context()
    def _tabulate(self, title: str, imputations: Sequence[TrainingData]) -> pd.DataFrame:
        listings = [Comparisons(training, self.per, self.at) for training in imputations]
        each, result = [own.list_all() for own in listings], imputations[0].model.result
        keys = [(own.variable, own.level) for own in each[0]]
        if (size := len(keys) * result.estimates.predictors) > MOST_ROWS:
            raise ValueError(f"The table would have {size:,} rows; the limit is {MOST_ROWS:,}.")
        if any([(own.variable, own.level) for own in other] != keys for other in each):
            raise NotValid(
                "No table: some of the pooled fits have their training rows and some do not."
            )
        figures = _estimate(imputations, each)
        counts = np.mean([*map(_count, imputations, each)], axis=0)
        self._note(title, _describe_method(imputations, self.label))
        self._note(title, _describe_ratios(listings[0], each[0], figures, self.label))
        family, events = result.family, np.full(figures.shape[:2], np.nan)
        # An ordinal model's one set of odds ratios is about no single class.
        if family.event is not None or len(figures) > 1:
            events = counts.T[[family.classes.index(label) for label in family.predictors]]
        classes = [f"{label} vs {family.engine_classes[0]}" for label in family.predictors]
        rows = [(label, *key) for label in (classes if len(figures) > 1 else [""]) for key in keys]
        table = tabulate_ratios(figures, pd.MultiIndex.from_tuples(rows, names=KEYS), True)
        is_reference = np.tile([own.contrast is None for own in each[0]], len(figures))
        sizes = np.tile(counts.sum(axis=1), len(figures))
        return table.assign(n=sizes, events=events.ravel(), is_reference=is_reference)


def _estimate(imputations: Sequence[TrainingData], each: list[list[Comparison]]) -> Floats:
    """The figures of `estimate_comparisons`, pooled if there are several fits."""
    if len(imputations) == 1:
        (training,) = imputations
        if training.has_rows:
            inference = training.coefficients(None)
            # This profiles a Firth fit's coefficients. One that defeats it keeps Wald's numbers.
            with suppress(NotValid):
                inference.limits(USUAL_LEVEL, None), inference.p_values()
        return estimate_comparisons(training, each[0], None if training.has_rows else "wald")
    figures = np.array([*map(partial(estimate_comparisons, method="wald"), imputations, each)])
    df = find_complete_df([own.model.result for own in imputations])
    pooled = Combined.of(figures[..., 0], figures[..., 1], df)
    return np.stack([*pooled[:2], *pooled.find_limits(USUAL_LEVEL), pooled.p_value], axis=-1)


def _count(training: TrainingData, comparisons: Sequence[Comparison]) -> Floats:
    """The observations of each class in the rows that each comparison describes, or NaN."""
    counts = np.full((len(comparisons), len(training.model.result.family.classes)), np.nan)
    counted = {k: own.counted for k, own in enumerate(comparisons) if own.counted}
    if counted and training.has_rows and training.has_variables:
        sizes = {own: _count_codes(own) for own, _ in counted.values()}
        totals = training.partitions.total(partial(_count_levels, training.model.roles, sizes))
        firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
        counts[list(counted)] = totals[[firsts[own] + code for own, code in counted.values()]]
    return counts


def _count_codes(component: Component) -> int:
    if isinstance(component, Factor):
        return component.width(False)
    return 2 if component.woe is None else component.woe.size


def _count_levels(roles: Roles, sizes: dict[Component, int], rows: CodedRows) -> Floats:
    """The observations by class, in a row for each code of each component in turn."""
    outcomes, classes = (
        read_training_outcomes(rows.frame, rows.family, roles),
        len(rows.family.classes),
    )
    (row, labels, _), counts = outcomes.cases, []
    for component, size in sizes.items():
        values, is_observed = read_expression(component.expression, rows)
        if isinstance(component, Factor):
            codes, is_observed = values.compute(component), np.ones(len(outcomes), dtype=bool)
        elif component.woe is not None:
            codes, is_observed = values.locate(component), np.ones(len(outcomes), dtype=bool)
        elif rows.encoder.is_indicator(component):
            codes = values.evaluate(component.expression) == 1
            is_observed |= component.expression[0] == "missing"
        else:
            codes = np.zeros(len(outcomes), np.intp)
        weight = outcomes.case_copies * is_observed[row]
        counts.append(np.bincount(codes[row] * classes + labels, weight, size * classes))
    return np.concatenate(counts, dtype=np.float64).reshape(-1, classes)


def _count_events(roles: Roles, rows: CodedRows) -> float:
    outcomes = read_training_outcomes(rows.frame, rows.family, roles)
    return float(np.sum(outcomes.case_copies * (outcomes.cases.labels == rows.family.event)))


def _describe_rows(imputations: Sequence[TrainingData]) -> Iterator[str]:
    model = imputations[0].model
    result, roles = model.result, model.roles
    response = result.family.describe() if roles.trials is None else f"events out of {roles.trials}"
    size = (
        f"{result.nobs:,.10g} observations" if roles.trials is None else f"{result.n_rows:,} rows"
    )
    if result.family.event is not None and all(own.has_rows for own in imputations):
        events = np.mean(
            [own.partitions.total(partial(_count_events, roles)) for own in imputations]
        )
        size += f" with {round(events, 1):,.10g} events"
    dropped = f", after {model.dropped.missing:,} rows with gaps were dropped" * bool(
        model.dropped.missing
    )
    yield f"Outcome {roles.response} ({response}), in {size}{dropped}."
    if roles.subset is not None:
        yield f"Subset: {roles.subset}."
    if roles.offset:
        yield f"Offset: {', '.join(roles.offset)}."
    if roles.strata is not None:
        yield f"Odds ratios compare rows of the same {roles.strata}."
    if roles.random is not None:
        yield f"Odds ratios compare rows of the same {roles.random}, which has a random intercept."
    if result.family.extras_kind == "threshold":
        yield "An odds ratio above 1 favours higher classes."
    if len(imputations) > 1:
        yield f"Pooled over {len(imputations)} imputations by Rubin's rules; counts are means."


def _describe_method(
    imputations: Sequence[TrainingData], label: Callable[[str], str]
) -> Iterator[str]:
    first = imputations[0]
    result: Result = first.model.result
    if result.no_errors is not None:
        why = f"a penalised fit ({result.penalty})" if result.method == "penalized" else "this fit"
        yield f"There are no intervals or p-values for {why}." + " It did not converge." * (
            not result.converged
        )
    elif result.is_robust:
        weights = " Estimates are weighted, and counts are not."
        weights *= result.sampling and first.model.roles.weights is not None
        yield f"Errors are {describe_covariance(result)}.{weights}"
    if first.model.encoder.schema.woe_terms and result.no_errors is None:
        yield "Bins that were learned from the outcome have no intervals or p-values."
    if any(own.model.result.method == "firth" for own in imputations):
        limits = "profile limits" if len(imputations) == 1 else "Wald's limits"
        limits += " where those were saved" * (len(imputations) == 1 and not first.has_rows)
        names = ", ".join(map(label, first.model.encoder.variables))
        yield f"The ratios of {names} are Firth's, with {limits}."


def _describe_ratios(
    listing: Comparisons, listed: list[Comparison], figures: Floats, label: Callable[[str], str]
) -> Iterator[str]:
    """Notes on the ratios that cannot be read at face value."""

    def join(flags: Iterable[object]) -> str:
        chosen = (own.variable for own in compress(listed, flags))
        return ", ".join(map(label, dict.fromkeys(chosen)))

    if names := ", ".join(map(label, listing.averaged)):
        yield f"The ratios of {names} are geometric means over the rows, since these interact."
    for name, where in dict.fromkeys((own.variable, own.where) for own in listed if own.where):
        yield f"A ratio of {label(name)} holds only at {where}, since it interacts."
    if names := join(own.against == MEAN and own.level == MISSING_LABEL for own in listed):
        yield f"Rows that lack {names} are compared with rows at its mean."
    if names := join(map(any, np.isinf(figures[..., 0].T))):
        yield f"The data are separated, so a ratio of {names} is infinite or zero."
    if names := join(map(any, np.isnan(figures[..., 0].T))):
        yield f"A ratio of {names} is not estimable: the data cannot tell it from other effects."
    if listing.left_out:
        needs = "" if listing.training.has_rows else " without the training rows"
        yield f"Also adjusted for {', '.join(listing.left_out)}, which cannot be shown{needs}."
