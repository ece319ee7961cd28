"""Firth's penalised likelihood: the loss less half the log determinant of the information.

Its gradient is that of the plain loss once every pair of classes in a row has been given half
its leverage as a count of each (Firth, Biometrika 1993; Kosmidis and Firth, Biometrika 2011).

The information has a term of rank one for each row and pair of classes: the square of the
*contrast* that gives the pair's log odds, times the row's weight and the two probabilities.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Floats, Integers
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.loss import Loss, Point
from logitkit.objective.rows import Block, Blocks, Rows
from logitkit.partitions import Partitions

# Rows with less leverage than this hardly change the curvature.
_SLIGHT_LEVERAGE = 1e-3
# Up to this many numbers, the contrasts of all rows are held in memory as one array.
_LARGEST_DENSE = 200_000
# Beyond this the determinant is mostly rounding, and far larger than it should be.
_WORST_CONDITION = 1e13
# The most contrasts whose part of the hat matrix is formed.
_LARGEST_HAT = 600
# Squared pivots of the scaled information: below these, it has lost half its digits or nearly all.
_WEAK_PIVOT, _NO_PIVOT = 1e-6, 1e-14
# Where the Hessian is not positive definite, ever less of its excess is taken from the bound.
SHARES = (1.0, 0.9, 0.7, 0.4, 0.0)
# How many contrasts are kept for the leverage that they have, and for what they could have.
_KEPT = 200


class _Information(NamedTuple):
    coef: Floats
    information: Floats
    root: Floats  # of the information's inverse
    terms: Partitions[tuple[Floats, Floats]]  # the penalty's gradient, and each row's leverage


class FirthLoss:
    """Firth's objective, for an unpenalised binary or multinomial loss of full rank."""

    hessian_cost = 0.5

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss.rows.likelihood, ClassLikelihood)
        classes = loss.rows.likelihood.classes
        self.contrast_count = loss.rows.count * classes * (classes - 1) // 2
        is_small = self.contrast_count * loss.rows.size <= _LARGEST_DENSE
        self.hessian_is_exact = is_small and self.contrast_count <= _LARGEST_HAT
        self.loss = Loss(loss.rows.gather()) if is_small else loss
        self.dense = DenseFirthLoss(self.loss.rows.partitions.whole()) if is_small else None
        self._latest: _Information | None = None

    def evaluate(self, coef: Floats) -> Point:
        if self.dense is not None:
            return self.dense.evaluate(coef)
        information = self.loss.hessian(coef)
        factor = Cholesky(information)
        if factor.condition > _WORST_CONDITION:
            return Point(coef, np.inf, np.zeros_like(coef))
        root = factor.inverse_root()
        covariance = root @ root.T
        terms = self.loss.rows.partitions.map(partial(_penalty_terms, coef, covariance))
        self._latest = _Information(coef, information, root, terms)
        plain = self.loss.evaluate(coef)
        gradient = plain.gradient + terms.total(lambda own: own[0])
        return Point(coef, plain.value - factor.log_determinant() / 2, gradient)

    def _at(self, coef: Floats) -> _Information:
        if self._latest is None or not np.array_equal(self._latest.coef, coef):
            self.evaluate(coef)
        assert self._latest is not None
        return self._latest

    def root(self, coef: Floats) -> Floats:
        """R such that R R' is the inverse information."""
        return self._at(coef).root if self.dense is None else self.dense.root(coef)

    def hessian(self, coef: Floats) -> Floats:
        """Exact for small problems, where it is positive definite; otherwise an upper bound.

        The bound holds the added counts fixed. The information alone would not do: it is half the
        true curvature for a level with one row, and Newton's steps would swing for ever.
        """
        if self.dense is None:
            _, information, _, terms = self._at(coef)
            return information + self.loss.rows.total_with(terms, partial(_added_hessian, coef))
        slight = 0.0 if self.hessian_is_exact else _SLIGHT_LEVERAGE
        bound, excess = self.dense.curvature(coef, slight)
        share = next(x for x in SHARES if not (x and lapack.dpotrf(bound - x * excess)[1]))
        factor = lapack.dtrtri(self.dense.root(coef))[0]
        return np.asarray(factor.T @ (bound - share * excess) @ factor)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.loss.moves_less_than(limit, start, end)


def _added_hessian(coef: Floats, partition: Blocks, terms: tuple[Floats, Floats]) -> Floats:
    """The Hessian of the added counts."""
    leverage = terms[1]
    if not len(rows := np.flatnonzero(leverage > _SLIGHT_LEVERAGE * partition.row_weights())):
        return np.zeros((len(coef), len(coef)))
    added = replace(cast(ClassLikelihood, partition.likelihood).take(rows), weight=leverage[rows])
    return added.hessian(partition.design.take(rows), coef)


def _penalty_terms(coef: Floats, covariance: Floats, partition: Blocks) -> tuple[Floats, Floats]:
    terms = partition.each(partial(_block_terms, coef, covariance))
    gradients, leverages = zip(*terms, strict=True)
    return np.sum(gradients, axis=0), np.concatenate(leverages)


def _block_terms(coef: Floats, covariance: Floats, block: Block) -> tuple[Floats, Floats]:
    design, likelihood, _ = block
    assert isinstance(likelihood, ClassLikelihood)
    probabilities = likelihood.probabilities(design, coef)
    added = np.zeros_like(probabilities)
    for (k, other, weight), contrast in zip(
        likelihood.pairs(probabilities), _pair_covariances(covariance, design.columns), strict=True
    ):
        half_leverage = weight * design.quadratic_forms(contrast) / 2
        added[k] += half_leverage
        added[other] += half_leverage
    leverage = added.sum(axis=0)
    return design.rmatvec((leverage * probabilities - added)[1:]).ravel(), leverage


class _Whitened(NamedTuple):
    coef: Floats
    probabilities: Floats
    root: Floats  # of the information's inverse
    whitened: Floats  # root' times each contrast, as a column
    variance: Floats  # each contrast's weight in the information
    leverage: Floats
    added: Floats  # each row's leverage, over all its contrasts


class DenseFirthLoss:
    """Firth's objective for a small problem, on plain arrays and with its exact Hessian.

    Contrasts are numbered pair by pair, and within a pair by row.
    """

    def __init__(self, rows: Blocks) -> None:
        likelihood = cast(ClassLikelihood, rows.likelihood)
        self._transposed = np.ascontiguousarray(rows.design.toarray().T)
        self._weight, self._offset = rows.row_weights(), _class_offsets(likelihood)
        unit = np.eye(likelihood.classes)
        self._first, self._second = np.triu_indices(likelihood.classes, 1)
        self._members = unit[self._first] + unit[self._second]
        self._contrasts = np.kron((unit[self._second] - unit[self._first]).T[1:], self._transposed)
        self._observed = unit[:, likelihood.labels] * self._weight
        self._latest: _Whitened | None = None

    def repeat(self, times: float) -> DenseFirthLoss:
        """The objective with every row repeated, beside which the penalty is that much weaker."""
        other = copy.copy(self)
        other._weight, other._observed = times * self._weight, times * self._observed
        other._latest = None
        return other

    def evaluate(self, coef: Floats) -> Point:
        eta = self._offset.copy()
        eta[1:] += coef.reshape(len(eta) - 1, -1) @ self._transposed
        eta -= eta.max(axis=0)
        p = np.exp(eta)
        total = p.sum(axis=0)
        p /= total
        variance = (p[self._first] * p[self._second] * self._weight).ravel()
        if (whitening := _whiten(self._contrasts, np.sqrt(variance))) is None:
            return Point(coef, np.inf, np.zeros_like(coef))
        root, whitened, penalty = whitening
        leverage = np.einsum("ji,ji->i", whitened, whitened) * variance
        counts = self._members.T @ leverage.reshape(len(self._members), -1) / 2
        added = counts.sum(axis=0)
        residual = (self._weight * p - self._observed) + (added * p - counts)
        value = self._weight @ np.log(total) - np.vdot(self._observed, eta) - penalty
        self._latest = _Whitened(coef, p, root, whitened, variance, leverage, added)
        return Point(coef, float(value), (residual[1:] @ self._transposed.T).ravel())

    def _state(self, coef: Floats) -> _Whitened:
        if self._latest is None or self._latest.coef is not coef:
            self.evaluate(coef)
        assert self._latest is not None
        return self._latest

    def root(self, coef: Floats) -> Floats:
        """R such that R R' is the inverse information."""
        return self._state(coef).root

    def curvature(self, coef: Floats, slight: float) -> tuple[Floats, Floats]:
        """The Hessian H as a bound and an excess, whose difference is R' H R.

        The bound holds the leverages fixed. Products of leverages below `slight` are left out.
        """
        _, p, root, whitened, variance, leverage, added = self._state(coef)
        chosen = np.flatnonzero(leverage >= slight)
        if len(chosen) > _LARGEST_HAT:
            chosen = np.argpartition(leverage, -_LARGEST_HAT)[-_LARGEST_HAT:]
        # How the logarithm of each contrast's variance moves with the coefficients.
        if len(p) == 2:
            drift = whitened * (p[0] - p[1])
        else:
            by_class = (self._members.T[:, :, None] - 2 * p[:, None])[1:]
            drift = root.T @ (by_class[:, None] * self._transposed[:, None]).reshape(len(root), -1)
        own, own_drift = whitened[:, chosen] * np.sqrt(variance[chosen]), drift[:, chosen]
        share = added / self._weight
        scaled = own * np.sqrt(share[chosen % len(share)])
        bound = scaled @ scaled.T
        bound.flat[:: len(bound) + 1] += 1.0
        shared = own.T @ own
        shared *= shared
        drift *= np.sqrt(leverage)
        return bound, (drift @ drift.T - own_drift @ shared @ own_drift.T) / 2


def _whiten(contrasts: Floats, scale: Floats) -> tuple[Floats, Floats, float] | None:
    """R, R' times the contrasts, and half the log determinant; None if that is all rounding.

    A second round restores the digits that a Gram matrix loses (Cholesky QR, done twice).
    """
    root, penalty = None, 0.0
    for _ in range(2):
        scaled = contrasts * scale
        gram = scaled @ scaled.T
        lower, failed = lapack.dpotrf(gram.T, lower=True)
        pivots = lower.diagonal()
        least = (pivots * pivots / gram.diagonal()).min()
        if failed or not least > _NO_PIVOT:
            return None
        inverse = lapack.dtrtri(lower, lower=True)[0]
        root = inverse.T if root is None else root @ inverse.T
        contrasts, penalty = inverse @ contrasts, penalty + np.log(pivots).sum()
        if least > _WEAK_PIVOT:
            break
    assert root is not None
    return root, contrasts, penalty


class Contrasts(NamedTuple):
    """For some rows and pairs of classes, the log odds of the likelier class against the other."""

    vectors: Floats  # a row for each: its weights on the coefficients
    margin: Floats  # the log odds themselves
    shortfall: Floats  # how far the likelier class's score is below the row's highest
    weight: Floats  # the row's
    variance: Floats  # the row's weight times the two probabilities
    spread: Floats  # the variance of the margin's estimate

    def entry_cost(self, spread: Floats) -> Floats:
        """Roughly how Firth's objective would change if each margin were brought down to one.

        The other rows resist as a normal prior of variance `spread` would, and the determinant
        gains the row's information. Where that is slight, no second minimum can arise.
        """
        resistance = (np.square(self.margin - 1) + np.square(self.shortfall)) / (2 * spread)
        gain = np.log1p(0.2 * self.weight * self.spread) / 2 - np.minimum(0.3 * self.weight, 0.5)
        return np.where((self.margin > 2) & (spread > 3), resistance - gain, np.inf)


def _class_offsets(likelihood: ClassLikelihood) -> Floats:
    """The offsets, with a row for each class."""
    offsets = np.zeros((likelihood.classes, len(likelihood.labels)))
    if likelihood.offset is not None:
        given = np.atleast_2d(likelihood.offset)
        offsets[-len(given) :] = given
    return offsets


def _pair_covariances(covariance: Floats, columns: int) -> Iterator[Floats]:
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
        return _merge_contrasts(partition.each(partial(_block_contrasts, coef, covariance)))

    return rows.partitions.fold(of_partition, lambda *both: _merge_contrasts(both))


def _block_contrasts(coef: Floats, covariance: Floats, block: Block) -> Contrasts:
    design, likelihood = block.design, cast(ClassLikelihood, block.likelihood)
    eta = _class_offsets(likelihood)
    eta[1:] += design.matvec(coef.reshape(likelihood.predictors, -1))
    weight, unit = likelihood.weighted(np.ones(design.rows)), np.eye(likelihood.classes)[:, 1:]
    highest, found = eta.max(axis=0), []
    pairs = likelihood.pairs(likelihood.probabilities(design, coef))
    covariances = _pair_covariances(covariance, design.columns)
    for (k, other, variance), own in zip(pairs, covariances, strict=True):
        odds, shortfall = eta[other] - eta[k], highest - np.maximum(eta[other], eta[k])
        # The signs stand in for the vectors until the rows are chosen.
        signs, spread = np.copysign(1.0, odds), design.quadratic_forms(own)
        every = Contrasts(signs, np.abs(odds), shortfall, weight, variance, spread)
        kept = _choose_contrasts(every)
        some = Contrasts(*(values[kept] for values in every))
        columns = some.vectors[:, None] * design.take(kept).toarray()
        found.append(some._replace(vectors=np.kron(unit[other] - unit[k], columns)))
    return _merge_contrasts(found)


def _merge_contrasts(groups: Sequence[Contrasts]) -> Contrasts:
    if len(groups) == 1:
        return groups[0]
    joined = Contrasts(*map(np.concatenate, zip(*groups, strict=True)))
    kept = _choose_contrasts(joined)
    return Contrasts(*(values[kept] for values in joined))


def _choose_contrasts(contrasts: Contrasts) -> Integers:
    def least(values: Floats, below: float) -> Integers:
        among = np.flatnonzero(values < below)
        return among[np.argsort(values[among])[:_KEPT]]

    leverage = contrasts.variance * contrasts.spread
    cost = contrasts.entry_cost(contrasts.spread)
    return np.union1d(least(-leverage, -0.01), least(cost, np.inf))
