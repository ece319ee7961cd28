"""Odds ratios for a chosen change: given only where one ratio describes it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk


@pytest.mark.parametrize(
    ("terms", "label"),
    [
        ("x + I(x ** 2)", "x"),
        ("x + I(x ** 2)", "I(x ** 2)"),
        ("x * z", "x"),
        ("x * g", "x"),
        ("x * g", "x:g[T.b]"),
        ("x + I(x > 0)", "x"),
        ("x + I(x * z)", "x"),
        ("bs(x, df=4)", "x"),
        ("poly(x, 2)", "poly(x, 2)[1]"),
    ],
)
def test_a_variable_in_several_columns_is_refused(frame, terms, label):
    fit = lk.fit(f"y ~ {terms} + o", frame)
    with pytest.raises(ValueError, match=r"one odds ratio for 'x'.*reference="):
        fit.odds_ratios(per={label: 10})
    assert_allclose(fit.odds_ratios(per={"o": 3}).odds_ratio["o"], np.exp(3 * fit.coef["o"]))


@pytest.mark.parametrize(
    ("terms", "label"), [("log(n)", "log(n)"), ("scale(n)", "scale(n)"), ("g + g:n", "g[a]:n")]
)
def test_a_transformed_variable_is_changed_by_its_column(frame, terms, label):
    fit = lk.fit(f"y ~ {terms}", frame)
    with pytest.raises(ValueError, match="'n' has no coefficient of its own") as refusal:
        fit.odds_ratios(per={"n": 2})
    assert f"{{{label!r}: 1}}" in str(refusal.value)
    assert_allclose(fit.odds_ratios(per={label: 2}).odds_ratio[label], np.exp(2 * fit.coef[label]))


def test_the_flag_for_gaps_is_no_second_term(frame):
    fit = lk.fit("y ~ x", frame.assign(x=frame.x.mask(frame.index % 4 == 0)), missing="indicator")
    p = fit.predict_proba(frame[:2].assign(x=[1.0, 3.0]))
    odds = (p[1] / p[0]).to_numpy()
    assert_allclose(fit.odds_ratios(per={"x": 2}).odds_ratio["x"], odds[1] / odds[0])


def test_the_remedy_for_a_conditional_fit_gives_the_ratio(frame):
    fit = lk.fit("y ~ x + I(x ** 2)", frame, strata="site")
    with pytest.raises(ValueError, match=r"odds_ratios\(of='x'"):
        fit.odds_ratios(per={"x": 2})
    p = fit.predict_proba(frame[:2].assign(x=[1.0, 3.0], site=0))[1]
    assert_allclose(p[1] / p[0], fit.odds_ratios(of="x", at=3, reference=1).odds_ratio)
