"""The transforms `bins` and `woe`."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from paper_support import close, repeat
from scorecard_support import FORMULA, LOANS, draw_loans, look_up

import logitkit as lk
from logitkit.formula.transforms.bins import find_roundest
from logitkit.formula.transforms.optimal_bins import merge_bins


def bins_of(term, rows=LOANS, **options):
    card = lk.fit(f"bad ~ {term}", rows, **options).scorecard().droplevel(0)
    return card[card.rows > 0]


def search_every_merge(counts, least, most):
    """The greatest information value of each shape."""
    best, size = {}, counts.shape[1]
    for cuts in (own for k in range(most) for own in combinations(range(1, size), k)):
        merged = np.add.reduceat(counts, [0, *cuts], axis=1)
        if not merged.all() or merged.sum(axis=0).min() < least:
            continue
        steps = np.sign(np.diff(merged[1] / merged.sum(axis=0)).round(12)).tolist()
        turns = tuple(steps[:1] + [b for a, b in pairwise(steps) if a != b])
        shapes = {(): "increasing decreasing", (1,): "increasing valley", (-1,): "decreasing peak"}
        shares = merged / counts.sum(axis=1, keepdims=True)
        value = (shares[0] - shares[1]) @ np.log(shares[0] / shares[1])
        for shape in (shapes | {(1, -1): "peak", (-1, 1): "valley"}).get(turns, "").split():
            best[shape] = max(best.get(shape, 0), value)
    return best


@pytest.mark.parametrize("most", [None, 1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_the_merge_is_the_best_of_all(seed, most):
    counts = np.random.default_rng(seed).integers([[1], [0]], [[40], [9]], (2, 9)).astype(float)
    found = merge_bins(counts, counts.sum(axis=1), lambda own: own.sum(axis=0) >= 25, most)
    expected = search_every_merge(counts, 25, most or 9)
    assert {shape: own.value for shape, own in found.items()} == pytest.approx(expected)
    for shape, own in found.items():
        merged = np.add.reduceat(counts, own.starts, axis=1)
        close(search_every_merge(merged, 25, len(own.starts))[shape], own.value)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1, 2, 2),
        (0, 135, 100),
        (-3, 8, 0),
        (2491.3, 2530, 2500),
        (-0.31, -0.27, -0.3),
        (0.3, 0.32, 0.32),
    ],
)
def test_the_roundest_number(low, high, expected):
    assert find_roundest(low, high) == expected


def test_bins_are_a_factor():
    ages = pd.cut(LOANS.age, [0, 30, 45.5, 99], right=False)
    by_hand = lk.fit("bad ~ band * noise", LOANS.assign(band=ages))
    fit = lk.fit("bad ~ bins(age, breaks=[45.5, 30]) * noise", LOANS)
    close([fit.coef, fit.se], [by_hand.coef, by_hand.se])
    assert fit.coef.index[1].endswith("[T.[30, 45.5)]")
    assert [*fit.reference_levels.values()] == ["(-inf, 30)"]


def test_so_many_bins_are_of_equal_size_and_none_is_empty():
    rows = LOANS.dropna()
    assert np.ptp(bins_of("bins(income, 5)", rows).rows) <= 2
    assert [*bins_of("bins(log(income), 3)", rows).rows] == pytest.approx(
        [len(rows) / 3] * 3, abs=2
    )
    assert [*bins_of("bins(late, 5)").index] == ["(-inf, 0)", "[0, 1)", "[1, inf)"]


def test_the_evidence_is_the_textbooks():
    fit = lk.fit(FORMULA, LOANS)
    card = fit.scorecard().query("rows > 0")
    shares = (card.rows - card.events) / (LOANS.bad == 0).sum(), card.events / LOANS.bad.sum()
    close(card.woe, np.log(shares[0] / shares[1]))
    close(card.iv, (shares[0] - shares[1]) * card.woe)
    coded = look_up(card, LOANS, "woe")
    by_hand = lk.fit("bad ~ .", coded.assign(bad=LOANS.bad))
    close([fit.coef, fit.se], [by_hand.coef, by_hand.se])
    for name, own in coded.items():
        assert sorted(own.value_counts()) == sorted(card.loc[name].rows)
    assert "take the bins as given" in " ".join(str(fit.summary()).split())


def test_a_number_is_monotone_unless_a_turn_is_clear():
    income, age = (bins_of(f"woe({name})") for name in ("income", "age"))
    assert income.index[-1] == "(missing)"
    assert (np.diff(income.event_rate[:-1]) < 0).all()
    assert [*np.sign(np.diff(age.event_rate))[[0, -1]]] == [-1, 1]
    for own in (income, age):
        assert (own.rows >= 100).where(own.events < 0.05 * LOANS.bad.sum(), own.rows >= 30).all()
        assert ((own.events > 0) & (own.events < own.rows)).all()
    edges = [float(label[1:].split(",")[0]) for label in income.index[1:-1]]
    assert all(edge % 100 == 0 for edge in edges)


def test_noise_is_hardly_ever_given_a_turn():
    for seed in range(10):
        rows = LOANS.assign(x=np.random.default_rng(seed).normal(size=len(LOANS)))
        fit = lk.fit("bad ~ woe(x)", rows)
        assert len({*np.sign(np.diff(fit.scorecard().event_rate.dropna()))}) <= 1


def test_options_fix_the_direction_the_breaks_and_the_sizes():
    assert (np.diff(bins_of("woe(age, direction='increasing')").event_rate) > 0).all()
    assert [*bins_of("woe(age, breaks=[30, 60])").index] == ["(-inf, 30)", "[30, 60)", "[60, inf)"]
    assert bins_of("woe(age, min_size=0.2)").rows.min() >= 600
    assert len(bins_of("woe(age, max_bins=3)")) == 3
    assert bins_of("woe(late, special=-9)").rows["-9"] == (LOANS.late == -9).sum()
    single = LOANS.assign(late=LOANS.late.replace(-9, -9.9).astype("float32"))
    assert bins_of("woe(late, special=-9.9)", single).rows.iloc[-1] == (LOANS.late == -9).sum()
    assert "boat" in bins_of("woe(home, special=['boat'])").index


def test_levels_are_grouped_by_their_rates():
    bins = bins_of("woe(home)")
    assert sorted(", ".join(bins.index).split(", ")) == ["boat", "family", "own", "rent"]
    assert len(bins) == 3
    assert bins.event_rate.is_monotonic_increasing


def test_a_rare_flag_keeps_its_bin_if_it_holds_many_events():
    rows = LOANS.assign(fraud=((LOANS.bad == 1) & (LOANS.index % 12 == 0)) | (LOANS.index < 9))
    assert rows.fraud.sum() < 100
    assert [*bins_of("woe(fraud)", rows).index] == ["0", "1"]
    with pytest.warns(lk.AliasingWarning):
        assert len(bins_of("woe(fraud, min_size=0.05)", rows)) == 1


@pytest.mark.parametrize("levels", [45, 1500])
def test_levels_of_noise_cannot_memorise_the_outcome(levels):
    rows = LOANS.assign(code=[f"c{k % levels}" for k in range(len(LOANS))])
    with pytest.warns(lk.AliasingWarning):
        assert len(bins_of("woe(code)", rows)) == 1


def test_a_bin_that_lacks_an_outcome_has_finite_evidence_of_the_right_sign():
    rows = LOANS.assign(age=LOANS.age.mask(LOANS.index == LOANS.bad.idxmin()))
    assert 0 < bins_of("woe(age)", rows).woe["(missing)"] < 1


def test_every_row_gets_a_score_and_neutral_ones_are_counted():
    fit = lk.fit(FORMULA, LOANS)
    new = LOANS.head(4).assign(age=[np.nan, 30, np.inf, 1e9], home=["own", "tent", None, "rent"])
    with pytest.warns(lk.DataWarning, match="neutral: 'age' in 1 row.*'home' in 2 rows.*'tent'"):
        found = fit.predict_interval(new).link
    coded = look_up(fit.scorecard(), new.replace(np.inf, 1e9), "woe")
    assert coded.age[0] == coded.home[1] == coded.home[2] == 0
    close(found, fit.coef.iloc[0] + coded @ fit.coef.to_numpy()[1:])


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_a_column_that_is_also_in_another_term_follows_the_usual_rule_for_gaps(missing):
    with pytest.warns(lk.DataWarning) if missing == "drop" else np.errstate():
        fit = lk.fit("bad ~ woe(income) + log(income)", LOANS, missing=missing)
    assert fit.nobs == (LOANS.income.count() if missing == "drop" else len(LOANS))


def test_weights_and_trials_are_repeated_rows():
    each = lk.fit(FORMULA, repeat(LOANS))
    counted = lk.fit(FORMULA, LOANS.assign(bad=LOANS.bad * LOANS.w), trials="w")
    for own in (lk.fit(FORMULA, LOANS, weights="w"), counted):
        pd.testing.assert_frame_equal(own.scorecard(), each.scorecard())
    small, large = (
        lk.fit(FORMULA, LOANS.assign(w=LOANS.w * k), sampling_weights="w") for k in (2**-9, 2**9)
    )
    close(small.coef, large.coef)


def test_the_other_event_turns_the_evidence_over():
    close(bins_of("woe(age)", positive=0).woe, -bins_of("woe(age)").woe)


def test_streamed_and_distributed_rows_give_the_same(tmp_path, cluster):
    rows = draw_loans(40_000)
    rows.to_csv(path := tmp_path / "loans.csv", index=False)
    frames = pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=3)
    formula = "bad ~ income + age + home + noise"
    whole, streamed = (lk.fit(formula, path, scorecard=True, memory=own) for own in (None, "4MB"))
    assert not streamed.training.in_memory
    for own in (streamed, lk.fit(formula, frames, scorecard=True)):
        pd.testing.assert_frame_equal(own.scorecard(), whole.scorecard())
        close(own.stability(LOANS).psi, whole.stability(LOANS).psi)


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(300, 8))).add_prefix("x").assign(y=rng.integers(0, 2, 300))
    return "y ~ " + " + ".join(f"woe(x{k})" for k in range(8)), rows


def test_validation_learns_the_bins_again(noise):
    auc = lk.fit(*noise).validate(10).loc["auc"]
    coded = look_up(lk.fit(*noise).scorecard(), noise[1], "woe").assign(y=noise[1].y)
    assert auc.apparent > 0.65
    assert auc.optimism > 2 * lk.fit("y ~ .", coded).validate(10).optimism["auc"]


def test_folds_learn_the_bins_again(noise):
    # With bins that had seen the held-out rows, a weak penalty would win.
    assert lk.fit(*noise, C="cv").coef[1:].abs().max() < 0.25


@pytest.mark.parametrize(
    "options", [{}, {"positive": 0}, {"weights": "w"}, {"trials": "w"}, {"strata": "set"}]
)
def test_learning_again_under_weights_is_learning_from_those_rows(options):
    from logitkit.model.reweighting import Reweighting

    rows = LOANS.assign(set=LOANS.index // 50)
    fit, is_kept = lk.fit(FORMULA, rows, **options), rows.set % 3 > 0
    model, coded = fit.model, fit.training.rows
    again = Reweighting(model.recover_formula(), coded, model.roles, "drop")
    row = coded.outcomes.cases.row
    relearned = again.relearn(again.weight * is_kept.to_numpy()[row]).encoder.schema
    alone = lk.fit(FORMULA, rows[is_kept], **options).model.encoder.schema
    assert relearned.components == alone.components


def test_a_table_compares_bins():
    fit = lk.fit("bad ~ woe(age) + woe(home) + bins(late, 3)", LOANS)
    table, card = lk.table(fit).to_frame(), fit.scorecard().query("rows > 0")
    close(table.loc[card.index, ["n", "events"]], card[["rows", "events"]])
    assert table.lower.dropna().index.unique("variable").tolist() == ["late"]
    low, high = fit.predict_interval(LOANS.loc[[0, 0]].assign(age=[18, 79])).link
    ages = table.loc["age"].odds_ratio[card.loc["age"].index]
    close(ages.iloc[-1] / ages.iloc[0], np.exp(high - low))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bad ~ woe(log(age))", "takes a column"),
        ("bad ~ log(woe(age))", "cannot stand inside"),
        ("w ~ woe(age)", "two classes"),
        ("bad ~ woe(home, breaks=[1])", "for a number"),
        ("bad ~ woe(age, breaks=[30], min_size=0.1)", "breaks fix the bins"),
        ("bad ~ woe(age, direction='up')", "'increasing'"),
        ("bad ~ woe(age, min_size=50)", "share of the rows"),
        ("bad ~ woe(age, special=['none'])", "list of numbers"),
        ("bad ~ woe(age, max_bins=0)", "whole number"),
        ("bad ~ bins(age, 1)", "whole number"),
        ("bad ~ bins(age, 3, breaks=[4])", "not both"),
        ("bad ~ bins(home)", "holds text"),
        ("bad ~ bins(0 * age)", "Give breaks"),
        ("bad ~ cut(age, 3)", "Write bins"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(formula, LOANS)
