"""Robust errors where the scores vanish, and where rows have both repeats and sampling weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_a_reference_level_that_is_one_cluster_gets_no_error(frame, scale, tmp_path):
    frame = frame.assign(site=frame.site.where(frame.g != "a", -1), w=scale)
    with pytest.warns(lk.DataWarning, match="No robust standard error for 'Intercept'"):
        fit = lk.fit("y ~ g", frame, cluster="site", sampling_weights="w")
    fit.save(tmp_path / "model.json")
    for each in (fit, lk.load(tmp_path / "model.json")):
        assert each.se.isna().tolist() == each.p_value.isna().tolist() == [True, True, True]
        assert each.contrast({"g[T.b]": 1, "g[T.c]": -1}).se > 0.1
        assert each.confint().loc["Intercept"].isna().all()
        with pytest.raises(ValueError, match="no robust standard error"):
            each.contrast({"Intercept": 1})


@pytest.mark.parametrize("response", ["y", "k"])
def test_a_cluster_for_each_level_gives_no_errors(frame, response):
    with pytest.warns(lk.DataWarning, match="No robust standard error"):
        fit = lk.fit(f"{response} ~ g", frame, cluster="g")
    with pytest.raises(ValueError, match="scores have no spread"):
        fit.p_values()
    assert list(fit.marginal_effects()) == ["estimate"]


def test_a_saturated_fit_of_trials_gives_no_robust_errors(frame):
    totals = frame.groupby("g", as_index=False)[["s", "n"]].sum()
    with pytest.warns(lk.DataWarning, match="No robust standard error"):
        fit = lk.fit("s ~ g", totals, trials="n", cov="HC0")
    assert "No standard errors" in str(fit.summary())


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC3"])
@pytest.mark.parametrize("response", ["y", "k"])
def test_class_weights_leave_sample_weights_as_repeats(frame, response, cov, tmp_path):
    model = lk.LogisticRegression(C=np.inf, class_weight="balanced")
    rows = frame.loc[frame.index.repeat(frame.w)]
    fit = model.infer(frame[["x", "g"]], frame[response], frame.w, cov=cov)
    repeated = model.infer(rows[["x", "g"]], rows[response], cov=cov)
    assert fit.nobs == len(rows)
    assert_allclose(fit.se, repeated.se, rtol=1e-7)
    fit.save(tmp_path / "model.json")
    assert lk.load(tmp_path / "model.json").model.roles == fit.model.roles


def test_a_level_of_tiny_sampling_weight_keeps_its_error(frame):
    frame = frame.assign(w=np.where(frame.g == "a", 1e-13, 1.0))
    fit = lk.fit("y ~ g - 1", frame, sampling_weights="w")
    assert_allclose(fit.se, lk.fit("y ~ g - 1", frame, cov="HC0").se, rtol=1e-2)
