"""The first look at the data gives one answer, and one error, however the rows are cut."""

import json

import numpy as np
import pandas as pd
import pytest
from encoding_support import to_json
from parts_support import in_parts, uneven_runs

import logitkit as lk
from logitkit.design.features import Codes
from logitkit.families.roles import Roles
from logitkit.formula.assembly import row_bytes
from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import parse_formula
from logitkit.model.model import Dropped
from logitkit.model.prepare import find_family, prepare, usable_rows
from logitkit.model.response import ResponseOptions
from logitkit.partitions import InMemory
from logitkit.partitions.progress import watch_passes

ROWS = 9_000
NAN = np.nan


@pytest.fixture(scope="module")
def data():
    """Sorted by the outcome and by `t`; the first row is incomplete and the last is unique."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "y": np.where(np.arange(ROWS) < 0.7 * ROWS, "yes", "no"),
            "x": random.normal(size=ROWS),
            "z": random.lognormal(size=ROWS),
            "t": 1.7e9 + np.sort(random.exponential(size=ROWS)),
            "k": random.integers(30, size=ROWS),
            "d": np.r_[random.integers(2, size=ROWS - 1), 2],
            "flag": random.integers(2, size=ROWS).astype(np.float32),
            "g": [*random.choice(list("bcd"), ROWS - 1), "a"],
            "c": pd.Categorical([*random.choice(list("pq"), ROWS - 1), "r"], list("rsqp")),
            "w": np.r_[1, random.integers(4, size=ROWS - 2), 1],
        }
    )
    frame.loc[:200:7, "x"] = NAN
    frame.loc[5000:5100:9, "g"] = None
    return frame


def cut(frame):
    runs = [slice(0), *uneven_runs(len(frame)), slice(0)]
    return in_parts([frame.iloc[run] for run in runs], "10kB")


def prepare_terms(right, frames, columns, *, missing="drop", order=None, **roles):
    formula = parse_formula(f"y ~ {right}", columns)
    options = {"response": ResponseOptions(order=order), "missing": missing, "all_levels": False}
    return prepare(formula, frames, Roles("y", **roles), **options)


def counted(right, frame, **options):
    passes = set()
    with watch_passes(lambda number, _: passes.add(number)):
        return prepare_terms(right, cut(frame), frame.columns, **options), len(passes)


def split(encoder):
    """The schema without its floats, and those."""
    floats = []
    return json.loads(json.dumps(to_json(encoder)), parse_float=floats.append), np.float64(floats)


@pytest.mark.parametrize(("missing", "weights"), [("drop", None), ("indicator", "w")])
@pytest.mark.parametrize(
    ("right", "passes"),
    [
        ("x * g + c + d + flag + C(k) + log(z):x + I(g == 'a')", 1),
        ("scale(t) + center(x) + poly(z, 6) + poly(t, 3) + C(k // 7) + bs(k, df=6)", 2),
        ("scale(center(x) * scale(z)) + poly(scale(z), 2) + bs(t, df=7) + bs(z, df=5)", 3),
        ("cr(k, df=4, constraints='center') + bs(x, df=5, lower_bound=-1)", 3),
        ("cr(z, df=4) + cr(t, df=5)", 5),
    ],
)
def test_partitions_give_the_schema_of_the_whole(data, right, passes, missing, weights):
    whole = prepare_terms(right, InMemory([data]), data.columns, missing=missing, weights=weights)
    parted, taken = counted(right, data, missing=missing, weights=weights)
    assert taken == passes
    assert (parted.dropped, parted.family, parted.rows) == (whole.dropped, whole.family, whole.rows)
    pd.testing.assert_frame_equal(pd.concat(parted.frames.each(lambda f: f)), whole.frames.whole())
    (shape, floats), (expected_shape, expected) = split(parted.encoder), split(whole.encoder)
    assert shape == expected_shape
    np.testing.assert_allclose(floats, expected, rtol=1e-12, atol=1e-14)


def test_what_is_learned_is_that_of_repeated_rows(data):
    right = "scale(t) + bs(z, df=6) + cr(z, df=4) + poly(t, 4) + x + g + c + d + flag"
    found, _ = counted(right, data, weights="w", missing="indicator")
    rows = data.loc[data.index.repeat(data.w)]
    variables, (_, bs, cr, *_) = found.encoder.variables, found.encoder.schema.components
    assert (variables["g"].levels, variables["g"].missing_level) == (tuple("abcd"), True)
    assert variables["c"].levels == tuple("rqp")
    assert (variables["d"].binary, variables["flag"].binary) == (False, True)
    assert variables["x"].fill == pytest.approx(rows.x.mean(), rel=1e-12)
    np.testing.assert_allclose(bs.basis.knots, np.quantile(rows.z, np.arange(5) / 4), rtol=1e-15)
    distinct = np.unique(rows.z)
    np.testing.assert_allclose(cr.basis.knots, np.quantile(distinct, np.arange(4) / 3), rtol=1e-15)
    columns = found.encoder.encode(rows).features.toarray()
    assert columns[:, 0].std(ddof=1) == pytest.approx(1, rel=1e-12)
    # The stored centres are rounded as the timestamps are, to 2e-7.
    np.testing.assert_allclose(columns[:, 11:15].T @ columns[:, 11:15], np.eye(4), atol=1e-6)
    assert found.dropped == Dropped(0, {}, int((data.w == 0).sum()))


@pytest.mark.parametrize("degree", [1, 3, 12])
def test_polynomials_from_partitions_with_few_values_and_a_long_tail(degree):
    x = np.sort(np.r_[np.zeros(400), np.random.default_rng(0).lognormal(0, 1.5, 600).round()])
    frame = pd.DataFrame({"y": [0, 1] * 500, "x": x})
    parts = in_parts([frame[first : first + 20] for first in range(0, 1000, 20)])
    parted, whole = (
        prepare_terms(f"poly(x, {degree})", p, ["y", "x"]) for p in (parts, InMemory([frame]))
    )
    np.testing.assert_allclose(split(parted.encoder)[1], split(whole.encoder)[1], rtol=1e-10)


@pytest.mark.parametrize("pattern", [[0.1], [0.1, 0.3], [0.2, 0.4, 1.1], [1.1, 1.9]])
def test_fractional_weights_give_the_same_knots(data, pattern):
    frame = data.assign(w=np.resize(pattern, ROWS))
    whole = prepare_terms("bs(z, df=30)", InMemory([frame]), frame.columns, weights="w")
    assert counted("bs(z, df=30)", frame, weights="w")[0].encoder == whole.encoder


def last(value, others):
    return [*np.resize(others, 39).tolist(), value]


@pytest.mark.parametrize(
    ("right", "changes", "options", "message"),
    [
        ("x", {"w": 0}, {"weights": "w"}, "Every row has a weight of zero"),
        ("x", {"w": last(-3, [1, -1])}, {"weights": "w"}, r"negative weight \(-3\)"),
        ("x", {"w": last(np.inf, 1)}, {"weights": "w", "missing": "indicator"}, "'w' contains inf"),
        ("x", {"x": last(1, NAN), "y": last(NAN, 1)}, {}, "No row is complete.*x: 39, y: 1"),
        ("x", {"x": NAN}, {"missing": "indicator"}, "'x' is missing in every row"),
        ("x", {"x": np.inf, "y": 1}, {}, "only one class"),
        ("x", {"y": np.arange(40) / 3}, {}, "it has 40 different numbers"),
        ("x", {"y": last(2, [0, 1])}, {"order": [0, 1]}, "it lacks '2'"),
        ("x", {"x": last(np.inf, 1)}, {}, "'x' holds an infinite value"),
        ("x", {"x": pd.Series([1] * 38 + ["a", "b"], dtype=object)}, {}, "and 1 more"),
        ("x", {"x": pd.Timestamp("2020")}, {}, "'x' holds dates"),
        (
            "log(x)",
            {"x": last(0, [-1, 1])},
            {},
            r"term 'log\(x\)' is not finite \(NaN\) in 21 rows",
        ),
        ("log(x) + sqrt(-x)", {"x": last(-1, 1)}, {}, r"'log\(x\)' is not finite \(NaN\) in 1 row"),
        ("x:abs(x)", {"x": last(1e200, [1e200, 1])}, {}, r"\(inf\) in 21 rows"),
        ("bs(log(x), df=5)", {"x": 0}, {}, r"term 'bs.*' is not finite \(inf\) in 40 rows"),
        ("cr(log(x), df=5)", {"x": last(0, [0, 1])}, {}, r"not finite \(inf\) in 21 rows"),
        ("scale(log(x))", {"x": last(-1, 1)}, {}, "include inf or NaN"),
        ("scale(x)", {"x": 0.1}, {}, "a constant cannot be scaled"),
        ("poly(x, 2)", {"x": last(2, 1)}, {}, "number of distinct values"),
        ("bs(x, df=5, lower_bound=99)", {}, {}, "vary between its bounds"),
    ],
)
def test_errors_are_judged_on_the_whole(right, changes, options, message):
    frame = pd.DataFrame({"y": [0, 1] * 20, "x": np.arange(40.0), "w": 1}).assign(**changes)
    with pytest.raises(ValueError, match=message) as whole:
        lk.fit(f"y ~ {right}", frame, **options)
    with pytest.raises(ValueError, match=message) as parted:
        lk.fit(f"y ~ {right}", cut(frame), **options)
    assert str(parted.value) == str(whole.value)


def test_a_continuous_response_is_refused_without_counting_every_label():
    frame = pd.DataFrame({"y": np.arange(40_000) / 7})
    for parts in (InMemory([frame]), cut(frame)):
        with pytest.raises(ValueError, match="continuous: it has more than 10,000 different"):
            find_family(parts, Roles("y"), ResponseOptions())


def test_ordered_classes_leave_out_the_intercept(data):
    frame = data.assign(y=data.c.cat.remove_unused_categories().cat.as_ordered())
    found, passes = counted("g - 1", frame)
    assert (found.family.classes, passes) == (tuple("rqp"), 1)
    assert (found.encoder.intercept, found.encoder.names) == (False, ("g[T.b]", "g[T.c]", "g[T.d]"))


def test_usable_rows_and_their_family():
    frame = pd.DataFrame({"y": [9, 1, NAN, 7, 0], "x": [NAN, 1, NAN, 1, 1], "w": [0, 1, 1, 0, 2]})
    roles = Roles("y", weights="w")
    usable, dropped = usable_rows(cut(frame), roles, ["x"])
    assert dropped == Dropped(1, {"y": 1, "x": 1}, 2)
    assert np.concatenate(usable.each(lambda part: part.index)).tolist() == [1, 4]
    assert find_family(usable, roles, ResponseOptions()).classes == (0, 1)


@pytest.mark.parametrize(
    "right",
    ["flag", "x * g + C(k // 7)", "C(k) * bs(z) + cr(z, df=3) + C(c, contr.sum):poly(x, 2)"],
)
def test_every_partition_is_stored_alike(data, right):
    found, _ = counted(right, data)
    encoder = found.encoder
    parts = found.frames.each(lambda frame: encoder.encode(frame).features)
    whole = encoder.encode(data).features
    for part in parts:
        assert (part.dense.dtype, part.dense.shape[1]) == (whole.dense.dtype, whole.dense.shape[1])
        assert (type(part.indexed), part.stored_width) == (type(whole.indexed), whole.stored_width)
        np.testing.assert_array_equal(part.order, whole.order)
    np.testing.assert_array_equal(np.vstack([part.toarray() for part in parts]), whole.toarray())


def test_a_partition_that_uses_few_of_many_levels():
    levels = [f"n{number:03}" for number in range(600)]
    encoder = Encoder.learn(parse_formula("y ~ g - 1", "yg"), pd.DataFrame({"g": levels}))
    part = pd.Categorical(["n500", "N007", "new", None], ["unused", *levels, "new", "N007"])
    encoded = encoder.encode(pd.DataFrame({"g": part}))
    assert encoded.features.indexed.codes.ravel().tolist() == [500, 7]
    assert [own.example for own in encoded.unscorable] == [None, "new"]
    assert "'N007' as 'n007'" in encoded.notes[0]


@pytest.mark.parametrize(
    "right", ["x * z * t", "bs(z, df=20):poly(x, 3)", "C(k) + C(g):C(c)", "C(k):cr(z, df=9) + x"]
)
def test_row_bytes_is_near_what_is_stored(data, right):
    formula = parse_formula(f"y ~ {right}", data.columns)
    features = Encoder.learn(formula, data).encode(data).features
    indexed, stored = features.indexed, features.dense.nbytes
    if isinstance(indexed, Codes):
        stored += indexed.codes.nbytes
    elif indexed is not None:
        stored += indexed.data.nbytes + indexed.indices.nbytes
    assert 1 <= row_bytes(formula) / (stored / len(features.dense)) <= 4
