"""The members of `Fit` from which plots, the report and the commands take their numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import logitkit as lk
from logitkit.terminal import escape_controls, measure_width

rng = np.random.default_rng(3)
ROWS = pd.DataFrame({"x": rng.normal(size=120), "z": rng.integers(0, 2, 120)})
LATENT = 2 * ROWS.x + rng.logistic(size=120)
ROWS["y"], ROWS["k"] = (LATENT > 0).astype(int), np.digitize(LATENT, [-1, 1])


def test_the_coefficient_table_has_the_fits_own_numbers():
    fit = lk.fit("k ~ x + z", ROWS)
    table = fit.coef_table()
    assert table["kind"].tolist() == ["intercept", "term", "term"] * 2
    assert_allclose(table[["lower", "upper"]], fit.confint())
    assert_allclose(table.filter(like="odds_ratio"), fit.odds_ratios())
    assert_allclose(table.loc[2, "p_value"], fit.p_value[2])


def test_thresholds_have_no_odds_ratio_and_a_penalised_table_no_errors():
    fit = lk.fit("k ~ x", ROWS, order=[0, 1, 2])
    rows = fit.coef_table().query("kind == 'threshold'")
    assert_allclose(rows[["coef", "se"]].T, [fit.thresholds, fit.thresholds_se])
    assert rows[["odds_ratio", "p_value", "lower"]].isna().all(axis=None)
    assert "se" not in lk.fit("y ~ x", ROWS, C=1.0).coef_table()


def test_partial_dependence_takes_a_name_or_picks_the_strongest():
    fit = lk.fit("y ~ z + x", ROWS)
    assert list(fit.partial_dependence(most=1)) == ["x"]
    means = [fit.predict_proba(ROWS.assign(z=z))[1].mean() for z in (0, 1)]
    assert_allclose(fit.partial_dependence("z")["z"].probability, [means])
    with pytest.raises(ValueError, match="most must be"):
        fit.partial_dependence(most=-1)


def test_performance_agrees_with_scikit_learn_and_knows_the_training_rows():
    fit, test = lk.fit("k ~ x", ROWS[:80]), ROWS[80:]
    with fit.performance(test) as found:
        assert not found.in_sample
        assert_allclose(found.confusion.matrix, metrics.confusion_matrix(test.k, fit.predict(test)))
        assert found.evaluate().accuracy == metrics.accuracy_score(test.k, fit.predict(test))
    with fit.performance(ROWS[79::-1]) as found:
        assert found.in_sample


def test_escapes_and_widths():
    text = "a\x1b\u202e\n\u200c\u00a0北"
    assert escape_controls(text) == "a\\x1b\\u202e\\n\\u200c\u00a0北"
    assert escape_controls(text, only_active=True) == "a\\x1b\\u202e\n\u200c\u00a0北"
    assert measure_width("北e\u0301") == 3
