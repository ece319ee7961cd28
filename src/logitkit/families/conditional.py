"""Matched sets: which of them inform a fit, and their rows compared with each other.

A `stratum` array numbers each row's set from zero, leaving no number out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features


class StrataCounts(NamedTuple):
    """A stratum is informative if it has both outcomes."""

    strata: int
    informative: int
    informative_rows: int


def informative_rows(stratum: Integers, labels: Integers) -> Integers:
    """In order of stratum, those with label 1 first."""
    ones = np.bincount(stratum, labels)
    rows = np.flatnonzero(((ones > 0) & (ones < np.bincount(stratum)))[stratum])
    return rows[np.argsort(2 * stratum[rows] - labels[rows], kind="stable")]


def first_rows(stratum: Integers) -> Integers:
    """For each row, the first of its stratum."""
    first = np.full(stratum.max(initial=0) + 1, len(stratum))
    np.minimum.at(first, stratum, np.arange(len(stratum)))
    return first[stratum]


def less_rows(features: Features, origin: Integers) -> Features:
    """Each row less another. Whatever the two share becomes exactly zero, however large."""
    dense = np.subtract(features.dense, features.take(origin).dense, dtype=np.float64)
    if features.indexed is None:
        return Features(dense, None, features.order)
    indexed = features.indexed.tocsr()
    return Features(dense, sparse.csr_array(indexed - indexed[origin]), features.order)


def less_origins(features: Features, stratum: Integers) -> Features:
    """Each row less the smallest of its stratum. Taking an outlier would cost the rest digits."""
    magnitudes = np.abs(features.dense, dtype=np.float64)
    size = magnitudes @ (1 / np.maximum(magnitudes.mean(axis=0), 1e-300))
    least = np.full(stratum.max() + 1, np.inf)
    np.minimum.at(least, stratum, size)
    smallest = np.flatnonzero(size == least[stratum])
    origin = np.zeros(len(least), dtype=np.intp)
    np.maximum.at(origin, stratum[smallest], smallest)
    return less_rows(features, origin[stratum])


def _sums(stratum: Integers, share: Floats, columns: Floats) -> Floats:
    """For each row, the sum of `share` times `columns` over its stratum."""
    members = sparse.csr_array((share, (stratum, np.arange(len(stratum)))))
    return np.asarray(members @ columns)[stratum]


def less_means(features: Features, stratum: Integers) -> Features:
    columns = features.toarray()
    return Features.from_dense(columns - _sums(stratum, 1 / np.bincount(stratum)[stratum], columns))


def is_zero(features: Features) -> Flags:
    """The columns that hold nothing else."""
    stored = [features.dense.any(axis=0)]
    if features.indexed is not None:
        stored.append(abs(features.indexed.tocsr()).sum(axis=0) > 0)
    return ~np.concatenate(stored)[features.order]


class OneEventEach:
    """Each row's chance of being the event, given that its stratum has exactly one.

    `leads` marks each stratum's likeliest row, the first of any that tie. It is kept apart, since
    the others may be too small to show beside it.
    """

    def __init__(self, eta: Floats, stratum: Integers) -> None:
        self._stratum, eta = stratum, np.clip(eta, -1e300, 1e300)
        order = np.lexsort((-eta, stratum))
        self._leader = order[np.flatnonzero(np.diff(stratum[order], prepend=-1))][stratum]
        self.leads: Flags = self._leader == np.arange(len(eta))
        behind = np.where(self.leads, -np.inf, eta - eta[self._leader])
        second = np.full(len(eta), -1e301)
        np.maximum.at(second, stratum, behind)
        self._odds, self._rescaled = np.exp(behind), np.exp(behind - second[stratum])
        self._followers = np.bincount(stratum, self._rescaled)[stratum]
        self._rivals = 1.0 + (np.bincount(stratum, self._odds)[stratum] - self._odds)
        with np.errstate(divide="ignore"):
            lead = -second[stratum] - np.log(self._followers)
        self.log_odds: Floats = np.where(self.leads, lead, behind - np.log(self._rivals))

    def gradients(self, features: Features) -> Features:
        """Of `log_odds` in the coefficients: each row less the weighted mean of its rivals."""
        columns = less_rows(features, self._leader).toarray()
        rivals = _sums(self._stratum, self._odds, columns) - self._odds[:, None] * columns
        followers = _sums(self._stratum, self._rescaled / np.maximum(self._followers, 1), columns)
        means = np.where(self.leads[:, None], followers, rivals / self._rivals[:, None])
        return Features.from_dense(columns - means)
