import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.sources import ReadOptions, open_table


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    x = rng.normal(size=120)
    return pd.DataFrame(
        {
            "y": np.where(rng.logistic(size=120) < x, "yes", "no"),
            "x": x,
            "code": rng.choice(["B7", "B8", "A"], 120),
            "member": rng.random(120) < 0.5,
            "n": rng.integers(1, 4, 120),
        },
        index=np.arange(120) * 10,
    )


@pytest.mark.filterwarnings("ignore:.*decimal commas")
def test_every_kind_of_table_gives_one_fit(frame, tmp_path):
    expected = lk.fit("y ~ .", frame, weights="n")
    assert list(expected.coef.index) == ["Intercept", "x", "code[T.B7]", "code[T.B8]", "member"]
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    arrow = pa.Table.from_pandas(frame, preserve_index=False)
    with open_table(tmp_path / "b.csv", ReadOptions(decimal=",")) as opened:
        for data in (
            arrow,
            pl.from_arrow(arrow),
            tmp_path / "a.parquet",
            tmp_path / "a.csv",
            opened,
        ):
            assert_allclose(lk.fit("y ~ .", data, weights="n").coef, expected.coef)
            assert_allclose(expected.predict_proba(data), expected.predict_proba(frame))


def test_a_level_that_looks_like_a_number_stays_text(frame, tmp_path):
    frame["code"], frame["n"] = frame["code"].str.replace("B", "00"), frame["n"] * 5
    frame.to_csv(tmp_path / "all.csv", index=False)
    fit, some = lk.fit("y ~ C(code) + C(n)", tmp_path / "all.csv"), frame[frame["code"] != "A"]
    assert fit.model.encoder.reference_levels == {"C(code)": "007", "C(n)": 5}
    some.to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(fit.predict_proba(tmp_path / "new.csv"), fit.predict_proba(some))


@pytest.mark.parametrize("labels", [(0, 1), (0.0, 1.0), (False, True), ("0", "1")])
@pytest.mark.parametrize("positive", [1, "1", True, 0, "0", False])
def test_positive_matches_however_it_is_spelled(frame, labels, positive):
    expected = lk.fit("y ~ x", frame)
    frame["y"] = frame["y"].map({"no": labels[0], "yes": labels[1]})
    fit = lk.fit("y ~ x", frame, positive=positive)
    assert (fit.classes, fit.positive) == (list(labels), labels[int(positive)])
    assert_allclose(fit.coef, expected.coef * (1 if int(positive) else -1))
    assert_allclose(fit.predict_proba(frame), expected.predict_proba(frame))
    assert fit.evaluate(frame).accuracy == np.mean(fit.predict(frame) == frame["y"])


@pytest.mark.parametrize("positive", ["a", "b"])
def test_a_half_predicts_the_event(positive):
    data = pd.DataFrame({"y": list("abab")})
    assert lk.fit("y ~ 1", data, positive=positive).predict(data).tolist() == [positive] * 4


def test_unscorable_rows_keep_their_places(frame):
    frame["y"] = 1 * (frame["y"] == "yes")
    fit, new = lk.fit("y ~ x + code", frame, offset="n"), frame[:6].astype({"n": float, "y": float})
    new.loc[0, "x"], new.loc[20, "code"], new.loc[30, "n"] = np.nan, "B", np.nan
    causes = "3 rows of 6: 'x' is missing.*'code' has an unseen level.*'n' is missing"
    with pytest.warns(lk.DataWarning, match=causes) as caught:
        probabilities = fit.predict_proba(new)
    assert caught[0].filename == __file__
    pd.testing.assert_frame_equal(
        probabilities.dropna(), fit.predict_proba(frame).loc[[10, 40, 50]]
    )
    with pytest.warns(lk.DataWarning):
        labels = fit.predict(new)
    assert (labels.dtype, labels.isna().tolist()) == ("Int64", [1, 0, 1, 1, 0, 0])
    with pytest.warns(lk.DataWarning):
        assert fit.predict_interval(new[:1]).isna().all(axis=None)
    new.loc[40, "y"], new.loc[50, "y"] = np.nan, 7
    with pytest.warns(lk.DataWarning, match="Skipped 5 rows.*'y' has an unseen level"):
        scores = fit.evaluate(new)
    assert (scores.n_used, scores.n_skipped) == (1, 5)
    with pytest.raises(ValueError, match=r"offset.*'n'"):
        fit.predict(frame.drop(columns="n"))


def test_missing_values_are_dropped_or_flagged(frame):
    frame.loc[:190, "x"], frame.loc[150:300, "code"], frame.loc[1190, "y"] = np.nan, None, None
    with pytest.warns(lk.DataWarning, match=r"32 of 120 rows .* \(x: 20, code: 16, y: 1\)"):
        dropped = lk.fit("y ~ x + code", frame)
    assert (dropped.nobs, dropped.n_missing) == (88, 32)
    assert_allclose(dropped.coef, lk.fit("y ~ x + code", frame.dropna()).coef)
    with pytest.warns(lk.DataWarning, match=r"1 of 120 rows .* \(y: 1\)"):
        kept, rows = lk.fit("y ~ x + code", frame, missing="indicator"), frame[:-1]
    filled = rows.assign(gap=rows["x"].isna()).fillna({"x": rows["x"].mean(), "code": "Z"})
    by_hand = lk.fit("y ~ x + code + gap", filled)
    assert (kept.nobs, kept.n_missing) == (119, 1)
    assert_allclose(kept.coef, by_hand.coef)
    assert_allclose(kept.predict_proba(rows), by_hand.predict_proba(filled))
    effects = kept.marginal_effects()
    observed, reference = filled[rows["code"].notna()], rows["code"].dropna().min()
    at_gap, at_reference = (
        by_hand.predict_proba(observed.assign(code=level)).iloc[:, 1].mean()
        for level in ("Z", reference)
    )
    assert_allclose(effects.estimate["code[T.(missing)]"], at_gap - at_reference)
    assert effects.notna().all(axis=None)


def test_rows_of_zero_weight_may_hold_anything(frame):
    junk = pd.DataFrame({"y": ["maybe", None], "x": np.inf, "code": "Q", "n": 0})
    fit = lk.fit("y ~ x + code", pd.concat([frame, junk]), weights="n")
    assert (fit.classes, fit.n_missing) == (["no", "yes"], 0)
    assert_allclose(fit.coef, lk.fit("y ~ x + code", frame, weights="n").coef)


def test_later_changes_to_the_data_change_nothing(frame):
    x, weight = frame["x"].to_numpy(copy=True), frame["n"].to_numpy(float, copy=True)
    shared = pd.DataFrame({"y": frame["y"].to_numpy(), "x": x, "n": weight}, copy=False)
    fit, expected = (lk.fit("y ~ x", data, weights="n") for data in (shared, frame))
    x[:], weight[:] = x[::-1].copy(), 1.0
    assert_allclose(fit.marginal_effects(), expected.marginal_effects())
    assert_allclose(fit.confint(method="profile"), expected.confint(method="profile"))


@pytest.mark.parametrize("response", ["y", "code"])
def test_a_penalised_fit_is_the_estimators(frame, response):
    X = frame[["x", "n"]].assign(g=np.where(frame["member"], "in", "out"))
    fit = lk.fit(f"{response} ~ x + n + g", frame.assign(g=X["g"]), C=0.3)
    assert (fit.method, list(fit.coef.index[-2:])) == ("penalized", ["g[in]", "g[out]"])
    from sklearn.linear_model import LogisticRegression

    coded = pd.get_dummies(X, dtype=float)
    peer = LogisticRegression(C=0.3, solver="newton-cg", tol=1e-10).fit(coded, frame[response])
    assert_allclose(fit.predict_proba(X), peer.predict_proba(coded), rtol=1e-6)


def test_multinomial_separation_is_named_by_class(frame):
    frame["rare"] = 1 * ((frame["code"] != "A") & (frame.index < 150))
    with pytest.warns(lk.SeparationWarning, match="rare"):
        fit = lk.fit("code ~ x + rare", frame)
    assert (fit.method, fit.infinite) == ("firth", {"B7": {"rare": 1}, "B8": {"rare": 1}})
    assert np.isfinite(fit.confint()).all(axis=None)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x ~ n", {}, "continuous.*trials.*order"),
        ("serial ~ n", {}, "continuous"),
        ("name ~ n", {}, "too many classes"),
        ("one ~ x", {}, "one class"),
        ("n ~ x", {"trials": "n"}, "another role"),
        ("one ~ x", {"trials": "n", "positive": 1}, "positive"),
        ("n ~ x", {"trials": "one"}, "more successes"),
        ("x ~ member", {"trials": "n"}, "'x' must hold counts"),
        ("y ~ x", {"positive": "oui"}, "'oui' is not a label"),
        ("code ~ x", {"positive": "A"}, "has 3"),
        ("code ~ x", {"offset": "n"}, "a column for each"),
        ("y ~ n", {"weights": "x"}, "'x' contains a negative weight"),
        ("y ~ x", {"weights": "nothing"}, "no column 'nothing'"),
        ("y ~ x", {"weights": np.ones(120)}, "weights must be a column's name"),
        ("y ~ x", {"weights": "n", "sampling_weights": "n"}, "not both"),
        ("y ~ x", {"offset": "endless"}, "'endless' contains infinity"),
        ("y ~ endless", {}, "endless"),
        ("y ~ x + empty", {}, "No row is complete.*empty"),
        ("y ~ x + name", {}, "more columns.*Set C"),
        ("y ~ x", {"cov": "HC2"}, "cov must be"),
        ("y ~ x", {"cluster": "one"}, "one cluster"),
        ("y ~ x", {"cluster": "n", "cov": "HC3"}, "cluster"),
        ("y ~ x", {"cluster": "n", "C": 1}, "C=inf"),
        ("y ~ x", {"missing": "mean"}, "missing must be"),
        ("y ~ x", {"weight": "n"}, "Did you mean 'weights'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(frame, formula, options, message):
    names = [f"p{i}" for i in range(120)]
    frame = frame.assign(one=1, serial=range(120), name=names, endless=np.inf, empty=np.nan)
    with pytest.raises(ValueError, match=message):
        lk.fit(formula, frame, **options)


def test_small_work_imports_nothing_heavy(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    script = (
        "import sys, logitkit as lk; fit = lk.fit('y ~ .', 'a.csv'); fit.summary();"
        "fit.save('m.json'); lk.load('m.json').evaluate('a.csv');"
        "print({'sklearn', 'scipy.stats', 'scipy.optimize'} & sys.modules.keys())"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.strip() == b"set()", run.stderr
