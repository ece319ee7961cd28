"""Sums within clusters whose rows may lie in any part."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.inference.numerics import runs
from logitkit.partitions import Partitions
from logitkit.partitions.hashing import group_by_hash


class ClusterSums(NamedTuple):
    """Row k of `sums` belongs to the cluster `keys[k]`, which may have other rows too."""

    keys: Integers
    sums: sparse.csr_array

    @classmethod
    def of(cls, design: Design, scores: Floats, cluster: Integers | None) -> ClusterSums:
        """Of each row's columns times each of its scores. Rows are written out a run at a time."""
        assert cluster is not None
        order, keys, sums = np.argsort(cluster, kind="stable"), [], []
        for run in runs(design.rows, len(scores) * design.columns):
            rows = order[run]
            columns = design.take(rows).toarray()
            own, starts = np.unique(cluster[rows], return_index=True)
            parts = [np.add.reduceat(columns * score[rows, None], starts) for score in scores]
            keys.append(own)
            sums.append(sparse.csr_array(np.hstack(parts)))
        return cls(np.concatenate(keys), sparse.vstack(sums, format="csr"))

    @classmethod
    def empty(cls, cluster: Integers | None) -> ClusterSums:
        """Of no columns, for counting the clusters."""
        assert cluster is not None
        keys = np.unique(cluster)
        return cls(keys, sparse.csr_array((len(keys), 0)))


def whole_clusters(parts: Partitions[ClusterSums]) -> Partitions[sparse.csr_array]:
    """The sums with one row for each cluster, which lies in just one of the new parts."""
    groups = parts.map(lambda own: [own])
    if (room := parts.partition_bytes) is not None:
        parts, sizes = parts.persist(lambda own: 16 * (len(own.keys) + own.sums.nnz))
        count = 1 + sum(sizes) // room
        groups = parts.shuffle(partial(_split, count), count)
    return groups.map(_merge)


def count_and_squares(parts: Partitions[ClusterSums], root: Floats) -> tuple[int, Floats]:
    """The number of clusters, and the sum of squares of their sums times `root`."""
    clusters = whole_clusters(parts)
    return clusters.fold(partial(_squares, root), lambda a, b: (a[0] + b[0], a[1] + b[1]))


def _split(count: int, own: ClusterSums) -> list[ClusterSums]:
    pieces = group_by_hash(own.keys, count)
    return [ClusterSums(own.keys[rows], own.sums[rows]) for rows in pieces]


def _merge(pieces: list[ClusterSums]) -> sparse.csr_array:
    keys, place = np.unique(np.concatenate([own.keys for own in pieces]), return_inverse=True)
    entries = np.ones(len(place)), (place, np.arange(len(place)))
    members = sparse.csr_array(entries, (len(keys), len(place)))
    return sparse.csr_array(members @ sparse.vstack([own.sums for own in pieces], format="csr"))


def _squares(root: Floats, sums: sparse.csr_array) -> tuple[int, Floats]:
    squares = np.zeros((root.shape[1], root.shape[1]))
    for run in runs(sums.shape[0], len(root)):
        whitened = sums[run].toarray() @ root
        squares += whitened.T @ whitened
    return sums.shape[0], squares
