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
    if outcomes.stratum is None:
        middle = _middle_of_rows(optimum, family, outcomes, root, kind)
    else:
        middle = _middle_of_strata(optimum, outcomes, root)
    variances, axes = np.linalg.eigh(middle * _correction(kind, outcomes, len(root)))
    # Few clusters leave a singular matrix; tests must see exact zeros there, not rounding.
    variances[variances < 1e-14 * variances[-1]] = 0.0
    return np.asarray(root @ (axes * np.sqrt(variances)))


def _middle_of_strata(optimum: Optimum, outcomes: Outcomes, root: Floats) -> Floats:
    """Only a whole stratum has a score."""
    rows, units = optimum.loss.rows, outcomes.cluster
    units = outcomes.stratum if units is None else units
    assert units is not None
    residuals = rows.residuals(optimum.solution.coef)
    return _squares_by_cluster(rows.design, residuals, units[outcomes.cases.row], root)


def _middle_of_rows(
    optimum: Optimum, family: Family, outcomes: Outcomes, root: Floats, kind: str
) -> Floats:
    rows, spread = optimum.loss.rows, family.by_predictor(root)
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
        return spread.T @ _squares_by_row(rows, by_case) @ spread
    by_case[:, outcomes.first_cases] = scores * outcomes.repeats
    return _squares_by_cluster(rows.design, by_case, outcomes.cluster[outcomes.cases.row], spread)


def _correction(kind: str, outcomes: Outcomes, size: int) -> float:
    strata, clusters = outcomes.strata, outcomes.n_clusters
    nobs = outcomes.nobs if strata is None else strata.informative
    if clusters == 1 or (strata is not None and nobs == 1):
        raise ValueError(
            "Robust covariance needs informative strata in two clusters or more; these lie in one."
        )
    factor = 1.0 if clusters is None else clusters / (clusters - 1)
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
    return grid.reshape(len(scores) * columns, -1)


def _squares_by_cluster(design: Design, scores: Floats, cluster: Integers, root: Floats) -> Floats:
    """Rows are written out a run at a time, in the order of their clusters."""
    order = np.argsort(cluster, kind="stable")
    size = root.shape[1]
    middle, unfinished, last = np.zeros((size, size)), np.zeros((1, size)), -1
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
