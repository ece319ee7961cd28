import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from parts_support import in_parts, uneven_runs
from scipy import special, stats
from sklearn import metrics

import logitkit as lk
from logitkit import plots
from logitkit.diagnoses import NotValid
from logitkit.metrics.curves import SHARES, THRESHOLDS, rank_classes
from logitkit.metrics.score_counts import ScoreCounts
from logitkit.partitions import InMemory

rng = np.random.default_rng(5)
ROWS = pd.DataFrame(
    {
        "x": rng.integers(1, 60, 400) / 10,
        "g": rng.choice(["$5 to $10", "_other", "c"], 400),
        "w": rng.integers(1, 4, 400),
        "o": rng.choice([-0.5, 0.5], 400),
    }
)
LATENT = np.log(ROWS.x) * (1 + (ROWS.g == "c")) - 1 + ROWS.o + rng.logistic(size=400)
ROWS["y"] = (LATENT > 0).astype(int)
ROWS["k"] = pd.cut(LATENT, [-99, -1, 1, 99], labels=["$a$", "_b", "c"]).astype(str)
TRAIN, TEST = ROWS[:250], ROWS[250:]
PERFORMANCE = [
    plots.roc_curve,
    plots.precision_recall_curve,
    plots.calibration_curve,
    plots.ks_curve,
    plots.lift_curve,
    plots.confusion_matrix,
]


def axes():
    return Figure().add_subplot()


def curve(plot, *arguments, line=0, **options):
    return plot(*arguments, ax=axes(), **options).lines[line].get_xydata().T


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.fixture(scope="module")
def fit():
    return lk.fit("y ~ log(x) * g", TRAIN, weights="w", offset="o")


@pytest.mark.parametrize("data", [None, TEST], ids=["training", "test"])
def test_curves_equal_scikit_learns(fit, data):
    rows = TRAIN if data is None else data
    y, p, w = rows.y, fit.predict_proba(rows)[1], rows.w
    alarms, hits, _ = metrics.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    close(curve(plots.roc_curve, fit, data), [alarms, hits])
    precision, recall, _ = metrics.precision_recall_curve(y, p, sample_weight=w)
    close(
        curve(plots.precision_recall_curve, fit, data)[:, 1:], [recall[-2::-1], precision[-2::-1]]
    )
    repeated, is_event = np.repeat(p, w), np.repeat(y, w) == 1
    gap = stats.ks_2samp(repeated[is_event], repeated[~is_event], method="asymp").statistic
    close(np.ptp(curve(plots.ks_curve, fit, data, line=2)[1]), gap)
    cells = [float(text.get_text()) for text in plots.confusion_matrix(fit, data, ax=axes()).texts]
    close(cells, metrics.confusion_matrix(y, p >= 0.5, sample_weight=w).ravel())


def ranking_of(*columns, parts):
    runs = uneven_runs(len(columns[0]), parts) if parts else [slice(None)]
    counts = [[ScoreCounts.of(*(column[run] for column in columns))[0]] for run in runs]
    return rank_classes(in_parts(counts, "10kB") if parts else InMemory(counts))[0]


@pytest.mark.parametrize("parts", [0, 7])
def test_areas_and_thresholds_equal_scikit_learns_with_ties(parts):
    y, p, w = ROWS.y.to_numpy(), (ROWS.x / 6).round(1).to_numpy(), ROWS.w.to_numpy() / 7
    ranking = ranking_of(p, p, y == 1, w, parts=parts)
    close(ranking.auc, metrics.roc_auc_score(y, p, sample_weight=w))
    close(ranking.average_precision, metrics.average_precision_score(y, p, sample_weight=w))
    for threshold, row in ranking.at(np.array([0.0, 0.3, 0.35, 1.0])).iterrows():
        flagged = p >= threshold
        counts = metrics.confusion_matrix(y, flagged, sample_weight=w).ravel()
        close(
            row[["true_negatives", "false_positives", "false_negatives", "true_positives"]], counts
        )
        scores = metrics.precision_recall_fscore_support(
            y, flagged, sample_weight=w, average="binary"
        )
        close(row[["precision", "recall", "f1"]], scores[:3])
        close(row["specificity"], metrics.recall_score(y, flagged, sample_weight=w, pos_label=0))


def test_lift_and_calibration_equal_counts_of_sorted_rows():
    rows = ROWS.assign(x=np.random.default_rng(0).normal(ROWS.y))
    fit = lk.fit("y ~ x", rows)
    ranked = rows.assign(p=fit.predict_proba(rows)[1]).sort_values("p")
    lifts = [ranked.y.tail(4 * percent).mean() / rows.y.mean() for percent in range(1, 101)]
    close(curve(plots.lift_curve, fit)[1], lifts)
    tenths = ranked[["p", "y"]].groupby(np.arange(400) // 40).mean()
    close(curve(plots.calibration_curve, fit), tenths.T)


@pytest.mark.parametrize("parts", [0, 7])
def test_a_thinned_ranking_stays_near_the_whole_and_keeps_its_figures(parts):
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.03
    score = rng.normal(y - 2.0, 1.5)
    p = special.expit(score)
    ranking = ranking_of(score, p, y, np.ones(len(y)), parts=parts)
    kept = ranking.drawn_points
    assert len(kept) <= 603
    assert len(ranking.threshold) < 1000
    alarms, hits, _ = metrics.roc_curve(y, score, drop_intermediate=False)
    drawn = (ranking.events + ranking.others)[kept]
    before = kept[np.searchsorted(drawn, np.arange(len(y) + 1), side="right") - 1]
    assert (hits - ranking.recall[before]).max() <= 2 / 300
    assert (alarms - ranking.false_positive_rate[before]).max() <= 2 / 300
    close(ranking.ks, np.abs(hits - alarms).max())
    close(ranking.auc, metrics.roc_auc_score(y, score))
    close(ranking.average_precision, metrics.average_precision_score(y, score))
    close(ranking.gains(SHARES), hits[500::500])
    close(ranking.at(THRESHOLDS).true_positives, [y[p >= t].sum() for t in THRESHOLDS])
    close(ranking.at(THRESHOLDS).flagged, [np.mean(p >= t) for t in THRESHOLDS])
    tenths = np.argsort(score).reshape(10, -1)
    close(ranking.bins[:2], [p[tenths].mean(axis=1), y[tenths].mean(axis=1)])


@pytest.mark.parametrize("plot", PERFORMANCE[:5])
def test_trials_draw_as_their_rows(plot):
    grouped = ROWS.groupby(["x", "g"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    by_trials, by_rows = lk.fit("y ~ x + g", grouped, trials="n"), lk.fit("y ~ x + g", ROWS)
    for data in (None, grouped):
        np.testing.assert_allclose(curve(plot, by_trials, data), curve(plot, by_rows), atol=1e-7)


def test_the_event_may_be_the_first_class():
    fit = lk.fit("y ~ x", ROWS, positive=0)
    p = fit.predict_proba(ROWS)[0]
    close(
        curve(plots.roc_curve, fit), metrics.roc_curve(1 - ROWS.y, p, drop_intermediate=False)[:2]
    )


def test_each_class_is_set_against_the_rest():
    fit = lk.fit("k ~ x + g", TRAIN)
    ax = plots.roc_curve(fit, TEST, ax=axes())
    for line, (label, p) in zip(ax.lines, fit.predict_proba(TEST).items(), strict=False):
        close(metrics.auc(*line.get_xydata().T), metrics.roc_auc_score(TEST.k == label, p))
    names = [text.get_text().split(":")[0] for text in ax.get_legend().get_texts()]
    assert names == [r"\$a\$", "_b", "c"]


def test_an_ordinal_effect_has_a_curve_for_each_class():
    fit = lk.fit("k ~ log(x) + g", TRAIN, order=["$a$", "_b", "c"], offset="o")
    x, drawn = curve(plots.effect_plot, fit, "x", line=1)
    close(drawn, [fit.predict_proba(TRAIN.assign(x=value))["_b"].mean() for value in x])
    low, high = TRAIN.x.quantile([0.25, 0.75])
    close(curve(plots.forest_plot, fit)[0], np.exp(fit.coef * [np.log(high / low), 1, 1]))


def test_an_effect_is_the_mean_prediction_with_the_column_replaced(fit):
    def mean(**values):
        return np.average(fit.predict_proba(TRAIN.assign(**values))[1], weights=TRAIN.w)

    x, drawn = curve(plots.effect_plot, fit, "x")
    assert len(x) > 15
    close(drawn, [mean(x=value) for value in x])
    close(curve(plots.effect_plot, fit, "g")[0], [mean(g=level) for level in sorted(set(ROWS.g))])


def test_the_effect_of_a_lone_variable_has_the_predictions_interval():
    fit = lk.fit("y ~ g", ROWS, weights="w")
    bars = plots.effect_plot(fit, "g", ax=axes()).collections[0].get_segments()
    expected = fit.predict_interval(pd.DataFrame({"g": sorted(set(ROWS.g))}))
    close(np.array(bars)[:, :, 0], expected[["lower", "upper"]])


def test_an_effect_skips_values_that_leave_a_row_without_a_probability():
    rows = ROWS[ROWS.x + 2 * ROWS.o > 0]
    fit = lk.fit("y ~ log(x + 2 * o)", rows)
    x, drawn = curve(plots.effect_plot, fit, "x")
    assert np.isnan(drawn).tolist() == (x <= 1).tolist() != [False] * len(x)
    close(drawn[-1], fit.predict_proba(rows.assign(x=x[-1]))[1].mean())


def test_a_sampled_effect_honours_the_weights():
    rows = pd.concat([ROWS] * 10, ignore_index=True)
    rows["w"] = np.where(rows.o > 0, 20, 1)
    fit = lk.fit("y ~ x + g + o", rows, weights="w")
    p = fit.predict_proba(rows.assign(g="c"))[1]
    exact, error = np.average(p, weights=rows.w), p.std() / np.sqrt(2000)
    assert abs(curve(plots.effect_plot, fit, "g")[0, 2] - exact) < 4 * error < exact - p.mean()


def test_the_forest_has_profile_limits_for_a_separating_term():
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ x + g", ROWS[:60].assign(y=ROWS.y.where(ROWS.g != "c", 1)))
    per = {"x": np.ptp(ROWS.x[:60].quantile([0.25, 0.75]))}
    ax, expected = plots.forest_plot(fit, ax=axes()), fit.odds_ratios(per)[1:]
    assert [label.get_text()[:4] for label in ax.get_yticklabels()] == ["x: I", "g: _", "g: c"]
    close(ax.lines[0].get_xdata(), expected["odds_ratio"])
    close(np.array(ax.collections[0].get_segments())[:, :, 0], expected[["lower", "upper"]])


def test_a_penalised_forest_has_no_intervals():
    assert not plots.forest_plot(lk.fit("y ~ x + g", ROWS, C=1.0), ax=axes()).collections


def test_the_marked_rows_have_the_largest_cooks_distances(fit):
    worst = fit.influence().nlargest(10, "cooks_distance")
    close(curve(plots.influence_plot, fit, line=1).T, worst[["leverage", "resid_deviance"]])


@pytest.mark.parametrize("plot", [*PERFORMANCE, plots.forest_plot, plots.influence_plot])
def test_plots_draw_awkward_labels_and_leave_matplotlib_alone(plot):
    fit, ax = lk.fit("k ~ x + g", ROWS.replace({"k": {"c": r"$\nonsense{$"}})), axes()
    settings, figures = mpl.rcParams.copy(), pyplot.get_fignums()
    assert plot(fit, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert (dict.items(mpl.rcParams), pyplot.get_fignums()) == (dict.items(settings), figures)


def test_refusals_name_the_cause(fit):
    with pytest.raises(NotValid, match="all have the same outcome"):
        plots.roc_curve(fit, TEST[TEST.y == 1], ax=axes())
    with pytest.raises(ValueError, match="no variable 'w'"):
        plots.effect_plot(fit, "w", ax=axes())
    with pytest.raises(ValueError, match=r"takes a Fit.*got DataFrame"):
        plots.lift_curve(ROWS, ax=axes())
