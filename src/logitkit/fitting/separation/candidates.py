"""The margins that may be separated, and the directions that move those alone."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import weighted_median
from logitkit.fitting.rank import find_weak_columns
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import Partitions
from logitkit.solvers.solution import Solution


class Candidates(NamedTuple):
    """The margins that may be separated, with their number and that of the others."""

    flags: Partitions[Flags]  # for each margin
    number: int
    others: int

    @classmethod
    def of(cls, flags: Partitions[Flags]) -> Candidates:
        flags, counts = flags.persist(lambda own: (int(own.sum()), len(own)))
        number, margins = np.sum(counts, axis=0).tolist()
        return cls(flags, number, margins - number)

    @classmethod
    def from_fit(cls, rows: Rows, solution: Solution) -> Candidates:
        """The margins that a diverging fit still moves, or has already made large."""
        return cls.of(rows.partitions.map(partial(_is_moving, solution.coef, solution.step)))

    def widen(self, more: Candidates | None) -> Candidates:
        """These and `more`; or every margin, if that would add none."""
        if more is not None:
            both = Candidates.of(self.flags.zip(more.flags).map(lambda pair: pair[0] | pair[1]))
            if both.number > self.number:
                return both
        return Candidates(self.flags.map(np.ones_like), self.number + self.others, 0)


class FlatDirections(NamedTuple):
    """Directions, as columns, that move only the candidates' `margins`."""

    directions: Floats
    pinned: Integers  # a parameter for each direction that it alone moves
    margins: Partitions[sparse.csr_array]


def find_flat_directions(rows: Rows, candidates: Candidates) -> FlatDirections | None:
    """The null space of the other margins; None if a direction is nearly flat, but not quite."""
    gram = rows.total_with(candidates.flags, lambda partition, flags: partition.margin_gram(~flags))
    pinned, directions, _ = find_weak_columns(gram, share=1e-5)
    lengths = np.abs(directions) @ np.sqrt(gram.diagonal())
    rounding = 1e-12 * lengths / np.sqrt(max(candidates.others, 1))
    moves = rows.partitions.zip(candidates.flags).map(partial(_moves, directions, rounding))
    moves, sums = moves.persist(lambda own: own[1:])
    squares, floors = np.stack(sums, axis=1)
    if (np.sqrt(squares.sum(axis=0)) > 1e-9 * lengths).any():
        return None
    margins = moves.map(partial(_prune, floors.max(axis=0)))
    # Scaled by its usual size, so that one far outlier does not flatten the rest.
    medians, counts = np.stack(margins.each(_usual_sizes), axis=1)
    sizes = np.nan_to_num(weighted_median(medians, counts), nan=1.0)
    scaled = margins.map(lambda own: sparse.csr_array(own.multiply(1 / sizes)))
    return FlatDirections(directions.T / sizes, pinned, scaled)


def _is_moving(coef: Floats, step: Floats, partition: Blocks) -> Flags:
    is_still = np.abs(partition.margins(step)) < 0.1
    return ~(is_still & (partition.margins(coef, with_offset=True) < 15))


def _moves(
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
    margins = moves[0].copy()
    margins.data[np.abs(margins.data) <= np.repeat(floors, np.diff(margins.indptr))] = 0.0
    margins.eliminate_zeros()
    return margins


def _usual_sizes(margins: sparse.csc_array) -> Floats:
    """Each column's median size, among its entries that are not zero, and their number."""
    columns = np.split(np.abs(margins.data), margins.indptr[1:])[:-1]
    return np.array([[np.median(x) if len(x) else np.nan for x in columns], [*map(len, columns)]])
