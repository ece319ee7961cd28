"""The loss that solvers minimise: a negative log-likelihood over all rows, plus penalties."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.costs import CHEAP_HESSIAN, FETCHING, hessian_work
from logitkit.objective.likelihoods.base import Curvature
from logitkit.objective.penalties import Lasso, Ridge
from logitkit.objective.rows import Block, Blocks, Rows
from logitkit.partitions import Partitions, threads

# The limit and the start of a move that is to be measured.
_Since = tuple[float, Floats]


class Point(NamedTuple):
    coef: Floats
    value: float
    gradient: Floats


class Hessian(NamedTuple):
    """A Hessian that is never formed: the `Curvature` of all the rows, with the ridge."""

    diagonal: Callable[[], Floats]
    product: Callable[[Floats], Floats]
    variances: Callable[[], Partitions[Floats]]
    rough_product: Callable[[Floats], Floats]


class Function(Protocol):
    """All that Newton's loop knows of the data."""

    def evaluate(self, coef: Floats) -> Point:
        """Value and gradient, from one pass over the rows."""

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        """Whether every margin that matters changes by less than `limit` between two points."""


class Objective(Function, Protocol):
    """A function whose Hessian can be formed."""

    @property
    def hessian_cost(self) -> float:
        """Roughly how many evaluations take as long as forming and factorising the Hessian."""

    @property
    def hessian_is_exact(self) -> bool: ...

    def hessian(self, coef: Floats) -> Floats: ...


class Loss:
    """The negative log-likelihood of `rows`, plus a ridge and a lasso if they are given.

    The lasso counts in the value but not in the derivatives. `pinned` names a parameter for each
    direction in which the loss is flat; steps leave those parameters where they are.
    """

    hessian_is_exact = True

    def __init__(
        self,
        rows: Rows,
        ridge: Ridge | None = None,
        pinned: Integers | None = None,
        lasso: Lasso | None = None,
    ) -> None:
        self.rows, self.ridge, self.pinned, self.lasso = rows, ridge, pinned, lasso
        self._shape = (rows.likelihood.predictors, rows.columns)
        self._slopes = self._shape[0] * self._shape[1]
        self.expansion = Expansion(rows)
        self.hessian_cost = self.expansion.hessian_cost
        if self.hessian_cost < CHEAP_HESSIAN:
            if not rows.partitions.in_memory:
                self.expansion = FusedExpansion(rows)
            elif lasso is None and SmallExpansion.suits(rows.partitions.whole()):
                self.expansion = SmallExpansion(rows)

    def without_fusion(self) -> Loss:
        """The same loss, whose passes compute only what is asked."""
        loss = copy.copy(self)
        loss.expansion = Expansion(self.rows)
        return loss

    def with_ridge_times(self, factor: float) -> Loss:
        loss = copy.copy(self)
        loss.ridge = self.ridge and replace(self.ridge, strength=factor * self.ridge.strength)
        return loss

    def evaluate(self, coef: Floats) -> Point:
        return self._point(coef, *self.expansion.slope(coef))

    def expand(self, coef: Floats) -> tuple[Point, Floats]:
        """`evaluate` and `hessian` from one pass."""
        value, gradient, hessian, _ = self.expansion.whole(coef)
        return self._point(coef, value, gradient), self._complete(hessian, True)

    def _point(self, coef: Floats, value: float, gradient: Floats) -> Point:
        if self.lasso is not None:
            value += self.lasso.value(coef)
        return Point(coef, value + self._add_ridge(coef, gradient), gradient)

    def _add_ridge(self, coef: Floats, gradient: Floats) -> float:
        if self.ridge is None:
            return 0.0
        value, slope = self.ridge.evaluate(self.rows.by_column(coef))
        gradient[: self._slopes] += slope.ravel()
        return value

    def hessian(self, coef: Floats, invertible: bool = True) -> Floats:
        return self._complete(self.expansion.hessian(coef), invertible)

    def _complete(self, hessian: Floats, invertible: bool) -> Floats:
        if invertible and self.rows.likelihood.symmetric:
            # The loss is flat where every class shifts alike. Curvature that way leaves steps
            # as they were, with each column's sum over the classes kept at zero.
            shifts = np.einsum("kjlj->klj", hessian.reshape(self._shape * 2))
            shifts += np.einsum("kkj->j", shifts) / len(shifts) ** 2
        if self.ridge is not None:
            for first in range(0, self._slopes, self._shape[1]):
                own = slice(first, first + self._shape[1])
                self.ridge.add_to(hessian[own, own])
        if self.pinned is not None:
            diagonal = hessian[self.pinned, self.pinned]
            hessian[self.pinned, self.pinned] = np.where(diagonal > 0, 2 * diagonal, 1.0)
        return hessian

    def centre_classes(self, step: Floats) -> Floats:
        """A symmetric model's step, less the part that shifts every class alike."""
        if not self.rows.likelihood.symmetric:
            return step
        by_column = self.rows.by_column(step)
        return np.ravel(by_column - by_column.mean(axis=0))

    def curvature(self, coef: Floats) -> Hessian:
        """The Hessian as an operator, for conjugate gradients."""

        def of_partition(partition: Blocks) -> tuple[Blocks, list[Curvature]]:
            return partition, partition.each(
                lambda block: block.likelihood.curvature(block.design, coef)
            )

        curvatures = self.rows.partitions.map(of_partition)

        def total(task: Callable[[Curvature], Floats]) -> Floats:
            return curvatures.total(lambda own: own[0].total_over(task, own[1], len(coef)))

        def diagonal() -> Floats:
            result = total(lambda block: block.diagonal())
            if self.ridge is not None:
                result[: self._slopes] += np.tile(self.ridge.diagonal(), self._shape[0])
            return result

        def product(vector: Floats, rough: bool = False) -> Floats:
            result = total(lambda own: ((rough and own.rough_product) or own.product)(vector))
            self._add_ridge(vector, result)
            return result

        return Hessian(
            diagonal,
            product,
            partial(curvatures.map, _join_variances),
            partial(product, rough=True),
        )

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.expansion.moves_less_than(limit, start, end)


class _Derivatives(NamedTuple):
    """What one pass adds up, with the largest change of any margin if that was asked."""

    value: float
    gradient: Floats
    hessian: Floats
    move: float = 0.0

    def plus(self, other: _Derivatives) -> _Derivatives:
        sums = self.value + other.value, self.gradient + other.gradient
        return _Derivatives(*sums, self.hessian + other.hessian, np.maximum(self.move, other.move))


class Expansion:
    """The terms of the likelihood's Taylor expansion, each from a pass of its own over the rows."""

    is_fused = False

    def __init__(self, rows: Rows) -> None:
        self._rows, self._partitions = rows, rows.partitions
        self.hessian_cost = hessian_work(rows) / (1.0 if rows.partitions.in_memory else FETCHING)

    @property
    def has_free_hessian(self) -> bool:
        """Whether `whole` takes little longer than `slope`, yet too long to do at every step."""
        if not self._partitions.in_memory:
            return self.is_fused and self._partitions.is_resident
        blocks = self._partitions.whole()
        return blocks.likelihood.expands_in_one_read(blocks.design)

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        return self._partitions.fold(partial(_slope, coef), lambda a, b: (a[0] + b[0], a[1] + b[1]))

    def hessian(self, coef: Floats) -> Floats:
        return self._rows.total(
            lambda own: own.likelihood.hessian(own.design, coef), len(coef) ** 2
        )

    def whole(self, coef: Floats, since: _Since | None = None) -> _Derivatives:
        """The value, the gradient and the Hessian from one pass."""
        return self._partitions.fold(partial(_expand, coef, since), _Derivatives.plus)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return bool(self._partitions.fold(partial(_move, limit, start, end), np.maximum) < limit)


class FusedExpansion(Expansion):
    """An expansion that takes all its terms in one pass, where fetching rows is most of a pass."""

    is_fused = True
    _latest: tuple[Floats, _Since | None, _Derivatives] | None = None

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        totals = self._at(coef)
        return totals.value, totals.gradient.copy()

    def hessian(self, coef: Floats) -> Floats:
        return self._at(coef).hessian.copy()

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return bool(self._at(end, (limit, start)).move < limit)

    def _at(self, coef: Floats, since: _Since | None = None) -> _Derivatives:
        if self._latest is not None and np.array_equal(self._latest[0], coef):
            _, own, totals = self._latest
            # A move measured against one limit also settles any larger one.
            if since is None or (own and own[0] <= since[0] and np.array_equal(own[1], since[1])):
                return totals
        self._latest = coef.copy(), since, self.whole(coef, since)
        return self._latest[2]


class SmallExpansion(Expansion):
    """An expansion of one block, where calling a pass is most of its time. Newton's method wants
    the Hessian wherever it has stepped, so that comes with the slope.
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._design, self._likelihood, _ = rows.partitions.whole().blocks[0]
        self._latest: tuple[Floats, Floats] | None = None

    @staticmethod
    def suits(partition: Blocks) -> bool:
        is_one_block = len(partition.blocks) == 1
        return is_one_block and partition.likelihood.expands_in_one_read(partition.design)

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        value, gradient, hessian = self._likelihood.expansion(self._design, coef)
        self._latest = coef, hessian
        return value, gradient

    def hessian(self, coef: Floats) -> Floats:
        # The caller may change the matrix, so it is handed out only once.
        latest, self._latest = self._latest, None
        return latest[1] if latest and latest[0] is coef else super().hessian(coef)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self._likelihood.largest_move(self._design, limit, start, end) < limit


def _join_variances(own: tuple[Blocks, list[Curvature]]) -> Floats:
    return np.hstack(threads.run(lambda block: cast(Any, block.variances)(), own[1]))


def _slope(coef: Floats, partition: Blocks) -> tuple[float, Floats]:
    if len(partition.blocks) == 1:
        return partition.likelihood.evaluate(partition.design, coef)

    def sums(block: Block) -> Floats:
        value, gradient = block.likelihood.evaluate(block.design, coef)
        return np.concatenate((gradient, (value,)))

    total = partition.total(sums, len(coef))
    return float(total[-1]), total[:-1]


def _expand(coef: Floats, since: _Since | None, partition: Blocks) -> _Derivatives:
    def sums(block: Block) -> Floats:
        value, gradient, hessian = block.likelihood.expansion(block.design, coef)
        return np.concatenate(((value,), gradient, hessian.ravel()))

    size, move = len(coef), 0.0 if since is None else _move(*since, coef, partition)
    total = partition.total(sums, size**2)
    gradient, hessian = total[1 : 1 + size], total[1 + size :]
    return _Derivatives(float(total[0]), gradient, hessian.reshape(size, size), move)


def _move(limit: float, start: Floats, end: Floats, partition: Blocks) -> float:
    if len(partition.blocks) == 1:
        return partition.likelihood.largest_move(partition.design, limit, start, end)
    moves = partition.each(
        lambda block: block.likelihood.largest_move(block.design, limit, start, end)
    )
    return float(np.max(moves))
