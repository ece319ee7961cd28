"""`ns` and `rcs`, and the tests of a spline's non-linear part."""

import numpy as np
import pandas as pd
import pytest
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read, repeat
from shared_data import needs_shared

import logitkit as lk


def knots_of(term, x, **options):
    rows = pd.DataFrame({"x": x, "y": np.arange(len(x)) % 3 % 2, "w": 2})
    return (
        lk.fit(f"y ~ {term}", rows, C=1.0, **options).model.encoder.schema.components[0].basis.knots
    )


@needs_shared
@pytest.mark.parametrize(
    ("name", "data", "formula"),
    [
        ("ns", "birthwt", "low ~ ns(lwt, df=3) + smoke"),
        ("ns_knots", "birthwt", "low ~ ns(age, knots=[20, 25], lower_bound=16, upper_bound=35)"),
        ("ns_tied", "mroz", "lfp ~ ns(k618, 4)"),
        ("rcs", "birthwt", "low ~ rcs(lwt, 4) + rcs(age, knots=c(18, 23, 30))"),
    ],
)
def test_the_coefficients_are_rs(name, data, formula):
    fit = lk.fit(formula, read(data))
    close(np.column_stack([fit.coef, fit.se]), in_r(name), rtol=1e-6)


@needs_shared
def test_the_knots_are_harrells():
    income = read("mroz")["inc"]
    columns = income, income[:40], income[:20], income.clip(lower=15), income.clip(upper=25)
    close([knots_of("rcs(x)", x) for x in columns], in_r("knots"))
    close(knots_of("rcs(x, 5)", read("birthwt")["ftv"]), in_r("knots_few"))


@needs_shared
def test_the_nonlinear_parts_are_tested_as_in_rms_and_car():
    births = read("birthwt")
    fit = lk.fit("low ~ rcs(lwt, 4) + smoke", births)
    assert list(fit.wald_tests().index) == ["rcs(lwt, 4)", "rcs(lwt, 4) (nonlinear)", "smoke"]
    close(fit.wald_tests()[:2], in_r("nonlinear_wald"), rtol=1e-6)
    close(fit.lr_tests().iloc[1], in_r("nonlinear_lr"))
    both = lk.fit("low ~ ns(lwt, df=3) * smoke", births).lr_tests()
    close(both.iloc[[0, 2, 3]], in_r("type_2_lr"))
    both = lk.fit("low ~ rcs(lwt, 4) * smoke", births).wald_tests()
    close(both.loc["rcs(lwt, 4):smoke (nonlinear)"], in_r("nonlinear_interaction"), rtol=1e-6)


def test_the_usual_knots_are_quantiles():
    close(knots_of("rcs(x, 4)", ROWS.x), ROWS.x.quantile([0.05, 0.35, 0.65, 0.95]))
    close(knots_of("ns(x, df=3)", ROWS.x), ROWS.x.quantile([0, 1 / 3, 2 / 3, 1]))


def test_rcs_is_the_truncated_power_basis_and_straight_far_out():
    fit, x = lk.fit("y ~ rcs(x, [40, 50, 65])", ROWS), np.array([0, 45, 60, 90, 1e8, 2e8, 3e8])
    cubes = np.maximum(x[:4, None] - [40, 50, 65], 0) ** 3 @ [1, -25 / 15, 10 / 15] / 25**2
    link = fit.predict_interval(pd.DataFrame({"x": x}))["link"].to_numpy()
    close(link[:4], np.column_stack([np.ones(4), x[:4], cubes]) @ fit.coef)
    close(link[5], (link[4] + link[6]) / 2, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")
@pytest.mark.parametrize(
    "term",
    [
        "ns(x, knots=[45, 55], lower_bound=35, upper_bound=65)",
        "cr(x, knots=[45, 55], lower_bound=35, upper_bound=65)",
        "cr(x, knots=[45, 55], lower_bound=35, upper_bound=65, constraints='center')",
        "rcs(x + 1e9, [1000000035, 1000000045, 1000000055, 1000000065])",
    ],
)
def test_splines_on_the_same_knots_have_the_same_tests(term):
    one, other = (lk.fit(f"y ~ {own} + g", ROWS) for own in (term, "rcs(x, [35, 45, 55, 65])"))
    close(one.wald_tests(), other.wald_tests(), rtol=1e-5)
    close(one.lr_tests(), other.lr_tests(), rtol=1e-5)


@pytest.mark.parametrize(
    "kind", ["binary", "weights", "trials", "multinomial", "ordinal", "conditional"]
)
@pytest.mark.parametrize("spline", ["ns(x, 3)", "bs(x, df=4)"])
def test_the_nonlinear_part_is_what_a_straight_line_loses(kind, spline):
    tests = fit_kind(kind, f"{spline} * flag").lr_tests()
    for row, small, large in [
        (1, "x + flag", f"{spline} + flag"),
        (4, f"{spline} + flag + x:flag", f"{spline} * flag"),
    ]:
        close(tests.iloc[row], fit_kind(kind, large).compare(fit_kind(kind, small)), rtol=1e-5)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"penalised", "multinomial"}))
def test_three_knots_leave_one_coefficient_to_test(kind):
    fit = fit_kind(kind, "rcs(x, 3) + z")
    test = fit.lr_tests() if kind == "firth" else fit.wald_tests()
    close(test.loc["rcs(x, 3) (nonlinear)", "p_value"], fit.p_value["rcs(x, 3)[2]"], rtol=1e-5)


def test_a_straight_spline_and_a_polynomial_have_no_such_row():
    assert len(lk.fit("y ~ ns(x) + poly(z, 2)", ROWS).wald_tests()) == 2


@pytest.mark.parametrize("term", ["rcs(x, 4)", "ns(x, df=3)", "rcs(maximum(x, 45), 4)"])
def test_weights_and_streaming_give_the_knots_of_the_rows(term, tmp_path):
    expected = lk.fit(f"y ~ {term}", repeat(ROWS))
    close(lk.fit(f"y ~ {term}", ROWS, weights="w").coef, expected.coef, rtol=1e-6)
    many = pd.concat([ROWS[["x", "y"]]] * 200)
    many.to_parquet(path := tmp_path / "rows.parquet", row_group_size=5000)
    streamed = lk.fit(f"y ~ {term}", path, memory="4MB")
    assert not streamed.training.in_memory
    close(streamed.coef, lk.fit(f"y ~ {term}", many).coef, rtol=1e-6)
    expected.save(tmp_path / "model.json")
    assert lk.load(tmp_path / "model.json").predict_proba(ROWS).equals(expected.predict_proba(ROWS))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("rcs(x, 2)", "number of knots must be a whole number from 3"),
        ("rcs(x, [1, 2, 2])", "three different knots"),
        ("rcs(x, ['a', 'b', 'c'])", "list of numbers"),
        ("rcs(flag, 4)", "too few or too often tied"),
        ("ns(x, df=3, knots=[50])", "not both"),
        ("ns(x, knots=[500])", "must lie between"),
        ("ns(flag, df=3)", "tied with a bound"),
    ],
)
def test_bad_knots_are_named(term, cause):
    with pytest.raises(ValueError, match=cause):
        lk.fit(f"y ~ {term}", ROWS)


def test_a_knot_at_the_fifth_value_merges_with_an_equal_one():
    for rows in range(30, 60):
        knots = knots_of(
            "rcs(x, 5)", np.r_[0, 0, 0, 0, np.ones(rows // 3), np.arange(2, rows // 2)]
        )
        assert np.diff(knots).min() > 0.01
