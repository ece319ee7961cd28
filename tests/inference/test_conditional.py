"""Conditional logit, against R and against a list of every subset of each stratum."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logit, logsumexp, softmax
from shared_data import needs_shared, reference_case, reference_names

import logitkit as lk
from logitkit.diagnoses import NotValid


def fit(formula, data, **options):
    return lk.fit(formula, data, strata="site", **options)


def enumerated(data, coef, offset=None):
    """Each stratum's log-likelihood, score and information."""
    parts = []
    for _, rows in data.groupby("site"):
        X, y = rows[list(coef.index)].to_numpy(float), rows.y.to_numpy()
        eta = X @ coef.to_numpy() + (0 if offset is None else rows[offset].to_numpy())
        subsets = np.array(
            [np.isin(range(len(y)), c) for c in combinations(range(len(y)), y.sum())]
        )
        chance, sums = softmax(subsets @ eta), subsets @ X
        spread = sums - chance @ sums
        loglik = y @ eta - logsumexp(subsets @ eta)
        parts.append((loglik, y @ X - chance @ sums, spread.T * chance @ spread))
    return map(np.array, zip(*parts, strict=True))


@needs_shared
@pytest.mark.parametrize("name", reference_names("conditional"))
def test_reference(name):
    case = reference_case(name)
    close, strata = {"rtol": case["rtol"], "atol": case["atol"]}, case["options"]["strata"]
    got = lk.fit(case["formula"], case["path"], strata=strata, positive=case["positive"])
    for key in ("coef", "se"):
        assert set(getattr(got, key).index) == set(case[key])
        assert_allclose(getattr(got, key)[list(case[key])], list(case[key].values()), **close)
    for key in ("loglik", "deviance", "null_deviance", "aic", "nobs", "n_params", "n_missing"):
        assert_allclose(getattr(got, key), case[key], **close)
    assert got.strata == (case["n_strata"], case["n_strata_informative"], case["nobs_informative"])


def test_the_fit_is_the_optimum_of_the_enumerated_likelihood(frame):
    got = fit("y ~ x + z + flag", frame, offset="o")
    loglik, scores, information = enumerated(frame, got.coef, "o")
    assert_allclose(got.loglik, loglik.sum(), rtol=1e-12)
    assert_allclose(scores.sum(axis=0), 0, atol=1e-7)
    assert_allclose(got.cov, np.linalg.inv(information.sum(axis=0)), rtol=1e-9)
    assert_allclose(got.null_deviance, -2 * next(enumerated(frame, 0 * got.coef, "o")).sum())
    assert_allclose(
        fit("y ~ x + z + flag", frame, positive=0).coef, -fit("y ~ x + z + flag", frame).coef
    )


def test_robust_covariance_sums_scores_over_strata_and_clusters(frame):
    data = frame.assign(town=frame.site // 3, share=1 + frame.site % 4)
    got = fit("y ~ x + z", data, cluster="town")
    _, scores, information = enumerated(data, got.coef)
    bread, sites = np.linalg.inv(information.sum(axis=0)), np.unique(data.site)
    sums = pd.DataFrame(scores).groupby(sites // 3).sum().to_numpy()
    sums = sums[sums.any(axis=1)]
    assert_allclose(got.cov, len(sums) / (len(sums) - 1) * bread @ sums.T @ sums @ bread)
    got = fit("y ~ x + z", data, sampling_weights="share")
    _, scores, information = enumerated(data, got.coef)
    weight = 1 + sites % 4
    bread, scores = np.linalg.inv(information.T @ weight), scores * weight[:, None]
    assert_allclose(scores.sum(axis=0), 0, atol=1e-6)
    assert_allclose(got.cov, bread @ scores.T @ scores @ bread)


def test_profile_limits_and_likelihood_ratios(frame):
    got = fit("y ~ x + g", frame)
    for limit in got.confint(method="profile").loc["x"]:
        held = fit("y ~ g", frame.assign(held=limit * frame.x), offset="held")
        assert_allclose(held.deviance - got.deviance, 3.841458820694124, rtol=1e-6)
    smaller = fit("y ~ x", frame)
    assert_allclose(got.lr_tests().loc["g"].iloc[:2], [smaller.deviance - got.deviance, 2])
    assert_allclose(got.compare(smaller), got.lr_tests().loc["g"])
    assert fit("y ~ x + z", frame).compare(fit("y ~ I(x - z)", frame))["df"] == 1
    with pytest.raises(NotValid, match="not nested"):
        got.compare(fit("y ~ z", frame))
    with pytest.raises(NotValid, match="same strata"):
        got.compare(fit("y ~ x", frame.assign(site=frame.site // 2)))


def test_large_strata_with_extreme_scores_give_the_noncentral_hypergeometric():
    table = [(1, 1, 330), (1, 0, 170), (0, 1, 170), (0, 0, 330)]
    data = pd.DataFrame([(x, y) for x, y, count in table for _ in range(count)], columns=["x", "y"])
    sure = pd.DataFrame({"x": [3000.0, -3000.0] * 20, "y": [1, 0] * 20})
    got = fit("y ~ x", pd.concat([data, sure]).assign(site=0))

    def law(coef):
        return stats.nchypergeom_fisher(1000, 500, 500, np.exp(coef))

    coef = optimize.brentq(lambda coef: law(coef).mean() - 330, 0, 3, xtol=1e-13)
    assert_allclose(got.coef, coef, rtol=1e-7)
    assert_allclose(got.se, 1 / law(coef).std(), rtol=1e-6)
    assert_allclose(got.loglik, law(coef).logpmf(330) - 2 * math.log(math.comb(500, 330)))


def test_pairs_in_many_blocks_are_a_binary_fit_to_differences():
    rng, names = np.random.default_rng(0), list("abcdef")
    first, second = rng.normal(size=(2, 25_000, 6))
    wins = 1 * (rng.logistic(size=25_000) < (first - second)[:, 0])
    data = pd.DataFrame(np.r_[first, second], columns=names)
    got = fit("y ~ .", data.assign(y=np.r_[wins, 1 - wins], site=np.tile(range(25_000), 2)))
    binary = lk.fit("y ~ . - 1", pd.DataFrame(first - second, columns=names).assign(y=wins))
    assert_allclose([got.coef, got.se], [binary.coef, binary.se], rtol=1e-6, atol=1e-9)


def test_what_carries_no_information_is_reported(frame):
    plain = fit("y ~ x", frame)
    idle = pd.DataFrame({"site": [90, 90, 91], "y": [1, 1, 0], "x": [1.0, 2.0, 3.0]})
    data = pd.concat([frame, idle]).assign(age=lambda d: 0.1 * d.site, both=lambda d: d.x + d.site)
    with pytest.warns(lk.AliasingWarning) as caught:
        got = fit("y ~ age + x + both", data)
    assert "do not vary within any stratum of 'site' that has both outcomes: age." in str(
        caught[0].message
    )
    assert "left out: both." in str(caught[1].message)
    assert_allclose([got.coef["x"], got.se["x"]], [plain.coef["x"], plain.se["x"]])
    assert got.strata == (plain.strata.strata + 2, *plain.strata[1:])
    assert f"no information in {got.strata.strata - got.strata.informative} " in " ".join(
        got.summary().split()
    )
    with pytest.warns(lk.AliasingWarning):
        assert_allclose(fit("y ~ age + x", data).lr_tests().loc["x"], plain.lr_tests().loc["x"])
    assert_allclose(fit("y ~ x", frame.assign(x=frame.x + 1e6 * frame.site)).se, plain.se)


@pytest.mark.parametrize("y", [0, 1])
def test_an_outlier_on_its_right_side_changes_nothing(frame, y):
    row = frame.index[frame.y == y][0]
    got = fit("y ~ x + z", frame.assign(x=frame.x.where(frame.index != row, (2 * y - 1) * 1e15)))
    rest = fit("y ~ x + z", frame.drop(row))
    assert_allclose([got.coef, got.se], [rest.coef, rest.se], rtol=1e-6)


def test_separation_names_the_term_and_fits_the_rest_without_its_rows(frame):
    rare = (frame.y == 1) & (frame.index < 25)
    with pytest.warns(lk.SeparationWarning, match=r"infinity: rare\."):
        got = fit("y ~ x + rare + g", frame.assign(rare=1 * rare))
    rest = fit("y ~ x + g", frame[~rare])
    assert got.infinite == {"rare": 1}
    assert_allclose(got.se.dropna(), rest.se, rtol=1e-6)
    assert_allclose(got.confint(method="profile").dropna(), rest.confint(method="profile"), 1e-6)
    assert_allclose(got.loglik, rest.loglik)
    # These overlap between strata, but within none.
    with pytest.warns(lk.SeparationWarning):
        got = fit("y ~ v", frame.assign(v=frame.site - frame.y + 0.1 * frame.x))
    assert got.infinite == {"v": -1}


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalties_meet_their_optimality_conditions(frame, l1_ratio):
    got = fit("y ~ x + z + flag", frame, C=0.2, l1_ratio=l1_ratio)
    _, scores, _ = enumerated(frame, got.coef)
    coef = got.coef.to_numpy()
    left = 0.2 * scores.sum(axis=0) - (1 - l1_ratio) * coef
    assert_allclose(left[coef != 0], l1_ratio * np.sign(coef[coef != 0]), atol=1e-6)
    assert (np.abs(left) <= l1_ratio + 1e-6).all()
    options = {"C": 0.2, "l1_ratio": l1_ratio, "standardize": True}
    one, other = (fit("y ~ x + g", data, **options) for data in (frame, frame[::-1]))
    assert_allclose(one.coef, other.coef, atol=1e-7)


def test_predictions_are_within_the_stratum_given_one_event(frame):
    got = fit("y ~ x + z", frame, offset="o")
    new = frame[frame.groupby("site").x.transform("size") > 1]

    def chances(coef):
        return (new[["x", "z"]] @ coef + new.o).groupby(new.site).transform(softmax)

    coef = got.coef.to_numpy()
    assert_allclose(got.predict_proba(new)[1], chances(coef))
    slopes = [logit(chances(coef + s)) - logit(chances(coef - s)) for s in 1e-5 * np.eye(2)]
    variance = np.einsum("in,ij,jn->n", slopes, got.cov, slopes) / 4e-10
    assert_allclose(got.predict_interval(new).link_se, np.sqrt(variance), rtol=1e-6)
    assert "given one event in it" in " ".join(got.summary().split())
    odd = pd.DataFrame({"x": [1e4, 0, 1, np.nan, 1], "z": 0, "o": 0, "site": [1, 1, 2, 2, None]})
    with pytest.warns(lk.DataWarning, match="within the stratum"):
        assert_allclose(got.predict_proba(odd)[1], [1, 0, 1, np.nan, np.nan])
    with pytest.raises(ValueError, match="need the column 'site'"):
        got.predict(new.drop(columns="site"))


def test_evaluation_takes_the_strata_with_one_event(frame):
    frame = frame.assign(site=frame.index // 3)
    got, sites = fit("y ~ x", frame), frame.groupby("site").y
    single = frame[(sites.transform("sum") == 1) & (sites.transform("size") > 1)]
    with pytest.warns(lk.DataWarning, match="do not have one event"):
        evaluation = got.evaluate(frame)
    assert (evaluation.n_used, np.isnan(evaluation.auc_se)) == (len(single), True)
    assert_allclose(evaluation.brier, np.mean((got.predict_proba(single)[1] - single.y) ** 2))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cluster": "g"}, "must nest within clusters, but stratum"),
        ("y ~ x", {"weights": "n"}, "strata cannot go with weights"),
        ("y ~ x", {"sampling_weights": "n"}, "'n' varies within stratum"),
        ("s ~ x", {"trials": "n"}, "strata cannot go with trials"),
        ("y ~ x", {"cov": "HC3"}, "no leverage"),
        ("y ~ x", {"firth": True}, "does not apply to conditional"),
        ("k ~ x", {}, "two classes"),
        ("y ~ site", {}, "No term varies"),
        ("y ~ 1", {}, "No term varies"),
        ("y ~ x", {"strata": "copy"}, "No stratum of 'copy' has both"),
    ],
)
def test_refusals(frame, formula, options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(formula, frame.assign(copy=frame.y), **{"strata": "site"} | options)


def test_a_stratum_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="too large"):
        fit("y ~ x", pd.DataFrame({"y": [0, 1] * 5000, "x": range(10_000), "site": 1}))


def test_statistics_that_are_not_defined_are_refused(frame):
    got = fit("y ~ x", frame)
    for ask in (got.marginal_effects, got.influence, lambda: got.bic, lambda: got.thresholds):
        with pytest.raises(NotValid, match="conditional"):
            ask()
