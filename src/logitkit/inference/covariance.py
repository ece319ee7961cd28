"""Robust (sandwich) covariance: HC0 (White, Econometrica 1980), HC1 and HC3 (MacKinnon and White,
Journal of Econometrics 1985), by cluster (Liang and Zeger, Biometrika 1986), and for a stratified
survey (Binder, International Statistical Review 1983).

It is B M B. The bread B is the inverse information, and the meat M is the sum of squares of the
scores of the independent *units*: rows, strata or clusters. A *root* of B is an R with B = R R'.
The middle of R (R' M R) R' is near the identity, so its own root loses no digits.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family
from logitkit.families.outcomes import Observations, Outcomes, OutcomeTotals
from logitkit.fitting.optimum import Optimum
from logitkit.inference.clusters import ClusterSums, count_and_squares
from logitkit.inference.estimates import Estimates
from logitkit.inference.influence import approximate_deletion, row_scores
from logitkit.inference.numerics import norms
from logitkit.messages import option
from logitkit.objective.rows import Blocks
from logitkit.partitions import Partitions
from logitkit.partitions.hashing import hash_keys

# Scores that vary this little in some direction, beside the average, may have none there.
_SMALL = 1e-4
# A robust error this small beside the model's own is rounding.
_VANISHING = 1e-6
# A share of the information this small is none.
_NEGLIGIBLE = 1e-10
# The relative error of a long sum in a Hessian, with room to spare.
_ROUNDING = 1e-13


def estimate_robustly(
    model: Estimates,
    optimum: Optimum,
    family: Family,
    observed: Observations,
    root: Floats,
    kind: str,
) -> tuple[Estimates, int | None]:
    """The `model`'s estimates with a robust covariance, and the number of clusters if any.

    The argument `root` is the bread's, in the solver's coordinates. The estimates have no `root` if
    the scores measure nothing.
    """
    assert model.root is not None
    variances, axes, clusters = _decompose_meat(optimum, family, observed, root, kind)
    meat_root = axes * np.sqrt(variances)
    robust = replace(model, root=model.root @ meat_root)
    # Sampling weights scale the meat, since they shrink the model's errors and not robust ones.
    least_weight = observed.totals.least_weight
    typical = max(float(variances.sum()) / max(len(root), 1), least_weight)
    if variances.min(initial=np.inf) > _SMALL * typical:
        return robust, clusters

    unmeasured = _find_confined(optimum, observed.outcomes, root)
    # Scores may also vanish in several units at once, as in identical rows fitted exactly.
    coefficients = model.coef_root[model.is_estimated]
    candidates = coefficients / norms(coefficients)[:, None]
    if not observed.totals.grouped:
        # Rows, unlike clusters, are never too few to span every direction.
        candidates = np.vstack([candidates, axes.T])
    vanishes = norms(candidates @ meat_root) < _VANISHING * np.sqrt(least_weight)
    if vanishes.any():
        unmeasured = linalg.orth(np.hstack([unmeasured, candidates[vanishes].T]), _VANISHING)
    if not unmeasured.size:
        return robust, clusters

    robust = replace(robust, unmeasured_directions=model.root @ unmeasured * np.sqrt(typical))
    lacks_error = robust.is_unmeasured(model.uncentre(np.eye(model.size))) & model.is_estimated
    robust = replace(robust, unmeasured=tuple(np.flatnonzero(lacks_error).tolist()))
    infinite = 0 if model.unbounded is None else model.unbounded.shape[1]
    if unmeasured.shape[1] >= len(root) - infinite:
        robust = replace(robust, root=None, unmeasured_directions=None)
    return robust, clusters


def _decompose_meat(
    optimum: Optimum, family: Family, observed: Observations, root: Floats, kind: str
) -> tuple[Floats, Floats, int | None]:
    """The ascending eigenvalues and the eigenvectors of R' M R, and the number of clusters."""
    totals, expanded, units = observed.totals, family.expand_engine(root), None
    scores = _Scores(family, optimum.solution.coef, root if kind == "HC3" else None)
    partitions = optimum.loss.rows.partitions.zip(observed.outcomes)
    if observed.strata is not None:
        units, meat = _sum_within_strata(partitions, scores, observed, expanded)
    elif totals.grouped:
        units, meat = count_and_squares(partitions.map(scores.by_unit), expanded)
    else:
        meat = expanded.T @ partitions.total(scores.squares) @ expanded
    clusters = units if totals.clustered else None
    if observed.strata is None:
        meat *= _small_sample_factor(kind, family, totals, clusters, len(root))
    variances, axes = np.linalg.eigh(meat)
    # Few units leave a singular matrix; tests must see exact zeros there, not rounding.
    variances[variances < 1e-14 * variances.max(initial=0.0)] = 0.0
    if units is not None and observed.strata is None:
        variances[: max(len(variances) - units + 1, 0)] = 0.0
    return variances, axes, clusters


def _sum_within_strata(
    partitions: Partitions[tuple[Blocks, Outcomes]],
    scores: "_Scores",
    observed: Observations,
    root: Floats,
) -> tuple[int | None, Floats]:
    """The units, unless they are rows, and the squares of their scores about the strata's means.

    A unit with no row in the fit counts with a score of zero. One that is alone in its stratum is
    measured from the grand mean, which is zero.
    """
    strata, units = observed.strata, None
    assert strata is not None
    scales = np.sqrt(strata.unsampled * strata.units / np.maximum(strata.units - 1, 1))
    shares = (strata.units > 1) / np.sqrt(strata.units)

    def sum_scores(pair: tuple[Blocks, Outcomes]) -> tuple[ClusterSums, ClusterSums]:
        """Keyed by unit, if there are units, and by stratum."""
        stratum, unit = np.asarray(pair[1].survey_stratum)[pair[1].cases.row], pair[1].case_units
        codes, keys = pd.factorize(stratum if unit is None else unit)
        own, of_key = scores.by_unit(pair, codes), np.empty_like(keys)
        of_key[codes] = stratum
        place = strata.locate(of_key[own.keys])
        scaled = (sparse.diags_array(by[place]) @ own.sums for by in (scales, scales * shares))
        return ClusterSums(keys[own.keys], next(scaled)), ClusterSums(place, next(scaled))

    def square_rows(pair: tuple[Blocks, Outcomes]) -> Floats:
        return scores.squares(pair, scales[strata.locate(np.asarray(pair[1].survey_stratum))])

    sums, _ = partitions.map(sum_scores).persist(lambda _: None)
    if observed.totals.grouped:
        units, meat = count_and_squares(sums.map(itemgetter(0)), root)
    else:
        meat = root.T @ partitions.total(square_rows) @ root
    return units, meat - count_and_squares(sums.map(itemgetter(1)), root)[1]


@dataclass(frozen=True)
class _Scores:
    """The rows' scores. Given the bread's `root`, each is that of the fit without its row (HC3)."""

    family: Family
    coef: Floats
    root: Floats | None

    def _by_case(self, rows: Blocks, outcomes: Outcomes, factor: Floats) -> Floats:
        if self.root is None:
            scores = row_scores(rows, self.coef, self.family, outcomes)
        else:
            scores = approximate_deletion(rows, self.coef, self.family, outcomes, self.root).scores
        if np.isnan(scores).any():
            raise ValueError(
                option("cov", "HC3") + " is undefined here: a row has a leverage of one. Use 'HC1'."
            )
        # The cases of one row share its columns, so the first can carry the whole row's score.
        by_case = np.zeros((len(scores), rows.design.rows))
        by_case[:, outcomes.first_cases] = scores * factor
        return by_case

    def by_unit(self, pair: tuple[Blocks, Outcomes], keys: Integers | None = None) -> ClusterSums:
        rows, outcomes = pair
        if self.family.has_independent_rows:
            scores = self._by_case(rows, outcomes, outcomes.repeats)
        else:
            # Only a whole stratum has a score.
            scores = rows.residuals(self.coef)
        return ClusterSums.of(rows.design, scores, outcomes.case_units if keys is None else keys)

    def squares(self, pair: tuple[Blocks, Outcomes], scale: Floats | float = 1.0) -> Floats:
        rows, outcomes = pair
        scores = self._by_case(*pair, np.sqrt(outcomes.repeats) * scale)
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


def _small_sample_factor(
    kind: str, family: Family, totals: OutcomeTotals, clusters: int | None, size: int
) -> float:
    nobs = family.count_observations(totals.nobs, clusters)
    factor = 1.0 if clusters is None else clusters / (clusters - 1)
    if kind != "HC1":
        return factor
    if nobs <= size:
        raise ValueError(
            option("cov", "HC1") + f" needs more observations ({nobs:g}) than parameters ({size})."
        )
    return factor * (nobs - totals.clustered) / (nobs - size)


def _find_confined(optimum: Optimum, outcomes: Partitions[Outcomes], root: Floats) -> Floats:
    """The directions whose information all lies in one unit, as orthonormal columns to be
    multiplied by `root`.

    Along such a direction every other unit's score is zero. The scores sum to zero at the optimum,
    so that unit's is too, and a sandwich sees no variance there however much there is.

    Leaving out each unit in turn would cost a factorisation for each. Instead every unit gets two
    pseudo-random numbers, a and b. A direction shares its information among the units, and under
    those shares a and b have a variance, which is zero just when one unit has it all. Three
    reweighted Hessians give the variances of all directions, however many units there are.
    """
    keys = outcomes.with_values(range(len(outcomes))).map(lambda pair: _key_units(*pair))
    hessians = optimum.loss.rows.total_with(
        keys, partial(_reweighted_hessians, optimum.solution.coef)
    )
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


def _key_units(outcomes: Outcomes, partition: int) -> Integers:
    """A key for each case's cluster, its stratum or else its table's row."""
    units = outcomes.case_units
    return outcomes.cases.row.astype(np.int64) + (partition << 40) if units is None else units


def _reweighted_hessians(coef: Floats, rows: Blocks, keys: Integers) -> Floats:
    """Hessians with each row weighted by its unit's a, b and a² + b², for a and b from 1 to 2."""
    a, b = 1 + np.array(np.divmod(hash_keys(keys), np.uint64(2**32))) / 2**32

    def hessian(factor: Floats) -> Floats:
        likelihood: Any = rows.likelihood
        blocks = Blocks(rows.design, replace(likelihood, weight=rows.row_weights() * factor))
        return blocks.total(lambda own: own.likelihood.hessian(own.design, coef), len(coef) ** 2)

    return np.array([hessian(factor) for factor in (a, b, a**2 + b**2)])
