"""Which margins can go to infinity, and which coefficients go with them.

This is a linear program over all the rows (Konis, 2007), but few rows need enter it. Those that a
diverging fit still moves are the suspects. If the fit without them converges, the other rows are
proved to overlap, so a separating direction must leave their margins at zero. That confines it to
a small subspace, and the program is solved there, on the suspects alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.separation.candidates import Flat, Suspects, flat_directions
from logitkit.fitting.separation.cone import Cone, raised, unraised
from logitkit.fitting.strategy import LARGEST_HESSIAN, descend
from logitkit.objective.likelihoods.multinomial import Multinomial
from logitkit.objective.loss import Loss
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import Partitions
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

    separated: Partitions[Flags]  # for each margin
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

    def towards_limit(self, rows: Rows, coef: Floats, along: Floats | None = None) -> Floats:
        """Go from the limiting fit's `coef` until the probabilities equal their limits.

        `along`, if given, is a direction that raises every separated margin.
        """
        direction = self.directions @ self.inside if along is None else along

        def distance(pair: tuple[Blocks, Flags]) -> float:
            part, separated = pair
            left = _LIMIT_MARGIN - part.margins(coef, with_offset=True)[separated]
            return float((left / part.margins(direction)[separated]).max(initial=0.0))

        return coef + rows.partitions.zip(self.separated).fold(distance, max) * direction

    def drawn_back(self, coef: Floats) -> Floats:
        """The same limiting fit, with nothing along the separating directions."""
        return coef - self.directions @ np.linalg.solve(
            self.directions[self.pinned], coef[self.pinned]
        )


def find_separation(rows: Rows, doubtful: Solution) -> Separation | None:
    """Decide from the data, given a fit that did not converge. The design has full rank."""
    suspects, flat, start = _narrow_down(rows, doubtful)
    directions, pinned, margins = flat
    if not len(pinned):
        return None
    cone, scale = Cone(margins, len(pinned)), directions[pinned].diagonal()
    guesses = (doubtful.coef[pinned] / scale, doubtful.step[pinned] / scale)
    found, inside = cone.interior(guesses)
    if not len(found):
        return None
    separated = suspects.flags.zip(cone.margins).map(partial(_among_all, found))
    overlap = cone.margins.fold(lambda own: _upper(own[unraised(found, own)].toarray()), _upper)
    if len(overlap):
        basis, free = _null_space(overlap)
        directions, pinned, inside = directions @ basis, pinned[free], inside[free]
        cone = Cone(cone.margins.map(partial(_reduced, found, basis)), len(pinned))
    return Separation(separated.persist(lambda _: None)[0], directions, pinned, cone, inside, start)


def _among_all(found: Floats, pair: tuple[Flags, sparse.csr_array]) -> Flags:
    separated = np.zeros_like(pair[0])
    separated[pair[0]] = raised(found, pair[1])
    return separated


def _upper(*matrices: Floats) -> Floats:
    """A few rows with the same null space as all these."""
    return np.asarray(np.linalg.qr(np.vstack(matrices), mode="r"))


def _reduced(found: Floats, basis: Floats, margins: sparse.csr_array) -> sparse.csr_array:
    reduced = margins[raised(found, margins)] @ basis
    return sparse.csr_array(np.where(np.abs(reduced) > 1e-12, reduced, 0.0))


def separation_among(rows: Rows, columns: Integers, intercept: bool) -> Separation | None:
    """Whether these columns, the unpenalised ones of a larger model, separate by themselves."""
    skipped = len(columns) if isinstance(rows.likelihood, Multinomial) else 0
    if (
        not intercept
        < len(columns)
        <= LARGEST_HESSIAN / (rows.likelihood.predictors - bool(skipped))
    ):
        return None
    part = rows.select(columns)
    if skipped:
        part = part.with_likelihoods(lambda likelihood: replace(likelihood, symmetric=False))
    attempt = descend(Loss(part), part.likelihood.start(len(columns), intercept), _PROOF)
    if attempt.converged or (found := find_separation(part, attempt)) is None:
        return None
    places = rows.places(columns)[skipped:]
    directions, start = np.zeros((rows.size, len(found.pinned))), np.zeros(rows.size)
    directions[places], start[places] = found.directions, found.start
    return replace(found, directions=directions, pinned=places[found.pinned], start=start)


def _narrow_down(rows: Rows, doubtful: Solution) -> tuple[Suspects, Flat, Floats]:
    """Suspect more margins until the rest are proved to overlap."""
    suspects = Suspects.moving(rows, doubtful)
    while True:
        flat, more = flat_directions(rows, suspects), None
        if flat is not None and not suspects.others:
            return suspects, flat, doubtful.coef
        if flat is not None:
            limit = Loss(rows.in_limit(suspects.flags), pinned=flat.pinned)
            rest = descend(limit, doubtful.coef, _PROOF, warm=True)
            if rest.converged:
                return suspects, flat, rest.coef
            more = Suspects.moving(rows, rest)
        suspects = suspects.widened(more)


def _null_space(matrix: Floats) -> tuple[Floats, Integers]:
    """A basis in which each vector has a one in a coordinate of its own, and those coordinates."""
    upper, order = linalg.qr(matrix, mode="r", pivoting=True)
    rank = int((np.abs(upper.diagonal()) > _NEGLIGIBLE * abs(upper[0, 0])).sum())
    basis = np.zeros((len(order), len(order) - rank))
    basis[order[:rank]] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[order[rank:]] = np.eye(len(order) - rank)
    return np.where(np.abs(basis) > 1e-11, basis, 0.0), order[rank:]
