"""Data that mean the same give the same statistics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk
from logitkit.fitting.settings import Settings
from logitkit.model.arrays import fit_arrays

SCORES = ("accuracy", "log_loss", "auc", "auc_se", "brier", "calibration_slope")


def statistics(fit, data):
    found = [fit.coef, fit.cov, fit.p_value, fit.wald_tests(), fit.gvif(), fit.pseudo_r2]
    found += [fit.marginal_effects(), [getattr(fit.evaluate(data), name) for name in SCORES]]
    if fit.model.result.covariance == "model":
        found += [fit.lr_tests(), fit.confint(method="profile")]
    return np.concatenate([np.ravel(part) for part in found])


@pytest.mark.parametrize("response", ["y", "k"])
@pytest.mark.parametrize(
    "options", [{}, {"firth": True}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "site"}]
)
def test_weights_are_repeated_rows(frame, response, options):
    repeated, formula = frame.loc[frame.index.repeat(frame["w"])], f"{response} ~ scale(x) + g"
    one, other = (
        lk.fit(formula, frame, weights="w", **options),
        lk.fit(formula, repeated, **options),
    )
    assert_allclose(statistics(one, frame), statistics(other, repeated), rtol=1e-6)
    assert_allclose([one.nobs, one.null_deviance], [other.nobs, other.null_deviance])
    assert_allclose(one.influence().loc[repeated.index], other.influence(), rtol=1e-6)


@pytest.mark.parametrize("options", [{"offset": "o"}, {"firth": True}, {"cluster": "site"}])
def test_trials_are_rows_of_one_trial(frame, options):
    single = frame.loc[frame.index.repeat(frame["n"])]
    single = single.assign(s=(single.groupby(level=0).cumcount() < single["s"]).astype(int))
    one, other = (
        lk.fit("s ~ x + g", frame, trials="n", **options),
        lk.fit("s ~ x + g", single, **options),
    )
    assert_allclose(statistics(one, frame), statistics(other, single), rtol=1e-6)
    assert one.nobs == len(frame)
    assert_allclose(np.square(one.influence()["resid_deviance"]).sum(), one.deviance)
    assert_allclose(
        one.influence()["leverage"], other.influence()["leverage"].groupby(level=0).sum()
    )


def test_a_row_of_trials_is_one_unit_of_the_sandwich(frame):
    grouped = lk.fit("s ~ x", frame, trials="n", cov="HC0")
    clustered = lk.fit("s ~ x", frame.assign(row=frame.index), trials="n", cluster="row")
    assert_allclose(grouped.cov, clustered.cov * (1 - 1 / len(frame)))


def test_the_scale_of_sampling_weights_does_not_matter(frame):
    scaled = frame.assign(w=frame["w"] / 977)
    one, other = (lk.fit("y ~ x + g", data, sampling_weights="w") for data in (frame, scaled))
    assert_allclose(statistics(one, frame), statistics(other, scaled), rtol=1e-6)
    assert one.nobs == np.count_nonzero(frame["w"])


def of_slopes(fit, data, unit):
    """What no origin of x affects, with its unit taken out."""
    per = np.array([[unit], [1.0]])
    effects = fit.marginal_effects()[["estimate", "se"]]
    found = [fit.confint()[1:] * per, effects * per, fit.wald_tests(), fit.gvif()]
    found += [fit.predict_interval(data), fit.influence(), fit.null_deviance]
    if fit.model.result.covariance == "model":
        found += [fit.lr_tests(), fit.confint(method="profile")[1:] * per]
    return np.concatenate([np.ravel(part) for part in found])


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cov": "HC3"}, {"cluster": "site"}])
@pytest.mark.parametrize(("unit", "origin"), [(1e150, 0), (1e-150, 0), (1024, 1.7e9), (1, 2**40)])
def test_unit_and_origin_of_a_column(frame, unit, origin, options):
    frame["x"] = (frame["x"] * 1024).round() / 1024
    moved = frame.assign(x=frame["x"] * unit + origin)
    one, other = (lk.fit("y ~ x + z", data, **options) for data in (frame, moved))
    assert_allclose(of_slopes(other, moved, unit), of_slopes(one, frame, 1), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cov": "HC3"}, {"cluster": "site"}])
def test_columns_collinear_to_six_digits(frame, options):
    frame["near"] = frame["x"] + 1e-6 * frame["z"]
    plain, tangled = (lk.fit(f"y ~ x + {other}", frame, **options) for other in ("z", "near"))
    assert_allclose(tangled.confint().loc["near"] * 1e-6, plain.confint().loc["z"], rtol=1e-6)
    assert_allclose(tangled.contrast({"x": 1, "near": 1}), plain.contrast({"x": 1}), rtol=1e-6)
    assert_allclose(tangled.predict_interval(frame), plain.predict_interval(frame), rtol=1e-6)
    effects = tangled.marginal_effects().loc["near", ["estimate", "se"]] * 1e-6
    assert_allclose(effects, plain.marginal_effects().loc["z", ["estimate", "se"]], rtol=1e-6)
    if "firth" in options:
        assert_allclose(tangled.p_value["near"], plain.p_value["z"], rtol=1e-6)
        assert_allclose(tangled.penalized_loglik - plain.penalized_loglik, np.log(1e-6))


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.floats(-30, 30))
def test_reordering_rescaling_and_swapping_labels(seed, exponent):
    rng, unit = np.random.default_rng(seed), 10.0**exponent
    data = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    data["y"] = np.where(rng.logistic(size=90) < data["a"], "yes", "no")
    other = data.assign(b=data["b"] * unit).iloc[rng.permutation(90), ::-1]
    fit, swapped = lk.fit("y ~ .", data), lk.fit("y ~ .", other, positive="no")
    assert_allclose(swapped.coef[fit.coef.index] * [1, 1, unit, 1], -fit.coef, atol=1e-8)
    assert_allclose(swapped.p_value[fit.coef.index], fit.p_value, rtol=1e-6)
    assert_allclose(swapped.predict_proba(other).sort_index(), fit.predict_proba(data))
    assert_allclose(swapped.evaluate(other).auc, fit.evaluate(data).auc)


@pytest.mark.parametrize("response", ["y", "k"])
@pytest.mark.parametrize("cov", ["model", "HC3", "cluster"])
def test_sparse_dense_and_formula(frame, response, cov):
    X = pd.DataFrame({"x0": frame["x"].clip(0), "x1": frame["z"] + 1e9, "x2": frame["flag"]})
    clustered = cov == "cluster"
    options = {"weight": frame["w"], "cluster": frame["site"]} if clustered else {"cov": cov}
    roles = {"weights": "w", "cluster": "site"} if clustered else options
    expected = lk.fit(f"{response} ~ x0 + x1 + x2", frame.join(X), **roles)
    for stored in (X, sparse.csc_matrix(X.to_numpy())):
        training = fit_arrays(stored, frame[response].to_numpy(), Settings(), **options)
        fit = lk.Fit(training.model, training)
        assert_allclose(fit.confint(), expected.confint(), rtol=1e-6)
        assert_allclose(fit.influence(), expected.influence(), rtol=1e-6)
        assert_allclose(fit.predict_interval(stored), expected.predict_interval(X), rtol=1e-6)


def test_an_aliased_column_changes_nothing_else(frame):
    with pytest.warns(lk.AliasingWarning, match="twice"):
        fit = lk.fit("y ~ x + twice + z", frame.assign(twice=2 * frame["x"]))
    plain = lk.fit("y ~ x + z", frame)
    assert (fit.aliased, fit.n_params) == (["twice"], 3)
    assert fit.confint(method="profile").loc["twice"].isna().all()
    assert_allclose(fit.confint(method="profile").drop("twice"), plain.confint(method="profile"))
    assert_allclose(fit.gvif().drop("twice"), plain.gvif())
    assert_allclose(fit.lr_tests().loc["z"], plain.lr_tests().loc["z"])
    assert fit.lr_tests().loc["x", "df"] == 0


def test_multinomial_offsets_shift_the_coefficients(frame):
    frame = frame.assign(a=frame["o"], b=frame["o"] + 2 * frame["x"], c=frame["o"] - 1)
    fit, plain = lk.fit("k ~ x", frame, offset=["a", "b", "c"]), lk.fit("k ~ x", frame)
    assert_allclose(fit.coef - plain.coef, [[0, 1], [-2, 0]], atol=1e-8)
    assert_allclose(fit.predict_interval(frame), plain.predict_interval(frame), rtol=1e-6)
