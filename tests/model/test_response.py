"""Which class is the event or the baseline, and which rows are left to fit."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy import special

import logitkit as lk
from logitkit.sources import ReadOptions, open_table

MODES = ["bus", "car", "walk"]
STATUS = ["control", "unused", "case"]


@pytest.fixture
def study():
    """A two-by-two table whose odds ratio is 3."""
    rows = [(1, "case")] * 30 + [(1, "control")] * 20 + [(0, "case")] * 40 + [(0, "control")] * 80
    return pd.DataFrame(rows, columns=["exposed", "y"])


@pytest.fixture
def trips():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", *MODES])
    utility = frame[MODES] + np.outer(frame.x, [0, 1, -1]) + rng.gumbel(size=(300, 3))
    return frame.assign(y=utility.idxmax(axis=1), w=1, site=frame.index % 30)


def declared(frame, form, path):
    frame = frame.assign(y=pd.Categorical(frame.y, STATUS, ordered=form == "ordered"))
    enum = pl.DataFrame({"exposed": frame.exposed.to_numpy()})
    enum = enum.with_columns(y=pl.Series(frame.y.tolist(), dtype=pl.Enum(STATUS)))
    if form == "dask":
        import dask.dataframe as dd

        return dd.from_pandas(frame, 3)
    if form == "parquet":
        frame.to_parquet(path, row_group_size=25)
    if form == "polars parquet":
        enum.write_parquet(path, row_group_size=25)
    return {"enum": enum, "arrow": pa.table(frame)}.get(form, path if path.exists() else frame)


@pytest.mark.parametrize("memory", [None, "10kB"])
@pytest.mark.parametrize(
    "form", ["pandas", "ordered", "enum", "arrow", "parquet", "polars parquet", "dask"]
)
def test_a_declared_order_is_kept(study, form, memory, tmp_path):
    fit = lk.fit("y ~ exposed", declared(study, form, tmp_path / "d.parquet"), memory=memory)
    assert (fit.family, fit.classes) == ("binary", ["control", "case"])
    assert np.exp(fit.coef["exposed"]) == pytest.approx(3)


@pytest.mark.parametrize("memory", [None, "10kB"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("form", ["polars", "arrow", "parquet"])
def test_the_order_of_appearance_is_no_order(study, form, step, memory, tmp_path):
    exposed, y = (study[name].tolist()[::step] for name in study)
    data = pa.table({"exposed": exposed, "y": pa.array(y).dictionary_encode()})
    if form == "polars":
        data = pl.DataFrame({"exposed": exposed, "y": pl.Series(y, dtype=pl.Categorical)})
    if form == "parquet":
        pq.write_table(data, data := tmp_path / "d.parquet")
    assert lk.fit("y ~ exposed", data, memory=memory).positive == "control"


@pytest.mark.parametrize("categories", [[1, 0], [True, False]])
def test_numbers_and_booleans_may_be_declared_too(study, categories):
    y = pd.Categorical((study.y == "case").astype(type(categories[0])), categories)
    assert np.exp(lk.fit("y ~ exposed", study.assign(y=y)).coef["exposed"]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("options", [{}, {"strata": "site"}])
def test_the_reference_of_two_classes_is_the_other_of_positive(trips, options):
    trips["y"] = np.where(trips.y == "car", "car", "other")
    usual, turned = (lk.fit("y ~ x", trips, reference=r, **options) for r in (None, "other"))
    assert turned.positive == "car"
    assert_allclose(turned.coef, -usual.coef)
    with pytest.raises(ValueError, match="both the event and the baseline"):
        lk.fit("y ~ x", trips, reference="car", positive="car", **options)


@pytest.mark.parametrize("reference", ["car", "walk"])
@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"memory": "10kB"}, {"C": "cv"}])
def test_another_baseline_is_the_same_model(trips, reference, options, tmp_path):
    first, other = (
        lk.fit("y ~ x", trips, offset=MODES, reference=r, **options) for r in (None, reference)
    )
    full = first.coef.assign(bus=0.0)
    assert list(other.coef) == [mode for mode in MODES if mode != reference]
    assert_allclose(other.coef, full[list(other.coef)].sub(full[reference], axis=0), atol=1e-6)
    scores = np.c_[np.ones(300), trips.x] @ full[MODES].to_numpy() + trips[MODES].to_numpy()
    expected = special.softmax(scores, axis=1)
    other.save(tmp_path / "m.json")
    assert_allclose(lk.load(tmp_path / "m.json").predict_proba(trips), expected, atol=1e-6)
    with duckdb.connect() as database:
        database.register("t", trips)
        scored = database.sql(other.to_sql("t")).df()
    assert_allclose(scored.filter(like="probability_"), expected, atol=1e-6)
    assert other.evaluate(trips).log_loss == pytest.approx(first.evaluate(trips).log_loss)
    if "memory" not in options:
        assert_allclose(other.marginal_effects(), first.marginal_effects(), atol=1e-6)
    if "C" not in options:
        assert_allclose(other.predict_interval(trips), first.predict_interval(trips), atol=1e-6)
        assert_allclose(other.wald_tests(), first.wald_tests(), rtol=1e-5, atol=1e-9)


def test_an_ordered_type_can_be_taken_as_nominal(trips):
    ordered = trips.assign(y=pd.Categorical(trips.y, MODES[::-1], ordered=True))
    assert lk.fit("y ~ x", ordered).family == "ordinal"
    nominal = lk.fit("y ~ x", ordered, order=False)
    assert_allclose(nominal.coef[["bus", "car"]], lk.fit("y ~ x", trips, reference="walk").coef)


@pytest.mark.parametrize("lacking", range(4))
def test_a_subgroup_may_lack_a_grade(trips, lacking):
    grades = [*MODES[:lacking], "tram", *MODES[lacking:]]
    expected = lk.fit("y ~ x", trips, order=MODES)
    typed = trips.assign(y=pd.Categorical(trips.y, grades, ordered=True))
    for fit in (lk.fit("y ~ x", typed), lk.fit("y ~ x", trips, order=grades)):
        assert fit.classes == MODES
        assert_allclose(fit.thresholds, expected.thresholds)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("slip", ["case ", " case", "case\t", "case\u00a0", "Case", "CASE "])
def test_a_mistyped_label_is_no_class(study, dtype, slip):
    study.loc[3, "y"] = slip
    with pytest.raises(ValueError, match="differ only in") as refusal:
        lk.fit("y ~ exposed", study.astype({"y": dtype}))
    assert repr(slip) in str(refusal.value)


def test_labels_may_differ_in_case_on_purpose(trips):
    trips["y"] = trips.y.map(dict(zip(MODES, ["AA", "Aa", "aa"], strict=True)))
    with open_table(trips, ReadOptions(keep_case="y")) as table:
        assert lk.fit("y ~ x", table).classes == ["AA", "Aa", "aa"]


@pytest.mark.parametrize("memory", [None, "10kB"])
def test_up_to_half_the_rows_are_dropped_unasked(trips, memory):
    trips.loc[:149, "bus"] = np.nan
    with pytest.warns(lk.DataWarning, match=r"Dropped 150 of 300 .* \(bus: 150\)") as caught:
        fit = lk.fit("y ~ x + bus", trips, memory=memory)
    assert len(caught) == 1
    fit.lr_tests()  # reading the rows again says nothing more
    trips.loc[150, "x"] = np.nan
    with pytest.raises(ValueError, match=r"151 of 300 .* \(bus: 150, x: 1\)"):
        lk.fit("y ~ x + bus", trips, memory=memory)
    with pytest.warns(lk.DataWarning, match="Dropped 151 of 300"):
        assert lk.fit("y ~ x + bus", trips, memory=memory, missing="drop").nobs == 149


@pytest.mark.parametrize("memory", [None, "10kB"])
@pytest.mark.parametrize("trials", [None, "n"])
def test_what_left_one_class_is_named(study, trials, memory):
    study = study.assign(y=(study.y == "case") * 1, n=1)
    options = {"trials": trials, "memory": memory, "weights": "w"}
    with pytest.raises(
        ValueError, match=r"one class.* 70 rows, left out for a weight of zero in 'w'"
    ):
        lk.fit("y ~ exposed", study.assign(w=1 - study.y), **options)
    gappy = study.assign(w=1, exposed=study.exposed.mask(study.y == 1))
    with pytest.raises(ValueError, match=r"one class.*missing values \(exposed: 70\)"):
        lk.fit("y ~ exposed", gappy, **options)
    with pytest.raises(ValueError, match=r"one class.*at least two\.$"):
        lk.fit("y ~ exposed", study.assign(y=0, w=study.index % 2), **options)


def test_fractional_weights_are_said_to_be_repeats(study):
    def advises(**options):
        data = study.assign(whole=2.0, part=np.resize([0.5, 1.5], len(study)))
        return "sampling_weights" in lk.fit("y ~ exposed", data, **options).summary()

    assert advises(weights="part")
    assert advises(weights="part", memory="10kB")
    assert not advises(weights="whole")
    assert not advises(sampling_weights="part")
