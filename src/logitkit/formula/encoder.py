"""The encoder, which turns a frame into the columns of a model's design matrix."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import cast

import numpy as np
import pandas as pd
from msgspec import structs
from scipy import linalg

from logitkit.arrays import Flags, Floats
from logitkit.design.features import Features
from logitkit.formula.assembly import assemble
from logitkit.formula.calls import Operand, read_call
from logitkit.formula.column_stats import TableStats
from logitkit.formula.components import ComponentValues, Unscorable
from logitkit.formula.expressions import TESTS, columns_of, nodes, plain_column
from logitkit.formula.frames import read_numbers, select
from logitkit.formula.learn import learn_schema, learn_woe, training_rows
from logitkit.formula.levels import Level
from logitkit.formula.parser import Formula
from logitkit.formula.schema import Coding, Component, Factor, Numeric, Schema, Variable
from logitkit.formula.transforms.base import TrainingSize
from logitkit.formula.transforms.woe import Woe
from logitkit.partitions import InMemory
from logitkit.partitions.multipass import run_passes


@dataclass(frozen=True)
class EncodedTerm:
    """A term of the formula. It contains another if its `factors` include all of the other's.

    `columns` are positions in `Encoder.names`; a factor with only one level may have none.
    `factors` are the names of its `components`, and `blocks` are as in its `Coding`.
    """

    name: str
    columns: range
    factors: frozenset[str]
    components: tuple[Component, ...] = field(compare=False)
    blocks: tuple[tuple[tuple[Component, bool], ...], ...] = field(compare=False)

    @property
    def variables(self) -> list[str]:
        """The columns whose values the term reads. The flag for a gap reads no value."""
        return _variables_of(self.components)

    @property
    def changing_variables(self) -> list[str]:
        """The columns whose change its coefficients measure: in a slope by level, the number's."""
        numbers = [own for own in self.components if isinstance(own, Numeric)]
        return _variables_of(numbers or self.components)

    @property
    def is_curve(self) -> bool:
        """Whether it expands a number into several columns, as a spline does."""
        return any(isinstance(own, Numeric) and own.width(False) > 1 for own in self.components)

    def find_nonlinear_part(self) -> Floats:
        """Rows of weights on the columns, which are all zero just if every spline is straight."""
        bases = {c: c.basis for c in self.components if isinstance(c, Numeric) and c.basis}
        lines: dict[Component, Floats] = {
            own: basis.find_linear_part() for own, basis in bases.items()
        }
        if all(line.shape[0] == line.shape[1] for line in lines.values()):
            return np.empty((0, len(self.columns)))
        free = (
            reduce(
                np.kron, [lines.get(own, np.eye(own.width(drops))) for own, drops in block[::-1]]
            )
            for block in self.blocks
        )
        return np.asarray(linalg.null_space(linalg.block_diag(*free).T).T)


def _variables_of(components: Iterable[Component]) -> list[str]:
    leaves = (node for own in components for node in nodes(own.expression))
    return list(dict.fromkeys(node[1] for node in leaves if node[0] in ("column", "is")))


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
        stats = TableStats.of(rows, formula, missing)
        return cls(learn_schema(formula, stats, InMemory([rows]), all_levels))

    def relearn(
        self,
        formula: Formula,
        frame: pd.DataFrame,
        weights: Floats,
        missing: str,
        outcomes: Floats | None = None,
    ) -> Encoder:
        """Learn means, scales, knots and bins again under other weights, such as a fold's.

        Levels and columns stay. A level that has no weight gets a penalised coefficient of zero,
        and so leaks nothing. The result is this very encoder if nothing changes. `woe` needs the
        `outcomes` under those weights, as `TrainingRows` has them.
        """
        variables, components = dict(self.variables), list(self.schema.components)
        for name, variable in self.variables.items():
            if variable.fill is not None:
                x = read_numbers(name, frame[name])
                if (known := (weights > 0) & ~np.isnan(x)).any():
                    fill = np.average(x[known], weights=weights[known])
                    variables[name] = structs.replace(variable, fill=float(fill))
        for index, operand in enumerate(formula.operands):
            old = components[index]
            if operand.basis is Woe and outcomes is not None:
                name, has_weight = str(operand.expression[1]), weights > 0
                column = {name: frame[name][has_weight]}
                rows = ComponentValues(len(column[name]), self.variables, column)
                routine = learn_woe(
                    operand, self.variables[name], TrainingSize(weights.sum(), None)
                )
                woe = run_passes(routine, InMemory([(rows, weights, outcomes[:, has_weight])]))
                components[index] = structs.replace(old, basis=woe)
            elif old.expression != operand.expression or operand.basis is not None:
                alone = replace(formula, terms=((operand,),))
                # Rows too few or too alike to learn from leave the term as it was.
                with suppress(ValueError):
                    learned = Encoder.learn(alone, frame, missing=missing, weights=weights)
                    new = learned.schema.components[0]
                    if isinstance(new, Factor):
                        # Bins that are new in number would leave rows without a column.
                        if not new.names or new.levels == cast(Factor, old).levels:
                            components[index] = structs.replace(old, expression=new.expression)
                    elif new.width(False) == old.width(False):
                        components[index] = structs.replace(new, name=old.name)
        schema = replace(self.schema, variables=variables, components=tuple(components))
        return self if schema == self.schema else Encoder(schema)

    def select(self, terms: Sequence[int]) -> Encoder:
        """The encoder of the terms at these positions, which reads only the columns they need."""
        schema, codings = self.schema, [self.schema.codings[position] for position in terms]
        used = dict.fromkeys(index for coding in codings for index in coding.members)
        place, components = {j: k for k, j in enumerate(used)}, [schema.components[j] for j in used]
        codings = [
            Coding(
                tuple(place[index] for index in coding.members),
                tuple(tuple((place[j], drops) for j, drops in block) for block in coding.blocks),
            )
            for coding in codings
        ]
        variables = {
            n: schema.variables[n] for own in components for n in columns_of(own.expression)
        }
        return Encoder(Schema(variables, tuple(components), tuple(codings), schema.intercept))

    def recover_terms(self) -> list[tuple[Operand, ...]]:
        """The terms of the formula from which this was learned, whatever `.` stood for then."""
        operands = {
            own.name: Operand.of_column(name)
            if (name := plain_column(own.expression)) is not None
            and own.name in (name, f"`{name}`")
            else read_call(own.name, self.variables)
            for own in self.schema.components
            if own.expression[0] != "missing"
        }
        terms = (term for term in self.terms if term.factors <= operands.keys())
        return [tuple(operands[own.name] for own in term.components) for term in terms]

    @property
    def missing(self) -> str:
        """The `missing` option under which the same rows would be learned from again."""
        keeps = any(not (own.is_required or own.is_binned) for own in self.variables.values())
        return "indicator" if keeps else "drop"

    def is_indicator(self, number: Numeric) -> bool:
        """Whether a component is 0 or 1: a binary column, a condition or a gap's flag."""
        if (name := plain_column(number.expression)) is not None:
            return number.basis is None and self.variables[name].binary
        return number.basis is None and number.expression[0] in (*TESTS, "is", "missing")

    def encode(self, frame: pd.DataFrame, *, unseen_as_zero: bool = False) -> Encoded:
        """Code the rows that can be scored. Columns are found by name; others are ignored.

        With `unseen_as_zero`, a new level has zero in all its factor's columns. Under a penalty
        that is the estimate for a level with no rows.
        """
        columns, notes = select(frame, list(self.variables))
        open_factors = self.schema.open_factors if unseen_as_zero else ()
        table = ComponentValues(len(frame), self.variables, columns, open_factors)
        values = [table.compute(component) for component in self.schema.components]
        table.check_products(self.schema, dict(enumerate(values)))
        has_unseen = any(own.cause == "unseen level" for own in table.unseen)
        features = assemble(self.schema, values, table.scorable, has_unseen)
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
    def terms(self) -> tuple[EncodedTerm, ...]:
        """The terms but the intercept, in the order of their columns."""
        schema, terms, start = self.schema, [], 0
        for coding in schema.codings:
            stop = start + sum(map(schema.width, coding.blocks))
            members = tuple(schema.components[index] for index in coding.members)
            factors = frozenset(own.name for own in members)
            blocks = tuple(
                tuple((schema.components[index], drops) for index, drops in block)
                for block in coding.blocks
            )
            columns = range(start, stop)
            terms.append(EncodedTerm(schema.term_name(coding), columns, factors, members, blocks))
            start = stop
        return tuple(terms)

    @cached_property
    def terms_by_variable(self) -> dict[str, list[int]]:
        """The positions of the terms that read each variable's values."""
        positions: dict[str, list[int]] = {name: [] for name in self.variables}
        for position, term in enumerate(self.terms):
            for name in term.variables:
                positions[name].append(position)
        return positions

    @cached_property
    def reference_levels(self) -> dict[str, Level]:
        """The level without a column, for each factor that has one, by its name in the formula."""
        return {
            own.name: (own.names or own.levels)[own.base]
            for index, own in enumerate(self.schema.components)
            if index in self.schema.reduced
            and isinstance(own, Factor)
            and own.contrast == "treatment"
        }
