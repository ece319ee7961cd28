import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shared_data import needs_shared, reference_case
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import logitkit as lk
from logitkit.cli.options import in_flags
from logitkit.cli.split import split
from logitkit.messages import mention, option
from logitkit.partitions import InMemory


def held_out(outcome, cluster, share, seed):
    rows = InMemory([outcome.to_frame()])
    held = split(rows, lambda frame: (outcome, cluster), share, seed).held.whole()
    return outcome.index.isin(held.index)


def by_term(record, key="coef"):
    return {row["term"]: row[key] for row in record["coefficients"]}


@needs_shared
def test_mroz_matches_r(run):
    case = reference_case("mroz")
    record = run("fit --target lfp --json", case["path"]).json
    assert by_term(record) == pytest.approx(case["coef"], rel=1e-6)
    assert by_term(record, "se") == pytest.approx(case["se"], rel=1e-6)


def test_a_two_by_two_table_gives_the_textbook_odds_ratio(run):
    Path("t.csv").write_text("ill,smokes,n\nyes,yes,30\nno,yes,10\nyes,no,20\nno,no,40\n")
    record = run("fit t.csv --target ill --weights n --json").json
    assert by_term(record, "odds_ratio")["smokes[T.yes]"] == pytest.approx(6)
    woolf = np.sqrt(1 / 30 + 1 / 10 + 1 / 20 + 1 / 40)
    assert by_term(record, "se")["smokes[T.yes]"] == pytest.approx(woolf)
    printed = run("fit t.csv --target ill --weights n")
    assert "6.00" in printed.out
    assert printed.err == ""


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--C 0.1 --standardize", {"C": 0.1, "standardize": True}),
        ("--C 0.05 --l1-ratio 1", {"C": 0.05, "l1_ratio": 1}),
        ("--positive no", {"positive": "no"}),
        ("--firth", {"firth": True}),
        ("--cov HC3 --no-firth", {"cov": "HC3", "firth": False}),
        ("--sampling-weights w", {"sampling_weights": "w"}),
        ("--offset w", {"offset": "w"}),
        ("--cluster w", {"cluster": "w"}),
        ("--missing indicator", {"missing": "indicator"}),
        (
            "--solver gd --standardize --learning-rate 0.5 --tol 1e-3",
            {"solver": "gd", "standardize": True, "learning_rate": 0.5, "tol": 1e-3},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::logitkit.DataWarning")
def test_flags_reach_the_fit(run, loans, flags, options):
    loans["w"] = 1 + np.arange(200) % 20 / 10
    loans.loc[:9, "income"] = np.nan
    loans.to_csv("loans.csv", index=False)
    record = run(f"fit loans.csv --json {flags} --formula", "bad ~ income + region").json
    expected = lk.fit("bad ~ income + region", loans, **options)
    assert by_term(record) == pytest.approx(expected.coef.to_dict())
    if "C" not in options and "solver" not in options:
        assert by_term(record, "se") == pytest.approx(expected.se.to_dict())


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (1.5, 2.0)])
def test_positive_is_matched_to_labels_that_are_not_text(run, labels):
    low, high = labels
    pd.DataFrame({"y": [low, low, low, high]}).to_parquet("t.parquet")
    record = run("fit t.parquet --formula y~1 --json --positive", low).json
    assert by_term(record) == pytest.approx({"Intercept": np.log(3)})


def test_reading_flags_give_the_clean_result(run, loans):
    clean = run("fit loans.csv --target bad --json").json
    untidy = loans.assign(region=[loans.region[0].upper(), *loans.region[1:]])
    text = "Prêts\n" + untidy.to_csv(index=False, sep=";", decimal=",") + "?;east;no\nend;;\n"
    Path("untidy.csv").write_text(text, encoding="cp1252")
    flags = "--encoding cp1252 --separator ; --decimal , --skip 1 --footer 1 --na ?"
    record = run(f"fit untidy.csv --target bad --json {flags} --merge-case region").json
    assert by_term(record) == pytest.approx(by_term(clean))


def test_unfit_columns_are_named_and_can_be_overridden(run, loans):
    days = [f"2024-01-0{1 + row % 2}" for row in range(200)]
    loans.assign(customer_id=range(200), opened=days).to_csv("wide.csv", index=False)
    result = run("fit wide.csv --target bad --json")
    assert by_term(result.json) == by_term(run("fit loans.csv --target bad --json").json)
    assert set(result.json["left_out"]) == {"customer_id", "opened"}
    assert "'customer_id'" in result.err
    assert "--categorical 'opened'" in result.err
    record = run("fit wide.csv --target bad --json --categorical opened --drop region").json
    assert set(by_term(record)) == {"Intercept", "income", "opened[T.2024-01-02]"}


def test_a_dropped_column_is_not_read(run, loans):
    loans.assign(junk=["oops", *range(199)]).to_csv("t.csv", index=False)
    run("fit t.csv --target bad").refused("junk", "--drop")
    assert run("fit t.csv --formula bad~. --drop junk").status == 0


def test_any_column_name_can_be_a_target_or_a_predictor(run, loans):
    loans.set_axis(["a`b ~ c", "[red]地区", "y + `z`"], axis=1).to_csv("t.csv", index=False)
    odd = run("fit t.csv --json --output m.json --target", "y + `z`").json
    plain = run("fit loans.csv --target bad --json").json
    assert list(by_term(odd).values()) == pytest.approx(list(by_term(plain).values()))
    assert run("evaluate m.json t.csv --json").json["auc"] > 0.7


def test_separated_iris_is_finite_and_explained_once(run):
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target_names[iris.target]).to_csv("iris.csv", index=False)
    result = run("fit iris.csv --formula", "species ~ `petal length (cm)`")
    assert " ".join((result.out + result.err).split()).count("data are separated") == 1
    record = run("fit iris.csv --target species --json").json
    assert record["method"] == "firth"
    assert "separated" in record["diagnoses"][0]
    assert len(record["coefficients"]) == 10
    assert all(abs(row["coef"]) < 100 and row["se"] > 0 for row in record["coefficients"])


def test_json_has_null_for_an_aliased_term(run, loans):
    loans.assign(again=loans.income).to_csv("t.csv", index=False)
    assert by_term(run("fit t.csv --target bad --json").json)["again"] is None


def test_progress_and_warnings_stay_off_standard_output(run, loans):
    flags = "--solver gd --learning-rate 1e-4 --max-iter 100 --verbose"
    result = run(f"fit loans.csv --target bad --json {flags}")
    assert result.json["diagnoses"]
    assert "step 100" in result.err
    assert "--max-iter 100" in result.err
    assert ".py" not in result.err


def test_the_model_never_sees_the_held_out_rows(run, loans):
    held = held_out(loans.bad, None, 0.2, 1)
    formula = "bad ~ scale(income) + region"
    record = run("fit loans.csv --test-size 0.2 --seed 1 --json -o m.json --formula", formula).json
    expected = lk.fit(formula, loans[~held])
    assert by_term(record) == pytest.approx(expected.coef.to_dict())
    assert lk.load("m.json").coef.to_dict() == pytest.approx(expected.coef.to_dict())
    y, p = loans.bad[held] == "yes", expected.predict_proba(loans[held])["yes"]
    assert record["holdout"]["auc"] == pytest.approx(roc_auc_score(y, p))
    assert record["holdout"]["log_loss"] == pytest.approx(log_loss(y, p))
    assert record["holdout"]["accuracy"] == pytest.approx(accuracy_score(y, p >= 0.5))
    printed = " ".join(run("fit loans.csv --target bad --test-size 0.2 --seed 1").out.split())
    assert "fitted on the other 160 rows" in printed


def test_the_holdout_is_stratified_and_seeded():
    outcome = pd.Series(["a"] * 90 + ["b"] * 10 + ["c"] * 2 + ["d"] + [None] * 5)
    held = held_out(outcome, None, 0.2, 1)
    assert outcome[held].value_counts(dropna=False).to_dict() == {"a": 18, "b": 2, "c": 1}
    assert (held == held_out(outcome, None, 0.2, 1)).all()
    assert (held != held_out(outcome, None, 0.2, 2)).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_holdout_keeps_clusters_whole(seed):
    cluster = pd.Series(np.arange(200) % 50)
    outcome = pd.Series(np.arange(200) < 10)
    held = held_out(outcome, cluster, 0.2, seed)
    assert not set(cluster[held]) & set(cluster[~held])
    assert (held.sum(), outcome[held].sum()) == (40, 2)


def test_a_holdout_of_grouped_trials(run):
    dose = np.arange(40)
    pd.DataFrame({"dose": dose, "dead": dose * 2, "n": 80}).to_csv("t.csv", index=False)
    record = run("fit t.csv --target dead --trials n --test-size 0.25 --json").json
    assert record["holdout"]["rows"] == 10
    assert record["holdout"]["auc"] > 0.7


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", ["--target", "--formula"]),
        ("--target bad --formula bad~income", ["--target", "--formula"]),
        ("--target Bad", ["'Bad'", "Did you mean 'bad'"]),
        ("--formula bad~incme", ["'incme'"]),
        ("--target bad --drop income,region", ["--drop", "Repeat"]),
        ("--target bad --drop bad", ["--drop 'bad'"]),
        ("--target bad --drop income --drop region", ["no column to predict"]),
        ("--target bad --weights nothing", ["--weights", "'nothing'"]),
        ("--target bad --weights region", ["'region'"]),
        ("--target bad --positive maybe", ["maybe"]),
        ("--target bad --l1-ratio 1", ["needs --C"]),
        ("--target bad --C -1", ["--C must"]),
        ("--target bad --firth --C 1", ["--firth", "--C inf"]),
        ("--target bad --test-size 20", ["--test-size"]),
        ("--target bad --seed 1", ["--test-size"]),
        ("--target income", ["--trials"]),
        ("--target income --test-size 0.2", ["--trials"]),
    ],
)
def test_bad_flags_are_refused(run, loans, flags, words):
    run(f"fit loans.csv --output m.json {flags}").refused(*words)
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]


@pytest.mark.parametrize(
    ("rows", "word"),
    [
        ("0,1,1\n1,inf,1\n0,3,1\n1,2,1\n", "'x'"),
        ("0,1,1\n1,2,-1\n0,3,1\n1,2,1\n", "negative"),
        ("1,1,1\n1,2,1\n", "one"),
        ("", "no "),
    ],
)
@pytest.mark.parametrize("flags", ["", "--test-size 0.5"])
def test_bad_data_is_refused_and_the_old_model_kept(run, rows, word, flags):
    Path("t.csv").write_text("y,x,w\n" + rows * 4)
    Path("m.json").write_text("old")
    run(f"fit t.csv --target y --weights w --output m.json {flags}").refused(word)
    assert Path("m.json").read_text() == "old"
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (mention("use {firth} or set {C}.", firth=True), "use --firth or set --C."),
        (mention("{firth}, {max_iter}", firth=False, max_iter=5), "--no-firth, --max-iter 5"),
        (
            "{a} " + option("na", "not known") + " " + option("skip", ...),
            "{a} --na 'not known' --skip",
        ),
        (pickle.loads(pickle.dumps(ValueError(option("solver", "gd")))), "--solver gd"),
        ("Aliased and left out: learning_rate, C.", "Aliased and left out: learning_rate, C."),
        ("Column 'C=1' isn't 'use weights'.", "Column 'C=1' isn't 'use weights'."),
    ],
)
def test_arguments_become_flags_and_columns_do_not(message, expected):
    assert in_flags(message) == expected
