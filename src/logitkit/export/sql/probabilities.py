"""SQL from linear predictors to class probabilities and the predicted class, for each family."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np

from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.cte import add_up
from logitkit.families.nominal import Nominal
from logitkit.model.model import Model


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
        shares = [sql.let(exp_of_negative(f"{score} - {top}")) for score in scores]
        whole = sql.let(add_up(shares))
        return [sql.let(f"{share} / {whole}") for share in shares]


class SqlOrdinal(SqlFamily):
    """Proportional odds, as products: a difference of cumulative probabilities would cancel."""

    def probabilities(self, eta: list[str]) -> list[str]:
        sql, cuts = self.sql, self.result.estimates.centred_extras
        logs: list[list[str]] = [[] for _ in range(len(cuts) + 1)]
        for k, cut in enumerate(cuts.tolist()):
            beyond = sql.shift(eta[0], cut)
            rest = sql.let(f"ln(1 + {exp_of_negative(f'-abs({beyond})')})")
            logs[k].append(f"-{sql.greatest([beyond, sql.zero])} - {rest}")
            logs[k + 1].append(f"-{sql.greatest([f'-{beyond}', sql.zero])} - {rest}")
        for k, width in enumerate(np.maximum(np.diff(cuts), 1e-300), 1):
            logs[k].append(sql.number(np.log(-np.expm1(-width))))
        return [sql.let(exp_of_negative(sql.let(add_up(summands)))) for summands in logs]


def exp_of_negative(x: str) -> str:
    """The exponential of a number that is not positive, without an underflow."""
    return f"CASE WHEN {x} < -700 THEN 0 ELSE exp({x}) END"
