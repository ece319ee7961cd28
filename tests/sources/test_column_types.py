"""Every Arrow, pandas and polars type: copied by `predict`, and no obstacle to a fit."""

import csv
import datetime as dt
import io
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logitkit as lk
from logitkit.sources import find_unfit_columns, open_table, write_scored

LAST_DAY = 253_402_300_799_000_000
LONG = list(range(2000))
ID = uuid.UUID(int=7)


def one(value, kind):
    return pa.array([value, None], kind)


# A value and a null, and the value's text.
ARROW = {
    "long list": (one(LONG, pa.list_(pa.int64())), str(LONG)),
    "floats": (
        one([0.1234567890123, None], pa.large_list(pa.float64())),
        "[0.1234567890123, null]",
    ),
    "fixed list": (one([1, 2], pa.list_(pa.int8(), 2)), "[1, 2]"),
    "list view": (one(['é"'], pa.list_view(pa.string())), '["é\\""]'),
    "lists": (one([[2**60 + 1, None], []], None), f"[[{2**60 + 1}, null], []]"),
    "struct": (
        one({"a": True, "b": [dt.date(9999, 12, 31)]}, None),
        '{"a": true, "b": ["9999-12-31"]}',
    ),
    "map": (one([(1, "x"), (2, None)], pa.map_(pa.int8(), pa.string())), '{"1": "x", "2": null}'),
    "bytes": (one(b"\xff\x00", pa.binary()), "0xff00"),
    "text as bytes": (one("é".encode(), pa.large_binary()), "é"),
    "binary view": (one(b"\x01", pa.binary_view()), "0x01"),
    "fixed bytes": (one(b"ab", pa.binary(2)), "ab"),
    "string view": (one("007", pa.string_view()), "007"),
    "uuid": (one(ID.bytes, pa.uuid()), str(ID)),
    "bool8": (one(1, pa.bool8()), "True"),
    "decimal": (one(Decimal("1e-10"), pa.decimal128(38, 10)), "0.0000000001"),
    "wide decimal": (one(Decimal(f"{'9' * 50}.10"), pa.decimal256(60, 2)), f"{'9' * 50}.10"),
    "uint64": (one(2**64 - 1, pa.uint64()), str(2**64 - 1)),
    "half": (one(np.float16(1.5), pa.float16()), "1.5"),
    "zone": (one(1, pa.timestamp("ns", "Europe/Paris")), "1970-01-01 01:00:00.000000001+01:00"),
    "far zone": (one(LAST_DAY, pa.timestamp("us", "Asia/Tokyo")), "9999-12-31 23:59:59+00:00"),
    "far time": (one(LAST_DAY, pa.timestamp("us")), "9999-12-31 23:59:59"),
    "far date": (one(2_932_897, pa.date32()), "10000-01-01"),
    "date64": (one(0, pa.date64()), "1970-01-01"),
    "time": (one(1234, pa.time64("ns")), "00:00:00.000001234"),
    "noon": (one(43_200_000, pa.time32("ms")), "12:00:00"),
    "duration": (one(90_000 * 10**9 + 1, pa.duration("ns")), "1 days 01:00:00.000000001"),
    "null": (pa.nulls(2), ""),
    "null level": (pa.DictionaryArray.from_arrays([0, 1], ["a", None]), "a"),
    "byte levels": (one(b"\xff", pa.binary()).dictionary_encode(), "0xff"),
    "runs": (pa.RunEndEncodedArray.from_arrays([1, 2], ["a", None]), "a"),
    "interval": (
        one((1, 2, 3), pa.month_day_nano_interval()),
        "MonthDayNano(months=1, days=2, nanoseconds=3)",
    ),
    "union": (
        pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([5, 6]), one("a", None)]),
        "5",
    ),
}
NOT_IN_PARQUET = {
    "list view",
    "binary view",
    "string view",
    "null level",
    "runs",
    "interval",
    "union",
}
PANDAS = {
    "period": (pd.array(["2024-01", None], "period[M]"), "2024-01"),
    "interval": (pd.array([pd.Interval(0.0, 1.5), None]), "(0.0, 1.5]"),
    "bins": (pd.cut([1, np.nan], [0, 2]), "(0, 2]"),
    "sparse": (pd.arrays.SparseArray([1.5, np.nan]), "1.5"),
    "half": (np.array([1.5, np.nan], np.float16), "1.5"),
}
POLARS = {
    "small": (pl.Series([5, None], dtype=pl.Int128), "5"),
    "wide": (pl.Series([2**100, None], dtype=pl.Int128), str(2**100)),
    "widest": (pl.Series([2**127 - 1, None], dtype=pl.Int128), str(2**127 - 1)),
    "unsigned": (pl.Series([2**128 - 1, None], dtype=pl.UInt128), str(2**128 - 1)),
    "nested": (
        pl.Series([{"a": [1]}, None], dtype=pl.Struct({"a": pl.List(pl.Int128)})),
        '{"a": [1]}',
    ),
    "array": (pl.Series([[1], None], dtype=pl.Array(pl.Int128, 1)), "[1]"),
    "levels": (pl.Series([["a"], None], dtype=pl.List(pl.Categorical)), '["a"]'),
    "object": (pl.Series([ID, None], dtype=pl.Object), str(ID)),
}
X, Y = [0.0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]


def copied(data, capsys):
    with open_table(data) as table:
        write_scored(table, table.partitions(["x"]).results(lambda frame: frame.add_prefix("p")))
    return [row["odd"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]


def check(data, text, capsys, joined):
    assert copied(data, capsys) == [text, ""] * 3
    assert lk.fit("y ~ x", data).coef["x"] == pytest.approx(np.log(4))
    whole = open_table(data).partitions(["odd"])
    assert whole.whole()["odd"].notna().tolist() == [bool(text), False] * 3
    find_unfit_columns(whole, ["odd"])
    streamed = open_table(data, memory="10kB").partitions(["odd"], extra_row_bytes=10**4)
    assert not streamed.in_memory
    pd.testing.assert_frame_equal(joined(streamed), whole.whole())


@pytest.mark.parametrize(
    ("storage", "name"),
    [
        (storage, name)
        for storage in ("arrow", "pandas", "parquet")
        for name in ARROW
        if storage != "parquet" or name not in NOT_IN_PARQUET
    ],
)
def test_arrow_types(storage, name, tmp_path, capsys, joined):
    column, text = ARROW[name]
    data = pa.table({"x": X, "y": Y, "odd": pa.chunked_array([column] * 3)})
    if storage == "pandas":
        data = pd.DataFrame({"x": X, "y": Y, "odd": pd.arrays.ArrowExtensionArray(data["odd"])})
    elif storage == "parquet":
        pq.write_table(data, data := tmp_path / "d.parquet")
    check(data, text, capsys, joined)


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_types(name, tmp_path, capsys, joined):
    column, text = PANDAS[name]
    frame = pd.DataFrame({"x": X, "y": Y, "odd": column.take([0, 1] * 3)})
    check(frame, text, capsys, joined)
    if name in ("period", "interval"):
        frame.to_parquet(tmp_path / "d.parquet")
        check(tmp_path / "d.parquet", text, capsys, joined)


@pytest.mark.parametrize("name", POLARS)
def test_polars_types(name, tmp_path, capsys, joined):
    column, text = POLARS[name]
    frame = pl.DataFrame({"x": X, "y": Y, "odd": column.gather([0, 1] * 3)})
    check(frame, text, capsys, joined)
    if name != "object":
        frame.write_parquet(tmp_path / "d.parquet")
        check(tmp_path / "d.parquet", text, capsys, joined)


def test_wide_integers_and_string_views_as_predictors():
    wide = pl.DataFrame({"x": pl.Series(X).cast(pl.Int128), "y": Y})
    views = pd.arrays.ArrowExtensionArray(pa.array([*"aaabbb"], pa.string_view()))
    for data in (wide, pd.DataFrame({"x": views, "y": Y})):
        fit = lk.fit("y ~ x", data)
        assert fit.coef.iloc[1] == pytest.approx(np.log(4))
        assert list(fit.predict(data)) == [0, 0, 0, 1, 1, 1]


def test_wide_integers_in_parquet_without_polars(tmp_path, monkeypatch):
    pl.DataFrame({"x": POLARS["small"][0]}).write_parquet(tmp_path / "d.parquet")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"128-bit integers.*cast such columns"):
        open_table(tmp_path / "d.parquet")


@pytest.mark.parametrize("has_schema", [True, False])
@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("us", ["9999-12-31 23:59:59", "1000-01-01 00:00:01"]),
        ("ns", ["1969-01-01 00:00:00.123456789"]),
    ],
)
def test_int96_times(unit, times, has_schema, tmp_path, capsys):
    table = pa.table({"x": X[: len(times)], "odd": np.array(times, f"M8[{unit}]")})
    path = tmp_path / "d.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=has_schema)
    assert copied(path, capsys) == times


def test_a_series_is_no_table():
    with pytest.raises(ValueError, match="Cannot read this ChunkedArray as a table"):
        open_table(pa.chunked_array([[1]]))
