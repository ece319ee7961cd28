"""Dask frames, and files that a cluster's workers read."""

import gzip
import os
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from logitkit.diagnoses import NeedsMemory
from logitkit.partitions.cluster import Distributed
from logitkit.sources import ReadOptions, find_unfit_columns, open_table, write_scored

N = 5000
ROWS = np.arange(N)
FRAME = pd.DataFrame(
    {
        "id": ROWS,
        "x": ROWS / 7,
        "gap": pd.array([1] * (N - 1) + [None], dtype="Int64"),
        "level": pd.array(["m"] * (N - 1) + ["a"], dtype="string[pyarrow]"),
        "sorted": np.repeat(["z", "y"], N // 2),
        "flag": ROWS % 2 == 0,
    }
)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_dask_frame_reads_as_the_pandas_frame(on_cluster, request, joined):
    if on_cluster:
        request.getfixturevalue("cluster")
    lazy = dd.from_pandas(FRAME, npartitions=5)
    lazy = lazy[(lazy["id"] < 1000) | (lazy["id"] >= 2000)].astype({"sorted": "category"})
    expected = FRAME.drop(range(1000, 2000)).reset_index(drop=True).astype({"sorted": "category"})
    table = open_table(lazy)
    parts = table.partitions()
    assert isinstance(parts, Distributed) == on_cluster
    pd.testing.assert_frame_equal(
        joined(parts), open_table(expected).read(), check_categorical=False
    )
    assert list(joined(parts)["sorted"].cat.categories) == ["y", "z"]
    assert list(find_unfit_columns(parts, FRAME)) == ["id"]
    with pytest.raises(NeedsMemory):
        table.read()
    with pytest.raises(ValueError, match="has no rows"):
        open_table(lazy[lazy["id"] < 0]).partitions()


def test_partitions_that_belie_the_declared_dtypes(joined):
    pieces = [
        pd.DataFrame({"n": [1, 2], "k": np.nan, "flag": True, "code": 1}),
        pd.DataFrame({"n": [2.5, None], "k": "a", "flag": np.nan, "code": ["2", "3"]}),
    ]
    lazy = dd.from_map(lambda k: pieces[k], [0, 1], meta=pieces[0], enforce_metadata=False)
    expected = open_table(
        pd.concat(pieces, ignore_index=True).assign(flag=[True, True, None, None])
    )
    frame = joined(open_table(lazy).partitions())
    pd.testing.assert_frame_equal(frame, expected.read())
    assert frame["code"].tolist() == [1, 1, 2, 3]


def test_dask_frame_is_written_with_its_scores(capsys):
    table = open_table(dd.from_pandas(FRAME[["id"]], npartitions=3))
    write_scored(table, table.partitions().results(lambda frame: frame.add_prefix("p")))
    assert capsys.readouterr().out.split() == ["id,pid", *(f"{i},{i}" for i in ROWS)]


@pytest.fixture
def agree(cluster, joined):
    def agree(path, **options):
        whole, options = open_table(path, ReadOptions(**options)), ReadOptions(**options)
        address = cluster.scheduler.address
        with open_table(path, options, memory="2MB", scheduler=address) as table:
            parts = table.partitions(extra_row_bytes=300)
            assert isinstance(parts, Distributed)
            assert len(parts) > 2
            pd.testing.assert_frame_equal(joined(parts), whole.read(), check_exact=True)
            assert table.notes == whole.notes
            with pytest.raises(NeedsMemory):
                table.read()

    return agree


def test_workers_read_parquet(agree, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet", row_group_size=1000)
    agree(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("above", "odd", "below", "footer"),
    [
        ("\ufeff", ";;\r\n", "", None),
        ("\ufeffTitle é\n\n", "   \n", "Source: us\n", 1),
    ],
    ids=["regular", "irregular"],
)
def test_workers_read_text(above, odd, below, footer, agree, tmp_path, small_batches):
    rows = [f'{i},5;"é\n{i % 3}";1\r\n' + odd * (i % 900 == 899) for i in range(N)]
    text = above + "x;k;n\n" + "".join(rows) + f"1;late;{2**60}\n" + below
    (tmp_path / "1.csv").write_bytes(text.encode())
    (tmp_path / "2.csv").write_text("n;k;x\n2;a;0,5\n" + below)
    agree(tmp_path / "*.csv", footer=footer)


@pytest.mark.parametrize(
    ("top", "row"), [('"x" "k"\n', '"{0}" {0}.5 "a \\"{1}"\n'), ("", "{0:6}  {1:3}  b{1}\n")]
)
def test_workers_read_spaces(top, row, agree, tmp_path, small_batches):
    (tmp_path / "t.txt").write_text(top + "".join(row.format(i, i % 3) for i in range(N)))
    agree(tmp_path / "t.txt", header=bool(top))


def test_what_workers_cannot_read(cluster, tmp_path):
    address = cluster.scheduler.address
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    for data, message in (("-", "standard input"), (tmp_path / "t.gz", "uncompressed")):
        with pytest.raises(ValueError, match=message):
            open_table(data, scheduler=address)
    with pytest.raises(ValueError, match="from_pandas"):
        open_table(FRAME, scheduler=address)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that each process reads its way")
@pytest.mark.parametrize("fault", ["cannot read", "has a different copy of"])
def test_file_that_workers_do_not_see(cluster, tmp_path, monkeypatch, fault):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    (theirs := tmp_path / "theirs").mkdir()
    if fault != "cannot read":
        (theirs / "t.csv").write_text("a,b\n1,23\n")
    folders = cluster.run(os.getcwd)
    monkeypatch.chdir(tmp_path)
    cluster.run(os.chdir, theirs)
    try:
        with pytest.raises(ValueError, match=rf"worker .* {fault} .*t.csv.*shared disk"):
            open_table("/proc/self/cwd/t.csv", scheduler=cluster.scheduler.address)
    finally:
        cluster.run(os.chdir, folders.popitem()[1])
