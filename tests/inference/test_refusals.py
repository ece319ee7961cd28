"""No number that is not valid."""

import numpy as np
import pytest

import logitkit as lk

NEED_ERRORS = ["se", "p_value", "cov", "confint", "wald_tests", "lr_tests", "gvif", "influence"]


def use(fit, name):
    member = getattr(fit, name)
    return member() if callable(member) else member


@pytest.mark.parametrize("name", [*NEED_ERRORS, "aic"])
def test_penalised_and_unconverged_fits(frame, name):
    with pytest.raises(ValueError, match="penal"):
        use(lk.fit("y ~ x", frame, C=1), name)
    with pytest.warns(lk.ConvergenceWarning):
        fit = lk.fit("y ~ x", frame, max_iter=1)
    with pytest.raises(ValueError, match="did not converge"):
        use(fit, name)


def test_a_penalised_fit_still_gives_estimates(frame):
    fit = lk.fit("y ~ x + g", frame, C=1)
    assert list(fit.odds_ratios()) == ["odds_ratio"]
    assert list(fit.marginal_effects()) == ["estimate"]
    assert list(fit.marginal_effects().index) == ["x", "g[T.b]", "g[T.c]"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"sampling_weights": "w"}, "sampling"),
        ({"cov": "HC0"}, "robust"),
        ({"cluster": "site"}, "robust"),
    ],
)
def test_robust_fits_have_only_walds_tests(frame, options, reason):
    fit = lk.fit("y ~ x", frame, **options)
    for attempt in (fit.lr_tests, lambda: fit.confint(method="profile"), lambda: fit.compare(fit)):
        with pytest.raises(ValueError, match=reason):
            attempt()
    with pytest.raises(ValueError, match="firth"):
        lk.fit("y ~ x", frame, firth=True, **options)


@pytest.mark.parametrize("options", [{"sampling_weights": "n"}, {"cov": "HC3"}])
def test_separation_under_robust_covariance(frame, options):
    frame["rare"] = 1 * ((frame["y"] == 0) & (frame.index < 9))
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ x + rare", frame, **options)
    assert (fit.method, fit.coef["rare"], fit.infinite) == ("ml", -np.inf, {"rare": -1})
    rest = lk.fit("y ~ x", frame[frame["rare"] == 0], **options)
    np.testing.assert_allclose(fit.se, [*rest.se, np.nan], rtol=1e-6)
    for attempt in (fit.marginal_effects, fit.gvif, lambda: fit.contrast({"rare": 1})):
        with pytest.raises(ValueError, match="infinite"):
            attempt()


def test_only_nested_fits_to_the_same_rows_compare(frame):
    fit = lk.fit("y ~ x", frame)
    for other, reason in [
        (lk.fit("y ~ z + g", frame), "not nested"),
        (lk.fit("y ~ x + z", frame, offset="o"), "not nested"),
        (lk.fit("y ~ x + z", frame[1:]), "different rows"),
        (lk.fit("flag ~ x + z", frame), "same rows, response"),
        (lk.fit("y ~ x + z", frame, weights="n"), "weights"),
        (lk.fit("y ~ x + z", frame, firth=True), "Firth"),
        (lk.fit("y ~ scale(x)", frame), "same model"),
    ]:
        with pytest.raises(ValueError, match=reason):
            fit.compare(other)


def test_bad_requests(frame):
    fit = lk.fit("y ~ x", frame)
    for attempt, reason in [
        (lambda: fit.confint(95), "level"),
        (lambda: fit.confint(method="exact"), "method"),
        (lambda: fit.contrast({"X": 1}), "Did you mean 'x'"),
        (lambda: fit.contrast({"x": 0}), "not zero"),
        (lambda: fit.contrast([1, 2, 3]), "each of the 2"),
        (lambda: fit.odds_ratios(per={"age": 10}), "no coefficient 'age'"),
        (lambda: fit.odds_ratios(per={"x": np.nan}), "finite"),
        (lambda: lk.fit("y ~ x - 1", frame).gvif(), "intercept"),
    ]:
        with pytest.raises(ValueError, match=reason):
            attempt()


def test_per_must_be_a_mapping(frame):
    with pytest.raises(ValueError, match="per maps terms"):
        lk.fit("y ~ x", frame).odds_ratios(per=10)
