"""The learned translation from a table to a model's columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from logitkit.arrays import Flags, Floats
from logitkit.design.features import Features
from logitkit.formula.assembly import assemble
from logitkit.formula.column_stats import TableStats
from logitkit.formula.components import ComponentValues, Unscorable
from logitkit.formula.frames import select
from logitkit.formula.learn import learn_schema, training_rows
from logitkit.formula.levels import Level
from logitkit.formula.parser import Formula
from logitkit.formula.schema import Factor, Schema, Variable
from logitkit.partitions import InMemory


@dataclass(frozen=True)
class Term:
    """A term of the formula. It contains another if its `factors` include all of the other's.

    `columns` are positions in `Encoder.names`; a factor with only one level may have none.
    """

    name: str
    columns: range
    factors: frozenset[str]


@dataclass(frozen=True)
class Encoded:
    """The `features` of the input rows marked in `scorable`, and why the others have none.

    `notes` are sentences for the user on names and levels matched despite their letter case.
    `unseen` counts the rows in which an unseen level was coded as zeros.
    """

    features: Features
    scorable: Flags
    unscorable: tuple[Unscorable, ...]
    notes: tuple[str, ...]
    unseen: tuple[Unscorable, ...] = ()


@dataclass(frozen=True)
class Encoder:
    """Codes any frame as it coded the training rows, of which it holds none."""

    schema: Schema

    @classmethod
    def learn(
        cls,
        formula: Formula,
        frame: pd.DataFrame,
        *,
        all_levels: bool = False,
        missing: str = "drop",
        weights: Floats | None = None,
    ) -> Encoder:
        """Learn the kinds of columns, their levels and the state of transforms.

        The response is not read, so leave out rows that lack it. Rows of zero weight are
        ignored and, with `missing="drop"`, so are rows that lack a predictor; `encode` can score
        every other row. With `missing="indicator"`, a gap in a factor is a level, and a gap in a
        number is the mean plus a flag term. `weights` count repeats of rows. `all_levels` codes
        every level of each factor, for penalised fits.
        """
        rows = training_rows(formula, frame, missing, weights)
        census = TableStats.of(rows, formula, missing)
        return cls(learn_schema(formula, census, InMemory([rows]), all_levels))

    def encode(self, frame: pd.DataFrame, *, unseen_as_zero: bool = False) -> Encoded:
        """Code the rows that can be scored. Columns are found by name; others are ignored.

        With `unseen_as_zero`, a new level has zero in all its factor's columns. Under a penalty
        that is the estimate for a level with no rows.
        """
        columns, notes = select(frame, list(self.variables))
        table = ComponentValues(len(frame), self.schema.open_factors if unseen_as_zero else ())
        for name, series in columns.items():
            table.add(self.variables[name], series)
        values = [table.component(component) for component in self.schema.components]
        table.check_products(self.schema, dict(enumerate(values)))
        features = assemble(self.schema, values, table.scorable, has_unseen=bool(table.unseen))
        notes += table.notes
        return Encoded(
            features, table.scorable, tuple(table.unscorable), tuple(notes), tuple(table.unseen)
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of `Features`: distinct, and without "Intercept"."""
        return self.schema.names

    @property
    def intercept(self) -> bool:
        return self.schema.intercept

    @property
    def variables(self) -> dict[str, Variable]:
        """The columns that the model reads, by name."""
        return self.schema.variables

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms but the intercept, in the order of their columns."""
        schema, terms, start = self.schema, [], 0
        for coding in schema.codings:
            stop = start + sum(map(schema.width, coding.blocks))
            factors = frozenset(schema.components[index].name for index in coding.members)
            terms.append(Term(schema.term_name(coding), range(start, stop), factors))
            start = stop
        return tuple(terms)

    @cached_property
    def reference_levels(self) -> dict[str, Level]:
        """The level without a column, for each factor that has one, by its name in the formula."""
        blocks = [block for coding in self.schema.codings for block in coding.blocks]
        reduced = {index for block in blocks for index, drops in block if drops}
        return {
            part.name: part.levels[part.base]
            for index, part in enumerate(self.schema.components)
            if index in reduced and isinstance(part, Factor) and part.contrast == "treatment"
        }
