"""`subset`, without a survey."""

import pytest
from grouped_support import ROWS
from paper_support import close

import logitkit as lk

TABLE = ROWS.assign(old=ROWS.age > 60, **{"the site": ROWS.site})


@pytest.mark.parametrize(
    ("subset", "inside"),
    [
        ("age >= 70", ROWS.age >= 70),
        ("g == 'b' & age < 80", (ROWS.g == "b") & (ROWS.age < 80)),
        ("g != 'b' or not x > 0", (ROWS.g != "b") | (ROWS.x <= 0)),
        ("old", TABLE.old),
        ("log(age) > 4", ROWS.age > 54),
        ("`the site` < 30", ROWS.site < 30),
        # As in R, a gap matters only where it could change the answer.
        ("gappy > 0 | age > 50", (ROWS.gappy > 0) | (ROWS.age > 50)),
        ("!gappy > 0", ROWS.gappy <= 0),
    ],
)
def test_it_is_the_fit_to_those_rows(subset, inside):
    fit, alone = lk.fit("y ~ ns(x, 2)", TABLE, subset=subset), lk.fit("y ~ ns(x, 2)", TABLE[inside])
    close(fit.coef, alone.coef)
    close(fit.se, alone.se)
    assert fit.nobs == inside.sum()
    assert fit.evaluate(TABLE).auc == alone.evaluate(TABLE[inside]).auc
    assert len(fit.predict_proba(TABLE)) == len(TABLE)


def test_levels_and_classes_outside_it_play_no_part():
    fit = lk.fit("k ~ g", ROWS, subset="g != 'a' & k != 1")
    assert (fit.family, list(fit.coef.index)) == ("binary", ["Intercept", "g[T.c]"])


def test_a_loaded_fit_finds_its_rows_in_the_whole_table(tmp_path):
    fit = lk.fit("y ~ x", ROWS, subset="age >= 70")
    fit.save(tmp_path / "model.json")
    close(lk.load(tmp_path / "model.json").lr_tests(data=ROWS), fit.lr_tests())


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("age > 200", "No row is in"),
        ("g != 'B '", "no row has"),
        ("agee > 3", "agee.*age"),
        ("age", "true or false"),
        ("age + 1", "must be a condition"),
        ("__import__('os')", "subset"),
        (ROWS.age > 3, "must be text"),
    ],
)
def test_a_wrong_subset_is_refused(subset, message):
    with pytest.raises(ValueError, match=message):
        lk.fit("y ~ x", ROWS, subset=subset)


def test_conditions_bind_as_in_r_in_terms_too():
    spellings = ["(age > 60) & ~(g == 'b')", "age > 60 & !g == 'b'", "age > 60 and not g == 'b'"]
    first, *others = (lk.fit(f"y ~ I({text})", ROWS).coef for text in spellings)
    close(first, lk.fit("y ~ z", ROWS.assign(z=(ROWS.age > 60) & (ROWS.g != "b"))).coef)
    assert all(first.equals(other) for other in others)


@pytest.mark.parametrize("subset", ["bmi <= 30.1", "bmi < 30 | bmi == 30.1", "30.1 >= bmi"])
def test_a_constant_meets_a_float32_column_as_it_was_typed(subset):
    rows = ROWS.assign(bmi=ROWS.g.map({"a": 24.9, "b": 30.1, "c": 35}).astype("float32"))
    assert lk.fit("y ~ x", rows, subset=subset).nobs == (ROWS.g != "c").sum()


def test_a_long_number_is_not_compared_roughly():
    with pytest.raises(ValueError, match="16 digits"):
        lk.fit("y ~ x", ROWS.assign(id=2**60 + ROWS.p), subset=f"id == {2**60 + 1}")


def test_data_without_the_subsets_column_are_warned_of():
    with pytest.warns(lk.DataWarning, match="every row counts"):
        lk.fit("y ~ x", ROWS, subset="age > 50").evaluate(ROWS[["y", "x"]])
