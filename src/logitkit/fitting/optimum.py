"""A finished fit, as the entry points and inference read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.separation.detect import Separation
from logitkit.fitting.settings import Settings
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.firth import FirthLoss
from logitkit.objective.loss import Loss, Objective
from logitkit.solvers.solution import Solution, Status


@dataclass(frozen=True)
class Optimum:
    """The result of a fit. `solution` minimises `objective` in the solver's working parameters,
    which `to_given` maps to the user's. `problem` holds only the rows of positive weight.

    With separation and without Firth's penalty, `loss` is that of the limiting likelihood, and the
    solution lies far enough out to give the limiting probabilities.
    """

    problem: Problem
    settings: Settings
    reparam: Reparametrisation
    loss: Loss
    solution: Solution
    separation: Separation | None = None
    firth: bool = False
    shared: Floats | None = None  # `least_norm_coef`, where that is not `coef`
    boundary: float | None = None  # with random intercepts, the least loss if they do not vary

    @property
    def objective(self) -> Objective:
        return FirthLoss(self.loss) if self.firth else self.loss

    @property
    def method(self) -> Literal["ml", "firth", "penalized"]:
        return "firth" if self.firth else "penalized" if self.settings.constrained else "ml"

    @property
    def diverges(self) -> bool:
        """Whether this is an unpenalised fit to separated data."""
        is_separated = self.separation is not None or self.solution.status is Status.DIVERGING
        return is_separated and not self.settings.penalised

    @property
    def needs_firth(self) -> bool:
        """Whether the settings call for Firth's fit in this one's place."""
        return self.diverges if self.settings.firth == "auto" else bool(self.settings.firth)

    @cached_property
    def coef(self) -> Floats:
        """The coefficients: a row per predictor, the intercept first, and zero if aliased."""
        return self.reparam.to_given(self.loss.rows.by_column(self.solution.coef))

    @property
    def least_norm_coef(self) -> Floats:
        """`coef`; but on separated data aliased columns get the share that a ridge gives them."""
        return self.coef if self.shared is None else self.shared

    @property
    def mean_losses(self) -> Floats:
        """The objective per unit of weight, at the start and after each step."""
        return np.asarray(np.divide(self.solution.history, self.loss.rows.total_weight))

    @property
    def aliased(self) -> Integers:
        """Columns of `coef` that were left out."""
        kept, columns = self.reparam.kept, len(self.reparam.centre)
        return kept[:0] if len(kept) == columns else np.delete(np.arange(columns), kept)

    @cached_property
    def to_given(self) -> sparse.csr_array:
        """The matrix that turns working parameters into `coef.ravel()` and then the extras."""
        likelihood = self.problem.likelihood
        blocks = [self.reparam.matrix()] * likelihood.predictors
        extras = [sparse.eye_array(likelihood.extras)] if likelihood.extras else []
        return sparse.csr_array(sparse.block_diag(blocks + extras))

    def infinite(self) -> Flags:
        """Which rows of `to_given` have no finite maximum-likelihood value."""
        if self.separation is None:
            return np.zeros(self.to_given.shape[0], dtype=bool)
        return self.separation.moves(self.to_given)

    def covariance_root(self) -> Floats:
        """R such that R R' is the inverse information, in working parameters.

        Variances taken as squared norms of f @ R keep the digits that f' V f would cancel.
        """
        return Cholesky(self.loss.hessian(self.solution.coef)).inverse_root()
