"""Reads one function call or `{...}` of a formula. What is not listed here is refused."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from logitkit.formula import limits
from logitkit.formula.expressions import FUNCTIONS, Expression, columns_of
from logitkit.formula.frames import suggest, unknown_column
from logitkit.messages import message_of, option

# Python's \w leaves out the combining marks that many scripts need. The two classes must not
# overlap, or a long name backtracks for ever.
WORD = r"(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
QUOTED = r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NAMES = re.compile(rf"{QUOTED}|(?P<word>{WORD})(?P<use>\s*(?:\(|=(?!=)))?")
_NUMBER = re.compile(r"[0-9_.]+(?:[eE][0-9]*)?")
_RESERVED_WORDS = ("and", "or", "not", "True", "False", "None")

# Functions that make a whole term, with their options in positional order.
_CODINGS = {
    "C": ("contrasts", "levels"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound"),
    "cr": ("df", "knots", "lower_bound", "upper_bound", "constraints"),
}
_CONTRASTS = ("treatment", "SAS", "sum", "helmert", "diff", "poly")
_KNOWN = (*_CODINGS, "I", "Q", "center", "scale", *FUNCTIONS)
# What to write in place of R's functions.
_COUNTERPARTS: dict[str, str] = {
    "strata": "Name the column of matched sets with " + option("strata", ...) + ".",
    "offset": "Put the offset in a column, and name it with " + option("offset", ...) + ".",
    "cluster": "Name the column of clusters with " + option("cluster", ...) + ".",
    **dict.fromkeys(("factor", "as.factor"), "Write C(x) for a factor."),
    "relevel": "Write C(x, contr.treatment('level')) to choose the reference.",
    "ordered": "Write C(x, contr.poly) for an ordered factor's contrasts.",
    **dict.fromkeys(("ns", "rcs"), "Write cr(x, df=4, constraints='center') for a natural spline."),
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
    ast.Not: "not",
    ast.Invert: "not",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@dataclass(frozen=True)
class Piece:
    """What a term multiplies: an expression, perhaps coded by `C`, `poly`, `bs` or `cr`."""

    name: str
    expression: Expression
    coding: str | None = None
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of_column(cls, name: str) -> Piece:
        return cls(name, ("column", name))


def read_call(text: str, columns: Collection[str]) -> Piece:
    limits.check(len(text), limits.CALL_CHARACTERS, "characters in one function call")
    try:
        if (function := text.partition("(")[0].strip()) in _COUNTERPARTS:
            raise ValueError(f"{function}() is R's. " + _COUNTERPARTS[function])
        tree = _syntax_tree(text, columns)
        piece = _piece(tree, columns)
    except ValueError as error:
        raise ValueError(f"In the formula's {text!r}: " + message_of(error)) from None
    if not columns_of(piece.expression):
        raise ValueError(f"The formula's {text!r} uses no column.")
    return piece


def _syntax_tree(text: str, columns: Collection[str]) -> ast.expr:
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
            return match[0]
        key = f"{prefix}c{len(stand_ins)}"
        stand_ins[key] = name, shown
        return f" {key} "

    try:
        tree = ast.parse(f"({_NAMES.sub(stand_in, text)})", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("the syntax is not valid.") from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.NESTING):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            break
    else:
        raise ValueError(f"operations are nested too deeply: the limit is {limits.NESTING}.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in stand_ins:
            node.__dict__["column"], node.id = stand_ins[node.id]
    return tree


def _piece(tree: ast.expr, columns: Collection[str]) -> Piece:
    if not isinstance(tree, ast.Call) or (coding := ast.unparse(tree.func)) not in _CODINGS:
        expression = _expression(tree, columns)
        return Piece(ast.unparse(tree), expression)
    given = _arguments(tree, ("x", *_CODINGS[coding]), required=1)
    expression = _expression(given.pop("x"), columns)
    options = _contrast(given.pop("contrasts")) if "contrasts" in given else {}
    options |= {name: _literal(node) for name, node in given.items()}
    return Piece(ast.unparse(tree), expression, coding, options)


def _arguments(call: ast.Call, names: tuple[str, ...], required: int) -> dict[str, ast.expr]:
    given = dict(zip(names, call.args, strict=False))
    given |= {word.arg: word.value for word in call.keywords if word.arg in names and word.arg}
    if len(given) < len(call.args) + len(call.keywords) or not given.keys() >= {*names[:required]}:
        raise ValueError(f"{ast.unparse(call.func)} takes the arguments ({', '.join(names)}).")
    return given


def _contrast(node: ast.expr) -> dict[str, Any]:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    kind = "treatment" if name == "Treatment" else name.removeprefix("contr.")
    if kind not in _CONTRASTS:
        known = ", ".join(f"contr.{kind}" for kind in _CONTRASTS)
        raise ValueError(f"the contrasts must be one of {known}.")
    base = "reference" if name == "Treatment" else "base"
    given = _arguments(call, (base,) if kind in ("treatment", "SAS") else (), required=0)
    return {"contrast": kind, "base": _literal(given[base]) if given else None}


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return -_literal(node.operand)
        case ast.Constant(int() | float() as number):
            if abs(number) > 1e308:
                raise ValueError("a number is too large.")
            return number
        case ast.Constant(str() | None as value):
            return value
    raise ValueError(f"{ast.unparse(node)} must be a number, quoted text, or a list of them.")


def _expression(node: ast.expr, columns: Collection[str]) -> Expression:
    match node:
        case ast.Name():
            return _column(getattr(node, "column", node.id), columns)
        case ast.Constant(int() | float()):
            return ("number", float(_literal(node)))
        case ast.Call():
            return _function(node, columns)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _expression(operand, columns)
        case ast.UnaryOp(operator, operand):
            return (_OPERATORS[type(operator)], _expression(operand, columns))
        case ast.BoolOp():
            raise ValueError("join comparisons with & or |, as in (a > 1) & (a < 5).")
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write a power with **, not ^.")
        case (
            ast.Compare(ops=[_, _, *_])
            | ast.Compare(comparators=[ast.BinOp(op=ast.BitAnd() | ast.BitOr())])
            | ast.Compare(left=ast.BinOp(op=ast.BitAnd() | ast.BitOr()))
        ):
            raise ValueError("put each comparison in parentheses, as in (a > 1) & (a < 5).")
        case ast.Compare(
            other, [ast.Eq() | ast.NotEq() as test], [ast.Constant(str() as level)]
        ) | ast.Compare(
            ast.Constant(str() as level), [ast.Eq() | ast.NotEq() as test], [other]
        ) if (subject := _expression(other, columns))[0] == "column":
            has_level = ("is", subject[1], level)
            return has_level if isinstance(test, ast.Eq) else ("not", has_level)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in _OPERATORS
        ):
            return (_OPERATORS[type(sign)], _expression(left, columns), _expression(right, columns))
    raise ValueError(f"{ast.unparse(node)} is not allowed in a formula.")


def _column(name: str, columns: Collection[str]) -> Expression:
    if name not in columns:
        raise unknown_column(name, columns)
    return ("column", name)


def _function(call: ast.Call, columns: Collection[str]) -> Expression:
    written = ast.unparse(call.func)
    name = written.removeprefix("np.")
    if name in FUNCTIONS:
        names = ("x", "y", "z")[: FUNCTIONS[name][0]]
        given = _arguments(call, names, required=len(names))
        return (name, *(_expression(given[argument], columns) for argument in names))
    if written == "I":
        return _expression(_arguments(call, ("x",), required=1)["x"], columns)
    if written == "Q":
        return _column(str(_literal(_arguments(call, ("name",), required=1)["name"])), columns)
    if written in ("center", "scale"):
        return _scaling(call, written, columns)
    if written in _CODINGS:
        raise ValueError(f"{written}() cannot stand inside another function or a calculation.")
    hint = suggest(name, _KNOWN) or f" The functions are {', '.join(_KNOWN)}."
    raise ValueError(f"unknown function {written!r}.{hint}")


def _scaling(call: ast.Call, function: str, columns: Collection[str]) -> Expression:
    options = {"center": True, "scale": function == "scale", "ddof": 1}
    given = _arguments(call, ("x", *options) if function == "scale" else ("x",), required=1)
    argument = _expression(given.pop("x"), columns)
    options |= {name: _literal(node) for name, node in given.items()}
    if not all(isinstance(value, int | float) for value in options.values()):
        raise ValueError("center, scale and ddof must be numbers, True or False.")
    return ("scale", argument, *options.values())
