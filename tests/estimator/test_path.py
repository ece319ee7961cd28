import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import logitkit as lk


def data(classes=2, rows=200, columns=5):
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, columns))
    eta = X[:, :3] @ random.normal(size=(3, classes)) + random.gumbel(size=(rows, classes))
    return X, eta.argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1.0, "class_weight": "balanced"},
        {"l1_ratio": 0.0, "fit_intercept": False},
        {"l1_ratio": 0.5, "standardize": True, "penalty_factor": [0, 1, 2, 1, 1]},
        {"l1_ratio": 0.0, "bounds": (0, None)},
    ],
    ids=str,
)
def test_each_step_is_the_single_fit(classes, storage, options):
    X, y = data(classes)
    Cs = [0.5, np.inf, 0.01, 0.5, 0.06]
    rows = {"sample_weight": np.arange(200) % 3, "offset": X[::-1, 0 if classes == 2 else slice(3)]}
    path = lk.logistic_path(storage(X), y, Cs=Cs, **rows, **options)
    assert path.Cs.tolist() == Cs
    for C, coef, intercept in zip(*path, strict=True):
        single = lk.LogisticRegression(C=C, **options).fit(X, y, **rows)
        assert_allclose(coef, single.coef_, atol=1e-6, strict=True)
        assert_allclose(intercept, single.intercept_, atol=1e-6, strict=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.3, "standardize": True},
        {"fit_intercept": False},
        {"penalty_factor": [0, 0, 3, 1, 1]},
        {"bounds": (None, 0)},
        {"bounds": ([0.5, -9, -9, -9, -9], None)},
        {"sample_weight": np.arange(200) % 4, "class_weight": {0: 5}},
    ],
)
def test_a_lasso_grid_starts_at_the_first_entry(classes, storage, options):
    X, y = data(classes)
    options = options | {"offset": X[::-1, 0 if classes == 2 else slice(3)]}
    X = storage(X + 1)
    first = lk.logistic_path(X, y, Cs=1, **options).Cs[0]
    coefs = lk.logistic_path(X, y, Cs=first * np.array([0.1, 1, 1.001]), **options).coefs
    assert_array_equal(coefs[0] != 0, coefs[1] != 0)
    assert_allclose(coefs[0], coefs[1], atol=1e-6)
    is_penalised = np.array(options.get("penalty_factor", np.ones(5))) > 0
    assert np.abs(coefs[2] - coefs[1])[:, is_penalised].max() > 1e-6


@pytest.mark.parametrize(("columns", "span"), [(5, 1e4), (300, 1e2)])
def test_the_span_of_a_lasso_grid(columns, span):
    path = lk.logistic_path(*data(rows=80, columns=columns), Cs=7)
    assert_allclose(path.Cs / path.Cs[0], span ** np.linspace(0, 1, 7))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("scales", [1e-6, 1e6, [1e7, 1e-5, 1, 1e3, 1]], ids=str)
def test_a_grid_covers_raw_columns(l1_ratio, scales):
    X, y = data()
    coefs = lk.logistic_path(X * scales, y, Cs=12, l1_ratio=l1_ratio).coefs * scales
    free = lk.LogisticRegression(C=np.inf).fit(X, y).coef_
    assert np.abs(coefs[0]).max() < 0.1 * np.abs(free).max()
    assert_allclose(coefs[-1], free, atol=0.03 * np.abs(free).max())


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_constant_columns_do_not_disturb_the_grid(l1_ratio):
    X, y = data()
    padded = sparse.csr_array(np.c_[X, np.zeros(200), np.full(200, 0.1)])
    Cs = [lk.logistic_path(matrix, y, Cs=3, l1_ratio=l1_ratio).Cs for matrix in (X, padded)]
    assert_allclose(*Cs)
    path = lk.logistic_path(np.ones((200, 2)), y, Cs=3, l1_ratio=l1_ratio)
    assert_allclose(path.intercepts, np.log(y.mean() / (1 - y.mean())))


def test_a_frame_names_its_terms():
    X, y = data()
    frame = pd.DataFrame({"age": X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b")})
    path = pickle.loads(pickle.dumps(lk.logistic_path(frame, y, Cs=3, l1_ratio=0.5)))
    assert list(path.terms) == ["age", "town[a]", "town[b]"]
    single = lk.LogisticRegression(C=path.Cs[1], l1_ratio=0.5).fit(frame, y)
    assert_allclose(path.coefs[1], single.coef_, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warning_comes_once(l1_ratio):
    X, y = data()
    X[:, 4] = y * (X[:, 4] > 1)
    with pytest.warns(lk.SeparationWarning, match="x4") as caught:
        lk.logistic_path(X, y, Cs=6, l1_ratio=l1_ratio, penalty_factor={"x4": 0})
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("Cs", [0, -3, 1.5, True, [], [1, 0], [np.nan], [[1.0]], "many", None])
def test_bad_Cs(Cs):
    with pytest.raises(ValueError, match="Cs must"):
        lk.logistic_path(*data(), Cs=Cs)
