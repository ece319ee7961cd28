"""A fit's training rows, as first given or as given again to a loaded model."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Settings
from logitkit.formula.model import Model
from logitkit.formula.reading import opened
from logitkit.formula.sample import Sample, usable_rows
from logitkit.formula.scoring import read_columns
from logitkit.inference.linear import centred_design, linear_predictors
from logitkit.inference.profile import Profiler
from logitkit.kernels.pool import arithmetic

_OTHER_DATA = "data must be the rows that the model was fitted to"


class Training:
    def __init__(self, model: Model, sample: Sample, optimum: Optimum | None = None) -> None:
        self.model, self.sample, self._optimum = model, sample, optimum

    @classmethod
    def recovered(cls, model: Model, data: object) -> Training:
        """The rows are known by their count, weight and likelihood, so their order is free."""
        result, roles = model.result, model.roles
        with opened(data) as table:
            frame = read_columns(model, table, roles.columns)
        variables = model.encoder.variables.values()
        required = [v.name for v in variables if v.fill is None and not v.missing_level]
        try:
            frame, _ = usable_rows(frame, roles, required)
            training = cls(model, Sample.of(frame, model.encoder, result.family, roles))
        except ValueError as error:
            raise ValueError(f"{_OTHER_DATA}. {error}") from None
        if len(frame) != result.n_rows:
            raise ValueError(f"{_OTHER_DATA}: {result.n_rows:,} rows, not {len(frame):,}.")
        total = float(training.sample.outcomes.totals.sum())
        # A separated row is left within 1e-13 of its limit.
        same_kernel = math.isclose(training._kernel(), result.kernel, abs_tol=1e-12 * total)
        if not (same_kernel and math.isclose(total, result.total_weight)):
            raise ValueError(f"{_OTHER_DATA}, and some of these values differ.")
        return training

    @cached_property
    def eta(self) -> Floats:
        estimates, sample = self.model.result.estimates, self.sample
        with arithmetic():
            return linear_predictors(estimates, sample.features, sample.outcomes.offset)

    @arithmetic()
    def _kernel(self) -> float:
        if self.sample.outcomes.stratum is not None:
            problem, estimates = self.sample.problem(), self.model.result.estimates
            design = centred_design(estimates, problem.features)
            return -problem.likelihood.evaluate(design, estimates.centred)[0]
        row, labels, weight = self.sample.outcomes.cases
        losses = np.logaddexp(0.0, -self.sample.family.log_odds(self.eta)[labels, row])
        return -float(losses.sum() if weight is None else losses @ weight)

    @property
    def optimum(self) -> Optimum:
        """Only unpenalised fits are asked for theirs, so the default settings find it again."""
        if self._optimum is None:
            settings = Settings(firth=self.model.result.method == "firth")
            self._optimum = fit(self.sample.problem(), settings)
        return self._optimum

    @cached_property
    def profiler(self) -> Profiler:
        return Profiler(self.optimum)
