import sys

import pytest


@pytest.mark.parametrize("is_large", [False, True])
def test_a_terminal_is_told_of_compiling_once_the_compiler_is_loaded(
    run, loans, monkeypatch, is_large
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setitem(sys.modules, "numba", sys.modules.get("numba"))
    if not is_large:
        monkeypatch.delitem(sys.modules, "numba")
    shown = run("fit loans.csv --target bad").err
    assert "Fitting" in shown
    assert ("compiles" in shown) == is_large
