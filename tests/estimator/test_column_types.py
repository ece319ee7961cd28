"""Every storage of a column or a label gives the same answer, or a ValueError."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

rng = np.random.default_rng(3)
frame = pd.DataFrame(
    {"x": rng.normal(size=90), "flag": rng.random(90) < 0.5, "g": rng.choice(list("ab"), 90)}
)
y = (rng.logistic(size=90) < frame.x + frame.flag).to_numpy(dtype=int)


@pytest.mark.parametrize("columns", [["x", "flag"], ["x", "flag", "g"]])
@pytest.mark.parametrize(
    "storage", [pl.from_pandas, pa.table, lambda table: table.astype({"flag": "category"})]
)
def test_a_boolean_is_one_column_under_a_penalty(storage, columns):
    plain, X = frame[columns].astype({"flag": float}), storage(frame[columns])
    expected, model = (lk.LogisticRegression().fit(table, y) for table in (plain, X))
    assert list(model.terms_) == list(expected.terms_)
    assert_allclose(model.coef_, expected.coef_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(plain))
    assert_allclose(model.infer(X, y).coef[list(model.terms_)], expected.coef_[0], atol=1e-7)


def test_a_missing_boolean_is_named():
    X = pl.DataFrame({"x": frame.x.to_numpy(), "flag": [None, *frame.flag[1:]]})
    with pytest.raises(ValueError, match="flag"):
        lk.LogisticRegression().fit(X, y)


def test_a_fit_inferred_from_an_array_predicts_from_one():
    X, model = frame[["x", "flag"]].to_numpy(dtype=float), lk.LogisticRegression()
    fit = model.infer(X, y.astype(np.float16))
    assert_allclose(fit.predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-8)
    with pytest.raises(ValueError, match="shape"):
        fit.predict(X[:, :1])
    with pytest.raises(ValueError, match="by name"):
        model.infer(frame[["x", "flag"]], y).predict(X)


@pytest.mark.parametrize("method", ["fit", "infer"])
def test_a_response_of_proportions_is_refused(method):
    with pytest.raises(ValueError, match="trials"):
        getattr(lk.LogisticRegression(), method)(frame, np.arange(90) % 5 / 4)


@pytest.mark.parametrize("dtype", ["S1", object])
def test_labels_of_bytes_are_refused(dtype):
    with pytest.raises(ValueError, match="bytes"):
        lk.LogisticRegression().fit(frame, np.where(y, b"y", b"n").astype(dtype))
