"""The curves and the confusion matrix of a model's predictions, as plots and reports show them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import NotValid
from logitkit.families.base import Choices, Family
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.checks import check_numbers
from logitkit.inference.numerics import runs
from logitkit.metrics.calibration import Scores, SmoothCalibration, smooth_calibration
from logitkit.metrics.confusion import Confusion
from logitkit.metrics.curves import Ranking, rank_classes
from logitkit.metrics.evaluation import Evaluation, Forecasts, evaluate
from logitkit.metrics.score_counts import ScoreCounts
from logitkit.partitions import Partitions
from logitkit.partitions.threads import numeric_context

MOST_CURVES = 8
# Exact log odds against the rest cost the square of the number of classes.
FEW_CLASSES = 12


@dataclass(frozen=True)
class Performance:
    """A model's predictions for some labelled rows. Each figure is computed when first read."""

    family: Family
    forecasts: Partitions[Forecasts]
    skipped: int = 0  # rows with no prediction or no outcome
    no_interval: str | None = None  # why the AUC has none
    # For rows that may be new: gives the count and mean log loss of the training rows.
    training_loss: Callable[[], tuple[int, float]] | None = None

    @cached_property
    def totals(self) -> ClassTotals:
        return self.forecasts.fold(partial(ClassTotals.of, self.family), ClassTotals.plus)

    @property
    def in_sample(self) -> bool:
        """Whether these are the training rows, known by their count and loss in any order."""
        if self.training_loss is None:
            return True
        rows, loss = self.training_loss()
        return self.totals.rows == rows and math.isclose(self.log_loss, loss)

    @cached_property
    def shown(self) -> list[int]:
        """The positions of the classes that get a curve."""
        return choose_shown_classes(self.family, self.totals.weights)

    @cached_property
    def rankings(self) -> dict[int, Ranking]:
        """The curves of each class shown, against the rest."""
        count = partial(_count_scores, self.family, self.shown)
        found = rank_classes(self.forecasts.zip(self._cases).map(count))
        return dict(zip(self.shown, found, strict=True))

    def require_curves(self, what: str) -> dict[int, Ranking]:
        """The `rankings` of the classes that some rows have and some do not."""
        found = {k: ranking for k, ranking in self.rankings.items() if ranking.has_both}
        if not found:
            raise NotValid(f"No {what}: these rows all have the same outcome.")
        return found

    @cached_property
    def calibration(self) -> dict[int, SmoothCalibration]:
        """The smooth calibration curve of each class shown whose rows can support one."""
        is_independent = self.family.has_independent_rows and self.no_interval is None
        pairs, curves = self.forecasts.zip(self._cases), {}
        for k in (k for k, ranking in self.rankings.items() if ranking.has_both):
            select = partial(_select_scores, self.family, self.shown, k)
            scores, _ = pairs.map(select).persist(lambda _: None)
            curves[k] = smooth_calibration(scores, is_independent)
        return {k: curve for k, curve in curves.items() if curve is not None}

    def net_benefit(self, thresholds: ArrayLike | None = None) -> pd.DataFrame:
        """The decision curve of each class shown (Vickers and Elkin, Medical Decision Making 2006).

        It is the true positives per row, less the false ones times the threshold's odds, if the
        rows at or above the threshold are treated (`model`) and if `all` are. The thresholds are by
        default the hundredths, or finer steps if every probability is small.
        """
        self.family.require("decision curve")
        if thresholds is None:
            top = max(ranking.threshold[1] for ranking in self.rankings.values())
            thresholds = np.arange(1, 100) / 10 ** (2 - math.ceil(math.log10(max(top, 1e-12))))
        cuts = np.unique(check_numbers(thresholds, "thresholds", (np.size(thresholds),)))
        if not (len(cuts) and 0 <= cuts[0] <= cuts[-1] < 1):
            raise ValueError("thresholds must be probabilities, from 0 and below 1.")
        flagged = self._cases.total(partial(_count_flagged, self.shown, cuts))
        hits, alarms = flagged.swapaxes(0, 1) / self.totals.weights.sum()
        odds = cuts / (1 - cuts)
        columns = {
            "model": hits[:, 1:] - odds * alarms[:, 1:],
            "all": hits[:, :1] - odds * alarms[:, :1],
        }
        labels = [self.family.classes[k] for k in self.shown]
        index = pd.MultiIndex.from_product([labels, cuts], names=["class", "threshold"])
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
        return table if self.family.event is None else table.droplevel("class")

    @property
    def confusion(self) -> Confusion:
        return self._confusion_and_loss[0]

    @property
    def confusion_labels(self) -> list[str]:
        """The name of each row of the confusion matrix. The rarest of many classes are pooled."""
        names = [str(self.family.classes[k]) for k in self._unpooled]
        pooled = len(self.family.classes) - len(names)
        return [*names, f"({pooled:,} others)"] if pooled else names

    @property
    def log_loss(self) -> float:
        return float(self._confusion_and_loss[1] / self.totals.weights.sum())

    @property
    def chance_hit_rate(self) -> float | None:
        """The accuracy if all the rows of each set tied; None if rows are not chosen in sets."""
        hits, event = self.totals.chance_hits, self.family.event
        return None if hits is None else float(hits / self.totals.weights[event])

    def evaluate(self) -> Evaluation:
        return evaluate(self.family, self.forecasts, self.skipped, self.no_interval is None)

    @cached_property
    def _cases(self) -> Partitions[_PredictedCases]:
        return self.forecasts.map(partial(_predict_cases, self.family, self.shown))

    @property
    def _unpooled(self) -> list[int]:
        count = len(self.family.classes)
        return self.shown if count > FEW_CLASSES else list(range(count))

    @cached_property
    def _confusion_and_loss(self) -> tuple[Confusion, float]:
        places = np.full(len(self.family.classes), len(self._unpooled))
        places[self._unpooled] = np.arange(len(self._unpooled))
        count = partial(_count_errors, self.family, places)
        return self._cases.fold(count, lambda a, b: (a[0].plus(b[0]), a[1] + b[1]))


class ClassTotals(NamedTuple):
    """The number of rows, and the weight of each class."""

    rows: int
    weights: Floats
    unit: str | None  # what `weights` count, if not rows
    chance_hits: float | None  # the events that a random choice in each set would find

    @classmethod
    def of(cls, family: Family, forecasts: Forecasts) -> ClassTotals:
        outcomes, _, choices = forecasts
        unit = None if outcomes.weight is None else "weight"
        unit = unit if outcomes.trials is None else "trials"
        hits = None
        if choices is not None:
            hits = float(outcomes.weights * (outcomes.response == family.event) @ choices.by_chance)
        return cls(len(outcomes), weigh_classes(family, outcomes), unit, hits)

    def plus(self, other: ClassTotals) -> ClassTotals:
        hits = None if self.chance_hits is None else self.chance_hits + (other.chance_hits or 0.0)
        return ClassTotals(self.rows + other.rows, self.weights + other.weights, self.unit, hits)


def weigh_classes(family: Family, outcomes: Outcomes) -> Floats:
    _, labels, weight = outcomes.cases
    return np.bincount(labels, weight, len(family.classes)).astype(np.float64)


def choose_shown_classes(family: Family, weights: Floats) -> list[int]:
    """The event of two classes, or else the commonest."""
    return find_largest(weights, MOST_CURVES) if family.event is None else [family.event]


def find_largest(values: Floats, most: int) -> list[int]:
    """The positions of the `most` largest values, in ascending order of position."""
    return sorted(np.argsort(-values, kind="stable")[:most].tolist())


class _PredictedCases(NamedTuple):
    labels: Integers
    weight: Floats
    likeliest: Integers
    own: Floats  # the probability of each case's label
    shown: Floats  # and of each class that gets a curve
    choices: Choices | None


@numeric_context()
def _predict_cases(family: Family, shown: list[int], forecasts: Forecasts) -> _PredictedCases:
    (row, labels, weight), pieces = forecasts.outcomes.cases, []
    for run in runs(len(row), len(family.classes)):
        p = family.probabilities(forecasts.eta[:, row[run]])
        pieces.append((family.most_likely(p), p[labels[run], np.arange(p.shape[1])], p[shown]))
    likeliest, own, p = (np.concatenate(piece, axis=-1) for piece in zip(*pieces, strict=True))
    weight = np.ones(len(row)) if weight is None else weight
    return _PredictedCases(labels, weight, likeliest, own, p, forecasts.choices)


@numeric_context()
def _count_errors(
    family: Family, places: Integers, cases: _PredictedCases
) -> tuple[Confusion, float]:
    labels, weight, likeliest, own, _, choices = cases
    confusion = Confusion.of(family, labels, weight, likeliest, choices, places)
    return confusion, float(weight @ -np.log(own))


@numeric_context()
def _count_scores(
    family: Family, shown: list[int], partition: tuple[Forecasts, _PredictedCases]
) -> list[ScoreCounts]:
    cases, scores = partition[1], _find_log_odds(family, shown, *partition)
    return [
        ScoreCounts.of(score, probability, cases.labels == k, cases.weight)[0]
        for k, score, probability in zip(shown, scores, cases.shown, strict=True)
    ]


def _find_log_odds(
    family: Family, shown: list[int], forecasts: Forecasts, cases: _PredictedCases
) -> Floats:
    if len(family.classes) > FEW_CLASSES:
        return np.asarray(special.logit(cases.shown).clip(-1e3, 1e3))
    # These order the rows even where a probability has rounded to 0 or 1.
    return family.log_odds(forecasts.eta)[shown][:, forecasts.outcomes.cases.row]


@numeric_context()
def _select_scores(
    family: Family, shown: list[int], event: int, partition: tuple[Forecasts, _PredictedCases]
) -> Scores:
    (outcomes, *_), cases = partition
    score = _find_log_odds(family, shown, *partition)[shown.index(event)]
    copies = outcomes.case_copies if outcomes.sampling else None
    return Scores(score, cases.labels == event, outcomes.cases.weight, copies, outcomes.case_units)


def _count_flagged(shown: list[int], cuts: Floats, cases: _PredictedCases) -> Floats:
    """For each class, the weight of its events and of others: in all, then at each cut or above."""
    counts = []
    for k, probability in zip(shown, cases.shown, strict=True):
        passed, is_event = np.searchsorted(cuts, probability, side="right"), cases.labels == k
        counts.append(
            [
                np.bincount(passed, cases.weight * own, len(cuts) + 1)
                for own in (is_event, ~is_event)
            ]
        )
    return np.cumsum(np.array(counts)[..., ::-1], axis=-1)[..., ::-1]
