"""From linear predictors to the probability of each class."""

from logitkit.export.arithmetic import Arithmetic
from logitkit.export.steps import total
from logitkit.inference.family import Family, Nominal


def class_probabilities(sql: Arithmetic, family: Family, eta: list[str]) -> list[str]:
    if isinstance(family, Nominal):
        return _softmax(sql, [*eta[: family.baseline], sql.zero, *eta[family.baseline :]])
    raise ValueError(f"A model of the {family.name} kind cannot be written in SQL.")


def bounded(sql: Arithmetic, eta: str) -> str:
    """So that the difference of two scores is finite."""
    return eta if eta == sql.zero else sql.clip(eta, sql.number(-1e300), sql.number(1e300))


def decay(gap: str) -> str:
    """SQL for the exponential of a number that is not positive."""
    return f"CASE WHEN {gap} < -700 THEN 0 ELSE exp({gap}) END"


def _softmax(sql: Arithmetic, scores: list[str]) -> list[str]:
    scores = [bounded(sql, score) for score in scores]
    top = sql.greatest(scores)
    shares = [sql.let(decay(f"{score} - {top}")) for score in scores]
    whole = sql.let(total(shares))
    return [sql.let(f"{share} / {whole}") for share in shares]
