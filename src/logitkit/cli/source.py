"""A command's open table, and the notes and progress that the user sees of it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from logitkit.cli.console import say, working
from logitkit.cli.options import Cluster, Memory, Reading, given, in_flags
from logitkit.messages import option

if TYPE_CHECKING:
    from logitkit.sources import Table


class Source:
    """An open table. `scheduler` is the address of the cluster that holds it, if one does."""

    def __init__(self, table: "Table", scheduler: str | None) -> None:
        self.table, self._scheduler = table, scheduler
        self._has_spinner = sys.stderr.isatty()
        self._activity = self._progress = ""
        self._notes_told, table.shows_own_notes = 0, True

    @contextmanager
    def working(self, activity: str) -> Iterator[None]:
        """A step of the command. Notes are told even after an error, which they may explain."""
        self._activity, self._progress = activity, ""
        try:
            with working(activity, lambda: self._progress):
                yield
        finally:
            self.tell_notes()

    def tell_notes(self) -> None:
        for note in self.table.notes[self._notes_told :]:
            say(f"Note: {in_flags(note)}")
        self._notes_told = len(self.table.notes)

    def tell_pass(self, number: int, share: float) -> None:
        """Report progress in a pass, which only data that are not in memory make."""
        self._progress = f": pass {number}, {share:.0%}"
        if share > 0:
            return
        if number == 1:
            say(f"Note: {self._describe_storage()}")
        if not self._has_spinner:
            say(f"{self._activity}: pass {number}")

    def tell_step(self, number: int, _share: float) -> None:
        if "pass" not in self._progress:
            self._progress = f": step {number}"

    def _describe_storage(self) -> str:
        if self._scheduler is not None:
            return f"The data are spread over the cluster at {self._scheduler}."
        budget = self.table.budget
        streamed = f"The data are streamed, within {budget} of memory"
        if budget.is_given:
            return f"{streamed}."
        return in_flags(streamed + ", a share of what is free (" + option("memory") + " sets it).")


@contextmanager
def open_source(
    file: str, reading: Reading, memory: Memory, scheduler: Cluster
) -> Iterator[Source]:
    with ExitStack() as stack:
        with working(f"Opening {file}"):
            from logitkit.partitions.connection import name_failures
            from logitkit.partitions.progress import watch_passes, watch_steps
            from logitkit.sources import ReadOptions, open_table

            options = ReadOptions(**given(reading))
            table = open_table(file, options, memory=memory, scheduler=scheduler)
            stack.enter_context(table)
        source = Source(table, scheduler)
        stack.callback(source.tell_notes)
        with (
            name_failures(scheduler),
            watch_passes(source.tell_pass),
            watch_steps(source.tell_step),
        ):
            yield source
