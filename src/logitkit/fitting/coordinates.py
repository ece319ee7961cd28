"""The columns that solvers work on, and the way back to the user's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.design.build import design_of
from logitkit.design.centring import centred
from logitkit.fitting.problem import Problem


@dataclass(frozen=True)
class Coordinates:
    """Working column `j` of `design` stands for the user's column `kept[j]`.

    At first the working columns are the user's less `centre`. Once some are dropped, rescaled or
    combined, they are those centred columns times `mix`. Both sets include the intercept.
    """

    design: Design
    centre: Floats
    kept: Integers
    mix: sparse.csr_array | None = None

    @classmethod
    def of(cls, problem: Problem, centring: bool = True) -> Coordinates:
        features = problem.features
        stored: Floats = np.zeros(features.dense.shape[1])
        if centring and problem.intercept:
            features, stored = centred(features, problem.likelihood.weight)
        centre = np.zeros(problem.intercept + len(features.order))
        is_dense = features.order < len(stored)
        centre[int(problem.intercept) :][is_dense] = stored[features.order[is_dense]]
        return cls(design_of(features, stored, problem.intercept), centre, np.arange(len(centre)))

    def to_given(self, working: Floats) -> Floats:
        """Coefficients of the user's columns; both have a row per linear predictor."""
        coef = working.copy() if self.mix is None else np.asarray(working @ self.mix.T)
        coef[:, 0] -= (coef * self.centre).sum(axis=1)
        return coef

    def start(self, problem: Problem, given: Floats | None) -> Floats:
        """Working parameters to start from: `given` ones, before any mixing, or the null model."""
        start = problem.likelihood.start(self.design.columns, problem.intercept)
        if given is not None:
            start[: given.size] = given.ravel()
            start[: given.size : len(self.centre)] += given @ self.centre
        return start

    def matrix(self) -> sparse.csr_array:
        """`to_given` for one predictor, as a matrix."""
        size = len(self.centre)
        shift = sparse.csr_array((self.centre, (np.zeros(size, int), np.arange(size))), (size,) * 2)
        return sparse.csr_array((sparse.eye_array(size) - shift) @ self.mixing())

    def mixing(self) -> sparse.csr_array:
        return sparse.eye_array(len(self.centre), format="csr") if self.mix is None else self.mix

    def select(self, columns: Integers) -> Coordinates:
        if len(columns) == self.design.columns:
            return self
        design, mix = self.design.select(columns), self.mixing()[:, columns]
        return replace(self, design=design, kept=self.kept[columns], mix=mix)

    def combine(self, columns: Integers, combinations: Floats) -> Coordinates:
        """Replace each of these columns by a combination: a row of `combinations`."""
        if not len(columns):
            return self
        change = sparse.eye_array(self.design.columns, format="lil")
        change[:, columns] = combinations.T
        design = self.design.replace(columns, self.design.scores(combinations))
        return replace(self, design=design, mix=sparse.csr_array(self.mixing() @ change))
