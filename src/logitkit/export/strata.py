"""Sums and maxima over the rows of a stratum."""

from logitkit.export.columns import Columns

_JOINED = "logitkit_strata"


class Strata:
    def __init__(self, columns: Columns, name: str) -> None:
        self._steps = columns.steps
        self._label = columns.values.label(columns.column(name), name)
        self.key = self._steps.read(self._label)
        self._windows: list[str] = []

    def aggregate(self, function: str, value: str) -> str:
        self._windows.append(self._steps.let(f"{function}({value}) OVER (PARTITION BY {self.key})"))
        return self._windows[-1]

    def as_join(self, source: str) -> str:
        """Move the windows into a table of strata, for a subquery that sees only its own row."""
        wanted = [self.key, *self._windows]
        chain, last = self._steps.chain(wanted, source)
        for window in self._windows:
            self._steps.read_instead(window, f"{_JOINED}.{window}")
        return (
            f"\nLEFT JOIN ({chain} SELECT DISTINCT {', '.join(wanted)} FROM {last}) AS {_JOINED}"
            f"\n  ON {_JOINED}.{self.key} = {self._label}"
        )
