"""Leverage for each row and pair of classes, and the few rows that can have much of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.rows import Block, Blocks, Rows

# How many contrasts are kept for the leverage that they have, and for what they could have.
_KEPT = 200


class Contrasts(NamedTuple):
    """For some rows and pairs of classes, the log odds of the likelier class against the other."""

    vectors: Floats  # a row for each: its weights on the coefficients
    margin: Floats  # the log odds themselves
    shortfall: Floats  # how far the likelier class's score is below the row's highest
    weight: Floats  # the row's
    variance: Floats  # the row's weight times the two probabilities
    spread: Floats  # the variance of the margin's estimate

    @property
    def leverage(self) -> Floats:
        return self.variance * self.spread

    def entry_cost(self, spread: Floats) -> Floats:
        """Roughly how Firth's objective would change if each margin were brought down to one.

        The other rows resist as a normal prior of variance `spread` would, and the determinant
        gains the row's information. Where that is slight, no second minimum can arise.
        """
        resistance = (np.square(self.margin - 1) + np.square(self.shortfall)) / (2 * spread)
        gain = np.log1p(0.2 * self.weight * self.spread) / 2 - np.minimum(0.3 * self.weight, 0.5)
        return np.where((self.margin > 2) & (spread > 3), resistance - gain, np.inf)


def class_offsets(likelihood: ClassLikelihood) -> Floats:
    """A row for each class."""
    offsets = np.zeros((likelihood.classes, len(likelihood.labels)))
    if likelihood.offset is not None:
        given = np.atleast_2d(likelihood.offset)
        offsets[-len(given) :] = given
    return offsets


def pair_covariances(covariance: Floats, columns: int) -> Iterator[Floats]:
    """The covariance of the difference between two classes' coefficients, pair by pair."""
    predictors = len(covariance) // columns
    grid = covariance.reshape(predictors, columns, predictors, columns)
    for other in range(predictors):
        yield grid[other, :, other]
    for k in range(predictors):
        for other in range(k + 1, predictors):
            yield grid[k, :, k] + grid[other, :, other] - grid[k, :, other] - grid[other, :, k]


def influential_contrasts(rows: Rows, coef: Floats, covariance: Floats) -> Contrasts:
    """The contrasts with the most leverage, and those that could gain it cheaply, in one pass."""

    def of_partition(partition: Blocks) -> Contrasts:
        return _merge(partition.each(partial(_of_block, coef, covariance)))

    return rows.partitions.fold(of_partition, lambda *both: _merge(both))


def _of_block(coef: Floats, covariance: Floats, block: Block) -> Contrasts:
    design, likelihood = block.design, cast(ClassLikelihood, block.likelihood)
    eta = class_offsets(likelihood)
    eta[1:] += design.matvec(coef.reshape(likelihood.predictors, -1))
    weight, unit = likelihood.weighted(np.ones(design.rows)), np.eye(likelihood.classes)[:, 1:]
    highest, found = eta.max(axis=0), []
    pairs = likelihood.pairs(likelihood.probabilities(design, coef))
    covariances = pair_covariances(covariance, design.columns)
    for (k, other, variance), own in zip(pairs, covariances, strict=True):
        odds, shortfall = eta[other] - eta[k], highest - np.maximum(eta[other], eta[k])
        # The signs stand in for the vectors until the rows are chosen.
        signs, spread = np.copysign(1.0, odds), design.quadratic_forms(own)
        every = Contrasts(signs, np.abs(odds), shortfall, weight, variance, spread)
        kept = _choose(every)
        some = Contrasts(*(values[kept] for values in every))
        columns = some.vectors[:, None] * design.take(kept).toarray()
        found.append(some._replace(vectors=np.kron(unit[other] - unit[k], columns)))
    return _merge(found)


def _merge(groups: Sequence[Contrasts]) -> Contrasts:
    if len(groups) == 1:
        return groups[0]
    joined = Contrasts(*map(np.concatenate, zip(*groups, strict=True)))
    kept = _choose(joined)
    return Contrasts(*(values[kept] for values in joined))


def _choose(contrasts: Contrasts) -> Integers:
    def least(values: Floats, below: float) -> Integers:
        among = np.flatnonzero(values < below)
        return among[np.argsort(values[among])[:_KEPT]]

    cost = contrasts.entry_cost(contrasts.spread)
    return np.union1d(least(-contrasts.leverage, -0.01), least(cost, np.inf))
