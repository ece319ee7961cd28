"""Predicted against observed classes: the confusion matrix and the accuracy."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Choices, Family


class Confusion(NamedTuple):
    """The weight of the cases that are `observed` in, `predicted` in, and `correct` in each class.

    `matrix` is observed (rows) by predicted. It may pool classes, since it grows as their square.
    """

    observed: Floats
    predicted: Floats
    correct: Floats
    matrix: Floats

    @classmethod
    def of(
        cls,
        family: Family,
        labels: Integers,
        weight: Floats,
        likeliest: Integers,
        choices: Choices | None,
        places: Integers | None = None,
    ) -> Confusion:
        """Count some cases. `places` gives each class's row in the matrix, if one is wanted."""
        size, predicted = len(family.classes), likeliest
        observed = np.bincount(labels, weight, size)
        if choices is not None and family.event is not None:
            # A row that ties for the lead of its set is partly predicted to be the event.
            predicted = np.repeat([family.event, 1 - family.event], len(labels))
            labels = np.tile(labels, 2)
            weight = (weight * [choices.shares, 1 - choices.shares]).ravel()
        sums = [np.bincount(predicted, x, size) for x in (weight, weight * (predicted == labels))]
        matrix: np.ndarray = np.zeros((0, 0))
        if places is not None:
            side = places.max() + 1
            cells = np.bincount(places[labels] * side + places[predicted], weight, side**2)
            matrix = cells.reshape(side, side)
        return cls._make([observed, *sums, matrix])

    def plus(self, other: Confusion) -> Confusion:
        return Confusion._make(map(operator.add, self, other))

    def accuracy(self, family: Family) -> float:
        """The share predicted correctly. Both sums go by class, so a perfect one is exactly 1."""
        counted = family.accuracy_classes
        return float(self.correct[counted].sum() / self.observed[counted].sum())
