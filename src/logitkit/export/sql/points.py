"""SQL for a scorecard's points and reasons."""

import math
from collections.abc import Iterator

from logitkit.arrays import Floats
from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.cte import add_up
from logitkit.formula.schema import Factor
from logitkit.model.scorecard import Characteristic


def award_points(
    columns: SqlEncoder, card: list[Characteristic], reasons: int, eta: str
) -> Iterator[str]:
    """The score, and then each reason's position in the card. All are NULL where `eta` is."""
    sql, size = columns.math, len(card)
    places = [
        columns.code(own) if isinstance(own, Factor) else columns.locate(own) for _, own, _ in card
    ]

    def look_up(place: str, values: Floats) -> str:
        arms = (f"WHEN {i} THEN {x:.0f}" for i, x in enumerate(values) if not math.isnan(x))
        return sql.let(f"CASE WHEN {eta} IS NOT NULL THEN CASE {place} {' '.join(arms)} END END")

    yield sql.let(add_up([look_up(at, own.points) for at, own in zip(places, card, strict=True)]))
    # Each variable's key orders by the points lost, and then puts the first variable first.
    keys = [look_up(places[k], own.lost * size + size - 1 - k) for k, own in enumerate(card)]
    for _ in range(reasons):
        top = sql.greatest([*keys, "0"])
        yield sql.let(f"CASE WHEN {top} >= {size} THEN {size - 1} - {top} % {size} END")
        keys = [sql.let(f"CASE WHEN {own} < {top} THEN {own} ELSE 0 END") for own in keys]
