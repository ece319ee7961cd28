"""Learning and scoring: levels, gaps, storage, and the traps of formulaic's own encoding."""

import copy
import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from encoding_support import from_json, reloaded, to_json
from scipy import sparse

from logitkit.design.features import Codes
from logitkit.formula.components import Unscorable
from logitkit.formula.encoder import Encoder
from logitkit.formula.frames import complete_cases
from logitkit.formula.parser import parse_formula

NAN = np.nan


def learn(right, data, **options):
    frame = pd.DataFrame(data)
    return Encoder.learn(parse_formula(f"y ~ {right}", ["y", *frame.columns]), frame, **options)


def encode(encoder, data):
    return encoder.encode(pd.DataFrame(data))


def matrix(encoder, data):
    return encode(encoder, data).features.toarray()


def test_unseen_levels_and_gaps_keep_their_place_and_are_counted():
    encoder = learn("g + log(x)", {"g": ["a", "b"], "x": [1, 2]})
    result = encode(
        encoder, {"g": ["b", "new", None, "a", "a", "a", "a"], "x": [1, 1, 1, NAN, np.inf, -1, 1]}
    )
    assert result.scorable.tolist() == [True, False, False, False, False, False, True]
    assert result.features.toarray().tolist() == [[1, 0], [0, 0]]
    assert result.unscorable == (
        Unscorable("g", "missing", 1),
        Unscorable("g", "unseen level", 1, "new"),
        Unscorable("x", "missing", 1),
        Unscorable("x", "not finite", 1, "inf"),
        Unscorable("log(x)", "not finite", 1, "NaN"),
    )
    assert str(result.unscorable[1]) == "'g' has an unseen level, such as 'new', in 1 row"


@pytest.mark.parametrize("right", ["C(x // 2)", "bs(x):g", "I(x > 1)", "x:z", "C(g, contr.sum)*x"])
def test_bad_rows_do_not_disturb_the_others(right):
    good = pd.DataFrame({"x": [1.0, 2, 3, 5], "z": 2.0, "g": list("abab")})
    bad = pd.DataFrame({"x": [NAN, np.inf], "z": 0.0, "g": ["c", None]})
    encoder = learn(right, good)
    result = encode(encoder, pd.concat([bad, good]))
    assert result.scorable.tolist() == [False] * 2 + [True] * 4
    assert {problem.column for problem in result.unscorable} <= {"x", "g"}
    np.testing.assert_array_equal(result.features.toarray(), matrix(encoder, good))


def test_unseen_level_of_a_computed_factor():
    result = encode(learn("C(x // 2)", {"x": [1, 2]}), {"x": [3, 9]})
    assert result.unscorable == (Unscorable("C(x // 2)", "unseen level", 1, 4),)


def test_one_gap_under_center_costs_one_row():
    data = {"x": [1, NAN, 3]}
    assert matrix(learn("center(x)", data), data).tolist() == [[-1], [1]]


@pytest.mark.parametrize("arrow", [False, True])
def test_nan_from_polars_is_missing(arrow):
    table = pl.DataFrame({"x": [1.0, NAN, None, 2.0], "g": ["a", "a", "b", None]})
    frame = table.to_pandas(use_pyarrow_extension_array=arrow)
    complete, counts = complete_cases(frame, ["x", "g"])
    assert (complete.tolist(), counts) == ([True, False, False, False], {"x": 2, "g": 1})
    for right in ("x + g", "C(x) + g"):
        result = encode(learn(right, frame), frame)
        assert result.scorable.tolist() == complete.tolist()
        assert result.unscorable[0] == Unscorable("x", "missing", 2)


@pytest.mark.parametrize(
    "spellings",
    [
        [[1, 2], [1.0, 2.0], ["1", "2"], pd.Categorical([1, 2]), pd.array([1, 2], "Int64")],
        [[False, True], ["false", "true"], ["FALSE", "TRUE"], [0, 1]],
        [[0.1, 0.2], np.float32([0.1, 0.2]), ["0.10", "0.20"], [Decimal("0.1"), Decimal("0.2")]],
        [[2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]],
    ],
)
def test_a_factor_matches_however_it_is_stored(spellings):
    for training in spellings:
        encoder = learn("C(g)", {"g": training})
        for scoring in spellings:
            assert matrix(encoder, {"g": scoring}).tolist() == [[0], [1]]


def test_a_categorical_that_arrives_as_numbers_stays_a_factor():
    encoder = learn("g", {"g": pd.Categorical([10, 20, 30])})
    assert matrix(encoder, {"g": [30, 10]}).tolist() == [[0, 1], [0, 0]]


def test_ambiguous_spellings_are_unseen():
    encoder = learn("g", {"g": ["01", "1", "2", "Aa", "aa"]})
    scorable = encode(encoder, {"g": [1, "02", "AA", "aa", 2]}).scorable
    assert scorable.tolist() == [False, False, False, True, True]


def test_letter_case_is_forgiven_with_a_note():
    encoder = learn("Home", {"Home": ["own", "rent"]})
    result = encode(encoder, {"HOME": ["RENT", "own"]})
    assert result.features.toarray().tolist() == [[1], [0]]
    assert "'HOME' was read as 'Home'" in result.notes[0]
    assert "'RENT' as 'rent'" in result.notes[1]
    assert encode(encoder, {"HOME": ["x"], "Home": ["own"]}).notes == ()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"ab": [1]}, "no column 'Ab'"),
        ({"AB": [1], "ab": [1]}, "no column 'Ab'"),
        ({"ab": ["1", "n/a"], "Ab": 1}, "'ab' must hold numbers, but holds 'n/a'"),
        ({"ab": ["true"], "Ab": 1}, "'ab' must hold numbers"),
        ({"ab": pd.to_datetime(["2020-01-01"]), "Ab": 1}, "'ab' must hold numbers"),
        (pd.DataFrame([[1, 2, 3]], columns=["ab", "Ab", "ab"]), "duplicate columns named 'ab'"),
    ],
)
def test_scoring_errors(data, message):
    with pytest.raises(ValueError, match=message):
        encode(learn("ab + Ab", {"ab": [1, 2], "Ab": [3, 5]}), data)


def test_similar_names_share_no_state():
    data = {"a b": [0, 2], "a-b": [10, 30]}
    encoder = learn("center(`a b`) + center(`a-b`)", data)
    assert matrix(encoder, data).tolist() == [[-1, -10], [1, 10]]


def test_exp10_and_integer_powers():
    encoder = learn("exp10(x) + I(x ** 70) + I(x ** -1)", {"x": np.int8([2, 3])})
    np.testing.assert_allclose(matrix(encoder, {"x": np.int8([2])}), [[100, 2.0**70, 0.5]])


def test_splines_continue_their_end_pieces():
    encoder = learn("bs(x, df=5)", {"x": np.linspace(0, 3, 31)})
    for inside, outside in [(np.linspace(0, 0.9, 4), -2.0), (np.linspace(2.1, 3, 4), 7.0)]:
        cubics = np.polyfit(inside, matrix(encoder, {"x": inside}), 3)
        expected = np.vander([outside], 4) @ cubics
        np.testing.assert_allclose(matrix(encoder, {"x": [outside]}), expected, atol=1e-9)
    line = matrix(learn("cr(x, df=4)", {"x": np.linspace(0, 3, 31)}), {"x": [3, 4, 5]})
    np.testing.assert_allclose(line[2] - line[1], line[1] - line[0], atol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_knots_tied_with_a_boundary_still_span_cubics(sign):
    x = sign * np.r_[np.zeros(12), 1:12]
    basis = np.c_[np.ones(len(x)), matrix(learn("bs(x, df=5)", {"x": x}), {"x": x})]
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, x**3)[0], x**3, atol=1e-9)


def test_weights_equal_repeated_rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=40), "z": rng.normal(size=40), "g": list("ab") * 20})
    weights = rng.integers(4, size=40)
    frame.loc[weights == 0, ["x", "g"]] = np.inf, "junk"
    frame.loc[::7, "z"] = NAN
    repeated = frame.loc[frame.index.repeat(weights)]
    right = "g + scale(x) + poly(x, 3) + bs(z, df=7) + cr(x, df=4, constraints='center')"
    weighted = learn(right, frame, weights=weights, missing="indicator")
    plain = learn(right, repeated, missing="indicator")
    assert weighted.names == plain.names
    np.testing.assert_allclose(matrix(weighted, repeated), matrix(plain, repeated), atol=1e-12)


def test_missing_indicators():
    data = {"x": [1, NAN, 5], "g": ["b", "a", None], "z": [1, 2, 3]}
    encoder = reloaded(learn("x + g + z", data, missing="indicator"))
    assert encoder.names == ("x", "g[T.b]", "g[T.(missing)]", "z", "x[missing]")
    assert matrix(encoder, data).tolist() == [[1, 1, 0, 1, 0], [3, 0, 0, 2, 1], [5, 0, 1, 3, 0]]
    result = encode(encoder, {"x": [None, 1, 1], "g": [None, "c", "a"], "z": [1, 1, None]})
    assert result.scorable.tolist() == [True, False, False]


def test_metadata():
    data = {
        "g": pd.Categorical(list("zazm"), categories=["z", "unused", "m", "a"]),
        "k": [10, 9, 10, 9],
        "d": [0, 1, 1, 0],
        "x": [0, 1, 2, 3],
        "same": "s",
    }
    encoder = learn("g + C(k, contr.treatment(10)) + d * x + same", data)
    g, k, d, x, _ = encoder.variables.values()
    assert (g.kind, g.levels, g.reference) == ("factor", ("z", "m", "a"), "z")
    assert (k.kind, k.levels, k.reference) == ("factor", (9, 10), 10)
    assert (d.kind, d.binary, x.binary) == ("number", True, False)
    assert encoder.reference_levels == {"g": "z", "C(k, contr.treatment(10))": 10, "same": "s"}
    assert [list(term.columns) for term in encoder.terms] == [[0, 1], [2], [3], [4], [], [5]]
    assert encoder.terms[-1].factors == {"d", "x"}
    assert learn("g", data, all_levels=True).reference_levels == {}


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (pd.array([False, True, None], "boolean"), "v"),
        ([False, True, None], "v"),
        ([Decimal(0), Decimal(1), None], "v"),
        (pd.array([0, 1, None], "Int8"), "v"),
        (pd.array([0, 1, None], "Float32"), "v"),
        (pd.arrays.SparseArray([0, 1, NAN]), "v"),
        (pd.array(["a", "b", None], "string"), "v[T.b]"),
        (pd.arrays.ArrowExtensionArray(pa.array([False, True, None])), "v"),
        (pd.arrays.ArrowExtensionArray(pa.array([Decimal(0), Decimal(1), None])), "v"),
        (pd.arrays.ArrowExtensionArray(pa.array(["a", "b", None]).dictionary_encode()), "v[T.b]"),
        (pd.cut([1, 2, 9], [0, 1, 2]), "v[T.(1, 2]]"),
    ],
)
def test_column_types(column, name):
    encoder = learn("v", {"v": column})
    assert encoder.names == (name,)
    assert matrix(encoder, {"v": column}).tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("right", "column", "message"),
    [
        ("v", pd.to_datetime(["2020-01-01", "2021-01-01"]), "'v' holds dates"),
        ("v", [datetime.date(2020, 1, 1)], "'v' holds dates"),
        ("v", [1, "a"], "'v' must hold only numbers or only text, but holds int, str"),
        ("v", [[1], [2]], "'v' must hold only"),
        ("v", [1j], "'v' must hold only"),
        ("v", [1, np.inf], r"'v' holds an infinite value \(inf\)"),
        ("C(v)", [1, np.inf], r"'v' holds an infinite value \(inf\)"),
        ("v", [NAN, NAN], "no complete rows.*'v'"),
        ("log(v)", [0, 1], r"'log\(v\)' is not finite \(inf\)"),
        ("bs(sqrt(v))", [-1, 1], r"'bs\(sqrt\(v\)\)' is not finite \(NaN\)"),
        ("I(log(v) > 0)", [-1, 1], "NaN"),
        ("v:abs(v)", [1e200, 1], r"'v:abs\(v\)' is not finite \(inf\)"),
        ("scale(v)", [0.1] * 3, "constant.*NaN"),
        ("poly(v, 2)", [1, 2, 2], "number of distinct values"),
        ("poly(v)", [1e300, 2e300], "powers are inf"),
        ("bs(v, df=100000)", [1, 2], "df must be a whole number"),
        ("log(v)", ["a", "b"], "'v' holds text"),
        ("I(v == 'c')", ["a", "b"], "'c' is not among the levels"),
        ("C(v, contr.treatment('A'))", ["a", "b"], r"'A' is not among the levels \('a', 'b'\)"),
        ("C(v, levels=['a'])", ["a", "b"], "'b' is not among the levels"),
        ("C(v)", range(100_001), "Too many levels in column 'v'"),
        ("C(v):C(-v)", range(1000), "Too many coded columns"),
        ("C(v, contr.sum)", range(1000), "Too many levels for contr.sum"),
    ],
)
def test_learning_errors(right, column, message):
    with pytest.raises(ValueError, match=message):
        learn(right, {"v": column})


def test_storage():
    rng = np.random.default_rng(0)
    data = {
        "x": rng.normal(size=999).astype(np.float32),
        "a": rng.choice(list("abc"), 999),
        "k": rng.integers(50, size=999),
    }
    few = encode(learn("x * a + a * C(k)", data), data).features
    assert (few.dense.dtype, few.dense.shape[1]) == (np.float32, 3)
    assert isinstance(few.indexed, Codes)
    assert (np.diff(few.indexed.codes) > 0).all()
    many = encode(learn("a + poly(x, 2) * C(k)", data), data).features
    assert (many.dense.dtype, many.dense.shape[1]) == (np.float64, 2)
    assert isinstance(many.indexed, sparse.csr_array)
    assert many.indexed.has_canonical_format


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_numbers_are_copied_once(dtype):
    frame = pd.DataFrame(np.ones((20_000, 50), dtype))
    tracemalloc.start()
    dense = learn(".", frame).encode(frame).features.dense
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * dense.nbytes


def places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def test_an_edited_model_is_refused_or_still_works():
    frame = pd.DataFrame({"x": [1, 2, 4, NAN, 9], "g": ["a", "b", "c", "a", None]})
    right = "C(g, contr.sum) * x + poly(x, 2) + bs(x) + cr(x, df=2) + C(x > 2) + I(g == 'a')"
    saved = to_json(learn(right, frame, missing="indicator"))
    junk = [None, True, -1, 0, 10**400, NAN, 1e308, "x", "eval", [], [[]], {}, ["column", "g"]]
    rng = np.random.default_rng(0)
    refused = 0
    for position in range(len(list(places(saved)))):
        for choice in rng.choice(len(junk) + 1, size=4, replace=False):
            edited = copy.deepcopy(saved)
            parent, key = list(places(edited))[position]
            if choice == len(junk):
                del parent[key]
            else:
                parent[key] = junk[choice]
            try:
                encoder = from_json(edited)
            except ValueError:
                refused += 1
                continue
            coded = matrix(encoder, frame)
            assert coded.shape[1] == len(encoder.names)
            assert np.isfinite(coded).all()
    assert refused > 500
