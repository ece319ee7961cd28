"""A scorecard's variables, points, reasons and bands."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from paper_support import close
from scorecard_support import FORMULA, LOANS, draw_loans, look_up

import logitkit as lk

NEW = draw_loans(400, seed=1)


@pytest.fixture(scope="module")
def fit():
    return lk.fit(FORMULA, LOANS)


def test_weak_wrong_and_repeated_variables_are_left_out_by_name():
    rng = np.random.default_rng(0)
    debt, own = rng.normal(size=(2, 5000))
    # Alone it goes with more risk, through debt. Beside debt, it goes with less.
    rows = pd.DataFrame({"debt": debt, "limit": debt + own / 2, "copy": debt, "odd": own > 3})
    rows = rows.assign(bad=1.5 * debt - own / 2 + rng.logistic(size=5000) > 1)
    fit = lk.fit("bad ~ .", rows, scorecard=True)
    assert fit.formula == "bad ~ woe(debt)"
    assert fit.left_out == {
        "odd": "information value 0.000, under 0.02: no split gives reliable bins that each have "
        "both outcomes",
        "limit": "coefficient of the wrong sign",
        "copy": "adds nothing to the others",
    }
    assert "limit (coefficient of the wrong sign)" in " ".join(str(fit.summary()).split())
    close(fit.coef, lk.fit("bad ~ woe(debt)", rows).coef)


def test_a_term_with_options_takes_the_place_of_its_column(fit):
    rows = LOANS.drop(columns=["month", "w"])
    chosen = lk.fit("bad ~ . + woe(late, special=[-9])", rows, scorecard=True)
    assert (chosen.formula, [*chosen.left_out]) == (FORMULA, ["noise"])
    close(chosen.coef, fit.coef)


@pytest.mark.parametrize("scale", [{}, {"points": 300, "odds": 2, "pdo": 75}])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        (FORMULA, {"positive": 0, "C": 1}),
        ("bad ~ 0 + home + bins(age, 4) + C(noise, contr.sum)", {}),
    ],
)
def test_points_add_up_to_the_scaled_log_odds(formula, options, scale):
    fit = lk.fit(formula, LOANS, **options)
    card, score = fit.scorecard(**scale), fit.points(NEW, **scale).score
    points, odds, pdo = ({"points": 600, "odds": 50, "pdo": 20} | scale).values()
    p = fit.predict_proba(NEW)[fit.positive]
    assert card.points.dtype.kind == "i"
    assert score.tolist() == look_up(card, NEW).sum(axis=1).tolist()
    assert (score - points - pdo * np.log2((1 - p) / p / odds)).abs().max() <= len(
        fit.variables
    ) / 2


def test_reasons_are_the_variables_that_lose_the_most(fit):
    card = fit.scorecard()
    lost = card.query("rows > 0").points.groupby(level=0, sort=False).max() - look_up(card, NEW)
    found = fit.points(NEW, reasons=5).drop(columns="score")
    for (_, own), reasons in zip(lost.iterrows(), found.to_numpy(), strict=True):
        expected = own[own > 0].sort_values(ascending=False, kind="stable").index.tolist()
        assert [name for name in reasons if pd.notna(name)] == expected
    assert [*fit.points(NEW, reasons=0)] == ["score"]


def test_a_row_with_no_prediction_has_no_points():
    fit = lk.fit("bad ~ home + bins(age, 3)", LOANS)
    with pytest.warns(lk.DataWarning, match="No prediction for 2 rows"):
        found = fit.points(NEW.head(3).assign(home=["own", "tent", "rent"], age=[20, 20, None]))
    assert found.isna().all(axis=1).tolist() == [False, True, True]


def test_it_saves_whole_with_its_scale(tmp_path):
    fit = lk.fit("bad ~ income + age + home + noise", LOANS, scorecard={"points": 500, "pdo": 40})
    fit.save(tmp_path / "model.json")
    assert fit.scorecard().equals(fit.scorecard(500, 50, 40))
    for loaded in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert loaded.scorecard().equals(fit.scorecard())
        assert loaded.points(NEW).equals(fit.points(NEW))
        assert loaded.stability(NEW).equals(fit.stability(NEW))
        assert str(loaded.summary()) == str(fit.summary())
        close(loaded.validate(2, data=LOANS), fit.validate(2))


@pytest.mark.parametrize("rows", [None, NEW])
def test_score_bands(fit, rows):
    bands, rows = fit.score_bands(rows), LOANS if rows is None else rows
    score = fit.points(rows).score.astype(int)
    expected = rows.bad.groupby(score // 20 * 20).agg(["size", "sum", "mean"])
    close(bands[["rows", "events", "event_rate"]], expected)
    assert bands.index[0] == f"[{expected.index[0]}, {expected.index[0] + 20})"
    close(bands.expected_rate, fit.predict_proba(rows)[1].groupby(score // 20).mean(), 0.05)
    accepted = score >= expected.index[3]
    close(bands.iloc[3, -2:], [accepted.mean(), rows.bad[accepted].mean()])


def test_the_report_and_the_plot(tmp_path):
    rows = LOANS.rename(columns={"home": "<b>home"}).replace("rent", "<i>$rent$")
    fit = lk.fit("bad ~ income + `<b>home` + noise", rows, scorecard=True)
    fit.report(tmp_path / "report.html", test=rows[::2])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    section = re.search(r'(?s)<section id="scorecard">.*?</section>', page)[0]
    assert all(f"<td>{points}</td></tr>" in section for points in fit.scorecard().points)
    assert (section.count("<svg"), "<i>" in section, "<b>" in section) == (2, False, False)
    assert re.search("(?s)Score bands of the test rows.*noise.*information value", section)
    ax = lk.plots.bins_plot(fit, "income", ax=Figure().add_subplot())
    close(
        [bar.get_width() for bar in ax.patches], fit.scorecard().loc["income"].event_rate.dropna()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("bad ~ age + home", {}, "unlike in 'age'.*scorecard=True"),
        ("bad ~ woe(age) * home", {}, "one term"),
        ("bad ~ woe(age)", {"offset": "w"}, "offset"),
        ("bad ~ 1", {}, "no variables"),
        ("w ~ home", {}, "multinomial"),
        ("w ~ home", {"scorecard": True}, "two classes"),
        ("bad ~ log(age)", {"scorecard": True}, "unlike 'log"),
        ("bad ~ noise", {"scorecard": True}, "no variable has an information value"),
        ("bad ~ age", {"scorecard": {"pdo": 0}}, "pdo must be a positive number"),
        ("bad ~ age", {"scorecard": {"base": 1}}, "points, odds and pdo"),
        ("bad ~ age", {"scorecard": "card.csv"}, "True, False or a dictionary"),
    ],
)
def test_what_makes_no_card_says_why(formula, options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(formula, LOANS, **options).scorecard()


def test_a_card_that_would_reward_the_risk_is_warned_of():
    rows = LOANS.assign(bad=np.where(LOANS.bad, "bad", "good"))
    with pytest.warns(lk.DataWarning, match="less chance of 'good'.*positive='bad'"):
        lk.fit("bad ~ age", rows, scorecard=True)
