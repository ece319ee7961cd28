"""The directions that lower no margin, explored by linear programs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers

# With rows and directions of size one, a smaller margin is rounding.
_POSITIVE = 1e-9
_ROWS_ADDED = 400


class Cone:
    """All d with `margins @ d >= 0`. Columns should be of like size; rows are scaled here."""

    def __init__(self, margins: sparse.csr_array) -> None:
        largest = abs(margins).max(axis=1).toarray().ravel()
        self.is_zero: Flags = largest == 0
        scale = 1 / np.where(self.is_zero, 1.0, largest)
        self.margins = sparse.csr_array(margins.multiply(scale[:, None]))
        self._in_program = np.zeros(len(largest), dtype=bool)

    def interior(self, guesses: Iterable[Floats]) -> tuple[Flags, Floats]:
        """The margins that some direction raises, and one direction that raises them all."""
        raised, direction = np.zeros_like(self.is_zero), np.zeros(self.margins.shape[1])
        for guess in guesses:
            margins = self.margins @ (guess / max(np.abs(guess).max(), 1e-300))
            if np.all((margins > _POSITIVE) | self.is_zero):
                return ~self.is_zero, guess
        while (open_rows := ~(raised | self.is_zero)).any():
            found = self._furthest(open_rows @ self.margins, open_rows)
            margins = self.margins @ found
            if not (newly := open_rows & (margins > _POSITIVE)).any():
                break
            # Rows already raised were left out of the program; enough of the old direction
            # makes up for what the new one takes from them.
            shortfall = -margins[raised] / (self.margins @ direction)[raised]
            direction = found + (1 + 2 * shortfall.max(initial=0.0)) * direction
            raised |= newly
        return raised, direction

    def signs(self, functions: Floats, inside: Floats) -> Integers:
        """For each row f of `functions`, the sign of f @ d over the cone; 0 where it takes both."""
        functions = functions / np.abs(functions).max(axis=1, keepdims=True)
        signs: Integers = np.sign(functions @ inside).astype(int)
        # A margin that involves one coordinate alone settles that coordinate's sign.
        lone = self.margins[np.diff(self.margins.indptr) == 1]
        settled = np.zeros(len(inside))
        settled[lone.indices] = lone.data
        is_open = ((functions != 0) & (functions * signs[:, None] * settled <= 0)).any(axis=1)
        for index in np.flatnonzero(is_open):
            if signs[index]:
                found = self._furthest(-signs[index] * functions[index], ~self.is_zero)
                signs[signs * (functions @ found) < -_POSITIVE] = 0
        return signs

    def _furthest(self, aim: Floats, binding: Flags) -> Floats:
        """Maximise aim @ d over the unit box, adding violated rows until none is left."""
        from scipy.optimize import linprog

        while True:
            rows = self.margins[self._in_program & binding]
            result = linprog(
                -aim / max(np.abs(aim).max(), 1e-300),
                A_ub=cast(Any, -rows),
                b_ub=np.zeros(rows.shape[0]),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
            )
            if result.x is None:
                raise ValueError(
                    f"The test for separation failed ({result.message}). Set C to add a penalty."
                )
            margins = self.margins @ result.x
            violated = np.flatnonzero(binding & ~self._in_program & (margins < -_POSITIVE / 10))
            if not len(violated):
                return np.asarray(result.x)
            # The worst rows are often alike; a spread of the rest closes in faster.
            ranked = violated[np.argsort(margins[violated])]
            self._in_program[ranked[:_ROWS_ADDED]] = True
            self._in_program[ranked[:: 1 + len(ranked) // _ROWS_ADDED]] = True
