"""Which margins can go to infinity, and which coefficients go with them.

This is a linear program over all the rows (Konis, 2007), but few rows need enter it. Those that a
diverging fit still moves are the suspects. If the fit without them converges, the other rows are
proved to overlap, so a separating direction must leave their margins at zero. That confines it to
a small subspace, and the program is solved there, on the suspects alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.conditioning import weak_columns
from logitkit.fitting.cone import Cone
from logitkit.fitting.descent import LARGEST_HESSIAN, descend
from logitkit.objective.blocks import Blocks
from logitkit.objective.loss import Loss
from logitkit.objective.multinomial import Multinomial
from logitkit.solvers.newton import Stopping
from logitkit.solvers.solution import Solution

# Beyond this a step is too inexact to prove anything.
USABLE_CONDITION = 1e13
# A margin at which a probability is within 1e-13 of its limit.
_LIMIT_MARGIN = 30.0
_NEGLIGIBLE = 1e-8
# Only the proof is wanted of these fits, not their digits.
_PROOF = Stopping(tol=1e-2, max_iter=200, condition_limit=USABLE_CONDITION)


@dataclass(frozen=True)
class Separation:
    """The columns of `directions` span the separating directions; `cone` picks them out."""

    separated: Flags  # for each margin
    directions: Floats
    pinned: Integers  # a parameter for each direction that it alone moves
    cone: Cone
    inside: Floats  # weights of a direction that raises every separated margin
    start: Floats  # near the optimum of the limiting likelihood

    def along(self, functions: sparse.csr_array) -> Floats:
        """How linear functions of the parameters change with each direction, less rounding."""
        change = functions @ self.directions
        scale = abs(functions) @ np.abs(self.directions)
        return np.where(np.abs(change) > _NEGLIGIBLE * scale, change, 0.0)

    def moves(self, functions: sparse.csr_array) -> Flags:
        """Which linear functions of the parameters are infinite."""
        return np.asarray(self.along(functions).any(axis=1))

    def signs(self, functions: sparse.csr_array) -> Integers:
        """Which way infinite functions go; 0 where the separating directions disagree."""
        return self.cone.signs(self.along(functions), self.inside)

    def towards_limit(self, rows: Blocks, coef: Floats) -> Floats:
        """Go from the limiting fit's `coef` until the probabilities equal their limits."""
        direction = self.directions @ self.inside
        margins = rows.margins(coef, with_offset=True)[self.separated]
        distance = (_LIMIT_MARGIN - margins) / rows.margins(direction)[self.separated]
        return coef + max(float(distance.max()), 0.0) * direction

    def drawn_back(self, coef: Floats) -> Floats:
        """The same limiting fit, with nothing along the separating directions."""
        return coef - self.directions @ np.linalg.solve(
            self.directions[self.pinned], coef[self.pinned]
        )


def find_separation(rows: Blocks, doubtful: Solution) -> Separation | None:
    """Decide from the data, given a fit that did not converge. The design has full rank."""
    suspects, flat, start = _narrow_down(rows, doubtful)
    directions, pinned, margins = flat
    if not len(pinned):
        return None
    cone, scale = Cone(margins), directions[pinned].diagonal()
    guesses = (doubtful.coef[pinned] / scale, doubtful.step[pinned] / scale)
    raised, inside = cone.interior(guesses)
    if not raised.any():
        return None
    if (overlapping := ~(raised | cone.is_zero)).any():
        basis, free = _null_space(cone.margins[overlapping].toarray())
        directions, pinned, inside = directions @ basis, pinned[free], inside[free]
        reduced = cone.margins[raised] @ basis
        cone = Cone(sparse.csr_array(np.where(np.abs(reduced) > 1e-12, reduced, 0.0)))
    separated = np.zeros_like(suspects)
    separated[suspects] = raised
    return Separation(separated, directions, pinned, cone, inside, start)


def separation_among(rows: Blocks, columns: Integers, intercept: bool) -> Separation | None:
    """Whether these columns, the unpenalised ones of a larger model, separate by themselves."""
    likelihood, skipped = rows.likelihood, 0
    if isinstance(likelihood, Multinomial):
        likelihood, skipped = replace(likelihood, symmetric=False), len(columns)
    if not intercept < len(columns) <= LARGEST_HESSIAN / likelihood.predictors:
        return None
    part = Blocks(rows.design.select(columns), likelihood)
    attempt = descend(Loss(part), likelihood.start(len(columns), intercept), _PROOF)
    if attempt.converged or (found := find_separation(part, attempt)) is None:
        return None
    places = rows.places(columns)[skipped:]
    directions, start = np.zeros((rows.size, len(found.pinned))), np.zeros(rows.size)
    directions[places], start[places] = found.directions, found.start
    return replace(found, directions=directions, pinned=places[found.pinned], start=start)


# Directions that move only the suspects' margins, a parameter for each, and those margins.
_Flat = tuple[Floats, Integers, sparse.csr_array]


def _narrow_down(rows: Blocks, doubtful: Solution) -> tuple[Flags, _Flat, Floats]:
    """Suspect more margins until the rest are proved to overlap."""
    suspects = _moving(rows, doubtful)
    while True:
        flat, more = _flat_directions(rows, suspects), suspects
        if flat is not None and suspects.all():
            return suspects, flat, doubtful.coef
        if flat is not None:
            limit = Blocks(rows.design, rows.likelihood.in_limit(suspects))
            rest = descend(Loss(limit, pinned=flat[1]), doubtful.coef, _PROOF, warm=True)
            if rest.converged:
                return suspects, flat, rest.coef
            more = suspects | _moving(rows, rest)
        suspects = more if more.sum() > suspects.sum() else np.ones_like(suspects)


def _moving(rows: Blocks, solution: Solution) -> Flags:
    settled = np.abs(rows.margins(solution.step)) < 0.1
    return ~(settled & (rows.margins(solution.coef, with_offset=True) < 15))


def _flat_directions(rows: Blocks, suspects: Flags) -> _Flat | None:
    """None if the other rows leave a direction nearly flat, but not quite."""
    gram = _margin_gram(rows, ~suspects)
    pinned, directions, _ = weak_columns(gram, share=1e-5)
    sizes = np.sqrt(gram.diagonal())
    parts = np.abs(directions) * sizes
    columns = [sparse.csc_array((int(suspects.sum()), 0))]
    for direction, part in zip(directions, parts, strict=True):
        margins = rows.margins(direction)
        others, margins = margins[~suspects], margins[suspects]
        if np.linalg.norm(others) > 1e-9 * part.sum():
            return None
        rounding = 1e-12 * part.sum() / np.sqrt(max(len(others), 1))
        margins[np.abs(margins) <= max(100 * np.abs(others).max(initial=0.0), rounding)] = 0.0
        # Scaled by its usual size, so that one far outlier does not flatten the rest.
        size = np.median(np.abs(margins[margins != 0])) if margins.any() else 1.0
        direction /= size
        columns.append(sparse.csc_array(margins[:, None] / size))
    return directions.T, pinned, sparse.csr_array(sparse.hstack(columns))


def _margin_gram(rows: Blocks, chosen: Flags) -> Floats:
    counts = [block.likelihood.margin_count for block in rows.blocks]
    items = list(zip(rows.blocks, np.split(chosen, np.cumsum(counts)[:-1]), strict=True))
    return rows.total_over(
        lambda item: item[0].likelihood.margin_gram(item[0].design, item[1]), items, rows.size**2
    )


def _null_space(matrix: Floats) -> tuple[Floats, Integers]:
    """A basis in which each vector has a one in a coordinate of its own, and those coordinates."""
    upper, order = linalg.qr(matrix, mode="r", pivoting=True)
    rank = int((np.abs(upper.diagonal()) > _NEGLIGIBLE * abs(upper[0, 0])).sum())
    basis = np.zeros((len(order), len(order) - rank))
    basis[order[:rank]] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[order[rank:]] = np.eye(len(order) - rank)
    return np.where(np.abs(basis) > 1e-11, basis, 0.0), order[rank:]
