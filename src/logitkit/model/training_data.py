"""A fit's training rows: as first given, or read again when they are needed."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache, cached_property, partial
from typing import NamedTuple

import pandas as pd

from logitkit.diagnoses import NeedsMemory
from logitkit.families.outcomes import Observations, Outcomes
from logitkit.families.survey import Strata
from logitkit.fitting.fit import fit
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.problem import Cases
from logitkit.fitting.settings import Settings
from logitkit.formula.frames import suggest
from logitkit.inference.estimates import linear_predictors
from logitkit.inference.intervals import CoefficientInference
from logitkit.inference.profile import Profiler
from logitkit.inference.result import Result
from logitkit.model.model import Model
from logitkit.model.new_data import read_columns, read_partitions
from logitkit.model.prepare import CodedRows, collect_observations, usable_rows
from logitkit.model.reading import name_refusal, open_data
from logitkit.model.subset import select_rows
from logitkit.model.survey import count_strata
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

    `rows` is None for a fit that was loaded or unpickled. Given an `Opener` of their table, it
    holds no memory or disk space until they are used. A method's `data` is the training table as
    the user passed it again, or None for the fit's own rows.
    """

    def __init__(
        self, model: Model, rows: CodedData | Opener | None, optimum: Optimum | None = None
    ) -> None:
        self.model, self._optimum, self.has_rows = model, optimum, rows is not None
        self._coded = rows if isinstance(rows, CodedData) else None
        self._opener = None if isinstance(rows, CodedData) else rows

    def get(self, data: object) -> TrainingData:
        """Get the rows. `data` is refused unless it holds those that the model was fitted to."""
        if data is not None:
            given = TrainingData(self.model, partial(open_data, data))
            given._get_coded()
            return given
        if not self.has_rows:
            raise ValueError(
                "This needs the training rows, which a saved or pickled fit does not hold. Pass "
                "them as data= (for p_value, call p_values(data=...))."
            )
        return self

    def load(self, purpose: str, data: object, column: str | None = None) -> TrainingData:
        """Get the rows in memory, with a `column` that the model may not use. If they do not fit,
        the refusal names the `purpose`.
        """
        with name_refusal(purpose):
            training = self.get(data)
            if column is None or column in (
                *self.model.encoder.variables,
                *self.model.roles.to_read,
            ):
                return training if training.in_memory else training._loaded
            if training._opener is None:
                raise ValueError(
                    f"The fit kept only the columns that it uses, and {column!r} is not among them."
                    f"{suggest(column, self.model.encoder.variables)} To use another column, pass "
                    "the training table as data=."
                )
            return training._read_whole(column)

    @cached_property
    def _loaded(self) -> TrainingData:
        return self._read_whole()

    def _read_whole(self, *extra: str) -> TrainingData:
        if self._opener is None:
            raise NeedsMemory("a result for each training row")
        with self._opener() as table:
            frame = read_columns(self.model, table, [*self.model.roles.to_read, *extra])
        return TrainingData(self.model, _code_training_rows(self.model, InMemory([frame])))

    @property
    def has_variables(self) -> bool:
        """Whether the rows, which it must have, came from a table and not from a sparse matrix."""
        return not self.in_memory or self.rows.has_variables

    @property
    def in_memory(self) -> bool:
        return self._coded is not None and self._coded.partitions.in_memory

    @property
    def partitions(self) -> Partitions[CodedRows]:
        return self._get_coded().partitions

    @property
    def strata(self) -> Strata | None:
        """Those of a survey's whole sample, all of which the table must hold."""
        strata, design = self._get_coded().observed.strata, self.model.result.design
        if strata is not None and design is not None and strata.units.sum() != design.units:
            raise ValueError(
                f"{_OTHER_DATA}, with the rest of the survey's {design.units:,} units."
            )
        return strata

    @property
    def rows(self) -> CodedRows:
        """All the coded rows, which must be in memory."""
        return self.partitions.whole()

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

    def coefficients(self, data: object) -> CoefficientInference:
        """Intervals and tests of the coefficients. The rows are read only to profile one."""
        profiler = cache(lambda: self.get(data).profiler)
        return CoefficientInference(self.model.result, profiler, data is not None or self.has_rows)

    def profile_for_display(self, data: object, only_if_quick: bool = False) -> None:
        """Profile the likelihood for the limits that a Firth fit's table shows, given rows."""
        result, has_rows = self.model.result, data is not None or self.has_rows
        if has_rows and result.method == "firth" and result.no_errors is None:
            rows = self.get(data)
            rows.coefficients(None).profile_for_display(rows.optimum, only_if_quick)

    def profile_for_saving(self) -> None:
        """Profile it only if that is quick: saving never reads the source again."""
        if self.in_memory:
            self.profile_for_display(None, only_if_quick=True)

    def _get_coded(self) -> CodedData:
        if self._coded is None:
            assert self._opener is not None
            with ExitStack() as stack:
                model, table = self.model, stack.enter_context(self._opener())
                frames = read_partitions(model, table, model.roles.to_read, "the training rows")
                self._coded = _code_training_rows(model, frames)
                if not self.in_memory:
                    # Rows on a cluster last only as long as the table's connection.
                    weakref.finalize(self, stack.pop_all().close)
        return self._coded


def _code_training_rows(model: Model, frames: Partitions[pd.DataFrame]) -> CodedData:
    """Code the rows, and check their count, weight and likelihood; their order is free."""
    result, roles, encoder = model.result, model.roles, model.encoder
    variables = encoder.variables.values()
    required = [own.name for own in variables if own.is_required]
    try:
        usable, _ = usable_rows(select_rows(frames, roles)[0], roles, required)
        code = partial(CodedRows.of, encoder=encoder, family=result.family, roles=roles)
        partitions = usable.map(code)
        observed = collect_observations(partitions, encoder, result.family)
        observed = observed._replace(survey=roles.survey, strata=count_strata(frames, roles))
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
