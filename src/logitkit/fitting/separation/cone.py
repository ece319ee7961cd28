"""The cone of directions that lower no margin, explored by linear programs."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.messages import mention
from logitkit.partitions import Partitions

# With rows and directions of size one, a smaller margin is rounding.
_POSITIVE = 1e-9
_ROWS_ADDED = 400


def find_raised(found: Floats, margins: sparse.csr_array) -> Flags:
    """The margins that some direction, a row of `found`, raises."""
    return np.asarray((margins @ found.T > _POSITIVE).any(axis=1))


def find_unraised(found: Floats, margins: sparse.csr_array) -> Flags:
    """The margins that no row of `found` raises, but for those that nothing can move."""
    return np.asarray(~find_raised(found, margins) & (np.diff(margins.indptr) > 0))


class Cone:
    """All d with `margins @ d >= 0`. Columns should be of like size; rows are scaled here.

    Only the few rows that a program has run into are held in memory.
    """

    def __init__(self, margins: Partitions[sparse.csr_array], size: int) -> None:
        self.margins = margins.map(_unit_rows).persist(lambda _: None)[0]
        self._program = sparse.csr_array((0, size))
        self._nothing: Floats = np.empty((0, size))

    def interior(self, guesses: Iterable[Floats]) -> tuple[Floats, Floats]:
        """Directions that between them raise each margin that can be raised, and one direction
        that raises all those.
        """
        for guess in guesses:
            found = guess[None] / max(np.abs(guess).max(), 1e-300)
            count, moved = self.margins.total(partial(_counts, found))
            if moved and not count:
                return found, guess
        found, direction = self._nothing, np.zeros(self._nothing.shape[1])
        while (aim := self.margins.total(partial(_sum_unraised, found))).any():
            new = self._maximise(aim, partial(find_unraised, found))
            gains, shortfall = np.max(self.margins.each(partial(_gain, found, direction, new)), 0)
            if not gains:
                break
            # Rows already raised were left out of the program; enough of the old direction
            # makes up for what the new one takes from them.
            found, direction = np.vstack([found, new]), new + (1 + 2 * shortfall) * direction
        return found, direction

    def signs(self, functions: Floats, inside: Floats) -> Integers:
        """For each row f of `functions`, the sign of f @ d over the cone; 0 where it takes both."""
        functions = functions / np.abs(functions).max(axis=1, keepdims=True)
        signs: Integers = np.sign(functions @ inside).astype(int)
        settled = self.margins.fold(_fixed_signs, lambda old, new: np.where(new != 0, new, old))
        is_open = ((functions != 0) & (functions * signs[:, None] * settled <= 0)).any(axis=1)
        for index in np.flatnonzero(is_open):
            if signs[index]:
                aim = -signs[index] * functions[index]
                found = self._maximise(aim, partial(find_unraised, self._nothing))
                signs[signs * (functions @ found) < -_POSITIVE] = 0
        return signs

    def _maximise(self, aim: Floats, binding: Callable[[sparse.csr_array], Flags]) -> Floats:
        """Maximise aim @ d over the unit box, adding violated rows until none is left."""
        from scipy.optimize import linprog

        def find_violated(point: Floats, floor: float, own: sparse.csr_array) -> sparse.csr_array:
            return _keep_worst(point, own[binding(own) & (own @ point < floor)])

        while True:
            rows = self._program[binding(self._program)]
            result = linprog(
                -aim / max(np.abs(aim).max(), 1e-300),
                A_ub=cast(Any, -rows),
                b_ub=np.zeros(rows.shape[0]),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
            )
            if result.x is None:
                advice = mention("Set {C} to add a penalty.")
                raise ValueError(f"The test for separation failed ({result.message}). " + advice)
            # Only a row that does worse than all those in the program is sure to be new to it.
            floor = np.asarray(rows @ result.x).min(initial=-_POSITIVE / 10)
            added = self.margins.fold(
                partial(find_violated, result.x, floor), partial(_keep_worst, result.x)
            )
            if not added.shape[0]:
                return np.asarray(result.x)
            self._program = sparse.vstack([self._program, added], format="csr")


def _unit_rows(margins: sparse.csr_array) -> sparse.csr_array:
    largest = abs(margins).max(axis=1).toarray().ravel()
    unit = sparse.csr_array(margins.multiply(1 / np.where(largest == 0, 1.0, largest)[:, None]))
    unit.eliminate_zeros()
    unit.sum_duplicates()
    return unit


def _counts(found: Floats, margins: sparse.csr_array) -> Integers:
    return np.array([find_unraised(found, margins).sum(), margins.nnz])


def _sum_unraised(found: Floats, margins: sparse.csr_array) -> Floats:
    return np.asarray(find_unraised(found, margins) @ margins)


def _gain(found: Floats, direction: Floats, new: Floats, margins: sparse.csr_array) -> Floats:
    """Whether `new` raises a margin not yet raised, and the most that it undoes of `direction`."""
    change, is_raised = margins @ new, find_raised(found, margins)
    shortfall = -change[is_raised] / (margins @ direction)[is_raised]
    return np.array([(change[~is_raised] > _POSITIVE).any(), shortfall.max(initial=0.0)])


def _fixed_signs(margins: sparse.csr_array) -> Floats:
    """A margin that involves one coordinate alone settles that coordinate's sign."""
    lone, settled = margins[np.diff(margins.indptr) == 1], np.zeros(margins.shape[1])
    settled[lone.indices] = lone.data
    return settled


def _keep_worst(point: Floats, *violated: sparse.csr_array) -> sparse.csr_array:
    """The worst rows are often alike; a spread of the rest closes in faster."""
    rows = sparse.vstack(violated, format="csr")
    ranked = np.argsort(rows @ point)
    chosen = np.union1d(ranked[:_ROWS_ADDED], ranked[:: 1 + len(ranked) // _ROWS_ADDED])
    return sparse.csr_array(rows[chosen])
