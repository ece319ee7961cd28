"""A fit's probabilities beside the outcomes of some rows: what performance plots draw."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.formula import Fit, NotValid
from logitkit.formula.reading import warn_of
from logitkit.formula.scoring import judged
from logitkit.formula.training import Training
from logitkit.inference.family import Family
from logitkit.inference.numerics import runs
from logitkit.inference.outcomes import Outcomes
from logitkit.inference.ranking import Ranking
from logitkit.kernels.pool import arithmetic
from logitkit.sources.wording import counted

MOST_CURVES = 8
# Exact log odds against the rest cost the square of the number of classes.
FEW_CLASSES = 12


def checked(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise ValueError(
            "This plot takes a Fit, from logitkit.fit, logitkit.load or LogisticRegression.infer; "
            f"got {type(fit).__name__}."
        )
    return fit


def training_of(fit: Fit, data: object) -> Training:
    return checked(fit)._rows(data)


def commonest(weights: Floats, most: int) -> list[int]:
    """The positions of the largest weights, in their own order."""
    return sorted(np.argsort(-weights, kind="stable")[:most].tolist())


def class_weights(family: Family, outcomes: Outcomes) -> Floats:
    _, labels, weight = outcomes.cases
    return np.bincount(labels, weight, len(family.classes)).astype(np.float64)


def drawn_classes(family: Family, outcomes: Outcomes) -> list[int]:
    if family.event is not None:
        return [family.event]
    return commonest(class_weights(family, outcomes), MOST_CURVES)


class Verdicts(NamedTuple):
    """For each case: the likeliest class, and the probabilities of its own and of those drawn."""

    predicted: Integers
    own: Floats
    drawn: Floats


@dataclass(frozen=True)
class Predictions:
    family: Family
    outcomes: Outcomes
    eta: Floats
    skipped: int = 0

    @classmethod
    def of(cls, fit: Fit, data: object) -> Predictions:
        """Of the rows of `data` that have an outcome or, without `data`, the training rows."""
        if data is None:
            rows = training_of(fit, None)
            if fit.strata is None:
                return cls(rows.sample.family, rows.sample.outcomes, rows.eta)
            outcomes, eta, skipped, _ = judged(fit.model, rows.sample.frame)
        else:
            outcomes, eta, skipped, causes = judged(checked(fit).model, data)
            if skipped:
                total = len(outcomes) + skipped
                warn_of([f"Skipped {counted(skipped, 'row')} of {total:,}: {causes}."])
        return cls(fit.model.result.family, outcomes, eta, skipped)

    @cached_property
    def weight(self) -> Floats:
        cases = self.outcomes.cases
        return np.ones(len(cases.row)) if cases.weight is None else cases.weight

    @cached_property
    def drawn(self) -> list[int]:
        return drawn_classes(self.family, self.outcomes)

    @cached_property
    def verdicts(self) -> Verdicts:
        row, labels, _ = self.outcomes.cases
        parts = []
        with arithmetic():
            for run in runs(len(row), len(self.family.classes)):
                p = self.family.probabilities(self.eta[:, row[run]])
                own = p[labels[run], np.arange(p.shape[1])]
                parts.append((self.family.most_likely(p), own, p[self.drawn]))
        return Verdicts(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))

    @property
    def log_loss(self) -> float:
        with np.errstate(divide="ignore"):
            return float(np.average(-np.log(self.verdicts.own), weights=self.weight))

    @cached_property
    def rankings(self) -> dict[int, Ranking]:
        """Of each class drawn, against the rest."""
        row, labels, _ = self.outcomes.cases
        scores = probabilities = self.verdicts.drawn
        if len(self.family.classes) <= FEW_CLASSES:
            with arithmetic():
                scores = self.family.log_odds(self.eta)[self.drawn][:, row]
        return {
            k: Ranking.of(scores[i], probabilities[i], labels == k, self.weight)
            for i, k in enumerate(self.drawn)
        }

    def contested(self, what: str) -> dict[int, Ranking]:
        """The `rankings` of the classes that some rows have and some do not."""
        found = {k: ranking for k, ranking in self.rankings.items() if ranking.has_both}
        if not found:
            raise NotValid(f"No {what}: these rows all have the same outcome.")
        return found

    def confusion(self) -> tuple[list[str], Floats]:
        """Names, and the weight observed (rows) by predicted. The rarest of many are pooled."""
        classes = self.family.classes
        kept = list(range(len(classes)))
        if len(classes) > FEW_CLASSES:
            kept = self.drawn
        names = [str(classes[k]) for k in kept]
        if len(kept) < len(classes):
            names.append(f"({len(classes) - len(kept):,} others)")
        place = np.full(len(classes), len(kept))
        place[kept] = np.arange(len(kept))
        cells = place[self.outcomes.cases.labels] * len(names) + place[self.verdicts.predicted]
        counts = np.bincount(cells, self.weight, len(names) ** 2).astype(np.float64)
        return names, counts.reshape(len(names), -1)
