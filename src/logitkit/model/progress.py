"""Progress bars for long work, shown only on a terminal and only once it proves long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from multiprocessing import parent_process

from logitkit.partitions import progress
from logitkit.terminal import get_console

_QUIET_SECONDS = 1.0
# Work within a bar, such as a resample's cross-validation, gets none of its own.
_has_bar = ContextVar("has_bar", default=False)


@contextmanager
def bar(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield its update, which takes `advance` or `completed`."""
    if _has_bar.get() or not _may_draw():
        yield lambda **_: None
        return
    from rich.progress import Progress

    shown = Progress(console=get_console(), transient=True, redirect_stdout=False)
    task = shown.add_task(title, total=total)
    timer = threading.Timer(_QUIET_SECONDS, shown.start)
    timer.start()
    _has_bar.set(True)
    try:
        yield lambda **change: shown.update(task, **change)
    finally:
        _has_bar.set(False)
        timer.cancel()
        timer.join()
        if shown.live.is_started:
            shown.stop()


@contextmanager
def show_progress(verbose: bool = False) -> Iterator[None]:
    """Show a bar for a fit: for each pass over rows not in memory, or else for Newton's steps.

    If `verbose`, each pass gets a line on stderr instead.
    """
    # A caller, such as a command, may show the progress already.
    if progress.is_watched() or not (verbose or _may_draw()):
        yield
        return
    start, has_passes = time.monotonic(), False
    with ExitStack() as stack:
        # Quick fits in memory should not pay for a bar.
        update = cache(lambda: stack.enter_context(bar("", 1.0)))

        def show_pass(number: int, share: float) -> None:
            nonlocal has_passes
            has_passes = True
            if not verbose:
                update()(description=f"Pass {number}", completed=share)
            elif not share:
                print(f"Pass {number}", file=sys.stderr)

        def show_step(number: int, share: float) -> None:
            is_slow = time.monotonic() - start >= _QUIET_SECONDS / 2
            if is_slow and not (verbose or has_passes) and _may_draw():
                update()(description=f"Step {number}", completed=share)

        with progress.watch_passes(show_pass), progress.watch_steps(show_step):
            yield


def _may_draw() -> bool:
    """Whether stderr is a terminal and this is no worker, whose bar would overwrite others'."""
    is_main = threading.current_thread() is threading.main_thread() and parent_process() is None
    return is_main and bool(getattr(sys.stderr, "isatty", bool)())
