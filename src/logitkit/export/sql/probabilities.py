"""SQL from linear predictors to class probabilities and the predicted class, for each family."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np

from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.cte import add_up
from logitkit.families.nominal import Nominal
from logitkit.model.model import Model

_JOINED = "logitkit_strata"


class SqlFamily(ABC):
    """What is particular to a family in a query. The defaults are for independent rows."""

    # Whether a row's scores depend on other rows, through window functions.
    has_windows = False

    def __init__(self, model: Model, columns: SqlEncoder) -> None:
        self.result, self.sql = model.result, columns.math
        self.required: list[str] = []  # values without which a row has no score

    @abstractmethod
    def probabilities(self, eta: list[str]) -> list[str]: ...

    def choose_class(self, probabilities: list[str]) -> str:
        """The position of the predicted class, or what `finish_choice` needs to find it."""
        sql = self.sql
        if (event := self.result.family.event) is not None:
            p = probabilities[event]
            return sql.let(f"CASE WHEN {p} >= 0.5 THEN {event} WHEN {p} < 0.5 THEN {1 - event} END")
        arms = " ".join(f"WHEN {p} THEN {position}" for position, p in enumerate(probabilities))
        return sql.let(f"CASE {sql.greatest(probabilities)} {arms} END")

    def finish_choice(self, choice: str, probabilities: list[str], order: list[str]) -> str:
        """The position of the predicted class, in the last SELECT. `order` breaks ties."""
        return choice

    def measure_violation(self, value: str, size: str) -> tuple[str, str]:
        """How far a row is from a collinearity, and the size of the terms that give that."""
        return value, size

    def join_windows(self, source: str) -> str:
        """A JOIN that brings the windows' values to a subquery that sees only its own row."""
        return ""


class SqlNominal(SqlFamily):
    """The softmax of the linear predictors and the baseline's zero."""

    def probabilities(self, eta: list[str]) -> list[str]:
        sql, baseline = self.sql, cast(Nominal, self.result.family).baseline
        scores = [*eta[:baseline], sql.zero, *eta[baseline:]]
        top = sql.greatest(scores)
        shares = [sql.let(_exp_of_negative(f"{score} - {top}")) for score in scores]
        whole = sql.let(add_up(shares))
        return [sql.let(f"{share} / {whole}") for share in shares]


class SqlOrdinal(SqlFamily):
    """Proportional odds, as products: a difference of cumulative probabilities would cancel."""

    def probabilities(self, eta: list[str]) -> list[str]:
        sql, cuts = self.sql, self.result.estimates.centred_extras
        logs: list[list[str]] = [[] for _ in range(len(cuts) + 1)]
        for k, cut in enumerate(cuts.tolist()):
            beyond = sql.shift(eta[0], cut)
            rest = sql.let(f"ln(1 + {_exp_of_negative(f'-abs({beyond})')})")
            logs[k].append(f"-{sql.greatest([beyond, sql.zero])} - {rest}")
            logs[k + 1].append(f"-{sql.greatest([f'-{beyond}', sql.zero])} - {rest}")
        for k, width in enumerate(np.maximum(np.diff(cuts), 1e-300), 1):
            logs[k].append(sql.number(np.log(-np.expm1(-width))))
        return [sql.let(_exp_of_negative(sql.let(add_up(summands)))) for summands in logs]


class SqlConditional(SqlFamily):
    """A softmax over each stratum's rows, for its one event. An unscored row takes no share."""

    has_windows = True

    def __init__(self, model: Model, columns: SqlEncoder) -> None:
        super().__init__(model, columns)
        name, event = model.roles.strata, model.result.family.event
        assert name is not None
        assert event is not None
        self._event, self._steps = event, columns.steps
        self._label = columns.cells.label(columns.column(name), name)
        self._key = self._steps.read(self._label)
        self._windows: list[str] = []
        self.required = [self._key]

    def probabilities(self, eta: list[str]) -> list[str]:
        share = self.sql.let(_exp_of_negative(f"{eta[0]} - {self._aggregate('max', eta[0])}"))
        p = self.sql.let(f"{share} / {self._aggregate('sum', share)}")
        return [p if k == self._event else self.sql.let(f"1 - {p}") for k in range(2)]

    def choose_class(self, probabilities: list[str]) -> str:
        return self._key

    def finish_choice(self, choice: str, probabilities: list[str], order: list[str]) -> str:
        """The event goes to each stratum's likeliest row alone."""
        event, p = self._event, probabilities[self._event]
        keys = ", ".join([f"{p} DESC NULLS LAST", *order])
        is_first = f"row_number() OVER (PARTITION BY {choice} ORDER BY {keys}) = 1"
        return f"CASE WHEN {p} IS NULL THEN NULL WHEN {is_first} THEN {event} ELSE {1 - event} END"

    def measure_violation(self, value: str, size: str) -> tuple[str, str]:
        """Only differences within a stratum count, and each bears on all its rows."""
        value, size = self.sql.let(value), self._aggregate("max", self.sql.let(size))
        return f"{self._aggregate('max', value)} - {self._aggregate('min', value)}", size

    def join_windows(self, source: str) -> str:
        wanted = [self._key, *self._windows]
        chain, last = self._steps.chain(wanted, source)
        for window in self._windows:
            self._steps.read_instead(window, f"{_JOINED}.{window}")
        return (
            f"\nLEFT JOIN ({chain} SELECT DISTINCT {', '.join(wanted)} FROM {last}) AS {_JOINED}"
            f"\n  ON {_JOINED}.{self._key} = {self._label}"
        )

    def _aggregate(self, function: str, value: str) -> str:
        self._windows.append(self.sql.let(f"{function}({value}) OVER (PARTITION BY {self._key})"))
        return self._windows[-1]


def _exp_of_negative(x: str) -> str:
    """The exponential of a number that is not positive, without an underflow."""
    return f"CASE WHEN {x} < -700 THEN 0 ELSE exp({x}) END"
