"""A likelihood's value, gradient and Hessian over all rows, in as few passes as pays."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.likelihoods.base import Curvature
from logitkit.objective.penalties import Lasso, Ridge
from logitkit.objective.rows import Block, Blocks, Rows

# Fetching rows from disk or a cluster makes a pass about this many times as long.
_FETCHING = 4.0
# A Hessian that costs fewer evaluations than this is worth taking at every step.
CHEAP_HESSIAN = 2.5


def hessian_work(rows: Rows) -> float:
    """Roughly how many evaluations in memory take as long as forming and factorising it."""
    predictors, width = rows.likelihood.predictors, rows.row_entries
    # In multiplications at the speed of a pass, which is slower once the rows outgrow the cache.
    # Dense products are faster, and scattered writes slower.
    speed = 3 if width <= rows.columns / 2 else 20 if rows.entries < 1e6 else 50
    gram = rows.entries * (2 + width / speed)
    hessian = gram * predictors * (predictors + 1) / 2 + rows.size**3 / 30
    overhead = 100_000
    return (hessian + overhead) / (rows.entries * (1 + predictors) / 2 + overhead)


class _Sums(NamedTuple):
    value: float
    gradient: Floats
    hessian: Floats
    move: float = 0.0

    def plus(self, other: _Sums) -> _Sums:
        return _Sums(
            self.value + other.value,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            np.maximum(self.move, other.move),
        )


# The limit and the start of a move that is to be measured.
_Since = tuple[float, Floats]


class _Pass(NamedTuple):
    coef: Floats
    since: _Since | None
    sums: _Sums

    def answers(self, coef: Floats, since: _Since | None) -> bool:
        """A move measured against one limit also settles any larger one."""
        if not np.array_equal(self.coef, coef):
            return False
        if since is None:
            return True
        own = self.since
        return own is not None and own[0] <= since[0] and np.array_equal(own[1], since[1])


class Expansion:
    """Each question is a pass of its own."""

    is_fused = False

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.hessian_cost = hessian_work(rows) / (1.0 if rows.partitions.in_memory else _FETCHING)

    @staticmethod
    def of(rows: Rows) -> Expansion:
        plain = Expansion(rows)
        fuses = not rows.partitions.in_memory and plain.hessian_cost < CHEAP_HESSIAN
        return FusedExpansion(rows) if fuses else plain

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        return self._rows.partitions.fold(
            partial(_slope, coef), lambda one, other: (one[0] + other[0], one[1] + other[1])
        )

    def hessian(self, coef: Floats) -> Floats:
        return self._rows.partitions.total(partial(_hessian, coef))

    @property
    def takes_hessian_freely(self) -> bool:
        """Whether `whole` takes little longer than `slope`, yet too long to do at every step."""
        parts = self._rows.partitions
        if not parts.in_memory:
            return self.is_fused and parts.is_resident
        return parts.whole().likelihood.expands_in_one_read(parts.whole().design)

    def whole(self, coef: Floats) -> tuple[float, Floats, Floats]:
        return self._rows.partitions.fold(lambda part: _Sums(*_expansion(coef, part)), _Sums.plus)[
            :3
        ]

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return bool(
            self._rows.partitions.fold(partial(_move, limit, start, end), np.maximum) < limit
        )


class FusedExpansion(Expansion):
    """Where fetching the rows is most of a pass, one pass answers everything about a point."""

    is_fused = True
    _latest: _Pass | None = None

    def slope(self, coef: Floats) -> tuple[float, Floats]:
        sums = self._at(coef)
        return sums.value, sums.gradient.copy()

    def hessian(self, coef: Floats) -> Floats:
        return self._at(coef).hessian.copy()

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return bool(self._at(end, (limit, start)).move < limit)

    def _at(self, coef: Floats, since: _Since | None = None) -> _Sums:
        def sums(part: Blocks) -> _Sums:
            move = 0.0 if since is None else _move(*since, coef, part)
            return _Sums(*_expansion(coef, part), move)

        if self._latest is None or not self._latest.answers(coef, since):
            self._latest = _Pass(coef.copy(), since, self._rows.partitions.fold(sums, _Sums.plus))
        return self._latest.sums


def _slope(coef: Floats, part: Blocks) -> tuple[float, Floats]:
    if len(part.blocks) == 1:
        return part.likelihood.evaluate(part.design, coef)

    def sums(block: Block) -> Floats:
        value, gradient = block.likelihood.evaluate(block.design, coef)
        return np.concatenate((gradient, (value,)))

    total = part.total(sums, len(coef))
    return float(total[-1]), total[:-1]


def _expansion(coef: Floats, part: Blocks) -> tuple[float, Floats, Floats]:
    def sums(block: Block) -> Floats:
        value, gradient, hessian = block.likelihood.expansion(block.design, coef)
        return np.concatenate(((value,), gradient, hessian.ravel()))

    size = len(coef)
    total = part.total(sums, size**2)
    return float(total[0]), total[1 : 1 + size], total[1 + size :].reshape(size, size)


def _hessian(coef: Floats, part: Blocks) -> Floats:
    return part.total(lambda block: block.likelihood.hessian(block.design, coef), len(coef) ** 2)


def _move(limit: float, start: Floats, end: Floats, part: Blocks) -> float:
    if len(part.blocks) == 1:
        return part.likelihood.largest_move(part.design, limit, start, end)
    moves = part.each(lambda block: block.likelihood.largest_move(block.design, limit, start, end))
    return float(np.max(moves))


class Point(NamedTuple):
    coef: Floats
    value: float
    gradient: Floats


class Objective(Protocol):
    """All that a solver knows of the data."""

    @property
    def hessian_cost(self) -> float:
        """Roughly how many evaluations take as long as forming and factorising the Hessian."""

    @property
    def hessian_is_exact(self) -> bool: ...

    def evaluate(self, coef: Floats) -> Point:
        """Value and gradient, from one pass over the rows."""

    def hessian(self, coef: Floats) -> Floats: ...

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        """Whether every margin that matters changes by less than `limit` between two points."""


class Loss:
    """`pinned` names a parameter for each direction in which the loss is flat; steps leave those
    parameters where they are. A lasso counts in the value but not in the derivatives.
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
        self.expansion = Expansion.of(rows)
        self.hessian_cost = self.expansion.hessian_cost

    def unfused(self) -> Loss:
        """The same loss, whose passes compute only what is asked."""
        loss = copy.copy(self)
        loss.expansion = Expansion(self.rows)
        return loss

    def evaluate(self, coef: Floats) -> Point:
        return self._point(coef, *self.expansion.slope(coef))

    def expand(self, coef: Floats) -> tuple[Point, Floats]:
        """`evaluate` and `hessian` from one pass."""
        value, gradient, hessian = self.expansion.whole(coef)
        return self._point(coef, value, gradient), self._completed(hessian, True)

    def _point(self, coef: Floats, value: float, gradient: Floats) -> Point:
        if self.lasso is not None:
            value += self.lasso.value(coef)
        return Point(coef, value + self._add_ridge(coef, gradient), gradient)

    def _add_ridge(self, coef: Floats, gradient: Floats) -> float:
        if self.ridge is None:
            return 0.0
        value, pull = self.ridge.evaluate(self.rows.by_column(coef))
        gradient[: self._slopes] += pull.ravel()
        return value

    def hessian(self, coef: Floats, invertible: bool = True) -> Floats:
        return self._completed(self.expansion.hessian(coef), invertible)

    def _completed(self, hessian: Floats, invertible: bool) -> Floats:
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

    def balanced(self, step: Floats) -> Floats:
        """A symmetric model's step, less the part that shifts every class alike."""
        if not self.rows.likelihood.symmetric:
            return step
        by_column = self.rows.by_column(step)
        balanced: Floats = (by_column - by_column.mean(axis=0)).ravel()
        return balanced

    def curvature(self, coef: Floats) -> Curvature:
        def of_part(part: Blocks) -> tuple[Blocks, list[Curvature]]:
            return part, part.each(lambda block: block.likelihood.curvature(block.design, coef))

        parts = self.rows.partitions.map(of_part)

        def total(task: Callable[[Curvature], Floats]) -> Floats:
            return parts.total(lambda own: own[0].total_over(task, own[1], len(coef)))

        def diagonal() -> Floats:
            result = total(lambda block: block.diagonal())
            if self.ridge is not None:
                result[: self._slopes] += np.tile(self.ridge.diagonal(), self._shape[0])
            return result

        def product(vector: Floats) -> Floats:
            result = total(lambda block: block.product(vector))
            self._add_ridge(vector, result)
            return result

        return Curvature(diagonal, product)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.expansion.moves_less_than(limit, start, end)
