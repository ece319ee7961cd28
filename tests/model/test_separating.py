"""A separation warning says what is true of the data, briefly."""

import re

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

ROWS = 600


@pytest.fixture
def data():
    rng = np.random.default_rng(4)
    return pd.DataFrame(
        {
            "x": rng.normal(size=ROWS),
            "state": np.r_[["AK"] * 5, rng.choice(["CA", "NY", "TX"], ROWS - 5)],
            "sex": np.resize(["f", "m"], ROWS),
            "flag": rng.integers(2, size=ROWS),
            "y": np.r_[[0] * 5, rng.integers(2, size=ROWS - 5)],
            "mode": np.r_[
                ["car", "walk"] * 2, ["car"], rng.choice(["bus", "car", "walk"], ROWS - 5)
            ],
            "w": rng.integers(1, 4, ROWS),
            "site": np.arange(ROWS) % 20,
        }
    )


def said(formula, data, **options):
    with pytest.warns(lk.SeparationWarning) as caught:
        fit = lk.fit(formula, data, **options)
    (message,) = (str(warning.message) for warning in caught)
    assert message in fit.diagnoses
    assert len(message) < 500
    return message


def cause(*arguments, **options):
    return re.match(r"The data are separated: (.*?)\. Maximum", said(*arguments, **options))[1]


@pytest.mark.parametrize(
    "right",
    [
        "x + state",
        "0 + state + x",
        "0 + sex + state",
        "C(state, Treatment('NY'))",
        "C(state, contr.sum)",
        "C(state, contr.helmert)",
        "C(state, contr.diff)",
        "C(state, contr.poly)",
        "state * sex",
        "sex:state",
        "0 + state:sex",
        "state * x",
    ],
)
def test_the_level_is_named_however_it_is_coded(data, right):
    assert cause(f"y ~ {right}", data, firth=False) == "state = 'AK' has no events in its 5 rows"


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"sampling_weights": "w"}, {"trials": "w"}, {"memory": "20kB"}],
)
def test_with_weights_and_streamed(data, options):
    assert cause("y ~ x + state", data, **options) == "state = 'AK' has no events in its 5 rows"


def test_the_event_and_the_rows_used_decide_the_words(data):
    data.loc[0, ["y", "w"]] = 1, 0
    found = cause("y ~ state", data, positive=0, weights="w")
    assert found == "state = 'AK' has only events in its 4 rows"


def test_the_other_levels_are_not_blamed_for_the_reference():
    states = np.r_[["AK"] * 5, np.repeat([f"S{k:03}" for k in range(150)], 4)]
    data = pd.DataFrame({"state": states, "y": [0] * 5 + [0, 1] * 300})
    with pytest.warns(lk.SeparationWarning, match=r"Intercept, state \(all 150 columns\)\."):
        fit = lk.fit("y ~ state", data, firth=False)
    assert "S0" not in fit.diagnoses[0]
    assert len(fit.infinite) == 151


def test_many_levels_give_the_largest_and_a_count():
    sizes = np.arange(1, 31)
    states = np.r_[["A"] * 40, np.repeat([f"S{k}" for k in sizes], sizes), ["T"] * 2]
    data = pd.DataFrame({"state": states, "y": np.r_[[0, 1] * 20, [0] * sizes.sum(), 0, 1]})
    message = said("y ~ state", data, firth=False)
    assert re.findall(r"'S(\d+)' has no events in its \1 rows", message) == ["30", "29", "28"]
    assert "27 more levels" in message
    assert "state (30 of 31 columns)" in message
    message = said("y ~ C(state, Treatment('S2'))", data, firth=False)
    assert re.findall(r"'S(\d+)' has no events", message) == ["2", "30", "29"]


@pytest.mark.parametrize(("column", "value"), [("sex", "f"), ("sex", "m"), ("flag", 0)])
def test_a_cell_of_an_interaction(data, column, value):
    data = data[5:].copy()
    cell = (data.state == "CA") & (data[column] == value)
    data.loc[cell, "y"] = 1
    found = cause(f"y ~ x + state * {column}", data)
    assert (
        found == f"state = 'CA' with {column} = {value!r} has only events in its {cell.sum()} rows"
    )


@pytest.mark.parametrize("value", [0, 1])
def test_either_side_of_a_flag(data, value):
    data["flag"] = np.where(data.state == "AK", value, 1 - value)
    assert cause("y ~ x + flag", data) == f"flag = {value} has no events in its 5 rows"


def test_a_missing_level(data):
    data["state"] = data.state.mask(data.state == "AK")
    found = cause("y ~ state", data, missing="indicator")
    assert found == "state = (missing) has no events in its 5 rows"


@pytest.mark.parametrize("reference", [None, "car", "walk"])
def test_multinomial(data, reference):
    found = cause("mode ~ x + state", data, reference=reference)
    assert found == "state = 'AK' has no 'bus' in its 5 rows"


def test_only_an_end_of_the_scale_separates_grades(data):
    order = ["bus", "car", "walk"]
    data.loc[:4, "mode"] = "car"
    assert not lk.fit("mode ~ state", data, order=order).diagnoses
    data.loc[:4, "mode"] = "walk"
    assert cause("mode ~ state", data, order=order) == "state = 'AK' has only 'walk' in its 5 rows"


def test_in_strata(data):
    found = cause("y ~ x + state", data, strata="site")
    assert found == "state = 'AK' has no events in its 5 rows in informative strata"


def test_a_measurement_is_named_as_a_term(data):
    message = said("y ~ x + sex", data.assign(y=data.x > 0.3), firth=False)
    assert "predicted perfectly" in message
    assert "infinity: Intercept, x, sex[T.m]." in message


def test_a_refitted_intercept_is_mentioned(data):
    assert "intercept refitted" in said("y ~ state", data)
    assert "refitted" not in said("y ~ state", data, firth=True)


def test_many_aliased_columns_give_a_few_and_a_count(data):
    data = data.assign(shop=(np.arange(ROWS) // 10).astype(str), y=np.arange(ROWS) % 2)
    with pytest.warns(lk.AliasingWarning, match="and 51 more"):
        fit = lk.fit("y ~ shop + name", data.assign(name="n" + data.shop))
    assert len(fit.diagnoses[0]) < 300
    assert len(fit.aliased) == 59
