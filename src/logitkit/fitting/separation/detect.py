"""The test for separation (Albert and Anderson, Biometrika 1984).

A margin is the log odds of a row's outcome against another. Data are separated if some direction
raises a margin and lowers none. That is a linear program (Konis, 2007), but few rows need enter it.
The candidates are those that a diverging fit still moves. If the fit without them converges, the
other rows overlap, so a separating direction must leave their margins alone. That confines it to a
small subspace, and the program is solved there, on the candidates alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.separation.candidates import Candidates, FlatDirections, find_flat_directions
from logitkit.fitting.separation.cone import Cone, find_raised, find_unraised
from logitkit.fitting.strategy import minimise
from logitkit.objective.costs import LARGEST_HESSIAN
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
    """How data are separated: `directions` spans a space, and `cone` is its separating part."""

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
            partition, separated = pair
            left = _LIMIT_MARGIN - partition.margins(coef, with_offset=True)[separated]
            return float((left / partition.margins(direction)[separated]).max(initial=0.0))

        return coef + rows.partitions.zip(self.separated).fold(distance, max) * direction

    def finite_part(self, coef: Floats) -> Floats:
        """The same limiting fit, with nothing along the separating directions."""
        weights = np.linalg.solve(self.directions[self.pinned], coef[self.pinned])
        return coef - self.directions @ weights


def find_separation(rows: Rows, doubtful: Solution) -> Separation | None:
    """Test for separation after a fit that did not converge. The design matrix has full rank."""
    candidates, flat, start = _narrow_down(rows, doubtful)
    directions, pinned, margins = flat
    if not len(pinned):
        return None
    cone, scale = Cone(margins, len(pinned)), directions[pinned].diagonal()
    guesses = (doubtful.coef[pinned] / scale, doubtful.step[pinned] / scale)
    found, inside = cone.interior(guesses)
    if not len(found):
        return None
    separated = candidates.flags.zip(cone.margins).map(partial(_among_all, found))
    overlap = cone.margins.fold(
        lambda own: _qr_factor(own[find_unraised(found, own)].toarray()), _qr_factor
    )
    if len(overlap):
        basis, free = _null_space(overlap)
        directions, pinned, inside = directions @ basis, pinned[free], inside[free]
        cone = Cone(cone.margins.map(partial(_reduce, found, basis)), len(pinned))
    return Separation(separated.persist(lambda _: None)[0], directions, pinned, cone, inside, start)


def _among_all(found: Floats, pair: tuple[Flags, sparse.csr_array]) -> Flags:
    separated = np.zeros_like(pair[0])
    separated[pair[0]] = find_raised(found, pair[1])
    return separated


def _qr_factor(*matrices: Floats) -> Floats:
    """A few rows with the same null space as all these."""
    return np.asarray(np.linalg.qr(np.vstack(matrices), mode="r"))


def _reduce(found: Floats, basis: Floats, margins: sparse.csr_array) -> sparse.csr_array:
    reduced = margins[find_raised(found, margins)] @ basis
    return sparse.csr_array(np.where(np.abs(reduced) > 1e-12, reduced, 0.0))


def find_separation_among(rows: Rows, columns: Integers, intercept: bool) -> Separation | None:
    """Whether these columns, the unpenalised ones of a larger model, separate by themselves."""
    skipped = len(columns) if isinstance(rows.likelihood, Multinomial) else 0
    most = LARGEST_HESSIAN / (rows.likelihood.predictors - bool(skipped))
    if not intercept < len(columns) <= most:
        return None
    subset = rows.select(columns)
    if skipped:
        subset = subset.with_likelihoods(lambda likelihood: replace(likelihood, symmetric=False))
    attempt = minimise(Loss(subset), subset.likelihood.start(len(columns), intercept), _PROOF)
    if attempt.converged or (found := find_separation(subset, attempt)) is None:
        return None
    places = rows.places(columns)[skipped:]
    directions, start = np.zeros((rows.size, len(found.pinned))), np.zeros(rows.size)
    directions[places], start[places] = found.directions, found.start
    return replace(found, directions=directions, pinned=places[found.pinned], start=start)


def _narrow_down(rows: Rows, doubtful: Solution) -> tuple[Candidates, FlatDirections, Floats]:
    """Add candidates until the rest are proved to overlap."""
    candidates = Candidates.from_fit(rows, doubtful)
    while True:
        flat, more = find_flat_directions(rows, candidates), None
        if flat is not None and not candidates.others:
            return candidates, flat, doubtful.coef
        if flat is not None:
            limit = Loss(rows.in_limit(candidates.flags), pinned=flat.pinned)
            rest = minimise(limit, doubtful.coef, _PROOF, warm=True)
            if rest.converged:
                return candidates, flat, rest.coef
            more = Candidates.from_fit(rows, rest)
        candidates = candidates.widen(more)


def _null_space(matrix: Floats) -> tuple[Floats, Integers]:
    """A basis in which each vector has a one in a coordinate of its own, and those coordinates."""
    upper, order = linalg.qr(matrix, mode="r", pivoting=True)
    rank = int((np.abs(upper.diagonal()) > _NEGLIGIBLE * abs(upper[0, 0])).sum())
    basis = np.zeros((len(order), len(order) - rank))
    basis[order[:rank]] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[order[rank:]] = np.eye(len(order) - rank)
    return np.where(np.abs(basis) > 1e-11, basis, 0.0), order[rank:]
