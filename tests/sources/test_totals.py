"""A row of sums is never data, and data are not taken for sums."""

import numpy as np
import pandas as pd
import pytest

from logitkit.sources import ReadOptions, open_table


def sites(rows, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"dose": rng.gamma(2, size=rows).round(2), "n": 50, "k": rng.integers(0, 50, rows)}
    return pd.DataFrame({"site": [f"s{i}" for i in range(rows)], **columns})


def written(frame, tail=""):
    dose, n, k = (frame[name].sum() for name in ("dose", "n", "k"))
    return frame.to_csv(index=False) + tail.format(dose=dose, n=n, k=k)


@pytest.mark.parametrize("rows", [4, 30, 5000])
@pytest.mark.parametrize(
    ("tail", "footer"),
    [
        ("All,{dose},{n},{k}\n", 1),
        (",{dose:.0f},{n},{k}\n", 1),
        ('Alle,,"{n:,}",\n', 1),
        ("Overall,2.0,{n},{k}\n,,,\nSource: registry,,,\nYear,2024,,\n", 3),
        ("Mean,2.0,50,25\nAll,{dose},{n},{k}\n", 2),
        ("All,{dose},{n},{k}\n" + "A note,,,\n" * 30, 31),
        ("All,{dose},{n},{k}\n" + "Note on site,1,,\n" * 12, 13),
        (",,{n},{k}\n" + "".join(f"{i},note,,\n" for i in range(40)), 41),
    ],
)
def test_sums_are_refused_in_unused_columns_too(rows, tail, footer, opened, small_batches, request):
    if rows == 30:
        request.getfixturevalue("also_streamed")
    text = written(sites(rows), tail)
    with pytest.raises(ValueError, match=r"looks like totals.*footer="):
        opened(text).read(["site"])
    assert len(opened(text, footer=footer).read()) == rows
    assert len(opened(text, footer=0).read(["site"], text=["site"])) == rows + footer


def test_footer_that_stops_short_of_the_sums(opened):
    text = written(sites(30), "All,{dose},{n},{k}\nSource: registry\n")
    with pytest.raises(ValueError, match=r"line 32 .*footer=2"):
        opened(text, footer=1).read()


def test_sums_with_decimal_commas_and_a_sentinel(opened):
    with pytest.raises(ValueError, match="line 7 "):
        opened("k;x\na;1,25\nb;-9\nc;2,5\nd;3,75\ne;1,1\nAlle;8,6\n", na="-9").read()


@pytest.mark.parametrize("of_all_files", [False, True])
def test_sums_in_a_glob(of_all_files, tmp_path):
    frame = sites(600)
    (tmp_path / "1.csv").write_text(written(frame[:300]))
    (tmp_path / "2.csv").write_text(written(frame[300:]))
    summed = frame if of_all_files else frame[:300]
    with (path := tmp_path / f"{1 + of_all_files}.csv").open("a") as file:
        file.write(f",,{summed.n.sum()},{summed.k.sum()}\n")
    with pytest.raises(ValueError, match=f"line 302 of .*{path.name} looks like totals"):
        open_table(tmp_path / "*.csv", ReadOptions(), memory="20kB").partitions(["dose"])


@pytest.mark.parametrize(
    "columns",
    [
        {"y": [0, 1, 0, 1], "x": [1, 0, 0, 1]},
        {"y": [1, 1, 0, 2], "x": [0, 0, 0, 0]},
        {"id": [1, 2, 3], "dose": [100, 200, 300], "y": [0, 1, 1]},
        {"dose": 2 ** np.arange(24), "y": np.arange(24) % 2},
        {"new": np.arange(30), "so far": np.arange(30).cumsum()},
        {"gain": [0, 99999, 0, 3, 0, 99999]},
        {"y": [0] * 300 + [1], "x": [0] * 300 + [7]},
    ],
)
def test_data_are_not_sums(columns, opened):
    frame = pd.DataFrame(columns)
    assert opened(frame.to_csv(index=False)).read().shape == frame.shape
