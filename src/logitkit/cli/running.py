"""What surrounds every command: warnings and errors become sentences, and signals clean up."""

import functools
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from logitkit.cli.console import say
from logitkit.cli.options import in_flags
from logitkit.diagnoses import LogitkitWarning

_SIGNALS = [sign for sign in signal.Signals if sign.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_CLOSED_PIPE = 141


def guard(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it ends with a sentence and an exit status, not a traceback."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with _signals_as_exits(), _warnings_as_sentences():
                command(**arguments)
                sys.stdout.flush()
        except BrokenPipeError:
            _discard_output()
            sys.exit(_CLOSED_PIPE)
        except OSError as error:
            if error.filename is None:
                _discard_output()
            place = "" if error.filename is None else f"{error.filename}: "
            _fail(f"{place}{error.strerror or error}.")
        except MemoryError:
            _fail("There is not enough memory. Use fewer rows, columns or levels.")
        except ValueError as error:
            _fail(in_flags(error))

    return run


def _fail(message: str) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(1)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would meet the same error again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """Unwind on a signal, so that drafts and temporary copies are removed."""
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        sys.exit(128 + number)

    # A signal that is ignored, as under nohup, stays so.
    heeded = [sign for sign in _SIGNALS if signal.getsignal(sign) != signal.SIG_IGN]
    before = {sign: signal.signal(sign, stop) for sign in heeded}
    try:
        yield
    finally:
        for sign, handler in before.items():
            signal.signal(sign, handler)
        if received:
            # Compiled libraries pass an interruption on as an error of their own.
            sys.exit(128 + received[0])


@contextmanager
def _warnings_as_sentences() -> Iterator[None]:
    said: set[str] = set()

    def show_warning(message: Warning | str, *origin: object, **more: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"Warning: {in_flags(message)}")

    with warnings.catch_warnings(action="always", category=LogitkitWarning):
        warnings.showwarning = show_warning
        yield
