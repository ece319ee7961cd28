"""The exported module, and the quick way to score one row, give what `predict` gives."""

import ast
import itertools
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from export_support import FORMULAS
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.export.python import module, runtime
from logitkit.formula.expressions import OPERATIONS, evaluate


def load(fit):
    exec(fit.to_python(), names := {})
    return names["predict_proba"]


def agree(fit, rows):
    """Check both against `predict_proba` of the table, and return which rows were scored."""
    exported, records = load(fit), rows.to_dict("records")
    with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
        expected = fit.predict_proba(rows)
        alone = pd.concat(map(fit.predict_proba, records))
    found = [exported(row) for row in records]
    assert [own is None for own in found] == expected.isna().all(axis=1).tolist()
    assert all([*own] == fit.classes for own in found if own)
    for own in (pd.DataFrame([own or {} for own in found], columns=fit.classes), alone):
        assert_allclose(own.astype(float), expected, rtol=1e-9, atol=1e-13)
    return np.array([own is not None for own in found])


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(train, new, formula):
    assert agree(lk.fit(formula, train), new)[:10].all()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + g", {"offset": "x", "positive": 0}),
        ("kind ~ g", {"offset": ["x", "z", "n"], "reference": "mid"}),
        ("kind ~ x + g * h + C(floor(z))", {"C": 0.1}),
        ("n ~ x * h + bs(z, df=4)", {"order": [1, 2, 3, 4, 5], "offset": "z"}),
        ("kind ~ x + g + C(n)", {"missing": "indicator"}),
        ("y ~ woe(x) + woe(g) + woe(n, special=3) + I(x > 0)", {"missing": "indicator"}),
    ],
)
def test_options(train, new, formula, options):
    if "missing" in options:
        train = train.mask(np.arange(train.size).reshape(train.shape) % 19 == 0).assign(
            y=train.y, kind=train.kind
        )
    assert agree(lk.fit(formula, train, **options), new)[:10].all()


def test_a_row_that_breaks_a_collinearity_has_no_score(train, new):
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ x + twice", train.assign(twice=2 * train.x))
    assert agree(fit, new[:4].assign(twice=new.x * [2, 2, 3, 2, *[0] * 26])).tolist() == [
        1,
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("formula", ["kind ~ x * z + g:x", "y ~ bs(x, df=4) + poly(z, 3) + exp(x)"])
def test_extreme_values_and_far_origins(train, formula):
    rows = pd.DataFrame(
        itertools.product([0, 5e-324, -745, 1e4, 1e90, -1e200], repeat=2), columns=["x", "z"]
    )
    assert agree(lk.fit(formula, train), rows.assign(g="b")).sum() > len(rows) / 3
    far = train.assign(x=train.x + 1.7e12)
    assert agree(lk.fit("y ~ x + z", far), far.head(5)).all()


def test_every_operation_is_numpys():
    sizes = [0.1, 0.5, 1, 2, 3, 8, 1000, 1e-310, 1e200, 1.5e308, np.inf]
    values = [0.0, np.nan, *map(float, sizes), *(-float(own) for own in sizes)]
    pairs, leaves = [*itertools.product(values, values)], [("column", k) for k in (0, 1, 0)]
    for name, (count, _) in OPERATIONS.items():
        function = eval(f"lambda a, b: {module._TEMPLATES[name].format(*'aba')}", vars(runtime))
        expected = evaluate((name, *leaves[:count]), lambda leaf: np.array(pairs)[:, leaf[1]])
        assert_allclose(
            [*itertools.starmap(function, pairs)], expected, 1e-13, 1e-320, err_msg=name
        )


def test_names_and_levels_stay_text(train, tmp_path):
    levels = ["'); import os #", '"""\\', "é\n\N{SNOWMAN}", "{0}"]
    names = {"x": "math", "z": "class", "g": "a'] + \"b", "h": "_number", "n": "log odds"}
    rows = train.replace(dict(zip("abcd", levels, strict=True))).rename(columns=names)
    rows = rows.assign(y=rows.y.map(dict(enumerate(levels[:2]))), MATH=train.z**2)
    fit = lk.fit("y ~ . - kind", rows)
    assert agree(fit, rows.head(20)).all()
    source = fit.to_python()
    imports = {
        own.names[0].name for own in ast.walk(ast.parse(source)) if isinstance(own, ast.Import)
    }
    assert source.isascii()
    assert imports <= sys.stdlib_module_names - {"os"}
    script = (
        f"{source}\nprint([*predict_proba({rows.head(1).to_dict('records')[0]!a}).values()][1])"
    )
    (tmp_path / "score.py").write_text(script)
    printed = subprocess.check_output([sys.executable, "-IS", tmp_path / "score.py"])
    assert float(printed) == pytest.approx(fit.predict_proba(rows).iloc[0, 1], rel=1e-12)


def test_cells_of_other_types_find_their_levels(train):
    rows = train.assign(
        code=train.n.astype(str), day=pd.Timestamp("2020-01-01") + pd.to_timedelta(train.n, "D")
    )
    fit = lk.fit("y ~ g + flag + C(n) + I(x * (code == '2'))", rows)
    typed = rows.head(8).assign(
        g=rows.g.str.upper(), flag=rows.flag.astype(str), n=rows.code, code=rows.n * 1.0
    )
    assert agree(fit, typed.assign(x=typed.x.astype(str))).all()
    assert agree(
        lk.fit("y ~ C(day)", rows), rows.head(8).assign(day=rows.day.dt.strftime("%F"))
    ).all()
    with pytest.raises(ValueError, match="'x' must hold numbers, but holds 'tall'"):
        load(fit)(rows.iloc[0].to_dict() | {"x": "tall"})


@pytest.mark.filterwarnings("ignore:Read .* as numbers")
def test_cells_are_read_as_those_of_the_training_file(train, tmp_path):
    def comma(values, pattern):
        return [pattern.format(own).translate(str.maketrans(",.", ".,")) for own in values]

    rows = train.assign(x=comma(train.x * 1e4, "{:,.2f} €"), z=comma(train.z, "{:.1f}%"))
    rows = rows.assign(n=train.n.replace(5, -99), g=train.g.replace("d", "?"))
    rows.to_csv(path := tmp_path / "rows.csv", sep=";", index=False)
    fit = lk.fit("y ~ x + z + n + g", lk.read(path, na=["?", -99]), missing="indicator")
    exported = load(fit)
    found = [exported(own)[1] for own in rows.astype(str).to_dict("records")]
    assert_allclose(found, fit.predict_proba(path)[1], rtol=1e-9)
    plain = rows.head(9).assign(x=train.x, z=train.z / 100)
    assert agree(fit, plain).all()
    for score in (exported, fit.predict_proba):
        with pytest.raises(ValueError, match="'z'"):
            score(plain.iloc[0].to_dict() | {"z": 5})


def test_one_row_keeps_its_label_and_its_warnings(train):
    fit = lk.fit("y ~ x + g", train)
    pd.testing.assert_frame_equal(
        fit.predict_proba(train.loc[7]), fit.predict_proba(train.loc[[7]])
    )
    assert fit.predict({"x": 9, "g": "b"}).tolist() == [1]
    with pytest.warns(lk.DataWarning, match="unseen level"):
        assert fit.predict_proba({"x": 1.0, "g": "new"}).isna().all(axis=None)
    with pytest.raises(ValueError, match="no column 'g'"):
        fit.predict_proba({"x": 1.0})


def test_a_model_of_sets_or_groups_is_refused(train):
    rows = train.assign(s=train.index // 5)
    mixed = lk.fit("y ~ x + (1 | s)", rows)
    assert_allclose(mixed.predict_proba(rows.loc[3]), mixed.predict_proba(rows.loc[[3]]))
    for fit in (mixed, lk.fit("y ~ x", rows, strata="s")):
        with pytest.raises(ValueError, match="cannot be written as Python"):
            fit.to_python()
