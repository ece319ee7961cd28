import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

ORDER = ["low", "mid", "high"]


@pytest.fixture
def rows(tmp_path):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=200).round(3), "set": np.arange(200) // 4})
    latent = frame.x + rng.logistic(size=200)
    frame["stars"] = np.digitize(latent, [-1, 1])
    frame["grade"] = np.take(ORDER, frame.stars)
    frame["case"] = 1 * (latent == latent.groupby(frame.set).transform("max"))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "flags",
    [
        "grade~x --order low,mid,high",
        "grade~x --order low --order mid --order high",
        "stars~x --order 0,1,2",
    ],
)
def test_order(run, rows, flags):
    expected = lk.fit("grade ~ x", rows, order=ORDER)
    record = run(f"fit rows.csv --json -o model.json --formula {flags}").json
    assert record["family"] == "ordinal"
    assert_allclose([row["coef"] for row in record["coefficients"]], expected.coef)
    assert_allclose([row["se"] for row in record["thresholds"]], expected.thresholds_se)
    tests = pd.DataFrame(record["proportional_odds"]).set_index("term")
    assert_allclose(tests, expected.proportional_odds_test())
    scored = pd.read_csv(io.StringIO(run("predict model.json rows.csv").out))
    assert_allclose(scored.filter(like="probability"), expected.predict_proba(rows))


def test_strata(run, rows):
    expected = lk.fit("case ~ x", rows, strata="set")
    line = "fit rows.csv --target case --drop stars --drop grade --strata set --json"
    record = run(f"{line} -o model.json").json
    assert_allclose([row["coef"] for row in record["coefficients"]], expected.coef)
    assert (record["bic"], record["strata"]["informative"]) == (None, 50)
    predicted = run("predict model.json rows.csv")
    assert "given one event" in predicted.err
    scored = pd.read_csv(io.StringIO(predicted.out))
    assert_allclose(scored.probability_1, expected.predict_proba(rows)[1])
    held = run(f"{line} --test-size 0.2").json
    assert held["strata"] == {"strata": 40, "informative": 40, "informative_rows": 160}
    assert (held["holdout"]["rows"], held["holdout"]["n_skipped"]) == (40, 0)


def test_refusals_name_the_flags(run, rows):
    run("fit rows.csv --formula grade~x --order low,mid").refused("--order", "'high'")
    run("fit rows.csv --formula grade~x --order low,mid,hihg").refused("--order", "'hihg'")
    run("fit rows.csv --formula grade~x --order a,b --strata set").refused("--order", "--strata")
    run("fit rows.csv --formula case~x --strata set --weights stars").refused("--weights")
