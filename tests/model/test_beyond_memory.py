"""Streamed and distributed fits against the same fit in memory, which R's values vouch for."""

import gc
import os
import signal
import tempfile
import warnings

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from parts_support import open_files_in

import logitkit as lk
from logitkit.diagnoses import NeedsMemory
from logitkit.partitions.progress import watch_passes

MEMORY = "400kB"


def drawn(rows=3000):
    """Sorted by the outcome, with gaps, a far origin and a level that only the last row has."""
    random = np.random.default_rng(5)
    a, b, noise = random.normal(size=rows), random.gamma(2, size=rows), random.logistic(size=rows)
    group = random.choice(list("pqr"), rows)
    score = a - 0.4 * b + 0.5 * (group == "q") + noise
    frame = pd.DataFrame({"a": a, "b": b, "group": group, "y": 1 * (score > 0)}).assign(
        grade=np.array(["low", "mid", "top"])[np.digitize(score, [-1, 1])],
        when=1.7e9 + random.integers(0, 10**5, rows),
        gappy=np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
        twice=2 * a + b,
        flag=1 * ((score > 0) & (random.random(rows) < 0.02)),
        parted=score,
        w=random.integers(0, 4, rows),
        o=random.normal(0, 0.3, rows),
        clinic=random.integers(0, 40, rows) * 1024,
        family=[f"f{k}" for k in random.integers(0, rows // 2, rows)],
        n=1 + random.integers(0, 5, rows),
    )
    frame["k"] = random.binomial(frame["n"], 1 / (1 + np.exp(-a)))
    frame = frame.sort_values("y", ignore_index=True)
    return frame.assign(late=np.where(frame.index == rows - 1, "z", frame["group"]))


FRAME = drawn()
ORDER = ["low", "mid", "top"]
MODELS = {
    "binary": ("y ~ a * group + log(b) + when + gappy", {}),
    "transforms": ("y ~ bs(a, df=5) + scale(when) + poly(b, 2) + gappy", {"missing": "indicator"}),
    "weights and offset": ("y ~ a + b", {"weights": "w", "offset": "o"}),
    "trials": ("k ~ a + group", {"trials": "n", "cov": "HC1"}),
    "no intercept": ("y ~ a + b - 1", {}),
    "multinomial": ("grade ~ a + b + group", {"cov": "HC3"}),
    "ordinal": ("grade ~ a + b + group", {"order": ORDER, "offset": "o"}),
    "sampled ordinal": ("grade ~ a + b", {"order": ORDER, "sampling_weights": "w"}),
    "few clusters": ("grade ~ a + group", {"cluster": "clinic", "cov": "HC1"}),
    "many clusters": ("y ~ a + b + group", {"cluster": "family", "weights": "w"}),
    "aliased": ("y ~ a + b + twice + group", {}),
    "late level": ("y ~ a + late", {}),
    "limit": ("y ~ a + b + flag", {"firth": False}),
    "complete separation": ("y ~ a + parted", {"firth": False}),
    "separated multinomial": ("grade ~ a + flag", {}),
    "separated ordinal": ("grade ~ a + late", {"order": ORDER}),
    "firth": ("y ~ a + b", {"firth": True, "offset": "o"}),
    "ridge": ("y ~ a + b + late + when", {"C": 0.1, "standardize": True}),
    "lasso": ("y ~ a + b + group + o + n", {"C": 0.01, "l1_ratio": 1}),
    "elastic multinomial": ("grade ~ a + b + o", {"C": 0.02, "l1_ratio": 0.5}),
    "ordinal lasso": ("grade ~ a + b + o", {"order": ORDER, "C": 0.02, "l1_ratio": 1}),
    "bounds": ("y ~ a + b", {"bounds": (0, None)}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    FRAME.to_parquet(folder / "rows.parquet", row_group_size=700)
    FRAME.to_csv(folder / "rows.csv", index=False)
    return folder


def fit_counting(formula, data, **options):
    passes = [0]
    with warnings.catch_warnings(action="ignore"), watch_passes(lambda k, _: passes.append(k)):
        return lk.fit(formula, data, **options), passes[-1]


def assert_same(fit, expected):
    assert fit.converged
    for name in ("method", "classes", "aliased", "infinite", "diagnoses", "nobs", "n_missing"):
        assert getattr(fit, name) == getattr(expected, name)
    ours, theirs = fit.model.result, expected.model.result
    assert_allclose(ours.estimates.coef, theirs.estimates.coef, rtol=1e-8, atol=1e-11)
    assert (ours.no_errors, ours.n_clusters) == (theirs.no_errors, theirs.n_clusters)
    if theirs.no_errors is None:
        assert_allclose(ours.estimates.se, theirs.estimates.se, rtol=1e-8)
    for name in ("loglik", "deviance", "null_deviance"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_a_streamed_fit_is_the_fit_in_memory(folder, model):
    formula, options = MODELS[model]
    fit, passes = fit_counting(formula, folder / "rows.parquet", memory=MEMORY, **options)
    expected, none = fit_counting(formula, FRAME, **options)
    assert passes > none == 0
    assert_same(fit, expected)


# On a cluster each pass is slow, and these add nothing there to "limit" and the ordinal models.
STREAMED_ONLY = ("late level", "complete separation", "separated ordinal", "ordinal lasso")


@pytest.mark.parametrize("model", [name for name in MODELS if name not in STREAMED_ONLY])
def test_a_distributed_fit_is_the_fit_in_memory(cluster, model):
    import dask.dataframe as dd

    formula, options = MODELS[model]
    fit, passes = fit_counting(formula, dd.from_pandas(FRAME, npartitions=3), **options)
    assert passes
    assert_same(fit, fit_counting(formula, FRAME, **options)[0])


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_files_give_the_same_fit_on_disk_and_on_a_cluster(folder, request, name, is_remote):
    where = {"memory": MEMORY}
    if is_remote:
        # A cluster never holds the rows in one piece, so its partitions can be few and large.
        address = request.getfixturevalue("local_cluster").scheduler_address
        where = {"memory": "4MB", "scheduler": address}
    formula = "y ~ a + late + gappy"
    fit, passes = fit_counting(formula, folder / name, firth=False, **where)
    expected, _ = fit_counting(formula, FRAME, firth=False)
    assert passes
    assert_same(fit, expected)
    assert_allclose(fit.lr_tests(), expected.lr_tests(), rtol=1e-7)


def test_a_worker_killed_during_a_fit_changes_nothing(cluster):
    import dask.dataframe as dd

    table, victims = dd.from_pandas(FRAME, npartitions=6), [*cluster.run(os.getpid).values()][:1]

    def kill(number, share):
        if number == 5 and share and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with watch_passes(kill):
        fit = lk.fit("y ~ a + b + group", table, cluster="clinic")
    assert not victims
    undisturbed = lk.fit("y ~ a + b + group", table, cluster="clinic")
    assert fit.coef.equals(undisturbed.coef)
    assert fit.cov.equals(undisturbed.cov)


def test_an_ordinary_fit_takes_at_most_eight_passes(tmp_path):
    drawn(200_000)[["y", "a", "b", "when"]].to_parquet(tmp_path / "rows.parquet")
    fit, passes = fit_counting("y ~ .", tmp_path / "rows.parquet", memory="8MB")
    assert 0 < passes <= 8
    assert_same(fit, lk.fit("y ~ .", tmp_path / "rows.parquet"))


def test_what_needs_the_rows_reads_them_again(folder, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    fit, passes = fit_counting("y ~ a + flag", "rows.parq*", memory=MEMORY)
    assert passes
    expected, _ = fit_counting("y ~ a + flag", FRAME)
    monkeypatch.chdir(tmp_path)
    assert_allclose(fit.confint(), expected.confint(), rtol=1e-5)


def test_a_file_that_has_changed_is_not_taken_for_the_training_rows(tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    fit = lk.fit("y ~ a + b", tmp_path / "rows.parquet", memory=MEMORY)
    FRAME.assign(a=FRAME["a"] + 1).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(ValueError, match="rows that the model was fitted to"):
        fit.lr_tests()


@pytest.mark.parametrize(
    ("options", "name"), [({"strata": "clinic"}, "strata"), ({"C": "cv"}, "C='cv'")]
)
def test_what_needs_every_row_at_once_is_refused_by_name(folder, options, name):
    with pytest.raises(NeedsMemory, match=name):
        lk.fit("y ~ a + b", folder / "rows.parquet", memory="50kB", **options)


def test_by_default_rows_are_loaded_for_what_needs_them_if_memory_allows(folder, monkeypatch):
    expected = lk.fit("y ~ a + b", FRAME).marginal_effects()
    monkeypatch.setattr("logitkit.partitions.budget.free_memory", lambda: 200_000)
    fit, passes = fit_counting("y ~ a + b", folder / "rows.parquet")
    assert passes
    assert_allclose(fit.marginal_effects(), expected, rtol=1e-8)
    monkeypatch.setattr("logitkit.partitions.budget.free_memory", lambda: 50_000)
    with pytest.raises(NeedsMemory, match="marginal effects"):
        lk.fit("y ~ a + b", folder / "rows.parquet").marginal_effects()
    with pytest.raises(NeedsMemory, match="C='cv'"):
        lk.fit("y ~ a + b", folder / "rows.parquet", C="cv")


@pytest.mark.parametrize("memory", [None, "100kB"])
def test_files_with_some_of_the_grades_keep_their_order(tmp_path, memory):
    graded = FRAME[["a"]].assign(grade=pd.Categorical(FRAME["grade"], ORDER, ordered=True))
    first, second = graded[::2].query("grade != 'low'"), graded[1::2]
    first.assign(grade=first["grade"].cat.remove_unused_categories()).to_parquet(tmp_path / "0.pq")
    second.set_axis(second.index.to_numpy() ** 2).to_parquet(tmp_path / "1.pq")
    fit = lk.fit("grade ~ a", tmp_path / "*.pq", memory=memory)
    assert_same(fit, lk.fit("grade ~ a", pd.concat([first, second])))

    backwards = first["grade"].cat.reorder_categories(ORDER[::-1])
    first.assign(grade=backwards).to_parquet(tmp_path / "0.pq")
    with pytest.raises(ValueError, match="do not agree on one order"):
        lk.fit("grade ~ a", tmp_path / "*.pq", memory=memory)


@pytest.mark.parametrize("memory", [None, "100kB"])
def test_a_stored_index_is_no_predictor(tmp_path, memory):
    FRAME[["y", "a"]].sample(frac=1, random_state=0).to_parquet(tmp_path / "rows.parquet")
    assert_same(lk.fit("y ~ .", tmp_path / "rows.parquet", memory=memory), lk.fit("y ~ a", FRAME))


def test_dense_contrasts_count_against_the_budget(folder):
    # 3,000 rows of 39 contrasts take about 1 MB, and their codes far less.
    formula = "y ~ C(clinic, contr.{})"
    assert fit_counting(formula.format("sum"), folder / "rows.parquet", memory="900kB")[1]
    assert not fit_counting(formula.format("treatment"), folder / "rows.parquet", memory="900kB")[1]


def test_rare_levels_do_not_multiply_the_passes(tmp_path):
    random = np.random.default_rng(9)
    x, level = random.normal(size=60_000), np.minimum(random.zipf(1.5, 60_000), 60)
    frame = pd.DataFrame({"x": x, "level": level, "y": x > random.logistic(size=len(x))})
    frame.to_parquet(tmp_path / "rows.parquet")
    fit, passes = fit_counting("y ~ x + C(level)", tmp_path / "rows.parquet", memory="8MB")
    assert 0 < passes <= 11
    assert_same(fit, lk.fit("y ~ x + C(level)", frame))


@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt])
@pytest.mark.skipif(not psutil.LINUX, reason="looks for unnamed files in /proc")
def test_no_disk_space_is_held_afterwards(folder, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    during = []

    def look(number, share):
        during.extend(open_files_in(tmp_path))
        if ending and number == 6:
            raise ending

    gc.disable()
    try:
        with (
            watch_passes(look),
            pytest.raises(ending) if ending else warnings.catch_warnings() as kept,
        ):
            kept = lk.fit("y ~ a + group", folder / "rows.csv", memory=MEMORY)
        assert during
        assert kept
        assert not open_files_in(tmp_path)
    finally:
        gc.enable()
    assert not list(tmp_path.iterdir())


def test_a_lost_cluster_is_named(folder, local_cluster):
    from distributed.client import FutureCancelledError

    def lose(number, share):
        # What a client raises when its scheduler goes.
        if number == 2 and share:
            raise FutureCancelledError("task", "scheduler-connection-lost")

    address = local_cluster.scheduler_address
    with watch_passes(lose), pytest.raises(ValueError, match=f"cluster at {address} was lost"):
        lk.fit("y ~ a + b", folder / "rows.parquet", scheduler=address)


def test_verbose_prints_a_line_for_each_pass(folder, capsys):
    lk.fit("y ~ a + b", folder / "rows.parquet", memory=MEMORY, verbose=1)
    assert capsys.readouterr().err.startswith("Pass 1\nPass 2\n")
