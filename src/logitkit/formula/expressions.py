"""Arithmetic on columns, held as nested tuples.

The leaves are `("column", name)`, `("number", value)`, `("is", name, level)`, which is one where
a factor has that level, and `("missing", name)`, which is one where a number is missing. Any
other node is `(operation, *arguments)`. Until it is learned, a tree may also hold
`("transform", argument, call)`, for a transform such as `scale`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats

Expression: TypeAlias = tuple[Any, ...]
Operation: TypeAlias = tuple[int, Callable[..., Any]]  # number of arguments, and the function

_OF_ONE = "abs ceil cos exp exp2 expm1 floor log log10 log1p log2 sign sin sqrt square tan tanh"
FUNCTIONS: dict[str, Operation] = {
    **{name: (1, getattr(np, name)) for name in _OF_ONE.split()},
    "exp10": (1, partial(np.power, 10.0)),
    "minimum": (2, np.minimum),
    "maximum": (2, np.maximum),
    "power": (2, np.power),
    "clip": (3, np.clip),
}
TESTS: dict[str, Operation] = {
    "<": (2, np.less),
    "<=": (2, np.less_equal),
    ">": (2, np.greater),
    ">=": (2, np.greater_equal),
    "==": (2, np.equal),
    "!=": (2, np.not_equal),
    "and": (2, np.logical_and),
    "or": (2, np.logical_or),
    "not": (1, np.logical_not),
}
OPERATIONS: dict[str, Operation] = {
    "+": (2, np.add),
    "-": (2, np.subtract),
    "*": (2, np.multiply),
    "/": (2, np.divide),
    "//": (2, np.floor_divide),
    "%": (2, np.mod),
    "negative": (1, np.negative),
    **FUNCTIONS,
    **TESTS,
}
COLUMN_LEAVES = ("column", "is", "missing")
AFFINE = frozenset({"+", "-", "*", "/", "negative"})
DISCONTINUOUS = frozenset({*TESTS, "floor", "ceil", "sign", "//", "%"})
STEEP_NEAR_ZERO = frozenset({"log", "log2", "log10", "sqrt", "power", "/"})


def evaluate(expression: Expression, read: Callable[[Expression], Any]) -> Floats:
    """The value in float64, with `read` supplying the leaves that refer to columns."""
    operation, *arguments = expression
    if operation == "number":
        return np.asarray(arguments[0], dtype=np.float64)
    if operation in COLUMN_LEAVES:
        return np.asarray(read(expression), dtype=np.float64)
    values = [evaluate(argument, read) for argument in arguments]
    with np.errstate(all="ignore"):
        result = np.asarray(OPERATIONS[operation][1](*values), dtype=np.float64)
    if operation in TESTS:
        # A test of an undefined value is undefined, where NumPy would call it false.
        for value in values:
            result = np.where(np.isnan(value), np.nan, result)
    return result


def nodes(expression: Expression) -> Iterator[Expression]:
    """The expression and all those within it."""
    yield expression
    for argument in expression[1:]:
        if isinstance(argument, tuple):
            yield from nodes(argument)


def columns_of(expression: Expression) -> list[str]:
    """The names of the columns that the expression reads, in order and without repeats."""
    return list(dict.fromkeys(node[1] for node in nodes(expression) if node[0] in COLUMN_LEAVES))


def plain_column(expression: Expression) -> str | None:
    """The column's name, if the expression is nothing but a column."""
    return str(expression[1]) if expression[0] == "column" else None
