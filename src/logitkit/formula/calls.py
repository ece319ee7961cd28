"""The parser for one function call or `{...}` of a formula.

Python's parser reads the text, and the syntax tree is translated to an `Expression`. Nothing is
run, and any syntax or function that is not listed here or among the transforms is refused.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from logitkit.formula import limits
from logitkit.formula.expressions import FUNCTIONS, Expression, columns_of
from logitkit.formula.frames import suggest, unknown_column
from logitkit.formula.transforms.base import TRANSFORMS, Basis, Cut, find_transform
from logitkit.formula.transforms.woe import Woe
from logitkit.messages import message_of, option

# Python's \w leaves out the combining marks that many scripts need. The two classes must not
# overlap, or a long name backtracks for ever.
WORD = r"(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
QUOTED = r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NAMES = re.compile(rf"{QUOTED}|(?P<word>{WORD})(?P<use>\s*(?:\(|=(?!=)))?|[&|]|!(?!=)")
# As in R, these bind more loosely than comparisons, which Python's words for them do too.
_LOGIC = {"&": " and ", "|": " or ", "!": " not "}
_NUMBER = re.compile(r"[0-9_.]+(?:[eE][0-9]*)?")
_TOO_DEEP = f"operations are nested too deeply: the limit is {limits.NESTING}."
_RESERVED_WORDS = ("and", "or", "not", "True", "False", "None")

_CONTRASTS = ("treatment", "SAS", "sum", "helmert", "diff", "poly")
# What to write in place of R's functions.
_COUNTERPARTS: dict[str, str] = {
    "strata": "Name the column of matched sets with " + option("strata", ...) + ".",
    "offset": "Put the offset in a column, and name it with " + option("offset", ...) + ".",
    "cluster": "Name the column of clusters with " + option("cluster", ...) + ".",
    **dict.fromkeys(("factor", "as.factor"), "Write C(x) for a factor."),
    "cut": "Write bins(x, 5), or bins(x, breaks=[10, 20]).",
    "relevel": "Write C(x, contr.treatment('level')) to choose the reference.",
    "ordered": "Write C(x, contr.poly) for an ordered factor's contrasts.",
    "ifelse": "A comparison is 1 or 0 by itself, as in I(x > 5).",
}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "power",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.USub: "negative",
    ast.Invert: "not",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@dataclass(frozen=True)
class Call:
    """A call of `C` or of a transform, with the options that follow its first argument."""

    function: str
    options: dict[str, Any] = field(compare=False)


@dataclass(frozen=True)
class Operand:
    """What a term multiplies, as parsed: an expression, perhaps in a `call` of `C` or of a basis.

    patsy and formulaic call this a factor. Learning turns it into a component of the schema.
    """

    name: str
    expression: Expression
    call: Call | None = None

    @classmethod
    def of_column(cls, name: str) -> Operand:
        return cls(name, ("column", name))

    @property
    def is_declared_factor(self) -> bool:
        return self.call is not None and self.call.function == "C"

    @property
    def basis(self) -> type[Basis] | None:
        kind = find_transform(self.call.function) if self.call else None
        return kind if kind and issubclass(kind, Basis) else None

    @property
    def cut(self) -> type[Cut] | None:
        kind = find_transform(self.call.function) if self.call else None
        return kind if kind and issubclass(kind, Cut) else None

    @property
    def options(self) -> dict[str, Any]:
        """Those of the call, less any given as None."""
        given = self.call.options if self.call else {}
        return {name: value for name, value in given.items() if value is not None}


def read_call(text: str, columns: Collection[str], source: str = "formula's") -> Operand:
    """Parse text such as `log(x)` or `bs(x, df=5)`, for a table with these columns.

    Errors say that the text is the `source`.
    """
    limits.check(len(text), limits.CALL_CHARACTERS, "characters in one function call")
    try:
        if (function := text.partition("(")[0].strip()) in _COUNTERPARTS:
            raise ValueError(f"{function}() is R's. " + _COUNTERPARTS[function])
        tree = _parse(text, columns)
        if isinstance(tree, ast.Call) and _makes_whole_term(ast.unparse(tree.func)):
            operand = Operand(ast.unparse(tree), *_read_stateful(tree, columns))
        else:
            operand = Operand(ast.unparse(tree), _read_expression(tree, columns))
    except ValueError as error:
        raise ValueError(f"In the {source} {text!r}: " + message_of(error)) from None
    if not columns_of(operand.expression):
        raise ValueError(f"The {source} {text!r} uses no column.")
    return operand


def _parse(text: str, columns: Collection[str]) -> ast.expr:
    # Stand-ins keep columns' names from Python, which would reject some and normalise others.
    stand_ins: dict[str, tuple[str, str]] = {}
    prefix = "_" * (max(map(len, re.findall("_+", text)), default=0) + 1)

    def stand_in(match: re.Match[str]) -> str:
        word = match["word"]
        if match[0].startswith("`"):
            name, shown = match[0][1:-1], match[0]
        elif word and not (match["use"] or word in _RESERVED_WORDS or _NUMBER.fullmatch(word)):
            if word.startswith("contr.") and word not in columns:
                return word
            name = shown = word
        else:
            return _LOGIC.get(match[0], match[0])
        key = f"{prefix}c{len(stand_ins)}"
        stand_ins[key] = name, shown
        return f" {key} "

    try:
        parsed = ast.parse(f"({_NAMES.sub(stand_in, text)})", mode="eval")
        tree: ast.expr = _RestoreSigns().visit(parsed.body)
    except (SyntaxError, MemoryError):
        raise ValueError("the syntax is not valid.") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.NESTING):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            break
    else:
        raise ValueError(_TOO_DEEP)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in stand_ins:
            node.__dict__["column"], node.id = stand_ins[node.id]
    return tree


class _RestoreSigns(ast.NodeTransformer):
    """Turns `and`, `or` and `not` into `&`, `|` and `~`, which terms are named with."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        parts: list[ast.expr] = [self.visit(value) for value in node.values]
        return reduce(lambda left, right: ast.BinOp(left, sign, right), parts)

    def visit_Not(self, node: ast.Not) -> ast.unaryop:
        return ast.Invert()


def _makes_whole_term(function: str) -> bool:
    kind = find_transform(function)
    return function == "C" or (kind is not None and issubclass(kind, Basis | Cut))


def _read_stateful(call: ast.Call, columns: Collection[str]) -> tuple[Expression, Call]:
    """The first argument of `C` or of a transform, and the rest of the call."""
    kind = find_transform(function := ast.unparse(call.func))
    names = kind.options if kind else ("contrasts", "levels")
    given = _bind_arguments(call, ("x", *names), required=1)
    expression = _read_expression(given.pop("x"), columns)
    if kind is Woe and expression[0] != "column":
        raise ValueError("woe() takes a column. Calculate this in a column of its own.")
    options = _read_contrast(given.pop("contrasts")) if not kind and "contrasts" in given else {}
    options |= {name: _read_literal(node) for name, node in given.items()}
    return expression, Call(function, options)


def _bind_arguments(call: ast.Call, names: tuple[str, ...], required: int) -> dict[str, ast.expr]:
    given = dict(zip(names, call.args, strict=False))
    given |= {word.arg: word.value for word in call.keywords if word.arg in names and word.arg}
    if len(given) < len(call.args) + len(call.keywords) or not given.keys() >= {*names[:required]}:
        raise ValueError(f"{ast.unparse(call.func)} takes the arguments ({', '.join(names)}).")
    return given


def _read_contrast(node: ast.expr) -> dict[str, Any]:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    kind = "treatment" if name == "Treatment" else name.removeprefix("contr.")
    if kind not in _CONTRASTS:
        known = ", ".join(f"contr.{kind}" for kind in _CONTRASTS)
        raise ValueError(f"the contrasts must be one of {known}.")
    base = "reference" if name == "Treatment" else "base"
    given = _bind_arguments(call, (base,) if kind in ("treatment", "SAS") else (), required=0)
    return {"contrast": kind, "base": _read_literal(given[base]) if given else None}


def _read_literal(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return [_read_literal(item) for item in items]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return -_read_literal(node.operand)
        case ast.Constant(int() | float() as number):
            if abs(number) > 1e308:
                raise ValueError("a number is too large.")
            return number
        case ast.Constant(str() | None as value):
            return value
    raise ValueError(f"{ast.unparse(node)} must be a number, quoted text, or a list of them.")


def _read_expression(node: ast.expr, columns: Collection[str]) -> Expression:
    match node:
        case ast.Name():
            return _read_column(getattr(node, "column", node.id), columns)
        case ast.Constant(int() | float()):
            return ("number", float(_read_literal(node)))
        case ast.Call():
            return _read_function(node, columns)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _read_expression(operand, columns)
        case ast.UnaryOp(operator, operand):
            return (_OPERATORS[type(operator)], _read_expression(operand, columns))
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write a power with **, not ^.")
        case ast.Compare(ops=[_, _, *_]):
            raise ValueError("join comparisons with & or |, as in a > 1 & a < 5.")
        case ast.Compare(
            other, [ast.Eq() | ast.NotEq() as test], [ast.Constant(str() as level)]
        ) | ast.Compare(
            ast.Constant(str() as level), [ast.Eq() | ast.NotEq() as test], [other]
        ) if (subject := _read_expression(other, columns))[0] == "column":
            has_level = ("is", subject[1], level)
            return has_level if isinstance(test, ast.Eq) else ("not", has_level)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in _OPERATORS
        ):
            return (
                _OPERATORS[type(sign)],
                _read_expression(left, columns),
                _read_expression(right, columns),
            )
    raise ValueError(f"{ast.unparse(node)} is not allowed in a formula.")


def _read_column(name: str, columns: Collection[str]) -> Expression:
    if name not in columns:
        raise unknown_column(name, columns)
    return ("column", name)


def _read_function(call: ast.Call, columns: Collection[str]) -> Expression:
    written = ast.unparse(call.func)
    name = written.removeprefix("np.")
    if name in FUNCTIONS:
        names = ("x", "y", "z")[: FUNCTIONS[name][0]]
        given = _bind_arguments(call, names, required=len(names))
        return (name, *(_read_expression(given[argument], columns) for argument in names))
    if written == "I":
        return _read_expression(_bind_arguments(call, ("x",), required=1)["x"], columns)
    if written == "Q":
        return _read_column(
            str(_read_literal(_bind_arguments(call, ("name",), required=1)["name"])), columns
        )
    if _makes_whole_term(written):
        raise ValueError(f"{written}() cannot stand inside another function or a calculation.")
    if find_transform(written):
        return ("transform", *_read_stateful(call, columns))
    known = dict.fromkeys(["C", "I", "Q", *(kind.function for kind in TRANSFORMS), *FUNCTIONS])
    hint = suggest(name, known) or f" The functions are {', '.join(known)}."
    raise ValueError(f"unknown function {written!r}.{hint}")
