"""SQL for a model's variables and components, computed from the table's columns."""

import math
from itertools import accumulate

from logitkit.export.plan import list_open_factors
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
        self._open_factors = list_open_factors(model)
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
        if variable.is_binned:
            # A gap has a bin, but text that is no number has none.
            gap = self.cells.is_missing(column)
            self.require(self.steps.read(f"CASE WHEN {gap} THEN 0 ELSE {value} END"))
            return self.steps.read(f"CASE WHEN {gap} THEN NULL ELSE {value} END")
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

    def locate(self, component: Numeric) -> str:
        """The position of the row's bin in a term of `woe`."""
        woe, variable = component.woe, self.schema.variables[component.expression[1]]
        assert woe is not None
        x, number = self._values[variable.name], self.dialect.number
        if woe.breaks is None:
            places = [*woe.place_levels(variable.levels), *[woe.gap] * variable.missing_level]
            arms = [f"WHEN {code} THEN {place}" for code, place in enumerate([*places, woe.size])]
            return self.steps.let(f"CASE {x} {' '.join(arms)} ELSE {woe.gap} END")
        gap = f"{x} IS NULL"
        if variable.fill is not None:
            gap = f"{self._evaluate(('missing', variable.name))} = 1"
        codes = enumerate(woe.groups, woe.first_group)
        arms = [f"WHEN {gap} THEN {woe.gap}"]
        arms += [f"WHEN {x} = {number(float(code))} THEN {place}" for place, (code,) in codes]
        arms += [f"WHEN {x} < {number(end)} THEN {place}" for place, end in enumerate(woe.breaks)]
        return self.steps.let(f"CASE {' '.join(arms)} ELSE {len(woe.breaks)} END")

    def numeric(self, component: Numeric) -> list[str]:
        """The component's columns."""
        if component.woe is not None:
            return [self.steps.let(self.math.lookup(self.locate(component), component.woe.values))]
        x = self._evaluate(component.expression)
        if plain_column(component.expression) is None:
            x = self.require(self.math.finite(x))
        if component.basis is None:
            return [x]
        columns = _basis_columns(self.math, component.basis.tabulate(), x)
        return [self.require(self.math.finite(column)) for column in columns]

    def _read_code(self, variable: Variable) -> str:
        is_open = variable.is_binned or variable.name in self._open_factors
        unseen = str(len(variable.levels) + variable.missing_level) if is_open else "NULL"
        levels = LevelMatcher(self.steps, self.cells)
        code = levels.code(self.column(variable.name), variable, unseen)
        return code if variable.is_binned else self.require(code)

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
