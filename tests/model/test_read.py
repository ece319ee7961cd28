"""`lk.read` gives Python the reading options, and messages name them as arguments."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

ROW = np.arange(200)
ROWS = pd.DataFrame({"x": np.sin(ROW).round(4), "y": 1 * (np.sin(ROW**2) < np.sin(ROW) / 2)})


@pytest.mark.parametrize("memory", [None, "10kB"])
def test_advice_in_python_can_be_followed(memory, tmp_path):
    ROWS.assign(x=ROWS.x.astype(object).mask(ROW < 9, "?")).to_csv(path := tmp_path / "d.csv")
    with pytest.raises(ValueError, match=r"(?s)na='\?'.*logitkit\.read") as refusal:
        lk.fit("y ~ x", path, memory=memory)
    assert "--" not in str(refusal.value).replace(str(path), "")
    with pytest.raises(ValueError, match=r"no option 'na'.*logitkit\.read"):
        lk.fit("y ~ x", path, na="?")
    with pytest.warns(lk.DataWarning, match="Dropped 9"):
        fit = lk.fit("y ~ x", lk.read(path, na="?", memory=memory))
    assert_allclose(fit.coef, lk.fit("y ~ x", ROWS[9:]).coef)


def test_a_table_shows_its_columns_and_warns_of_its_notes(tmp_path):
    (path := tmp_path / "d.csv").write_text("A title\n\n" + ROWS.to_csv(index=False))
    table = lk.read(path, categorical="y")
    assert table.columns == ("x", "y")
    assert_allclose(table.read()["x"], ROWS.x)
    with pytest.warns(lk.DataWarning, match="Skipped 2 lines"):
        assert lk.fit("y ~ x", table).classes == ["0", "1"]


def test_a_missing_column_gets_the_layout_option_that_finds_it(tmp_path):
    (path := tmp_path / "d.csv").write_text("a,b\n" + ROWS.to_csv(index=False))
    lk.fit("y ~ x", lk.read(path, skip=1)).save(tmp_path / "model.json")
    fit = lk.load(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"no column 'x'.*fitted with skip=1"):
        fit.predict(path)
    ROWS.add_prefix("other ").to_csv(path, index=False)
    with pytest.raises(ValueError, match="no column 'x'") as refusal:
        fit.predict(path)
    assert "skip=" not in str(refusal.value)


def test_the_row_names_of_r_are_no_predictor(tmp_path):
    ROWS.to_csv(path := tmp_path / "d.txt", sep=" ", index_label=False)
    with pytest.warns(lk.DataWarning, match="row.names"):
        assert list(lk.fit("y ~ .", path).coef.index) == ["Intercept", "x"]


@pytest.mark.filterwarnings("ignore::logitkit.DataWarning")
@pytest.mark.parametrize("memory", [None, "10kB"])
def test_a_plain_number_is_not_taken_for_hundreds_of_percent(memory, tmp_path):
    ROWS.assign(x=[f"{k % 19 + 1}%" for k in ROW]).to_csv(path := tmp_path / "d.csv", index=False)
    fit = lk.fit("y ~ x", path, memory=memory)
    expected = fit.predict_proba(pd.DataFrame({"x": [0.05]}))[1][0]
    assert_allclose(fit.predict_proba(pd.DataFrame({"x": ["5%", "500%"]}))[1][0], expected)
    with pytest.raises(ValueError, match="would be 500%"):
        fit.predict(pd.DataFrame({"x": [5]}), memory=memory)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (x)")
        database.execute("INSERT INTO t VALUES ('5%'), (0.05), ('5'), (5)")
        found = [row[-1] for row in database.execute(fit.to_sql("t", "sqlite"))]
    assert found == [pytest.approx(expected)] * 2 + [None] * 2
