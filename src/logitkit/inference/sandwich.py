"""Robust covariance: B M B, where B is the inverse information and M the scores' sum of squares.

With B = R R', the middle of R (R' M R) R' is near the identity, so its root loses no digits.
"""

from __future__ import annotations

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.fitting.optimum import Optimum
from logitkit.inference.family import Family
from logitkit.inference.influence import deletion, row_scores
from logitkit.inference.numerics import runs
from logitkit.inference.outcomes import Outcomes
from logitkit.objective.blocks import Blocks


def sandwich_root(
    optimum: Optimum, family: Family, outcomes: Outcomes, root: Floats, kind: str
) -> Floats:
    rows = optimum.loss.rows
    if kind == "HC3":
        scores = deletion(optimum, family, outcomes, root).scores
        if np.isnan(scores).any():
            raise ValueError("cov='HC3' is undefined here: a row has a leverage of one. Use 'HC1'.")
    else:
        scores = row_scores(optimum, family, outcomes)
    # The cases of one row share its columns, so the first can carry the whole row's score.
    by_case = np.zeros((len(scores), rows.design.rows))
    if outcomes.cluster is None:
        by_case[:, outcomes.first_cases] = scores * np.sqrt(outcomes.repeats)
        middle: Floats = root.T @ _squares_by_row(rows, by_case) @ root
    else:
        by_case[:, outcomes.first_cases] = scores * outcomes.repeats
        cluster = outcomes.cluster[outcomes.cases.row]
        middle = _squares_by_cluster(rows.design, by_case, cluster, root)
    variances, axes = np.linalg.eigh(middle * _correction(kind, outcomes, rows.size))
    # Few clusters leave a singular matrix; tests must see exact zeros there, not rounding.
    variances[variances < 1e-14 * variances[-1]] = 0.0
    return np.asarray(root @ (axes * np.sqrt(variances)))


def _correction(kind: str, outcomes: Outcomes, size: int) -> float:
    nobs, factor = outcomes.nobs, 1.0
    if outcomes.cluster is not None:
        clusters = int(outcomes.cluster.max()) + 1
        factor = clusters / (clusters - 1)
    if kind != "HC1":
        return factor
    if nobs <= size:
        raise ValueError(f"cov='HC1' needs more observations ({nobs:g}) than parameters ({size}).")
    return factor * (nobs - (outcomes.cluster is not None)) / (nobs - size)


def _squares_by_row(rows: Blocks, scores: Floats) -> Floats:
    columns = rows.design.columns
    grid = np.zeros((len(scores), columns, len(scores), columns))
    for k, other in zip(*np.triu_indices(len(scores)), strict=True):
        weight = scores[k] * scores[other]
        # A Gram matrix takes no negative weights.
        gram = rows.gram(np.maximum(weight, 0.0))
        if k != other:
            gram -= rows.gram(np.maximum(-weight, 0.0))
        grid[k, :, other] = grid[other, :, k] = gram
    return grid.reshape(rows.size, rows.size)


def _squares_by_cluster(design: Design, scores: Floats, cluster: Integers, root: Floats) -> Floats:
    """Rows are written out a run at a time, in the order of their clusters."""
    order = np.argsort(cluster, kind="stable")
    middle, unfinished, last = np.zeros_like(root), np.zeros((1, len(root))), -1
    for run in runs(design.rows, len(root)):
        rows = order[run]
        columns = design.take(rows).toarray()
        starts = np.flatnonzero(np.diff(cluster[rows], prepend=-1))
        parts = [np.add.reduceat(columns * score[rows, None], starts) for score in scores]
        sums = np.hstack(parts) @ root
        if cluster[rows[0]] == last:
            sums[:1] += unfinished
        else:
            sums = np.vstack([unfinished, sums])
        middle += sums[:-1].T @ sums[:-1]
        unfinished, last = sums[-1:], cluster[rows[-1]]
    return middle + unfinished.T @ unfinished
