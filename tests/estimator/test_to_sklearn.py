"""`to_sklearn` gives scikit-learn's own classes, whose code finds the same probabilities."""

import io
import pickle
from decimal import Decimal
from pathlib import Path

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from store_support import table

import logitkit as lk

ROWS = 240
rng = np.random.default_rng(19)
frame = pd.DataFrame(
    {
        "city": rng.choice(["Oslo", "Bern", "Åre"], ROWS),
        "x": rng.normal(size=ROWS),
        "grade": pd.Categorical(rng.choice([30, 4, 100], ROWS), [30, 100, 7, 4]),
        "flag": rng.random(ROWS) < 0.4,
        "visits": rng.poisson(3, ROWS),
    }
)
numbers = frame[["x", "flag", "visits"]]
matrix = numbers.to_numpy(dtype=float)
latent = frame.x + (frame.city == "Oslo") - (frame.grade == 4) + rng.logistic(size=ROWS)
binary = np.where(latent > 0, "yes", "no")
three = np.digitize(latent, [-1, 1]) * 5


class WithoutLogitkit(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] in ("sklearn", "numpy", "builtins"), (module, name)
        return super().find_class(module, name)


def assert_same(model, X, atol=1e-13):
    copy = WithoutLogitkit(io.BytesIO(pickle.dumps(model.to_sklearn()))).load()
    assert_allclose(copy.predict_proba(X), model.predict_proba(X), rtol=0, atol=atol)
    assert_array_equal(copy.predict(X), model.predict(X))
    assert_array_equal(copy.classes_, model.classes_)
    return copy


@pytest.mark.parametrize("y", [binary, three], ids=["binary", "multinomial"])
@pytest.mark.parametrize("X", [matrix, frame], ids=["array", "frame"])
@pytest.mark.parametrize(
    "model",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(C=np.inf),
        lk.LogisticRegression(C=np.inf, fit_intercept=False),
        lk.LogisticRegression(C=0.1, l1_ratio=1, standardize=True, class_weight="balanced"),
        lk.LogisticRegression(bounds=(0, None)),
        lk.LogisticRegressionCV(Cs=3, cv=2, l1_ratios=[0, 0.5]),
        lk.LogisticRegressionCV(Cs=3, cv=2, refit=False),
    ],
    ids=["ridge", "unpenalised", "no intercept", "lasso", "bounds", "cv", "cv without refit"],
)
def test_every_kind_of_fit(model, X, y):
    assert_same(clone(model).fit(X, y), X)


@pytest.mark.parametrize(
    "X",
    [matrix.astype(np.float32), sparse.csr_array(matrix), numbers, numbers.astype({"x": object})],
    ids=["float32", "sparse", "frame", "objects"],
)
def test_numbers_need_no_pipeline(X):
    copy = assert_same(lk.LogisticRegression().fit(X, binary).sparsify(), X)
    assert type(copy) is linear_model.LogisticRegression


TEXT = frame.drop(columns="grade")
STORAGES = {
    "polars": pl.from_pandas(TEXT),
    "polars enum": pl.from_pandas(TEXT).cast({"city": pl.Enum(["Oslo", "Åre", "Bern"])}),
    "nullable": frame.convert_dtypes(),
    "arrow types": pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "boolean categories": frame.astype({"flag": "category"}),
    "objects": frame.astype({"city": object, "flag": object, "x": object}),
    "fractions as levels": frame.assign(grade=frame.grade.cat.rename_categories(lambda n: n / 8)),
    "long levels": frame.assign(grade=(frame.grade.astype("u8") + 2**63).astype("category")),
    "numbered columns": frame.set_axis([3, 0, 4, 1, 2], axis=1),
    "only text": frame[["city"]],
    "one level": frame.assign(city="Oslo"),
    "sparse indicators": frame.assign(city=[f"c{row % 20}" for row in range(ROWS)]),
    "odd names": frame.set_axis(["a b", "a:b", "`c`", "y", "a b_Oslo"], axis=1),
}


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("storage", STORAGES)
def test_every_kind_of_table(storage, C):
    X = STORAGES[storage]
    copy = assert_same(lk.LogisticRegression(C=C).fit(X, binary), X)
    assert copy[:-1].transform(X).dtype == np.float64


def test_the_coefficients_follow_the_encoders_names():
    model = lk.LogisticRegression(C=np.inf).fit(frame, binary)
    copy, ours = model.to_sklearn(), dict(zip(model.terms_, model.coef_[0], strict=True))
    theirs = dict(zip(copy[:-1].get_feature_names_out(), copy[-1].coef_[0], strict=True))
    assert theirs["numbers__visits"] == ours["visits"]
    assert theirs["levels__grade_4"] == ours["grade[T.4]"]
    assert theirs["levels__grade_30"] == 0
    assert_array_equal(copy.predict_proba(frame.iloc[:, ::-1]), copy.predict_proba(frame))


def test_fits_on_dask_and_on_a_device():
    assert_same(lk.LogisticRegression().fit(da.from_array(matrix, (100, -1)), three), matrix)
    assert_same(lk.LogisticRegression().fit(dd.from_pandas(frame, npartitions=2), binary), frame)
    on_device = array_api_strict.asarray(matrix, device=array_api_strict.Device("device1"))
    assert_same(lk.LogisticRegression().fit(on_device, three), matrix)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_first_pickles():
    stored = pickle.loads((Path(__file__).parents[1] / "model" / "first.pickle").read_bytes())
    estimators = [pair for pair in stored.values() if not isinstance(pair[0], lk.Fit)]
    assert estimators
    for model, expected in estimators:
        rows = table(5)[model.feature_names_in_]
        assert_allclose(model.to_sklearn().predict_proba(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("y", [binary, three], ids=["binary", "multinomial"])
def test_a_class_without_weight(y):
    with pytest.warns(lk.DataWarning):
        model = lk.LogisticRegression().fit(frame, y, sample_weight=y != y[0])
    assert_same(model, frame)


def test_separated_data():
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogisticRegression(C=np.inf).fit(frame, frame.x > 0)
    assert_same(model, frame, atol=1e-11)


def test_a_column_far_from_zero():
    X = frame.assign(x=frame.x + 1.7e9)
    # The log odds are a difference of numbers near 1e9, whose last bit is 2e-7.
    assert_same(lk.LogisticRegression().fit(X, binary), X, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_even_odds_predict_the_event(fit_intercept):
    model = lk.LogisticRegression(C=1e-4, l1_ratio=1, fit_intercept=fit_intercept)
    copy = assert_same(model.fit(matrix, np.arange(ROWS) % 2), matrix, atol=0)
    assert (copy.predict_proba(matrix) == 0.5).all()
    assert copy.predict(matrix).all()


def test_new_levels_have_no_effect_under_a_penalty():
    model, new = lk.LogisticRegression().fit(frame, binary), frame.assign(city="Rome", grade=7)
    with pytest.warns(lk.DataWarning):
        expected = model.predict_proba(new)
    with pytest.warns(UserWarning, match="unknown categories"):
        assert_allclose(model.to_sklearn().predict_proba(new), expected)
    assert_allclose(model.to_sklearn(handle_unknown="ignore").predict_proba(new), expected)
    with pytest.raises(ValueError, match="Rome"):
        model.to_sklearn(handle_unknown="error").predict(new)
    with pytest.raises(ValueError, match="handle_unknown must be"):
        model.to_sklearn(handle_unknown="zero")


def test_new_levels_are_refused_without_a_penalty():
    model = lk.LogisticRegression(C=np.inf).fit(frame, binary)
    with pytest.raises(ValueError, match="Rome"):
        model.to_sklearn().predict(frame.assign(city="Rome"))
    with pytest.raises(ValueError, match="needs a penalised fit"):
        model.to_sklearn(handle_unknown="ignore")


@pytest.mark.parametrize("value", [None, " ", "OSLO"])
def test_a_gap_or_another_spelling_is_a_new_level_and_never_silent(value):
    copy = lk.LogisticRegression().fit(frame, binary).to_sklearn()
    with pytest.warns(UserWarning, match="unknown categories"):
        found = copy.predict_proba(frame.assign(city=frame.city.mask(frame.index < 9, value)))
    with pytest.warns(UserWarning, match="unknown categories"):
        assert_array_equal(found[:9], copy.predict_proba(frame.assign(city="Rome"))[:9])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_number_that_is_not_finite_is_refused(value):
    copy = lk.LogisticRegression().fit(frame, binary).to_sklearn()
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        copy.predict(frame.assign(x=value))


@pytest.mark.parametrize("X", [numbers, frame], ids=["numbers", "frame"])
def test_aliased_columns_bring_a_warning(X):
    X = X.assign(twice=2 * X.x)
    with pytest.warns(lk.AliasingWarning):
        model = lk.LogisticRegression(C=np.inf).fit(X, binary)
    with pytest.warns(lk.AliasingWarning, match="twice.*arbitrary score"):
        assert_same(model, X)


def test_an_offset_is_refused_and_the_remedy_gives_the_same_model():
    offset = np.log1p(frame.visits)
    model = lk.LogisticRegression().fit(frame, binary, offset=offset)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.to_sklearn()
    X, fixed = frame.assign(offset=offset), {"offset": 1}
    copy = lk.LogisticRegression(bounds=(fixed, fixed)).fit(X, binary).to_sklearn()
    assert_allclose(copy.predict_proba(X), model.predict_proba(frame, offset), atol=1e-7)


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        (pd.interval_range(0, 2), "Interval"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), "Timestamp"),
        (np.float32([0.1, 0.2]), "float32"),
        ([Decimal("0.1"), Decimal("0.2")], "Decimal"),
        ([1, "many"], "both text and numbers"),
    ],
)
def test_levels_that_would_not_match_are_refused(levels, cause):
    X = frame.assign(band=pd.Categorical.from_codes(np.arange(ROWS) % 2, levels))
    model = pickle.loads(pickle.dumps(lk.LogisticRegression().fit(X, binary)))
    with pytest.raises(ValueError, match=f"'band'.*{cause}"):
        model.to_sklearn()
    X = X.assign(band=X.band.cat.rename_categories(str))
    assert_same(model.fit(X, binary), X)


def test_intervals_in_a_dask_frame_are_refused():
    X = dd.from_pandas(frame.assign(x=pd.cut(frame.x, 3)), npartitions=2)
    with pytest.raises(ValueError, match=r"'x'.*Interval"):
        lk.LogisticRegression().fit(X, binary).to_sklearn()


def test_the_copy_shares_no_array():
    model = lk.LogisticRegression().fit(numbers, binary)
    copy = model.to_sklearn()
    for name in ("coef_", "intercept_", "classes_", "feature_names_in_"):
        assert not np.shares_memory(getattr(copy, name), getattr(model, name))


def test_the_copy_has_the_chosen_penalty():
    model = lk.LogisticRegressionCV(Cs=[0.01, 0.3], cv=2).fit(matrix, binary)
    refitted = clone(model.to_sklearn()).set_params(tol=1e-10).fit(matrix, binary)
    assert_allclose(refitted.coef_, model.coef_, atol=1e-6)


def test_a_global_setting_for_frames_as_output_does_no_harm():
    with sklearn.config_context(transform_output="pandas"):
        assert_same(lk.LogisticRegression().fit(frame, binary), frame)


def test_coefficients_assigned_by_hand():
    model = lk.LogisticRegression()
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    model.classes_, model.coef_, model.intercept_ = np.arange(2), np.ones((1, 3)), np.ones(1)
    assert_same(model, matrix)
    model.coef_ = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"shape \(1, 3\)"):
        model.to_sklearn()
