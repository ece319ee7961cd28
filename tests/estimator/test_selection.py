"""scikit-learn's feature selectors on a frame with text columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.pipeline import make_pipeline

import logitkit as lk

rng = np.random.default_rng(5)
frame = pd.DataFrame(
    {
        "junk": rng.choice(list("pqrs"), 600),
        "x": rng.normal(size=600),
        "city": rng.choice(list("abc"), 600),
        "noise": rng.normal(size=600),
    }
)
latent = 2 * frame.x + 3 * (frame.city == "b") + rng.logistic(size=600)
y = latent > 1


@pytest.mark.parametrize("y", [y, np.digitize(latent, [0, 2])], ids=["binary", "multinomial"])
@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(C=np.inf),
        lk.LogisticRegression(C=0.05, l1_ratio=1),
        lk.LogisticRegressionCV(Cs=2, cv=2),
    ],
    ids=["unpenalised", "lasso", "cv"],
)
def test_whole_columns_are_selected(model, y):
    selector = SelectFromModel(model, importance_getter="column_importances_")
    steps = make_pipeline(selector.set_output(transform="pandas"), lk.LogisticRegression())
    expected = lk.LogisticRegression().fit(frame[["x", "city"]], y)
    assert list(steps.fit(frame, y)[0].get_feature_names_out()) == ["x", "city"]
    assert_array_equal(steps.predict_proba(frame), expected.predict_proba(frame[["x", "city"]]))


def test_a_factors_importance_is_the_range_of_its_log_odds():
    rates = y.groupby(frame.city).mean()
    for levels in ("abc", "bca"):
        X = frame[["city"]].astype(pd.CategoricalDtype(list(levels)))
        found = lk.LogisticRegression(C=np.inf).fit(X, y).column_importances_
        assert_allclose(found, [np.ptp(np.log(rates / (1 - rates)))])


def test_on_numbers_the_importances_are_the_selectors_own():
    X, three = frame[["x", "noise"]], np.digitize(latent, [0, 2])
    selector = SelectFromModel(lk.LogisticRegression()).fit(X, three)
    assert_allclose(selector.estimator_.column_importances_.mean(), selector.threshold_)


@pytest.mark.parametrize("model", [lk.LogisticRegression(), lk.LogisticRegressionCV()])
def test_selecting_by_coefficients_is_refused_with_the_remedy(model):
    with pytest.raises(ValueError, match=r"'junk' has 4.*importance_getter='column_importances_'"):
        SelectFromModel(model).fit(frame, y)


def test_a_factor_with_one_coefficient_needs_no_remedy():
    X = frame[["noise", "x"]].assign(city=frame.city.replace("c", "a"))
    selector = SelectFromModel(lk.LogisticRegression(C=np.inf)).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["x", "city"]


def test_rfe_refuses_text_itself_and_works_on_indicators():
    with pytest.raises(ValueError, match="could not convert string to float"):
        RFE(lk.LogisticRegression()).fit(frame, y)
    X = pd.get_dummies(frame)
    ours, theirs = (
        RFE(kind(tol=1e-10), n_features_to_select=2).fit(X, y)
        for kind in (lk.LogisticRegression, linear_model.LogisticRegression)
    )
    assert list(ours.get_feature_names_out()) == ["x", "city_b"]
    assert_array_equal(ours.ranking_, theirs.ranking_)
