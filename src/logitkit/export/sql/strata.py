"""SQL for the conditional model, in which the rows of a stratum compete for its one event."""

from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.probabilities import SqlFamily, exp_of_negative
from logitkit.model.model import Model

_JOINED = "logitkit_strata"


class SqlConditional(SqlFamily):
    """A softmax over each stratum's rows. A row that cannot be scored takes no share."""

    has_windows = True

    def __init__(self, model: Model, columns: SqlEncoder) -> None:
        super().__init__(model, columns)
        name, event = model.roles.strata, model.result.family.event
        assert name is not None
        assert event is not None
        self._event, self._steps = event, columns.steps
        self._label = columns.cells.label(columns.column(name), name)
        self._key = self._steps.read(self._label)
        self._windows: list[str] = []
        self.required = [self._key]

    def probabilities(self, eta: list[str]) -> list[str]:
        share = self.sql.let(exp_of_negative(f"{eta[0]} - {self._aggregate('max', eta[0])}"))
        p = self.sql.let(f"{share} / {self._aggregate('sum', share)}")
        return [p if k == self._event else self.sql.let(f"1 - {p}") for k in range(2)]

    def choose_class(self, probabilities: list[str]) -> str:
        return self._key

    def finish_choice(self, choice: str, probabilities: list[str], order: list[str]) -> str:
        """The event goes to each stratum's likeliest row alone."""
        event, p = self._event, probabilities[self._event]
        keys = ", ".join([f"{p} DESC NULLS LAST", *order])
        is_first = f"row_number() OVER (PARTITION BY {choice} ORDER BY {keys}) = 1"
        return f"CASE WHEN {p} IS NULL THEN NULL WHEN {is_first} THEN {event} ELSE {1 - event} END"

    def measure_violation(self, value: str, size: str) -> tuple[str, str]:
        """Only differences within a stratum count, and each bears on all its rows."""
        value, size = self.sql.let(value), self._aggregate("max", self.sql.let(size))
        return f"{self._aggregate('max', value)} - {self._aggregate('min', value)}", size

    def join_windows(self, source: str) -> str:
        wanted = [self._key, *self._windows]
        chain, last = self._steps.chain(wanted, source)
        for window in self._windows:
            self._steps.read_instead(window, f"{_JOINED}.{window}")
        return (
            f"\nLEFT JOIN ({chain} SELECT DISTINCT {', '.join(wanted)} FROM {last}) AS {_JOINED}"
            f"\n  ON {_JOINED}.{self._key} = {self._label}"
        )

    def _aggregate(self, function: str, value: str) -> str:
        self._windows.append(self.sql.let(f"{function}({value}) OVER (PARTITION BY {self._key})"))
        return self._windows[-1]
