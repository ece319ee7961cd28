"""SQL that reads a cell as the model would: as a number, as text, or as missing."""

from collections.abc import Collection

from logitkit.export.sql.dialects import SQLITE, SqlDialect
from logitkit.formula.levels import Level
from logitkit.sources import MISSING, Conventions
from logitkit.sources.types.cells import sentinels


class CellReader:
    """Applies the conventions of the training file, such as its decimal mark, in SQL.

    Each method takes a `column` of any type, as an SQL expression, and returns another. `name` is
    the column's name in the model.
    """

    def __init__(self, dialect: SqlDialect, conventions: Conventions) -> None:
        self._dialect, self.conventions = dialect, conventions
        # `spelled` lists the label columns that were read from text, and the response is one.
        self.is_from_text = bool(conventions.spelled)

    def text(self, column: str) -> str:
        """The cell's text, trimmed if the model was fitted from a text file."""
        text = self._dialect.as_text(column)
        return self._dialect.tidy(text) if self.is_from_text else text

    def is_missing(self, column: str, levels: Collection[Level] = ()) -> str:
        """Whether the cell is missing. In a column read as text, "NaN" may be only a word."""
        dialect = self._dialect
        if any(isinstance(level, str) for level in levels):
            words = [word for word in MISSING if self.is_from_text and word not in levels]
            absent = self._stands_for_missing(column, self.text(column), words)
            return f"({column} IS NULL OR {absent} OR {dialect.is_nan(column)})"
        nan = f"lower({dialect.as_text(column)}) IN ('nan', '-nan')"
        return f"({column} IS NULL OR {self._stands_for_no_number(column, levels)} OR {nan})"

    def number(self, column: str, name: str, *, binary: bool = False) -> str:
        """The cell's number, or NULL. A `binary` column may also hold true and false."""
        dialect = self._dialect
        if binary:
            value = self.spelled_number(column, name)
        else:
            value = dialect.as_number(column)
            if numeral := self._plain_numeral(column, name):
                read = dialect.as_number(numeral)
                if (limit := self.conventions.percent_limits.get(name)) is not None:
                    # Without its sign, 5 would be taken for 500%.
                    value = f"CASE WHEN abs({value}) < {dialect.number(limit)} THEN {value} END"
                    has_sign = f"{dialect.as_text(column)} LIKE '%!%%' ESCAPE '!'"
                    read = f"CASE WHEN {has_sign} THEN {read} END"
                value = f"CASE WHEN {dialect.is_number(column)} THEN {value} ELSE {read} END"
        return f"CASE WHEN {self._stands_for_no_number(column)} THEN NULL ELSE {value} END"

    def spelled_number(self, column: str, name: str) -> str:
        """A number, or a truth value, which PostgreSQL will not cast to one."""
        dialect = self._dialect
        value = dialect.as_spelled_number(column)
        if self.is_from_text:
            numeral = self._plain_numeral(column, name) or self.text(column)
            value = f"coalesce({value}, {dialect.as_spelled_number(numeral)})"
        return (
            f"CASE lower({self.text(column)}) WHEN 'true' THEN {dialect.number(1.0)} "
            f"WHEN 'false' THEN {dialect.number(0.0)} ELSE {value} END"
        )

    def label(self, column: str, name: str) -> str:
        """The key that the rows of one group share, or NULL if it is missing."""
        dialect, text = self._dialect, self.text(column)
        words = MISSING if self.is_from_text and not self.conventions.na else ()
        absent = f"{dialect.is_nan(column)} OR {self._stands_for_missing(column, text, words)}"
        number = column if dialect is SQLITE else dialect.digits(column)
        if name in self.conventions.merge_case:
            text = dialect.as_text(dialect.lower(text))
        return (
            f"CASE WHEN {absent} THEN NULL WHEN {dialect.is_number(column)} THEN {number} "
            f"ELSE {text} END"
        )

    def _stands_for_no_number(self, column: str, levels: Collection[Level] = ()) -> str:
        words = () if levels and not self.is_from_text else MISSING
        return self._stands_for_missing(column, f"trim({self._dialect.as_text(column)})", words)

    def _stands_for_missing(self, column: str, text: str, usual: Collection[str]) -> str:
        dialect, na = self._dialect, self.conventions.na
        tests = [dialect.is_blank(column)]
        if words := [dialect.text(word) for word in na if word]:
            tests.append(f"{text} IN ({', '.join(words)})")
        if words := [dialect.text(word) for word in usual]:
            tests.append(f"(NOT {dialect.is_number(column)} AND {text} IN ({', '.join(words)}))")
        if numbers := [x for value in sentinels(na) for x in dialect.readings(value)]:
            is_listed = f"{dialect.as_spelled_number(column)} IN ({', '.join(numbers)})"
            tests.append(f"({is_listed} AND NOT {dialect.is_code(column)})")
        return " OR ".join(tests)

    def _plain_numeral(self, column: str, name: str) -> str | None:
        """Text such as $1,250.50 or 12,5% as programs write it, if the fit met such numerals."""
        mark, unit = self.conventions.decimal, (self.conventions.units or {}).get(name)
        if not (mark or unit):
            return None
        text = f"replace({self._dialect.tidy(self._dialect.as_text(column))}, ' ', '')"
        if unit:
            text = f"replace({text}, {self._dialect.text(unit)}, '{'e-2' * (unit == '%')}')"
        if not mark:
            return text
        other = "," if mark == "." else "."
        # Only before three digits does the other mark separate thousands.
        whole = f"replace(replace({text}, '{other}', ''), ',', '.')"
        plain = f"replace({text}, ',', '.')"
        return f"(CASE WHEN {text} LIKE '%_{other}___%' THEN {whole} ELSE {plain} END)"
