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
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import weighted_median
from logitkit.fitting.rank import find_weak_columns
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

    def towards_limit(
        self, rows: Rows, coef: Floats, along: Floats | None = None, margin: float = _LIMIT_MARGIN
    ) -> Floats:
        """Go from the limiting fit's `coef` until the probabilities equal their limits.

        `along`, if given, is a direction that raises every separated margin.
        """
        direction = self.directions @ self.inside if along is None else along

        def distance(pair: tuple[Blocks, Flags]) -> float:
            partition, separated = pair
            left = margin - partition.margins(coef, with_offset=True)[separated]
            return float((left / partition.margins(direction)[separated]).max(initial=0.0))

        return coef + rows.partitions.zip(self.separated).fold(distance, max) * direction

    def finite_part(self, coef: Floats) -> Floats:
        """The same limiting fit, with nothing along the separating directions."""
        weights = np.linalg.solve(self.directions[self.pinned], coef[self.pinned])
        return coef - self.directions @ weights


def find_separation(rows: Rows, doubtful: Solution) -> Separation | None:
    """Test for separation after a fit that did not converge. The design matrix has full rank."""
    candidates, flat, start = _find_candidates(rows, doubtful)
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


def _find_candidates(rows: Rows, doubtful: Solution) -> tuple[_Candidates, _FlatDirections, Floats]:
    """Add candidates until the rest are proved to overlap."""
    candidates = _Candidates.from_fit(rows, doubtful)
    while True:
        flat, more = _find_flat_directions(rows, candidates), None
        if flat is not None and not candidates.others:
            return candidates, flat, doubtful.coef
        if flat is not None:
            limit = Loss(rows.in_limit(candidates.flags), pinned=flat.pinned)
            rest = minimise(limit, doubtful.coef, _PROOF, warm=True)
            if rest.converged:
                return candidates, flat, rest.coef
            more = _Candidates.from_fit(rows, rest)
        candidates = candidates.widen(more)


def _null_space(matrix: Floats) -> tuple[Floats, Integers]:
    """A basis in which each vector has a one in a coordinate of its own, and those coordinates."""
    upper, order = linalg.qr(matrix, mode="r", pivoting=True)
    rank = int((np.abs(upper.diagonal()) > _NEGLIGIBLE * abs(upper[0, 0])).sum())
    basis = np.zeros((len(order), len(order) - rank))
    basis[order[:rank]] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[order[rank:]] = np.eye(len(order) - rank)
    return np.where(np.abs(basis) > 1e-11, basis, 0.0), order[rank:]


class _Candidates(NamedTuple):
    """The margins that may be separated, with their number and that of the others."""

    flags: Partitions[Flags]  # for each margin
    number: int
    others: int

    @classmethod
    def of(cls, flags: Partitions[Flags]) -> _Candidates:
        flags, counts = flags.persist(lambda own: (int(own.sum()), len(own)))
        number, margins = np.sum(counts, axis=0).tolist()
        return cls(flags, number, margins - number)

    @classmethod
    def from_fit(cls, rows: Rows, solution: Solution) -> _Candidates:
        """The margins that a diverging fit still moves, or has already made large."""
        return cls.of(rows.partitions.map(partial(_is_moving, solution.coef, solution.step)))

    def widen(self, more: _Candidates | None) -> _Candidates:
        """These and `more`; or every margin, if that would add none."""
        if more is not None:
            both = _Candidates.of(self.flags.zip(more.flags).map(lambda pair: pair[0] | pair[1]))
            if both.number > self.number:
                return both
        return _Candidates(self.flags.map(np.ones_like), self.number + self.others, 0)


class _FlatDirections(NamedTuple):
    """Directions, as columns, that move only the candidates' `margins`."""

    directions: Floats
    pinned: Integers  # a parameter for each direction that it alone moves
    margins: Partitions[sparse.csr_array]


def _find_flat_directions(rows: Rows, candidates: _Candidates) -> _FlatDirections | None:
    """The null space of the other margins; None if a direction is nearly flat, but not quite."""
    gram = rows.total_with(candidates.flags, lambda partition, flags: partition.margin_gram(~flags))
    pinned, directions, _ = find_weak_columns(gram, share=1e-5)
    lengths = np.abs(directions) @ np.sqrt(gram.diagonal())
    rounding = 1e-12 * lengths / np.sqrt(max(candidates.others, 1))
    moves = rows.partitions.zip(candidates.flags).map(partial(_margins_along, directions, rounding))
    moves, sums = moves.persist(lambda own: own[1:])
    squares, floors = np.stack(sums, axis=1)
    if (np.sqrt(squares.sum(axis=0)) > 1e-9 * lengths).any():
        return None
    margins = moves.map(partial(_prune, floors.max(axis=0)))
    # Scaled by its usual size, so that one far outlier does not flatten the rest.
    medians, counts = np.stack(margins.each(_usual_sizes), axis=1)
    sizes = np.nan_to_num(weighted_median(medians, counts), nan=1.0)
    scaled = margins.map(lambda own: sparse.csr_array(own.multiply(1 / sizes)))
    return _FlatDirections(directions.T / sizes, pinned, scaled)


def _is_moving(coef: Floats, step: Floats, partition: Blocks) -> Flags:
    is_still = np.abs(partition.margins(step)) < 0.1
    return ~(is_still & (partition.margins(coef, with_offset=True) < 15))


def _margins_along(
    directions: Floats, rounding: Floats, pair: tuple[Blocks, Flags]
) -> tuple[sparse.csc_array, Floats, Floats]:
    """The candidates' margins along each direction; the others' sum of squares; and the size below
    which a margin is no more than the others' rounding.
    """
    partition, candidates = pair
    squares, floors = np.zeros(len(directions)), rounding.copy()
    columns = [sparse.csc_array((int(candidates.sum()), 0))]
    for k, direction in enumerate(directions):
        margins = partition.margins(direction)
        others, margins = margins[~candidates], margins[candidates]
        squares[k] = others @ others
        floors[k] = max(floors[k], 100 * np.abs(others).max(initial=0.0))
        columns.append(sparse.csc_array(np.where(np.abs(margins) > floors[k], margins, 0)[:, None]))
    return sparse.csc_array(sparse.hstack(columns, format="csc")), squares, floors


def _prune(floors: Floats, moves: tuple[sparse.csc_array, Floats, Floats]) -> sparse.csc_array:
    """Zero the margins that are below their direction's floor."""
    margins = moves[0].copy()
    margins.data[np.abs(margins.data) <= np.repeat(floors, np.diff(margins.indptr))] = 0.0
    margins.eliminate_zeros()
    return margins


def _usual_sizes(margins: sparse.csc_array) -> Floats:
    """Each column's median size, among its entries that are not zero, and their number."""
    columns = np.split(np.abs(margins.data), margins.indptr[1:])[:-1]
    return np.array([[np.median(x) if len(x) else np.nan for x in columns], [*map(len, columns)]])
