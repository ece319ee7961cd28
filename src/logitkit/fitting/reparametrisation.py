"""The change from the user's columns to the better conditioned ones that solvers work on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.design.centring import align_centre, choose_centre
from logitkit.design.compiled import build_design
from logitkit.fitting.problem import Cases, Problem
from logitkit.objective.rows import Blocks, Rows


@dataclass(frozen=True)
class Reparametrisation:
    """The working design matrix, `rows`, whose column `j` stands for the user's column `kept[j]`.

    At first the working columns are the user's less `centre`. Once some are dropped, rescaled or
    combined, they are those centred columns times `mix`. Both sets include the intercept.

    If columns were dropped as aliased, `null_space` has a row for each in turn: weights on the
    user's centred columns that sum to zero in every row. `spread` is then the root mean square of
    each centred column that was examined, with far outliers levelled.
    """

    rows: Rows
    centre: Floats
    kept: Integers
    mix: sparse.csr_array | None = None
    null_space: Floats | None = None
    spread: Floats | None = None

    @classmethod
    def of(cls, problem: Problem, centring: bool = True) -> Reparametrisation:
        intercept, stats = problem.intercept, problem.stats
        centre: Floats = np.zeros(problem.columns)
        if centring and intercept:
            typical = problem.likelihood.typical_rows
            centre = stats.centre if stats else choose_centre(problem.features, typical)

        def design(cases: Cases) -> Design:
            return build_design(*align_centre(cases.features, centre), intercept)

        columns = intercept + len(centre)
        if stats is None:
            rows = Rows.of(design(problem.cases.whole()), problem.likelihood)
        else:
            partitions = problem.cases.map(lambda cases: Blocks(design(cases), cases.likelihood))
            count = int(stats.partition_rows.sum())
            width = 1 + stats.entries / count
            rows = Rows(partitions, stats.stand_in, count, columns, width, stats.class_rows)
        return cls(rows, np.concatenate([[0.0] * intercept, centre]), np.arange(columns))

    def to_given(self, working: Floats) -> Floats:
        """Coefficients of the user's columns; both have a row per linear predictor."""
        coef = working.copy() if self.mix is None else np.asarray(working @ self.mix.T)
        coef[:, :1] -= (coef * self.centre).sum(axis=1, keepdims=True)
        return coef

    def start(self, intercept: bool, given: Floats | None) -> Floats:
        """Working parameters to start from: `given` ones, before any mixing, or the null model."""
        start = self.rows.likelihood.start(self.rows.columns, intercept)
        if given is not None:
            start[: given.size] = given.ravel()
            start[: given.size : len(self.centre)] += given @ self.centre
        return start

    def matrix(self) -> sparse.csr_array:
        """`to_given` for one predictor, as a matrix."""
        if not (size := len(self.centre)):
            return self.mixing()
        shift = sparse.csr_array((self.centre, (np.zeros(size, int), np.arange(size))), (size,) * 2)
        return sparse.csr_array((sparse.eye_array(size) - shift) @ self.mixing())

    def mixing(self) -> sparse.csr_array:
        return sparse.eye_array(len(self.centre), format="csr") if self.mix is None else self.mix

    def select(self, columns: Integers) -> Reparametrisation:
        if len(columns) == self.rows.columns:
            return self
        rows, mix = self.rows.select(columns), self.mixing()[:, columns]
        return replace(self, rows=rows, kept=self.kept[columns], mix=mix)

    def combine(self, columns: Integers, combinations: Floats) -> Reparametrisation:
        """Replace each of these columns by a combination: a row of `combinations`."""
        if not len(columns):
            return self
        change = sparse.eye_array(self.rows.columns, format="lil")
        change[:, columns] = combinations.T
        rows = self.rows.with_designs(lambda own: own.replace(columns, own.matvec(combinations)))
        return replace(self, rows=rows, mix=sparse.csr_array(self.mixing() @ change))
