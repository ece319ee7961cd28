"""What only one cluster, stratum or row informs has no robust error, and the rest keep theirs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

import logitkit as lk


def fit_without_some_errors(formula, rows, **options):
    with pytest.warns(lk.DataWarning, match="No robust standard error"):
        return lk.fit(formula, rows, **options)


def lacking(fit):
    return list(fit.se.index[pd.DataFrame(fit.se).isna().any(axis=1)])


def one_cluster(frame, level):
    return frame.assign(site=frame.site.where(frame.g != level, -1))


@pytest.mark.parametrize(
    ("level", "terms", "expected"),
    [
        ("b", "x + g", ["g[T.b]"]),
        ("a", "x + g", ["Intercept", "g[T.b]", "g[T.c]"]),
        ("a", "0 + g + x", ["g[a]"]),
        ("b", "x * g + z", ["g[T.b]", "x:g[T.b]"]),
        ("b", "z + g:x", ["g[b]:x"]),
        ("a", "x + C(g, contr.diff)", ["Intercept", "C(g, contr.diff)[D.b]"]),
    ],
)
def test_each_coding_loses_just_what_moves_and_keeps_its_sandwich(frame, level, terms, expected):
    rows = one_cluster(frame, level)
    fit = fit_without_some_errors(f"y ~ {terms}", rows, cluster="site")
    assert lacking(fit) == expected
    X = fit.model.encoder.encode(rows).features.toarray()
    X = np.column_stack([np.ones((len(X), len(fit.coef) - X.shape[1])), X])
    p = special.expit(X @ fit.coef.to_numpy())
    sums = pd.DataFrame(X * (rows.y.to_numpy() - p)[:, None]).groupby(rows.site).sum().to_numpy()
    moves = np.linalg.solve((X.T * p * (1 - p)) @ X, sums.T)
    se = np.linalg.norm(moves, axis=1) * np.sqrt(len(sums) / (len(sums) - 1))
    assert_allclose(fit.se.dropna(), se[fit.se.notna()], rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"weights": "w"}),
        ("y", {"sampling_weights": "n", "offset": "o"}),
        ("y", {"tol": 1e-3, "cov": "HC1"}),
        ("y", {"strata": "site"}),
        ("s", {"trials": "n"}),
        ("k", {}),
        ("k", {"order": list("pqr")}),
    ],
)
def test_every_family(frame, response, options):
    rows = one_cluster(frame, "b")
    fit = fit_without_some_errors(f"{response} ~ z + g:x", rows, cluster="site", **options)
    assert lacking(fit) == ["g[b]:x"]
    assert fit.wald_tests().p_value.isna().to_dict() == {"z": False, "g:x": True}


@pytest.mark.parametrize("terms", ["g", "g + x"])
def test_other_levels_can_be_compared_without_the_reference(frame, terms):
    rows = one_cluster(frame, "a")
    fit = fit_without_some_errors(f"y ~ {terms}", rows, cluster="site")
    relevelled = f"y ~ {terms}".replace("g", "C(g, contr.treatment('c'))")
    expected = fit_without_some_errors(relevelled, rows, cluster="site").se.iloc[2]
    assert_allclose(fit.contrast({"g[T.b]": 1, "g[T.c]": -1}).se, expected, rtol=1e-6)


def test_few_clusters_alone_take_no_error_away(frame):
    fit = lk.fit("y ~ x * g + z + o", frame, cluster="flag")
    assert fit.se.gt(0).all()


@pytest.mark.parametrize("seed", range(12))
def test_against_leaving_out_each_cluster(seed):
    """Columns live in one, two or all of a few clusters, and are then mixed and moved far away."""
    rng = np.random.default_rng(seed)
    clusters, rows = rng.integers(3, 9), 1500
    site = rng.integers(0, clusters, rows)
    homes = [rng.choice(clusters, rng.choice([1, 2, clusters]), replace=False) for _ in range(6)]
    X = np.column_stack([np.isin(site, own) * rng.normal(size=rows) for own in [*homes, [0]]])
    X = np.column_stack([X, rng.normal(size=(clusters, clusters - 2))[site]])
    X[:, 1] += 100 * X[:, 0]
    table = pd.DataFrame(X * 10.0 ** rng.integers(-6, 6, X.shape[1]) + 1e3 * (seed % 2))
    table = table.add_prefix("x")
    formula = f"y ~ {' + '.join(table)}"
    table = table.assign(y=rng.integers(0, 2, rows), site=site)
    with_ones = np.column_stack([np.ones(rows), X])
    null = np.hstack([linalg.null_space(with_ones[site != k]) for k in range(clusters)])
    got = fit_without_some_errors(formula, table, cluster="site").se[1:].isna()
    assert got.tolist() == (np.abs(null[1:]).max(axis=1) > 1e-9).tolist()


def test_a_trend_for_each_of_many_clusters_leaves_the_common_slope():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"firm": np.repeat(range(60), 40), "year": np.tile(range(1985, 2025), 60)})
    rows = rows.assign(x=rng.normal(size=len(rows)), y=rng.integers(0, 2, len(rows)))
    fit = fit_without_some_errors("y ~ x + C(firm) * year", rows, cluster="firm")
    assert list(fit.se.dropna().index) == ["x"]


def test_a_separated_level_beside_a_confined_one(frame):
    rows = one_cluster(frame, "b").assign(y=frame.y.where(frame.g != "c", 1))
    with pytest.warns(lk.SeparationWarning), pytest.warns(lk.DataWarning, match=r"'g\[T.b\]':"):
        fit = lk.fit("y ~ x + g", rows, cluster="site")
    assert lacking(fit) == ["g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HC1"}, {"sampling_weights": "n"}])
def test_a_row_of_leverage_one(frame, options):
    frame.loc[0, ["g", "s", "n", "k"]] = "lone", 2, 5, "q"
    fit = fit_without_some_errors("s ~ x + g", frame, trials="n", **options)
    assert lacking(fit) == ["g[T.lone]"]
    fit = fit_without_some_errors("k ~ x + g", frame, order=list("pqr"), **options)
    assert lacking(fit) == ["g[T.lone]"]


def test_a_row_of_leverage_one_that_is_repeated(frame):
    frame.loc[0, ["g", "s", "n", "w"]] = "lone", 2, 5, 3
    options = {"trials": "n", "cov": "HC0"}
    weighted = fit_without_some_errors("s ~ x + g", frame, weights="w", **options)
    rows = frame.loc[frame.index.repeat(frame.w)]
    assert_allclose(fit_without_some_errors("s ~ x + g", rows, **options).se, weighted.se)


def test_a_slope_within_one_stratum(frame):
    rows = frame.assign(site=frame.site % 8).eval("own = z * (site == 3)")
    assert lacking(fit_without_some_errors("y ~ x + own", rows, strata="site", cov="HC0")) == [
        "own"
    ]


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"cov": "HC0"}])
def test_streamed_and_on_dask(frame, options, tmp_path):
    rows = pd.concat([one_cluster(frame, "b")] * 20, ignore_index=True)
    rows.loc[0, ["g", "s", "n"]] = "lone", 2, 5
    rows.to_parquet(tmp_path / "rows.parquet")
    fit = fit_without_some_errors("s ~ x + g", rows, trials="n", **options)
    assert lacking(fit) == ["g[T.b]"] * ("cluster" in options) + ["g[T.lone]"]
    for table, memory in [(tmp_path / "rows.parquet", "400kB"), (dd.from_pandas(rows, 3), None)]:
        got = fit_without_some_errors("s ~ x + g", table, trials="n", memory=memory, **options)
        assert_allclose(got.se, fit.se, rtol=1e-6)
