"""The source of a scoring module: the model's tables, `predict_proba`, and what that calls.

The user's names and levels appear only as literals from `ascii`, never as code or in comments.
"""

import ast
import inspect
import itertools
import keyword
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, cast

from logitkit.export.plan import Sum, list_open_factors, plan_collinearities, plan_predictors
from logitkit.export.python import runtime
from logitkit.families.nominal import Nominal
from logitkit.fitting.collinearity import ROUNDING
from logitkit.formula.expressions import TESTS, Expression, columns_of, evaluate, plain_column
from logitkit.formula.schema import Component, Factor, Numeric, Variable
from logitkit.formula.transforms.base import Monomials, Piecewise, Recurrence
from logitkit.formula.transforms.woe import Woe
from logitkit.model.model import Model
from logitkit.sources import MISSING
from logitkit.sources.types.cells import sentinels

_HEAD = '''"""A logistic regression, exported by logitkit. It needs only the standard library.

predict_proba takes a mapping from column names to values, and gives {label: probability}. It gives
None for a row that the model cannot score, such as one with a missing value or an unseen level.
"""
'''
_OF_MATH = "ceil cos exp expm1 floor log log10 log1p log2 sin sqrt tan tanh"
_TEMPLATES = {
    **{sign: f"({{0}} {sign} {{1}})" for sign in "+-*"},
    **{sign: f"_defined({{0}} {sign} {{1}}, {{0}}, {{1}})" for sign in TESTS},
    **{name: f"_call(math.{name}, {{0}})" for name in _OF_MATH.split()},
    **{word: f"_defined({{0}} != 0 {word} {{1}} != 0, {{0}}, {{1}})" for word in ("and", "or")},
    "not": "_defined({0} == 0, {0})",
    "/": "_divide({0}, {1})",
    "//": "_floor_divide({0}, {1})",
    "%": "_modulo({0}, {1})",
    "negative": "(-{0})",
    "abs": "abs({0})",
    "square": "({0} * {0})",
    "sign": "_defined(({0} > 0) - ({0} < 0), {0})",
    "power": "_power({0}, {1})",
    "exp2": "_power(2.0, {0})",
    "exp10": "_power(10.0, {0})",
    "minimum": "_defined(min({0}, {1}), {0}, {1})",
    "maximum": "_defined(max({0}, {1}), {0}, {1})",
    "clip": "_defined(min(max({0}, {1}), {2}), {0}, {1}, {2})",
}
_RESERVED = frozenset(
    {*vars(runtime), "row", "abs", "min", "max", "sum", "map", "all", "dict", "zip"}
)


def to_python(model: Model) -> str:
    family = model.result.family
    if family.kind not in ("nominal", "ordinal"):
        raise ValueError(f"A model of the {family.name} kind cannot be written as Python.")
    writer = _Writer(model)
    writer.write_function()
    function = "\n".join(["def predict_proba(row):", *(f"    {line}" for line in writer.lines)])
    helpers = list(_find_helpers(function))
    code = "\n\n\n".join([function, *helpers])
    conventions = model.conventions
    settings = {
        "MISSING": {*(conventions.na or MISSING), *sentinels(conventions.na)},
        "DECIMAL_MARK": conventions.decimal or "",
        "FROM_TEXT": bool(conventions.spelled),
        "UNITS": conventions.units or {},
        "PERCENT_LIMITS": conventions.percent_limits,
    }
    constants = [
        _assign("FORMULA", model.formula),
        _assign("CLASSES", family.classes),
        *(_assign(name, value) for name, value in settings.items() if name in code),
        *writer.constants,
    ]
    modules = (name for name, own in vars(runtime).items() if inspect.ismodule(own))
    used = [name for name in modules if name == "math" or f"{name}." in "".join(helpers)]
    imports = "\n".join(f"import {name}" for name in used)
    return "\n\n".join([_HEAD.rstrip(), imports, "\n".join(constants)]) + f"\n\n\n{code}\n"


def _find_helpers(source: str) -> Iterator[str]:
    """The runtime's functions that the source calls, or that those call, without annotations."""
    functions = {name: own for name, own in vars(runtime).items() if inspect.isfunction(own)}
    waiting, found = [source], dict[str, str]()
    while waiting:
        calls = (own for own in ast.walk(ast.parse(waiting.pop())) if isinstance(own, ast.Name))
        for name in (own.id for own in calls if own.id in functions and own.id not in found):
            _, body = inspect.getsource(functions[name]).rstrip().split(":\n", 1)
            parameters = inspect.signature(functions[name]).parameters.values()
            plain = ", ".join(str(own.replace(annotation=own.empty)) for own in parameters)
            found[name] = f"def {name}({plain}):\n{body}"
            waiting.append(found[name])
    return (found[name] for name in functions if name in found)


def _spell(value: Any) -> str:
    """A literal. A set is sorted, so that the text is the same in every run."""
    if isinstance(value, set):
        return f"{{{', '.join(sorted(map(_spell, value)))}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return "-" * (value < 0) + f"math.{abs(value)}"
    return ascii(float(value) if isinstance(value, float) else value)


def _assign(name: str, value: Any) -> str:
    return f"{name} = {_spell(value)}"


class _Writer:
    """Collects the `lines` of the function's body, and the `constants` that they use."""

    def __init__(self, model: Model) -> None:
        self._model, self._open_factors = model, list_open_factors(model)
        self.lines: list[str] = []
        self.constants: list[str] = []
        self._taken = {*_RESERVED, "FORMULA", "CLASSES", "predict_proba"}
        self._names: dict[str, str] = {}  # of each value that has been computed, by its source
        self._values: dict[str, str] = {}  # each variable's number, or its level's position
        self._gaps: dict[str, str] = {}  # each number before its gaps are filled
        self._required: dict[str, None] = {}  # a row has a score only if these are finite

    def _name(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:30] or "x"
        stem = f"x_{stem}" if stem[0].isdigit() else stem
        names = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        name = next(own for own in names if not (own in self._taken or keyword.iskeyword(own)))
        self._taken.add(name)
        return name

    def _let(self, hint: str, source: str) -> str:
        if not source.isidentifier() and source not in self._names:
            self._names[source] = self._name(hint.lower())
            self.lines.append(f"{self._names[source]} = {source}")
        return self._names.get(source, source)

    def _define(self, hint: str, value: Any) -> str:
        self.constants.append(_assign(name := self._name(hint.upper()), value))
        return name

    def _stop_if(self, condition: str) -> None:
        self.lines += [f"if {condition}:", "    return None"]

    def _check_required(self) -> None:
        if self._required:
            names = textwrap.fill(", ".join(self._required) + ",", 88, break_long_words=False)
            self.lines += ["numbers = (", *(f"    {line}" for line in names.splitlines()), ")"]
            self._stop_if("not all(map(math.isfinite, numbers))")
            self._required.clear()

    def write_function(self) -> None:
        model, family = self._model, self._model.result.family
        self._taken |= {"numbers", "terms"}
        for variable in model.encoder.variables.values():
            read = self._read_level if variable.kind == "factor" else self._read_number
            self._values[variable.name] = read(variable)
        offsets = [self._read_number(Variable.number(name)) for name in model.roles.offset]
        self._check_required()
        # Even a component without columns, such as a factor of one level, can fail a row.
        self._columns = {own: self._compute(own) for own in model.encoder.schema.components}
        sums = [self._list_terms(own) for own in plan_predictors(model)]
        self._check_required()
        for plan, tolerance in plan_collinearities(model):
            self.lines.append("# The training rows all had these terms sum to zero.")
            self.lines += ["terms = (", *(f"    {own}," for own in self._list_terms(plan)), ")"]
            limit = f"{tolerance!r} + {ROUNDING!r} * sum(map(abs, terms))"
            self._stop_if(f"abs(sum(terms)) > {limit}")
        if len(offsets) > 1:
            baseline = offsets.pop(cast(Nominal, family).baseline)
            offsets = [f"({own} - {baseline})" for own in offsets]
        etas = [self._add_up([*terms, *offsets[k : k + 1]]) for k, terms in enumerate(sums)]
        self._stop_if(" or ".join(f"math.isnan({own})" for own in etas))
        self.lines.append(f"return {self._write_probabilities(etas)}")

    def _add_up(self, terms: list[str]) -> str:
        name = self._name("log_odds")
        self.lines += [f"{name} = {terms[0]}", *(f"{name} += {own}" for own in terms[1:])]
        return name

    def _write_probabilities(self, etas: list[str]) -> str:
        family, estimates = self._model.result.family, self._model.result.estimates
        if not isinstance(family, Nominal):
            thresholds = self._define("thresholds", estimates.centred_extras.tolist())
            return f"dict(zip(CLASSES, _proportional_odds({etas[0]}, {thresholds})))"
        if family.event is None:
            etas.insert(family.baseline, "0.0")
            return f"dict(zip(CLASSES, _softmax({', '.join(etas)})))"
        pairs = (
            f"{_spell(label)}: _expit({'-' * (k != family.event)}{etas[0]})"
            for k, label in enumerate(family.classes)
        )
        return f"{{{', '.join(pairs)}}}"

    def _read_number(self, variable: Variable) -> str:
        name, reader = _spell(variable.name), "_truth" if variable.binary else "_number"
        x = self._gaps[variable.name] = self._let(variable.name, f"{reader}(row[{name}], {name})")
        if variable.fill is not None:
            x = self._let(f"{x}_filled", f"{variable.fill!r} if math.isnan({x}) else {x}")
        if not variable.is_binned:
            self._required[x] = None
        return x

    def _read_level(self, variable: Variable) -> str:
        size, name = len(variable.levels), variable.name
        levels = self._define(f"{name}_levels", {own: k for k, own in enumerate(variable.levels)})
        gap = size if variable.missing_level or variable.is_binned else -1
        is_open = variable.is_binned or name in self._open_factors
        unseen = size + (gap >= 0) if is_open else -1
        by_case = name not in self._model.conventions.keep_case
        code = self._let(name, f"_level(row[{_spell(name)}], {levels}, {gap}, {unseen}, {by_case})")
        if min(gap, unseen) < 0:
            self._stop_if(f"{code} < 0")
        return code

    def _compute(self, component: Component) -> list[str]:
        """A number's columns, or the position of a factor's level."""
        name, column = component.name, plain_column(component.expression)
        if isinstance(component, Numeric) and component.woe is not None:
            return [self._look_up_evidence(component.woe, str(column))]
        if isinstance(component, Factor) and column is not None:
            return [self._values[column]]
        x = self._let(name, self._evaluate(component.expression))
        if column is None:
            self._required[x] = None
        if isinstance(component, Factor):
            positions = {float(own): k for k, own in enumerate(component.levels)}
            unseen = len(positions) if name in self._open_factors else -1
            code = self._let(
                name, f"{self._define(f'{name}_levels', positions)}.get({x}, {unseen})"
            )
            self._stop_if(f"{code} < 0")
            return [code]
        if component.basis is None:
            return [x]
        columns = self._expand(name, component.basis.tabulate(), x, component.width(False))
        self._required |= dict.fromkeys(columns)
        return columns

    def _look_up_evidence(self, woe: Woe, column: str) -> str:
        variable, values = self._model.encoder.variables[column], woe.values
        if woe.breaks is None:
            by_level = values[[*woe.place_levels(variable.levels), woe.gap, woe.size]].tolist()
            table = self._define(f"{column}_woe", by_level)
            return self._let(f"woe_{column}", f"{table}[{self._values[column]}]")
        breaks = self._define(f"{column}_breaks", woe.breaks)
        codes = {float(own): k for k, (own,) in enumerate(woe.groups, woe.first_group)}
        place = f"_bin({self._gaps[column]}, {breaks}, {codes}, {woe.gap})"
        return self._let(
            f"woe_{column}", f"{self._define(f'{column}_woe', values.tolist())}[{place}]"
        )

    def _expand(
        self, name: str, table: Monomials | Recurrence | Piecewise, x: str, width: int
    ) -> list[str]:
        if isinstance(table, Monomials):
            powers = itertools.accumulate([x] * width, lambda a, b: self._let(name, f"{a} * {b}"))
            return list(powers)
        if isinstance(table, Recurrence):
            source = f"_orthogonal({x}, {self._define(f'{name}_alphas', table.alpha)}, "
            source += f"{self._define(f'{name}_norms', table.norm)})"
        else:
            by_piece = table.taylor[::-1].transpose(1, 2, 0).tolist()
            pieces = self._define(
                f"{name}_pieces", [*zip(table.origins.tolist(), by_piece, strict=True)]
            )
            source = (
                f"_pieces({x}, {self._define(f'{name}_breaks', table.breaks.tolist())}, {pieces})"
            )
        columns = self._let(name, source)
        return [f"{columns}[{k}]" for k in range(width)]

    def _evaluate(self, expression: Expression) -> str:
        operation, *arguments = expression
        if not columns_of(expression):
            constant = _spell(float(evaluate(expression, str)))
            return f"({constant})" if constant.startswith("-") else constant
        if (template := _TEMPLATES.get(operation)) is not None:
            # Naming each step keeps the lines short, however deep the formula.
            parts = (self._evaluate(own) for own in arguments)
            named = (
                self._let("step", own) if "(" in own[1:] or " " in own else own for own in parts
            )
            return template.format(*named)
        variable, value = self._model.encoder.variables[arguments[0]], self._values[arguments[0]]
        if operation == "missing":
            return f"1.0 * math.isnan({self._gaps[variable.name]})"
        if operation == "is":
            return f"1.0 * ({value} == {variable.levels.index(arguments[1])})"
        if variable.kind == "factor":
            numbers = self._define(f"{variable.name}_numbers", [*map(float, variable.levels)])
            return f"[*{numbers}, math.nan, math.nan][{value}]"
        return value

    def _list_terms(self, plan: Sum) -> list[str]:
        terms = [_spell(plan.constant)]
        for numbers, factors, table, centre in plan.summands:
            products = self._multiply([self._columns[own] for own in numbers])
            if not factors:
                slopes = zip(table.tolist(), products, centre.tolist(), strict=True)
                terms += [f"{slope!r} * {_shift(x, at)}" for slope, x, at in slopes if slope]
            elif table.any():
                hint = (
                    "_".join([own.name for own in factors] + [own.name for own in numbers])
                    + "_effects"
                )
                cell = "".join(f"[{self._columns[own][0]}]" for own in factors)
                for x, effects in zip(products or [""], table.tolist(), strict=True):
                    terms.append(f"{self._define(hint, effects)}{cell}" + f" * {x}" * bool(x))
        return terms

    def _multiply(self, columns: Sequence[list[str]]) -> list[str]:
        """Every product of these components' columns, the first varying fastest."""
        if len(columns) <= 1:
            return columns[0] if columns else []
        choices = (own[::-1] for own in itertools.product(*reversed(columns)))
        products = [self._let("_".join(own), " * ".join(own)) for own in choices]
        self._required |= dict.fromkeys(products)
        return products


def _shift(x: str, centre: float) -> str:
    return f"({x} {'-' if centre > 0 else '+'} {abs(centre)!r})" if centre else x
