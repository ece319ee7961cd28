"""Lasso fits to one working set, in chains along C: each fit starts from those before it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.design.explicit import ExplicitDense
from logitkit.fitting.penalties import Penalty
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.rows import Rows
from logitkit.partitions import threads
from logitkit.solvers.newton import Stopping, newton
from logitkit.solvers.preconditioner import Preconditioner
from logitkit.solvers.prox_newton import ProximalDirections
from logitkit.solvers.solution import Solution

# On fewer entries, two threads would only wait for the interpreter.
_LEAST_SHARED = 200_000
# The most entries that are written out for coordinate descent: 128 MB.
_MOST_SWEPT = 16_000_000

# The latest values of C, with their coefficients.
Trail = list[tuple[float, Floats]]


def working_rows(rows: Rows, columns: Integers, intercept: bool) -> tuple[Rows, bool]:
    """These columns of the rows, and whether coordinate descent should sweep them."""
    part = rows.select(columns)
    # A design that has fused kernels has loaded the compiler, which coordinate descent needs.
    is_compiled = rows.partitions.in_memory and bool(rows.partitions.whole().design.fused)
    if not (is_compiled and intercept and isinstance(rows.likelihood, Binary)):
        return part, False
    # On a set this wide, a Hessian would cost more than writing it out and sweeping it.
    is_dense, is_wide = part.row_entries >= part.columns, 20 * part.columns > part.count
    if is_dense and is_wide and part.entries <= _MOST_SWEPT:
        part = part.with_designs(lambda own: ExplicitDense(np.ascontiguousarray(own.toarray().T)))
    return part, isinstance(part.partitions.whole().design, ExplicitDense)


@dataclass(frozen=True)
class Chains:
    """`rows` and `sweeps` are from `working_rows`. `rough` steps only head the right way."""

    rows: Rows
    sweeps: bool
    penalty: Penalty
    stopping: Stopping
    rough: bool

    def fits(self, Cs: Floats, coef: Floats, trail: Trail) -> list[Solution]:
        """Coordinate descent uses one core, so on a large set two chains share the `Cs`."""
        shares = self.sweeps and len(Cs) >= 4 and self.rows.entries >= _LEAST_SHARED
        chains = np.array_split(Cs, 1 + shares)
        fitted = threads.run(lambda own: self._chain(own, coef, list(trail)), chains)
        return [solution for chain in fitted for solution in chain]

    def _chain(self, Cs: Floats, coef: Floats, trail: Trail) -> list[Solution]:
        # A fit takes a hundred passes or so by the diagonal alone.
        preconditioner = Preconditioner(expected_passes=0 if self.rough else 100 * len(Cs))
        stopping = self.stopping.for_iterative_steps(self.rows.size, self.rows.entries)
        sweeps, solutions = self.sweeps, []
        for C in Cs:
            loss = self.penalty.cornered_loss(self.rows, C)
            lasso = loss.lasso
            assert lasso is not None
            if len(trail) > 1:
                coef = _extrapolated(trail, C).clip(*lasso.cell(coef, np.zeros_like(coef)))
            by_faces = ProximalDirections(loss, lasso, preconditioner, self.rough)
            if sweeps:
                from logitkit.solvers.coordinate_descent import CoordinateDirections

                directions = CoordinateDirections(loss, lasso, None if self.rough else by_faces)
                solution = newton(loss, directions, coef, stopping)
                sweeps = not directions.has_crawled
            else:
                solution = newton(loss, by_faces, coef, stopping)
            # A step that ends on a bound may pass it by a rounding.
            coef = solution.coef.clip(lasso.lower, lasso.upper)
            trail.append((C, coef))
            solutions.append(replace(solution, coef=coef))
        return solutions


def _extrapolated(trail: Trail, C: float) -> Floats:
    (first_C, first), (last_C, last) = trail[-2:]
    ahead = np.log(C / last_C) / np.log(last_C / first_C)
    return last + (last - first) * (float(ahead) if 0 < ahead < 2 else 0.0)
