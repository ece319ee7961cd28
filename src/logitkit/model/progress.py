"""Progress bars for long work, shown only on a terminal and only once it proves long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from logitkit.partitions import progress

_QUIET_SECONDS = 1.0


@contextmanager
def bar(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Gives a function that takes `advance`, `completed` or `description`."""
    if not getattr(sys.stderr, "isatty", bool)():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # A spinner that is already live has taken over stderr; on its console, the two are stacked.
    console = getattr(sys.stderr, "_FileProxy__console", None) or Console(stderr=True)
    shown = Progress(console=console, transient=True, redirect_stdout=False)
    task = shown.add_task(title, total=total)
    timer = threading.Timer(_QUIET_SECONDS, shown.start)
    timer.start()
    try:
        yield lambda **change: shown.update(task, **change)
    finally:
        timer.cancel()
        timer.join()
        if shown.live.is_started:
            shown.stop()


@contextmanager
def showing_passes(verbose: bool) -> Iterator[None]:
    """A bar for each pass over rows that are not in memory or, if `verbose`, a line on stderr."""
    if progress.is_watched():
        yield
        return
    with ExitStack() as stack:
        # Fits in memory make no pass, and should not pay for a bar.
        update = cache(lambda: stack.enter_context(bar("", 1.0)))

        def show(number: int, share: float) -> None:
            if not verbose:
                update()(description=f"Pass {number}", completed=share)
            elif not share:
                print(f"Pass {number}", file=sys.stderr)

        with progress.watch_passes(show):
            yield
