"""A calculation on one row, as named values in a chain of common table expressions.

Naming a value lets a formula use it several times, and keeps every expression shallow.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from logitkit.export.sql.dialects import SqlDialect

_TEXT_OR_NAME = re.compile(r"'[^']*'|\b(v\d+)\b")
# Engines limit the depth of an expression, and the arguments of a function.
_GROUP = 32


class Steps:
    """The named values of a calculation, v1, v2 and so on, and which others each uses.

    Only `read` takes the user's columns, so the names in other SQL can be found by pattern.
    """

    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._names: dict[str, str] = {}
        self._sql: dict[str, str] = {}
        self._uses: dict[str, list[str]] = {}
        self._stage: dict[str, int] = {}

    def read(self, sql: str) -> str:
        """The name of a value computed from the table's columns."""
        return self._define(sql, [])

    def let(self, sql: str) -> str:
        """The name of a value computed from other names. A constant stays as it is."""
        uses = _names_in(sql)
        return sql if uses in ([], [sql]) else self._define(sql, uses)

    def read_instead(self, name: str, sql: str) -> None:
        """Take a value from the table, in place of computing it."""
        self._sql[name], self._uses[name], self._stage[name] = sql, [], 1

    def qualify(self, value: str, table: str) -> str:
        """A name as a column of `table`. A constant stays as it is."""
        return f"{table}.{value}" if value in self._sql else value

    def _define(self, sql: str, uses: list[str]) -> str:
        if sql not in self._names:
            name = self._names[sql] = f"v{len(self._names) + 1}"
            self._sql[name], self._uses[name] = sql, uses
            self._stage[name] = 1 + max((self._stage[used] for used in uses), default=0)
        return self._names[sql]

    def chain(self, wanted: Iterable[str], table: str | None) -> tuple[str, str]:
        """A WITH clause, and the name of its last step, which has the `wanted` values.

        Without a `table`, the columns are those of the row in an enclosing query.
        """
        live = {name for sql in wanted for name in _names_in(sql)}
        last = max((self._stage[name] for name in live), default=1)
        steps = []
        for stage in range(last, 0, -1):
            if len(live) > self.dialect.most_columns:
                raise ValueError(
                    f"The model needs {len(live):,} columns at once, and {self.dialect.name} "
                    f"allows {self.dialect.most_columns:,}. Export it for DuckDB, or fit fewer "
                    "terms."
                )
            names = sorted(live, key=lambda name: int(name[1:]))
            new = {name for name in names if self._stage[name] == stage}
            items = [f"\n    {self._sql[n]} AS {n}" if n in new else f" {n}" for n in names]
            source = table if stage == 1 else f"logitkit_{stage - 1}"
            rest = "" if source is None else f"\n  FROM {source}"
            steps.append(
                f"logitkit_{stage} AS (\n  SELECT{','.join(items) or ' 0'}"
                f"{rest}{self.dialect.fence}\n)"
            )
            live = (live - new).union(*(self._uses[name] for name in new))
        return "WITH " + ", ".join(reversed(steps)), f"logitkit_{last}"


def _names_in(sql: str) -> list[str]:
    return [name for name in _TEXT_OR_NAME.findall(sql) if name]


def join_in_groups(items: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join any number of items, a few at a time, to stay within the engines' limits."""
    if len(items) == 1:
        return items[0]
    groups = (items[start : start + _GROUP] for start in range(0, len(items), _GROUP))
    return join_in_groups([join(group) if len(group) > 1 else group[0] for group in groups], join)


def add_up(items: Sequence[str], between: str = " + ") -> str:
    return join_in_groups(items, lambda group: f"({between.join(group)})")
