"""Progress bars for long work, shown only on a terminal and only once it proves long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from logitkit.partitions import progress
from logitkit.terminal import get_console

_QUIET_SECONDS = 1.0


@contextmanager
def bar(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield its update, which takes `advance` or `completed`."""
    if not getattr(sys.stderr, "isatty", bool)():
        yield lambda **_: None
        return
    from rich.progress import Progress

    shown = Progress(console=get_console(), transient=True, redirect_stdout=False)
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
def show_passes(verbose: bool) -> Iterator[None]:
    """Show a bar for each pass over rows not in memory or, if `verbose`, a line on stderr."""
    if progress.is_watched():  # a caller, such as a command, shows them already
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
