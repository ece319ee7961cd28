"""All that a fit keeps once its rows are gone, and its place in the model file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from logitkit.formula.encoding import Encoder
from logitkit.formula.roles import Roles
from logitkit.inference.result import Result
from logitkit.inference.strata import StrataCounts
from logitkit.store.checked import Record
from logitkit.store.results import read_result, write_result

_MOST_CHARACTERS = 400


@dataclass(frozen=True)
class Dropped:
    """Training rows left out: those with a `missing` value, by column too, and `absent` ones."""

    missing: int
    by_column: dict[str, int]
    absent: int  # of zero weight or no trials

    def causes(self) -> str:
        columns = sorted(self.by_column.items(), key=lambda item: -item[1])
        more = f" and {len(columns) - 8:,} more columns" if len(columns) > 8 else ""
        return ", ".join(f"{name}: {count:,}" for name, count in columns[:8]) + more


@dataclass(frozen=True)
class Model:
    formula: str
    encoder: Encoder
    roles: Roles
    dropped: Dropped
    result: Result

    def facts(self) -> Iterator[tuple[str, str]]:
        """What a summary says of the data."""
        roles, result = self.roles, self.result
        more = " ..." if len(self.formula) > _MOST_CHARACTERS else ""
        yield "Formula", self.formula[:_MOST_CHARACTERS] + more
        if roles.trials is None:
            yield "Response", f"{roles.response}: {result.family.describe()}"
        else:
            trials = f"{result.total_weight:,.10g} trials"
            yield "Response", f"{roles.response}: events out of {roles.trials} ({trials})"
        yield "Rows", self._rows()
        if roles.weights is not None:
            repeats = f"frequency; {result.nobs:,.10g} observations"
            yield "Weights", f"{roles.weights} ({'sampling' if roles.sampling else repeats})"
        if roles.offset:
            yield "Offset", ", ".join(roles.offset)
        if result.strata is not None:
            yield "Strata", f"{roles.strata}: {self._strata(result.strata)}"
        if roles.cluster is not None:
            yield "Clusters", roles.cluster
        if references := self.encoder.reference_levels:
            yield "Reference", "; ".join(f"{name} = {level}" for name, level in references.items())

    def _strata(self, counts: StrataCounts) -> str:
        if not (idle := counts.strata - counts.informative):
            return f"{counts.strata:,}, all informative"
        rows = self.result.n_rows - counts.informative_rows
        return (
            f"{counts.strata:,}, of which {counts.informative:,} informative; no information in "
            f"{idle:,} with only one outcome ({rows:,} rows)"
        )

    def _rows(self) -> str:
        dropped, text = self.dropped, f"{self.result.n_rows:,} used"
        if dropped.missing:
            text += f", {dropped.missing:,} dropped for missing values ({dropped.causes()})"
        if dropped.absent:
            text += f", {dropped.absent:,} left out for zero weight or no trials"
        return text if dropped.missing or dropped.absent else f"{text}, none dropped"

    def to_json(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "roles": asdict(self.roles),
            "dropped": asdict(self.dropped),
            "encoding": self.encoder.to_json(),
            "result": write_result(self.result),
        }

    @classmethod
    def from_json(cls, record: Record) -> Model:
        encoder = Encoder.from_json(record.record("encoding").content)
        result, roles = read_result(record.record("result")), _roles(record.record("roles"))
        estimates, family = result.estimates, result.family
        terms = ("Intercept",) * encoder.intercept + encoder.names
        agree = estimates.terms == terms and estimates.intercept == encoder.intercept
        record.require(agree, "result.estimates.terms")
        offsets = len(family.classes) if len(family.predictors) > 1 else 1
        record.require(len(roles.offset) in (0, offsets), "roles.offset")
        record.require(roles.trials is None or family.event == 1, "roles.trials")
        record.require((roles.strata is None) == (result.strata is None), "roles.strata")
        dropped = _dropped(record.record("dropped"))
        return cls(record.text("formula"), encoder, roles, dropped, result)


def _roles(record: Record) -> Roles:
    return Roles(
        response=record.text("response"),
        weights=record.optional("weights", record.text),
        sampling=record.flag("sampling"),
        trials=record.optional("trials", record.text),
        offset=record.texts("offset"),
        cluster=record.optional("cluster", record.text),
        strata=record.optional("strata", record.text) if "strata" in record.content else None,
        copies=record.optional("copies", record.text) if "copies" in record.content else None,
    )


def _dropped(record: Record) -> Dropped:
    columns = record.record("by_column")
    by_column = {name: columns.count(name) for name in columns.content}
    return Dropped(record.count("missing"), by_column, record.count("absent"))
