"""The margins that may be separated, and the directions that move those alone."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import weighted_median
from logitkit.fitting.rank import weak_columns
from logitkit.objective.rows import Blocks, Rows
from logitkit.partitions import Partitions
from logitkit.solvers.solution import Solution


class Suspects(NamedTuple):
    flags: Partitions[Flags]  # for each margin
    number: int
    others: int

    @classmethod
    def of(cls, flags: Partitions[Flags]) -> Suspects:
        flags, counts = flags.persist(lambda own: (int(own.sum()), len(own)))
        number, margins = np.sum(counts, axis=0).tolist()
        return cls(flags, number, margins - number)

    @classmethod
    def moving(cls, rows: Rows, solution: Solution) -> Suspects:
        """The margins that a diverging fit still moves, or has already made large."""
        return cls.of(rows.partitions.map(partial(_moving, solution.coef, solution.step)))

    def widened(self, more: Suspects | None) -> Suspects:
        """These and `more`; or every margin, if that would add none."""
        if more is not None:
            both = Suspects.of(self.flags.zip(more.flags).map(lambda pair: pair[0] | pair[1]))
            if both.number > self.number:
                return both
        return Suspects(self.flags.map(np.ones_like), self.number + self.others, 0)


class Flat(NamedTuple):
    """The columns of `directions` move only the suspects' `margins`."""

    directions: Floats
    pinned: Integers  # a parameter for each direction that it alone moves
    margins: Partitions[sparse.csr_array]


def flat_directions(rows: Rows, suspects: Suspects) -> Flat | None:
    """None if the other rows leave a direction nearly flat, but not quite."""
    gram = rows.total_with(suspects.flags, lambda part, flags: part.margin_gram(~flags))
    pinned, directions, _ = weak_columns(gram, share=1e-5)
    lengths = np.abs(directions) @ np.sqrt(gram.diagonal())
    rounding = 1e-12 * lengths / np.sqrt(max(suspects.others, 1))
    moves = rows.partitions.zip(suspects.flags).map(partial(_moves, directions, rounding))
    moves, notes = moves.persist(lambda own: own[1:])
    squares, floors = np.stack(notes, axis=1)
    if (np.sqrt(squares.sum(axis=0)) > 1e-9 * lengths).any():
        return None
    margins = moves.map(partial(_above, floors.max(axis=0)))
    # Scaled by its usual size, so that one far outlier does not flatten the rest.
    medians, counts = np.stack(margins.each(_usual_sizes), axis=1)
    sizes = np.nan_to_num(weighted_median(medians, counts), nan=1.0)
    return Flat(
        directions.T / sizes, pinned, margins.map(lambda m: sparse.csr_array(m.multiply(1 / sizes)))
    )


def _moving(coef: Floats, step: Floats, part: Blocks) -> Flags:
    return ~((np.abs(part.margins(step)) < 0.1) & (part.margins(coef, with_offset=True) < 15))


def _moves(
    directions: Floats, rounding: Floats, pair: tuple[Blocks, Flags]
) -> tuple[sparse.csc_array, Floats, Floats]:
    """The suspects' margins along each direction; the others' sum of squares; and the size below
    which a margin is no more than the others' rounding.
    """
    part, suspects = pair
    squares, floors = np.zeros(len(directions)), rounding.copy()
    columns = [sparse.csc_array((int(suspects.sum()), 0))]
    for k, direction in enumerate(directions):
        margins = part.margins(direction)
        others, margins = margins[~suspects], margins[suspects]
        squares[k] = others @ others
        floors[k] = max(floors[k], 100 * np.abs(others).max(initial=0.0))
        columns.append(sparse.csc_array(np.where(np.abs(margins) > floors[k], margins, 0)[:, None]))
    return sparse.csc_array(sparse.hstack(columns, format="csc")), squares, floors


def _above(floors: Floats, moves: tuple[sparse.csc_array, Floats, Floats]) -> sparse.csc_array:
    margins = moves[0].copy()
    margins.data[np.abs(margins.data) <= np.repeat(floors, np.diff(margins.indptr))] = 0.0
    margins.eliminate_zeros()
    return margins


def _usual_sizes(margins: sparse.csc_array) -> Floats:
    """Each column's median size, among its entries that are not zero, and their number."""
    columns = np.split(np.abs(margins.data), margins.indptr[1:])[:-1]
    return np.array([[np.median(x) if len(x) else np.nan for x in columns], [*map(len, columns)]])
