"""Fits to data that hold huge entries, such as a fill value of 1e30.

A row with such an entry has no loss on its right side and an enormous one on the other, so it acts
as a linear constraint on the coefficients. Newton's method cannot follow so sharp a bend: the row
swamps the Hessian, and rounding alone can move its margin by more than the bend's width. Dividing
the row's huge entries by a constant keeps the constraint and widens the bend. So they are scaled
until no term x_ij coef_j exceeds a cap, and the fit is repeated until the factors settle. Rows that
contradict each other drive a coefficient towards zero, and so return to their full size.

The error in the coefficients is about 20 / cap. As in a barrier method, a low cap is safe, and
higher ones are then tried.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Problem
from logitkit.fitting.rank import drop_aliased, rescale, sum_squares
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.settings import Settings
from logitkit.objective.costs import LARGEST_HESSIAN
from logitkit.objective.likelihoods.base import SATURATED
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.rows import Blocks, Rows
from logitkit.solvers.solution import Status

# An entry this many times its column's ordinary size is huge, or large.
_HUGE, _LARGE = 1e5, 1e2
_CAPS = (1e6, 1e9, np.inf)
# The fits at two caps agree in their objectives to this share, unless rounding misled the second.
_AGREEMENT = 1e-5
# Beyond this margin a row's loss is too small for its scale to matter.
_SAFE_MARGIN = 5.0
_MOST_ROUNDS = 12
# A fit under a higher cap that needs more steps than this is lost in rounding.
_MOST_STEPS = 150
# A far row's margin gains one unit in a step, so it makes a fit take more steps than this.
_USUAL_STEPS = 15
# Rows that contradict each other stop a fit sooner, but hold a coefficient below this.
_TINY = 1e-7


# A fit from settings, columns, a warm start, and whether separation has been ruled out.
_Solve = Callable[[Settings, Reparametrisation, Floats | None, bool], Optimum]


def hints_at_huge_entries(optimum: Optimum) -> bool:
    """Whether a fit shows a sign of huge entries, and so is worth a pass in search of them."""
    solution = optimum.solution
    if not solution.converged:
        return True
    # Maximum likelihood forms the Hessian, whose condition would have stopped the fit.
    if not optimum.settings.constrained:
        return False
    sizes = np.abs(solution.coef)
    return len(solution.history) > _USUAL_STEPS or bool(((sizes > 0) & (sizes < _TINY)).any())


class _Scaling(NamedTuple):
    """A shrinking of the entries of `columns` above `limits`, until times `coef` they are `cap`."""

    columns: Integers
    limits: Floats
    coef: Floats
    cap: float

    def entries(self, partition: Blocks) -> tuple[Floats, Floats]:
        """The entries in `columns`, and the factor for each."""
        values = partition.design.select(self.columns).toarray()
        is_huge = np.abs(values) > self.limits
        terms = (np.abs(values) * is_huge * self.coef).max(axis=1, keepdims=True)
        # Large entries beside a huge one shrink with it, or the constraint would turn.
        is_large = np.abs(values) > self.limits * (_LARGE / _HUGE)
        return values, np.where(is_large, 1 / np.fmax(terms / self.cap, 1.0), 1.0)

    def apply(self, partition: Blocks) -> Blocks:
        values, factors = self.entries(partition)
        if factors.min() == 1:
            return partition
        return Blocks(
            partition.design.replace(self.columns, (values * factors).T), partition.likelihood
        )

    def change_to(self, other: _Scaling, partition: Blocks) -> float:
        """The largest ratio between an entry's two factors."""
        ratios = self.entries(partition)[1] / other.entries(partition)[1]
        return float(max(ratios.max(), 1 / ratios.min()))

    def least_margin(self, parameters: Floats, partition: Blocks) -> float:
        """The least margin among the scaled rows, both with and without their scaling."""
        rows = np.flatnonzero(self.entries(partition)[1].min(axis=1) < 1)
        if not len(rows):
            return np.inf
        few = Blocks(partition.design.take(rows), partition.likelihood.take(rows))
        return float(np.min([own.margins(parameters, True) for own in (few, self.apply(few))]))


def find_scaling(rows: Rows) -> _Scaling | None:
    """The first scaling to try, or None if the rows have no huge entries."""
    if not isinstance(rows.likelihood, ClassLikelihood):
        return None
    sizes = rows.partitions.fold(_ordinary_sizes, lambda one, other: np.minimum(one, other))
    sizes = np.where(sizes < np.inf, sizes, 1.0)
    squares = rows.partitions.total(sum_squares)
    columns = np.flatnonzero(np.sqrt(squares) > _HUGE * sizes)
    # These columns are written out, which very wide sparse data cannot afford.
    if not 0 < len(columns) * rows.count <= max(4 * rows.entries, 1e7):
        return None
    first = _Scaling(columns, _HUGE * sizes[columns], 1 / sizes[columns], _CAPS[0])
    unscaled = first._replace(cap=np.inf)
    return None if rows.partitions.fold(partial(first.change_to, unscaled), max) == 1 else first


class _ScaledFit(NamedTuple):
    optimum: Optimum
    scaling: _Scaling
    margin: float  # the least among the scaled rows
    value: float  # the objective at the coefficients as they were returned

    @property
    def is_valid(self) -> bool:
        """Whether the fit to the scaled rows is also the fit to the real ones."""
        return self.optimum.solution.converged and self.margin > _SAFE_MARGIN

    def improves_on(self, earlier: _ScaledFit) -> bool:
        if not earlier.is_valid:
            is_as_low = self.value <= earlier.value * (1 + _AGREEMENT)
            return self.optimum.solution.converged and is_as_low
        # Combined columns can hold a margin that the user's coefficients would lose to rounding.
        is_combined = self.scaling.cap == np.inf and self.optimum.reparam.mix is not None
        return self.is_valid and self.value <= earlier.value and not is_combined


class HugeEntries:
    """Centred columns that have huge entries, to be fitted once or along a path."""

    def __init__(
        self, centred: Reparametrisation, first: _Scaling, ranked: Reparametrisation
    ) -> None:
        self._centred, self._first = centred, first
        self._aliased, self._relations = np.setdiff1d(centred.kept, ranked.kept), ranked.null_space
        self._latest: _ScaledFit | None = None
        self._is_finite = False

    @classmethod
    def find(cls, centred: Reparametrisation, problem: Problem, free: Flags) -> HugeEntries | None:
        """Look for huge entries. `free` marks the columns that a fit would drop if aliased."""
        if (first := find_scaling(centred.rows)) is None:
            return None
        # With more columns than rows, the relations would pass through the huge entries.
        free = free & (free.sum() <= min(LARGEST_HESSIAN, centred.rows.count))
        return cls(centred, first, drop_aliased(rescale(centred, 1.0 * ~free), problem, free))

    def fit(self, solve: _Solve, settings: Settings) -> Optimum:
        """The optimum, whose rows are the scaled ones.

        It has stalled if rows that contradict each other need huge terms to cancel. Its
        coefficients are then close, but too coarse to give those rows' own probabilities.
        """
        best = self._latest
        if best is not None and best.is_valid:
            best = self._fit_scaled(solve, settings, best.scaling, best.optimum.coef)
        if best is None or not best.is_valid:
            best = self._raise_cap(solve, self._iterate_scaling(solve, settings))
        self._latest, solution = best, best.optimum.solution
        if solution.converged and not best.is_valid:
            solution = replace(solution, status=Status.STALLED)
        return replace(best.optimum, settings=settings, solution=solution)

    def _raise_cap(self, solve: _Solve, best: _ScaledFit) -> _ScaledFit:
        settings = best.optimum.settings
        brief = replace(settings, max_iter=min(settings.max_iter, _MOST_STEPS))
        # Centring coefficients over the classes would round away a difference of 1e-29.
        is_multinomial = self._centred.rows.likelihood.predictors > 1
        for cap in _CAPS[1:]:
            if best.margin > SATURATED or (cap == np.inf and best.is_valid and is_multinomial):
                break
            trial = self._fit_scaled(solve, brief, best.scaling._replace(cap=cap))
            if not trial.improves_on(best):
                break
            best = trial
        return best

    def _iterate_scaling(self, solve: _Solve, settings: Settings) -> _ScaledFit:
        rows, scaling = self._centred.rows, self._first
        for _ in range(_MOST_ROUNDS):
            trial = self._fit_scaled(solve, settings, scaling)
            if trial.is_valid:
                break
            coef = np.abs(trial.optimum.coef[:, scaling.columns]).max(axis=0)
            scaling = scaling._replace(coef=coef)
            if rows.partitions.fold(partial(trial.scaling.change_to, scaling), max) < 3:
                break
        return trial

    def _fit_scaled(
        self, solve: _Solve, settings: Settings, scaling: _Scaling, start: Floats | None = None
    ) -> _ScaledFit:
        rows = self._centred.rows
        scaled = replace(rows, partitions=rows.partitions.map(scaling.apply))
        if self._relations is not None:
            scaled = scaled.with_designs(partial(_restore_aliased, self._aliased, self._relations))
        optimum = solve(settings, replace(self._centred, rows=scaled), start, self._is_finite)
        # Under a higher cap the ordinary rows would pass for rounding, and feign separation.
        self._is_finite |= optimum.solution.converged and optimum.separation is None
        margin = partial(scaling.least_margin, _centred_parameters(optimum))
        value = optimum.loss.evaluate(optimum.solution.coef).value
        return _ScaledFit(optimum, scaling, rows.partitions.fold(margin, np.minimum), value)


def _restore_aliased(aliased: Integers, relations: Floats, design: Design) -> Design:
    """Compute the aliased columns from the others again, since scaling breaks their relations."""
    weights = -relations / relations[:, aliased].diagonal()[:, None]
    weights[:, aliased] = 0.0
    return design.replace(aliased, design.matvec(weights))


def _ordinary_sizes(partition: Blocks) -> Floats:
    """Each column's least root mean square over small groups of rows; inf if all are zero."""
    sizes = np.full(partition.design.columns, np.inf)
    for group in partition.likelihood.typical_rows(partition.design.rows, 64).reshape(4, -1).T:
        squares = partition.design.take(group).gram_diagonal(np.full(4, 0.25))
        sizes = np.where(squares > 0, np.minimum(sizes, np.sqrt(squares)), sizes)
    return sizes


def _centred_parameters(optimum: Optimum) -> Floats:
    """The solution on all the centred columns, as they were before any were dropped or mixed."""
    coef, rows = optimum.solution.coef, optimum.loss.rows
    slopes = rows.by_column(coef) @ optimum.reparam.mixing().T
    return np.concatenate([slopes.ravel(), coef[len(coef) - rows.likelihood.extras :]])
