"""Arrays on a device give what NumPy's give. array-api-strict's second device stands in for a
GPU: it takes only the standard's operations, and refuses to become a NumPy array.
"""

import pickle
import tracemalloc
import warnings
from functools import partial

import array_api_strict as strict
import numpy as np
import pytest
from engine_support import draw, gradient, with_ones
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from logitkit import LogisticRegression, LogisticRegressionCV, logistic_path
from logitkit.design.compiled import build_design, design_of
from logitkit.device import matrix
from logitkit.device.array_api import Place, to_host
from logitkit.device.likelihoods import device_likelihood
from logitkit.device.matrix import DeviceFeatures
from logitkit.diagnoses import AliasingWarning, DataWarning, SeparationWarning
from logitkit.fitting import strategy
from logitkit.fitting.problem import class_likelihood
from logitkit.objective.loss import Expansion
from logitkit.objective.rows import Rows

simulated = partial(strict.asarray, device=strict.Device("device1"))


@pytest.fixture(params=["simulated", "cupy", "torch-cuda"])
def put(request, monkeypatch):
    """Moves an array to each kind of device, where even small data are read in several runs."""
    monkeypatch.setattr(matrix, "RUN_ENTRIES", 2**12)
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy", reason="needs CuPy and a GPU")
        if not cupy.cuda.is_available():
            pytest.skip("needs a GPU")
        return cupy.asarray
    if request.param == "torch-cuda":
        torch = pytest.importorskip("torch", reason="needs torch and a GPU")
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
        return partial(torch.asarray, device="cuda")
    return simulated


def data(classes=2, rows=600, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, width))
    return X, draw(rng, X, classes), rng


def extras(rng, rows, classes):
    weight = rng.uniform(0.2, 3, rows)
    offset = rng.standard_normal(rows if classes == 2 else (rows, classes))
    return {"sample_weight": weight, "offset": offset}


def both(put, X, y, given=None, **options):
    """The fit on the device, once it has given the warnings of that on the host, and the latter."""
    models, said = [], []
    for move in (put, np.asarray):
        moved = {name: move(values) for name, values in (given or {}).items()}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            models.append(LogisticRegression(**options).fit(move(X), move(y), **moved))
        said.append([(own.category, str(own.message)) for own in caught])
    assert said[0] == said[1]
    return *models, [category for category, _ in said[0]]


def assert_same(model, expected, X):
    """To 1e-8, on columns of unit spread."""
    spread = X.std(axis=0, dtype=np.float64)
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.coef_ * spread, expected.coef_ * spread, rtol=1e-8, atol=1e-8)
    assert_allclose(model.intercept_, expected.intercept_, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.05, np.inf])
def test_every_option_reaches_the_optimum_of_numpy(put, classes, C):
    X, y, rng = data(classes)
    given = extras(rng, len(y), classes)
    for stored, arguments, options in [
        (X, {}, {}),
        (X.astype(np.float32) + 50, given, {"class_weight": "balanced"}),
        (np.asfortranarray(X * 30), given, {"standardize": True, "class_weight": {0: 2.0}}),
        ((X * 5).astype(np.int32), {}, {"fit_intercept": False, "penalty_factor": [0, 1, 2, 3]}),
    ]:
        model, expected, said = both(put, stored, y, arguments, C=C, **options)
        assert not said
        assert_same(model, expected, stored)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fit_from_a_sample_of_raw_columns_has_no_gradient(put, classes, monkeypatch):
    monkeypatch.setattr(matrix, "RUN_ENTRIES", 2**17)
    X, y, rng = data(classes, rows=20_000)
    weight = rng.uniform(0.5, 2, len(y))
    raw = X * [1e-4, 1, 1e3, 1e6] + [0, 1e4, 0, 1e8]
    model, expected, _ = both(put, raw, y, {"sample_weight": weight}, C=np.inf)
    assert_same(model, expected, raw)
    coef = np.column_stack([model.intercept_, model.coef_])
    slope = gradient(raw, y, coef, weight) / np.append(1, np.abs(raw).mean(axis=0))
    assert np.abs(slope).max() < 1e-8 * len(y)


@pytest.mark.parametrize("classes", [2, 3])
def test_steps_without_a_hessian(put, classes, monkeypatch):
    X, y, rng = data(classes, rows=200)
    given = extras(rng, len(y), classes)
    expected = LogisticRegression().fit(X, y, **given)
    monkeypatch.setattr(strategy, "LARGEST_HESSIAN", 0)
    assert_same(both(put, X, y, given)[0], expected, X)


def test_gradient_descent_takes_the_same_steps(put):
    X, y, _ = data(rows=100)
    model, expected, _ = both(put, X, y, solver="gd", max_iter=20, standardize=True)
    assert_allclose(model.loss_history_, expected.loss_history_, rtol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_is_used(put, classes):
    X, y, _ = data(classes)
    model = LogisticRegression(warm_start=True).fit(put(X), put(y))
    last = model.loss_history_[-1]
    assert model.fit(put(X), put(y)).loss_history_[0] == pytest.approx(last, rel=1e-12)


@pytest.mark.filterwarnings("ignore:.*eights? of zero")
def test_rows_of_weight_zero_are_absent_and_their_classes_kept(put):
    X, y, rng = data(classes=4)
    weight, offset = (y != 1) * rng.integers(0, 3, len(y)), rng.normal(size=(len(y), 4))
    expected = LogisticRegression().fit(X, y, weight, offset)
    spoilt = np.where(weight[:, None] > 0, X, np.nan)
    model = LogisticRegression().fit(put(spoilt), put(y), put(weight), put(offset))
    assert_allclose(model.predict_proba(X, offset), expected.predict_proba(X, offset), atol=1e-8)
    assert_same(*both(put, X, y, class_weight={2: 0.0})[:2], X)
    assert (LogisticRegression().fit(put(X), put(y), put(1.0 * (y == 2))).predict(X) == 2).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_row_that_breaks_a_collinearity_has_no_score(put, classes):
    X, y, _ = data(classes, rows=300)
    X = np.column_stack([X, X[:, 0] - 2 * X[:, 1]])
    with pytest.warns(AliasingWarning):
        model = LogisticRegression(C=np.inf).fit(put(X), put(y))
    X[7, -1] += 1
    with pytest.warns(DataWarning, match="1 row of X"):
        probabilities = to_host(model.predict_proba(put(X)))
    assert np.flatnonzero(np.isnan(probabilities).any(axis=1)).tolist() == [7]
    with pytest.raises(ValueError, match="no label"):
        model.predict(put(X))
    with pytest.raises(ValueError, match="no label"):
        model.score(put(X), put(y))


@pytest.mark.parametrize("classes", [2, 3])
def test_aliased_collinear_and_absurd_columns(put, classes):
    X, y, rng = data(classes, rows=300)
    aliased = np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(len(y), 7.0)])
    model, expected, said = both(put, aliased, y, C=np.inf)
    assert said == [AliasingWarning]
    assert_same(model, expected, aliased)
    outlier = X.copy()
    outlier[5, 0] = 1e8
    collinear = np.column_stack([X, X[:, 0] + 1e-6 * rng.standard_normal(len(y))])
    for hard in (outlier, collinear, X * [1e-170, 1, 1e170, 1]):
        model, expected, said = both(put, hard, y, C=np.inf)
        assert not said
        assert_allclose(model.predict_proba(hard), expected.predict_proba(hard), atol=1e-8)


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_is_named_and_the_other_terms_are_estimated(put, classes):
    X, y, _ = data(classes, rows=300)
    flagged = np.column_stack([X, (y == 0) & (np.arange(len(y)) < 30)])
    with pytest.warns(SeparationWarning, match=r"infinity: x4\..*\(C=1, say\)\.$"):
        model = LogisticRegression(C=np.inf).fit(put(flagged), put(y))
    with pytest.warns(SeparationWarning, match=r"x4 = 1 has .*infinity: x4\."):
        expected = LogisticRegression(C=np.inf).fit(flagged, y)
    assert_allclose(model.coef_[:, :-1], expected.coef_[:, :-1], atol=1e-8)
    assert_allclose(model.predict_proba(flagged), expected.predict_proba(flagged), atol=1e-8)
    with pytest.warns(SeparationWarning, match="infinity: .*x0"):
        LogisticRegression(C=np.inf).fit(put(X), put(np.digitize(X[:, 0], [0, 1][: classes - 1])))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_device_judges_a_step_as_the_host_does(put, classes):
    X, y, rng = data(classes)
    offset = extras(rng, len(y), classes)["offset"]
    # This row moves by far the most, but is so far on its right side that it does not matter.
    X[0, 0], offset[0] = 1e4, 1e6 * (2 * y[0] - 1 if classes == 2 else np.eye(classes)[y[0]])
    likelihood = device_likelihood(put(y), classes, None, put(offset))
    design = build_design(DeviceFeatures(put(X), None, np.arange(4)), np.zeros(4), True)
    on_host = Expansion(
        Rows.of(design_of(with_ones(X)), class_likelihood(y, classes, None, offset))
    )
    start, end = rng.standard_normal((2, 5 * (classes - 1)))
    limits = np.geomspace(1, 100, 30)
    expected = [on_host.moves_less_than(limit, start, end) for limit in limits]
    assert set(expected) == {False, True}
    assert [likelihood.largest_move(design, d, start, end) < d for d in limits] == expected


def with_value(values, place, value):
    changed = values.astype(np.float64)
    changed[place] = value
    return changed


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("X", partial(with_value, place=(590, 2), value=np.nan)),
        ("X", partial(with_value, place=(slice(3, None), 1), value=-np.inf)),
        ("y", partial(with_value, place=4, value=np.nan)),
        ("y", partial(with_value, place=4, value=0.5)),
        ("y", np.ones_like),
        ("y", lambda y: y[1:]),
        ("sample_weight", partial(with_value, place=4, value=-1)),
        ("sample_weight", np.zeros_like),
        ("offset", partial(with_value, place=4, value=np.inf)),
        ("offset", lambda offset: offset[1:]),
    ],
)
def test_bad_input_gets_the_error_that_numpy_gets(put, name, spoil):
    X, y, rng = data()
    given = {"X": X, "y": y, **extras(rng, len(y), 2)}
    given[name] = spoil(given[name])
    with pytest.raises(ValueError, match="Column" if name == "X" else name) as expected:
        LogisticRegression().fit(**given)
    with pytest.raises(ValueError, match="Column" if name == "X" else name) as found:
        LogisticRegression().fit(**{key: put(values) for key, values in given.items()})
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_stay_on_the_device(put, classes):
    X, y, rng = data(classes)
    y, (weight, offset) = 10 * y - 3, extras(rng, len(y), classes).values()
    model = LogisticRegression().fit(put(X), put(y), offset=offset)
    model = pickle.loads(pickle.dumps(model))
    X = X.astype(np.float32)
    X[0] *= 1e4
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        found, expected = (
            getattr(model, method)(put(X), put(offset)),
            getattr(model, method)(X, offset),
        )
        assert Place.of(put(X)).holds(found)
        assert to_host(found).dtype == expected.dtype
        assert_allclose(to_host(found), expected, rtol=1e-9)
    y[:50] = 99
    assert model.score(put(X), put(y), offset=offset) == model.score(X, y, offset=offset)
    expected = model.score(X, y, weight, offset)
    assert model.score(put(X), y, put(weight), put(offset)) == pytest.approx(expected, rel=1e-12)


def test_bad_input_to_predict(put):
    X, y, _ = data()
    model = LogisticRegression().fit(put(X), put(y))
    with pytest.raises(ValueError, match=r"'x2' contains NaN .* row 590"):
        model.predict(put(with_value(X, (590, 2), np.nan)))
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(put(X[:, :3]))
    with pytest.raises(ValueError, match="2D array"):
        model.predict(put(X[0]))
    with pytest.raises(ValueError, match="real numbers"):
        model.predict(put(X + 0j))


def test_labels_of_every_kind(put):
    X, y, _ = data()
    expected = LogisticRegression().fit(X, y)
    kinds = ["no", "yes"], [False, True], np.float32([-1, 1e9]), np.uint32([3, 4e9])
    for classes in map(np.asarray, kinds):
        is_text = classes.dtype.kind == "U"
        labels = classes[y].tolist() if is_text else put(classes[y])
        model = LogisticRegression().fit(put(X), labels)
        found = model.predict(put(X))
        assert_array_equal(model.classes_, classes, strict=True)
        assert_array_equal(found if is_text else to_host(found), classes[expected.predict(X)])
        assert model.score(put(X), labels) == expected.score(X, y)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("lasso", LogisticRegression(l1_ratio=0.5).fit),
        ("bounds", LogisticRegression(bounds=(0, None)).fit),
        ("firth", LogisticRegression(C=np.inf, firth=True).fit),
        ("infer", LogisticRegression().infer),
        ("LogisticRegressionCV", LogisticRegressionCV().fit),
        ("logistic_path", logistic_path),
    ],
)
def test_what_is_not_covered_is_refused_by_name(name, call):
    X, y, _ = data()
    with pytest.raises(ValueError, match=f"Not available on a device: .*{name}"):
        call(simulated(X), simulated(y))


@pytest.mark.parametrize(
    ("fault", "seen", "message"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 64 MiB"), RuntimeError, "of memory"),
        (MemoryError("Out of memory allocating 512 bytes"), MemoryError, "of memory"),
        (RuntimeError("Required aspect fp64 is not supported"), ValueError, "has no float64"),
    ],
)
def test_a_full_device_is_told_from_one_without_float64(fault, seen, message, monkeypatch):
    def fail(self, values):
        raise fault

    X, y, _ = data()
    monkeypatch.setattr(Place, "put", fail)
    with pytest.raises(seen, match=message):
        LogisticRegression().fit(simulated(X), y)


def test_a_device_without_float64_is_refused():
    X, y, _ = data()
    X = strict.asarray(X.astype(np.float32), device=strict.Device("no_float64"))
    with pytest.raises(ValueError, match=r"no_float64.*has no float64"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("dispatch", [False, True])
@pytest.mark.parametrize(("move", "l1_ratio"), [(strict.asarray, 1), (simulated, 0)])
def test_host_arrays_keep_the_lasso_whatever_scikit_learn_dispatches(
    move, l1_ratio, dispatch, monkeypatch
):
    X, y, _ = data()
    expected = LogisticRegression(l1_ratio=l1_ratio, C=0.05).fit(X, y)
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with config_context(array_api_dispatch=dispatch):
        model = LogisticRegression(l1_ratio=l1_ratio, C=0.05).fit(move(X), move(y))
        assert model.score(move(X), move(y)) == expected.score(X, y)
    assert_same(model, expected, X)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_host_receives_sums_and_x_is_not_copied(classes, monkeypatch):
    X, y, rng = data(classes, rows=50_000, width=60 if classes == 2 else 8)
    X, y, given = X.astype(np.float32) + 100, simulated(y), extras(rng, len(y), classes)
    given = {name: simulated(values) for name, values in given.items()}
    on_device, fetched, fetch = simulated(X), [], np.from_dlpack

    def counted(array, **options):
        fetched.append(array.size)
        return fetch(array, **options)

    monkeypatch.setattr(matrix, "RUN_ENTRIES", 2**17)
    monkeypatch.setattr(np, "from_dlpack", counted)
    tracemalloc.start()
    try:
        LogisticRegression(class_weight="balanced").fit(on_device, y, **given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(fetched) <= 64 * X.shape[1]
    assert classes > 2 or peak < X.nbytes
