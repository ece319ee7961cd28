"""A transform defined here, outside the package, works everywhere through its interface."""

import json
import operator
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import logitkit as lk
from logitkit.formula.assembly import row_bytes
from logitkit.formula.moments import Extent
from logitkit.formula.parser import parse_formula
from logitkit.formula.transforms.base import (
    TRANSFORMS,
    Basis,
    Inline,
    Piecewise,
    count_or,
    register,
    require_whole,
)
from logitkit.model.file import encoding
from logitkit.model.file.envelope import checksum
from logitkit.partitions.multipass import fold


def extent():
    return fold(lambda values: Extent.of(values[0]), operator.add)


class Steps(Basis, frozen=True, tag="Steps"):
    """Indicators of all but the first of some bins of equal width."""

    function = "steps"
    options = ("count",)
    is_differentiable = False

    breaks: tuple[float, ...]

    @classmethod
    def estimate_width(cls, options):
        return count_or(options.get("count"), 2) - 1

    @classmethod
    def learn(cls, options, size):
        count = require_whole("count", options.get("count", 2), 2, 50)
        found = yield from extent()
        return cls(tuple(np.linspace(found.low, found.high, count + 1)[1:-1].tolist()))

    @property
    def labels(self):
        return [f"from {start:g}" for start in self.breaks]

    def apply(self, x):
        return np.eye(len(self.breaks) + 1)[np.digitize(x, self.breaks), 1:]

    def tabulate(self):
        size = len(self.breaks) + 1
        return Piecewise(np.array(self.breaks), np.zeros(size), np.eye(size)[None, :, 1:])

    def is_valid(self):
        return len(self.breaks) > 0 and bool((np.diff(self.breaks) > 0).all())


class Excess(Inline, frozen=True):
    """The distance from the least training value."""

    function = "excess"

    least: float

    @classmethod
    def learn(cls, options, size):
        return cls((yield from extent()).low)

    def apply(self, x):
        return ("-", x, ("number", self.least))


@pytest.fixture(autouse=True)
def registered():
    before = list(TRANSFORMS)
    register(Steps)
    register(Excess)
    yield
    TRANSFORMS[:] = before


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z = np.r_[0, 8, rng.integers(0, 17, 598) / 2], rng.normal(size=600)
    return pd.DataFrame({"x": x, "z": z, "y": (x / 4 - 1 + z > rng.logistic(size=600)) * 1})


@pytest.fixture
def fit(data):
    return lk.fit("y ~ steps(x, 4) + log1p(excess(z))", data)


@pytest.mark.parametrize("memory", [None, "20kB"])
def test_it_fits_as_the_same_columns_made_by_hand(data, memory):
    fit = lk.fit("y ~ steps(x, count=4) + log1p(excess(z))", data, memory=memory)
    by_hand = data.assign(bin=np.minimum(data.x // 2, 3), w=np.log1p(data.z - data.z.min()))
    assert list(fit.coef.index[1:4]) == [f"steps(x, count=4)[from {k}]" for k in (2, 4, 6)]
    assert_allclose(fit.coef, lk.fit("y ~ C(bin) + w", by_hand).coef, rtol=1e-6)


def test_its_options_and_its_place_are_checked(data):
    for right, message in [
        ("steps(x, 1)", "count must be a whole number"),
        ("steps(x, width=2)", r"takes the arguments \(x, count\)"),
        ("log(steps(x))", "cannot stand inside"),
        ("binz(x)", "Did you mean 'bins'"),
    ]:
        with pytest.raises(ValueError, match=message):
            lk.fit(f"y ~ {right}", data)


def test_its_width_counts_in_the_memory_estimate():
    bins, powers = (parse_formula(f"y ~ {f}", "xy") for f in ("steps(x, 11)", "poly(x, 10)"))
    assert row_bytes(bins) == row_bytes(powers) >= 8 * 10


def test_it_saves_and_loads(fit, data, tmp_path):
    fit.save(path := tmp_path / "model.json")
    for copy in (lk.load(path), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(copy.predict_proba(data), fit.predict_proba(data), check_exact=True)
    TRANSFORMS.remove(Steps)
    with pytest.raises(ValueError, match=r"newer logitkit.*'Steps'"):
        lk.load(path)


def test_its_saved_form_is_checked(fit, tmp_path):
    fit.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    saved = document["model"]["encoding"]["components"][0]["basis"]
    assert saved == {"type": "Steps", "breaks": [2, 4, 6]}
    saved["breaks"].reverse()
    path.write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
    with pytest.raises(ValueError, match=r"damaged.*steps\(\)"):
        lk.load(path)


def test_its_sql_agrees_with_predict(fit, data):
    rows = data.head(40).assign(x=np.arange(-12, 28) / 2)
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.to_sql("rows", connection, index=False)
        found = pd.read_sql(fit.to_sql("rows", "sqlite"), connection)
    assert_allclose(found[["probability_0", "probability_1"]], fit.predict_proba(rows), rtol=1e-12)


def test_a_step_function_has_no_marginal_effect(fit):
    effects = fit.marginal_effects()
    assert effects.loc["x"].isna().all()
    assert effects.loc["z"].notna().all()


def test_an_incomplete_or_repeated_transform_is_refused():
    class Partial(Basis, frozen=True):
        function = "partial"

    with pytest.raises(TypeError, match=r"is_differentiable, apply, .*tabulate"):
        register(Partial)
    with pytest.raises(TypeError, match="tag 'Steps'"):
        register(Steps)


@pytest.mark.parametrize("part", ["variables", "components", "codings"])
def test_every_released_key_of_the_schema_is_required(data, part):
    schema = lk.fit("y ~ z + C(x > 4)", data).model.encoder.schema
    saved = encoding.write_schema(schema)
    assert encoding.read_schema(saved) == schema
    for entry in saved[part]:
        for key in entry.keys() - {"type", "is_binned", "names"}:
            value = entry.pop(key)
            with pytest.raises(ValueError, match=f"missing required field `{key}`"):
                encoding.read_schema(saved)
            entry[key] = value
