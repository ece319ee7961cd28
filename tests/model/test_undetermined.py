"""Rows, effects and contrasts that the training rows cannot determine get no number."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk
from logitkit.partitions.progress import watch_passes

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")


@pytest.fixture
def rows():
    rng, size = np.random.default_rng(0), 900
    x, z = rng.normal(size=(2, size))
    score = x + rng.logistic(size=size)
    return pd.DataFrame(
        {
            **{
                "x": x,
                "z": z,
                "a": rng.choice(list("pqr"), size),
                "b": rng.choice(list("uvw"), size),
            },
            **{
                "y": 1 * (score > 0),
                "grade": np.digitize(score, [-1, 1]),
                "set": np.arange(size) // 6,
            },
        }
    )


def is_unscored(fit, data, **options):
    with pytest.warns(lk.DataWarning, match="cannot determine") as caught:
        unscored = fit.predict_proba(data, **options).isna().any(axis=1)
    assert f"No prediction for {unscored.sum()} row" in str(caught[0].message)
    return unscored


@pytest.mark.parametrize("cell", ["pu", "pv", "rw"])
@pytest.mark.parametrize(
    "right", ["a * b", "0 + a:b", "b / a + x", "C(a, contr.sum) * C(b, contr.poly)"]
)
def test_an_empty_cell_has_no_score_in_any_spelling(rows, right, cell):
    empty = rows.a + rows.b == cell
    assert is_unscored(lk.fit(f"y ~ {right}", rows[~empty]), rows).equals(empty)


@pytest.mark.parametrize("memory", [None, "60kB"])
@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"firth": True}), ("grade", {}), ("grade", {"order": [0, 1, 2]})],
)
def test_every_kind_of_fit_counts_them(rows, response, options, memory, tmp_path):
    rows, passes = rows[:400], []
    empty = rows.a + rows.b == "pu"
    with watch_passes(lambda number, _: passes.append(number)):
        fit = lk.fit(f"{response} ~ x + a * b", rows[~empty], memory=memory, **options)
    assert bool(passes) == bool(memory)
    fit.save(tmp_path / "m")
    fit = lk.load(tmp_path / "m")
    assert is_unscored(fit, rows, memory=memory).equals(empty)
    with pytest.warns(lk.DataWarning, match="cannot determine"):
        assert fit.evaluate(rows, memory=memory).n_skipped == empty.sum()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "derive",
    [
        lambda d: 1.8 * d.x + 32,
        lambda d: 1e-30 * (d.x - d.z / 3),
        lambda d: 0 * d.x + 0.1,
        lambda d: 0 * d.x,
        lambda d: (d.a == "q") * 7.3,
    ],
)
def test_a_collinearity_holds_through_rounding_and_breaks_by_a_little(rows, derive, dtype):
    rows["w"] = derive(rows)
    X = rows.loc[:400, list("xzaw")].astype(dict.fromkeys("xzw", dtype))
    fit = lk.LogisticRegression(C=np.inf).infer(X, rows.y[: len(X)])
    far = rows.assign(x=5 * rows.x).assign(w=derive)
    assert fit.aliased == ["w"]
    assert fit.predict_proba(pd.concat([rows, far])).notna().all(axis=None)
    is_broken = pd.Series(rows.index % 7 == 0)
    assert is_unscored(
        fit, rows.assign(w=rows.w + is_broken * 0.002 * (rows.w.abs().max() or 1))
    ).equals(is_broken)


@pytest.mark.parametrize("fill", [1e9, 1e11, 1e13, 1e15])
def test_far_origins_and_fill_values_hide_no_break(rows, fill):
    times = rows.assign(start=np.round(1.7e9 + 1e7 * rows.z), length=np.round(100 + 20 * rows.x))
    times.loc[0, ["length", "y"]] = fill, 1
    times["end"] = times.start + times.length
    fit = lk.fit("y ~ start + length + end", times)
    assert fit.aliased == ["end"]
    expected = lk.fit("y ~ start + length", times[1:]).coef
    np.testing.assert_allclose(fit.coef.drop("end"), expected, rtol=1e-6)
    assert fit.predict_proba(times).notna().all(axis=None)
    assert is_unscored(fit, times[1:].assign(end=times.end + 5)).all()


def test_a_sparse_matrix_is_checked_too(rows):
    X = np.column_stack([rows.x, rows.z, rows.x + rows.z])
    fit = lk.LogisticRegression(C=np.inf).infer(sparse.csr_array(X), rows.y)
    X[:3, 2] = 0
    assert np.flatnonzero(is_unscored(fit, sparse.csr_array(X))).tolist() == [0, 1, 2]


def test_a_term_that_was_constant_within_strata_must_stay_so(rows):
    fit = lk.fit("y ~ x + age", rows.assign(age=rows.set % 40), strata="set")
    new = rows.assign(age=1000 + rows.set)
    new.loc[7, "age"] += 1
    assert is_unscored(fit, new).equals(rows.set == 1)


def test_a_penalty_determines_every_row(rows):
    fit = lk.fit("y ~ a * b", rows[rows.a + rows.b != "pu"], C=1)
    assert fit.predict_proba(rows).notna().all(axis=None)


def test_effects_that_need_an_empty_cell_are_nan(rows):
    kept = rows[rows.a + rows.b != "rw"]
    with pytest.warns(lk.DataWarning, match="marginal effects of 'a', 'b'"):
        one, other = (lk.fit(f"y ~ x + {f}", kept).marginal_effects() for f in ("a * b", "a:b"))
    assert one.index[one.estimate.isna()].tolist() == ["a[T.r]", "b[T.w]"]
    assert_allclose(one, other, rtol=1e-6)


def test_collinear_numbers_have_no_effects_of_their_own(rows):
    with pytest.warns(lk.DataWarning, match="marginal effects of 'x', 'w'"):
        effects = lk.fit("y ~ x + z + w", rows.assign(w=2 * rows.x)).marginal_effects()
    plain = lk.fit("y ~ x + z", rows).marginal_effects()
    assert effects.loc[["x", "w"]].isna().all(axis=None)
    assert_allclose(effects.loc["z"], plain.loc["z"])
    assert_allclose(lk.fit("y ~ x + z + I(2 * x)", rows).marginal_effects(), plain, rtol=1e-6)


@pytest.mark.parametrize(("response", "options"), [("y", {}), ("grade", {"order": [0, 1, 2]})])
def test_only_estimable_contrasts_have_a_value(rows, response, options):
    fit = lk.fit(f"{response} ~ x + z + w", rows.assign(w=2 * rows.x + 5), **options)
    plain = lk.fit(f"{response} ~ x + z", rows, **options)
    assert_allclose(fit.contrast({"x": 1, "w": 2}), plain.contrast({"x": 1}), rtol=1e-6)
    origin, sign = ("0|1", -1) if options else ("Intercept", 1)
    assert_allclose(
        fit.contrast({origin: 1, "w": 5 * sign}), plain.contrast({origin: 1}), rtol=1e-6
    )
    for weights in ({"x": 1}, {"w": 1}, {origin: 1}):
        with pytest.warns(lk.DataWarning, match="cannot determine"):
            assert fit.contrast(weights).isna().all()


def test_bounds_that_leave_room_do_not_settle_a_collinearity():
    x, z = np.sin(np.arange(200.0)), np.cos(np.arange(200) * 0.7)
    rows = pd.DataFrame({"x": x, "z": z, "total": x + z, "y": np.sin(np.arange(200) ** 2) < x / 2})
    fit = lk.fit("y ~ x + z + total", rows, bounds=(-50, 50))
    with pytest.warns(lk.DataWarning, match="cannot determine 1 row"):
        found = fit.predict_proba(rows[:2].assign(total=rows.total[:2] + np.arange(2)))
    assert found[True].isna().tolist() == [False, True]
