"""A checked formula, from text or from a list of columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from logitkit.formula.encoding import limits
from logitkit.formula.encoding.calls import Piece
from logitkit.formula.encoding.columns import duplicate_column, unknown_column
from logitkit.formula.encoding.expressions import columns_of, nodes, plain_column
from logitkit.formula.encoding.grammar import expand, tokenize
from logitkit.messages import option


@dataclass(frozen=True)
class Formula:
    """A model's response column and terms. `text` is for display."""

    text: str
    response: str
    terms: tuple[tuple[Piece, ...], ...]
    intercept: bool

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(dict.fromkeys(piece for term in self.terms for piece in term))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms read, which never include the response."""
        return tuple(dict.fromkeys(n for p in self.pieces for n in columns_of(p.expression)))

    @cached_property
    def exact_variables(self) -> frozenset[str]:
        """The columns whose last digits count, as in `id % 10`."""
        return frozenset(
            name
            for piece in self.pieces
            for node in nodes(piece.expression)
            if node[0] in ("==", "!=", "%", "//")
            # Nanoseconds may be cut into seconds or days.
            and not (node[0] in ("%", "//") and node[2][0] == "number" and node[2][1] >= 1e9)
            for name in columns_of(node)
        )

    @cached_property
    def factor_options(self) -> dict[str, list[dict[str, Any]]]:
        """For each column that is used as `C(column, ...)`, the options of every such use."""
        options: dict[str, list[dict[str, Any]]] = {}
        for piece in self.pieces:
            if piece.coding == "C" and (name := plain_column(piece.expression)) is not None:
                options.setdefault(name, []).append(piece.options)
        return options


def parse_formula(text: str, columns: Iterable[Hashable], reserved: Iterable[str] = ()) -> Formula:
    """Read `response ~ terms` for a table with these columns, without running any of it.

    `.` stands for every column but the response and those in `reserved`, such as the weights.
    """
    if not isinstance(text, str):
        raise ValueError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    limits.check(len(text), limits.FORMULA_CHARACTERS, "characters in the formula")
    counts = Counter(map(str, columns))
    first, *rest = tokenize(text)
    if first.kind == "call" and first.text.startswith("cbind"):
        raise ValueError(
            "cbind() is R's. Make the successes the response, and name the column of all trials "
            "with " + option("trials", ...) + "."
        )
    if first.kind not in ("word", "quoted") or rest[0][:2] != ("operator", "~"):
        raise ValueError(
            "A formula must start with the response column and ~, as in 'y ~ x'. "
            "Put a column name with spaces or punctuation in backticks."
        )
    if first.text not in counts:
        raise unknown_column(first.text, counts)
    taken = {first.text, *reserved}
    terms = expand(rest[1:], counts, [name for name in counts if name not in taken])
    formula = Formula(text, first.text, tuple(filter(None, terms)), intercept=() in terms)
    return _checked(formula, counts)


def formula_from_columns(
    response: str, predictors: Sequence[Hashable], *, intercept: bool = True
) -> Formula:
    """The formula with each predictor as a term, whatever characters the names hold."""
    limits.check(len(predictors), limits.TERMS, "predictor columns")
    names = [str(name) for name in predictors]
    right = " + ".join(map(_quote, names)) or "1"
    text = f"{_quote(response)} ~ {right}{'' if intercept else ' - 1'}"
    terms = tuple((Piece.of_column(name),) for name in names)
    return _checked(Formula(text, response, terms, intercept), Counter(names))


def _quote(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def _checked(formula: Formula, counts: Counter[str]) -> Formula:
    if formula.response in formula.variables:
        raise ValueError(f"The response {formula.response!r} cannot also be a predictor.")
    for name in (formula.response, *formula.variables):
        if counts[name] > 1:
            raise duplicate_column(name)
    return formula
