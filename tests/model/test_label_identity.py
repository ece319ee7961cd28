"""Labels keep their identity: none passes through a float, and text keeps its spelling."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logitkit as lk
from logitkit.sources import ReadOptions, open_table

ROWS = 480
STREAMED = "60kB"  # a fit takes over 128 bytes for each row


@pytest.fixture
def rows():
    rng = np.random.default_rng(4)
    x = rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "y": (x + rng.logistic(size=ROWS) > 0) * 1})


@pytest.fixture
def written(tmp_path):
    def written(frame, name="rows.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return written


def as_parquet(kind):
    def source(rows, ids, folder):
        table = pa.table(rows).append_column("g", pa.array(ids, kind))
        pq.write_table(table, folder / "rows.parquet", row_group_size=100)
        return folder / "rows.parquet"

    return source


def as_csv(rows, ids, folder):
    rows.assign(g=pd.Series(ids, dtype=object)).to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def as_sheet(rows, ids, folder):
    text = [None if own is None else str(own) for own in ids]
    rows.assign(g=text).to_excel(folder / "rows.xlsx", index=False)
    return folder / "rows.xlsx"


def as_frame(dtype, convert=int):
    def source(rows, ids, folder):
        values = [None if own is None else convert(own) for own in ids]
        return rows.assign(g=pd.Series(values, dtype=dtype))

    return source


def as_polars(rows, ids, folder):
    return pl.from_pandas(rows).with_columns(pl.Series("g", ids, pl.UInt64))


def as_dask(rows, ids, folder):
    return dd.from_pandas(as_frame("Int64")(rows, ids, folder), 3)


LONG_SOURCES = {
    "Int64": (10**17, as_frame("Int64")),
    "UInt64": (2**63, as_frame("UInt64")),
    "Python ints": (-(10**25), as_frame(object)),
    "Decimals": (10**30, as_frame(object, Decimal)),
    "polars": (2**63, as_polars),
    "Dask": (10**17, as_dask),
    "Parquet uint64": (2**63, as_parquet(pa.uint64())),
    "Parquet decimal": (10**37, as_parquet(pa.decimal128(38, 0))),
    "CSV": (10**17, as_csv),
    "negative CSV": (-(10**17), as_csv),
    "sheet": (10**19, as_sheet),
}


@pytest.mark.filterwarnings("ignore:Dropped 1 of", "ignore:No prediction", "ignore:Skipped 1 row")
@pytest.mark.parametrize("kind", LONG_SOURCES)
def test_long_identifiers_with_a_gap_act_as_short_ones(rows, tmp_path, kind):
    first, source = LONG_SOURCES[kind]
    short = [*(row // 40 for row in range(ROWS - 1)), None]
    data = source(rows, [None if own is None else first + own for own in short], tmp_path)
    plain = rows.assign(g=short)
    clustered, factor = lk.fit("y ~ x", plain, cluster="g"), lk.fit("y ~ x + C(g)", plain)
    for memory in (None, STREAMED):
        np.testing.assert_allclose(
            lk.fit("y ~ x", data, cluster="g", memory=memory).se, clustered.se
        )
        fit = lk.fit("y ~ x + C(g)", data, memory=memory)
        assert list(fit.coef.index[2:]) == [f"C(g)[T.{first + k}]" for k in range(1, 12)]
        np.testing.assert_allclose(fit.coef, factor.coef)
    fit.save(tmp_path / "model.json")
    found = lk.load(tmp_path / "model.json").evaluate(data)
    assert found.log_loss == pytest.approx(factor.evaluate(plain).log_loss)
    if kind != "Dask":
        fit, expected = (lk.fit("y ~ x", own, strata="g") for own in (data, plain))
        np.testing.assert_allclose(fit.predict_proba(data), expected.predict_proba(plain))


@pytest.mark.filterwarnings("ignore:Dropped 1 of", "ignore:No prediction")
@pytest.mark.parametrize("kind", ["UInt64", "Parquet decimal", "CSV"])
def test_long_classes_stay_apart(rows, tmp_path, kind):
    first, source = LONG_SOURCES[kind]
    data = source(rows, [None, *(first + own for own in rows.y[1:])], tmp_path)
    fit = lk.fit("g ~ x", data)
    assert list(fit.classes) == [first, first + 1]
    assert set(fit.predict(rows.assign(x=rows.x.shift())).dropna().tolist()) == {first, first + 1}


def test_a_sentinel_does_not_round_long_identifiers(rows):
    ids = np.where(rows.index < 4, -999, 10**17 + rows.index // 4)
    table = open_table(rows.assign(g=ids), ReadOptions(na=("-999",)))
    with pytest.warns(lk.DataWarning, match="Dropped 4"):
        assert lk.fit("y ~ x", table, strata="g").strata.strata == ROWS // 4 - 1


@pytest.mark.parametrize("role", ["strata", "cluster"])
def test_identifiers_that_came_as_floats_are_refused(rows, role):
    with pytest.raises(ValueError, match="'g' holds floats as large as 1e"):
        lk.fit("y ~ x", rows.assign(g=1e17 + rows.index // 4), **{role: "g"})


@pytest.mark.parametrize("memory", [None, STREAMED])
@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["10", "2", "1"], ["1", "2", "10"]),
        (["10.0", "2.0", "1.0"], ["1", "2", "10"]),
        (["-1", "0.5", "1e-05"], ["-1.0", "1e-05", "0.5"]),
        (["3.10", "3.1", "3.2", "10.1"], ["3.1", "3.10", "3.2", "10.1"]),
        (["38.9", "038.9", "4"], ["4", "038.9", "38.9"]),
        (["10.50", "9.50", "0.50"], ["0.50", "9.50", "10.50"]),
        (["100", "1E2", "7"], ["7", "100", "1E2"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
    ],
)
def test_a_factor_in_a_file_keeps_its_spelling(rows, written, cells, levels, memory):
    # Sorted, so that a spelling first comes in a late partition.
    path = written(rows.assign(g=np.repeat(cells, ROWS // len(cells))))
    fit = lk.fit("y ~ 0 + C(g)", path, memory=memory)
    assert list(fit.coef.index) == [f"C(g)[{level}]" for level in levels]
    means = rows.y.groupby(np.repeat(cells, ROWS // len(cells))).transform("mean")
    np.testing.assert_allclose(fit.predict_proba(path)[1], means)


def test_decimal_commas_are_ordinary_numbers(rows, written):
    path = written(rows.assign(g=np.resize([0.5, 1.5], ROWS)), sep=";", decimal=",")
    assert lk.fit("y ~ C(g)", path).coef.index[1] == "C(g)[T.1.5]"


def test_one_and_one_point_zero_differ_within_a_file_but_not_between_files(rows, written):
    half = rows.assign(g=rows.index % 6)
    written(half, "a.csv")
    glob = written(half.astype({"g": float}), "b.csv").with_name("?.csv")
    assert lk.fit("y ~ x", glob, strata="g").strata.strata == 6
    path = written(rows.assign(g=np.resize(["250", "250.0", "251"], ROWS)))
    with pytest.warns(lk.DataWarning, match="Kept '250', '250.0' in 'g' apart"):
        assert lk.fit("y ~ x", path, strata="g").strata.strata == 3


@pytest.mark.parametrize(
    "spellings", [("0", "1"), ("0.00", "1.00"), ("0.000e+00", "1.000e+00"), (" 0", "+1")]
)
def test_a_response_of_zeros_and_ones_keeps_its_classes(rows, written, spellings):
    cells = np.where(rows.index < 9, rows.y.astype(float).astype(str), np.take(spellings, rows.y))
    fit = lk.fit("y ~ x", written(rows.assign(y=cells)))
    assert [repr(label) for label in fit.classes] == ["0", "1"]
    np.testing.assert_allclose(fit.coef, lk.fit("y ~ x", rows).coef)


def test_a_response_keeps_its_spelling(rows, written):
    path = written(rows.assign(y=np.where(rows.y, "3.10", "3.1")))
    fit = lk.fit("y ~ x", path)
    assert list(fit.classes) == ["3.1", "3.10"]
    assert fit.evaluate(path).auc == pytest.approx(lk.fit("y ~ x", rows).evaluate(rows).auc)


def test_a_scored_code_is_not_taken_for_a_trained_number(rows, written):
    frame = rows.assign(g=np.resize([3.1, 4.0], ROWS))
    new = pd.DataFrame({"g": ["3.1", "3.10", "4", "4.0", "04"]})
    fit = lk.fit("y ~ C(g)", written(frame))
    for data in (new, written(new, "new.csv")):
        with pytest.warns(lk.DataWarning, match="unseen level, such as '3.10', in 2 rows"):
            assert fit.predict(data).isna().tolist() == [False, True, False, False, True]


def test_files_and_frames_score_each_other(rows, written):
    frame = rows.assign(g=np.resize([0.5, 1.25, 10], ROWS))
    path = written(frame.assign(g=frame.g.map("{:.2f}".format)))
    expected = lk.fit("y ~ x + C(g)", frame).predict_proba(frame)
    for train, new in ((path, frame), (frame, path)):
        np.testing.assert_allclose(lk.fit("y ~ x + C(g)", train).predict_proba(new), expected)
    # A term that takes the column for numbers makes them numbers throughout.
    fit = lk.fit("y ~ C(g) + g:x", path)
    np.testing.assert_allclose(fit.predict_proba(path), fit.predict_proba(frame))


@pytest.mark.parametrize("memory", [None, STREAMED])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_blank_text_is_missing_in_every_role(rows, dtype, memory):
    frame = rows.assign(y=rows.y.map({0: "no", 1: "yes"}), g=np.resize(["a", "b", "c"], ROWS))
    frame["k"] = (frame.index // 12).map("k{}".format)
    for start, name in enumerate(["y", "g", "k"]):
        frame.loc[3 * start : 3 * start + 2, name] = ["", "  ", "\t\u00a0"]
    data = frame.astype(dict.fromkeys(["y", "g", "k"], dtype))
    with pytest.warns(lk.DataWarning, match="Dropped 9 of"):
        fit = lk.fit("y ~ x + g", data, cluster="k", memory=memory)
    np.testing.assert_allclose(fit.se, lk.fit("y ~ x + g", frame[9:], cluster="k").se)
    with pytest.warns(lk.DataWarning, match="'g' is missing in 3 rows"):
        fit.predict(data)
    with pytest.raises(ValueError, match="'g' is missing in 3 rows"):
        lk.LogisticRegression().fit(data[["g"]], rows.y)


def test_a_blank_category_leaves_the_declared_order(rows):
    g = pd.Categorical(np.resize(["b", "a", "a", ""], ROWS), ["b", "", "a"])
    with pytest.warns(lk.DataWarning, match="Dropped"):
        assert lk.fit("y ~ g", rows.assign(g=g)).coef.index[1] == "g[T.a]"
