"""Rows with an unseen level, and rows whose score the fit cannot determine."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import logitkit as lk

rng = np.random.default_rng(0)
ROWS = 300
X = rng.normal(size=(ROWS, 2))
y = (X[:, 0] + rng.logistic(size=ROWS) > 0) * 1
FRAME = pd.DataFrame({"x": X[:, 0], "shop": rng.choice(["a", "b", "c"], ROWS)})
NEW = pd.DataFrame({"x": [0.5, 0.5, -1.0, 2.0], "shop": ["new", "a", "b", "other"]})


def by_hand(model):
    coded = np.column_stack([NEW.x, *(NEW.shop == level for level in "abc")])
    return coded @ model.coef_[0] + model.intercept_


@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(l1_ratio=1, fit_intercept=False),
        lk.LogisticRegressionCV(Cs=3, cv=2),
        lk.LogisticRegressionCV(Cs=3, cv=2, refit=False, scoring="accuracy"),
    ],
    ids=repr,
)
def test_a_penalised_fit_gives_a_new_level_no_effect(model):
    expected, lazy = by_hand(model.fit(FRAME, y)), dd.from_pandas(NEW, 2)
    with pytest.warns(lk.DataWarning, match="'shop'.*'new'.*in 2 rows"):
        assert_allclose(model.decision_function(NEW), expected)
    with pytest.warns(lk.DataWarning, match="In chunk . of X.*'shop'.*in 1 row"):
        assert_allclose(model.decision_function(lazy).compute(), expected)
    for table in (NEW, lazy)[: 1 if getattr(model, "scoring", None) else 2]:
        with pytest.warns(lk.DataWarning, match="'shop'.*in 2 rows"):
            assert model.score(table, 1 * (expected > 0)) == 1


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"bounds": (-5, 5)}], ids=str)
def test_an_unpenalised_fit_refuses_a_new_level(options):
    model = lk.LogisticRegression(C=np.inf, **options).fit(FRAME, y).set_params(C=1)
    with pytest.raises(ValueError, match=r"'shop'.*'new'.*finite C"):
        model.predict(NEW)
    with pytest.raises(ValueError, match="'shop'"):
        model.predict(dd.from_pandas(NEW, 1)).compute()


def test_cross_validation_scores_every_fold():
    frame = FRAME.assign(shop=["only here", *FRAME.shop[1:]])
    with pytest.warns(lk.DataWarning, match="only here"):
        scores = cross_val_score(lk.LogisticRegression(), frame, y, cv=3, error_score="raise")
    assert (scores > 0.55).all()


def test_a_pickle_that_does_not_record_its_penalty_goes_by_its_options():
    def released(C):
        model = lk.LogisticRegression(C=C, fit_intercept=False).fit(FRAME, y)
        del model._penalised, model._collinearities, model._column_labels
        return pickle.loads(pickle.dumps(model))

    with pytest.warns(lk.DataWarning, match="'shop'"):
        assert_allclose(released(1).decision_function(NEW), by_hand(released(1)))
    with pytest.raises(ValueError, match="'shop'"):
        released(np.inf).predict(NEW)


STORAGES = {
    "array": lambda values: values,
    "float32": lambda values: values.astype(np.float32),
    "sparse": sparse.csr_array,
    "dask": lambda values: da.from_array(values, (200, -1)),
}


@pytest.mark.parametrize("labels", [y, y + (X[:, 1] + rng.logistic(size=ROWS) > 0)], ids=["2", "3"])
@pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)
def test_a_row_that_breaks_a_collinearity_has_no_score(storage, labels):
    def columns(first, second, shift=0):
        return storage(np.column_stack([first, second, 3 - first + shift]))

    with pytest.warns(lk.AliasingWarning):
        model = lk.LogisticRegression(C=np.inf).fit(columns(*X.T), labels)
    model = pickle.loads(pickle.dumps(model))
    fresh, is_broken = 3 * rng.normal(size=(ROWS, 2)), np.isin(np.arange(ROWS), [3, 9])
    new = columns(*fresh.T, shift=0.01 * is_broken)
    smaller = lk.LogisticRegression(C=np.inf).fit(X, labels)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        expected = getattr(smaller, method)(fresh)
        expected[is_broken] = np.nan
        with pytest.warns(lk.DataWarning, match=r"2 rows of X.*\(x0, x2\)"):
            assert_allclose(np.asarray(getattr(model, method)(new)), expected, atol=1e-4)
    with pytest.raises(ValueError, match=r"2 rows of X.*no label"):
        np.asarray(model.predict(new))
    with pytest.raises(ValueError, match=r"2 rows of X.*no label"):
        model.score(new, labels)
    assert_array_equal(model.predict(columns(*fresh.T)), smaller.predict(fresh))


@pytest.mark.parametrize("order", [["x", "shop", "region"], ["region", "shop", "x"]], ids=str)
def test_the_order_of_nested_factors_changes_no_prediction(order):
    frame = FRAME.assign(region=np.where(FRAME.shop == "a", "north", "south"))
    new = pd.DataFrame({"x": 1.0, "shop": ["a", "a", "c", "c"], "region": ["north", "south"] * 2})
    with pytest.warns(lk.AliasingWarning):
        model = lk.LogisticRegression(C=np.inf).fit(frame[order], y)
    with pytest.warns(lk.DataWarning, match=r"2 rows.*region"):
        eta = model.decision_function(new[order])
    expected = lk.LogisticRegression(C=np.inf).fit(FRAME, y).decision_function(new[["x", "shop"]])
    assert_allclose(eta, expected * [1, np.nan, np.nan, 1], atol=1e-7)
    assert np.isfinite(model.set_params(C=1).fit(frame[order], y).predict_proba(new[order])).all()


@pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")
@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(C=np.inf, bounds=(-5, 5)),
        lk.LogisticRegression(C=np.inf, bounds=(0, np.inf)),
        lk.LogisticRegression(C=np.inf, firth=True),
        lk.LogisticRegressionCV(Cs=[np.inf], cv=2),
        lk.LogisticRegressionCV(Cs=[np.inf], cv=2, refit=False),
    ],
    ids=repr,
)
def test_every_unpenalised_fit_knows_its_collinearities(model):
    model.fit(np.column_stack([X[:, [0, 0]], np.zeros(ROWS)]), y)
    with pytest.warns(lk.DataWarning, match="2 rows of X"):
        eta = model.decision_function([[1, 1, 0], [1, 0, 0], [1, 1, 1]])
    assert_array_equal(np.isnan(eta), [False, True, True])


def test_bounds_that_fix_collinear_coefficients_determine_every_row():
    model = lk.LogisticRegression(C=np.inf, bounds=(0, 0.1)).fit(X[:, [0, 0]], y)
    assert_allclose(model.decision_function([[1, 0]]), model.intercept_ + 0.1)


def test_the_level_that_separates_is_named():
    frame = pd.DataFrame({"state": ["AK"] * 5 + ["CA"] * 50 + ["NY"] * 50})
    with pytest.warns(lk.SeparationWarning, match="'AK'"):
        lk.LogisticRegression(C=np.inf).fit(frame, [0] * 5 + [0, 1] * 50)
