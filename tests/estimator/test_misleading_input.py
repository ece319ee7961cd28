"""Input that NumPy would read as something else, and rows that do not go together."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

rng = np.random.default_rng(0)
ROWS = 400
X = rng.normal(size=(ROWS, 2))
y = (2 * X[:, 0] + rng.logistic(size=ROWS) > 0) * 1
ARGUMENTS = {"X": X, "y": y, "sample_weight": 1.0 + y, "offset": X[:, 1]}
MODEL = lk.LogisticRegression().fit(X, y)
ENTRY_POINTS = {
    "fit": lk.LogisticRegression().fit,
    "cv": lk.LogisticRegressionCV(Cs=2, cv=2).fit,
    "path": lambda **given: lk.logistic_path(**given, Cs=2),
    "infer": lk.LogisticRegression().infer,
    "score": MODEL.score,
}
EVERY_DOOR = pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
DAYS = np.arange(ROWS) % 5 * np.timedelta64(1, "D").astype("m8[us]")
DATES = np.datetime64("2024-01-01") + DAYS


def masked(values, count=1):
    return np.ma.array(values, mask=np.arange(values.size).reshape(values.shape) < count)


@EVERY_DOOR
@pytest.mark.parametrize("name", ARGUMENTS)
def test_masked_entries_are_refused(entry_point, name):
    with pytest.raises(ValueError, match=rf"{name} has masked entries \(1\)"):
        entry_point(**ARGUMENTS | {name: masked(ARGUMENTS[name])})
    entry_point(**ARGUMENTS | {name: masked(ARGUMENTS[name], 0)})


@pytest.mark.parametrize("name", ARGUMENTS)
def test_masked_chunks_are_refused(name):
    lazy = ARGUMENTS | {"X": da.from_array(X, (150, 2))}
    with pytest.raises(ValueError, match=f"{name} has masked"):
        ENTRY_POINTS["fit"](**lazy | {name: da.from_array(masked(ARGUMENTS[name]), 150)})


@pytest.mark.parametrize("predict", [MODEL.predict_proba, MODEL.infer(X, y).predict_proba])
def test_predictions_refuse_masks_and_dates(predict):
    assert_allclose(predict(masked(X, 0)), predict(X))
    with pytest.raises(ValueError, match="masked"):
        predict(masked(X))
    with pytest.raises(ValueError, match="dates"):
        predict(np.column_stack([DATES, DATES]))


@EVERY_DOOR
@pytest.mark.parametrize("times", [DATES, DAYS], ids=["dates", "durations"])
@pytest.mark.parametrize(
    "table",
    [
        lambda times: np.column_stack([times, times]),
        lambda times: [[time, 1.0] for time in times],
        *(
            lambda times, kind=kind: kind({"x": X[:, 0], "when": times})
            for kind in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
    ],
    ids=["array", "list", "pandas", "polars", "arrow"],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_dates_and_durations_are_refused(entry_point, table, times):
    with pytest.raises(ValueError, match=r"(X|'when') holds dates or durations"):
        entry_point(X=table(times), y=y)


@pytest.mark.parametrize("name", ["sample_weight", "offset"])
def test_a_duration_is_no_weight_or_offset(name):
    with pytest.raises(ValueError, match=f"{name} holds dates or durations"):
        ENTRY_POINTS["fit"](X, y, **{name: pd.Series(DAYS)})


@pytest.mark.parametrize(
    "table", [pd.DataFrame, pl.from_pandas, lambda frame: dd.from_pandas(frame, 2)]
)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (X[:, 0].round(3).astype(str), "'c'.*numbers"),
        (np.resize(["a", " ", "b", ""], ROWS), "'c' is missing in"),
        (DATES, "'c' holds dates"),
    ],
    ids=["measurements", "blanks", "dates"],
)
def test_columns_that_are_no_factors_are_refused(table, column, message):
    with pytest.raises(ValueError, match=message):
        ENTRY_POINTS["fit"](table(pd.DataFrame({"x": X[:, 1], "c": column})), y)


@pytest.mark.parametrize("labels", [[0, 1], [7.5, 2.0], [("a", 1), ("a", 2)], ["0", "1"]], ids=str)
@pytest.mark.parametrize("second", [X[:, 1], np.where(X[:, 1] > 0, "a", "b")], ids=["x", "text"])
def test_columns_in_another_order_are_refused_or_found_by_name(labels, second):
    frame = pd.DataFrame(dict(zip(labels, [X[:, 0], second], strict=True)))
    model, turned = lk.LogisticRegression().fit(frame, y), frame.iloc[:, ::-1]
    with pytest.raises(ValueError, match="order"):
        model.predict(turned)
    if labels == ["0", "1"]:
        with pytest.raises(ValueError, match="order"):
            model.predict(turned.rename(columns=int))
    if labels == [0, 1]:
        with pytest.raises(ValueError, match="order"):
            model.predict(dd.from_pandas(turned, 2))
    assert_allclose(model.infer(frame, y).predict_proba(turned), model.predict_proba(frame), 1e-6)


def test_a_refit_forgets_the_labels_of_columns():
    frame = pd.DataFrame(X, columns=[1, 0])
    model = lk.LogisticRegression().fit(frame[[0, 1]], y).fit(X, y)
    assert_allclose(model.predict_proba(frame), MODEL.predict_proba(X))


def indexed(values, index):
    return (pd.DataFrame if values.ndim == 2 else pd.Series)(values, index)


@EVERY_DOOR
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_one_index_in_two_orders_is_warned_of(entry_point, name):
    index = pd.Index(np.arange(ROWS) // 2).astype(str)
    given = {key: indexed(own, index) for key, own in ARGUMENTS.items()}
    with pytest.warns(lk.DataWarning, match=f"X and {name} have the same index") as caught:
        entry_point(**given | {name: given[name][::-1]})
    assert [warning.filename for warning in caught] == [__file__]
    entry_point(**given | {name: given[name].reset_index(drop=True)})


def test_the_index_of_clusters_groups_and_new_offsets_is_compared():
    frame, other = pd.DataFrame(X), pd.Series(np.arange(ROWS) % 20)[::-1]
    with pytest.warns(lk.DataWarning, match="X and cluster have the same index"):
        lk.LogisticRegression(C=np.inf).infer(frame, y, cluster=other)
    with pytest.warns(lk.DataWarning, match="X and groups have the same index"):
        ENTRY_POINTS["cv"](frame, y, groups=other)
    with pytest.warns(lk.DataWarning, match="X and offset have the same index"):
        MODEL.predict(frame, other)


@pytest.mark.parametrize("entry_point", [ENTRY_POINTS["fit"], MODEL.score])
@pytest.mark.parametrize("labels", [pd.Series, lambda own: dd.from_pandas(own, 3, sort=False)])
def test_the_index_of_a_dask_frame_is_compared(entry_point, labels):
    frame = dd.from_pandas(pd.DataFrame(X), 2)
    entry_point(frame, labels(pd.Series(y)))
    with pytest.warns(lk.DataWarning, match="X and y have the same index"):
        entry_point(frame, labels(pd.Series(y)[::-1]))


TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(
    y=y, g=np.arange(ROWS) % 7, id=rng.permutation(ROWS)
)
SHUFFLES = {
    "shuffle": lambda d: d.shuffle("g"),
    "set_index": lambda d: d.set_index("g"),
    "sort_values": lambda d: d.sort_values("g"),
    "merge": lambda d: d.merge(dd.from_pandas(TABLE[["id"]], 3), on="id", broadcast=False),
    "groupby": lambda d: d.groupby("id").sum(split_out=3),
}


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_arrays_from_a_shuffled_frame_are_paired(shuffle):
    frame = shuffle(dd.from_pandas(TABLE, 5))
    lazy, labels, offset = frame[["a", "b"]].values, frame.y.values, frame.b.values
    assert_allclose(lk.LogisticRegression().fit(lazy, labels).coef_, MODEL.coef_, 1e-6)
    assert MODEL.score(lazy, frame.y) == pytest.approx(MODEL.score(X, y))
    eta = MODEL.decision_function(lazy, offset).compute()
    assert_allclose(np.sort(eta), np.sort(MODEL.decision_function(X, X[:, 1])))


@pytest.mark.parametrize("entry_point", [ENTRY_POINTS["fit"], MODEL.score])
def test_shuffled_rows_cannot_go_with_rows_in_memory(entry_point):
    frame = dd.from_pandas(TABLE, 4).shuffle("g")
    with pytest.raises(ValueError, match=r"X comes from a Dask shuffle.*persist"):
        entry_point(frame[["a", "b"]].values, frame.y.compute())
    with pytest.raises(ValueError, match="y comes from a Dask shuffle"):
        entry_point(frame[["a", "b"]].compute().to_numpy(), frame.y)


@pytest.mark.parametrize(
    "settled",
    [
        lambda d: d.set_index("id"),
        lambda d: d.shuffle("g").persist(),
        lambda d: d.shuffle("g", shuffle_method="tasks"),
    ],
    ids=["unique key", "persisted", "by tasks"],
)
def test_shuffled_rows_in_a_fixed_order_can(settled):
    frame = settled(dd.from_pandas(TABLE, 4))
    (labels,) = dask.compute(frame.y.values)
    for lazy in (frame[["a", "b"]], frame[["a", "b"]].values):
        assert_allclose(lk.LogisticRegression().fit(lazy, labels).coef_, MODEL.coef_, 1e-6)


@pytest.mark.parametrize("method", ["p2p", "disk"])
def test_a_cluster_pairs_shuffled_arrays(cluster, method):
    frame = dd.from_pandas(TABLE, 4).shuffle("g", shuffle_method=method)
    model = lk.LogisticRegression().fit(frame[["a", "b"]].values, frame.y.values)
    assert_allclose(model.coef_, MODEL.coef_, 1e-6)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(ROWS, dtype=float),
        pd.MultiIndex.from_product([range(ROWS // 2), ["a", "b"]]),
        pd.Index([(k, "a") if k % 2 else k for k in range(ROWS)]),
        pd.CategoricalIndex(np.arange(ROWS).astype(str)),
        pd.date_range("2024", periods=ROWS, tz="UTC"),
    ],
    ids=["floats", "levels", "mixed", "categories", "times"],
)
def test_indexes_of_any_type_are_compared(labels):
    frame = pd.DataFrame(X, None if isinstance(labels, np.ndarray) else labels)
    with pytest.warns(lk.DataWarning, match="same index in different orders"):
        ENTRY_POINTS["fit"](frame, pd.Series(y, labels[::-1]))
    ENTRY_POINTS["fit"](pd.DataFrame(X, labels), pd.Series(y, np.arange(ROWS) + 1))


def test_an_arrow_union_is_refused():
    kinds = pa.array(np.arange(ROWS) % 2, pa.int8())
    union = pa.UnionArray.from_sparse(kinds, [pa.array(range(ROWS)), pa.array(["a"] * ROWS)])
    with pytest.raises(ValueError, match="'c' is an Arrow union"):
        ENTRY_POINTS["fit"](pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(union)}), y)
