"""A multinomial ridge fit to sparse data with far more columns than rows, in the rows' terms.

The optimal slopes are a combination of the rows (the representer theorem): alpha X / ridge, with an
alpha for each class and row. The linear predictors are then alpha K, where K = X X' / ridge is the
kernel matrix. Newton-CG on alpha handles far shorter vectors, and they stay in cache. See Chapelle,
"Training a support vector machine in the primal", Neural Computation 2007.
"""

from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats
from logitkit.design.compiled import Compiled, design_of
from logitkit.design.features import Features
from logitkit.kernels.calls import Matrix, SparseRows
from logitkit.objective.likelihoods.multinomial import Multinomial
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Ridge
from logitkit.partitions import threads
from logitkit.solvers.newton import Directions, Proposal, Stopping, newton
from logitkit.solvers.newton_cg import conjugate_gradients, forcing_term
from logitkit.solvers.solution import Solution, Status

# Columns of very unequal size are slow here, and are left to a method that scales them.
_MOST_PRODUCTS, _MOST_STEPS = 1000, 50


def suits_row_space(loss: Loss) -> bool:
    """Whether a loss can be minimised here, and its coefficients would be most of the work."""
    rows, ridge = loss.rows, loss.ridge
    if not (rows.columns > 2 * rows.count and 4 * rows.size > rows.entries > 1e4):
        return False
    if not (rows.partitions.in_memory and rows.likelihood.symmetric and ridge is not None):
        return False
    design = rows.partitions.whole().design
    is_sparse = isinstance(design, Compiled) and not design.features.dense.size
    return is_sparse and design.intercept and ridge.mix is None and bool(ridge.strength[1:].all())


def fit_in_row_space(loss: Loss, stopping: Stopping) -> Solution | None:
    """The optimum, or None if a limit on the work comes first.

    It has stalled unless the gradient in the coefficients themselves proves it the optimum.
    """
    stopping = stopping.for_iterative_steps(loss.rows.size, loss.rows.entries)
    if (found := _descend(loss, stopping)) is None:
        return None
    _, value, gradient = loss.evaluate(found.coef)
    by_class, ridge = loss.rows.by_column(gradient), cast(Ridge, loss.ridge).strength
    # No direction has less curvature than the ridge's, which bounds the fall that is left.
    centred = (own[1:] - own[0] * loss.rows.means[1:] for own in by_class)
    fall = sum(own @ (own / ridge[1:]) for own in centred) / 2
    return found if fall <= stopping.tol**2 * value else replace(found, status=Status.STALLED)


def _descend(loss: Loss, stopping: Stopping) -> Solution | None:
    own = _RowSpace(loss)
    limits = replace(stopping, max_iter=min(stopping.max_iter, _MOST_STEPS), condition_limit=None)
    try:
        solution = newton(own, own, own.start, limits)
    except _TooSlowError:
        return None
    if not solution.converged:
        return None
    coef = own.to_coefficients(solution.coef)
    return replace(solution, coef=coef, step=np.zeros(len(coef)))


class _TooSlowError(Exception):
    """The products allowed have been spent."""


class _Kernel:
    """Products with the kernel matrix, which is never formed. Each thread takes some columns."""

    def __init__(self, features: Features, ridge: Floats) -> None:
        assert features.indexed is not None
        columns = sparse.csr_array(features.indexed.tocsr().T)[features.order]
        count, rows = columns.shape
        stored = SparseRows(rows, columns.indptr, columns.indices, columns.data)
        matrix = Matrix(np.empty((count, 0)), np.empty(0), stored)
        # Each block returns a whole product, which must be small beside the block. A column costs
        # about as much as four of its entries.
        work = columns.indptr + 4 * np.arange(count + 1)
        blocks = 2 * int(np.clip(work[-1] // (200 * rows), 1, 8))
        cuts = np.searchsorted(work, np.linspace(0, work[-1], blocks + 1)).tolist()
        self._blocks = [(matrix.block(a, b), 1 / ridge[a:b]) for a, b in pairwise(cuts)]

    def slopes(self, alpha: Floats) -> Floats:
        """alpha X / ridge, after a column of zeros for the intercepts."""
        padded = np.pad(alpha, ((0, 0), (1, 0)))  # for the matrix's column of ones
        slopes = threads.run(lambda own: own[0].matvec(padded) * own[1], self._blocks)
        return np.hstack([padded[:, :1], *slopes])

    def multiply(self, alpha: Floats) -> Floats:
        padded = np.pad(alpha, ((0, 0), (1, 0)))
        first, *rest = threads.run(
            lambda own: own[0].sparse_gram_products(own[1], padded), self._blocks
        )
        return sum(rest, first)[:, 1:]


class _RowSpace(Directions):
    """The objective and its Newton steps. A point holds alpha, eta = alpha K and the intercepts.

    With eta at hand, only the preconditioner reads X. Any derivative can be written as one in eta
    and the intercepts alone, so gradients are zero in alpha. Both sum to zero over the rows, which
    centres the columns.
    """

    may_extend = True

    def __init__(self, loss: Loss) -> None:
        whole, rows = loss.rows.partitions.whole(), loss.rows
        self._likelihood = cast(Multinomial, whole.likelihood)
        self._kernel = _Kernel(
            cast(Compiled, whole.design).features, cast(Ridge, loss.ridge).strength[1:]
        )
        self._means, self._shape = rows.means[1:], (2, rows.likelihood.predictors, rows.count)
        self._weight = whole.row_weights() / rows.total_weight
        self._ones, self._products = design_of(np.ones((rows.count, 1))), 0
        self.start = np.append(np.zeros(self._shape), self._likelihood.start(1, intercept=True))

    def _split(self, vector: Floats) -> tuple[Floats, Floats, Floats]:
        classes = self._shape[1]
        alpha, eta = vector[:-classes].reshape(self._shape)
        return alpha, eta, vector[-classes:]

    def _derivative(self, residual: Floats, alpha: Floats) -> Floats:
        vector = np.zeros(len(self.start))
        _, eta, intercepts = self._split(vector)
        np.add(residual, alpha, out=eta)
        residual.sum(axis=1, out=intercepts)
        return vector

    def _given(self, eta: Floats) -> Multinomial:
        """The likelihood of the intercepts, with `eta` as an offset."""
        offset = self._likelihood.offset
        return replace(self._likelihood, offset=eta if offset is None else eta + offset)

    def evaluate(self, coef: Floats) -> Point:
        alpha, eta, intercepts = self._split(coef)
        likelihood = self._given(eta)
        value = likelihood.evaluate(self._ones, intercepts)[0] + float(np.vdot(alpha, eta)) / 2
        residual = likelihood.residuals(self._ones, intercepts)
        return Point(coef, value, self._derivative(residual, alpha))

    def propose(self, point: Point, goal: float) -> Proposal:
        _, eta, intercepts = self._split(point.coef)
        chances = self._given(eta).probabilities(self._ones, intercepts)
        weighted = self._likelihood.weighted(chances)
        curvature = np.maximum(np.einsum("ki,ki->k", weighted, 1 - chances), 1e-300)

        def product(vector: Floats) -> Floats:
            alpha, eta, intercepts = self._split(vector)
            change = eta + intercepts[:, None]
            change -= np.einsum("ki,ki->i", change, chances)
            change *= weighted
            return self._derivative(change, alpha)

        def precondition(vector: Floats) -> Floats:
            _, slope, totals = self._split(vector)
            alpha = slope - np.outer(slope.sum(axis=1), self._weight)
            eta, intercepts = self._kernel.multiply(alpha), totals / curvature
            eta -= (eta @ self._weight)[:, None]
            return np.concatenate([alpha.ravel(), eta.ravel(), intercepts - intercepts.mean()])

        def is_enough(_step: Floats, share: float, decrement: float) -> bool:
            self._products += 1
            if self._products > _MOST_PRODUCTS:
                raise _TooSlowError
            return share <= forcing_term(decrement, point.value, goal)

        step, _ = conjugate_gradients(product, precondition, -point.gradient, is_enough)
        return Proposal(step, -float(point.gradient @ step), True, point.coef, 1.0)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        _, eta, intercepts = self._split(end - start)
        return bool(np.ptp(eta + intercepts[:, None], axis=0).max() < limit)

    def to_coefficients(self, vector: Floats) -> Floats:
        alpha, _, intercepts = self._split(vector)
        coef = self._kernel.slopes(alpha)
        coef[:, 0] = intercepts - coef[:, 1:] @ self._means
        return coef.ravel()
