"""SQL that finds a row's level of a factor, whatever type the database gave the column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from uuid import UUID

from logitkit.export.sql.cte import Steps
from logitkit.export.sql.dialects import POSTGRES, SQLITE
from logitkit.export.sql.times import TimeLevels
from logitkit.export.sql.values import CellReader
from logitkit.formula.levels import Level, as_number, match_levels
from logitkit.formula.schema import Variable
from logitkit.messages import quote
from logitkit.sources.types.cells import EXACT_INTEGERS

# Words for false and true that a database turns into booleans as it loads a file.
_TRUTHS = (("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("off", "on"))
_UUID = re.compile(r"\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}\}?")
_BYTES = re.compile("b(['\"]).*\\1")
# SQLite's parser allows few nested calls.
_NESTED = 8


class LevelMatcher:
    """Matches values to levels as `predict` does, allowing for types that a database infers."""

    def __init__(self, steps: Steps, cells: CellReader) -> None:
        self._steps, self._dialect, self._cells = steps, steps.dialect, cells

    def code(self, column: str, variable: Variable, unseen: str) -> str:
        """The position of the row's level. That of a missing value, if it has one, is the next."""
        steps, dialect, cells = self._steps, self._dialect, self._cells
        name, levels = variable.name, variable.levels
        if_gap = len(levels) if variable.missing_level else "NULL"
        gap = cells.is_missing(column, levels)
        if not any(map(_is_text, levels)):
            numbers = [dialect.readings(float(level)) for level in levels]
            found = position_among(cells.spelled_number(column, name), numbers)
            if name in cells.conventions.spelled:
                found = f"CASE WHEN {dialect.is_code(column)} THEN NULL ELSE {found} END"
            return steps.read(f"CASE WHEN {gap} THEN {if_gap} ELSE coalesce({found}, {unseen}) END")
        words = [str(level) for level in levels]
        if all(map(_BYTES.fullmatch, words)):
            raise ValueError(f"Column {quote(name)} holds bytes. Decode it as text and fit again.")
        times = TimeLevels(dialect, name, words)
        typed = [*self._as_truth(column, words), *self._as_number(column, levels)]
        typed += [*self._as_padded(column, words), *self._as_uuid(column, words)]
        if any(re.search("[0-9]", word) for word in words):
            typed += times.respell(column)
        # A value of another type is first written as its level is, or as '' if it has none.
        text = steps.read(_case([(gap, "NULL"), *typed], cells.text(column)))
        found = ", ".join([*self._match(text, name, words, times), unseen])
        return steps.let(f"CASE WHEN {text} IS NULL THEN {if_gap} ELSE coalesce({found}) END")

    def _match(self, text: str, name: str, words: list[str], times: TimeLevels) -> list[str]:
        """The ways to find the text's level, strictest first."""
        spellings = [{word, *times.spellings(word)} for word in words]
        if self._cells.is_from_text:
            # The reader composed the file's accents, and the database did not.
            for word, own in zip(words, spellings, strict=True):
                own.add(unicodedata.normalize("NFD", word))
        found = [self._lookup(text, _unambiguous(spellings))]
        if times.stamps:
            by_time = _unambiguous([times.keys(word) for word in words])
            found.append(self._lookup(times.key(self._steps, text), by_time))
        if name not in self._cells.conventions.keep_case:
            folded = _unambiguous([{own.casefold() for own in each} for each in spellings])
            by_case = self._lookup(self._casefold(text, "".join(words)), folded)
            is_enough = len(set(folded.values())) == len(words)
            found = [by_case, *found[1:]] if is_enough else [*found, by_case]
        return found

    def _lookup(self, text: str, positions: Mapping[str, int]) -> str:
        arms = [f"WHEN {self._dialect.text(key)} THEN {at}" for key, at in positions.items()]
        return f"CASE {self._dialect.as_text(text)} {' '.join(arms)} END" if arms else "NULL"

    def _casefold(self, text: str, alphabet: str) -> str:
        """Python's `casefold`, for these letters. An engine's `lower` may know only A to Z."""
        cases = {own for c in set(alphabet) for own in (c, c.lower(), c.upper()) if len(own) == 1}
        letters = sorted(c for c in cases if not c.isascii() and c != c.casefold())
        for start in range(0, len(letters), _NESTED):
            for letter in letters[start : start + _NESTED]:
                text = f"replace({text}, '{letter}', '{letter.casefold()}')"
            text = self._steps.let(text)
        return f"lower({text})"

    def _as_truth(self, column: str, words: list[str]) -> list[tuple[str, str]]:
        ordered = sorted(words, key=str.lower)
        if tuple(map(str.lower, ordered)) not in _TRUTHS:
            return []
        dialect = self._dialect
        false, true = map(dialect.text, ordered)
        is_true = f"{dialect.as_text(column)} IN ('true', '1')"
        return [(dialect.is_truth(column), _case([(is_true, true)], false))]

    def _as_number(self, column: str, levels: Sequence[Level]) -> list[tuple[str, str]]:
        """Spell a number as its level, such as 007. One that no float holds is known by digits."""
        dialect = self._dialect
        numbers = {level: as_number(level, truth_words=False) for level in levels}
        exact = {level: x for level, x in numbers.items() if x is not None}
        if not exact:
            return []
        floats = [float(x) for x in exact.values() if _fits_float(x)]
        long = [(_digits(x), str(level)) for level, x in exact.items() if not _fits_float(x)]
        by_digits = self._respell(dialect.digits(column), long, "''")
        arms = [
            f"WHEN {x} THEN {dialect.text(str(levels[at]) if at >= 0 else '')}"
            for value, at in zip(floats, match_levels(floats, levels)[0], strict=True)
            for x in dialect.readings(value)
        ]
        by_value = f"CASE {dialect.as_spelled_number(column)} {' '.join(arms)} ELSE '' END"
        if long and arms:
            by_value = f"coalesce(nullif({by_digits}, ''), {by_value})"
        return [(dialect.is_number(column), by_value if arms else by_digits)]

    def _as_padded(self, column: str, words: list[str]) -> list[tuple[str, str]]:
        """PostgreSQL gives clients CHAR(n) with its padding, but drops it in a cast to text."""
        if self._dialect is not POSTGRES or not any(word.endswith(" ") for word in words):
            return []
        bare = _unambiguous([{word.rstrip(" ")} for word in words])
        pairs = [(key, words[at]) for key, at in bare.items()]
        padded = self._dialect.as_text(f"concat({column})")
        text = self._respell(self._dialect.as_text(column), pairs, padded)
        return [(self._dialect.has_type(column, "padded"), text)]

    def _as_uuid(self, column: str, words: list[str]) -> list[tuple[str, str]]:
        pairs = [(str(UUID(word)), word) for word in words if _UUID.fullmatch(word)]
        if self._dialect is SQLITE or all(usual == word for usual, word in pairs):
            return []
        text = self._respell(self._dialect.as_text(column), pairs, "''")
        return [(self._dialect.has_type(column, "uuid"), text)]

    def _respell(self, text: str, pairs: Iterable[tuple[str, str]], otherwise: str) -> str:
        literal = self._dialect.text
        arms = " ".join(f"WHEN {literal(old)} THEN {literal(new)}" for old, new in pairs)
        return f"CASE {text} {arms} ELSE {otherwise} END" if arms else otherwise


def position_among(value: str, levels: Sequence[Sequence[str]]) -> str:
    """The position of the value's level. All first spellings are tried before any second."""
    rounds = zip(*levels, strict=True)
    arms = (f"WHEN {x} THEN {position}" for each in rounds for position, x in enumerate(each))
    return f"CASE {value} {' '.join(arms)} END"


def _case(arms: Iterable[tuple[str, str]], otherwise: str) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {x}' for test, x in arms)} ELSE {otherwise} END"


def _unambiguous(spellings: Sequence[set[str]]) -> dict[str, int]:
    """The position of each spelling that only one level has."""
    counts = Counter(own for each in spellings for own in each)
    return {
        own: at for at, each in enumerate(spellings) for own in sorted(each) if counts[own] == 1
    }


def _is_text(level: Level) -> bool:
    """A whole number too long for a float is told from its neighbours by its digits."""
    return isinstance(level, str) or (isinstance(level, int) and abs(level) >= EXACT_INTEGERS)


def _fits_float(number: Decimal) -> bool:
    return abs(number) < EXACT_INTEGERS and Decimal(repr(float(number))) == number


def _digits(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
