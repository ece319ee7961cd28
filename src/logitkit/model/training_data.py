"""A fit's training rows: as first given, or read again when they are needed."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import pandas as pd

from logitkit.arrays import Floats
from logitkit.diagnoses import NeedsMemory
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases
from logitkit.fitting.settings import Settings
from logitkit.inference.estimates import Estimates, linear_predictors
from logitkit.inference.intervals import CoefficientInference
from logitkit.inference.observations import Observations
from logitkit.inference.profile import Profiler
from logitkit.inference.result import Result
from logitkit.metrics.evaluation import Forecasts
from logitkit.model.model import Model
from logitkit.model.new_data import read_columns, read_partitions
from logitkit.model.prepare import CodedRows, collect_observations, usable_rows
from logitkit.model.reading import name_refusal, open_data
from logitkit.partitions import InMemory, Partitions
from logitkit.partitions.threads import numeric_context
from logitkit.sources import Table

_OTHER_DATA = "data must be the rows that the model was fitted to"

Opener = Callable[[], AbstractContextManager[Table]]


class CodedData(NamedTuple):
    """Training rows coded as features, and the fitting problem that they make."""

    partitions: Partitions[CodedRows]
    observed: Observations


class TrainingData:
    """A fit's training rows, and what is computed from them.

    Given an `Opener` in place of rows, it holds no memory or disk space until they are used.
    """

    def __init__(
        self, model: Model, rows: CodedData | Opener, optimum: Optimum | None = None
    ) -> None:
        self.model, self._rows, self._optimum = model, rows, optimum
        self._opener = None if isinstance(rows, CodedData) else rows

    @classmethod
    def read(cls, model: Model, data: object) -> TrainingData:
        """Read `data`, and refuse it unless it holds the rows that the model was fitted to."""
        training = cls(model, partial(open_data, data))
        training._get_coded()
        return training

    @cached_property
    def loaded(self) -> TrainingData:
        """The same rows read into memory, if their table allows that."""
        if self._opener is None:
            raise NeedsMemory("a result for each training row")
        with self._opener() as table:
            frame = read_columns(self.model, table, self.model.roles.columns)
        return TrainingData(self.model, _code_training_rows(self.model, InMemory([frame])))

    @property
    def in_memory(self) -> bool:
        return isinstance(self._rows, CodedData) and self._rows.partitions.in_memory

    @property
    def partitions(self) -> Partitions[CodedRows]:
        return self._get_coded().partitions

    @property
    def rows(self) -> CodedRows:
        """All the coded rows, which must be in memory."""
        return self.partitions.whole()

    @cached_property
    def eta(self) -> Floats:
        estimates, rows = self.model.result.estimates, self.rows
        with numeric_context():
            return linear_predictors(estimates, rows.features, rows.outcomes.offset)

    @property
    def optimum(self) -> Optimum:
        """The optimum, found again if need be. Only unpenalised fits ask, so defaults serve."""
        if self._optimum is None:
            settings = Settings(firth=self.model.result.method == "firth")
            self._optimum = fit(self._get_coded().observed.problem, settings)
        return self._optimum

    @cached_property
    def profiler(self) -> Profiler:
        return Profiler(self.optimum)

    def _get_coded(self) -> CodedData:
        if not isinstance(self._rows, CodedData):
            with ExitStack() as stack:
                model, table = self.model, stack.enter_context(self._rows())
                frames = read_partitions(model, table, model.roles.columns, "the training rows")
                self._rows = _code_training_rows(model, frames)
                if not self.in_memory:
                    # Rows on a cluster last only as long as the table's connection.
                    weakref.finalize(self, stack.pop_all().close)
        return self._rows


def _code_training_rows(model: Model, frames: Partitions[pd.DataFrame]) -> CodedData:
    """Code the rows, and check their count, weight and likelihood; their order is free."""
    result, roles, encoder = model.result, model.roles, model.encoder
    variables = encoder.variables.values()
    required = [v.name for v in variables if v.fill is None and not v.missing_level]
    try:
        usable, _ = usable_rows(frames, roles, required)
        code = partial(CodedRows.of, encoder=encoder, family=result.family, roles=roles)
        partitions = usable.map(code)
        observed = collect_observations(partitions, encoder, result.family)
    except ValueError as error:
        raise ValueError(f"{_OTHER_DATA}. {error}") from None
    rows, total = observed.totals.rows, observed.totals.weight
    if rows != result.n_rows:
        raise ValueError(f"{_OTHER_DATA}: {result.n_rows:,} rows, not {rows:,}.")
    loglik = observed.problem.cases.zip(observed.outcomes).total(partial(_log_likelihood, result))
    # A separated row is left within 1e-13 of its limit.
    same_loglik = math.isclose(loglik, result.ungrouped_loglik, abs_tol=1e-12 * total)
    if not (same_loglik and math.isclose(total, result.total_weight)):
        raise ValueError(f"{_OTHER_DATA}, and some of these values differ.")
    return CodedData(partitions, observed)


@numeric_context()
def _log_likelihood(result: Result, partition: tuple[Cases, Outcomes]) -> float:
    eta = linear_predictors(result.estimates, partition[0].features, None)
    return result.family.log_likelihood(*partition, eta)


@dataclass(frozen=True)
class TrainingSource:
    """Where a fit finds its training rows: in a caller's `data`, or else in its `own`."""

    model: Model
    own: TrainingData | None  # None for a fit that was loaded or unpickled

    def get(self, data: object) -> TrainingData:
        if data is not None:
            return TrainingData.read(self.model, data)
        if self.own is None:
            raise ValueError(
                "This needs the training rows, which a saved or pickled fit does not hold. Pass "
                "them as data= (for p_value, call p_values(data=...))."
            )
        return self.own

    def in_memory(self, purpose: str, data: object) -> TrainingData:
        """The rows in memory. If they do not fit, the refusal names the `purpose`."""
        with name_refusal(purpose):
            training = self.get(data)
            return training if training.in_memory else training.loaded

    def forecasts(self) -> Partitions[Forecasts]:
        """The fit's own rows with their linear predictors, in partitions that are not empty."""
        partitions, estimates = self.get(None).partitions, self.model.result.estimates
        forecasts = partitions.map(partial(_forecast, estimates))
        kept, rows = forecasts.persist(lambda own: len(own.outcomes))
        return kept.select([number for number, count in enumerate(rows) if count])

    def coefficients(self, data: object) -> CoefficientInference:
        profiler = cache(lambda: self.get(data).profiler)
        has_rows = data is not None or self.own is not None
        return CoefficientInference(self.model.result, profiler, has_rows)

    def profile_for_display(self, data: object) -> None:
        """Profile the coefficients that a Firth fit's table should show, if there are rows."""
        if data is not None or self.own is not None:
            self._profile(data, only_if_quick=False)

    def profile_for_saving(self) -> None:
        """Profile them only if that is quick: saving never reads the source again."""
        if self.own is not None and self.own.in_memory:
            self._profile(None, only_if_quick=True)

    def _profile(self, data: object, only_if_quick: bool) -> None:
        result = self.model.result
        if result.method == "firth" and result.no_errors is None:
            rows = self.get(data)
            coefficients = CoefficientInference(result, lambda: rows.profiler)
            coefficients.profile_for_display(rows.optimum, only_if_quick)


@numeric_context()
def _forecast(estimates: Estimates, rows: CodedRows) -> Forecasts:
    outcomes = rows.outcomes
    return Forecasts(outcomes, linear_predictors(estimates, rows.features, outcomes.offset))
