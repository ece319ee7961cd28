"""skops, MLflow, ONNX and SHAP take what `to_sklearn` returns, and give logitkit's numbers."""

import os
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import logitkit as lk

rng = np.random.default_rng(8)
frame = pd.DataFrame(
    {
        "city": rng.choice(["Oslo", "Bern", "Åre"], 200),
        "visits": rng.poisson(3, 200),
        "grade": pd.Categorical(rng.choice([30, 4, 100], 200), [30, 100, 4]),
        "flag": rng.random(200) < 0.4,
        "x": rng.normal(size=200),
    }
)
NUMERIC = ["visits", "flag", "x"]
latent = (frame.x + (frame.city == "Oslo") + rng.logistic(size=200)).to_numpy()
matrix = frame[["visits", "x"]].to_numpy()
binary, three = np.where(latent > 0, "yes", "no"), np.digitize(latent, [-1, 1])
CASES = {
    "binary array": (lk.LogisticRegression(C=np.inf), matrix, latent > 0),
    "multinomial array": (lk.LogisticRegression(), matrix, three),
    "binary frame": (lk.LogisticRegressionCV(Cs=3, cv=2), frame, binary),
    "multinomial frame": (lk.LogisticRegression(C=np.inf), frame, three),
}


@pytest.fixture(scope="module", autouse=True)
def without_telemetry():
    """MLflow and onnxruntime read these on import, so the tests import them late."""
    with patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1"):
        yield


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    model, X, y = CASES[request.param]
    return model.fit(X, y), X


def test_skops_loads_it_with_no_types_to_trust(fitted):
    from skops import io

    model, X = fitted
    data = io.dumps(model.to_sklearn())
    assert io.get_untrusted_types(data=data) == []
    assert_allclose(io.loads(data).predict_proba(X), model.predict_proba(X), atol=1e-13)


@pytest.mark.filterwarnings("ignore:.*Any type hint is inferred")  # from importing MLflow
def test_mlflow_saves_and_loads_it(fitted, tmp_path, monkeypatch):
    import mlflow.pyfunc
    import mlflow.sklearn

    monkeypatch.chdir(tmp_path)
    model, X = fitted
    # Left to find the requirements itself, MLflow spends seconds in a subprocess.
    mlflow.sklearn.save_model(model.to_sklearn(), "model", pip_requirements=["scikit-learn"])
    loaded = mlflow.sklearn.load_model("model")
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-13)
    assert_array_equal(mlflow.pyfunc.load_model("model").predict(X), model.predict(X))


def run_onnx(copy, X, dtype):
    """The labels and probabilities that onnxruntime gives, with numbers held in `dtype`."""
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    if isinstance(X, pd.DataFrame):
        X = X.astype({"city": object, "grade": np.int64} | dict.fromkeys(NUMERIC, dtype))
        inputs = {name: X[[name]].to_numpy() for name in X}
    else:
        inputs = {"X": (X := X.astype(dtype))}
    graph = to_onnx(copy, X[:1], options={"zipmap": False})
    session = InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_onnx_gives_the_same_probabilities_and_labels(fitted, dtype, atol):
    model, X = fitted
    labels, proba = run_onnx(model.to_sklearn(), X, dtype)
    assert_allclose(proba, model.predict_proba(X), rtol=0, atol=atol)
    assert_array_equal(labels, model.predict(X))


def test_onnx_does_not_double_the_log_odds():
    # One event in four, then three in four: the log odds are -log 3 and log 3.
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), [1, 0, 0, 0, 1, 1, 1, 0]
    copy = lk.LogisticRegression(C=np.inf).fit(X, y).to_sklearn()
    proba = run_onnx(copy, X, np.float32)[1]
    assert_allclose(special.logit(proba[[0, -1], 1]), [-np.log(3), np.log(3)], rtol=1e-5)


def test_onnx_in_float64_keeps_a_column_far_from_zero():
    X = frame.assign(x=frame.x + 1.7e9)
    model = lk.LogisticRegression().fit(X, binary)
    proba = run_onnx(model.to_sklearn(), X, np.float64)[1]
    assert_allclose(proba, model.predict_proba(X), rtol=0, atol=1e-6)


def test_onnx_scores_a_new_level_only_if_told_to_ignore_it():
    model, new = lk.LogisticRegression().fit(frame, binary), frame.assign(city="Rome")
    with pytest.warns(lk.DataWarning):
        expected = model.predict_proba(new)
    assert_allclose(run_onnx(model.to_sklearn(handle_unknown="ignore"), new, float)[1], expected)
    with pytest.raises(Exception, match="Unknown Category"):
        run_onnx(model.to_sklearn(), new, float)


@pytest.mark.filterwarnings("ignore:The set_(bad|over|under) function")  # from importing SHAP
def test_shap_values_add_up_to_the_linear_predictor(fitted):
    import shap

    model, X = fitted
    copy, X = model.to_sklearn(), X[:50]
    is_table = isinstance(X, pd.DataFrame)
    classifier, rows = (copy[-1], copy[:-1].transform(X)) if is_table else (copy, X)
    found = shap.Explainer(classifier, rows)(rows)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.decision_function(X))
    # Lundberg and Lee (2017): the coefficient times the distance from the column's mean.
    x, at = (X.x.to_numpy(), 2) if is_table else (X[:, 1], 1)
    assert_allclose(found.values[:, at], np.outer(x - x.mean(), model.coef_[:, -1]).squeeze())
