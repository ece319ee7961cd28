"""Each statistic against its definition, computed the slow way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import logitkit as lk
from logitkit.inference import numerics


def columns(frame):
    return np.column_stack([np.ones(len(frame)), frame["x"], frame["z"]])


def probabilities(X, coef):
    eta = X @ coef.reshape(-1, X.shape[1]).T
    odds = np.exp(np.column_stack([np.zeros(len(X)), eta]))
    return odds / odds.sum(axis=1, keepdims=True)


def row_information(x, p):
    return np.kron((np.diag(p) - np.outer(p, p))[1:, 1:], np.outer(x, x))


def flat(table):
    return table.to_numpy().T.ravel()


def pieces(fit, frame, response):
    X = columns(frame)
    p = probabilities(X, flat(fit.coef))
    residual = (pd.get_dummies(frame[response]).to_numpy() - p)[:, 1:]
    scores = np.array([np.kron(r, x) for r, x in zip(residual, X, strict=True)])
    return scores, np.array(list(map(row_information, X, p)))


@pytest.mark.parametrize("response", ["y", "k"])
def test_sandwiches_and_influence(frame, response, monkeypatch):
    # Short runs of rows make clusters straddle them.
    monkeypatch.setattr(numerics, "_RUN_ENTRIES", 1)
    formula = f"{response} ~ x + z"
    fit = lk.fit(formula, frame)
    scores, informations = pieces(fit, frame, response)
    information, (rows, size) = informations.sum(axis=0), scores.shape
    bread = np.linalg.inv(information)
    hc0 = bread @ scores.T @ scores @ bread
    moves = np.linalg.solve(information - informations, scores[..., None])[..., 0]
    sums = pd.DataFrame(scores).groupby(frame["site"]).sum().to_numpy()
    clustered = bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)

    assert_allclose(fit.cov, bread)
    assert_allclose(lk.fit(formula, frame, cov="HC0").cov, hc0)
    assert_allclose(lk.fit(formula, frame, cov="HC1").cov, hc0 * rows / (rows - size))
    assert_allclose(lk.fit(formula, frame, cov="HC3").cov, moves.T @ moves)
    assert_allclose(lk.fit(formula, frame, cluster="site").cov, clustered)
    influence = fit.influence()
    assert_allclose(influence["leverage"], np.einsum("ijk,kj->i", informations, bread))
    assert_allclose(influence["cooks_distance"], (moves @ information * moves).sum(axis=1) / size)
    assert_allclose(np.square(influence["resid_deviance"]).sum(), fit.deviance)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("response", ["y", "k"])
def test_profile_limits_raise_the_deviance_as_far_as_they_should(frame, response, firth):
    frame = frame[:40]
    fit = lk.fit(f"{response} ~ x + z", frame, firth=firth)
    X, labels = columns(frame), pd.factorize(frame[response], sort=True)[0]

    def deviance(coef):
        p = probabilities(X, coef)
        value = -2 * np.log(p[np.arange(len(X)), labels]).sum()
        if firth:
            W = (p[:, :, None] * (np.eye(p.shape[1]) - p[:, None]))[:, 1:, 1:]
            information = np.einsum("ikl,ia,ib->kalb", W, X, X).reshape(len(coef), -1)
            value -= np.linalg.slogdet(information)[1]
        return value

    def rise(position, value):
        start = np.delete(flat(fit.coef), position)
        best = optimize.minimize(lambda free: deviance(np.insert(free, position, value)), start)
        return best.fun - deviance(flat(fit.coef))

    limits = fit.confint(0.9, "profile").to_numpy()
    rises = [rise(position, limit) for position in (0, 1) for limit in limits[position]]
    assert_allclose(rises, stats.chi2.ppf(0.9, 1), rtol=1e-6)
    if firth:
        assert_allclose(flat(fit.p_value)[1], stats.chi2.sf(rise(1, 0.0), 1), rtol=1e-6)
        assert_allclose(fit.penalized_loglik, -deviance(flat(fit.coef)) / 2)


@pytest.mark.parametrize("response", ["y", "k"])
def test_marginal_effects_by_finite_differences(frame, response):
    frame["dose"] = np.exp(3 * frame["z"])
    fit = lk.fit(f"{response} ~ x * flag + I(x ** 2) + log(dose)", frame)
    first = int(response == "y")

    def mean(coef, per=1.0, **changes):
        d = frame.assign(**changes)
        named = {"Intercept": 1.0, "x:flag": d.x * d.flag, "I(x ** 2)": d.x**2}
        X = d.assign(**named, **{"log(dose)": np.log(d.dose)})[fit.coef.index].to_numpy()
        return (probabilities(X, coef).T / per).mean(axis=1)[first:]

    def effects(coef, h=1e-4):
        dose = frame.dose.to_numpy()
        up, down = (mean(coef, 2 * h * dose, dose=dose * (1 + s)) for s in (h, -h))
        slope = (mean(coef, x=frame.x + h) - mean(coef, x=frame.x - h)) / (2 * h)
        return np.column_stack([slope, mean(coef, flag=1) - mean(coef, flag=0), up - down]).ravel()

    coef, got = flat(fit.coef), fit.marginal_effects()
    # An imaginary step, since a difference of differences would be mostly rounding.
    jacobian = np.array([effects(coef + 1e-20j * unit).imag * 1e20 for unit in np.eye(len(coef))])
    assert_allclose(got["estimate"], effects(coef), rtol=1e-6)
    assert_allclose(got["se"], np.sqrt(np.diag(jacobian.T @ fit.cov.values @ jacobian)), rtol=1e-6)


def test_a_step_has_no_derivative(frame):
    effects = lk.fit("y ~ I(x > 0) + z", frame).marginal_effects()["estimate"]
    assert effects.isna().tolist() == [True, False]


def test_type_two_tests_and_comparisons_are_refits(frame):
    full, additive, plain = (lk.fit(f"y ~ {terms}", frame) for terms in ("x * g", "x + g", "x"))
    tests = full.lr_tests()
    assert_allclose(tests.loc["x:g"], full.compare(additive))
    assert_allclose(tests.loc["g"], plain.compare(additive))
    assert_allclose(tests.loc["g", ["chisq", "df"]], [plain.deviance - additive.deviance, 2])
    assert lk.fit("y ~ x", frame, offset="z").compare(lk.fit("y ~ x + z", frame))["df"] == 1
    assert plain.compare(lk.fit("y ~ bs(x, df=5)", frame))["df"] == 4


def test_wald_tests_contrasts_and_gvif(frame):
    fit = lk.fit("y ~ x + g + z", frame, cov="HC1")
    own = ["g[T.b]", "g[T.c]"]
    coef, cov = fit.coef[own].to_numpy(), fit.cov.loc[own, own].to_numpy()
    assert_allclose(fit.wald_tests().loc["g", "chisq"], coef @ np.linalg.solve(cov, coef))
    relevelled = lk.fit("y ~ x + C(g, contr.treatment('c')) + z", frame, cov="HC1")
    contrast = fit.contrast({"g[T.b]": 1, "g[T.c]": -1})
    expected = [table.iloc[3] for table in (relevelled.coef, relevelled.se, relevelled.p_value)]
    assert_allclose(contrast[["estimate", "se", "p_value"]], expected)
    slopes = lk.fit("y ~ x + g + z", frame).cov.iloc[1:, 1:]
    parts = (slopes.loc[own, own], slopes.drop(index=own, columns=own), slopes)
    inside, outside, whole = map(np.linalg.det, parts)
    assert_allclose(fit.gvif().loc["g"], [inside * outside / whole, 2])


def test_too_few_clusters_give_no_joint_test(frame):
    tests = lk.fit("y ~ x + g", frame, cluster="flag").wald_tests()
    assert tests["p_value"].isna().tolist() == [False, True]


def test_evaluation_on_new_rows(frame):
    frame["x"] = frame["x"].round()
    fit, new = lk.fit("y ~ x + g", frame[:80]), frame[80:]
    scores, p, y = fit.evaluate(new), fit.predict_proba(new)[1].to_numpy(), new["y"].to_numpy()
    wins = np.sign(p[y == 1, None] - p[y == 0]) / 2 + 0.5
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert_allclose([scores.auc, scores.auc_se], [wins.mean(), np.sqrt(variance)])
    assert_allclose(scores.log_loss, -np.log(np.where(y, p, 1 - p)).mean())
    assert_allclose(scores.brier, np.mean((y - p) ** 2))
    assert_allclose(scores.accuracy, np.mean((p >= 0.5) == y))
    link = special.logit(p)
    assert_allclose(special.expit(link + scores.calibration_intercept).sum(), y.sum())
    assert_allclose(
        scores.calibration_slope, lk.fit("y ~ link", new.assign(link=link)).coef["link"]
    )
    assert np.isnan(fit.evaluate(new[y == 1]).auc)


def test_multinomial_evaluation(frame):
    fit = lk.fit("k ~ x + z", frame)
    scores, p, truth = fit.evaluate(frame), fit.predict_proba(frame), pd.get_dummies(frame["k"])
    areas = [np.mean(p[c][truth[c]].values[:, None] > p[c][~truth[c]].values) for c in p]
    assert_allclose(scores.by_class["auc"], areas)
    assert_allclose(scores.auc, np.mean(areas))
    assert_allclose(scores.log_loss, -fit.loglik / len(frame))
    assert_allclose(scores.brier, np.square(p - truth).sum(axis=1).mean())
    assert scores.accuracy == np.mean(fit.predict(frame) == frame["k"])
