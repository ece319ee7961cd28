"""Coefficients and their uncertainty, without the rows that gave them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from logitkit.arrays import Flags, Floats, Integers
from logitkit.fitting.optimum import Optimum
from logitkit.inference.numerics import norms


@dataclass(frozen=True)
class Estimates:
    """The parameters are the coefficients of each linear predictor in turn, on the columns `terms`
    less their `centre`. On the columns as given, a far origin would cancel their digits.

    A *function* is a row of weights on the coefficients as the user sees them.
    """

    terms: tuple[str, ...]
    intercept: bool
    predictors: int
    centre: Floats
    centred: Floats
    root: Floats | None  # the covariance of `centred` is root @ root.T
    aliased: tuple[int, ...]  # columns
    infinite: dict[int, int]  # the sign of each coefficient that maximum likelihood sends away
    # Where `centred` only stands in for a limit, the columns here are the directions to it.
    unbounded: Floats | None

    @classmethod
    def of(cls, optimum: Optimum, predictors: int, working_root: Floats | None) -> Estimates:
        problem, coordinates, separation = optimum.problem, optimum.coordinates, optimum.separation
        count = problem.likelihood.predictors
        mix = sparse.csr_array(sparse.block_diag([coordinates.mixing()] * count))
        centred = mix @ optimum.solution.coef
        if count > predictors:
            # The engine gave the first class coefficients too; only differences from it matter.
            by_class = centred.reshape(count, -1)
            centred = (by_class[1:] - by_class[0]).ravel()
        infinite: dict[int, int] = {}
        if separation is not None and len(which := np.flatnonzero(optimum.infinite())):
            signs = separation.signs(optimum.to_given[which])
            infinite = dict(zip(which.tolist(), signs.tolist(), strict=True))
        return cls(
            terms=tuple(problem.term(j) for j in range(len(coordinates.centre))),
            intercept=problem.intercept,
            predictors=predictors,
            centre=coordinates.centre,
            centred=centred,
            root=None if working_root is None else np.ascontiguousarray(mix @ working_root),
            aliased=tuple(optimum.aliased.tolist()),
            infinite=infinite,
            unbounded=None if separation is None or optimum.firth else mix @ separation.directions,
        )

    @property
    def size(self) -> int:
        return len(self.centred)

    def given(self, centred: Floats) -> Floats:
        """From the parameters to the user's coefficients, along the first axis."""
        by_predictor = centred.reshape(self.predictors, len(self.terms), -1).copy()
        by_predictor[:, 0] -= self.centre @ by_predictor
        return by_predictor.reshape(centred.shape)

    def on_centred(self, functions: Floats) -> Floats:
        """The same functions as weights on the parameters."""
        by_predictor = functions.reshape(-1, len(self.terms))
        return (by_predictor - by_predictor[:, :1] * self.centre).reshape(functions.shape)

    def positions(self, columns: range) -> Integers:
        """The coefficients of these features in every predictor, but for aliased ones."""
        kept = np.setdiff1d(np.array(columns, dtype=np.intp) + self.intercept, self.aliased)
        return (np.arange(self.predictors)[:, None] * len(self.terms) + kept).ravel()

    @cached_property
    def is_estimated(self) -> Flags:
        """The coefficients that have a finite value."""
        estimated = np.ones((self.predictors, len(self.terms)), dtype=bool)
        estimated[:, list(self.aliased)] = False
        if self.unbounded is not None:
            estimated.flat[list(self.infinite)] = False
        return estimated.ravel()

    @cached_property
    def coef(self) -> Floats:
        """NaN if aliased. A limit is infinite by its sign, or NaN if it may go either way."""
        coef = np.where(self.is_estimated, self.given(self.centred), np.nan)
        if self.unbounded is not None:
            for position, sign in self.infinite.items():
                coef[position] = sign * np.inf
        return coef

    @cached_property
    def coef_root(self) -> Floats:
        assert self.root is not None
        return np.where(self.is_estimated[:, None], self.given(self.root), np.nan)

    @cached_property
    def se(self) -> Floats:
        return norms(self.coef_root)
