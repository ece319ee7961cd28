"""Each query, run on the real engines, gives what `predict` gives."""

import itertools

import numpy as np
import pandas as pd
import pytest
from export_support import FORMULAS

import logitkit as lk
from logitkit.diagnoses import AliasingWarning, SeparationWarning
from logitkit.export.sql.cte import Steps
from logitkit.export.sql.dialects import find_dialect
from logitkit.export.sql.expressions import Arithmetic
from logitkit.formula.expressions import OPERATIONS, evaluate


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(engine, train, new, formula):
    assert engine.agrees(lk.fit(formula, train), new)[:10].all()


def test_gaps_and_unknown_levels_are_null(engine, train, new):
    scored = engine.agrees(lk.fit("y ~ x + log(z) + g + C(n)", train), new)
    assert np.flatnonzero(~scored).tolist() == [16, 17, *range(20, 29)]


def test_missing_indicators(engine, train, new):
    train = train.assign(x=train.x.mask(train.index % 9 == 0), g=train.g.mask(train.index % 7 == 0))
    train["n"] = train.n.mask(train.index % 11 == 0)
    fit = lk.fit("kind ~ x + g + C(n)", train, missing="indicator")
    assert engine.agrees(fit, new)[[20, 23, 26]].all()
    binned = "y ~ woe(x) + woe(g) + woe(n, special=3)"
    assert engine.agrees(lk.fit(binned, train), new).all()
    assert engine.agrees(lk.fit(f"{binned} + x", train, missing="indicator"), new)[20]
    assert engine.agrees(fit, new.astype({"n": float, "x": "Float64"}))[[20, 23, 26]].all()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + g", {"offset": "x"}),
        ("y ~ x + g", {"positive": 0}),
        ("kind ~ g", {"offset": ["x", "z", "n"]}),
        ("kind ~ x + g * h", {"C": 0.1}),
    ],
)
def test_options(engine, train, new, formula, options):
    assert engine.agrees(lk.fit(formula, train, **options), new)[:10].all()


@pytest.mark.parametrize("formula", ["n ~ x * h + bs(z, df=4)", "n ~ 1", "kind ~ x + g"])
def test_ordered_classes(engine, train, new, formula):
    order = ["low", "mid", "high"] if formula.startswith("kind") else [1, 2, 3, 4, 5]
    new.loc[:3, "x"] = [1e4, -1e4, 1e200, -1e200]
    fit = lk.fit(formula, train.assign(o=train.z / 9), order=order, offset="o")
    assert engine.agrees(fit, new.assign(o=0.25))[:10].all()


@pytest.mark.parametrize("positive", [0, 1])
def test_matched_sets(engine, train, new, positive):
    fit = lk.fit(
        "y ~ x + g + log(z)", train.assign(s=train.index // 5), strata="s", positive=positive
    )
    new.loc[:3, "x"] = [1e4, -1e4, 1e200, -1e200]
    sets = pd.Series(np.arange(len(new)) % 7).mask(new.index == 9).mask(new.index == 8, 99)
    labels = pd.Categorical(sets.map(dict(enumerate(["a", "A", "b", "c", "d", "e", "it's"]))))
    collated = {} if engine.name == "postgres" else {"s": "TEXT COLLATE NOCASE"}
    assert engine.agrees(fit, new.assign(s=sets))[:10].tolist() == [*[True] * 9, False]
    assert engine.agrees(fit, new.assign(s=labels), types=collated)[:8].all()


def test_aliased_and_separated_fits(engine, train, new):
    with pytest.warns(AliasingWarning):
        fit = lk.fit("y ~ x + I(2 * x) + g + I(g == 'b')", train)
    engine.agrees(fit, new)
    train.loc[train.g == "a", ["y", "kind"]] = [1, "high"]
    for response, firth in itertools.product(["y", "kind"], ["auto", False]):
        with pytest.warns(SeparationWarning):
            fit = lk.fit(f"{response} ~ x + g", train, firth=firth)
        engine.agrees(fit, new)


def test_a_far_origin_and_odd_scales_lose_no_digits(engine, train):
    rows = train.assign(x=train.x + 1.7e12, z=train.z * 1e-25, n=train.n * 1e30)
    assert engine.agrees(lk.fit("y ~ x + z + n", rows), rows.head(20)).all()


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "kind ~ x * z + g:x", "y ~ bs(x, df=4) + poly(z, 3) + exp(x)"]
)
def test_extreme_scores(engine, train, formula):
    sizes = [0, 5e-324, 1e-200, 600, 745, 1e4, 1e90, 1e200]
    pairs = [*itertools.product([*sizes, *np.negative(sizes[1:])], repeat=2), (1e301, 1)]
    rows = pd.DataFrame(pairs[:: 1 + 3 * (engine.name == "duckdb")], columns=["x", "z"])
    assert engine.agrees(lk.fit(formula, train), rows.assign(g="b")).sum() > len(rows) / 2


def test_a_score_that_overflows_is_a_certainty(engine, train):
    fit = lk.fit("y ~ x", train.assign(x=train.x / 100))
    assert engine.agrees(fit, pd.DataFrame({"x": [1.7e308, -1.7e308]})).all()


def test_a_thousand_terms(engine):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(rng.normal(size=(300, 45))).add_prefix("x")
    rows = rows.assign(g=np.arange(300).astype(str), y=rng.integers(0, 2, 300))
    # Over a thousand terms, which is the depth of expression that SQLite and DuckDB allow.
    fit = lk.fit(f"y ~ C(g) + ({' + '.join(rows.columns[:45])})**2", rows, C=0.01)
    assert engine.agrees(fit, rows.head(3)).all()


def test_deep_expressions_and_high_degrees(engine, train, new):
    nested = "abs(1 - " * 20 + "x" + ")" * 20
    assert engine.agrees(lk.fit(f"y ~ {nested} + poly(z, 12)", train), new)[:10].all()


def test_every_operation_is_numpys(engine):
    sizes = [0.1, 0.5, 1, 2, 3, 8, 1000, 1e-12, 1e-310, 1e200, 1.5e308, np.inf]
    values = [0.0, np.nan, *sizes, *np.negative(sizes)]
    rows = pd.DataFrame(itertools.product(values, values), columns=["a", "b"])
    engine.load(rows.assign(place=rows.index))
    steps = Steps(find_dialect(engine.name))
    sql, leaves = Arithmetic(steps), [("column", name) for name in "aba"]
    inputs = [steps.read(steps.dialect.without_nan(name)) for _, name in leaves]
    outputs = {name: sql.operations[name](*inputs[:n]) for name, (n, _) in OPERATIONS.items()}
    place = steps.read("place")
    chain, last = steps.chain([place, *outputs.values()], "rows")
    found = engine.query(
        f"{chain} SELECT {', '.join(outputs.values())} FROM {last} ORDER BY {place}"
    )
    for (name, (count, _)), column in zip(OPERATIONS.items(), found.to_numpy(float).T, strict=True):
        expected = evaluate((name, *leaves[:count]), lambda leaf: rows[leaf[1]])
        np.testing.assert_allclose(column, expected, rtol=1e-13, atol=1e-320, err_msg=name)


def test_an_unknown_kind_of_model_is_refused(train, monkeypatch):
    fit = lk.fit("y ~ x", train)
    monkeypatch.setattr(type(fit.model.result.family), "kind", "future")
    with pytest.raises(ValueError, match="cannot be written in SQL"):
        fit.to_sql("rows", "sqlite")


@pytest.mark.filterwarnings("ignore::logitkit.DataWarning")
def test_points_and_reasons(engine, train, new):
    fit = lk.fit("y ~ woe(x) + woe(z) + woe(g) + bins(n, 2)", train)
    engine.load(new.assign(place=new.index))
    query = fit.to_sql("rows", engine.name, points=True, reasons=5)
    found, expected = engine.query(query).sort_values("place"), fit.points(new, 5).astype(object)
    assert (
        found[expected.columns].to_numpy().tolist()
        == expected.where(expected.notna(), None).to_numpy().tolist()
    )
