"""The estimator on Dask's arrays and frames, held to the same calls on data in memory."""

import pickle
import subprocess
import sys
import uuid

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import logitkit as lk
from logitkit.diagnoses import AliasingWarning, NeedsMemory, SeparationWarning

random = np.random.default_rng(0)
ROWS, CHUNKS = 300, (1, 0, 149, 110, 40, 0)
X = random.normal(size=(ROWS, 4)) * [1, 30, 0.1, 1] + [0, 500, 0, 0]
y = (X[:, 0] - X[:, 3] + random.logistic(size=ROWS) > 0).astype(int)
# "ash" is in the last chunk alone, and sorts first.
TREES = np.where(np.arange(ROWS) >= 280, "ash", np.where(y, "oak", "spruce"))
WEIGHT = random.integers(0, 4, ROWS) * (np.arange(ROWS) > 0) / 2
OFFSET = random.normal(size=(ROWS, 3))
FRAME = pd.DataFrame(X, columns=[*"abcd"]).assign(
    town=np.append(random.choice(["west", "south"], ROWS - 20), ["east"] * 20),
    grade=pd.Categorical(random.choice(["low", "high"], ROWS), ["low", "unused", "high"]),
    zone=np.repeat([7, 2, 5], 100),
)
METHODS = ("decision_function", "predict_proba", "predict_log_proba", "predict")


def chunked(values, rows=CHUNKS):
    return da.from_array(values, (rows, *values.shape[1:]))


def unknown(values, rows=CHUNKS):
    return chunked(values, rows)[da.ones(ROWS, dtype=bool, chunks=(rows,))]


def assert_same_fit(ours, theirs):
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(ours.terms_, theirs.terms_)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-8, atol=1e-8)


def refuse_to_compute(*_, **__):
    raise AssertionError("Something was computed.")


@pytest.fixture(params=["cluster", "no client"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")


@pytest.mark.parametrize("labels", [y, TREES], ids=["binary", "multinomial"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf, "fit_intercept": False},
        {"C": 0.1, "l1_ratio": 1},
        {"C": 0.1, "l1_ratio": 0.5, "standardize": True, "penalty_factor": [0, 1, 2, 1]},
        {"bounds": (0, None)},
        {"C": np.inf, "firth": True},
        {"solver": "gd", "standardize": True, "tol": 1e-2},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_every_penalty_agrees(options, labels):
    ours = lk.LogisticRegression(**options).fit(chunked(X), chunked(labels), chunked(WEIGHT))
    assert_same_fit(ours, lk.LogisticRegression(**options).fit(X, labels, WEIGHT))


@pytest.mark.parametrize(
    ("anywhere", "options"),
    [("no client", {}), ("cluster", {"C": 0.1, "l1_ratio": 1})],
    indirect=["anywhere"],
    ids=str,
)
def test_arguments_with_different_chunks_agree(anywhere, options):
    model = lk.LogisticRegression(class_weight={"ash": 3, "oak": 0.5}, **options)
    expected = pickle.loads(pickle.dumps(model.fit(X, TREES, WEIGHT, OFFSET)))
    others = unknown(TREES, (0, 200, 0, 100)), WEIGHT, da.from_array(OFFSET, (70, 2))
    assert_same_fit(model.fit(da.from_array(X, (CHUNKS, 3)), *others), expected)
    assert model.score(unknown(X), *others) == pytest.approx(model.score(X, TREES, WEIGHT, OFFSET))


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (unknown(X), y.tolist()),
        lambda: (da.from_array(X, (CHUNKS, 3))[chunked(y >= 0)], chunked(y, (300,))),
        lambda: (chunked(X).map_blocks(sparse.csr_array), pd.Series(y, dtype="Int64")),
        lambda: (chunked(X), dd.from_pandas(pd.Series(y), 4), 1.0, 0.0),
        lambda: (chunked(X), chunked(y[:, None])),
        lambda: (X, chunked(y), da.ones(ROWS)),
    ],
)
def test_other_forms_of_input_agree(arguments):
    assert_same_fit(lk.LogisticRegression().fit(*arguments()), lk.LogisticRegression().fit(X, y))


@pytest.mark.filterwarnings("ignore:.*weight of zero. .ash.")
def test_a_class_of_no_weight_is_kept_and_warm_starts_work():
    weight, model = WEIGHT * (TREES != "ash"), lk.LogisticRegression(warm_start=True)
    cold = model.fit(chunked(X), TREES, weight).n_iter_
    assert model.fit(chunked(X), TREES, weight).n_iter_ < cold
    assert_same_fit(model, lk.LogisticRegression().fit(X, TREES, weight))


@pytest.mark.parametrize("C", [1, np.inf])
def test_a_frame_gets_its_levels_from_all_partitions(anywhere, C):
    lazy = dd.from_pandas(FRAME.assign(y=y, weight=WEIGHT), 3).astype({"zone": "category"})
    frame, columns = FRAME.astype({"zone": "category"}), lazy[[*FRAME]]
    model = lk.LogisticRegression(C=C).fit(columns, lazy["y"], lazy["weight"])
    assert_same_fit(model, lk.LogisticRegression(C=C).fit(frame, y, WEIGHT))
    assert_array_equal(model.feature_names_in_, FRAME.columns)
    assert_allclose(model.predict_proba(columns).compute(), model.predict_proba(frame))


def test_x_and_y_come_from_one_run_of_the_steps_that_they_share(anywhere):
    def reordered(frame):
        return frame.sample(frac=1, random_state=uuid.uuid4().int % 2**32)

    frame = FRAME[[*"abcd"]].assign(y=y, shift=OFFSET[:, 0])
    lazy = dd.from_pandas(frame, 3).shuffle("a").map_partitions(reordered, meta=frame)
    model = lk.LogisticRegression().fit(lazy[[*"abcd"]], lazy["y"], offset=lazy["shift"])
    assert_same_fit(model, lk.LogisticRegression().fit(frame[[*"abcd"]], y, offset=frame["shift"]))
    eta = model.decision_function(lazy[[*"abcd"]], lazy["shift"]).compute()
    assert_allclose(np.sort(eta), np.sort(model.decision_function(frame[[*"abcd"]], OFFSET[:, 0])))


def test_rows_stay_on_the_workers(cluster, monkeypatch):
    lazy = da.random.default_rng(0).normal(size=(600_000, 4), chunks=(200_000, 4))
    labels = lazy[:, 0] > da.random.default_rng(1).logistic(size=600_000, chunks=250_000)
    sizes, gather = [], cluster.gather

    def measured(*arguments, **options):
        values = gather(*arguments, **options)
        sizes.append(len(cloudpickle.dumps(values)))
        return values

    monkeypatch.setattr(cluster, "gather", measured)
    model = lk.LogisticRegression().fit(lazy, labels)
    assert 0 < sum(sizes) < lazy.nbytes / 10
    assert_allclose(model.coef_, [[1, 0, 0, 0]], atol=0.02)


@pytest.mark.parametrize(
    ("anywhere", "labels", "offset"),
    [("no client", y, OFFSET[:, 0]), ("cluster", TREES, OFFSET)],
    indirect=["anywhere"],
)
def test_predictions_are_lazy_and_outlast_a_refit(anywhere, labels, offset):
    model = lk.LogisticRegression().fit(X, labels, offset=offset)
    expected = [getattr(model, method)(X, offset) for method in METHODS]
    mine = offset.copy()
    with dask.config.set(scheduler=refuse_to_compute):
        known = [getattr(model, m)(da.from_array(X, (CHUNKS, 3)), mine) for m in METHODS]
        others = [getattr(model, m)(unknown(X), unknown(offset)) for m in METHODS]
    model.coef_[:], mine[:] = 0, 0
    model.fit(X[:, :2], 1 - y)
    assert [(own.shape, own.dtype) for own in known] == [(e.shape, e.dtype) for e in expected]
    for results in dask.compute(known, others):
        assert_array_equal(results[-1], expected[-1])
        for ours, theirs in zip(results[:-1], expected, strict=False):
            assert_allclose(ours, theirs, rtol=1e-10)


def test_predictions_hold_on_to_persisted_input(cluster):
    model = lk.LogisticRegression().fit((chunked(X) * 2).persist(), y)
    predicted = model.predict((chunked(X) * 3).persist())
    assert_array_equal(predicted.compute(), model.predict(X * 3))


@pytest.mark.parametrize("offset", [2.0, da.ones(2).sum()])
def test_one_number_serves_as_every_rows_offset(offset):
    model = lk.LogisticRegression().fit(X, y)
    eta = model.decision_function(unknown(X), offset).compute()
    assert_allclose(eta, model.decision_function(X) + 2)


def test_predictions_refuse_bad_input():
    model = lk.LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="3 features, but LogisticRegression is expecting 4"):
        model.predict(chunked(X[:, :3]))
    with pytest.raises(ValueError, match="lengths 300 and 299"):
        model.predict(chunked(X), OFFSET[1:, 0])
    with pytest.raises(ValueError, match="unknown length"):
        model.predict(unknown(X), OFFSET[:, 0])
    with pytest.raises(ValueError, match="100 rows of X and 200 of offset"):
        model.predict(unknown(X, (100, 200)), unknown(OFFSET[:, 0], (200, 100))).blocks[0].compute()
    with pytest.raises(ValueError, match=r"chunk 3 of X.*'x1' contains NaN.*row 50"):
        model.predict(chunked(spoilt(X, (200, 1), np.nan))).compute()
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.fit(X, y, offset=OFFSET[:, 0]).score(chunked(X), y)


def spoilt(values, place, value):
    values = values.astype(float)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": chunked(spoilt(X, (200, 1), np.nan))}, "'x1' contains NaN.*row 200"),
        ({"X": chunked(X[:, 0])}, "2D"),
        ({"X": chunked(X)[chunked(y > 1)]}, "no rows"),
        ({"y": None}, "requires y"),
        ({"y": chunked(y)[1:]}, "lengths 300 and 299"),
        ({"y": y[1:]}, "lengths 300 and 299"),
        ({"y": chunked(y * 0)}, "only one class"),
        ({"y": chunked(X[:, 0])}, "continuous"),
        ({"y": chunked(spoilt(y, 299, np.nan))}, "y contains NaN"),
        ({"sample_weight": chunked(spoilt(WEIGHT, 299, -1))}, "negative"),
        ({"sample_weight": chunked(WEIGHT * 0)}, "Every weight"),
        ({"offset": chunked(OFFSET)}, "offset has shape"),
    ],
)
def test_a_fit_refuses_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        lk.LogisticRegression().fit(**{"X": chunked(X), "y": y} | change)


def test_aliasing_and_separation_are_named():
    model = lk.LogisticRegression(C=np.inf)
    with pytest.warns(AliasingWarning, match="x4"):
        model.fit(chunked(np.column_stack([X, X[:, 0]])), y)
    with pytest.warns(SeparationWarning, match="x4"):
        model.fit(chunked(np.column_stack([X, y * (np.arange(ROWS) > 280)])), y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("Cs", [[1, 0.01, np.inf], 3])
def test_a_path_agrees(l1_ratio, Cs):
    options = {"Cs": Cs, "l1_ratio": l1_ratio}
    ours, theirs = lk.logistic_path(chunked(X), y, **options), lk.logistic_path(X, y, **options)
    assert_allclose(ours.coefs, theirs.coefs, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lk.LogisticRegressionCV().fit, "LogisticRegressionCV"),
        (lk.LogisticRegressionCV(scoring="roc_auc").score, "a score other than"),
        (lk.LogisticRegression().infer, "infer"),
    ],
)
def test_what_needs_all_the_rows_is_refused_by_name(call, name):
    with dask.config.set(scheduler=refuse_to_compute), pytest.raises(NeedsMemory, match=name):
        call(chunked(X), chunked(y))


def test_other_input_does_not_import_dask():
    program = (
        "import sys, logitkit; X, y = [[0.0], [1.0]], [0, 1]; "
        "logitkit.LogisticRegression().fit(X, y).score(X, y); sys.exit('dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
