"""Long fits show their progress on a terminal."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pandas as pd
import pytest
from sklearn.datasets import load_iris

import logitkit as lk
from logitkit.cli.console import working
from logitkit.model import progress

X, y = load_iris(return_X_y=True)
TABLE = pd.DataFrame({"x": X[:, 0], "y": y})


class Terminal(io.StringIO):
    def isatty(self):
        return True


def record(monkeypatch, stream=Terminal, quiet=0):
    """The updates that a fit's bar would get."""
    updates = []

    @contextmanager
    def bar(title, total):
        yield lambda **change: updates.append(change)

    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr(progress, "bar", bar)
    return updates


@pytest.mark.parametrize(
    "fit", [lambda: lk.LogisticRegression().fit(X, y), lambda: lk.fit("y ~ x", TABLE, C=1.0)]
)
def test_the_bar_follows_the_steps(monkeypatch, fit):
    updates = record(monkeypatch)
    fit()
    assert [own["description"] for own in updates[:3]] == ["Step 1", "Step 2", "Step 3"]
    assert 0 <= updates[0]["completed"] < 0.1 < 0.5 < updates[-1]["completed"] <= 1


@pytest.mark.parametrize(("stream", "quiet"), [(Terminal, 600), (io.StringIO, 0)])
def test_a_quick_fit_or_a_log_file_gets_no_bar(monkeypatch, stream, quiet):
    updates = record(monkeypatch, stream, quiet)
    lk.LogisticRegression().fit(X, y)
    assert not updates


def test_a_worker_draws_no_bar(monkeypatch):
    updates = record(monkeypatch)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lk.LogisticRegression().fit, X, y).result()
    assert not updates


@pytest.mark.parametrize(
    ("stream", "quiet", "is_shown"),
    [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)],
)
@pytest.mark.parametrize("spinner", [False, True])
def test_the_bar_needs_a_terminal_and_a_long_run(monkeypatch, stream, quiet, is_shown, spinner):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    with (
        working("Fitting") if spinner else nullcontext(),
        progress.bar("Cross-validating", 4) as update,
    ):
        update(advance=1)
        for _ in range(500 if is_shown else 5):
            if "25%" in screen.getvalue():
                break
            time.sleep(0.01)
    assert ("Cross-validating" in screen.getvalue()) == is_shown
    # One live display, so the cursor is hidden once and the two never overwrite each other.
    assert screen.getvalue().count("\x1b[?25l") == (is_shown or (spinner and stream is Terminal))
    assert sys.stderr is screen
