"""The penalty and the bounds that the settings put on each column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.arrays import Flags, Floats, Integers, convert_tensor
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.settings import Settings
from logitkit.objective.loss import Loss
from logitkit.objective.penalties import Lasso, Ridge
from logitkit.objective.rows import Blocks, Rows


@dataclass(frozen=True)
class Penalty:
    """Ridge and lasso weights at C = 1, and bounds, for each column and the intercept."""

    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, problem: Problem, settings: Settings, reparam: Reparametrisation) -> Penalty:
        if not settings.constrained and settings.penalty_factor is None:
            none = np.zeros(len(reparam.centre))
            return cls(none, none, none - np.inf, none + np.inf)
        factor = _per_column(problem, settings.penalty_factor, "penalty_factor", 1.0, 0.0)
        if settings.penalty_factor is not None and not np.all((factor >= 0) & (factor < np.inf)):
            raise ValueError("penalty_factor must not be negative or infinite.")
        factor *= settings.penalised
        spread: Any = 1.0
        if settings.standardize and factor.any():
            spread = moments(problem, reparam)[1]
        ridge = (1 - settings.l1_ratio) * factor * spread**2
        return cls(ridge, settings.l1_ratio * factor * spread, *_bounds(problem, settings.bounds))

    @property
    def is_free(self) -> Flags:
        """The columns that no penalty keeps finite and unique."""
        return np.asarray((self.ridge == 0) & (self.lasso == 0))

    @property
    def is_bounded(self) -> Flags:
        return np.asarray((self.lower > -np.inf) | (self.upper < np.inf))

    @property
    def is_smooth(self) -> bool:
        return not (self.lasso.any() or self.is_bounded.any())

    def select(self, columns: Integers) -> Penalty:
        return Penalty(*(values[columns] for values in vars(self).values()))

    def nonsmooth_loss(self, rows: Rows, C: float) -> Loss:
        """The loss with this lasso, ridge and bounds, on columns that have not been mixed."""
        likelihood = rows.likelihood

        def per_parameter(values: Floats, extra: float) -> Floats:
            if rows.size == len(values):
                return values
            return np.concatenate([values] * likelihood.predictors + [[extra] * likelihood.extras])

        lasso = Lasso(
            per_parameter(self.lasso / C, 0.0),
            per_parameter(self.lower, -np.inf),
            per_parameter(self.upper, np.inf),
        )
        return Loss(rows, Ridge(self.ridge / C) if self.ridge.any() else None, lasso=lasso)


def _bounds(problem: Problem, bounds: Any) -> tuple[Floats, Floats]:
    if bounds is not None and not (isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise ValueError(f"bounds must be a pair (lower, upper); got {bounds!r}.")
    lower = _per_column(problem, bounds and bounds[0], "bounds (lower)", -np.inf, -np.inf)
    upper = _per_column(problem, bounds and bounds[1], "bounds (upper)", np.inf, np.inf)
    if bounds is not None:
        for j in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf)).tolist():
            raise ValueError(
                f"bounds are impossible for {problem.term(j)!r}: no number lies between the lower "
                f"bound, {lower[j]:g}, and the upper, {upper[j]:g}."
            )
    return lower, upper


def _per_column(problem: Problem, given: Any, name: str, default: float, first: float) -> Floats:
    """Expand one number, one per column, or numbers by name. The intercept gets `first`."""
    columns = problem.columns
    values = np.full(problem.intercept + columns, default)
    values[: int(problem.intercept)] = first
    if given is None:
        return values
    places: Any = slice(None)
    labels = getattr(given, "index", None)
    if isinstance(given, Mapping) or getattr(labels, "inferred_type", None) == "string":
        positions = {problem.name(j): j for j in range(columns)}
        for unknown in dict(given).keys() - positions.keys():
            raise ValueError(f"{name} names {unknown!r}, which is not a column of the model.")
        places, given = [positions[key] for key in dict(given)], list(dict(given).values())
    try:
        numbers = np.asarray(convert_tensor(given, name), dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers; got {given!r}.") from None
    if numbers.ndim and numbers.shape != values[int(problem.intercept) :][places].shape:
        raise ValueError(
            f"{name} has the wrong length: shape {numbers.shape}, for {columns} coded columns."
        )
    if np.isnan(numbers).any():
        raise ValueError(f"{name} contains NaN.")
    values[int(problem.intercept) :][places] = numbers
    return values


def moments(problem: Problem, reparam: Reparametrisation) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation; a constant column's is taken as one."""
    if not problem.intercept:
        # The variance of an uncentred column would be lost to cancellation.
        with_intercept = replace(problem, intercept=True)
        mean, deviation = moments(with_intercept, Reparametrisation.of(with_intercept))
        return mean[1:], deviation[1:]
    total = reparam.rows.total_weight

    def sums(partition: Blocks) -> Floats:
        share = partition.row_weights() / total
        return np.stack([partition.rmatvec(share[None])[0], partition.gram_diagonal(share)])

    mean, squares = reparam.rows.partitions.total(sums)
    variance = squares - mean**2
    return mean + reparam.centre, np.sqrt(np.where(variance > 1e-12 * squares, variance, 1.0))
