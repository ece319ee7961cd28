"""The AUC's error with clusters, against the formulas of Obuchowski (Biometrics 1997)."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk


def obuchowski(score, is_event, cluster):
    x, y = score[is_event], score[~is_event]
    wins = (x[:, None] > y) + (x[:, None] == y) / 2
    auc, (m, n), clusters = wins.mean(), wins.shape, len(set(cluster))
    v10 = pd.Series(wins.mean(axis=1) - auc).groupby(cluster[is_event]).sum()
    v01 = pd.Series(wins.mean(axis=0) - auc).groupby(cluster[~is_event]).sum()
    s10 = len(v10) / (len(v10) - 1) / m * (v10**2).sum()
    s01 = len(v01) / (len(v01) - 1) / n * (v01**2).sum()
    s11 = clusters / (clusters - 1) * (v10 * v01).sum()
    return auc, np.sqrt(s10 / m + s01 / n + 2 * s11 / (m * n))


def test_the_error_and_the_t_interval(frame):
    frame = frame.assign(x=frame.x.round(1), site=frame.site * 3 + frame.flag)
    got = lk.fit("y ~ x", frame, cluster="site").evaluate(frame)
    auc, se = obuchowski(frame.x.to_numpy(), frame.y.to_numpy() == 1, frame.site.to_numpy())
    assert_allclose([got.auc, got.auc_se], [auc, se])
    assert_allclose(got.auc_ci, stats.t.interval(0.95, frame.site.nunique() - 1, auc, se))


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"sampling_weights": "n"}), ("k", {}), ("k", {"order": list("pqr")})],
)
def test_a_cluster_for_each_row_gives_delongs_error(frame, response, options):
    plain = lk.fit(f"{response} ~ x + z", frame, **options).evaluate(frame)
    repeated = pd.concat([frame.assign(row=frame.index)] * 3)
    got = lk.fit(f"{response} ~ x + z", repeated, cluster="row", **options).evaluate(repeated)
    assert_allclose(got.auc_se, plain.auc_se)


def test_weights_and_trials_are_rows_of_their_cluster(frame):
    got = lk.fit("s ~ x", frame, trials="n", weights="w", cluster="site").evaluate(frame)
    x, site = np.tile(frame.x, 2), np.tile(frame.site, 2)
    counts = np.append(frame.s * frame.w, (frame.n - frame.s) * frame.w)
    is_event = np.arange(len(x)) < len(frame)
    expected = obuchowski(*(np.repeat(values, counts) for values in (x, is_event, site)))
    assert_allclose([got.auc, got.auc_se], expected)


@pytest.mark.parametrize("label", [lambda site: site, lambda site: "s" + site.astype(str)])
def test_clusters_that_span_partitions(label, tmp_path):
    rng = np.random.default_rng(0)
    site = pd.Series(rng.integers(0, 600, 4000))
    rows = pd.DataFrame({"site": label(site), "x": rng.normal(size=len(site)) + site % 3})
    rows["y"] = np.digitize(rows.x + site % 5 + rng.logistic(size=len(site)), [2, 4])
    rows.to_parquet(tmp_path / "rows.parquet")
    fit = lk.fit("y ~ x", rows, cluster="site")
    fit.save(tmp_path / "model.json")
    expected, loaded = fit.evaluate(rows), lk.load(tmp_path / "model.json")
    streamed = loaded.evaluate(tmp_path / "rows.parquet", memory="400kB")
    for got in (streamed, loaded.evaluate(dd.from_pandas(rows, npartitions=3))):
        assert_allclose([got.auc_se, *got.auc_ci], [expected.auc_se, *expected.auc_ci])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows.drop(columns="site"), "no column of clusters, 'site'"),
        (lambda rows: rows.assign(site=rows.site.mask(rows.index < 3)), "missing in 3 rows"),
    ],
)
def test_unknown_clusters_cost_only_the_interval(frame, change, reason):
    fit = lk.fit("y ~ x", frame, cluster="site")
    with pytest.warns(lk.DataWarning, match=f"AUC has no standard error .*{reason}"):
        got = fit.evaluate(change(frame))
    whole = fit.evaluate(frame)
    assert (got.n_used, got.auc, got.brier) == (len(frame), whole.auc, whole.brier)
    assert np.isnan([got.auc_se, *got.auc_ci]).all()


def test_a_class_in_one_cluster_gives_no_error(frame):
    fit = lk.fit("y ~ x", frame, cluster="site")
    assert np.isnan(fit.evaluate(frame.assign(site=frame.site.where(frame.y == 0, 0))).auc_se)


def test_the_report_gives_the_interval_or_the_reason(frame, tmp_path):
    fit, path = lk.fit("y ~ x", frame, cluster="site"), tmp_path / "page.html"
    fit.report(path)
    assert "95%: {:.3f} to {:.3f}".format(*fit.evaluate(frame).auc_ci) in path.read_text("utf-8")
    fit.report(path, test=frame.drop(columns="site"))
    assert "95%: " not in path.read_text("utf-8")
    assert "The AUC has no standard error" in path.read_text("utf-8")
