import sys


def test_a_terminal_is_told_what_the_command_is_doing(run, loans, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Fitting" in run("fit loans.csv --target bad").err
