import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, roc_auc_score


def scored(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


@pytest.fixture
def rates(run):
    """m.json, in which group 01 has a risk of 1/4, group 02 of 1/2 and group 03 of 3/4."""
    rows = "01,1\n01,0\n01,0\n01,0\n02,1\n02,0\n03,1\n03,1\n03,1\n03,0\n"
    Path("t.csv").write_text("group,y\n" + rows)
    assert run("fit t.csv --target y --categorical group --output m.json").status == 0


def test_every_row_is_kept_as_written(run, rates):
    Path("new.csv").write_text('id,GROUP\n007,03\n"a,b",NA\n1.50,09\n=x,01\n')
    result = run("predict m.json new.csv --output scored.csv")
    assert (result.status, result.out) == (0, "")
    header, *lines = Path("scored.csv").read_text().splitlines()
    assert header == "id,GROUP,prediction,probability_0,probability_1"
    assert [line.rsplit(",", 2)[0] for line in lines] == [
        "007,03,1",
        '"a,b",NA,',
        "1.50,09,",
        "=x,01,0",
    ]
    expected = [0.75, np.nan, np.nan, 0.25]
    assert list(pd.read_csv("scored.csv").probability_1) == pytest.approx(expected, nan_ok=True)
    assert result.err.count("'group' is missing in 1 row") == 1
    assert result.err.count("'group' has an unseen level, such as '09', in 1 row") == 1
    assert result.err.count("letter case") == 1


@pytest.mark.parametrize(("threshold", "events"), [(0.2, 10), (0.3, 6), (0.6, 4), (0.8, 0)])
def test_threshold(run, rates, threshold, events):
    assert scored(run("predict m.json t.csv --threshold", threshold)).prediction.sum() == events


def test_the_threshold_is_on_the_event(run, loans):
    run("fit loans.csv --target bad --positive no --output m.json")
    rows = scored(run("predict m.json loans.csv --threshold 0.8"))
    assert list(rows.prediction == "no") == list(rows.probability_no >= 0.8)


def test_three_classes(run, loans):
    run("fit loans.csv --target region --output m.json")
    rows = scored(run("predict m.json loans.csv"))
    probabilities = rows.filter(like="probability_")
    # At the optimum, each class is predicted as often as it occurs.
    assert list(probabilities.sum()) == pytest.approx(list(loans.groupby("region").size()))
    assert list("probability_" + rows.prediction) == list(probabilities.idxmax(axis=1))
    assert run("evaluate m.json loans.csv --json").json["log_loss"] == pytest.approx(
        log_loss(loans.region, probabilities)
    )
    run("predict m.json loans.csv --threshold 0.3").refused("--threshold", "two")


def test_an_offset_is_read_and_required(run, loans):
    loans.assign(shift=np.arange(200) % 3).to_csv("t.csv", index=False)
    run("fit t.csv --target bad --offset shift --output m.json")
    rows = scored(run("predict m.json t.csv"))
    assert rows.probability_yes.sum() == pytest.approx((loans.bad == "yes").sum())
    run("predict m.json loans.csv").refused("'shift'")


def test_evaluate_agrees_with_scikit_learn(run, model, loans):
    loans.loc[:4, "income"] = np.nan
    loans.to_csv("new.csv", index=False)
    rows = scored(run("predict model.json new.csv"))[5:]
    y, p = rows.bad == "yes", rows.probability_yes
    result = run("evaluate model.json new.csv --json")
    expected = {
        "accuracy": accuracy_score(y, p >= 0.5),
        "log_loss": log_loss(y, p),
        "auc": roc_auc_score(y, p),
        "brier": brier_score_loss(y, p),
    }
    assert {name: result.json[name] for name in expected} == pytest.approx(expected)
    assert "'income' is missing in 5 rows" in result.err
    assert f"{expected['auc']:.3f}"[:4] in run("evaluate model.json new.csv").out


def test_evaluate_on_one_class_has_no_auc(run, model, loans):
    loans[loans.bad == "no"].to_csv("new.csv", index=False)
    assert run("evaluate model.json new.csv --json").json["auc"] is None


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_bad_input_is_refused(run, model, loans, command):
    run(f"{command} absent.json loans.csv").refused("absent.json")
    run(f"{command} model.json absent.csv").refused("absent.csv")
    run(f"{command} loans.csv model.json").refused("loans.csv", "model")
    loans.drop(columns="income").to_csv("narrow.csv", index=False)
    run(f"{command} model.json narrow.csv").refused("'income'")
    loans.assign(income="high").to_csv("words.csv", index=False)
    run(f"{command} model.json words.csv").refused("'income'", "'high'")
    model.write_text(model.read_text()[:100])
    run(f"{command} model.json loans.csv").refused("model.json")


@pytest.mark.parametrize("threshold", ["50", "-0.1", "nan"])
def test_a_threshold_is_a_probability(run, model, threshold):
    run("predict model.json loans.csv --threshold", threshold).refused("--threshold")


@pytest.mark.parametrize("name", ["scored.xlsx", "scored.csv.gz", "scored.PARQUET"])
def test_csv_is_not_written_under_the_name_of_another_format(run, model, tmp_path, name):
    (tmp_path / name).write_text("old")
    run(f"predict model.json loans.csv --output {name}").refused("plain CSV", "--output")
    assert (tmp_path / name).read_text() == "old"


@pytest.mark.parametrize("line", ["predict m.json a.csv b.csv", "fit a.csv --formula y ~ x"])
def test_stray_arguments_are_told_to_take_quotes(run, line):
    outcome = run(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert "quotes" in outcome.err
