"""How each engine spells names, text and numbers, and where it differs in arithmetic."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from logitkit.messages import quote
from logitkit.sources.types.cells import CODE

_POSTGRES_NAME_BYTES = 63
_NUMERAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?$"
_SPACE_CODES = "9, 10, 11, 12, 13, 32, 160, 8194, 8195, 8201, 8239, 12288"
# PostgreSQL's names for each kind of type, and a pattern for DuckDB's.
_TYPES = {
    "boolean": ("bool", "BOOLEAN"),
    "number": ("int2,int4,int8,float4,float8,numeric", "[A-Z]*INT(EGER)?|DECIMAL.*|DOUBLE|FLOAT"),
    "padded": ("bpchar", ""),
    "uuid": ("uuid", "UUID"),
    "local time": ("date,timestamp,time,timetz", "DATE|TIME(STAMP)?(_.*)?|TIME WITH TIME ZONE"),
    "instant": ("timestamptz", "TIMESTAMP.* WITH TIME ZONE"),
    "interval": ("interval", "INTERVAL"),
}


@dataclass(frozen=True)
class SqlDialect:
    """One database engine. Most methods take and return fragments of SQL."""

    name: str
    double: str
    greatest: str
    bytewise: str  # the collation under which only identical texts are equal
    # Without it the planner pastes a step into each of its uses, and the query grows exponentially.
    fence: str
    most_columns: int

    def number(self, value: float) -> str:
        if math.isnan(value):
            return f"CAST(NULL AS {self.double})"
        if math.isinf(value) and self is not SQLITE:
            return f"CAST('{value}' AS {self.double})"
        # SQLite sometimes rounds the shortest digits to a neighbouring float.
        digits = f"{value:.18g}".replace("inf", "9e999") if self is SQLITE else repr(float(value))
        if self is POSTGRES:
            digits += "::float8"
        elif "e" not in digits:
            digits += "e0"  # DuckDB would take it for a DECIMAL
        return f"({digits})" if digits.startswith("-") else digits

    def readings(self, value: float) -> list[str]:
        """The number, and what the engine may have made of its digits when it loaded a file."""
        exact = self.number(value)
        return [exact, repr(value).replace("inf", "9e999")] if self is SQLITE else [exact]

    def text(self, value: str) -> str:
        _check_characters(value)
        quoted = "'" + value.replace("'", "''") + "'"
        if self is POSTGRES and "\\" in value:
            # This form means the same whatever standard_conforming_strings says.
            return "E" + quoted.replace("\\", "\\\\")
        return quoted

    def label(self, value: str | float) -> str:
        if isinstance(value, str):
            return self.text(value)
        return self.number(value) if isinstance(value, float) else str(value).upper()

    def identifier(self, name: str) -> str:
        _check_characters(name)
        if not name:
            raise ValueError("SQL cannot refer to a table or column whose name is empty.")
        if self is POSTGRES and len(name.encode()) > _POSTGRES_NAME_BYTES:
            raise ValueError(
                f"The name {quote(name)} is longer than the {_POSTGRES_NAME_BYTES} bytes that "
                "PostgreSQL keeps. Use a shorter name or label."
            )
        return '"' + name.replace('"', '""') + '"'

    def check_distinct(self, names: Iterable[str]) -> None:
        seen: dict[bytes, str] = {}
        for name in names:
            _check_characters(name)
            compared = name.encode() if self is POSTGRES else name.encode().lower()
            if (other := seen.setdefault(compared, name)) != name:
                raise ValueError(
                    f"{self.name} cannot tell the columns {quote(other)} and {quote(name)} apart: "
                    "they differ only in letter case. Rename one and fit again."
                )

    def without_nan(self, value: str) -> str:
        """NULL in place of NaN, which engines other than SQLite take for the greatest number."""
        return value if self is SQLITE else f"nullif({value}, 'NaN')"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT) COLLATE {self.bytewise}"

    def digits(self, column: str) -> str:
        """A number's text, without zeros at the end of its fraction."""
        text = self.as_text(column)
        has_fraction = f"{text} LIKE '%.%' AND {text} NOT LIKE '%e%'"
        return f"CASE WHEN {has_fraction} THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"

    def has_type(self, column: str, *kinds: str) -> str:
        """Whether the column is of one of these kinds of `_TYPES`. Not for SQLite."""
        if self is POSTGRES:
            names = ",".join(_TYPES[kind][0] for kind in kinds)
            # coalesce takes a domain for its base type.
            return f"pg_typeof(coalesce({column}, NULL)) = ANY('{{{names}}}'::regtype[])"
        names = "|".join(_TYPES[kind][1] for kind in kinds)
        return f"regexp_full_match(typeof({column}), '{names}')"

    def is_truth(self, column: str) -> str:
        """Whether the column's type is boolean, which SQLite keeps as 1 and 0."""
        if self is SQLITE:
            return f"typeof({column}) = 'integer' AND {column} IN (0, 1)"
        return self.has_type(column, "boolean")

    def is_nan(self, column: str) -> str:
        """Whether the value is the number NaN, and not the text "NaN"."""
        if self is SQLITE:
            return "0"
        return f"({self.is_number(column)} AND lower({self.as_text(column)}) IN ('nan', '-nan'))"

    def is_number(self, column: str) -> str:
        """Whether the value's type is numeric."""
        if self is SQLITE:
            return f"typeof({column}) IN ('integer', 'real')"
        return self.has_type(column, "number")

    def is_blank(self, column: str) -> str:
        """Whether the value is text that is empty or only white space."""
        if self is SQLITE:
            return f"(typeof({column}) = 'text' AND trim({column}, char({_SPACE_CODES})) = '')"
        spaces = r"\s\v\pZ" if self is DUCKDB else r"\s\u00a0\u2000-\u200a\u202f\u3000"
        return self._is_text_like(column, f"^[{spaces}]*$")

    def tidy(self, text: str) -> str:
        """The text, trimmed, and with ordinary spaces for those that do not break."""
        char = "char" if self is SQLITE else "chr"
        spaces = " || ".join(f"{char}({code})" for code in (32, 9, 10, 13))
        return f"trim(replace({text}, {char}(160), ' '), {spaces})"

    def fail(self, column: str, message: str) -> str:
        """Text whose evaluation stops the query with this message."""
        text = self.text(f"logitkit: {message}")
        if self is DUCKDB:
            return f"error({text})"
        # The others quote a value that they cannot read. A constant would fail in the planner.
        text += f" || substr({self.as_text(column)}, 1, 0)"
        if self is SQLITE:
            return f"json_extract('{{}}', {text})"
        return f"CAST(CAST({text} AS integer) AS TEXT)"

    def is_code(self, column: str) -> str:
        """Whether a numeral is text that says more than its number does, as 007 and 3.10 do."""
        if self is not SQLITE:
            return self._is_text_like(column, CODE)
        return (
            f"(typeof({column}) = 'text' AND (ltrim({column}, '+-') GLOB '0[0-9]*' OR "
            f"{column} GLOB '*[eE][0-9]*' OR "
            f"({column} GLOB '*.*[1-9]*0' AND {column} NOT GLOB '*[eE]*')))"
        )

    def _is_text_like(self, column: str, pattern: str) -> str:
        function = "regexp_matches" if self is DUCKDB else "textregexeq"
        found = f"{function}({self.as_text(column)}, {self.text(pattern)})"
        return f"(NOT {self.is_number(column)} AND {found})"

    def lower(self, text: str) -> str:
        """Lower case. Under its bytewise collation, PostgreSQL would lower only A to Z."""
        return f'lower(({text}) COLLATE "default")' if self is POSTGRES else f"lower({text})"

    def as_number(self, column: str) -> str:
        cast = f"CAST({column} AS {self.double})"
        if self is SQLITE:
            # Any column may hold a word, which the cast alone would turn into 0.
            return f"CASE WHEN CAST({column} AS NUMERIC) = {column} THEN {cast} END"
        return cast

    def as_spelled_number(self, column: str) -> str:
        """The number that the value spells, or NULL. 0.1 is the same at either precision."""
        if self is SQLITE:
            return self.as_number(column)
        text = self.as_text(column)
        if self is DUCKDB:
            return f"TRY_CAST({text} AS DOUBLE)"
        return f"CASE WHEN {text} ~ '{_NUMERAL}' THEN CAST({text} AS float8) END"


DUCKDB = SqlDialect("DuckDB", "DOUBLE", "greatest", '"binary"', "", 100_000)
SQLITE = SqlDialect("SQLite", "REAL", "max", "BINARY", " LIMIT -1 OFFSET 0", 2000)
POSTGRES = SqlDialect("PostgreSQL", "float8", "greatest", '"C"', " OFFSET 0", 1600)
_BY_NAME = {"duckdb": DUCKDB, "sqlite": SQLITE, "postgres": POSTGRES, "postgresql": POSTGRES}


def find_dialect(name: str) -> SqlDialect:
    if (dialect := _BY_NAME.get(str(name).lower())) is None:
        raise ValueError(
            f"There is no SQL dialect {quote(str(name))}. Choose duckdb, sqlite or postgres."
        )
    return dialect


def _check_characters(text: str) -> None:
    if found := re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"SQL cannot hold the character U+{ord(found[0]):04X} in {text[:80]!r}.")
