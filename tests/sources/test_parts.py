"""Parts within a budget are, end to end, what reading the whole table gives."""

import datetime
import errno
import gzip
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logitkit.diagnoses import NeedsMemory
from logitkit.partitions.progress import watch_passes
from logitkit.sources import ReadOptions, find_unfit_columns, open_table, write_scored
from logitkit.sources.csv import reader

N = 600
ROWS = np.arange(N)


def late(early, last):
    return [early] * (N - 1) + [last]


TYPED = {
    "x": ROWS / 7,
    "small": (ROWS / 7).astype(np.float32),
    "count": ROWS,
    "gap": pd.array(late(1, None), dtype="Int32"),
    "huge": np.array(late(1, 2**63), dtype=np.uint64),
    "level": late("m", "a"),
    "sorted": np.repeat(["z", "y", "x"], N // 3),
    "rare": pd.Series(late(None, "seen"), dtype=object),
    "grade": pd.Categorical(late("mid", "low"), ["low", "mid", "high"], ordered=True),
    "flag": pd.Series(late(None, True), dtype=object),
    "money": late(None, Decimal("1.25")),
    "day": late(None, datetime.date(2024, 1, 31)),
    "stamp": pd.to_datetime(late("2024-01-31 00:00:00.0", "2024-01-31 08:00:00.5")),
    "wait": pd.to_timedelta(late("1D", "36h")),
    "nothing": pd.Series([None] * N, dtype=object),
}


@pytest.fixture
def agree(joined):
    def agree(data, options=None, **demands):
        whole, streamed = open_table(data, options), open_table(data, options, memory="20kB")
        parts = streamed.partitions(extra_row_bytes=40, **demands)
        assert len(parts) > 2
        frame = joined(parts)
        pd.testing.assert_frame_equal(frame, whole.read(**demands), check_exact=True)
        assert streamed.notes == whole.notes
        return frame

    return agree


@pytest.mark.parametrize("storage", ["pandas", "arrow", "one row group", "small row groups"])
@pytest.mark.parametrize(
    "demands",
    [{}, {"text": list(TYPED)}, {"numbers": ["gap", "flag", "money"]}, {"columns": []}],
    ids=["plain", "text", "numbers", "no columns"],
)
def test_last_row_of_a_typed_table_counts(storage, demands, agree, tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.sources.table._FEWEST_PARTITION_ROWS", 170)
    data = pd.DataFrame(TYPED).set_axis(ROWS[::-1] // 2)
    if storage == "arrow":
        data = pa.table(data.reset_index(drop=True))
    elif storage != "pandas":
        size = N if storage == "one row group" else 70
        data.to_parquet(data := tmp_path / "t.parquet", row_group_size=size, index=False)
    agree(data, **demands)


def test_objects_of_several_types(agree):
    frame = pd.DataFrame({"a": late(1, "2.5"), "b": late(1, 2.5), "c": late("x", 3)}, dtype=object)
    assert agree(frame).iloc[-1].tolist() == [2.5, 2.5, "3"]
    with pytest.raises(ValueError, match=f"'x' on row {N} of the table"):
        open_table(pd.DataFrame({"a": late(1, "x")}), memory="10kB").partitions()


def test_polars_levels_and_a_late_sentinel(agree):
    frame = pl.DataFrame(
        {
            "enum": pl.Series(late("b", "a"), dtype=pl.Enum(["c", "b", "a"])),
            "free": pl.Series(late("b", "a"), dtype=pl.Categorical),
            "n": late(1, -999),
        }
    )
    assert agree(frame, ReadOptions(na=("-999", "c")))["n"].dtype == np.float64


def test_parquet_files_that_differ_in_types_and_levels(agree, tmp_path):
    first = {"n": ROWS, "i": ROWS, "k": pd.Categorical(late("z", "m"), ["z", "m"])}
    second = {"k": pd.Categorical(late("a", "z")), "i": ROWS.astype(np.int16), "n": ROWS / 2}
    for number, columns in enumerate([first, second]):
        pd.DataFrame(columns).to_parquet(tmp_path / f"{number}.parquet")
    frame = agree(tmp_path / "*.parquet")
    assert list(frame["k"].cat.categories) == ["z", "m", "a"]
    assert frame.dtypes.astype(str).tolist() == ["float64", "int64", "category"]


@pytest.mark.parametrize(("statistics", "passes"), [(True, 0), (False, 1)])
def test_parquet_numbers_need_no_first_pass(statistics, passes, tmp_path):
    path, seen = tmp_path / "t.parquet", set()
    pq.write_table(pa.table({"x": ROWS / 7, "n": ROWS}), path, write_statistics=statistics)
    with watch_passes(lambda number, _: seen.add(number)):
        parts = open_table(path, memory="10kB").partitions()
    assert len(seen) == passes
    lengths = parts.each(len)
    assert parts.select([2, 9]).each(lambda part: part["n"].iloc[0]) == [
        sum(lengths[:2]),
        sum(lengths[:9]),
    ]
    assert parts.zip(parts).total(lambda pair: pair[0]["n"] @ pair[1]["n"]) == ROWS @ ROWS


@pytest.fixture
def csv_file(tmp_path):
    def csv_file(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    return csv_file


def test_text_is_parsed_once(csv_file, agree, monkeypatch):
    path = csv_file(x=late("1", "2.7"), k=late("m", "a"), price=[f"${i}" for i in ROWS])
    assert agree(path).iloc[-1].tolist() == [2.7, "a", N - 1]
    calls, split = [], reader.read_blocks
    monkeypatch.setattr(reader, "read_blocks", lambda *given: calls.append(1) or split(*given))
    parts = open_table(path, memory="20kB").partitions()
    assert parts.total(len) == parts.total(len) == N
    assert len(calls) == 1


@pytest.mark.parametrize(
    "odd", ["$1.5", "$0", "12%", "€3", "$1,200", "$1,2", "NA", "?", "$007", "inf", f"${2**60}"]
)
def test_one_odd_cell_among_more_values_than_are_held(odd, csv_file, also_streamed):
    cells = [f"${i + 1}" for i in ROWS]
    cells[N - 100] = odd
    table = open_table(csv_file(k="a", x=cells))
    if odd in ("12%", "€3", "?", "$1,200"):
        with pytest.raises(ValueError, match=f"on line {N - 98} "):
            table.read()
    else:
        assert table.read()["x"].iloc[-1] == N


def test_candidate_identifier_is_not_held(csv_file, few_held, joined):
    path = csv_file(ref=[f" L{i}" for i in ROWS], branch=[f"B{i % 50}" for i in ROWS], x=ROWS)
    whole = open_table(path).read()
    frames = open_table(path, memory="20kB").partitions(candidates=["ref", "branch"])
    assert isinstance(joined(frames)["ref"].dtype, pd.StringDtype)
    assert find_unfit_columns(frames, ["ref", "branch", "x"]) == {
        "ref": f"an identifier: {N} different values in {N} rows"
    }
    kept = open_table(frames.map(lambda frame: frame[frame["x"] % 3 > 0])).partitions(
        ["branch", "x"]
    )
    pd.testing.assert_frame_equal(joined(kept), whole.loc[ROWS % 3 > 0, ["branch", "x"]])


def test_partitions_can_be_opened_again(csv_file, joined):
    path = csv_file(k=late("m", "a"), n=ROWS % 3)
    expected = open_table(path).read(text=["n"])
    for memory in (None, "10kB"):
        table = open_table(open_table(path, memory=memory).partitions())
        parts = table.partitions(text=["n"])
        assert parts.in_memory == (memory is None)
        pd.testing.assert_frame_equal(joined(parts), expected)


def test_only_a_given_budget_refuses_to_read(csv_file, monkeypatch):
    path = csv_file(x=ROWS, z=ROWS)
    with pytest.raises(NeedsMemory, match=r"reading .* whole"):
        open_table(path, memory="10kB").read()
    monkeypatch.setattr("logitkit.partitions.budget.free_memory", lambda: 0)
    table = open_table(path)
    assert not table.partitions().in_memory
    assert len(table.read()) == len(open_table(table.partitions()).read()) == N
    assert open_table(table.read()).partitions().in_memory


def test_long_first_rows_do_not_hide_a_large_file(tmp_path):
    (tmp_path / "t.csv").write_text("k,x\n" + f"{'a' * 400},0\n" * 500 + "a,1\n" * 100_000)
    assert not open_table(tmp_path / "t.csv", memory="1MB").partitions(["x"]).in_memory


def test_streamed_scores_are_written_beside_their_rows(tmp_path, capsys):
    lines = ["," if i % 7 == 0 else f"{i},x" for i in range(2000)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b", *lines]))
    table = open_table(tmp_path / "t.csv", memory="20kB")

    def scores():
        yield from table.partitions(["a"]).results(lambda frame: frame.add_prefix("p"))

    write_scored(table, scores())
    expected = [f"{line},{line.split(',')[0]}" for line in lines]
    assert capsys.readouterr().out.splitlines()[1:] == expected
    with pytest.raises(ValueError, match="1,714 rows, but 3,428 were scored"):
        write_scored(table, [*scores(), *scores()])


@pytest.mark.parametrize("form", [gzip.compress, lambda text: text.decode().encode("utf-16")])
@pytest.mark.parametrize(
    ("fault", "seen", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), ValueError, "temporary file.*No space left"),
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
    ],
)
def test_failed_copy_is_named_and_removed(form, fault, seen, message, tmp_path, monkeypatch):
    (tmp_path / "t").write_bytes(form(b"a,b\n1,2\n"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    real_open = Path.open

    def failing(path, mode="r", **given):
        if "r" not in mode:
            raise fault
        return real_open(path, mode, **given)

    monkeypatch.setattr(Path, "open", failing)
    with pytest.raises(seen, match=message):
        open_table(tmp_path / "t")
    assert [path.name for path in tmp_path.iterdir()] == ["t"]
