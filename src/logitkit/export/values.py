"""A column's values as the model reads them: which are missing, and which level each one is."""

from collections.abc import Sequence

from logitkit.export.dialects import SQLITE, Dialect
from logitkit.formula.encoding import Level, Variable
from logitkit.formula.encoding.levels import as_number, match_levels
from logitkit.sources import Conventions
from logitkit.sources.cells import EXACT_INTEGERS, sentinels

# Words for false and true that a database turns into booleans as it loads a file.
_TRUTHS = (("false", "true"), ("f", "t"), ("no", "yes"))


class Values:
    """Each method takes a column of any type, as an SQL expression, and returns another."""

    def __init__(self, dialect: Dialect, conventions: Conventions) -> None:
        self._dialect, self._conventions = dialect, conventions

    def is_missing(self, column: str, *, is_text: bool = False) -> str:
        """In a column that the model reads as text, "NaN" is only a word."""
        nan = "" if is_text else f" OR lower({self._dialect.as_text(column)}) IN ('nan', '-nan')"
        return f"({column} IS NULL OR {self._stands_for_missing(column)}{nan})"

    def number(self, column: str, *, binary: bool = False) -> str:
        value = self._spelled(column) if binary else self._dialect.as_number(column)
        return f"CASE WHEN {self._stands_for_missing(column)} THEN NULL ELSE {value} END"

    def position(self, column: str, variable: Variable) -> str:
        """Of the row's level. It is NULL for an unseen one, and arbitrary for a missing value."""
        dialect, levels = self._dialect, variable.levels
        if not any(map(_is_text, levels)):
            numbers = [dialect.readings(float(level)) for level in levels]
            found = position_among(self._spelled(column), numbers)
            if variable.name not in self._conventions.spelled:
                return found
            return f"CASE WHEN {dialect.is_code(column)} THEN NULL ELSE {found} END"
        spellings = [[self._folded(variable.name, dialect.text(str(level)))] for level in levels]
        found = position_among(self._folded(variable.name, dialect.as_text(column)), spellings)
        if by_number := self._by_number(column, levels):
            found = f"CASE WHEN {dialect.is_number(column)} THEN {by_number} ELSE {found} END"
        if (true := _true_level(levels)) is None:
            return found
        is_true = f"{dialect.as_text(column)} IN ('true', '1')"
        return (
            f"CASE WHEN {column} IS NOT NULL AND {dialect.is_truth(column)} THEN "
            f"CASE WHEN {is_true} THEN {true} ELSE {1 - true} END ELSE {found} END"
        )

    def label(self, column: str, name: str) -> str:
        """What the rows of one group share, or NULL."""
        dialect = self._dialect
        exact = f"{column} COLLATE BINARY" if dialect is SQLITE else dialect.as_text(column)
        absent = f"{dialect.is_nan(column)} OR {self._stands_for_missing(column)}"
        return f"CASE WHEN {absent} THEN NULL ELSE {self._folded(name, exact)} END"

    def _stands_for_missing(self, column: str) -> str:
        dialect, na = self._dialect, self._conventions.na
        tests = [dialect.is_blank(column)]
        if words := [dialect.text(word) for word in na if word]:
            tests.append(f"{dialect.as_text(column)} IN ({', '.join(words)})")
        if numbers := [x for value in sentinels(na) for x in dialect.readings(value)]:
            is_listed = f"{dialect.as_spelled_number(column)} IN ({', '.join(numbers)})"
            tests.append(f"({is_listed} AND NOT {dialect.is_code(column)})")
        return " OR ".join(tests)

    def _by_number(self, column: str, levels: Sequence[Level]) -> str | None:
        """For a database that loaded levels such as 0.50 or 007 as numbers."""
        numbers = (as_number(level, truth_words=False) for level in levels)
        values = [float(x) for x in numbers if x is not None and abs(x) < EXACT_INTEGERS]
        if not values:
            return None
        positions, _ = match_levels(values, levels)
        arms = [
            f"WHEN {x} THEN {position if position >= 0 else 'NULL'}"
            for value, position in zip(values, positions, strict=True)
            for x in self._dialect.readings(value)
        ]
        digits = [[self._dialect.text(str(level))] for level in levels]
        rest = position_among(self._dialect.as_text(column), digits)
        return f"CASE {self._dialect.as_spelled_number(column)} {' '.join(arms)} ELSE {rest} END"

    def _folded(self, name: str, text: str) -> str:
        if name not in self._conventions.merge_case:
            return text
        return self._dialect.lower(text)

    def _spelled(self, column: str) -> str:
        """A number, or a truth value, which PostgreSQL will not cast to one."""
        dialect = self._dialect
        return (
            f"CASE lower({dialect.as_text(column)}) WHEN 'true' THEN {dialect.number(1.0)} "
            f"WHEN 'false' THEN {dialect.number(0.0)} ELSE {dialect.as_spelled_number(column)} END"
        )


def position_among(value: str, levels: Sequence[Sequence[str]]) -> str:
    """Every level's first spelling is tried before any level's second."""
    rounds = zip(*levels, strict=True)
    arms = (f"WHEN {x} THEN {position}" for each in rounds for position, x in enumerate(each))
    return f"CASE {value} {' '.join(arms)} END"


def _is_text(level: Level) -> bool:
    """A whole number too long for a float is told from its neighbours by its digits."""
    return isinstance(level, str) or (isinstance(level, int) and abs(level) >= EXACT_INTEGERS)


def _true_level(levels: Sequence[Level]) -> int | None:
    """Its position, if there are two levels and they spell false and true."""
    words = [str(level).lower() for level in levels]
    pair = tuple(sorted(words))
    return words.index(pair[1]) if pair in _TRUTHS else None
