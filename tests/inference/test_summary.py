import unicodedata

import numpy as np
import pytest

import logitkit as lk
from logitkit.formula.parser import formula_from_columns
from logitkit.inference import intervals


def width(line):
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line)


def row(summary, term):
    return next(line for line in summary.splitlines() if line.startswith(term + " ")).split()[1:]


def test_states_the_facts_and_the_numbers(frame):
    frame.loc[:2, "x"] = np.nan
    with pytest.warns(lk.DataWarning, match="Dropped 3 of"):
        fit = lk.fit("y ~ x + g", frame, positive=0, cluster="site")
    summary = fit.summary()
    for fact in ("event 0", "157 used", "3 dropped", "x: 3", "g = a", "25 clusters"):
        assert fact in summary
    coef, se, _, *ratios = map(float, row(summary, "x"))
    expected = [fit.coef["x"], fit.se["x"], *fit.odds_ratios().loc["x"]]
    np.testing.assert_allclose([coef, se, *ratios], expected, rtol=5e-4)


def test_odds_ratios_per_any_change(frame):
    ratios = lk.fit("y ~ x + z", frame).odds_ratios(per={"x": 10, "z": -2})
    rescaled = lk.fit("y ~ I(x / 10) + I(z / -2)", frame).odds_ratios()
    np.testing.assert_allclose(ratios, rescaled)


@pytest.mark.parametrize("response", ["y", "k"])
def test_any_names_fit_and_stay_text(frame, response):
    names = {"x": "long " * 40, "z": "年" * 70, "g": "<script>$a$\x1b[2J\n\u202e"}
    frame = frame.assign(x=frame["x"] * 1e-140, k=frame["k"] + "<b>\x07").rename(columns=names)
    formula = formula_from_columns(response, list(names.values()))
    summary = lk.fit(formula, frame, firth=True).summary()
    assert max(map(width, summary.splitlines())) <= 80
    assert all(line.isprintable() for line in summary.splitlines())
    page = summary._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(raw in page for raw in ("<script", "<b>", "$a$", "\x1b"))


def test_a_diagnosis_comes_first_and_profiled_numbers_are_marked(frame, monkeypatch):
    frame["rare"] = 1 * ((frame["y"] == 0) & (frame.index < 9))
    monkeypatch.setattr(intervals, "_WORK_ON_EVERY_TERM", 0)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ x + rare", frame)
    assert not fit.model.result.profile_p_values
    summary = fit.summary()
    assert summary.startswith("The data are separated")
    assert [cell.endswith("*") for cell in row(summary, "rare")] == [0, 0, 1, 0, 1, 1]
    assert not any(cell.endswith("*") for cell in row(summary, "x"))
    assert list(fit.model.result.profile_p_values) == [2]


def test_a_penalised_fit_shows_no_p_values(frame):
    summary = lk.fit("y ~ x", frame, C=0.5).summary()
    assert len(row(summary, "x")) == 2
    assert "C=0.5" in summary
    assert "AIC" not in summary
