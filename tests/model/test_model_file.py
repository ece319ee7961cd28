import json
import pickle
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from store_support import table

import logitkit as lk
from logitkit.families.roles import Roles
from logitkit.inference.estimates import Estimates
from logitkit.inference.result import Result
from logitkit.model.file import structs
from logitkit.model.file.envelope import checksum
from logitkit.model.model import Dropped
from logitkit.sources import Conventions

VERSION_1 = Path(__file__).with_name("version-1.json")
FITS = {
    "plain": ("y ~ bs(x, df=4) + g * z", {}),
    "firth": ("y ~ x + rare", {}),
    "limit": ("y ~ x + rare", {"cluster": "n"}),
    "aliased": ("y ~ x + I(2 * x)", {"positive": "no", "offset": "z", "weights": "n"}),
    "collinear": ("y ~ x + rare + n + I(n % 10)", {}),
    "trials": ("rare ~ x", {"trials": "n"}),
    "multinomial": ("g ~ x + y", {}),
    "penalised": ("g ~ x + y", {"C": 0.1}),
    "ordinal": ("n ~ x + g", {"order": [7, 1, 2, 3, 4, 5, 6], "offset": "z"}),
    "conditional": ("y ~ x + g", {"strata": "set", "offset": "z"}),
}


def fitted(name, data=None):
    formula, options = FITS[name]
    with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
        return lk.fit(formula, table() if data is None else data, **options)


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return lk.load(folder / "model.json")


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_or_pickled_fit_is_the_same(name, tmp_path):
    fit, data = fitted(name), table()
    for copy in (reloaded(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(copy.predict_proba(data), fit.predict_proba(data), check_exact=True)
        assert_frame_equal(copy.odds_ratios(), fit.odds_ratios(), check_exact=True)
        assert (copy.summary(), copy.infinite) == (fit.summary(), fit.infinite)
        if name != "conditional":
            assert copy.evaluate(data) == fit.evaluate(data)
        if name not in ("limit", "conditional"):
            assert_allclose(copy.marginal_effects(data=data), fit.marginal_effects())
        if name not in ("limit", "penalised"):
            assert_allclose(copy.lr_tests(data=data[::-1]), fit.lr_tests(), rtol=1e-6)
    assert not any(word in (tmp_path / "model.json").read_text() for word in ("NaN", "Infinity"))


def test_no_rows_are_kept(tmp_path):
    small, large = fitted("plain"), fitted("plain", table(3000))
    large.marginal_effects()
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 100
    with pytest.raises(ValueError, match="data="):
        reloaded(small, tmp_path).influence()


@pytest.mark.parametrize("memory", [None, "50kB"])
def test_no_rows_value_is_kept(memory, tmp_path):
    data = table(3000).assign(pay=lambda d: (5e4 * np.exp(d.x)).round(2), at=lambda d: 1.7e9 + d.z)
    lk.fit("y ~ pay + at + x:g", data, memory=memory).save(tmp_path / "table.json")
    matrix = sparse.csr_array(data[["pay", "at"]].to_numpy())
    lk.LogisticRegression().infer(matrix, data.y).save(tmp_path / "matrix.json")
    for path in tmp_path.iterdir():
        stored = []
        json.loads(path.read_text(), parse_float=stored.append)
        values = data[["pay", "at", "z", "x"]].to_numpy().ravel()
        assert not np.isin(values[values % 1 != 0], np.float64(stored)).any()


@pytest.mark.parametrize("kind", [Conventions, Dropped, Estimates, Result, Roles])
def test_every_field_has_a_key(kind):
    keys = getattr(structs, kind.__name__).__struct_fields__
    # A result saves its family, and that family's counts as `strata`.
    elsewhere = {Estimates: {"family"}, Result: {"strata"}}.get(kind, set())
    assert {field.name for field in fields(kind)} ^ set(keys) == elsewhere


def test_a_version_2_file_still_reads():
    old, data = lk.load(VERSION_1.with_stem("version-2")), table()
    new = fitted("collinear")
    assert_allclose(old.predict_interval(data), new.predict_interval(data), rtol=1e-6)
    with pytest.warns(lk.DataWarning, match="cannot determine 90 rows"):
        old.predict(data.assign(n=12))


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data[1:],
        lambda data: data.assign(x=data["x"].where(data.index != 5, 0.25)),
        lambda data: data.assign(y=data["y"].to_numpy()[::-1]),
        lambda data: data.assign(g="new"),
    ],
)
def test_other_data_are_not_taken_for_the_training_rows(change, tmp_path):
    with pytest.raises(ValueError, match="rows that the model was fitted to"):
        reloaded(fitted("plain"), tmp_path).lr_tests(data=change(table()))


@pytest.mark.parametrize("name", ["plain", "ordinal", "conditional"])
def test_a_version_1_file_still_reads(name):
    path = VERSION_1 if name == "plain" else VERSION_1.with_stem(f"version-1-{name}")
    old, new, data = lk.load(path), fitted(name), table()
    assert old.summary() == new.summary()
    assert_allclose(old.predict_interval(data), new.predict_interval(data), rtol=1e-6)
    assert_allclose(old.lr_tests(data=data), new.lr_tests(), rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "y,x\n1,2\n", "not a logitkit model"),
        (lambda text: "[]", "not a logitkit model"),
        (lambda text: "[" * 100_000, "not a logitkit model"),
        (lambda text: text.replace('"yes"', '"oui"'), "edited"),
        (lambda text: text.replace('"saturated": 0.0', '"saturated": NaN'), "damaged"),
        (lambda text: text.replace('"root": [', '"root": [' + "[]," * 10**5), "length >= 1"),
        (lambda text: text.replace('"root": [', '"root": [' + "[]," * 4 * 10**6), "3,000,000"),
        (lambda text: text.replace('"root"', '"more": [], "root"'), "unknown field"),
        (lambda text: text.replace('"saturated": 0.0', '"saturated": 1e999'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer logitkit"),
    ],
)
def test_bad_files_are_refused(change, message, tmp_path):
    (tmp_path / "bad.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(ValueError, match=message):
        lk.load(tmp_path / "bad.json")


def test_layout_is_free_and_an_unknown_kind_asks_for_an_upgrade(tmp_path):
    document, path = json.loads(VERSION_1.read_text()), tmp_path / "model.json"
    path.write_text(json.dumps(document, indent=2, sort_keys=True), newline="\r\n")
    assert lk.load(path).summary() == lk.load(VERSION_1).summary()
    document["model"]["result"]["family"]["kind"] = "future"
    path.write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
    with pytest.raises(ValueError, match=r"newer logitkit.*future"):
        lk.load(path)
    with pytest.raises(ValueError, match="does not exist"):
        lk.load(tmp_path / "none.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_opens(encoding, tmp_path):
    (tmp_path / "model.json").write_text(VERSION_1.read_text(), encoding)
    assert lk.load(tmp_path / "model.json").summary() == lk.load(VERSION_1).summary()


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(ValueError, match="the limit is 2 GB"):
        lk.load(tmp_path / "huge.json")


def places(node):
    for key in range(len(node))[:4] if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in FITS:
        fitted(name).save(folder / name)
    return folder


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(max_size=3)
VALUES = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=2), max_size=3) | st.just({})


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(FITS)), st.integers(0, 2**32), VALUES)
def test_any_edit_under_a_fresh_checksum_is_refused_or_works(saved, name, seed, value):
    document, rng = json.loads((saved / name).read_text()), np.random.default_rng(seed)
    choices = list(places(document["model"]))
    node, key = choices[rng.integers(len(choices))]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = value
    (saved / "edited").write_text(json.dumps(document | {"checksum": checksum(document["model"])}))
    try:
        with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
            fit = lk.load(saved / "edited")
            summary, probabilities = fit.summary(), fit.predict_proba(table(6))
    except ValueError as error:
        message = str(error)
    else:
        assert max(map(len, summary.splitlines())) <= 80
        assert_allclose(probabilities.dropna().sum(axis=1), 1)
        return
    assert any(cause in message for cause in ("damaged", "newer", "column"))
