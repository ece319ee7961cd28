"""Names and values against formulaic's own model matrix, on new rows and after JSON too."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from encoding_support import reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_data import needs_shared, reference_case, reference_names

from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import parse_formula


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "y": rng.integers(2, size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, size=n),
            "k": rng.integers(4, size=n),
            "flag": rng.random(n) < 0.5,
            "a": rng.choice(["b", "B", "a"], size=n),
            "b": rng.choice(["no", "yes"], size=n),
            "c": pd.Categorical(rng.choice(["lo", "mid", "hi"], size=n), ["lo", "mid", "hi"]),
            "many": rng.choice([f"m{i}" for i in range(40)], size=n),
            "a b": rng.uniform(1, 2, size=n),
            "p:q": rng.normal(size=n),
            "年齢": rng.uniform(1, 2, size=n),
        }
    )
    return frame.astype({"a": object, "b": object, "many": object})


FRAME = table()
RIGHT_SIDES = """
1
.
. - many - x
x - 1
0 + a + b
-1 + x:a
a + 0 + 1
x + flag + k + c
a * b * c
a:b
a:b:c - 1
b:a + a
a / x
(a + b) / c
x %in% a
(a + b + x + z) ** 3
(a + b + c)^2 - a:b
x:z + k:flag
x * many + a * b
many:poly(x, 2):b + z
C(k) + C(flag) + C(x > 0) + C(k // 2) + C(np.floor(z))
C(k) + k:x
C(a, contr.treatment("b")) * C(k, contr.treatment(base=2))
C(a, Treatment(reference='a'))
C(a, levels=['b', 'a', 'B'])
C(a, contr.SAS) + C(c, contr.sum) * x
C(k, contr.helmert) * b + C(c, contr.diff()):many
C(a, contr.poly) + C(k, contr.poly)
C(c, contr.sum) - 1
np.log(z) + log(z+1) + exp(x) + np.sqrt(z) + np.abs(x) + log10(z) + np.log1p(z)
I(x**2) + {x*z - 1/z} + I(-x % 2) + I(x > 0) + I((x > 0) & ~(z <= 2)) + I(x * 1e-3)
I(a == 'b') + I(b != "no"):x
np.maximum(x, 0) + np.clip(z, 2, 3) + np.power(z, 1.5)
center(x) + scale(z) + I(center(x) ** 2) + scale(np.log(z), ddof=0) + scale(x, center=False)
poly(x, 3) + poly(z, degree=2, raw=True)
poly(x, 2):a:poly(z, 2)
bs(x, df=5) + bs(z, knots=[2, 3], degree=2) + bs(k)
bs(z, df=4, lower_bound=0, upper_bound=6) * b
cr(x, df=4) + cr(z, df=3, constraints='center') + cr(k, knots=[1.5])
`a b` + np.log(`a b`) + log(`z`) + Q('a b') + `p:q` * b + 年齢 + log(年齢)
""".strip().splitlines()


def check(right, frame=FRAME, all_levels=False):
    text = f"y ~ {right}"
    truth = formulaic.model_matrix(text, frame, context={}, ensure_full_rank=not all_levels).rhs
    encoder = Encoder.learn(parse_formula(text, frame.columns), frame, all_levels=all_levels)
    assert ["Intercept"] * encoder.intercept + list(encoder.names) == list(truth.columns)
    expected = truth[list(encoder.names)].to_numpy(dtype=float)
    np.testing.assert_allclose(encoder.encode(frame).features.toarray(), expected, 1e-11, 1e-12)
    terms = {str(t): list(columns) for t, columns in truth.model_spec.term_indices.items()}
    terms.pop("1", None)
    assert {t.name: [j + encoder.intercept for j in t.columns] for t in encoder.terms} == terms
    return encoder


@pytest.mark.parametrize("all_levels", [False, True])
@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_model_matrix(right, all_levels):
    encoder = check(right, all_levels=all_levels)
    first = encoder.encode(FRAME).features.toarray()[:3]
    loaded = reloaded(encoder)
    for copy in (loaded, pickle.loads(pickle.dumps(encoder))):
        assert copy == encoder
        np.testing.assert_array_equal(copy.encode(FRAME.iloc[:3, ::-1]).features.toarray(), first)
    assert encoder.encode(FRAME[:0]).features.shape == (0, len(encoder.names))


term_algebra = st.recursive(
    st.sampled_from(["a", "b", "c", "x", "z", "C(flag)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "{} + {}", "{}:{}", "{} * {}", "{}/{}"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(term_algebra, st.sampled_from(["", " - 1", " - a"]))
def test_random_formulas(right, ending):
    check(right + ending)


@needs_shared
@pytest.mark.parametrize("name", reference_names("binary", "firth"))
def test_reference_names(name):
    case = reference_case(name)
    frame = pd.read_csv(case["path"])
    encoder = Encoder.learn(parse_formula(case["formula"], frame.columns), frame)
    assert set(case["coef"] or ()) <= {"Intercept", *encoder.names}
    assert len(encoder.names) + 1 == (case.get("n_params") or len(encoder.names) + 1)
    if case.get("lr_tests"):
        assert [term.name for term in encoder.terms] == list(case["lr_tests"])
