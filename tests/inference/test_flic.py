"""Automatic Firth fits refit their intercepts, so that probabilities keep the observed rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")


@pytest.fixture
def rare():
    """Level d has no events."""
    i = np.arange(120)
    rows = pd.DataFrame({"x": np.sin(i * 1.7), "g": np.resize(list("abcd"), 120), "w": 1 + i % 3})
    noise = np.cos(i * i * 0.37)
    y = (noise < rows.x / 2 - 0.8) & (rows.g != "d")
    return rows.assign(y=1 * y, kind=np.where(y, "rare", np.where(noise > 0.3, "high", "low")))


def test_estimates_are_those_of_logistf_flic(rare):
    fit, textbook = lk.fit("y ~ x + g", rare), lk.fit("y ~ x + g", rare, firth=True)
    in_r = [-2.178994489448, 1.533185299636, 0.369337985070, 0.366502864274, -2.556280173525]
    assert_allclose(fit.coef, in_r, rtol=1e-7)
    assert_allclose(fit.se[1:], textbook.se[1:])
    assert_allclose(fit.confint()[1:], textbook.confint()[1:])
    assert fit.penalized_loglik == pytest.approx(textbook.penalized_loglik)
    p = fit.predict_proba(rare)[1]
    assert fit.loglik == pytest.approx(stats.bernoulli.logpmf(rare.y, p).sum())
    assert textbook.predict_proba(rare)[1].mean() > 1.05 * rare.y.mean()
    assert "refitted" in fit.summary().replace("\n", " ")
    assert "refitted" not in textbook.summary()


def test_the_intercept_has_the_delta_methods_error_and_walds_limits(rare):
    fit = lk.fit("y ~ x + g", rare)
    p = fit.predict_proba(rare)[1].to_numpy()
    weight = p * (1 - p)
    columns = pd.get_dummies(rare[["x", "g"]], drop_first=True, dtype=float).to_numpy()
    means = weight @ columns / weight.sum()
    se = np.sqrt(1 / weight.sum() + means @ fit.cov.to_numpy()[1:, 1:] @ means)
    estimate = fit.coef["Intercept"]
    assert fit.se["Intercept"] == pytest.approx(se)
    assert_allclose(fit.confint().loc["Intercept"], stats.norm.interval(0.95, estimate, se))
    assert fit.p_value["Intercept"] == pytest.approx(2 * stats.norm.sf(abs(estimate / se)))


@pytest.mark.parametrize("memory", [None, "10kB"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"weights": "w"}),
        ("y ~ g", {"offset": "x"}),
        ("y ~ x + g", {"trials": "w"}),
        ("y ~ I(x + 1e9) + g + I(2 * x)", {}),
        ("kind ~ x + g", {}),
        ("kind ~ 0 + g + x", {"weights": "w"}),
    ],
)
@pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")
def test_each_class_keeps_its_observed_count(rare, formula, options, memory):
    fit = lk.fit(formula, rare, memory=memory, **options)
    repeats = rare.w if options.keys() & {"weights", "trials"} else np.ones(len(rare))
    last = fit.classes[-1]
    observed = (rare[formula.split()[0]] == last) * (1 if "trials" in options else repeats)
    assert fit.method == "firth"
    assert fit.predict_proba(rare)[last] @ repeats == pytest.approx(observed.sum())


def test_the_spelling_of_the_intercept_does_not_matter(rare):
    usual, by_level = (lk.fit(f, rare) for f in ("y ~ g + x", "y ~ 0 + g + x"))
    assert_allclose(usual.predict_interval(rare), by_level.predict_interval(rare), rtol=1e-6)


def test_a_model_without_a_constant_is_firths(rare):
    formula = "y ~ 0 + x + I(g == 'd')"
    assert_allclose(lk.fit(formula, rare).coef, lk.fit(formula, rare, firth=True).coef)


def test_a_saved_fit_knows_its_rows_again(rare, tmp_path):
    fit = lk.fit("y ~ x + g", rare)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert_allclose(loaded.confint(0.9, data=rare), fit.confint(0.9))
