"""Proportional odds, against R and against a likelihood written from its definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, logit
from shared_data import needs_shared, reference_case, reference_names

import logitkit as lk
from logitkit.diagnoses import NotValid

ORDER = ["poor", "fair", "good", "best"]


@pytest.fixture
def grades(frame):
    latent = frame.x - 0.5 * frame.z + np.random.default_rng(1).logistic(size=len(frame))
    rank = np.digitize(latent, [-1, 0.2, 1.3])
    return frame.assign(rank=rank, grade=np.array(ORDER)[rank], x=frame.x + 3)


def fit(formula, data, **options):
    return lk.fit(formula, data, order=ORDER, **options)


def class_probabilities(below):
    return np.diff(expit(below), prepend=0, append=1, axis=1)


def row_logs(data, theta, columns=("x", "z"), offset=0.0):
    """`theta` is the slopes and then the thresholds; it may be complex."""
    eta = data[list(columns)].to_numpy() @ theta[: len(columns)] + offset
    return logs_of(data, theta[len(columns) :] - eta[:, None])


def logs_of(data, below):
    p = np.diff(1 / (1 + np.exp(-below)), prepend=0, append=1, axis=1)
    return np.log(p[np.arange(len(data)), data["rank"]])


def jacobian(function, at):
    return np.array([function(at + 1e-30j * e).imag / 1e-30 for e in np.eye(len(at))]).T


def hessian(function, at):
    steps = 1e-5 * np.eye(len(at))
    return np.array([jacobian(function, at + s) - jacobian(function, at - s) for s in steps]) / 2e-5


def parameters(fitted):
    return np.r_[fitted.coef, fitted.thresholds]


@needs_shared
@pytest.mark.parametrize("name", reference_names("ordinal"))
def test_reference(name):
    case = reference_case(name)
    options, close = case["options"], {"rtol": case["rtol"], "atol": case["atol"]}
    got = lk.fit(
        case["formula"], case["path"], order=options["order"], weights=options.get("weights")
    )
    for key in ("coef", "se", "thresholds", "thresholds_se"):
        assert set(getattr(got, key).index) == set(case[key])
        assert_allclose(getattr(got, key)[list(case[key])], list(case[key].values()), **close)
    for key in (
        "loglik",
        "deviance",
        "null_deviance",
        "aic",
        "bic",
        "nobs",
        "n_params",
        "n_missing",
    ):
        assert_allclose(getattr(got, key), case[key], **close)
    predicted = got.predict_proba(case["path"])
    assert list(predicted) == options["order"]
    assert_allclose(predicted.iloc[case["predict"]["rows"]], case["predict"]["prob"], **close)


def test_the_fit_is_the_optimum_and_its_covariance_the_inverse_information(grades):
    got = fit("grade ~ x + z", grades, weights="w", offset="o")

    def loglik(theta):
        return grades.w.to_numpy() @ row_logs(grades, theta, offset=grades.o.to_numpy())

    assert_allclose(got.loglik, loglik(parameters(got)), rtol=1e-12)
    assert_allclose(jacobian(loglik, parameters(got)), 0, atol=1e-6)
    assert_allclose(got.cov, np.linalg.inv(-hessian(loglik, parameters(got))), rtol=1e-6)
    assert list(got.cov) == ["x", "z", "poor|fair", "fair|good", "good|best"]
    repeated = fit("grade ~ x + z", grades.loc[grades.index.repeat(grades.w)], offset="o")
    assert_allclose(got.proportional_odds_test(), repeated.proportional_odds_test(), rtol=1e-6)
    assert_allclose(got.null_deviance, fit("grade ~ 1", grades, weights="w", offset="o").deviance)


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"cov": "HC0"}, {"cov": "HC1"}])
def test_robust_covariance(grades, options):
    plain, got = fit("grade ~ x + z", grades), fit("grade ~ x + z", grades, **options)
    scores = pd.DataFrame(jacobian(lambda theta: row_logs(grades, theta), parameters(got)))
    factor = 160 / 155 if options.get("cov") == "HC1" else 1
    if "cluster" in options:
        scores = scores.groupby(grades.site).sum()
        factor = len(scores) / (len(scores) - 1)
    bread, scores = plain.cov.to_numpy(), scores.to_numpy()
    assert_allclose(got.cov, factor * bread @ scores.T @ scores @ bread, rtol=1e-8)
    with pytest.raises(NotValid, match="independent rows"):
        got.proportional_odds_test()


def test_profile_limits_and_likelihood_ratios(grades):
    got = fit("grade ~ x + z", grades)
    for limit in got.confint(method="profile").loc["x"]:
        held = fit("grade ~ z", grades.assign(held=limit * grades.x), offset="held")
        assert_allclose(held.deviance - got.deviance, 3.841458820694124, rtol=1e-6)
    for limit in got.contrast({"fair|good": 1}, method="profile")[["lower", "upper"]]:
        best = optimize.minimize(
            lambda free, at=limit: -row_logs(grades, np.insert(free, 3, at)).sum(),
            np.delete(parameters(got), 3) + (limit - parameters(got)[3]) * np.r_[0, 0, 1, 1],
            method="Nelder-Mead",
            options={"fatol": 1e-10, "xatol": 1e-7},
        )
        assert_allclose(2 * best.fun - got.deviance, 3.841458820694124, rtol=1e-5)
    assert_allclose(got.contrast({"fair|good": 1})["se"], got.thresholds_se["fair|good"])
    smaller = fit("grade ~ z", grades)
    assert_allclose(got.lr_tests().loc["x", "chisq"], smaller.deviance - got.deviance)
    assert_allclose(got.compare(smaller), got.lr_tests().loc["x"])
    with pytest.raises(NotValid, match="multinomial"):
        got.compare(lk.fit("grade ~ x + z", grades))


def test_the_score_test_of_proportional_odds(grades):
    got, X = fit("grade ~ x + z", grades), grades[["x", "z"]].to_numpy()

    def loglik(theta):
        slopes = theta[:2, None] + np.c_[np.zeros(2), theta[5:].reshape(2, 2)]
        return logs_of(grades, theta[2:5] - X @ slopes).sum()

    at = np.r_[parameters(got), np.zeros(4)]
    score, information = jacobian(loglik, at), -hessian(loglik, at)
    table = got.proportional_odds_test()
    for term, freed in {"(all terms)": [5, 6, 7, 8], "x": [5, 6], "z": [7, 8]}.items():
        own = [*range(5), *freed]
        expected = score[own] @ np.linalg.solve(information[np.ix_(own, own)], score[own])
        assert_allclose(table.loc[term, ["chisq", "df"]], [expected, len(freed)], rtol=1e-5)
    assert f"chi-square {table.chisq.iloc[0]:.2f} on 4 df" in got.summary()
    tangled = fit("grade ~ x + close", grades.assign(close=grades.x + 1e-6 * grades.z))
    assert_allclose(tangled.proportional_odds_test().iloc[0], table.iloc[0], rtol=1e-5)


def test_intervals_effects_and_evaluation(grades):
    got, X = fit("grade ~ x + z", grades), grades[["x", "z"]].to_numpy()
    theta, cov = parameters(got), got.cov.to_numpy()

    def probabilities(theta, shift=0.0):
        return class_probabilities(theta[2:] - (X @ theta[:2] + shift * theta[0])[:, None])

    def errors(function):
        steps = 1e-4 * np.eye(5)
        slopes = np.array([function(theta + s) - function(theta - s) for s in steps]) / 2e-4
        return np.sqrt(np.einsum("i...,ij,j...->...", slopes, cov, slopes))

    def effect(theta):
        return (probabilities(theta, 1e-4) - probabilities(theta, -1e-4)).mean(axis=0) / 2e-4

    intervals, effects = got.predict_interval(grades), got.marginal_effects().xs("x", level=1)
    assert_allclose(intervals["prob"], probabilities(theta), rtol=1e-10)
    assert_allclose(intervals["link_se"], errors(lambda t: logit(probabilities(t))), rtol=1e-5)
    assert_allclose(effects.estimate, effect(theta), rtol=1e-6)
    assert_allclose(effects.se, errors(effect), rtol=1e-5)
    assert_allclose(got.evaluate(grades).log_loss, -got.loglik / 160)
    assert list(got.predict(grades)) == [ORDER[k] for k in probabilities(theta).argmax(axis=1)]
    assert_allclose(got.influence().leverage.sum(), 5)
    far = got.predict_proba(pd.DataFrame({"x": [-1e300, 1e20], "z": 0.0}))
    assert_allclose(far, [[1, 0, 0, 0], [0, 0, 0, 1]])


def test_two_ordered_classes_are_the_binary_model(frame):
    got = lk.fit("y ~ x + g", frame, order=[0, 1], cov="HC3")
    binary = lk.fit("y ~ x + g", frame, cov="HC3")
    assert_allclose(np.r_[-got.thresholds, got.coef], binary.coef)
    assert_allclose(np.r_[got.thresholds_se, got.se], binary.se)
    assert_allclose(got.influence(), binary.influence().abs())
    assert_allclose(got.gvif(), binary.gvif())


def test_an_ordered_categorical_brings_its_order(grades):
    typed = grades.assign(grade=pd.Categorical(grades.grade, ORDER, ordered=True))
    got = lk.fit("grade ~ x + g - 1", typed)
    assert (got.family, got.classes) == ("ordinal", ORDER)
    assert_allclose(parameters(got), parameters(fit("grade ~ x + g", grades)))
    two = grades.assign(y=pd.Categorical.from_codes(grades.y, ["low", "high"], ordered=True))
    assert lk.fit("y ~ x", two).positive == "high"


def test_aliasing_and_a_far_origin(grades):
    plain = fit("grade ~ x + z", grades)
    with pytest.warns(lk.AliasingWarning, match="left out: one, twice"):
        got = fit("grade ~ one + x + twice + z", grades.assign(one=1, twice=2 * grades.x))
    assert_allclose(got.se.dropna(), plain.se)
    assert_allclose(got.thresholds, plain.thresholds)
    assert_allclose(got.proportional_odds_test().dropna(), plain.proportional_odds_test())
    assert_allclose(fit("grade ~ x + z", grades.assign(x=grades.x + 1e8)).se, plain.se, rtol=1e-6)


def test_a_level_at_the_top_is_infinite_and_the_rest_are_fitted_without_it(grades):
    rare = (grades["rank"] == 3) & (grades.index < 30)
    with pytest.warns(lk.SeparationWarning, match=r"infinity: rare\."):
        got = fit("grade ~ x + rare", grades.assign(rare=1 * rare))
    rest = fit("grade ~ x", grades[~rare])
    assert got.infinite == {"rare": 1}
    assert np.isnan(got.se["rare"])
    assert_allclose(np.r_[got.se["x"], got.thresholds_se], np.r_[rest.se, rest.thresholds_se])
    assert_allclose(got.confint(method="profile").iloc[:1], rest.confint(method="profile"))


def test_separation_names_the_thresholds_that_go_too(grades):
    with pytest.warns(lk.SeparationWarning, match=r"infinity: upper, fair\|good, good\|best\."):
        got = fit("grade ~ x + upper", grades.assign(upper=1 * (grades["rank"] > 1)))
    assert got.infinite == {"upper": 1, "fair|good": 1, "good|best": 1}
    assert np.isfinite(got.thresholds_se["poor|fair"])
    with pytest.warns(lk.SeparationWarning, match=r"infinity: low, poor\|fair\."):
        got = fit("grade ~ x + low", grades.assign(low=1 * (grades["rank"] == 0)))
    assert got.infinite == {"low": -1, "poor|fair": -1}
    with pytest.warns(lk.SeparationWarning):
        got = fit("grade ~ rank", grades)
    assert_allclose(got.predict_proba(grades), np.eye(4)[grades["rank"]], atol=1e-12)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalties_meet_their_optimality_conditions(grades, l1_ratio):
    columns, C = ("x", "z", "o", "flag"), 0.1
    got = fit("grade ~ x + z + o + flag", grades, C=C, l1_ratio=l1_ratio)
    pull = C * jacobian(lambda theta: row_logs(grades, theta, columns).sum(), parameters(got))
    coef = got.coef.to_numpy()
    left = pull[:4] - (1 - l1_ratio) * coef
    assert_allclose(pull[4:], 0, atol=1e-6)
    assert_allclose(left[coef != 0], l1_ratio * np.sign(coef[coef != 0]), atol=1e-6)
    assert (np.abs(left) <= l1_ratio + 1e-6).all()
    assert "Thresholds" in got.summary()


def test_many_rows_in_blocks_with_a_rare_class():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(50_000, 6)), columns=list("abcdef"))
    data["rank"] = np.digitize(data.a + rng.logistic(size=len(data)), [-1, 1, 1.001])
    got = lk.fit("rank ~ .", data, order=range(4))
    score = jacobian(lambda theta: row_logs(data, theta, "abcdef").sum(), parameters(got))
    assert score @ got.cov @ score < 1e-10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": ORDER[:3]}, "lacks 'best'"),
        ({"order": [*ORDER[:3], "bset"]}, "lacks 'best'.*'bset'"),
        ({"order": [*ORDER, "poor"]}, "repeats 'poor'"),
        ({"order": "poor"}, "order must list"),
        ({"order": set(ORDER)}, "order must list"),
        ({"strata": "site"}, "order cannot go with strata"),
        ({"trials": "n"}, "order cannot go with trials"),
        ({"positive": "best"}, "positive does not apply"),
        ({"offset": ["o", "z"]}, "one column"),
        ({"firth": True}, "does not apply to ordinal"),
        ({"solver": "gd"}, "does not apply to ordinal"),
    ],
)
def test_refusals(grades, options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit("grade ~ x", grades, **{"order": ORDER} | options)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_score_test_is_free_of_units(frame, unit):
    plain, scaled = (
        lk.fit("k ~ x + g", table, order=list("pqr")).proportional_odds_test()
        for table in (frame, frame.assign(x=frame.x * unit))
    )
    np.testing.assert_allclose(scaled, plain, rtol=1e-7)
