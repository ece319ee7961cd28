"""Random intercepts, against lme4 and against direct integration."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from grouped_support import ROWS, in_r
from paper_support import close, read, repeat
from scipy import integrate, optimize, special, stats
from shared_data import needs_shared

import logitkit as lk

FORMULA = "y ~ x + g + (1 | site)"


@pytest.fixture(scope="module")
def fit():
    return lk.fit(FORMULA, ROWS)


def integrate_directly(eta, y, group, sd):
    """The log-likelihood, by QUADPACK on each side of each group's mode."""

    def of_group(margin, sign):
        def loss(z):
            return z**2 / 2 - special.log_expit(margin + sign * sd * z).sum()

        best = optimize.minimize_scalar(loss)
        width = 12 / np.sqrt(1 + sd**2 * len(sign) / 4)
        cuts = best.x + np.array([-12, -width, 0, width, 12])
        area = sum(
            integrate.quad(lambda z: np.exp(best.fun - loss(z)), a, b, epsabs=1e-13, epsrel=1e-11)[
                0
            ]
            for a, b in pairwise(cuts)
        )
        return np.log(area / np.sqrt(2 * np.pi)) - best.fun

    sign = 2.0 * np.asarray(y) - 1
    return sum(of_group((sign * eta)[group == k], sign[group == k]) for k in np.unique(group))


def draw(sizes, sd, seed=0):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(group))
    eta = x - 0.5 + sd * rng.normal(size=len(sizes))[group]
    return pd.DataFrame({"y": 1 * (eta + rng.logistic(size=len(x)) > 0), "x": x, "site": group})


def mean_over_groups(eta, sd):
    z = np.linspace(-12, 12, 4001)
    return special.expit(np.add.outer(np.asarray(eta), sd * z)) @ stats.norm.pdf(z) * (z[1] - z[0])


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("mixed", FORMULA, {}),
        ("mixed_trials", "events ~ (1 | site) + x", {"trials": "n", "offset": "o"}),
        ("mixed_no_intercept", "y ~ 0 + x + (1|site)", {}),
        pytest.param("mixed_bacteria", "y ~ trt + week + (1 | ID)", {}, marks=needs_shared),
    ],
)
def test_it_gives_glmer(name, formula, options):
    table = lk.fit(formula, read("bacteria") if "ID" in formula else ROWS, **options).coef_table()
    close(table.coef, in_r(name)[:, 0], 1e-5)
    close(table.se, in_r(name)[:, 1], 1e-4)


def test_what_follows_from_the_fit_is_glmers_too(fit):
    loglik, aic, without = in_r("mixed_loglik")
    close([fit.loglik, fit.aic], [loglik, aic], 1e-9)
    close(fit.random_effects(), in_r("mixed_effects"), 1e-5, 1e-6)
    close(fit.predict_proba(ROWS.iloc[29::30])[1], in_r("mixed_known"), 1e-5)
    close(fit.lr_tests(), in_r("mixed_lr"), 1e-5)
    limits = [fit.random_summary().loc["sd"][1:], *fit.confint(method="profile").to_numpy()[:2]]
    close(limits, in_r("mixed_profile"), 1e-4)
    chisq = 2 * (loglik - without)
    close(fit.random_test(), [chisq, stats.chi2.sf(chisq, 1) / 2], 1e-6)


@pytest.mark.parametrize("sd", [0.3, 1, 5])
@pytest.mark.parametrize(
    "sizes", [[1, 2, 3] * 25, [1, 1, 5, 30, 200, 10_000] * 2], ids=["small", "uneven"]
)
def test_the_fit_is_the_maximum_of_the_integral(sizes, sd):
    rows = draw(sizes, sd)
    fit = lk.fit("y ~ x + (1 | site)", rows)

    def loglik(at):
        return integrate_directly(at[0] + at[1] * rows.x.to_numpy(), rows.y, rows.site, at[2])

    best = fit.coef_table().coef.to_numpy()
    close(fit.loglik, loglik(best), 1e-12, 1e-8)
    # A hundredth of a standard error along each axis lowers it by 1/20,000, on both sides.
    for step in np.linalg.cholesky(fit.cov).T / 100:
        close([fit.loglik - loglik(best + side * step) for side in (1, -1)], 5e-5, 0.03)


def test_no_spread_is_an_ordinary_result():
    rows = pd.concat(draw([30], 0).assign(site=k) for k in range(8))
    fit, plain = lk.fit("y ~ x + (1 | site)", rows), lk.fit("y ~ x", rows)
    assert (fit.random_sd["site"], fit.icc["site"], fit.median_odds_ratio["site"]) == (0, 0, 1)
    assert fit.converged
    assert fit.random_test().tolist() == [0, 1]
    assert not fit.random_effects().to_numpy().any()
    close([*fit.coef, *fit.se, fit.loglik], [*plain.coef, *plain.se, plain.loglik])
    close(fit.risks("x", [0, 1]), plain.risks("x", [0, 1]))
    _, lower, upper = fit.random_summary().loc["sd"]
    assert lower == 0

    def loss(b):
        return -integrate_directly(b[0] + b[1] * rows.x.to_numpy(), rows.y, rows.site, upper)

    least = optimize.minimize(loss, fit.coef, method="Powell", tol=1e-5).fun
    close(2 * (fit.loglik + least), stats.chi2.ppf(0.95, 1), 1e-4)


def test_the_null_model_keeps_the_random_intercept(fit):
    null = lk.fit("y ~ 0 + one + (1 | site)", ROWS.assign(one=1))
    close(fit.null_deviance, null.deviance)


def test_the_measures_of_spread(fit):
    sd = fit.random_sd["site"]
    close(fit.icc, sd**2 / (sd**2 + np.pi**2 / 3))
    close(fit.median_odds_ratio, np.exp(stats.halfnorm(scale=sd * 2**0.5).median()))


def test_counts_and_weights_are_repeated_rows():
    events, rest = ROWS.assign(y=1, n=ROWS.events), ROWS.assign(y=0, n=ROWS.n - ROWS.events)
    both = pd.concat([events, rest], ignore_index=True)
    each = lk.fit(FORMULA, repeat(both, "n"))
    for own in (
        lk.fit(FORMULA, both, weights="n"),
        lk.fit("events ~ x + g + (1 | site)", ROWS, trials="n"),
    ):
        close(own.cov, each.cov, 1e-6)
        close(own.random_summary(), each.random_summary(), 1e-6)
        close(own.random_test(), each.random_test(), 1e-6)
        close(own.risks("g"), each.risks("g"), 1e-6)


def test_order_labels_and_scale_do_not_matter(fit):
    rows = ROWS.assign(site="at " + ROWS.site.astype(str), x=ROWS.x * 1e6 + 1e9)
    other = lk.fit(FORMULA, rows.sample(frac=1, random_state=1), positive=0)
    close(other.random_summary(), fit.random_summary(), 1e-6)
    close(other.predict_proba(rows), fit.predict_proba(ROWS), 1e-6)
    close(other.random_effects().loc["at 7", "effect"], -fit.random_effects().effect[7], 1e-6)


def test_a_new_group_gets_the_mean_over_groups(fit):
    new = pd.DataFrame({"x": [-30, -1, 0, 2, 30], "g": "a", "site": [99, 99, None, 98, 97]})
    eta, sd = fit.coef["Intercept"] + fit.coef["x"] * new.x, fit.random_sd["site"]
    expected = np.column_stack([mean_over_groups(-eta, sd), mean_over_groups(eta, sd)])
    close(fit.predict_proba(new), expected, 1e-9, 0)
    with pytest.warns(lk.DataWarning, match="no column 'site'"):
        close(fit.predict_proba(new.drop(columns="site")), expected, 1e-9, 0)


@pytest.mark.parametrize("first", [1, 0])
def test_risks_and_effects_are_means_over_groups_too(first):
    fit = lk.fit(f"y ~ {first} + x + age + (1 | site)", ROWS)
    best = fit.coef_table().coef.to_numpy()

    def measure(at):
        def risk(x):
            return mean_over_groups(first * at[0] + at[-3] * x + at[-2] * ROWS.age, at[-1]).mean()

        return np.array([risk(0), risk(2), (risk(ROWS.x + 1e-3) - risk(ROWS.x - 1e-3)) / 2e-3])

    slopes = np.array([measure(best + h) - measure(best - h) for h in np.eye(len(best)) * 1e-5])
    se = np.sqrt(np.diag(slopes.T @ fit.cov.to_numpy() @ slopes)) / 2e-5
    found = [*fit.risks("x", [0, 2]).to_numpy()[:, :2], fit.marginal_effects().to_numpy()[0, :2]]
    close(found, np.column_stack([measure(best), se]), 1e-5)


def test_intervals_hold_the_prediction(fit):
    new = ROWS.head(4).assign(site=[0, 1, 99, 99])
    found = fit.predict_interval(new)
    close(found.prob, fit.predict_proba(new)[1])
    assert ((found.lower < found.prob) & (found.prob < found.upper)).all()
    assert (found.link_se[:2] > fit.random_effects().se[:2]).all()


def test_it_saves_whole(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    ROWS.to_csv(tmp_path / "rows.csv")
    for loaded in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded.summary()) == str(fit.summary())
        assert loaded.random_effects().equals(fit.random_effects())
        close(loaded.predict_proba(tmp_path / "rows.csv"), fit.predict_proba(ROWS))
        close(loaded.random_summary(0.9, data=ROWS), fit.random_summary(0.9), 1e-6)
        close(loaded.lr_tests(data=ROWS), fit.lr_tests(), 1e-6)


def test_it_appears_in_the_summary_the_table_and_the_report(fit, tmp_path):
    sd, lower, upper = fit.random_summary().loc["sd"]
    fit.report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (fit.summary(), lk.table(fit, crude=True), report):
        words = " ".join(str(text).split())
        assert f"SD {sd:.3f} (95% profile interval {lower:.3f} to {upper:.3f})" in words


def test_evaluation_uses_each_groups_intercept(fit):
    chances = fit.predict_proba(ROWS).to_numpy()[np.arange(len(ROWS)), ROWS.y]
    close(fit.evaluate(ROWS).log_loss, -np.log(chances).mean())


def test_an_aliased_column_is_named(fit):
    with pytest.warns(lk.AliasingWarning, match="twice"):
        other = lk.fit("y ~ x + twice + g + (1 | site)", ROWS.assign(twice=2 * ROWS.x))
    close(other.se.drop("twice"), fit.se, 1e-6)
    close(other.random_summary(), fit.random_summary(), 1e-6)


def test_a_separating_column_is_named_and_the_rest_is_the_limit():
    sure = (ROWS.y == 1) & (ROWS.age > 85)
    with pytest.warns(lk.SeparationWarning, match="sure"):
        fit = lk.fit("y ~ x + sure + (1 | site)", ROWS.assign(sure=sure))
    rest = lk.fit("y ~ x + (1 | site)", ROWS[~sure])
    assert fit.infinite == {"sure": 1}
    close([*fit.coef[:2], *fit.se[:2], fit.loglik], [*rest.coef, *rest.se, rest.loglik], 1e-6)
    close(fit.random_summary(), rest.random_summary(), 1e-5)


def test_an_outcome_that_is_constant_in_each_group_is_named():
    with pytest.warns(lk.SeparationWarning, match="within the groups"):
        fit = lk.fit("y ~ x + (1 | site)", ROWS.assign(y=ROWS.site % 2))
    assert fit.random_sd["site"] == np.inf
    assert "within the groups" in " ".join(str(fit.summary()).split())
    with pytest.raises(lk.NotValid, match="no finite optimum"):
        fit.marginal_effects()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (x | site)", {}, "Random slopes"),
        ("y ~ x + (1 + x || site)", {}, "Random slopes"),
        ("y ~ x + (1 | s/p)", {}, "nested or crossed"),
        ("y ~ (1 | s) + (1 | site)", {}, "only one grouping column"),
        ("y ~ x * (1 | site)", {}, "term of its own"),
        ("y ~ x + (1 | sight)", {}, "'sight'"),
        ("y ~ x + (1 | w)", {}, "single outcome"),
        ("y ~ x + (1 | site)", {"subset": "site == 30"}, "one group"),
        ("k ~ x + (1 | site)", {}, "binary response.*multinomial"),
        ("k ~ x + (1 | site)", {"order": [0, 1, 2]}, "binary response.*ordinal"),
        (FORMULA, {"strata": "s"}, "cannot go with strata"),
        (FORMULA, {"cluster": "s"}, "cannot go with cluster"),
        (FORMULA, {"sampling_weights": "w"}, "cannot go with sampling_weights"),
        (FORMULA, {"survey": lk.Survey("w")}, "cannot go with survey"),
        (FORMULA, {"C": 1}, "cannot go with a mixed fit"),
        (FORMULA, {"firth": True}, "mixed"),
        (FORMULA, {"cov": "HC0"}, "already allows for the groups"),
    ],
)
def test_what_it_cannot_fit_is_refused_by_name(formula, options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(formula, ROWS, **options)


def test_what_has_no_meaning_says_why(fit):
    for ask, reason in ((fit.influence, "not independent"), (fit.validate, "learned from")):
        with pytest.raises(lk.NotValid, match=reason):
            ask()
    with pytest.raises(ValueError, match="cannot be written in SQL"):
        fit.to_sql("rows")
    with pytest.raises(lk.NotValid, match="no random intercept"):
        lk.fit("y ~ x", ROWS).random_effects()
    with pytest.raises(lk.NotValid, match="random_test"):
        fit.compare(lk.fit("y ~ x + g", ROWS))
    with pytest.raises(ValueError, match="random_summary"):
        fit.contrast({"sd(site)": 1})
