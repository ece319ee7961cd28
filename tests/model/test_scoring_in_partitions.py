"""Predictions and evaluation of rows in partitions, against the same rows in memory."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import logitkit as lk
from logitkit.diagnoses import NeedsMemory
from logitkit.partitions.progress import watch_passes

MEMORY = "150kB"
MODELS = {
    "binary": ("y ~ a + b + group", {"weights": "w"}),
    "booleans": ("flag ~ bs(a, df=4)", {"offset": "b"}),
    "multinomial": ("grade ~ a * group + b", {"sampling_weights": "w"}),
    "ordinal": ("grade ~ a + b", {"order": [0, 1, 2]}),
    "trials": ("k ~ a + group", {"trials": "n"}),
}


def drawn(rows=2000):
    random = np.random.default_rng(2)
    a, b, group = *random.normal(size=(2, rows)), random.choice(list("pqr"), rows)
    score = a + b + (group == "q") + random.logistic(size=rows)
    frame = pd.DataFrame({"a": a.round(1), "b": b, "group": group, "y": 1 * (score > 0)}).assign(
        flag=score > 0,
        grade=np.digitize(score, [-1, 1]),
        w=random.integers(0, 4, rows),
        n=3,
        k=random.binomial(3, 1 / (1 + np.exp(-a))),
    )
    return frame.sort_values("grade", ignore_index=True)


FRAME = drawn()
# Whole partitions that cannot be scored, and a level that only the last row has.
NEW = FRAME.assign(a=FRAME["a"].mask(FRAME.index < 600), group=[*FRAME["group"][:-1], "z"])


def heard(call, *arguments, **options):
    passes = []
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        watch_passes(lambda number, _: passes.append(number)),
    ):
        result = call(*arguments, **options)
    return result, [str(warning.message) for warning in caught], bool(passes)


def assert_same_figures(found, expected):
    # In sample, a calibration intercept is zero.
    figures = (np.hstack([*own.to_dict().values()]) for own in (found, expected))
    assert_allclose(*figures, rtol=1e-9, atol=1e-12)
    assert_allclose(found.by_class, expected.by_class, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_streamed_rows_score_as_in_memory(model):
    formula, options = MODELS[model]
    fit = lk.fit(formula, FRAME, **options)
    for member in (fit.predict, fit.predict_proba, fit.predict_interval, fit.evaluate):
        expected, told, _ = heard(member, NEW)
        found, *rest = heard(member, NEW, memory=MEMORY)
        assert rest == [told, True]
        if member == fit.evaluate:
            assert_same_figures(found, expected)
        elif member == fit.predict_interval:
            pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
        else:
            assert found.equals(expected)


def test_a_dask_frame_is_scored_lazily_and_evaluated_on_its_workers(cluster):
    import dask.dataframe as dd

    fit, table = lk.fit("grade ~ a + group", FRAME), dd.from_pandas(FRAME, npartitions=3)
    assert fit.predict_proba(table).compute().equals(fit.predict_proba(FRAME))
    assert fit.predict(table).compute().tolist() == fit.predict(FRAME).tolist()
    # The first partition is left empty.
    few = fit.predict_interval(table[table["grade"] == 2]).compute()
    pd.testing.assert_frame_equal(few, fit.predict_interval(FRAME[FRAME["grade"] == 2]), rtol=1e-12)
    assert_same_figures(fit.evaluate(table), fit.evaluate(FRAME))
    with pytest.raises(ValueError, match="'group'"):
        fit.predict(table.drop(columns="group"))


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a", "y ~ 1"])
def test_areas_sorted_on_disk_are_exact(formula, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    fit = lk.fit(formula, tmp_path / "rows.parquet", weights="w", memory=MEMORY)
    truth = {"y_true": FRAME["y"], "sample_weight": FRAME["w"]}
    p = fit.predict_proba(FRAME)[1]
    figures = fit.evaluate(FRAME, memory=MEMORY)
    assert_allclose(figures.auc, roc_auc_score(y_score=p, **truth), 1e-12)
    assert_allclose(figures.log_loss, log_loss(FRAME["y"], p, sample_weight=FRAME["w"]), 1e-12)
    with fit.performance() as own:
        assert len(own.forecasts) > 1
        ranking = own.rankings[1]
    assert_allclose(ranking.auc, figures.auc, 1e-12)
    assert_allclose(ranking.average_precision, average_precision_score(y_score=p, **truth), 1e-12)


@pytest.mark.parametrize(
    ("member", "name"), [("influence", "influence"), ("marginal_effects", "marginal effects")]
)
def test_results_that_take_every_row_are_refused_by_name(member, name):
    with pytest.raises(NeedsMemory, match=name):
        getattr(lk.fit("y ~ a", FRAME, memory="20kB"), member)()
