"""SQL for a model's variables and components, computed from the table's columns."""

import math
from itertools import accumulate

from logitkit.export.sql.cte import Steps
from logitkit.export.sql.expressions import Arithmetic
from logitkit.export.sql.levels import LevelMatcher, position_among
from logitkit.export.sql.values import CellReader
from logitkit.formula.expressions import Expression, columns_of, evaluate, plain_column
from logitkit.formula.schema import Factor, Numeric, Variable
from logitkit.formula.transforms.base import BasisTable, Monomials, Piecewise, Recurrence
from logitkit.model.model import Model

ROW = "logitkit_row"


class SqlEncoder:
    """The encoder's counterpart in SQL. Its methods return the names of values in `steps`.

    A row can be scored where none of the `required` values is NULL.
    """

    def __init__(self, steps: Steps, model: Model) -> None:
        self.steps, self.dialect, self.math = steps, steps.dialect, Arithmetic(steps)
        self.required: dict[str, None] = {}
        self.cells = CellReader(self.dialect, model.conventions)
        self.schema = model.encoder.schema
        # In these factors an unseen level is coded after the others, and has no effect.
        self._open_factors = self.schema.open_factors if model.result.is_penalised else ()
        self._values = {
            name: self._read_code(variable) if variable.kind == "factor" else self.number(variable)
            for name, variable in self.schema.variables.items()
        }

    def column(self, name: str) -> str:
        # Qualified, or SQLite would take a name that it cannot find for a string.
        return f"{ROW}.{self.dialect.identifier(name)}"

    def require(self, value: str) -> str:
        self.required[value] = None
        return value

    def number(self, variable: Variable) -> str:
        column = self.column(variable.name)
        value = self.cells.number(column, variable.name, binary=variable.binary)
        if variable.fill is not None:
            fill = self.dialect.number(variable.fill)
            value = f"CASE WHEN {self.cells.is_missing(column)} THEN {fill} ELSE {value} END"
        return self.require(self.math.finite(self.steps.read(value)))

    def code(self, factor: Factor) -> str:
        """The position of the row's level."""
        if (name := plain_column(factor.expression)) is not None:
            return self._values[name]
        x = self._evaluate(factor.expression)
        position = position_among(x, [self.dialect.readings(float(own)) for own in factor.levels])
        if factor.name in self._open_factors:
            self.require(self.math.finite(x))
            position = f"coalesce({position}, {len(factor.levels)})"
        return self.require(self.steps.let(position))

    def numeric(self, component: Numeric) -> list[str]:
        """The component's columns."""
        x = self._evaluate(component.expression)
        if plain_column(component.expression) is None:
            x = self.require(self.math.finite(x))
        if component.basis is None:
            return [x]
        columns = _basis_columns(self.math, component.basis.tabulate(), x)
        return [self.require(self.math.finite(column)) for column in columns]

    def _read_code(self, variable: Variable) -> str:
        is_open = variable.name in self._open_factors
        unseen = str(len(variable.levels) + variable.missing_level) if is_open else "NULL"
        levels = LevelMatcher(self.steps, self.cells)
        return self.require(levels.code(self.column(variable.name), variable, unseen))

    def _evaluate(self, expression: Expression) -> str:
        operation, *arguments = expression
        if not columns_of(expression):
            return self.dialect.number(float(evaluate(expression, lambda leaf: math.nan)))
        if operation in self.math.operations:
            return self.math.operations[operation](*map(self._evaluate, arguments))
        variable, value = self.schema.variables[arguments[0]], self._values[arguments[0]]
        flag = f"THEN {self.math.one} ELSE {self.math.zero} END"
        if operation == "missing":
            gap = self.cells.is_missing(self.column(variable.name))
            return self.steps.read(f"CASE WHEN {gap} {flag}")
        if operation == "is":
            return self.steps.let(f"CASE {value} WHEN {variable.levels.index(arguments[1])} {flag}")
        if variable.kind == "factor":
            numbers = (self.dialect.number(float(level)) for level in variable.levels)
            arms = (f"WHEN {i} THEN {x}" for i, x in enumerate(numbers))
            return self.steps.let(f"CASE {value} {' '.join(arms)} END")
        return value


def _basis_columns(sql: Arithmetic, table: BasisTable, x: str) -> list[str]:
    match table:
        case Monomials():
            return list(accumulate([x] * table.degree, sql.multiply))
        case Recurrence():
            return _run_recurrence(sql, table, x)
        case Piecewise():
            return _evaluate_pieces(sql, table, x)


def _run_recurrence(sql: Arithmetic, table: Recurrence, x: str) -> list[str]:
    norm = [sql.number(value) for value in table.norm]
    p = [sql.zero, sql.number(1 / table.norm[0])]
    for k, alpha in enumerate(table.alpha):
        following = sql.multiply(sql.shift(x, alpha), p[-1])
        if k:
            following = sql.subtract(following, sql.multiply(norm[k], p[-2]))
        p.append(sql.divide(following, norm[k + 1]))
    return p[2:]


def _evaluate_pieces(sql: Arithmetic, table: Piecewise, x: str) -> list[str]:
    """Find the piece, look up its coefficients, and apply Horner's rule."""
    breaks, origins, taylor = table
    arms = [f"WHEN {x} < {sql.number(end)} THEN {i}" for i, end in enumerate(breaks.tolist())]
    piece = sql.let(f"CASE {' '.join(arms)} ELSE {len(arms)} END") if arms else "0"
    distance = sql.subtract(x, sql.let(sql.lookup(piece, origins)))
    columns = []
    for coefs in taylor.transpose(2, 0, 1):
        value, *lower = (sql.let(sql.lookup(piece, by_piece)) for by_piece in coefs[::-1])
        for coef in lower:
            value = sql.add(sql.multiply(value, distance), coef)
        columns.append(value)
    return columns
