"""Firth's penalised likelihood: the loss less half the log determinant of the information.

Its gradient is that of the plain loss once every pair of classes in a row has been given half
its leverage as a count of each (Firth, Biometrika 1993; Kosmidis and Firth, Biometrika 2011).
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.firth_dense import LARGEST_HAT, DenseFirthLoss
from logitkit.objective.leverage import pair_covariances
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.loss import Loss, Point
from logitkit.objective.rows import Block, Blocks
from logitkit.partitions import Partitions

# Rows with less leverage than this hardly change the curvature.
_SLIGHT_LEVERAGE = 1e-3
# Up to this many numbers, the contrasts of all rows are held in memory as one array.
_LARGEST_DENSE = 200_000
# Beyond this the determinant is mostly rounding, and far larger than it should be.
_WORST_CONDITION = 1e13
# Where the Hessian is not positive definite, ever less of its excess is taken from the bound.
SHARES = (1.0, 0.9, 0.7, 0.4, 0.0)


class _Evaluation(NamedTuple):
    coef: Floats
    information: Floats
    root: Floats  # of the information's inverse
    terms: Partitions[tuple[Floats, Floats]]  # the penalty's gradient, and each row's leverage


class FirthLoss:
    """For an unpenalised binary or multinomial loss whose design has full rank."""

    hessian_cost = 0.5

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss.rows.likelihood, ClassLikelihood)
        classes = loss.rows.likelihood.classes
        self.contrast_count = loss.rows.count * classes * (classes - 1) // 2
        is_small = self.contrast_count * loss.rows.size <= _LARGEST_DENSE
        self.hessian_is_exact = is_small and self.contrast_count <= LARGEST_HAT
        self.loss = Loss(loss.rows.gathered()) if is_small else loss
        self.dense = DenseFirthLoss(self.loss.rows.partitions.whole()) if is_small else None
        self._latest: _Evaluation | None = None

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
        self._latest = _Evaluation(coef, information, root, terms)
        plain = self.loss.evaluate(coef)
        gradient = plain.gradient + terms.total(lambda own: own[0])
        return Point(coef, plain.value - factor.log_determinant() / 2, gradient)

    def _at(self, coef: Floats) -> _Evaluation:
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
            return information + self.loss.rows.total_with(terms, partial(_of_added, coef))
        slight = 0.0 if self.hessian_is_exact else _SLIGHT_LEVERAGE
        bound, excess = self.dense.curvature(coef, slight)
        share = next(x for x in SHARES if not (x and lapack.dpotrf(bound - x * excess)[1]))
        factor = lapack.dtrtri(self.dense.root(coef))[0]
        return np.asarray(factor.T @ (bound - share * excess) @ factor)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.loss.moves_less_than(limit, start, end)


def _of_added(coef: Floats, part: Blocks, terms: tuple[Floats, Floats]) -> Floats:
    """The Hessian of the added counts."""
    leverage = terms[1]
    if not len(rows := np.flatnonzero(leverage > _SLIGHT_LEVERAGE * part.row_weights())):
        return np.zeros((len(coef), len(coef)))
    added = replace(cast(ClassLikelihood, part.likelihood).take(rows), weight=leverage[rows])
    return added.hessian(part.design.take(rows), coef)


def _penalty_terms(coef: Floats, covariance: Floats, part: Blocks) -> tuple[Floats, Floats]:
    pulls, leverages = zip(*part.each(partial(_block_terms, coef, covariance)), strict=True)
    return np.sum(pulls, axis=0), np.concatenate(leverages)


def _block_terms(coef: Floats, covariance: Floats, block: Block) -> tuple[Floats, Floats]:
    design, likelihood, _ = block
    assert isinstance(likelihood, ClassLikelihood)
    probabilities = likelihood.probabilities(design, coef)
    added = np.zeros_like(probabilities)
    for (k, other, weight), contrast in zip(
        likelihood.pairs(probabilities), pair_covariances(covariance, design.columns), strict=True
    ):
        half_leverage = weight * design.quadratic_forms(contrast) / 2
        added[k] += half_leverage
        added[other] += half_leverage
    leverage = added.sum(axis=0)
    return design.rmatvec((leverage * probabilities - added)[1:]).ravel(), leverage
