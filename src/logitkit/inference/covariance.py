"""Robust covariance: B M B, where B is the inverse information and M the scores' sum of squares.

With B = R R', the middle of R (R' M R) R' is near the identity, so its root loses no digits.

Along such a direction every other unit's score is zero. The scores sum to zero at the optimum, so
that unit's is too, and a sandwich sees no variance there however much there is.

Leaving out each unit in turn would cost a factorisation for each. Instead every unit gets two
pseudo-random numbers, a and b. A direction shares its information among the units, and under those
shares a and b have a variance, which is zero just when one unit has it all. Three reweighted
Hessians give the variances of all directions, however many units there are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.optimum import Optimum
from logitkit.inference.clusters import ClusterSums, count_and_squares
from logitkit.inference.estimates import Estimates
from logitkit.inference.influence import deletion, row_scores
from logitkit.inference.numerics import norms
from logitkit.inference.observations import Observations, OutcomeTotals
from logitkit.messages import option
from logitkit.objective.rows import Blocks
from logitkit.partitions import Partitions
from logitkit.partitions.hashing import hash_keys

# Scores that vary this little in some direction, beside the average, may have none there.
_SUSPECT = 1e-4
# A robust error this small beside the model's own is rounding.
_VANISHING = 1e-6


def robust_estimates(
    model: Estimates,
    optimum: Optimum,
    family: Family,
    observed: Observations,
    root: Floats,
    kind: str,
) -> tuple[Estimates, int | None]:
    """The `model`'s estimates with a robust covariance, and the number of clusters if any.

    They have no `root` if the scores measure nothing. `root` here is that of the inverse
    information in the solver's coordinates.
    """
    assert model.root is not None
    variances, axes, clusters = _middle(optimum, family, observed, root, kind)
    middle_root = axes * np.sqrt(variances)
    robust = replace(model, root=model.root @ middle_root)
    # Sampling weights scale the middle, since they shrink the model's errors and not robust ones.
    least_weight = observed.totals.least_weight
    typical = max(float(variances.sum()) / max(len(root), 1), least_weight)
    if variances.min(initial=np.inf) > _SUSPECT * typical:
        return robust, clusters

    blind = confined_directions(_with_units(optimum, observed), optimum.solution.coef, root)
    # Scores may also vanish in several units at once, as in identical rows fitted exactly.
    coefficients = model.coef_root[model.is_estimated]
    suspects = coefficients / norms(coefficients)[:, None]
    if clusters is None and family.has_independent_rows:
        # Rows, unlike clusters, are never too few to span every direction.
        suspects = np.vstack([suspects, axes.T])
    vanishes = norms(suspects @ middle_root) < _VANISHING * np.sqrt(least_weight)
    if vanishes.any():
        blind = linalg.orth(np.hstack([blind, suspects[vanishes].T]), _VANISHING)
    if not blind.size:
        return robust, clusters

    robust = replace(robust, unmeasured_directions=model.root @ blind * np.sqrt(typical))
    lacks_error = robust.is_unmeasured(model.given(np.eye(model.size))) & model.is_estimated
    robust = replace(robust, unmeasured=tuple(np.flatnonzero(lacks_error).tolist()))
    infinite = 0 if model.unbounded is None else model.unbounded.shape[1]
    if blind.shape[1] >= len(root) - infinite:
        robust = replace(robust, root=None, unmeasured_directions=None)
    return robust, clusters


def _middle(
    optimum: Optimum, family: Family, observed: Observations, root: Floats, kind: str
) -> tuple[Floats, Floats, int | None]:
    """The ascending eigenvalues and the eigenvectors of R' M R, and the number of clusters."""
    tally, spread, units = observed.totals, family.expand_engine(root), None
    scores = _Scores(family, optimum.solution.coef, root if kind == "HC3" else None)
    parts = optimum.loss.rows.partitions.zip(observed.outcomes)
    if tally.clustered or not family.has_independent_rows:
        units, middle = count_and_squares(parts.map(scores.by_unit), spread)
    else:
        middle = spread.T @ parts.total(scores.squares) @ spread
    clusters = units if tally.clustered else None
    variances, axes = np.linalg.eigh(middle * _correction(kind, family, tally, clusters, len(root)))
    # Few units leave a singular matrix; tests must see exact zeros there, not rounding.
    variances[variances < 1e-14 * variances.max(initial=0.0)] = 0.0
    if units is not None:
        variances[: max(len(variances) - units + 1, 0)] = 0.0
    return variances, axes, clusters


def _with_units(optimum: Optimum, observed: Observations) -> Partitions[tuple[Blocks, Integers]]:
    """The engine's rows, each with a key for its cluster, its stratum or else its table's row."""

    def keys(pair: tuple[Outcomes, int]) -> Integers:
        outcomes, number = pair
        units = outcomes.case_units
        return outcomes.cases.row.astype(np.int64) + (number << 40) if units is None else units

    numbered = observed.outcomes.with_values(range(len(observed.outcomes)))
    return optimum.loss.rows.partitions.zip(numbered.map(keys))


def count_clusters(observed: Observations) -> int | None:
    """Those that reach the engine."""
    if not observed.totals.clustered:
        return None
    keys = observed.outcomes.map(lambda own: ClusterSums.empty(own.case_units))
    return count_and_squares(keys, np.empty((0, 0)))[0]


@dataclass(frozen=True)
class _Scores:
    """With the `root` of the covariance, each row's score is that under the fit without it."""

    family: Family
    coef: Floats
    root: Floats | None

    def _by_case(self, part: Blocks, outcomes: Outcomes, factor: Floats) -> Floats:
        if self.root is None:
            scores = row_scores(part, self.coef, self.family, outcomes)
        else:
            scores = deletion(part, self.coef, self.family, outcomes, self.root).scores
        if np.isnan(scores).any():
            raise ValueError(
                option("cov", "HC3") + " is undefined here: a row has a leverage of one. Use 'HC1'."
            )
        # The cases of one row share its columns, so the first can carry the whole row's score.
        by_case = np.zeros((len(scores), part.design.rows))
        by_case[:, outcomes.first_cases] = scores * factor
        return by_case

    def by_unit(self, pair: tuple[Blocks, Outcomes]) -> ClusterSums:
        part, outcomes = pair
        if self.family.has_independent_rows:
            scores = self._by_case(part, outcomes, outcomes.repeats)
        else:
            # Only a whole stratum has a score.
            scores = part.residuals(self.coef)
        return ClusterSums.of(part.design, scores, outcomes.case_units)

    def squares(self, pair: tuple[Blocks, Outcomes]) -> Floats:
        part, outcomes = pair
        scores, columns = self._by_case(*pair, np.sqrt(outcomes.repeats)), part.design.columns
        grid = np.zeros((len(scores), columns, len(scores), columns))
        for k, other in zip(*np.triu_indices(len(scores)), strict=True):
            weight = scores[k] * scores[other]
            # A Gram matrix takes no negative weights.
            gram = part.gram(np.maximum(weight, 0.0))
            if k != other:
                gram -= part.gram(np.maximum(-weight, 0.0))
            grid[k, :, other] = grid[other, :, k] = gram
        return grid.reshape(len(scores) * columns, -1)


def _correction(
    kind: str, family: Family, tally: OutcomeTotals, clusters: int | None, size: int
) -> float:
    nobs = family.count_observations(tally.nobs, clusters)
    factor = 1.0 if clusters is None else clusters / (clusters - 1)
    if kind != "HC1":
        return factor
    if nobs <= size:
        raise ValueError(
            option("cov", "HC1") + f" needs more observations ({nobs:g}) than parameters ({size})."
        )
    return factor * (nobs - tally.clustered) / (nobs - size)


# A share of the information this small is none.
_NEGLIGIBLE = 1e-10
# The relative error of a long sum in a Hessian, with room to spare.
_ROUNDING = 1e-13


def confined_directions(
    parts: Partitions[tuple[Blocks, Integers]], coef: Floats, root: Floats
) -> Floats:
    """Orthonormal columns that `root` turns into those directions.

    Each part comes with the key of each row's unit; `root @ root.T` is the inverse information.
    """
    hessians = parts.total(partial(_reweighted_hessians, coef))
    a, b, squares = root.T @ hessians @ root
    scaled = np.sqrt(hessians[0].diagonal())[:, None] * root

    def is_zero(variances: Floats, directions: Floats) -> Any:
        # A direction in which columns nearly cancel magnifies the rounding.
        return variances < _NEGLIGIBLE + _ROUNDING * np.square(scaled @ directions).sum(axis=0)

    # This leaves the directions that stay in the model when their rows are multiplied by a or b.
    variances, axes = np.linalg.eigh(squares - a @ a - b @ b)
    closed = axes[:, is_zero(variances, axes)]
    # Of those, the ones that a merely rescales lie within a single unit.
    means, axes = np.linalg.eigh(closed.T @ a @ closed)
    found = closed @ axes
    variances = np.square(a @ found - found * means).sum(axis=0)
    # A separating direction has no information in any unit, and so a mean of zero.
    return np.asarray(found[:, is_zero(variances, found) & (means > 0.5)])


def _reweighted_hessians(coef: Floats, pair: tuple[Blocks, Integers]) -> Floats:
    """With each row weighted by its unit's a, b and a² + b², where a and b lie from 1 to 2."""
    part, keys = pair
    a, b = 1 + np.array(np.divmod(hash_keys(keys), np.uint64(2**32))) / 2**32

    def hessian(factor: Floats) -> Floats:
        likelihood: Any = part.likelihood
        blocks = Blocks(part.design, replace(likelihood, weight=part.row_weights() * factor))
        return blocks.total(lambda own: own.likelihood.hessian(own.design, coef), len(coef) ** 2)

    return np.array([hessian(factor) for factor in (a, b, a**2 + b**2)])
