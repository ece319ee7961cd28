"""Tables small enough to work by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk


def two_by_two(a, b, c, d):
    return pd.DataFrame({"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "count": [a, b, c, d]})


def test_two_by_two_table():
    table = two_by_two(30, 10, 15, 45)
    fit = lk.fit("y ~ x", table, weights="count")
    woolf = np.sqrt(1 / 30 + 1 / 10 + 1 / 15 + 1 / 45)
    assert_allclose([fit.coef["x"], fit.se["x"]], [np.log(9), woolf])
    assert_allclose(fit.odds_ratios().loc["x"], 9 * np.exp(np.array([0, -1, 1]) * 1.959964 * woolf))
    g_test = stats.chi2_contingency([[30, 10], [15, 45]], False, "log-likelihood")
    assert_allclose(fit.lr_tests().loc["x"], [g_test.statistic, 1, g_test.pvalue])
    assert_allclose(fit.wald_tests().loc["x", "chisq"], (np.log(9) / woolf) ** 2)
    difference = [0.5, np.sqrt(0.75 * 0.25 / 40 + 0.25 * 0.75 / 60)]
    assert_allclose(fit.marginal_effects().loc["x", ["estimate", "se"]], difference)
    exposed = fit.contrast({"Intercept": 1, "x": 1})
    assert_allclose(exposed[["odds_ratio", "se"]], [3, np.sqrt(1 / 30 + 1 / 10)])
    assert (fit.nobs, fit.n_params) == (100, 2)
    assert_allclose(fit.bic - fit.aic, 2 * np.log(100) - 4)
    assert_allclose(fit.pseudo_r2["cox_snell"], 1 - np.exp(-g_test.statistic / 100))
    assert_allclose(fit.pseudo_r2["mcfadden"], g_test.statistic / fit.null_deviance)
    scores = fit.evaluate(table)
    assert_allclose([scores.accuracy, scores.brier], [0.75, 0.1875])
    assert_allclose(scores.auc, (30 / 45 + 45 / 55) / 2)


def test_firth_adds_a_half_to_each_cell():
    with pytest.warns(lk.SeparationWarning, match="x"):
        fit = lk.fit("y ~ x", two_by_two(7, 0, 4, 9), weights="count")
    assert (fit.method, fit.infinite) == ("firth", {"x": 1})
    assert_allclose(fit.coef["x"], np.log(7.5 * 9.5 / (0.5 * 4.5)))
    padded = lk.fit("y ~ x", two_by_two(7.5, 0.5, 4.5, 9.5), weights="count")
    assert_allclose(fit.confint().loc["x"], padded.confint(method="profile").loc["x"])
    assert_allclose(fit.confint().loc["Intercept"], fit.confint(method="wald").loc["Intercept"])
    assert_allclose(fit.p_value["x"], padded.lr_tests().loc["x", "p_value"])
    assert_allclose(fit.lr_tests(), padded.lr_tests())


def test_saturated_multinomial_table():
    counts = np.array([[12, 5, 9], [4, 16, 7]])
    table = pd.DataFrame({"x": np.repeat([0, 1], 3), "y": list("abc") * 2, "n": counts.ravel()})
    fit = lk.fit("y ~ x", table, weights="n")
    log_odds = np.log(counts[:, 1:] / counts[:, :1])
    assert_allclose(fit.coef, [log_odds[0], log_odds[1] - log_odds[0]])
    assert_allclose(fit.se.loc["x"], np.sqrt((1 / counts[:, 1:] + 1 / counts[:, :1]).sum(axis=0)))
    g_test = stats.chi2_contingency(counts, False, "log-likelihood")
    assert_allclose(fit.lr_tests().loc["x"], [g_test.statistic, 2, g_test.pvalue])
    shares = counts / counts.sum(axis=1, keepdims=True)
    variances = shares * (1 - shares) / counts.sum(axis=1, keepdims=True)
    assert_allclose(fit.marginal_effects()["estimate"], shares[1] - shares[0])
    assert_allclose(fit.marginal_effects()["se"], np.sqrt(variances.sum(axis=0)))
    intervals = fit.predict_interval(pd.DataFrame({"x": [0, 1]}))
    assert_allclose(intervals["link_se"], np.sqrt(variances) / (shares * (1 - shares)))
    assert_allclose(lk.fit("y ~ x", table, weights="n", cov="HC0").cov, fit.cov)


def test_separated_without_firth_keeps_what_is_finite():
    table = two_by_two(7, 0, 4, 9)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ x", table, weights="count", firth=False)
    assert_allclose(fit.coef, [np.log(4 / 9), np.inf])
    assert_allclose(fit.se, [np.sqrt(1 / 4 + 1 / 9), np.nan])
    assert np.isnan(fit.p_value["x"])
    assert np.isnan(fit.wald_tests().loc["x", "p_value"])
    unexposed = lk.fit("y ~ 1", table[2:], weights="count")
    assert_allclose(fit.loglik, unexposed.loglik)
    assert_allclose(fit.confint(method="profile")[:1], unexposed.confint(method="profile"))
    assert_allclose(fit.lr_tests().loc["x", "chisq"], fit.null_deviance - fit.deviance)
    intervals = fit.predict_interval(table)
    assert_allclose(intervals["prob"], [1, 1, 4 / 13, 4 / 13])
    assert_allclose(intervals["link_se"], np.repeat([np.nan, fit.se["Intercept"]], 2))


def test_null_model_without_an_intercept_is_a_coin(frame):
    assert_allclose(lk.fit("y ~ x - 1", frame).null_deviance, 2 * len(frame) * np.log(2))
