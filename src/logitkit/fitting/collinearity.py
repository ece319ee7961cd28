"""The exact linear relations among a fit's columns, and the new rows that break them.

Where columns are aliased, a linear predictor is estimable only for a row in the span of the
training rows (Searle, Linear Models, 1971). Any other row's score would depend on which of the
aliased columns was left out. An empty cell of an interaction is one such relation.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.fitting.fit import prepare
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.rank import drop_aliased
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.partitions.threads import numeric_context

# The share of the sizes of a relation's terms that their sum may keep through rounding.
ROUNDING = 1e-9
# A break this small beside the spread of every column in it changes no probability that matters.
_HARMLESS = 1e-5
# The same share for a difference of rows, whose subtraction has already cost digits.
_ROUNDING_OF_CHANGES = 1e-6
_RUN_ENTRIES = 2**20


@dataclass(frozen=True, eq=False)
class Collinearities:
    """Linear relations: `constant + weights @ (x - centre)` is zero in every training row x.

    Each holds to within its `tolerance`. `weights` has a row for each relation and a column for
    each feature, without the intercept.
    """

    weights: sparse.csr_array
    centre: Floats
    constant: Floats
    tolerance: Floats

    @classmethod
    def of(cls, optimum: Optimum) -> Collinearities | None:
        """The relations among a fit's columns; None if no column is aliased."""
        if optimum.settings.bounds is not None and not optimum.settings.penalised:
            optimum = replace(optimum, reparam=_check_rank_within_bounds(optimum))
        reparam, first = optimum.reparam, int(optimum.problem.intercept)
        if reparam.null_space is None or reparam.spread is None:
            return None
        # Rounding leaves tiny weights on columns that take no part. A constant column has no
        # spread, and is a relation by itself.
        sizes = np.abs(reparam.null_space) * reparam.spread
        is_own = np.isin(np.arange(sizes.shape[1]), optimum.aliased) & (reparam.null_space != 0)
        takes_part = is_own | (sizes > ROUNDING * sizes.max(axis=1, keepdims=True))
        null = np.where(takes_part, reparam.null_space, 0.0)
        least = np.where(takes_part, sizes, np.inf)[:, first:].min(axis=1)
        precision = np.where(optimum.problem.single, 1e-6, 1e-13)
        centre = reparam.centre[first:]
        tolerance = _HARMLESS * least + np.abs(null[:, first:]) @ (precision * np.abs(centre))
        found = cls(sparse.csr_array(null[:, first:]), centre, null[:, :first].sum(1), tolerance)
        # Columns that were rounded to float32 are aliased only roughly.
        worst = optimum.problem.cases.fold(
            lambda own: found._largest_excess(own.features), lambda a, b: np.maximum(a, b)
        )
        return replace(found, tolerance=np.maximum(tolerance, 10 * worst))

    @property
    def columns(self) -> Integers:
        """The features that take part in some relation."""
        return np.unique(self.weights.indices)

    @property
    def involves_intercept(self) -> bool:
        """Whether the columns of some relation sum to a constant other than zero."""
        return not self.is_estimable(1.0, -self.centre)

    def broken_by(self, features: Features) -> Flags:
        """Which rows break a relation."""
        return self._find_broken(features, ROUNDING)

    def broken_along(self, start: Features, end: Features) -> Flags:
        """Which rows' moves from `start` to `end` break a relation, however short they are."""
        dense, indexed = np.subtract(end.dense, start.dense, dtype=np.float64), None
        if start.indexed is not None and end.indexed is not None:
            indexed = sparse.csr_array(end.indexed.tocsr() - start.indexed.tocsr())
        changes = Features(dense, indexed, start.order)
        none = np.zeros(len(self.tolerance))
        through_origin = Collinearities(self.weights, np.zeros(len(self.centre)), none, none)
        return through_origin._find_broken(changes, _ROUNDING_OF_CHANGES)

    def is_estimable(self, intercept: float, slopes: Floats) -> bool:
        """Whether these weights on one predictor's centred coefficients give a unique value."""
        sums = self.weights @ slopes + self.constant * intercept
        sizes = abs(self.weights) @ np.abs(slopes) + np.abs(self.constant * intercept)
        return bool((np.abs(sums) <= _ROUNDING_OF_CHANGES * sizes).all())

    def _find_broken(self, features: Features, share: float) -> Flags:
        is_broken = np.zeros(features.shape[0], dtype=bool)
        for row, relation, excess in self._excesses(features, share):
            is_broken[row[excess > self.tolerance[relation]]] = True
        return is_broken

    def _largest_excess(self, features: Features) -> Floats:
        worst = np.zeros(len(self.tolerance))
        for _, relation, excess in self._excesses(features, ROUNDING):
            np.maximum.at(worst, relation, excess)
        return worst

    def _excesses(
        self, features: Features, share: float
    ) -> Iterator[tuple[Integers, Integers, Floats]]:
        """Rows, relations, and the size of each sum less `share` of the sizes of its terms.

        Most relations are among indicators that a row does not have, so all this is sparse.
        """
        used = self.columns
        blocks: list[Any] = [self.constant[None], self.weights[:, used].T]
        weights = sparse.vstack(blocks, format="csr")
        chosen, kept = features.select(used).compact()
        shifted = np.flatnonzero(self.centre[used])
        width = 1 + len(kept) + len(shifted) + int(np.count_nonzero(self.constant))
        length = 1 + _RUN_ENTRIES // width
        for start in range(0, features.shape[0], length):
            run = chosen.take(np.arange(start, min(start + length, features.shape[0])))
            if len(shifted):
                run = run.replace(
                    shifted, run.select(shifted).toarray() - self.centre[used[shifted]]
                )
            stored: list[Any] = [np.ones((run.shape[0], 1)), run.dense]
            stored += [] if run.indexed is None else [run.indexed.tocsr()]
            matrix = sparse.hstack(list(map(sparse.csr_array, stored)), "csr", np.float64)
            matrix = matrix[:, np.append(0, run.order + 1)]
            excess = sparse.coo_array(abs(matrix @ weights) - share * (abs(matrix) @ abs(weights)))
            yield start + excess.row, excess.col, excess.data


@numeric_context()
def _check_rank_within_bounds(optimum: Optimum) -> Reparametrisation:
    """Find the null space of bounded columns, which the fit itself does not look for.

    A relation counts only if the bounds leave the coefficients room to move along it.
    """
    problem, reparam, penalty = prepare(optimum.problem, optimum.settings)
    if penalty.is_free.sum() > LARGEST_HESSIAN:
        return optimum.reparam
    reparam = drop_aliased(reparam, problem, penalty.is_free)
    null, spread, coef = reparam.null_space, reparam.spread, optimum.coef[:, None]
    if null is None or spread is None:
        return reparam
    sizes = np.abs(null) * spread
    signs = np.sign(null) * (sizes >= ROUNDING * sizes.max(axis=1, keepdims=True))
    is_loose = np.zeros(len(null), dtype=bool)
    for move in (signs, -signs):
        is_stopped = (move < 0) & (coef <= penalty.lower) | (move > 0) & (coef >= penalty.upper)
        is_loose |= ~is_stopped.any(axis=-1).all(axis=0)
    return replace(reparam, null_space=null[is_loose] if is_loose.any() else None)
