"""Firth's objective for a small problem, on plain arrays and with its exact Hessian.

The information has a term of rank one for each row and pair of classes: the square of the
*contrast* that gives the pair's log odds, times the row's weight and the two probabilities.
"""

from __future__ import annotations

import copy
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Floats
from logitkit.objective.leverage import class_offsets
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.loss import Point
from logitkit.objective.rows import Blocks

# The most contrasts whose part of the hat matrix is formed.
LARGEST_HAT = 600
# Squared pivots of the scaled information: below these, it has lost half its digits or nearly all.
_WEAK_PIVOT, _NO_PIVOT = 1e-6, 1e-14


class _State(NamedTuple):
    coef: Floats
    probabilities: Floats
    root: Floats  # of the information's inverse
    whitened: Floats  # root' times each contrast, as a column
    variance: Floats  # each contrast's weight in the information
    leverage: Floats
    added: Floats  # each row's leverage, over all its contrasts


class DenseFirthLoss:
    """Contrasts are numbered pair by pair, and within a pair by row."""

    def __init__(self, rows: Blocks) -> None:
        likelihood = cast(ClassLikelihood, rows.likelihood)
        self._transposed = np.ascontiguousarray(rows.design.toarray().T)
        self._weight, self._offset = rows.row_weights(), class_offsets(likelihood)
        unit = np.eye(likelihood.classes)
        self._first, self._second = np.triu_indices(likelihood.classes, 1)
        self._members = unit[self._first] + unit[self._second]
        self._contrasts = np.kron((unit[self._second] - unit[self._first]).T[1:], self._transposed)
        self._observed = unit[:, likelihood.labels] * self._weight
        self._latest: _State | None = None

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
        self._latest = _State(coef, p, root, whitened, variance, leverage, added)
        return Point(coef, float(value), (residual[1:] @ self._transposed.T).ravel())

    def _state(self, coef: Floats) -> _State:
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
        if len(chosen) > LARGEST_HAT:
            chosen = np.argpartition(leverage, -LARGEST_HAT)[-LARGEST_HAT:]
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
