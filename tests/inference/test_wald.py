"""Type II Wald tests. The values are those of R's car::Anova(test = "Wald") on the same rows; for
polr and multinom, they are differences of car::linearHypothesis.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk


@pytest.fixture
def rows(frame):
    return frame.assign(h=frame.flag.map({0: "u", 1: "v"}), pair=frame.index // 4)


def assert_tests(fit, expected, rtol=1e-6):
    tests = fit.wald_tests().loc[list(expected)]
    assert list(tests) == ["chisq", "df", "p_value"]
    assert_allclose(tests[["chisq", "df"]], list(expected.values()), rtol=rtol)
    assert_allclose(tests.p_value, stats.chi2.sf(tests.chisq, tests.df))


def test_three_factors(rows):
    expected = {"x": (16.2223571, 1), "g": (0.700816324, 2), "h": (0.613517526, 1)}
    expected |= {"x:g": (0.158157986, 2), "x:h": (2.72637557, 1), "g:h": (1.39242313, 2)}
    assert_tests(lk.fit("y ~ x * g * h", rows), {**expected, "x:g:h": (0.776694918, 2)})


def test_nested_slopes_and_a_polynomial(rows):
    expected = {"g": (0.566527626, 2), "g:x": (18.1436916, 3), "h": (0.209711902, 1)}
    expected |= {"poly(z, 2)": (15.5216346, 2), "poly(z, 2):h": (3.52168468, 2)}
    assert_tests(lk.fit("y ~ g + g:x + poly(z, 2) * h", rows), expected)


@pytest.mark.parametrize(
    ("cell", "chisq"),
    [
        ("cv", [17.2539332, 0.216880288, 0.00611573469, 0.834723008]),
        ("au", [14.2407513, 1.82311709, 1.74316606, 0.00485410249]),
    ],
)
def test_an_empty_cell(rows, cell, chisq):
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ x + g * h", rows[rows.g + rows.h != cell])
    expected = zip(chisq, [1, 2, 1, 1], strict=True)
    assert_tests(fit, dict(zip(["x", "g", "h", "g:h"], expected, strict=True)))


def test_an_aliased_term_has_no_test(rows):
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ x * g + z + I(x + z)", rows)
    assert_tests(fit, {"x": (19.0826654, 1), "g": (1.06067779, 2), "z": (18.353341, 1)})
    assert_allclose(fit.wald_tests().loc["I(x + z)"], [np.nan, 0, np.nan])


@pytest.mark.parametrize(
    ("response", "options", "chisq"),
    [
        ("y", {"cov": "HC1"}, [19.0018215, 0.947922824, 18.7491391, 0.181615517]),
        ("y", {"strata": "pair"}, [11.31284, 0.83457, 13.69455, 1.38459]),
        ("k", {"order": list("pqr")}, [0.943005591, 0.392382753, 12.5207754, 3.19786733]),
        ("k", {}, [15.6823245, 2.33430675, 21.7833385, 3.51600775]),
    ],
)
def test_each_family(rows, response, options, chisq):
    df = np.multiply([1, 2, 1, 2], 1 if options else 2)
    expected = dict(zip(["x", "g", "z", "x:g"], zip(chisq, df, strict=True), strict=True))
    assert_tests(lk.fit(f"{response} ~ x * g + z", rows, **options), expected, rtol=1e-5)


def test_weights_and_trials(rows):
    expected = {"x": (71.8986558, 1), "g": (29.8501987, 2), "x:g": (8.11617308, 2)}
    assert_tests(lk.fit("s ~ x * g", rows, trials="n", weights="w"), expected)


def test_clusters_give_f_tests_before_and_after_saving(rows, tmp_path):
    fit = lk.fit("y ~ x * g + z", rows, cluster="site")
    fit.save(tmp_path / "model.json")
    for each in (fit, lk.load(tmp_path / "model.json")):
        tests = each.wald_tests().loc[["x", "g", "z", "x:g"]]
        assert_allclose(tests.chisq, [16.5888134, 0.811499768, 44.7608856, 0.188882711], rtol=1e-6)
        assert_allclose(tests.p_value, [0.00043815, 0.67096320, 6.4033e-07, 0.91021753], rtol=2e-5)


def test_origins_and_codings_change_nothing(rows):
    expected = lk.fit("y ~ x * z * g", rows, cov="HC0").wald_tests()
    moved = rows.assign(x=rows.x + 2000, z=rows.z * 1e6 - 1e8)
    got = lk.fit("y ~ x * z * C(g, contr.sum)", moved, cov="HC0").wald_tests()
    assert_allclose(got, expected, rtol=1e-5)


def test_the_containing_terms_use_up_clusters_too(rows):
    tests = lk.fit("y ~ x * g + z", rows.assign(site=rows.site % 3), cluster="site").wald_tests()
    assert tests.p_value.isna().to_dict() == {"x": True, "g": True, "z": False, "x:g": False}
