"""Firth's objective is not convex: estimates and limits must come from its best optimum."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.datasets import load_breast_cancer

import logitkit as lk
from logitkit.cli import main
from logitkit.objective import firth

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")

# R's logistf on `far_value(2000)` without the far row, which has no weight at the best optimum.
# With that row, logistf stops at a slope of 0.003.
LOGISTF = pd.DataFrame(
    [
        [-0.0588910, -0.1557129, 0.0378469],
        [1.0129826, 0.8987912, 1.1309658],
        [3.4519506, 1.0035145, 8.3892310],
    ],
    columns=["coef", "lower", "upper"],
)


def far_value(rows):
    """One rare level, and one value that gains all the leverage if the slope is near zero."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=rows), "rare": (np.arange(rows) >= rows - 4) * 1.0})
    d["y"] = ((d.x + rng.logistic(size=rows) > 0) | (d.rare == 1)) * 1
    d.loc[0, ["x", "y"]] = rows / 2, 1
    return d


def firth_loss(coef, X, y):
    eta = X @ coef
    upper = np.linalg.qr(X * np.sqrt(special.expit(eta) * special.expit(-eta))[:, None], mode="r")
    penalty = np.log(np.abs(upper.diagonal()) + 1e-300).sum()
    return -special.log_expit(np.where(y, eta, -eta)).sum() - penalty


def least(function, starts):
    return min(optimize.minimize(function, start).fun for start in starts)


def fit_to(X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return lk.fit("y ~ .", frame, firth=True), np.column_stack([np.ones(len(X)), X])


@pytest.fixture(params=["as one array", "by passes"])
def route(request, monkeypatch):
    if request.param == "by passes":
        monkeypatch.setattr(firth, "_LARGEST_DENSE", 0)


@pytest.mark.parametrize("source", ["frame", "streamed", "dask"])
def test_a_far_value_does_not_trap_the_fit(route, source):
    d = far_value(2000)
    data = dd.from_pandas(d, npartitions=2) if source == "dask" else d
    fit = lk.fit("y ~ x + rare", data, firth=True, memory="100kB" if source == "streamed" else None)
    assert_allclose(fit.coef, LOGISTF.coef, atol=1e-6)


def test_a_far_value_does_not_move_the_limits(route):
    limits = lk.fit("y ~ x + rare", far_value(2000), firth=True).confint()
    assert_allclose(limits[["lower", "upper"]], LOGISTF[["lower", "upper"]], atol=1e-4)


@pytest.mark.parametrize("array", [np.asarray, lambda values: da.from_array(values, 700)])
def test_the_estimator_is_not_trapped(array):
    d = far_value(2000)
    model = lk.LogisticRegression(C=np.inf, firth=True)
    model.fit(array(d[["x", "rare"]].to_numpy()), array(d.y.to_numpy()))
    assert_allclose(model.coef_[0], LOGISTF.coef[1:], atol=1e-6)


def test_the_command_is_not_trapped(tmp_path):
    far_value(2000).to_csv(tmp_path / "rows.csv", index=False)
    line = ["fit", tmp_path / "rows.csv", "--formula", "y ~ x + rare", "-o", tmp_path / "m.json"]
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, line)))
    assert ended.value.code == 0
    assert_allclose(lk.load(tmp_path / "m.json").coef.iloc[1:], LOGISTF.coef[1:], atol=1e-6)


def test_many_rows_are_not_trapped():
    d = far_value(80_000)
    slope = lk.fit("y ~ x", d[1:-4]).coef["x"]
    assert lk.fit("y ~ x + rare", d).coef["x"] == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_no_start_beats_the_fit_to_heavy_tails(route, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 2.5, size=(60, 2))
    score = X @ [1, -0.5]
    y = score - np.median(score) + rng.logistic(size=60) > 0
    fit, design = fit_to(X, y)
    starts = rng.normal(size=(8, 3)) * np.logspace(-3, 0.5, 8)[:, None]
    best = least(lambda coef: firth_loss(coef, design, y), starts)
    assert firth_loss(fit.coef.to_numpy(), design, y) < best + 1e-6


@pytest.mark.parametrize("seed", [92, 1, 2, 3])
def test_limits_lie_on_the_best_branch(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(10, 30), rng.integers(2, 4))).round(2)
    y = X.sum(axis=1) > 0
    fit, design = fit_to(X, y)
    coef = fit.coef.to_numpy()
    for limit in fit.confint().loc["x0", ["lower", "upper"]]:
        starts = [np.delete(coef, 1) * k for k in (0.3, 1, 3, 10, limit / coef[1])]
        starts += list(starts[-1] * rng.lognormal(size=(8, len(coef) - 1)))
        best = least(lambda rest, x=limit: firth_loss(np.insert(rest, 1, x), design, y), starts)
        rise = 2 * (best - firth_loss(coef, design, y))
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_limits_exist_and_agree_with_the_p_values(seed):
    X = np.random.default_rng(seed).lognormal(0, 2, size=([12, 30, 100][seed % 3], 3))
    score = X @ [1, -1, 0.5]
    fit, _ = fit_to(X, score > np.median(score))
    limits = fit.confint()
    assert np.isfinite(limits[["lower", "upper"]]).all(axis=None)
    assert list(limits.lower * limits.upper > 0) == list(fit.p_value < 0.05)


def test_a_summary_leaves_a_long_search_until_it_is_asked_for():
    fit, _ = fit_to(*load_breast_cancer(return_X_y=True))
    assert "call confint()" in " ".join(str(fit.summary()).split())
