"""A fit's probabilities beside the outcomes of some rows: what performance plots draw."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import NotValid
from logitkit.families.base import Family
from logitkit.families.outcomes import Outcomes
from logitkit.inference.numerics import runs
from logitkit.metrics.curves import Ranking, rankings
from logitkit.metrics.evaluation import Forecasts
from logitkit.metrics.score_counts import ScoreCounts
from logitkit.model.evaluate import forecast
from logitkit.model.reading import open_data
from logitkit.model.results import Results, recall_of
from logitkit.partitions import Partitions
from logitkit.partitions.threads import numeric_context

MOST_CURVES = 8
# Exact log odds against the rest cost the square of the number of classes.
FEW_CLASSES = 12


def checked(fit: object) -> Results:
    if not isinstance(fit, Results):
        raise ValueError(
            "This plot takes a Fit, from logitkit.fit, logitkit.load or LogisticRegression.infer; "
            f"got {type(fit).__name__}."
        )
    return fit


def commonest(weights: Floats, most: int) -> list[int]:
    """The positions of the largest weights, in their own order."""
    return sorted(np.argsort(-weights, kind="stable")[:most].tolist())


def class_weights(family: Family, outcomes: Outcomes) -> Floats:
    _, labels, weight = outcomes.cases
    return np.bincount(labels, weight, len(family.classes)).astype(np.float64)


def drawn_classes(family: Family, weights: Floats) -> list[int]:
    return commonest(weights, MOST_CURVES) if family.event is None else [family.event]


class Census(NamedTuple):
    """The rows, and the weight of each class. `unit` is what that counts, if not rows."""

    rows: int
    weights: Floats
    unit: str | None

    @classmethod
    def of(cls, family: Family, forecasts: Forecasts) -> Census:
        outcomes = forecasts.outcomes
        unit = None if outcomes.weight is None else "weight"
        unit = unit if outcomes.trials is None else "trials"
        return cls(len(outcomes), class_weights(family, outcomes), unit)

    def plus(self, other: Census) -> Census:
        return Census(self.rows + other.rows, self.weights + other.weights, self.unit)


class Verdicts(NamedTuple):
    """Weighted sums: by class, the cases given it and those rightly so; the confusion matrix,
    observed (rows) by predicted; and the loss.
    """

    chosen: Floats
    hits: Floats
    confusion: Floats
    loss: float

    def plus(self, other: Verdicts) -> Verdicts:
        return Verdicts._make(map(operator.add, self, other))


class _Cases(NamedTuple):
    """For each case: its class and weight, the likeliest class, the probability of its own, and
    that of each class drawn. In strata, `chosen` is its share in being the one predicted event.
    """

    labels: Integers
    weight: Floats
    predicted: Integers
    own: Floats
    drawn: Floats
    chosen: Floats | None


@dataclass(frozen=True)
class Predictions:
    family: Family
    forecasts: Partitions[Forecasts]
    skipped: int = 0
    no_interval: str | None = None  # why the AUC has none

    @classmethod
    @contextmanager
    def of(
        cls, fit: Results, data: object, purpose: str, with_clusters: bool = False
    ) -> Iterator[Predictions]:
        """Of the rows of `data` that have an outcome or, without `data`, the training rows.

        It is for use within the block, after which a table's cluster may be gone.
        """
        family, is_training = checked(fit).model.result.family, data is None
        if is_training:
            if family.has_independent_rows:
                yield cls(family, recall_of(fit).forecasts())
                return
            data = recall_of(fit).in_memory(f"{purpose} of the training rows", None).sample.frame
        with open_data(data) as table:
            found = forecast(fit.model, table, purpose, with_clusters)
            if not is_training:
                found.warn_of_skipped()
            yield cls(family, found.forecasts, found.account.lost, found.no_interval)

    @cached_property
    def census(self) -> Census:
        return self.forecasts.fold(partial(Census.of, self.family), Census.plus)

    @cached_property
    def drawn(self) -> list[int]:
        return drawn_classes(self.family, self.census.weights)

    @cached_property
    def _cases(self) -> Partitions[_Cases]:
        return self.forecasts.map(partial(_cases, self.family, self.drawn))

    @cached_property
    def _unpooled(self) -> list[int]:
        """The classes that have their own row in the confusion matrix."""
        count = len(self.family.classes)
        return self.drawn if count > FEW_CLASSES else list(range(count))

    @cached_property
    def verdicts(self) -> Verdicts:
        place = np.full(len(self.family.classes), len(self._unpooled))
        place[self._unpooled] = np.arange(len(self._unpooled))
        return self._cases.fold(partial(_verdicts, self.family, place), Verdicts.plus)

    @property
    def log_loss(self) -> float:
        return float(self.verdicts.loss / self.census.weights.sum())

    @cached_property
    def rankings(self) -> dict[int, Ranking]:
        """Of each class drawn, against the rest."""
        tally = partial(_tallies, self.family, self.drawn)
        found = rankings(self.forecasts.zip(self._cases).map(tally))
        return dict(zip(self.drawn, found, strict=True))

    def contested(self, what: str) -> dict[int, Ranking]:
        """The `rankings` of the classes that some rows have and some do not."""
        found = {k: ranking for k, ranking in self.rankings.items() if ranking.has_both}
        if not found:
            raise NotValid(f"No {what}: these rows all have the same outcome.")
        return found

    def confusion(self) -> tuple[list[str], Floats]:
        """Names, and the weight observed (rows) by predicted. The rarest of many are pooled."""
        names = [str(self.family.classes[k]) for k in self._unpooled]
        if pooled := len(self.family.classes) - len(names):
            names.append(f"({pooled:,} others)")
        return names, self.verdicts.confusion


@numeric_context()
def _cases(family: Family, drawn: list[int], forecasts: Forecasts) -> _Cases:
    (row, labels, weight), pieces = forecasts.outcomes.cases, []
    for run in runs(len(row), len(family.classes)):
        p = family.probabilities(forecasts.eta[:, row[run]])
        pieces.append((family.most_likely(p), p[labels[run], np.arange(p.shape[1])], p[drawn]))
    joined = (np.concatenate(piece, axis=-1) for piece in zip(*pieces, strict=True))
    predicted, own, probabilities = joined
    chosen = None if forecasts.choices is None else forecasts.choices.shares
    weight = np.ones(len(row)) if weight is None else weight
    return _Cases(labels, weight, predicted, own, probabilities, chosen)


@numeric_context()
def _verdicts(family: Family, place: Integers, cases: _Cases) -> Verdicts:
    labels, weight, predicted = cases.labels, cases.weight, cases.predicted
    loss = weight @ -np.log(cases.own)
    if cases.chosen is not None and family.event is not None:
        # A row that ties for its stratum's lead is partly predicted to be the event.
        predicted = np.repeat([family.event, 1 - family.event], len(labels))
        labels, weight = np.tile(labels, 2), (weight * [cases.chosen, 1 - cases.chosen]).ravel()
    side, right = place.max() + 1, weight * (predicted == labels)
    chosen, hits = (np.bincount(predicted, x, len(place)) for x in (weight, right))
    confusion = np.bincount(place[labels] * side + place[predicted], weight, side**2)
    return Verdicts._make([chosen, hits, confusion.reshape(side, -1), loss])


@numeric_context()
def _tallies(family: Family, drawn: list[int], part: tuple[Forecasts, _Cases]) -> list[ScoreCounts]:
    (outcomes, eta, _), cases = part
    scores = cases.drawn
    if len(family.classes) <= FEW_CLASSES:
        # Log odds order the rows even where a probability has rounded to 0 or 1.
        scores = family.log_odds(eta)[drawn][:, outcomes.cases.row]
    return [
        ScoreCounts.of(score, probability, cases.labels == k, cases.weight)[0]
        for k, score, probability in zip(drawn, scores, cases.drawn, strict=True)
    ]
