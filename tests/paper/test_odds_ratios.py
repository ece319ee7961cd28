"""A variable's odds ratios, its curve, and the forest plot."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read, weigh
from scipy import sparse
from shared_data import needs_shared

import logitkit as lk
from logitkit import plots

LIMITS = ["odds_ratio", "lower", "upper"]


def log_odds(fit, rows):
    """Of each linear predictor, up to a constant. A conditional row is set against a fixed one."""
    if fit.family == "conditional":
        pairs = (
            rows.assign(set=range(len(rows))),
            ROWS.iloc[[0] * len(rows)].assign(set=range(len(rows))),
        )
        p = fit.predict_proba(pd.concat(pairs, ignore_index=True))[: len(rows)].to_numpy()
    else:
        p = fit.predict_proba(rows).to_numpy()
    if fit.family == "multinomial":
        return np.log(p[:, [0, 2]] / p[:, [1]])
    return np.log(1 / p[:, :1] - 1) * (-1 if fit.positive == 0 else 1)


@needs_shared
def test_odds_ratios_are_rs():
    births = read("birthwt")
    fit = lk.fit("low ~ ns(lwt, df=3) * smoke + lwt:age + age", births)
    found = fit.odds_ratios(of="lwt", at=150, reference=120, by="race", data=births)
    close(found, in_r("odds_ratios_by"), rtol=1e-5)
    fit = lk.fit("case ~ spontaneous + I(spontaneous ** 2)", read("infert"), strata="stratum")
    close(
        fit.odds_ratios(of="spontaneous", at=2, reference=0)[LIMITS],
        [in_r("odds_ratios_conditional")],
        rtol=1e-6,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_ratio_is_the_mean_difference_in_log_odds(kind):
    fit, women = fit_kind(kind, "rcs(x, 3) * sex + I(x * z / 50) + g"), ROWS[ROWS.sex == "f"]
    found = fit.odds_ratios(of="x", at=[40, 50, 65], reference=50, by="sex", method="wald").loc["f"]
    changes = [
        log_odds(fit, women.assign(x=x)) - log_odds(fit, women.assign(x=50)) for x in (40, 50, 65)
    ]
    close(
        found["odds_ratio"],
        np.exp(np.average(changes, axis=1, weights=weigh(kind, women))).T.ravel(),
    )


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"penalised"}))
def test_plain_terms_give_their_coefficients_ratios(kind):
    fit = fit_kind(kind, "x + g")
    plain = fit.odds_ratios(per={"x": 10}).reset_index()
    close(fit.odds_ratios(of="g")[LIMITS], plain[plain.term.str.startswith("g")][LIMITS], rtol=1e-5)
    close(
        fit.odds_ratios(of="x", at=60, reference=50)[LIMITS],
        plain[plain.term == "x"][LIMITS],
        rtol=1e-5,
    )


@pytest.mark.parametrize("term", ["C(g, contr.sum)", "C(g, contr.poly)", "0 + g"])
def test_a_factors_ratios_do_not_depend_on_its_coding(term):
    one, other = (lk.fit(f"y ~ {own} + z", ROWS) for own in (term, "g"))
    close(one.odds_ratios(of="g", reference="c"), other.odds_ratios(of="g", reference="c"))
    close(one.forest_table().astype(float), other.forest_table().astype(float))
    assert list(one.odds_ratios(of="g", reference="c").index) == ["a", "b"]


def test_a_loaded_fit_needs_rows_only_to_average_or_to_choose_values(tmp_path):
    fit = lk.fit("y ~ ns(x, 3) + flag * sex", ROWS)
    fit.save(tmp_path / "model.json")
    loaded, asked = lk.load(tmp_path / "model.json"), {"of": "x", "at": [40, 60], "reference": 50}
    close(loaded.odds_ratios(**asked), fit.odds_ratios(**asked))
    close(loaded.odds_ratios(of="flag", data=ROWS), fit.odds_ratios(of="flag"))
    close(loaded.forest_table(data=ROWS), fit.forest_table().astype(float))
    assert loaded.forest_table().attrs["left_out"] == ["ns(x, 3)"]
    for variable in ("flag", "x"):
        with pytest.raises(ValueError, match="data="):
            loaded.odds_ratios(of=variable)


def test_what_the_fit_cannot_tell_is_no_number():
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ g * sex + log(x)", ROWS[(ROWS.g != "c") | (ROWS.sex != "m")])
    with pytest.warns(lk.DataWarning, match="cannot determine some odds ratios"):
        ratios = fit.odds_ratios(of="g", by="sex")["odds_ratio"]
    assert list(ratios.index[ratios.isna()]) == [("m", "c")]
    assert fit.odds_ratios(of="x", at=-1, reference=50).isna().all(axis=None)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ g", ROWS.assign(y=ROWS.y.where(ROWS.g != "c", 1)), firth=False)
    close(fit.odds_ratios(of="g").loc["c"], [np.inf, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"at": 3}, "need of"),
        ({"of": "x", "per": {"x": 2}}, "cannot go with of"),
        ({"of": "x", "reference": [1, 2]}, "one value"),
        ({"of": "x", "method": "exact"}, "'wald' or 'profile'"),
        ({"per": {"x": 2}}, r"odds_ratios\(of='x'"),
    ],
)
def test_bad_requests_are_named(asked, cause):
    with pytest.raises(ValueError, match=cause):
        lk.fit("y ~ rcs(x, 3)", ROWS).odds_ratios(**asked)


def test_the_curve_runs_through_one_at_the_median():
    fit = lk.fit("y ~ rcs(x, 4) * sex", ROWS)
    ax = plots.odds_ratio_curve(fit, "x", by="sex", ax=Figure().add_subplot())
    x, ratio = ax.lines[1].get_data()
    close(x[[0, -1]], ROWS.x.quantile([0.01, 0.99]))
    close(
        ratio,
        fit.odds_ratios(of="x", at=x, reference=ROWS.x.median(), by="sex").loc["m", "odds_ratio"],
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["sex = f", "sex = m"]
    assert (1.0 in ratio, len(ax.collections), ax.get_yscale()) == (True, 2, "log")
    with pytest.raises(lk.NotValid, match="has levels"):
        plots.odds_ratio_curve(fit, "sex")


def test_the_forest_shows_numbers_over_their_quartiles_and_a_spline_as_its_curve():
    rows = ROWS.assign(income=(ROWS.z * 1e4).round() + 5e4, rare=(ROWS.o - 0.4).clip(lower=0))
    fit = lk.fit("y ~ rcs(x, 4) + income + g + log(w) + rare + I(o > 0)", rows)
    ax, (low, high) = (
        plots.forest_plot(fit, ax=Figure((9, 5)).add_subplot()),
        rows.income.quantile([0.25, 0.75]),
    )
    drawn = dict(
        zip(
            (label.get_text() for label in ax.get_yticklabels()),
            ax.lines[0].get_xdata(),
            strict=True,
        )
    )
    close(drawn[f"income: IQR, {low:.0f} to {high:.0f}"], np.exp(fit.coef["income"] * (high - low)))
    close(drawn["w: IQR, 1 to 3"], 3 ** fit.coef["log(w)"])
    close(drawn["g: c vs a"], np.exp(fit.coef["g[T.c]"]))
    assert {"o > 0: True vs False", f"rare: range, 0 to {rows.rare.max():.3g}"} < drawn.keys()
    curve = fit.odds_ratios(of="x", at=ROWS.x.quantile([0.05, 0.25, 0.5, 0.75, 0.95]))["odds_ratio"]
    close([ratio for label, ratio in drawn.items() if label.startswith("x: ")], curve)
    close(ax.lines[1].get_xdata(), curve)
    assert not any("rcs" in label for label in drawn)


def test_an_interaction_follows_its_variables_mean_ratios():
    fit, quartiles = lk.fit("y ~ z * g", ROWS), ROWS.z.quantile([0.25, 0.75]).to_numpy()
    table = fit.forest_table()
    close(table.loc["g", "odds_ratio"], fit.odds_ratios(of="g")["odds_ratio"])
    close(
        table.loc["z", "odds_ratio"],
        fit.odds_ratios(of="z", at=quartiles[1], reference=quartiles[0])["odds_ratio"],
    )
    close(table["coef"][-2:], fit.coef[-2:] * np.ptp(quartiles))


def test_a_sparse_fit_has_a_forest_by_the_unit():
    X = sparse.csr_array(ROWS[["x", "z"]].to_numpy())
    fit = lk.LogisticRegression(C=np.inf).infer(X, ROWS.y)
    assert list(fit.forest_table().index) == [("x0", "per 1"), ("x1", "per 1")]
    close(fit.forest_table()["coef"], fit.coef[1:])


@pytest.mark.parametrize("kind", ["binary", "penalised", "multinomial", "conditional"])
def test_the_report_draws_the_curve_and_gives_no_ratio_of_a_basis_column(kind, tmp_path):
    fit = fit_kind(kind, "ns(x, 3) + z")
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ["Odds ratio against", "z: IQR, "])
    assert '<th scope="row">ns(x, 3)[1]</th><td></td>' in page
    plots.odds_ratio_curve(fit, "x", ax=Figure().add_subplot()).figure.savefig(io.BytesIO())
