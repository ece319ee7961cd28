"""New levels under a penalty, one event in each matched set, and effects beside gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import logitkit as lk


@pytest.fixture
def rows():
    rng, size = np.random.default_rng(0), 600
    x, shop = rng.normal(size=size), rng.choice(list("abcd"), size)
    score = x + (shop == "b") + rng.logistic(size=size)
    columns = {"x": x, "shop": shop, "size": rng.integers(1, 30, size), "set": np.arange(size) // 4}
    return pd.DataFrame(columns).assign(y=1 * (score > 0), kind=np.digitize(score, [-1, 1]))


@pytest.mark.parametrize("memory", [None, "20kB"])
def test_a_new_level_has_no_effect_under_a_penalty(rows, memory):
    fit = lk.fit("y ~ x * shop + C(size // 10)", rows, C=0.5)
    new = rows.assign(shop="new", size=rows["size"].where(rows.index % 2 == 0, 99))
    with pytest.warns(lk.DataWarning, match="effect of zero.*'shop'.*600 rows.*300 rows"):
        found = fit.predict_proba(new, memory=memory)[1]
    band = [fit.coef.get(f"C(size // 10)[{size // 10}]", 0) for size in new["size"]]
    assert_allclose(found, special.expit(fit.coef["Intercept"] + fit.coef["x"] * new.x + band))
    with pytest.warns(lk.DataWarning, match="effect of zero"):
        assert fit.evaluate(new, memory=memory).n_skipped == 0


@pytest.mark.parametrize("response", ["y", "kind"])
def test_that_is_the_limit_of_a_level_with_no_weight(rows, response):
    weighted = rows.assign(w=np.where(rows.shop == "a", 1e-14, 1))
    faint = lk.fit(f"{response} ~ x * shop", weighted, weights="w", C=1)
    without = lk.fit(f"{response} ~ x * shop", rows[rows.shop != "a"], C=1)
    with pytest.warns(lk.DataWarning, match="effect of zero"):
        assert_allclose(without.predict_proba(rows), faint.predict_proba(rows), rtol=1e-6)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("0 + C(size)", {"firth": True}),
        ("C(size)", {"bounds": (-3, 3)}),
        ("C(size) + size", {"C": 1}),
        ("C(size) + log(size)", {"C": 1}),
    ],
)
def test_a_new_level_has_no_score_where_zero_would_be_a_guess(rows, right, options):
    fit = lk.fit(f"y ~ {right}", rows.assign(size=1 + rows["size"] % 3), **options)
    with pytest.warns(lk.DataWarning, match="No prediction for 1 row.*unseen level"):
        assert fit.predict(pd.DataFrame({"size": [1, 99]})).isna().tolist() == [False, True]


def test_a_gap_is_not_a_new_level(rows):
    fit = lk.fit("y ~ shop", rows, C=1)
    with pytest.warns(lk.DataWarning, match="'shop' is missing"):
        assert fit.predict(pd.DataFrame({"shop": ["a", None]})).isna().tolist() == [False, True]


@pytest.mark.parametrize("positive", [0, 1])
def test_each_set_has_one_predicted_event(rows, positive):
    fit = lk.fit("y ~ shop", rows, strata="set", positive=positive)
    likeliest = fit.predict_proba(rows)[positive].groupby(rows.set).idxmax()
    assert np.flatnonzero(fit.predict(rows) == positive).tolist() == likeliest.tolist()


@pytest.mark.parametrize("name", ["x", "flag", "shop"])
def test_an_effect_is_averaged_over_the_rows_where_it_was_observed(rows, name):
    rows["flag"] = 1.0 * (rows["size"] > 10)
    rows[name] = rows[name].mask(rows.index % 3 == 0)
    kept = lk.fit(f"y ~ {name}", rows, missing="indicator").marginal_effects()
    observed = lk.fit(f"y ~ {name}", rows.dropna()).marginal_effects()
    assert_allclose(kept.loc[observed.index], observed, rtol=1e-6)


def test_clustered_effects_and_predictions_use_t(rows):
    fit = lk.fit("y ~ x", rows.assign(site=rows.index % 6), cluster="site")
    effect, first = fit.marginal_effects().loc["x"], fit.predict_interval(rows).iloc[0]
    assert_allclose(
        effect[["lower", "upper"]], stats.t.interval(0.95, 5, effect.estimate, effect.se)
    )
    assert effect.p_value == pytest.approx(2 * stats.t.sf(effect.estimate / effect.se, 5))
    limits = special.expit(stats.t.interval(0.95, 5, first.link, first.link_se))
    assert_allclose(first[["lower", "upper"]], limits)


def test_what_rests_on_one_cluster_has_no_interval(rows):
    rows["site"] = np.where(rows.shop == "d", -1, rows.index % 40)
    with pytest.warns(lk.DataWarning, match="shop"):
        fit = lk.fit("y ~ x + shop", rows, cluster="site")
    assert fit.predict_interval(rows).lower.isna().equals(rows.shop == "d")
    assert fit.marginal_effects().se.isna()[["shop[T.b]", "shop[T.d]"]].tolist() == [False, True]


@pytest.mark.parametrize("options", [{"solver": "gd", "tol": 1e-4}, {"C": 1}, {"max_iter": 0}])
@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")
def test_parameters_are_not_counted_without_the_rank(rows, options):
    fit = lk.fit("y ~ x + I(2 * x)", rows, **options)
    for member in ("n_params", "aic", "bic"):
        with pytest.raises(lk.NotValid):
            getattr(fit, member)
    assert "AIC" not in fit.summary()
