"""An option of the wrong type, or one that does not apply, is refused by name."""

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

FRAME = pd.DataFrame({"y": [0, 1, 0, 1], "x": [1.0, 2.0, 4.0, 3.0]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("header", 0),
        ("header", None),
        ("footer", "2"),
        ("skip", 1.5),
        ("skip", True),
        ("sheet", 0),
        ("separator", 9),
        ("encoding", 8),
    ],
)
def test_wrong_type(name, value):
    with pytest.raises(ValueError, match=f"^{name} takes .*not {value!r}"):
        lk.read("unopened.csv", **{name: value})


@pytest.mark.parametrize("kind", ["frame", "parquet", "stata"])
def test_layout_option_for_a_typed_table(kind, tmp_path):
    data = FRAME if kind == "frame" else tmp_path / "data"
    if kind != "frame":
        getattr(FRAME, f"to_{kind}")(data)
    for name, value in {
        "footer": 1,
        "skip": 1,
        "header": False,
        "separator": ";",
        "sheet": "a",
    }.items():
        with pytest.raises(ValueError, match=f"^{name}=.* does not apply"):
            lk.read(data, **{name: value})
    assert len(lk.read(data, footer=0).read()) == 4


def test_headerless_columns_go_by_position(tmp_path):
    rng = np.random.default_rng(0)
    y, x = rng.integers(0, 2, 50), rng.normal(size=(50, 3))

    def read(*columns):
        np.savetxt(
            path := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv",
            np.column_stack(columns),
            delimiter=",",
        )
        return lk.read(path, header=False)

    lk.fit("V1 ~ V2 + V3", read(y, x)).save(tmp_path / "model.json")
    first = lk.load(tmp_path / "model.json")
    for shifted in (read(x), read(y, y, x)):
        with pytest.raises(ValueError, match=r"fitted on 4.*by position"):
            first.predict(shifted)
    last = lk.fit("V4 ~ V1 + V2", read(x, y))
    np.testing.assert_allclose(last.predict(read(x)), first.predict(read(y, x)))
