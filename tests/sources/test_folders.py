"""Tables that are folders of files, as Spark, Hive, pandas, polars and DuckDB write them."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import logitkit as lk
from logitkit.sources import ReadOptions, open_table

pytestmark = pytest.mark.usefixtures("in_folder")


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loans():
    """Without the region, the slope of x has the wrong sign."""
    rng = np.random.default_rng(0)
    region = rng.integers(3, size=3000)
    x = rng.normal(2 * region)
    return pd.DataFrame(
        {
            "x": x,
            "y": (rng.logistic(size=3000) < 2 * region - x / 2 - 1) * 1,
            "region": np.array(["a/b c", "north=1", "é%"])[region],
            "year": rng.integers(3, size=3000),
        }
    )


def put(name, content=None):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        pq.write_table(pa.table({"x": [1.5]} if content is None else content), path)


def write(writer, frame, keys):
    if writer == "pandas":
        frame.to_parquet("t", partition_cols=keys, index=False)
    elif writer == "polars":
        pl.from_pandas(frame).write_parquet("t", partition_by=keys)
    else:
        query = f"COPY rows TO 't' (FORMAT {writer}, PARTITION_BY ({', '.join(keys)}))"
        with duckdb.connect() as connection:
            connection.register("rows", pa.table(frame)).execute(query)


def coefficients(data, **options):
    return lk.fit("y ~ .", data, **options).coef.to_dict()


@pytest.mark.parametrize("writer", ["pandas", "polars", "parquet", "csv"])
@pytest.mark.parametrize("keys", [["region", "year"], ["y", "region"]])
def test_folder_and_glob_fit_as_the_frame(writer, keys, loans):
    write(writer, loans, keys)
    for name in ("_SUCCESS", "_metadata", "_common_metadata", "._SUCCESS.crc"):
        put(f"t/{name}", "not data")
    expected = pytest.approx(coefficients(loans))
    for source in ("t", "t/*/*/*", "t/**"):
        assert coefficients(source) == expected
    assert coefficients("t", memory="50kB") == expected


def test_on_a_cluster(loans, cluster):
    write("pandas", loans, ["y", "region"])
    assert coefficients("t", scheduler=cluster.scheduler.address) == pytest.approx(
        coefficients(loans)
    )


@pytest.mark.usefixtures("also_streamed")
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["-1", "10", "2"], [-1, 10, 2]),
        (["0.5", "1", "__HIVE_DEFAULT_PARTITION__"], [0.5, 1, None]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, None]),
        (["01", "1", "10"], ["01", "1", "10"]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
        (["1" * 20, "1" * 19 + "2"], ["1" * 20, "1" * 19 + "2"]),
        (["false", "true"], [False, True]),
        (["", "NA", "NULL", "a%2Fb+c%3A"], [None, "NA", None, "a/b+c:"]),
    ],
)
def test_types_of_keys(names, expected, values):
    for name in names:
        put(f"t/_k%20={name}/part.parquet")
    assert values(open_table("t").read(["_k "])) == {"_k ": expected}


@pytest.mark.usefixtures("also_streamed")
def test_pandas_says_which_keys_are_text_or_factors():
    grade = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    frame = pd.DataFrame(
        {"x": 1, "zip": ["1", "2"], "site": pd.Categorical([2, 10]), "grade": grade}
    )
    write("pandas", frame, ["zip", "site", "grade"])
    read = (table := open_table("t")).read()
    assert list(read["zip"].cat.categories) == ["1", "2"]
    assert list(read["site"].cat.categories) == [2, 10]
    assert "'grade' was ordered" in table.notes[0]


@pytest.mark.parametrize("source", ["t", "t/**/*.parquet"])
def test_unfinished_and_empty_parts_are_left_out(source, values):
    put("t/k=1/part-0.parquet")
    put("t/k=0/part-0.parquet", {"x": pa.array([], pa.string())})
    put("t/k=1/part-1.parquet", "")
    put("t/k=1/.part-0.parquet.crc", "crc")
    put("t/_temporary/0/k=1/part-0.parquet")
    table = open_table(source)
    assert values(table.read()) == {"x": [1.5], "k": [1]}
    assert "_temporary" in table.notes[0]


def test_underscores_that_the_user_asked_for():
    put("_data/_1.csv", "a,b\n1,2\n")
    put("_data/2.csv", "a,b\n1,2\n")
    for source in ("_data/*.csv", "_d*/*.csv"):
        assert len(open_table(source).read()) == 2


def test_keys_above_the_root_are_not_columns():
    put("run=1/t/k=1/0.parquet")
    assert open_table("run=1/t").columns == ("x", "k")
    assert open_table("run=1/t/k=1/0.parquet").columns == ("x",)


@pytest.mark.parametrize("source", ["t", "t/data", "t/data/*.parquet", "t/**/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_tables_with_a_log_are_refused(source, marker, name):
    put("t/data/0.parquet")
    put(f"t/{marker}", "{}")
    with pytest.raises(ValueError, match=name):
        open_table(source)
    assert open_table("t/data/0.parquet").columns == ("x",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"north/0.parquet": None}, "not named column=value"),
        ({"k=1/0.parquet": None, "0.parquet": None}, "columns that their folders name: 'k'"),
        ({"0.parquet": None, "README": "a,b\n1,2\n"}, "several formats"),
        ({"train.csv": "a,b\n1,2\n", "test.csv": "a,b\n1,2\n"}, "may be different tables"),
        ({"_SUCCESS": ""}, "no data files"),
        ({"k=1/0.parquet": {"x": []}}, "has no rows"),
        ({"k=%E9/0.parquet": None}, "not UTF-8"),
    ],
)
def test_folders_that_are_no_table(files, message):
    for name, content in files.items():
        put(f"t/{name}", content)
    with pytest.raises(ValueError, match=message):
        open_table("t")


def test_parts_of_text_without_keys(values):
    put("t/part-00000-a-c000.csv", "")
    put("t/part-00001-a-c000.csv", "a,b\n1,2\n")
    put("t/_SUCCESS", "")
    assert values(open_table("t").read()) == {"a": [1], "b": [2]}


@pytest.mark.usefixtures("also_streamed")
def test_parts_of_text_with_keys(values):
    put("t/k=1/part-0.csv", "a;b\n1,5;2\n")
    put("t/k=2/part-0.csv", "a;b\n")
    put("t/k=__HIVE_DEFAULT_PARTITION__/part-0.csv", "b;a\n\n?;2,5\n")
    table = open_table("t")
    assert values(table.read(["a", "k"])) == {"a": [1.5, 2.5], "k": [1, None]}
    assert table.place(1).startswith("line 3 of")
    with pytest.raises(ValueError, match="without partition columns"):
        open_table("t", scheduler=object())


def test_parts_of_text_without_a_header(values):
    put("t/k=a/000000_0", "1,2\n")
    read = open_table("t", ReadOptions(header=False)).read()
    assert values(read) == {"V1": [1], "V2": [2], "k": ["a"]}


def test_files_that_may_be_different_tables_are_named():
    put("t/train.parquet")
    put("t/test.parquet")
    assert open_table("t").notes == ["Joined the files of t: 'test.parquet', 'train.parquet'."]


def test_glob_that_matches_partition_folders(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "year": [2022, 2023, 2024], "site": list("aab")})
    frame.to_parquet(tmp_path, partition_cols=["year", "site"])
    for pattern, rows in (("*", 3), ("*/*", 3), ("year=202[23]", 2)):
        read = open_table(tmp_path / pattern).read()
        assert read.to_numpy().tolist() == frame[:rows].to_numpy().tolist()
