"""Temporary changes to settings that belong to the whole process."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class Override:
    """A reference-counted context: the first thread to come enters it, and the last to go exits.

    If each thread saved and restored the setting, one could save another's temporary value, and
    restore that for good. Make these at module level only, as they are never freed.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """After a fork, the threads that would have undone the change are gone."""
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._undo.close()

    @contextmanager
    def hold(self) -> Iterator[None]:
        # Unlike a count, a token can be given up whether or not Ctrl-C came before it was added.
        token = object()
        try:
            with self._lock:
                if not self._holders:
                    self._undo.enter_context(self._change())
                self._holders.add(token)
            yield
        finally:
            with self._lock:
                self._holders.discard(token)
                if not self._holders:
                    self._undo.close()
