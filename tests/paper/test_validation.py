"""Bootstrap validation, and the paired comparison of AUCs."""

import numpy as np
import pandas as pd
import pytest
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read, repeat
from shared_data import needs_shared

import logitkit as lk
from logitkit.model import validation
from logitkit.model.validation import Resampler

BIRTHS = "low ~ age + lwt + race + smoke + ht"


def use_resamples(monkeypatch, weights):
    drawn = iter(np.asarray(weights, dtype=float))
    monkeypatch.setattr(Resampler, "draw", lambda *_: next(drawn)[None])


def figures(fit, rows):
    found = fit.evaluate(rows)
    return np.array([found.auc, found.brier, found.calibration_slope])


@needs_shared
def test_rs_resamples_give_rs_figures(monkeypatch):
    use_resamples(monkeypatch, in_r("resamples"))
    expected = in_r("validate")
    expected[0] = expected[0] / 2 + [0.5, 0, 0.5]  # from Somers' D
    # rms ranks probabilities that it has rounded.
    close(lk.fit(BIRTHS, read("birthwt")).validate(3), expected, rtol=1e-5, atol=1e-6)


@needs_shared
def test_the_optimism_is_near_that_of_many_of_rs_resamples():
    found = lk.fit(BIRTHS, read("birthwt")).validate(400)["optimism"]
    # These are three standard errors of a mean of 400.
    assert (abs(found - in_r("validate_many") * [0.5, 1, 1, 1]) < [0.006, 0.0025, 0.03, 0.03]).all()


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"weights", "trials"}))
def test_a_resample_is_a_fit_to_the_rows_drawn(kind):
    """With its own knots and scales, and with clusters and strata whole."""
    terms, unit = "rcs(x, 4) + scale(z) + g", {"clustered": "site", "conditional": "set"}.get(kind)
    fit = fit_kind(kind, terms)
    resampler, cases = Resampler(fit.training), fit.training.rows.outcomes.cases
    weight = resampler.draw(np.random.default_rng(5)).sum(axis=0)
    copies = np.bincount(cases.row, weight / (1 if cases.weight is None else cases.weight))
    assert copies.sum() == len(ROWS)
    assert unit is None or (pd.Series(copies).groupby(ROWS[unit]).nunique() == 1).all()
    drawn = ROWS.loc[ROWS.index.repeat(copies.round().astype(int))]
    drawn = drawn.assign(set=drawn.set * 100 + drawn.groupby(level=0).cumcount())
    again = fit_kind(kind, terms, drawn)
    found = fit.validate(1, seed=5)
    close(found["apparent"][:3], figures(fit, ROWS), rtol=1e-6)
    close(found["optimism"][:3], figures(again, drawn) - figures(again, ROWS), atol=1e-6)
    close(found["corrected"], found["apparent"] - found["optimism"])


def test_a_separated_resample_gets_the_fit_that_it_would_get_alone(monkeypatch):
    copies = 1 * ((ROWS.g != "c") | (ROWS.y == 1))
    use_resamples(monkeypatch, [copies])
    with pytest.warns(lk.SeparationWarning):
        again = lk.fit("y ~ z + g", ROWS[copies > 0])
    expected = figures(again, ROWS[copies > 0]) - figures(again, ROWS)
    close(lk.fit("y ~ z + g", ROWS).validate(1)["optimism"][:3], expected, rtol=1e-5)


def test_repeats_and_trials_are_drawn_one_by_one():
    counts = pd.DataFrame({"x": [0, 1, 2], "s": [10, 25, 30], "n": 50})
    long = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "w": [40, 10, 25, 25, 20, 30]})
    grouped = lk.fit("s ~ x", counts, trials="n").validate(300)
    close(grouped, lk.fit("y ~ x", long, weights="w").validate(300))
    close(grouped, lk.fit("y ~ x", repeat(long)).validate(300), atol=0.08)


def test_noise_is_corrected_towards_chance_and_the_seed_decides():
    rng = np.random.default_rng(1)
    fit = lk.fit(
        "y ~ .", pd.DataFrame(rng.normal(size=(200, 15))).add_prefix("x").assign(y=ROWS.y[:200])
    )
    found = fit.validate(50)
    assert list(found.index) == ["auc", "brier", "calibration_slope", "calibration_intercept"]
    assert found.loc["auc", "corrected"] < found.loc["auc", "apparent"] - 0.07
    assert found.loc["calibration_slope", "corrected"] < 0.65
    assert found.equals(fit.validate(50))
    assert not found.equals(fit.validate(50, seed=1))


def test_each_resample_chooses_its_own_c_with_copies_in_one_fold(monkeypatch):
    chosen, choose = [], validation.choose_C

    def record(folds, settings):
        assert ((folds.held > 0).sum(axis=0) <= 1).all()
        close(folds.held.sum(), len(ROWS))
        chosen.append(choose(folds, settings))
        return chosen[-1]

    monkeypatch.setattr(validation, "choose_C", record)
    assert lk.fit("y ~ x + z + g", ROWS, C="cv").validate(3).notna().all(axis=None)
    assert len(set(chosen)) == 3


def test_a_loaded_fit_is_validated_on_its_rows(tmp_path):
    rows = (
        ROWS[["y", "x", "g", "site"]]
        .assign(z=ROWS.z.where(ROWS.o < 0.3))
        .rename(columns={"x": "a b"})
    )
    fit = lk.fit(
        "y ~ . - site - `a b` + ns(`a b`, 2) + {z / 2}:I(g == 'a')", rows, missing="indicator"
    )
    fit.save(tmp_path / "model.json")
    close(lk.load(tmp_path / "model.json").validate(4, data=rows), fit.validate(4))
    lk.fit("y ~ x", ROWS, C=1.0).save(tmp_path / "model.json")
    with pytest.raises(lk.NotValid, match="penalty's options"):
        lk.load(tmp_path / "model.json").validate(data=ROWS)


def test_resamples_that_lack_a_class_are_counted():
    fit = lk.fit("y ~ z", ROWS[:40].assign(y=1 * (ROWS.z[:40].rank() == 20)))
    with pytest.warns(lk.DataWarning, match=r"\d+ of 30 resamples lacked a class"):
        assert fit.validate(30).loc["auc"].notna().all()


def test_what_cannot_be_validated_is_named():
    with pytest.raises(lk.NotValid, match="fraction of a repeat"):
        lk.fit("y ~ x", ROWS.assign(w=0.5), weights="w").validate()
    for asked in ({"bootstrap": 0}, {"bootstrap": 2.5}, {"seed": -1}):
        with pytest.raises(ValueError, match="must be a whole number"):
            lk.fit("y ~ x", ROWS).validate(**asked)


@needs_shared
def test_the_paired_test_is_procs():
    women = read("mroz")
    a, b = (lk.fit(formula, women[::2]) for formula in ("lfp ~ k5 + age + inc", "lfp ~ k5 + wc"))
    found = lk.compare_auc(a, b, women[1::2])
    close(found[["auc_a", "auc_b", "lower", "upper", "p_value"]], in_r("delong"))
    assert found.difference == found.auc_a - found.auc_b


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"conditional", "offset"}))
def test_against_a_constant_the_error_is_that_of_the_auc(kind):
    fit = fit_kind(kind, "z + g")
    found, alone = lk.compare_auc(fit, fit_kind(kind, "1"), ROWS), fit.evaluate(ROWS)
    close(
        found[["difference", "se", "upper"]], [alone.auc - 0.5, alone.auc_se, alone.auc_ci[1] - 0.5]
    )


def test_both_fits_are_judged_on_the_rows_that_both_can_score():
    a, b = lk.fit("y ~ z", ROWS), lk.fit("y ~ x + g", ROWS, positive=0)
    gaps = ROWS.assign(z=ROWS.z.where(ROWS.index >= 10), y=ROWS.y.where(ROWS.index < 290))
    with pytest.warns(lk.DataWarning, match="Skipped 20 rows of 300 for both fits: 'z' is missing"):
        close(lk.compare_auc(a, b, gaps), lk.compare_auc(a, b, ROWS[10:290]))
    assert lk.compare_auc(a, lk.fit("y ~ I(2 * z)", ROWS), ROWS).p_value == 1


def test_fits_that_cannot_be_compared_are_named():
    fit = lk.fit("y ~ z", ROWS)
    for other, rows, cause in [
        (lk.fit("flag ~ z", ROWS), ROWS, "same response"),
        (fit_kind("conditional", "z"), ROWS, "independent rows"),
        (fit_kind("clustered", "z"), ROWS.drop(columns="site"), "every row's cluster"),
        (fit, ROWS[ROWS.y == 1], "same outcome"),
        (fit, ROWS.assign(z=np.nan), "No row can be evaluated"),
    ]:
        with pytest.raises(lk.NotValid, match=cause):
            lk.compare_auc(fit, other, rows)


def test_a_resample_that_cannot_be_fitted_is_counted():
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ x + z + o + g", ROWS[:9])
    with pytest.warns(lk.DataWarning, match="of 60 resamples"):
        assert np.isfinite(fit.validate(60).loc["auc"]).all()


def test_strata_that_cannot_be_scored_are_counted():
    with pytest.warns(lk.DataWarning, match="leave out .* rows of 300"):
        lk.fit("y ~ z", ROWS, strata="set").validate(3)
