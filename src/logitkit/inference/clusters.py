"""Sums within clusters whose rows may lie in any partition."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.families.outcomes import Outcomes
from logitkit.inference.numerics import runs
from logitkit.partitions import Partitions
from logitkit.partitions.hashing import group_by_hash


class ClusterSums(NamedTuple):
    """One partition's sums by cluster: row k of `sums` belongs to the cluster `keys[k]`."""

    keys: Integers
    sums: sparse.csr_array

    @classmethod
    def of(cls, design: Design, scores: Floats, cluster: Integers | None) -> ClusterSums:
        """Sum each row's columns times each of its scores, a slice of rows at a time."""
        assert cluster is not None
        order, keys, sums = np.argsort(cluster, kind="stable"), [], []
        for run in runs(design.rows, len(scores) * design.columns):
            rows = order[run]
            columns = design.take(rows).toarray()
            own, starts = np.unique(cluster[rows], return_index=True)
            blocks = [np.add.reduceat(columns * score[rows, None], starts) for score in scores]
            keys.append(own)
            sums.append(sparse.csr_array(np.hstack(blocks)))
        return cls(np.concatenate(keys), sparse.vstack(sums, format="csr"))


def whole_clusters(partitions: Partitions[ClusterSums]) -> Partitions[sparse.csr_array]:
    """Shuffle and add up the sums, so that each cluster has one row in just one partition."""
    groups = partitions.map(lambda own: [own])
    if (room := partitions.partition_bytes) is not None:
        partitions, sizes = partitions.persist(lambda own: 16 * (len(own.keys) + own.sums.nnz))
        count = 1 + sum(sizes) // room
        groups = partitions.shuffle(partial(_split, count), count)
    return groups.map(_merge)


def count_clusters(outcomes: Partitions[Outcomes]) -> int:
    """The number of clusters among the cases."""
    keys = outcomes.map(lambda own: np.unique(np.asarray(own.case_units)))
    empty = keys.map(lambda own: ClusterSums(own, sparse.csr_array((len(own), 0))))
    return whole_clusters(empty).total(lambda sums: sums.shape[0])


def count_and_squares(partitions: Partitions[ClusterSums], root: Floats) -> tuple[int, Floats]:
    """The number of clusters, and the sum of squares of their sums times `root`."""
    clusters = whole_clusters(partitions)
    return clusters.fold(partial(_sum_squares, root), lambda a, b: (a[0] + b[0], a[1] + b[1]))


def _split(count: int, own: ClusterSums) -> list[ClusterSums]:
    pieces = group_by_hash(own.keys, count)
    return [ClusterSums(own.keys[rows], own.sums[rows]) for rows in pieces]


def _merge(pieces: list[ClusterSums]) -> sparse.csr_array:
    keys, place = np.unique(np.concatenate([own.keys for own in pieces]), return_inverse=True)
    entries = np.ones(len(place)), (place, np.arange(len(place)))
    members = sparse.csr_array(entries, (len(keys), len(place)))
    return sparse.csr_array(members @ sparse.vstack([own.sums for own in pieces], format="csr"))


def _sum_squares(root: Floats, sums: sparse.csr_array) -> tuple[int, Floats]:
    squares = np.zeros((root.shape[1], root.shape[1]))
    for run in runs(sums.shape[0], len(root)):
        whitened = sums[run].toarray() @ root
        squares += whitened.T @ whitened
    return sums.shape[0], squares
