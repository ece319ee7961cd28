"""From linear predictors to the probability of each class."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.arithmetic import Arithmetic
from logitkit.export.steps import total
from logitkit.export.strata import Strata
from logitkit.families.nominal import Nominal
from logitkit.inference.result import Result


def class_probabilities(
    sql: Arithmetic, result: Result, eta: list[str], strata: Strata | None
) -> list[str]:
    family = result.family
    # So that the difference of two scores is finite.
    eta = [sql.clip(score, sql.number(-1e300), sql.number(1e300)) for score in eta]
    if strata is not None:
        event = _one_event_each(sql, eta[0], strata)
        return [event if k == family.event else sql.let(f"1 - {event}") for k in range(2)]
    if family.kind == "ordinal":
        return _between_thresholds(sql, eta[0], result.estimates.centred_extras)
    if isinstance(family, Nominal):
        return _softmax(sql, [*eta[: family.baseline], sql.zero, *eta[family.baseline :]])
    raise ValueError(f"A model of the {family.name} kind cannot be written in SQL.")


def _decay(gap: str) -> str:
    """SQL for the exponential of a number that is not positive."""
    return f"CASE WHEN {gap} < -700 THEN 0 ELSE exp({gap}) END"


def _softmax(sql: Arithmetic, scores: list[str]) -> list[str]:
    top = sql.greatest(scores)
    shares = [sql.let(_decay(f"{score} - {top}")) for score in scores]
    whole = sql.let(total(shares))
    return [sql.let(f"{share} / {whole}") for share in shares]


def _one_event_each(sql: Arithmetic, eta: str, strata: Strata) -> str:
    """A row that cannot be scored takes no share."""
    share = sql.let(_decay(f"{eta} - {strata.aggregate('max', eta)}"))
    return sql.let(f"{share} / {strata.aggregate('sum', share)}")


def _between_thresholds(sql: Arithmetic, eta: str, cuts: Floats) -> list[str]:
    """As products, since a difference of cumulative probabilities would cancel its digits."""
    logs: list[list[str]] = [[] for _ in range(len(cuts) + 1)]
    for k, cut in enumerate(cuts.tolist()):
        beyond = sql.shifted(eta, cut)
        rest = sql.let(f"ln(1 + {_decay(f'-abs({beyond})')})")
        logs[k].append(f"-{sql.greatest([beyond, sql.zero])} - {rest}")
        logs[k + 1].append(f"-{sql.greatest([f'-{beyond}', sql.zero])} - {rest}")
    for k, width in enumerate(np.maximum(np.diff(cuts), 1e-300), 1):
        logs[k].append(sql.number(np.log(-np.expm1(-width))))
    return [sql.let(_decay(sql.let(total(parts)))) for parts in logs]
