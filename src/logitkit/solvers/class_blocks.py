"""A block-diagonal preconditioner for a multinomial model with a ridge, a block for each class.

With correlated columns it needs far fewer products than the diagonal. At first the blocks are
multiples of one matrix, the covariance of the columns within classes, which makes the whole a
Kronecker product, as in K-FAC (Martens and Grosse, ICML 2015). If the solves stay long, as under a
weak penalty, each class gets a covariance of its own. Every row counts by its curvature.
"""

from functools import partial

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import class_block_costs, gram_sample
from logitkit.objective.loss import Hessian
from logitkit.objective.penalties import Ridge
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import threads
from logitkit.solvers.diagonal import Operator

# Blocks that cost no more products than this are formed before any have been spent.
_CREDIT = 8
_WORST_CONDITION = 1e13
# Single precision serves up to this condition number, and while the roots of the Hessian's
# diagonal are within this factor of one.
_SINGLE_CONDITION, _SINGLE_RANGE = 1e9, 1e10


class ClassBlocks:
    """The blocks of one fit. They are formed anew once the products since would have paid for it.

    The caller adds each product to `products`.
    """

    def __init__(self, rows: Rows, costs: list[float]) -> None:
        self._rows, self._costs = rows, costs
        self._level = 0  # 0 for no blocks, 1 for a shared covariance, and 2 for one per class
        self._patience, self.products = 1.5, _CREDIT
        self._inverse: Operator | None = None
        self._is_new = self._is_benign = self._has_stalled = False

    @classmethod
    def of(cls, rows: Rows) -> "ClassBlocks | None":
        """None if these rows are better served by the diagonal throughout."""
        return cls(rows, costs) if (costs := class_block_costs(rows)) else None

    @property
    def allows_rough_products(self) -> bool:
        return self._is_benign and not self._has_stalled

    @property
    def is_overdue(self) -> bool:
        """Whether a solve should stop short, for the sake of better blocks."""
        costs = self._costs[: self._level + 1]
        return bool(costs) and self.products > self._patience * (costs[-1] + _CREDIT)

    def inverse(self, hessian: Hessian, ridge: Ridge, is_stale: bool) -> Operator | None:
        """The blocks' inverse, or None while the diagonal must do.

        `is_stale` says that the last step has changed the curvature.
        """
        level, is_overdue = sum(cost <= self.products for cost in self._costs), self.is_overdue
        if is_overdue and self._is_new and level == self._level:
            # There are no better blocks, so the solves need more time, or more digits.
            self._patience, self._has_stalled = 2 * self._patience, True
        self._is_new = level > self._level or (
            level == self._level > 0 and (is_stale or is_overdue)
        )
        if self._is_new:
            self._inverse = None  # to free its memory
            self._level, self.products = level, 0
            self._form(hessian, ridge)
        return self._inverse

    def _form(self, hessian: Hessian, ridge: Ridge) -> None:
        rows, variances = self._rows, hessian.variances()
        classes = np.arange(rows.likelihood.predictors)
        groups = np.split(classes, 1 if self._level == 1 else len(classes))
        sums = rows.total_with(variances, _weighted_sums)
        totals = np.maximum(sums[:, 0], 1e-300)
        means, share = sums[:, 1:] / totals[:, None], gram_sample(rows, len(groups)) / rows.count

        def factorise(group: Integers) -> list[tuple[Integers, Cholesky]]:
            gram = rows.total_with(variances, partial(_centred_gram, group, means[group], share))
            # Classes whose curvatures are within a factor of three share a Cholesky factor too.
            thirds = np.log(np.minimum(totals[group].max() / totals[group], 1e3)) // np.log(3)
            factors = []
            for members in (group[thirds == third] for third in np.unique(thirds)):
                block = gram * (totals[members].mean() / totals[group].sum())
                ridge.add_to(block)
                factors.append((members, Cholesky(block)))
            return factors

        by_group = threads.run(factorise, groups) if np.isfinite(sums).all() else []
        factors = [each for own in by_group for each in own]
        condition = max((factor.condition for _, factor in factors), default=np.inf)
        if condition > _WORST_CONDITION:
            self._costs, self._level, self._is_benign = [], 0, False
            return
        sizes = np.log([factor.lower.diagonal() for _, factor in factors])
        is_in_range = np.abs(sizes).max() < np.log(_SINGLE_RANGE)
        self._is_benign = bool(is_in_range and condition < _SINGLE_CONDITION)
        self._inverse = partial(_solve, factors, means)


def _solve(factors: list[tuple[Integers, Cholesky]], means: Floats, vector: Floats) -> Floats:
    """Each class's factor is that of the columns less their `means` in the class."""
    slopes = vector.reshape(means.shape)
    slopes = slopes - slopes[:, :1] * means
    for members, factor in factors:
        own = members if len(members) > 1 else members[0]
        slopes[own] = factor.solve(slopes[own].T).T
    slopes[:, 0] -= np.einsum("kj,kj->k", slopes, means)
    return slopes.ravel()


def _weighted_sums(partition: Blocks, variances: Floats) -> Floats:
    """Each class's total curvature, and then its sums of the columns that an intercept centres."""
    sums = np.zeros((len(variances), 1 + partition.design.columns))
    sums[:, 0] = variances.sum(axis=1)
    if partition.design.intercept:
        sums[:, 2:] = partition.rmatvec(variances)[:, 1:]
    return sums


def _centred_gram(
    group: Integers, means: Floats, share: float, partition: Blocks, variances: Floats
) -> Floats:
    """The sum over some classes of the Gram matrices about their means, from a share of rows."""
    variances = variances[group]
    weight = variances.sum(axis=0)
    # Rows are drawn in proportion to their curvature, systematically and so with no random numbers.
    chance = np.minimum(weight * (share / max(weight.mean(), 1e-300)), 1.0)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))
    if not len(chosen):
        return np.zeros((partition.design.columns,) * 2)
    if 2 * len(chosen) < partition.design.rows:
        partition = Blocks(partition.design.take(chosen), partition.likelihood.take(chosen))
        variances = variances[:, chosen] / chance[chosen]
    gram = partition.gram(variances.sum(axis=0))
    if partition.design.intercept:
        sums = partition.rmatvec(variances)
        cross = (sums - means * sums[:, :1] / 2).T @ means
        gram -= cross + cross.T
        gram[0, 1:] = gram[1:, 0] = 0.0
    return gram
