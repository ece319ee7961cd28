"""Intervals for the calibration line, the smooth calibration curve, and the decision curve."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read, weigh
from scipy.special import logit
from shared_data import needs_shared

import logitkit as lk
from logitkit import plots

TRAIN, TEST = ROWS[:120], ROWS[120:]


def scored(fit):
    return TEST.assign(score=logit(fit.predict_proba(TEST)[1]))


@needs_shared
def test_the_limits_are_rs():
    women = read("mroz")
    found = lk.fit("lfp ~ k5 + age + inc", women[::2]).evaluate(women[1::2])
    close(
        [found.calibration_slope_ci, found.calibration_intercept_ci], in_r("calibration"), rtol=1e-6
    )


@pytest.mark.parametrize("kind", ["binary", "weights", "sampling", "trials", "clustered"])
def test_the_limits_are_those_of_a_fit_to_the_log_odds(kind):
    fit, (response, options) = fit_kind(kind, "z + g", TRAIN), KINDS[kind]
    found, rows = fit.evaluate(TEST), scored(fit)
    close(found.calibration_slope_ci, fit_kind(kind, "score", rows).confint().iloc[1], rtol=1e-6)
    shift = lk.fit(f"{response} ~ 1", rows, offset="score", **options)
    close(found.calibration_intercept_ci, shift.confint().iloc[0], rtol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "sampling", "clustered"])
def test_the_smooth_curve_is_a_spline_of_the_log_odds(kind):
    fit = fit_kind(kind, "z + x", TRAIN)
    with fit.performance(TEST) as found:
        predicted, *curve = found.calibration[1]
    again = fit_kind(kind, "rcs(score, 3)", scored(fit))
    expected = again.predict_interval(pd.DataFrame({"score": logit(predicted)}))
    close(np.transpose(curve), expected[["prob", "lower", "upper"]], rtol=1e-6)
    ax = plots.calibration_curve(fit, TEST, ax=Figure().add_subplot())
    close(ax.lines[1].get_ydata(), curve[0])
    assert len(ax.collections) == 1


def test_several_classes_have_limits_each_and_strata_have_none():
    found = fit_kind("multinomial", "z", TRAIN).evaluate(TEST)
    assert (found.by_class["calibration_slope_lower"] < found.by_class["calibration_slope"]).all()
    assert np.isnan(found.calibration_slope_ci).all()
    assert np.isnan(fit_kind("conditional", "z", TRAIN).evaluate(TEST).calibration_slope_ci).all()


def test_two_distinct_predictions_have_no_smooth_curve():
    with lk.fit("y ~ flag", ROWS).performance() as found:
        assert found.calibration == {}


@pytest.mark.parametrize("kind", ["binary", "weights", "multinomial"])
def test_net_benefit_is_true_less_weighted_false_positives(kind):
    fit, weight = fit_kind(kind, "z + g", TRAIN), weigh(kind, TEST)
    p, is_event = fit.predict_proba(TEST)[1], TEST[KINDS[kind][0]] == 1
    cuts = np.sort([0.0, 0.1, p.iloc[0], 0.9])
    gains = [np.where(is_event, 1, -cut / (1 - cut)) for cut in cuts]
    expected = [
        np.average([own * (p >= cut), own], axis=1, weights=weight)
        for own, cut in zip(gains, cuts, strict=True)
    ]
    with fit.performance(TEST) as found:
        table = found.net_benefit(cuts)
    close(table if fit.positive else table.loc[1], expected)
    ax = plots.decision_curve(fit, TEST, thresholds=cuts, ax=Figure().add_subplot())
    close(ax.lines[0 if fit.positive else 1].get_ydata(), np.array(expected)[:, 0])


def test_thresholds_suit_rare_events_and_are_checked():
    fit = lk.fit("y ~ z", ROWS.assign(w=np.where(ROWS.y, 1, 1000)), weights="w")
    with fit.performance() as found:
        close(found.net_benefit().index, np.arange(1, 100) / 1e4)
        with pytest.raises(ValueError, match="below 1"):
            found.net_benefit([0.5, 1])
    with pytest.raises(lk.NotValid, match="not its risk"):
        plots.decision_curve(fit_kind("conditional", "z"))


def test_the_report_has_them_all_from_streamed_rows(tmp_path):
    many = pd.concat([ROWS[["y", "x", "z", "site"]]] * 150)
    many.to_parquet(path := tmp_path / "rows.parquet", row_group_size=5000)
    pages = []
    for fit in (lk.fit("y ~ rcs(x, 3) + z", path, cluster="site", memory=m) for m in ("4MB", None)):
        fit.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        pages.append(re.sub("<[^>]*>", " ", page[: page.index('<section id="effects"')]))
    assert pages[0] == pages[1]
    limits = "95%: {:.2f} to {:.2f}".format(*fit.evaluate(many).calibration_slope_ci)
    assert all(text in page for text in [limits, "Decision curve", "Calibration intercept"])
