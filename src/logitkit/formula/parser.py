"""The formula parser: from text such as `y ~ a * b` to a response and a list of terms.

The notation is that of Wilkinson and Rogers (1973), Symbolic description of factorial models for
analysis of variance, as R and formulaic extend it. Function calls are left to `calls.py`.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from logitkit.formula import limits
from logitkit.formula.calls import QUOTED, WORD, Operand, read_call
from logitkit.formula.expressions import columns_of, nodes, plain_column
from logitkit.formula.frames import duplicate_column, unknown_column
from logitkit.formula.transforms.woe import Woe
from logitkit.messages import option

_TOKEN = re.compile(
    rf"\(\s*1\s*\|\s*(?P<random>`[^`]*`|{WORD})\s*\)"
    rf"|(?P<operator>\*\*|%in%|[-+*/:^~()])|`(?P<quoted>[^`]*)`|(?P<call>{WORD}\s*\(|\{{)"
    rf"|(?P<word>{WORD})|(?P<stray>\S)"
)
_BRACKET = re.compile(rf"{QUOTED}|(?P<open>[({{\[])|(?P<close>[)}}\]])|(?P<stray>[`'\"])")

# A term is its operands' numbers as written. The key makes a:b and b:a one term.
_Terms: TypeAlias = dict[frozenset[int], tuple[int, ...]]
_INTERCEPT: _Terms = {frozenset(): ()}


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Each term is the operands that it multiplies; `text` is for display."""

    text: str
    response: str
    terms: tuple[tuple[Operand, ...], ...]
    intercept: bool
    random: str | None = None  # the column in `(1 | column)`

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(dict.fromkeys(operand for term in self.terms for operand in term))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms read, which never include the response."""
        return tuple(dict.fromkeys(n for o in self.operands for n in columns_of(o.expression)))

    @cached_property
    def binned_variables(self) -> frozenset[str]:
        """The columns that only `woe` reads. It has a use for their gaps."""
        others = (columns_of(own.expression) for own in self.operands if own.basis is not Woe)
        return frozenset(self.variables).difference(*others)

    @cached_property
    def required_variables(self) -> tuple[str, ...]:
        """The columns in which a gap costs its row, unless gaps are given an indicator."""
        return tuple(name for name in self.variables if name not in self.binned_variables)

    @cached_property
    def numeric_variables(self) -> frozenset[str]:
        """The columns that a term may take for numbers: all but those used only as `C(column)`."""
        return frozenset(
            node[1]
            for operand in self.operands
            if not (operand.is_declared_factor and plain_column(operand.expression) is not None)
            for node in nodes(operand.expression)
            if node[0] == "column"
        )

    @cached_property
    def exact_variables(self) -> frozenset[str]:
        """The columns whose last digits count, as in `id % 10`."""
        return frozenset(
            name
            for operand in self.operands
            for node in nodes(operand.expression)
            if node[0] in ("==", "!=", "%", "//")
            # Nanoseconds may be cut into seconds or days.
            and not (node[0] in ("%", "//") and node[2][0] == "number" and node[2][1] >= 1e9)
            for name in columns_of(node)
        )

    @cached_property
    def factor_options(self) -> dict[str, list[dict[str, Any]]]:
        """For each column that is used as `C(column, ...)`, the options of every such use."""
        options: dict[str, list[dict[str, Any]]] = {}
        for operand in self.operands:
            name = plain_column(operand.expression)
            if operand.is_declared_factor and name is not None:
                options.setdefault(name, []).append(operand.options)
        return options


def parse_formula(text: str, columns: Iterable[Hashable], reserved: Iterable[str] = ()) -> Formula:
    """Read `response ~ terms` for a table with these columns, without running any of it.

    `.` stands for every column but the response and those in `reserved`, such as the weights.
    """
    if not isinstance(text, str):
        raise ValueError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    limits.check(len(text), limits.FORMULA_CHARACTERS, "characters in the formula")
    counts = Counter(map(str, columns))
    first, *rest = _tokenize(text)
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
    rest, random = _split_random(rest, counts)
    taken = {first.text, random, *reserved}
    terms = _Parser(rest[1:], counts, [name for name in counts if name not in taken]).parse()
    formula = Formula(text, first.text, tuple(filter(None, terms)), () in terms, random)
    return _check_columns(formula, counts)


def formula_from_columns(
    response: str, predictors: Sequence[Hashable], *, intercept: bool = True
) -> Formula:
    """The formula with each predictor as a term, whatever characters the names hold."""
    limits.check(len(predictors), limits.TERMS, "predictor columns")
    names = [str(name) for name in predictors]
    left, *right = (name if name.isidentifier() else f"`{name}`" for name in (response, *names))
    text = f"{left} ~ {' + '.join(right) or '1'}{'' if intercept else ' - 1'}"
    terms = tuple((Operand.of_column(name),) for name in names)
    return _check_columns(Formula(text, response, terms, intercept), Counter(names))


def _check_columns(formula: Formula, counts: Counter[str]) -> Formula:
    if formula.response in formula.variables:
        raise ValueError(f"The response {formula.response!r} cannot also be a predictor.")
    for name in (formula.response, *formula.variables):
        if counts[name] > 1:
            raise duplicate_column(name)
    return formula


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def _tokenize(text: str) -> Iterator[_Token]:
    end = 0
    while match := _TOKEN.search(text, end):
        kind, (start, end) = str(match.lastgroup), match.span()
        if kind == "stray" and text[start] == "|":
            raise ValueError(
                "The one random effect that can be fitted is an intercept for the groups of one "
                "column, as in (1 | clinic). Random slopes and nested or crossed groups cannot."
            )
        if kind == "stray":
            hint = "Put a column name with spaces or punctuation in a pair of backticks."
            raise _syntax_error(f"unexpected {text[start]!r}", start, hint)
        content = match[kind]
        if kind == "call":
            end = _closing_bracket(text, end - 1)
            content = text[start + 1 : end - 1] if content == "{" else text[start:end]
        yield _Token(kind, content, start)
    yield _Token("end", "", len(text))


def _split_random(
    tokens: list[_Token], columns: Collection[str]
) -> tuple[list[_Token], str | None]:
    """The tokens after the response without any `(1 | column)`, and that column."""
    if not (places := [k for k, token in enumerate(tokens) if token.kind == "random"]):
        return tokens, None
    if len(places) > 1:
        raise ValueError("A model can have a random intercept for only one grouping column.")
    (place,), own = places, tokens[places[0]]
    before, after = tokens[place - 1], tokens[place + 1]
    depth = sum(
        (token[:2] == ("operator", "(")) - (token[:2] == ("operator", ")"))
        for token in tokens[:place]
    )
    if depth or before.text not in ("~", "+") or after.text not in ("", "+", "-"):
        raise _syntax_error("a random intercept must be added as a term of its own", own.position)
    if (name := own.text.strip("`")) not in columns:
        raise unknown_column(name, columns)
    # At the start, the intercept that every model has by default takes its place.
    first = [before, _Token("word", "1", own.position)] if place == 1 else []
    return [*tokens[: place - 1], *first, *tokens[place + 1 :]], name


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for match in _BRACKET.finditer(text, start):
        if match["stray"]:
            raise _syntax_error("a quote is never closed", match.start())
        depth += bool(match["open"]) - bool(match["close"])
        if depth == 0 and (text[start] == "{") == (match[0] == "}"):
            return match.end()
    raise _syntax_error("a bracket is never closed", start)


def _syntax_error(problem: str, position: int, hint: str = "") -> ValueError:
    message = f"The formula's syntax is not valid: {problem} at character {position + 1}. {hint}"
    return ValueError(message.rstrip())


class _Parser:
    """Recursive descent, with a method for each precedence from the loosest to the tightest."""

    def __init__(
        self, tokens: Sequence[_Token], columns: Collection[str], others: Sequence[str]
    ) -> None:
        self.unread = list(reversed(tokens))
        self.columns = columns
        self.others = others  # the columns that `.` stands for
        self.operands: dict[Operand, int] = {}
        self.dot: _Terms = {}
        self.formed = 0

    def parse(self) -> list[tuple[Operand, ...]]:
        """The terms, lowest order first. The intercept has no operands."""
        terms = self.sum(dict(_INTERCEPT), depth=0)
        self.expect("end", "")
        operands = list(self.operands)
        return [tuple(operands[i] for i in term) for term in sorted(terms.values(), key=len)]

    def sum(self, terms: _Terms, depth: int) -> _Terms:
        limits.check(depth, limits.NESTING, "nested parentheses in the formula")
        while True:
            add = True
            while sign := self.take("+", "-"):
                add ^= sign == "-"
            start = self.unread[-1]
            if start[:2] == ("word", "0"):
                self.unread.pop()
                add, right = not add, _INTERCEPT
            else:
                right = self.product(depth)
            if depth and not add and frozenset() in right:
                # R and formulaic disagree on what this means.
                hint = "Remove the intercept outside any parentheses."
                raise _syntax_error(f"unexpected {start.text!r}", start.position, hint)
            for key, term in right.items():
                if add:
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            limits.check(len(terms), limits.TERMS, "terms in the formula")
            if self.unread[-1][:2] not in (("operator", "+"), ("operator", "-")):
                return terms

    def product(self, depth: int) -> _Terms:
        left = self.interaction(depth)
        while operator := self.take("*", "/", "%in%"):
            right = self.interaction(depth)
            if operator == "*":
                left = _union(left, right, self.cross(left, right))
                continue
            outer, inner = (left, right) if operator == "/" else (right, left)
            whole = tuple(dict.fromkeys(operand for term in outer.values() for operand in term))
            self.count_formed(len(outer))
            left = _union(outer, self.cross({frozenset(whole): whole}, inner))
        return left

    def interaction(self, depth: int) -> _Terms:
        terms = self.power(depth)
        while self.take(":"):
            terms = self.cross(terms, self.power(depth))
        return terms

    def power(self, depth: int) -> _Terms:
        terms = base = self.atom(depth)
        if not self.take("**", "^"):
            return terms
        order = self.unread.pop()
        if order.kind != "word" or not re.fullmatch("[1-9][0-9]{0,8}", order.text):
            raise _syntax_error("a positive whole number is needed", order.position)
        if len(base) == 1:
            raise ValueError(
                "In a formula, ** and ^ cross terms, so a power of one term would change nothing. "
                "For a square, write I(x ** 2)."
            )
        for _ in range(int(order.text) - 1):
            before, terms = terms, self.cross(terms, base)
            if terms.keys() == before.keys():
                break
        return terms

    def atom(self, depth: int) -> _Terms:
        if self.take("("):
            terms = self.sum({}, depth + 1)
            self.expect("operator", ")")
            return terms
        token = self.unread.pop()
        if token[:2] == ("word", "1"):
            return _INTERCEPT
        if token[:2] == ("word", "."):
            self.dot = self.dot or self.main_effects([*map(Operand.of_column, self.others)])
            self.count_formed(len(self.dot))
            return self.dot
        if token.kind == "call":
            return self.main_effects([read_call(token.text, self.columns)])
        if token.kind not in ("word", "quoted"):
            raise _syntax_error("a term is needed", token.position)
        if token.kind == "word" and re.fullmatch("[0-9.]+", token.text):
            hint = "Put arithmetic inside I(), and a column named by a number in backticks."
            raise _syntax_error(f"unexpected number {token.text}", token.position, hint)
        if token.text not in self.columns:
            raise unknown_column(token.text, self.columns)
        return self.main_effects([Operand.of_column(token.text)])

    def main_effects(self, operands: Sequence[Operand]) -> _Terms:
        numbers = [self.operands.setdefault(operand, len(self.operands)) for operand in operands]
        return {frozenset([number]): (number,) for number in numbers}

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        self.count_formed(len(left) * len(right))
        terms: _Terms = {}
        for first in left.values():
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                limits.check(len(term), limits.INTERACTION_ORDER, "variables in one interaction")
                terms.setdefault(frozenset(term), term)
        return terms

    def count_formed(self, count: int) -> None:
        self.formed += count
        limits.check(self.formed, limits.EXPANSION, "terms formed in expanding the formula")

    def take(self, *operators: str) -> str | None:
        token = self.unread[-1]
        return (
            self.unread.pop().text if token.kind == "operator" and token.text in operators else None
        )

    def expect(self, kind: str, text: str) -> None:
        token = self.unread.pop()
        if token.kind == "end" != kind:
            raise _syntax_error("a closing parenthesis is needed", token.position)
        if token[:2] != (kind, text):
            hint = "Join terms with +, and put a column name with spaces in backticks."
            raise _syntax_error(f"unexpected {token.text!r}", token.position, hint)


def _union(*groups: _Terms) -> _Terms:
    terms: _Terms = {}
    for group in groups:
        for key, term in group.items():
            terms.setdefault(key, term)
    return terms
