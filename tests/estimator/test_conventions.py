"""The estimators among scikit-learn's tools, threads and processes, on every kind of input."""

import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import logitkit as lk

BOTH = pytest.mark.parametrize(
    "model", [lk.LogisticRegression(), lk.LogisticRegressionCV(Cs=3, cv=3)], ids=["plain", "cv"]
)


def data(classes=2, rows=150, columns=4):
    random = np.random.default_rng(classes)
    X = random.normal(size=(rows, columns))
    eta = X[:, :3] @ random.normal(size=(3, classes)) + random.gumbel(size=(rows, classes))
    return X, eta.argmax(axis=1)


def assert_same_model(got, expected, tolerance=1e-6):
    assert_allclose(got.coef_, expected.coef_, atol=tolerance)
    assert_allclose(got.intercept_, expected.intercept_, atol=tolerance)


@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(l1_ratio=0.5),
        lk.LogisticRegressionCV(Cs=2, cv=2),
    ],
    ids=repr,
)
def test_check_estimator(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator_checks.check_estimator(model)


@BOTH
def test_column_names_are_checked(model):
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {1: 3.0}}],
    ids=str,
)
def test_agrees_with_scikit_learn(classes, options):
    X, y = data(classes)
    weight = np.arange(len(y)) % 3
    theirs = linear_model.LogisticRegression(C=0.3, solver="newton-cg", tol=1e-10, **options)
    theirs.fit(X, y, weight)
    ours = lk.LogisticRegression(C=0.3, **options).fit(X, y, weight)
    assert_same_model(ours, theirs)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-6)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def test_grid_search_in_processes_matches_one_process():
    X, y = data()
    pipeline = make_pipeline(StandardScaler(), lk.LogisticRegression())
    grid = {"logisticregression__C": [1e-3, 1.0], "logisticregression__l1_ratio": [0, 1]}
    one, two = (
        GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3, n_jobs=jobs).fit(X, y)
        for jobs in (1, 2)
    )
    assert two.best_params_["logisticregression__C"] == 1.0
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


def large_fit(_=None):
    # Large enough for the thread pool.
    return lk.LogisticRegression().fit(*data(rows=40_000, columns=40)).coef_


def test_user_threads_get_the_same_bits():
    expected = large_fit()
    with ThreadPoolExecutor(3) as threads:
        for coef in threads.map(large_fit, range(3)):
            assert_array_equal(coef, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert_array_equal(child.apply_async(large_fit).get(timeout=60), expected)


@BOTH
def test_a_pickle_predicts_and_holds_no_rows(model):
    X, y = data(rows=5000)
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 1, "a", "b"))
    for table in (X, frame):
        fitted = clone(model).fit(table, y, np.ones(len(y)))
        stored = pickle.dumps(fitted)
        assert len(stored) < len(y)
        assert_array_equal(pickle.loads(stored).predict_proba(table), fitted.predict_proba(table))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"C": np.inf}], ids=str)
def test_warm_start_changes_only_the_work(classes, options):
    X, y = data(classes)
    cold = lk.LogisticRegression(**options).fit(X + 5, y)
    warm = lk.LogisticRegression(warm_start=True, **options).fit(X[:, :2], y)
    assert_same_model(warm.fit(X[:99], y[:99]).fit(X + 5, y), cold, 1e-5)
    assert warm.fit(X + 5, y).n_iter_[0] < cold.n_iter_[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_an_offset_along_a_column_moves_only_its_coefficient(classes):
    X, y = data(classes)
    shift = np.array([2.0]) if classes == 2 else np.array([-1.0, 3.0, -2.0])
    offset = np.outer(X[:, 0], shift).squeeze()
    plain = lk.LogisticRegression(C=np.inf).fit(X, y)
    moved = lk.LogisticRegression(C=np.inf).fit(X, y, offset=offset)
    assert_allclose(moved.coef_[:, 0] + shift, plain.coef_[:, 0], atol=1e-6)
    assert_allclose(moved.predict_proba(X, offset=offset), plain.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="offset"):
        moved.predict(X)


def categorical():
    X, y = data()
    town = np.array(["c", "a", "b"])[np.digitize(X[:, 1], [-0.5, 0.5])]
    return pd.DataFrame({"age": X[:, 0], "town": town}), y


@BOTH
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda frame: frame.astype({"town": "category"}),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
    ids=["text", "category", "polars", "arrow"],
)
def test_categorical_columns_equal_their_indicators(model, convert):
    frame, y = categorical()
    coded = pd.get_dummies(frame).to_numpy(float)
    got, expected = clone(model).fit(convert(frame), y), clone(model).fit(coded, y)
    assert_same_model(got, expected)
    assert list(got.terms_) == ["age", "town[a]", "town[b]", "town[c]"]
    assert_allclose(got.predict_proba(convert(frame)), expected.predict_proba(coded), atol=1e-6)
    with pytest.warns(lk.DataWarning, match=r"town.*'z'.*150 rows"):
        new = got.predict_proba(convert(frame.assign(town="z")))
    assert_allclose(new, expected.predict_proba(coded * [1, 0, 0, 0]), atol=1e-6)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_numeric_tables_have_named_columns(convert):
    X, y = data()
    table = convert(pd.DataFrame(X, columns=list("abcd")))
    got = lk.LogisticRegression(penalty_factor={"b": 50}).fit(table, y)
    assert_same_model(got, lk.LogisticRegression(penalty_factor=[1, 50, 1, 1]).fit(X, y))
    assert list(got.terms_) == list("abcd")


def test_without_a_penalty_the_first_level_is_the_reference():
    model = lk.LogisticRegression(C=np.inf).fit(*categorical())
    assert list(model.terms_) == ["age", "town[T.b]", "town[T.c]"]


def untidy(X, kind, index):
    """Each entry stored as two halves, in reverse order."""
    tidy = sparse.csc_array(X) if "csc" in kind else sparse.csr_array(X)
    line = np.repeat(np.arange(len(tidy.indptr) - 1), np.diff(tidy.indptr))
    order = np.repeat(np.lexsort((-tidy.indices, line)), 2)
    values, indices = tidy.data[order] / 2, tidy.indices[order].astype(index)
    if "coo" in kind:
        matrix = getattr(sparse, kind)((values, (line[order], indices)), X.shape)
        matrix.coords = tuple(part.astype(index) for part in matrix.coords)
        return matrix, [matrix.data, *matrix.coords]
    matrix = getattr(sparse, kind)((values, indices, 2 * tidy.indptr), X.shape)
    matrix.indices, matrix.indptr = indices, matrix.indptr.astype(index)
    return matrix, [matrix.data, matrix.indices, matrix.indptr]


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_untidy_sparse_input_is_right_and_left_alone(layout, container, index):
    X, y = data()
    X[np.abs(X) < 0.7] = 0
    matrix, parts = untidy(X, f"{layout}_{container}", index)
    before = pickle.dumps(parts), matrix.nnz
    for model in (
        lk.LogisticRegression(standardize=True),
        lk.LogisticRegressionCV(Cs=3, l1_ratios=[1], cv=2, scoring="neg_brier_score"),
    ):
        got, expected = clone(model).fit(matrix, y), clone(model).fit(X, y)
        assert_same_model(got, expected)
        assert_allclose(got.predict_proba(matrix), expected.predict_proba(X), atol=1e-6)
    assert (pickle.dumps(parts), matrix.nnz) == before


@pytest.mark.parametrize("layout", ["lil", "dok", "bsr", "dia"])
def test_other_sparse_formats(layout):
    X, y = data(rows=60)
    got = lk.LogisticRegression().fit(sparse.coo_array(X).asformat(layout), y)
    assert_same_model(got, lk.LogisticRegression().fit(X, y))


@BOTH
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("order", "CF")
def test_read_only_arrays_of_any_layout(model, dtype, order):
    X, y = data()
    X, weight, offset = (X * 3).astype(dtype, order=order), 1.0 + y, X[:, 3].copy()
    expected = clone(model).fit(X.tolist(), y, weight, offset)
    for array in (X, y, weight, offset):
        array.flags.writeable = False
    assert_same_model(clone(model).fit(X, y, weight, offset), expected)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_infer_gives_the_inverse_information(storage):
    X, y = data()
    model = lk.LogisticRegression(C=np.inf)
    fit = model.infer(storage(X), y)
    assert not hasattr(model, "coef_")
    design, p = np.c_[np.ones(len(y)), X], model.fit(X, y).predict_proba(X)[:, 1]
    covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design)
    assert_allclose(fit.coef, np.r_[model.intercept_, model.coef_[0]], rtol=1e-6)
    assert_allclose(fit.se, np.sqrt(np.diag(covariance)), rtol=1e-6)


def test_infer_treats_class_weights_as_sampling_weights():
    X, y = data()
    model = lk.LogisticRegression(C=np.inf, class_weight={1: 4.0})
    design, weight = np.c_[np.ones(len(y)), X], 1 + 3 * y
    p = model.fit(X, y).predict_proba(X)[:, 1]
    influence = np.linalg.solve(
        design.T * (weight * p * (1 - p)) @ design, design.T * (weight * (y - p))
    )
    assert_allclose(model.infer(X, y).se, np.linalg.norm(influence, axis=1), rtol=1e-6)


@BOTH
def test_infer_keeps_the_penalty(model):
    frame, y = categorical()
    model = clone(model).fit(frame, y)
    fit = model.infer(frame, y)
    assert fit.method == "penalized"
    assert_allclose(fit.coef[list(model.terms_)], model.coef_[0], atol=1e-7)


def spoiled(array, place, value):
    array = np.array(array, dtype=object if value is None else float)
    array[place] = value
    return array


X, y = data()


@pytest.mark.parametrize("door", ["plain", "cv", "path"])
@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X": spoiled(X, (140, 2), np.nan)}, "x2.*NaN.*row 140"),
        ({}, {"X": sparse.csr_array(spoiled(X, (7, 1), np.inf))}, "x1.*infinity.*row 7"),
        ({}, {"X": pd.DataFrame(spoiled(X, (0, 1), np.nan), columns=list("abcd"))}, "'b'.*NaN"),
        ({}, {"X": X[:, 0]}, "2D"),
        ({}, {"y": y[1:]}, "lengths 150 and 149"),
        ({}, {"y": 0 * y}, "one class"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({}, {"y": spoiled(y, 3, np.nan)}, "y contains NaN"),
        ({}, {"y": spoiled(y.astype(str), 3, None)}, "y contains missing"),
        ({}, {"sample_weight": spoiled(y, 3, -1)}, "sample_weight.*negative"),
        ({"class_weight": {0: 0}}, {"sample_weight": 1 - y}, "every row a weight of zero"),
        ({}, {"offset": y[1:]}, "offset.*length"),
        ({"penalty_factor": [1, 1, -1, 1]}, {}, "penalty_factor.*negative"),
        ({"penalty_factor": [1, 1]}, {}, "penalty_factor.*length"),
        ({"penalty_factor": {"z": 1}}, {}, "penalty_factor.*'z'"),
        ({"bounds": (1, 0)}, {}, "bounds are impossible"),
        ({"bounds": ([0, 0], None)}, {}, "bounds.*length"),
        ({"class_weight": "even"}, {}, "class_weight"),
        ({"fit_intercept": "no"}, {}, "fit_intercept"),
        ({"max_iter": -1}, {}, "max_iter"),
    ],
)
def test_bad_input_is_named(door, options, arguments, message):
    fit = {
        "plain": lk.LogisticRegression(**options).fit,
        "cv": lk.LogisticRegressionCV(**options).fit,
        "path": lambda **given: lk.logistic_path(**given, **options),
    }[door]
    with pytest.raises(ValueError, match=message):
        fit(**{"X": X, "y": y} | arguments)


@BOTH
def test_a_failed_fit_keeps_the_last_model(model):
    model = clone(model).fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(spoiled(X[:, :2], (0, 0), np.nan), y + 1)
    assert_array_equal(model.predict_proba(X), expected)


def test_scikit_learns_filters_catch_our_convergence_warning():
    with pytest.warns(exceptions.ConvergenceWarning, match="max_iter") as caught:
        lk.LogisticRegression(max_iter=1).fit(X, y)
    assert caught[0].filename == __file__
