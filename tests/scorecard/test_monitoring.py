"""Performance by period, and population stability."""

import numpy as np
import pytest
from paper_support import close, repeat
from scipy import stats
from scorecard_support import FORMULA, LOANS, draw_loans, look_up
from sklearn.metrics import roc_auc_score

import logitkit as lk

NEW = draw_loans(2000, seed=1)


@pytest.fixture(scope="module")
def fit():
    return lk.fit(FORMULA, LOANS)


def psi(before, after):
    a, b = (own.value_counts(normalize=True).sort_index() for own in (before, after))
    return ((a - b) * np.log(a / b)).sum(skipna=False)


def test_each_period_has_its_gini_and_ks(fit):
    table = fit.evaluate(NEW, by="month")
    assert [*table.index] == ["2025-01", "2025-02", "2025-03"]
    for month, rows in NEW.groupby("month"):
        p = fit.predict_proba(rows)[1]
        ks = stats.ks_2samp(p[rows.bad == 1], p[rows.bad == 0]).statistic
        expected = [len(rows), rows.bad.mean(), p.mean(), 2 * roc_auc_score(rows.bad, p) - 1, ks]
        close(table.loc[month, ["n_used", "event_rate", "expected_rate", "gini", "ks"]], expected)
        close([fit.evaluate(rows).gini, fit.evaluate(rows).ks], expected[-2:])


def test_periods_with_no_outcome_yet_or_no_name(fit):
    rows = NEW.assign(
        bad=NEW.bad.where(NEW.month != "2025-03"), month=NEW.month.replace("2025-01", None)
    )
    with pytest.warns(lk.DataWarning, match="'bad' is missing"):
        assert [*fit.evaluate(rows, by="month").index] == ["2025-02", "(missing)"]
    with pytest.raises(ValueError, match="over 200 values"):
        fit.evaluate(NEW, by="income")


def test_ordered_periods_keep_their_order(fit):
    months = NEW.month.astype("category").cat.rename_categories(["Jan", "Feb", "Mar"])
    table = fit.evaluate(NEW.assign(month=months.cat.as_ordered()), by="month")
    assert [*table.index] == ["Jan", "Feb", "Mar"]


def test_streamed_rows_give_the_same(fit, tmp_path):
    draw_loans(40_000, 2).to_parquet(path := tmp_path / "loans.parquet", row_group_size=5000)
    close(fit.evaluate(path, by="month", memory="3MB"), fit.evaluate(path, by="month"))
    close(fit.stability(path, memory="3MB").psi, fit.stability(path).psi)


def test_the_index_is_the_textbooks(fit):
    new = NEW.assign(income=NEW.income * 1.4).drop(columns="bad")
    table, card = fit.stability(new), fit.scorecard()
    before, after = (look_up(card, own, "woe") for own in (LOANS, new))
    close(table.psi[1:], [psi(before[name], after[name]) for name in fit.variables])
    assert table.psi[1:].idxmax() == "income"
    scores = [fit.predict_proba(own)[1] for own in (LOANS, new)]
    deciles = [own.map(scores[0].quantile(np.arange(1, 10) / 10).searchsorted) for own in scores]
    close(table.psi["score"], psi(*deciles), 0.1)
    close(fit.stability(LOANS).psi, 0, atol=1e-15)


def test_a_new_level_and_new_gaps_are_shifts(fit):
    table = fit.stability(NEW.assign(home=NEW.home.replace("own", "tent"), age=np.nan))
    assert np.isfinite(table.psi).all()
    assert table.loc["age", "most_changed":].tolist() == ["(other)", 0, 1]
    assert table.psi["home"] > 1


def test_weights_count_as_repeats():
    weighted, each = lk.fit(FORMULA, LOANS, weights="w"), lk.fit(FORMULA, repeat(LOANS))
    close(weighted.stability(NEW).psi, each.stability(repeat(NEW)).psi)


def test_any_binary_fit_has_it_and_keeps_its_counts_once_asked(tmp_path):
    rows, new = (own.rename(columns={"age": "score"}) for own in (LOANS, NEW))
    fit = lk.fit("bad ~ ns(score, 2) + home", rows)
    fit.save(tmp_path / "model.json")
    with pytest.raises(lk.NotValid, match="no counts"):
        lk.load(tmp_path / "model.json").stability(new)
    table = fit.stability(new)
    assert [*table.index] == ["score", "`score`", "home"]
    close(table.psi["home"], psi(rows.home, new.home))
    fit.save(tmp_path / "model.json")
    assert lk.load(tmp_path / "model.json").stability(new).equals(table)
    with pytest.raises(lk.NotValid, match="multinomial"):
        lk.fit("w ~ age", LOANS).stability(NEW)
