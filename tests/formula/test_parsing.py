"""What a formula may say, and how the rest is refused."""

import contextlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from encoding_support import reloaded
from hypothesis import given, settings
from hypothesis import strategies as st

from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import formula_from_columns, parse_formula

COLUMNS = ["y", "age", "x", "g", "w", "a b"]
WIDE = ["y", *(f"v{i}" for i in range(3000))]


def terms(text, columns=COLUMNS, reserved=()):
    return [":".join(p.name for p in t) for t in parse_formula(text, columns, reserved).terms]


def test_response_variables_and_intercept():
    formula = parse_formula("`a b` ~ log(age) : g + x - 1", COLUMNS)
    assert (formula.response, formula.intercept) == ("a b", False)
    assert formula.variables == ("x", "age", "g")


def test_dot_leaves_out_roles_and_removed_columns():
    assert parse_formula("y ~ . - g", COLUMNS, ["w"]).variables == ("age", "x", "a b")
    assert terms("y ~ w", reserved=["w"]) == ["w"]


def test_one_in_parentheses_and_line_breaks():
    assert terms("y ~ (1 + g):x +\n log(age\n)") == ["x", "log(age)", "g:x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must start with the response"),
        ("age + x", "must start with the response"),
        ("log(y) ~ x", "must start with the response"),
        ("Y ~ x", "no column 'Y'. Did you mean 'y'"),
        ("y ~", "a term is needed"),
        ("y ~ x +", "a term is needed"),
        ("y ~ a b", "no column 'a'"),
        ("y ~ x age", "unexpected 'age' at character 7"),
        ("y ~ x ~ g", "unexpected '~'"),
        ("y ~ x ; g", "unexpected ';'"),
        ("y ~ (x + g", "closing parenthesis"),
        ("y ~ log(x", "never closed"),
        ("y ~ `a b", "backticks"),
        ("y ~ 2 * x", "unexpected number"),
        ("y ~ (x - 1)", "outside any parentheses"),
        ("y ~ agee", "no column 'agee'. Did you mean 'age'"),
        ("y ~ . - agee", "no column 'agee'"),
        ("y ~ log(Age)", "no column 'Age'. Did you mean 'age'"),
        ("y ~ sqr(x)", "unknown function 'sqr'. Did you mean 'sqrt'"),
        ("y ~ x + log(y)", "response 'y' cannot also be a predictor"),
        ("y ~ age^2", r"write I\(x \*\* 2\)"),
        ("y ~ I(age^2)", r"with \*\*"),
        ("y ~ I(1 < x < 2)", "join comparisons"),
        ("y ~ log(x, 2)", "takes the arguments"),
        ("y ~ log(poly(x, 2))", "cannot stand inside"),
        ("y ~ C(g, contr.nothing)", "contrasts must be one of"),
        ("y ~ I(x * 1e999)", "too large"),
        (None, "must be text"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(text, COLUMNS)


@pytest.mark.parametrize(
    "call",
    [
        "open({path}, 'w')",
        "I(x + open({path}, 'w'))",
        "np.save({path}, x)",
        "{{x.to_csv({path})}}",
        "{{(x).to_csv({path})}}",
        "{{(lambda: open({path}, 'w'))()}}",
        "{{[open({path}, 'w') for _ in x]}}",
        "C(g, levels=open({path}, 'w'))",
        "C(g, contr.treatment(open({path}, 'w')))",
        "bs(x, df=__import__('pathlib').Path({path}).touch())",
        "log(x, **open({path}, 'w'))",
    ],
)
def test_a_formula_runs_no_code(call, tmp_path):
    with pytest.raises(ValueError, match="In the formula's"):
        parse_formula("y ~ " + call.format(path=repr(str(tmp_path / "made"))), COLUMNS)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "right",
    [
        ".**2",
        f"({'+'.join(WIDE[1:21])})**20",
        "*".join(WIDE[1:40]),
        "+".join(["."] * 1000),
        "(" * 5000 + "v1" + ")" * 5000,
        "I(" + "-" * 500 + "v1)",
        "I(" + "v1+" * 5000 + "1)",
        "v1" + " " * 600_000,
    ],
    ids=range(8),
)
def test_size_limits(right):
    with pytest.raises(ValueError, match="the limit is"):
        parse_formula(f"y ~ {right}", WIDE)


def test_huge_powers_end():
    assert terms("y ~ (x + g)**999999999") == ["x", "g", "x:g"]
    frame = pd.DataFrame({"y": [0, 1], "x": [1, 2]})
    with pytest.raises(ValueError, match="inf"):
        Encoder.learn(parse_formula("y ~ I(x + 9**9**9**9)", frame.columns), frame)


def test_duplicate_columns_matter_only_when_used():
    with pytest.raises(ValueError, match="duplicate columns named 'x'"):
        parse_formula("y ~ .", ["y", "x", "x"])
    with pytest.raises(ValueError, match="duplicate columns named '1'"):
        formula_from_columns("y", [1, "1"])
    assert terms("y ~ g", ["y", "g", "x", "x"]) == ["g"]


@pytest.mark.parametrize("name", ["年" * 200, "आयु", "µ", "Sepal.Length", "class", "C", "np", "log"])
def test_bare_names_inside_and_outside_calls(name):
    frame = pd.DataFrame({"y": [0, 1], name: [1.0, 4.0]})
    encoder = Encoder.learn(parse_formula(f"y ~ {name} + np.sqrt({name})", frame.columns), frame)
    assert encoder.names == (name, f"np.sqrt({name})")
    assert encoder.encode(frame).features.toarray().tolist() == [[1, 1], [4, 2]]


def test_any_column_name():
    odd = ["a`b", "it's", '"', "", " ", "for", "C", "I", "np", "1", ".", "a:b", "~", "\n", "log(x)"]
    values = np.random.default_rng(0).normal(size=(2, len(odd) + 3))
    frame = pd.DataFrame(values, columns=[*odd, 7, "Intercept", "g[T.b]"]).assign(g=["a", "b"])
    dot = parse_formula("y ~ .", ["y", *frame.columns])
    for formula in (formula_from_columns("y", list(frame.columns)), dot):
        encoder = reloaded(Encoder.learn(formula, frame))
        assert encoder.names == (*odd, "7", "`Intercept`", "`g[T.b]`", "g[T.b]")
        np.testing.assert_array_equal(encoder.encode(frame).features.dense, values)


def test_thousands_of_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3, len(WIDE))), columns=WIDE)
    formula = formula_from_columns("y", WIDE[1:])
    assert parse_formula(formula.text, WIDE) == formula
    features = Encoder.learn(formula, frame).encode(frame).features
    np.testing.assert_array_equal(features.toarray(), frame[WIDE[1:]])


FRAGMENTS = r"""
x g . 0 1 2 1.5 + - * : / ** ( ) ) ) { } [ ] ` ' , = == > & ~ \ 'a' None True é
log( I( C( bs( cr( poly( scale( contr.treatment( contr.sum df= knots= levels=
"""
CALLS = st.builds(
    "{}({}, {}{})".format,
    st.sampled_from(["C", "bs", "cr", "poly", "scale"]),
    st.sampled_from(["x", "g", "x > 1", "x * 1e300", "x * 0"]),
    st.sampled_from(["", "df=", "knots=", "levels=", "degree=", "lower_bound=", "ddof=", "scale="]),
    st.sampled_from(["0", "-1", "3", "4", "2.5", "'a'", "None", "[]", "[2, 2]", "[[1]]", "1e300"]),
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from(FRAGMENTS.split()), max_size=7).map("".join)
    | CALLS
    | st.text(max_size=9)
)
def test_any_text_gives_finite_columns_or_a_value_error(right):
    frame = pd.DataFrame({"y": 0, "x": [1.0, 2, 3, 5], "g": list("abab")})
    encoder = None
    with contextlib.suppress(ValueError):
        encoder = Encoder.learn(parse_formula(f"y ~ {right}", frame.columns), frame)
    if encoder:
        matrix = reloaded(encoder).encode(frame).features.toarray()
        assert matrix.shape == (4, len(encoder.names))
        assert np.isfinite(matrix).all()


def test_imports_stay_light():
    heavy = "{'formulaic', 'sklearn', 'scipy.stats', 'scipy.interpolate'}"
    code = f"import sys, logitkit.formula.encoder; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
