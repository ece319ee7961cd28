"""Complex surveys, against R's survey package."""

import pickle

import numpy as np
import pandas as pd
import pytest
from grouped_support import ROWS, in_r
from paper_support import close, repeat

import logitkit as lk
from logitkit import Survey

FORMULA = "y ~ x + age + g"
FULL = Survey(weights="w", strata="s", psu="p")
JACKKNIFE = Survey(weights="w", replicates="jk*", kind="jackknife")
HALVES = [f"half{k}" for k in range(1, 13)]
DOMAIN = "age >= 70 & s != 5 & (s != 1 | p != 0)"
DESIGNS = {
    "full": (FULL, None),
    "units_alone": (Survey(weights="w", psu="site"), None),
    "strata_alone": (Survey(weights="w", strata="s"), None),
    "weights_alone": (Survey(weights="w"), None),
    "no_weights": (Survey(strata="s", psu="p"), None),
    "fpc": (Survey("w", "s", "p", fpc="N"), None),
    "fractions": (Survey("w", "s", fpc="fraction"), None),
    "domain": (FULL, DOMAIN),
    "domain_of_rows": (Survey("w", "s"), "age >= 70"),
    "lonely": (Survey("w", "alone", "p", lonely="center"), None),
    "jackknife": (JACKKNIFE, None),
    "bootstrap": (Survey("w", replicates=HALVES, kind="bootstrap"), None),
    "brr": (Survey("w", replicates="half*", kind="BRR", mse=True), "age >= 40"),
    "scales": (Survey("w", replicates=HALVES, scale=np.arange(1, 13) / 80), None),
}


def report(fit):
    return np.column_stack([fit.coef, fit.se, fit.p_value])


@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_gives_svyglm(name):
    survey, subset = DESIGNS[name]
    close(report(lk.fit(FORMULA, ROWS, survey=survey, subset=subset)), in_r(name), 1e-6, 1e-12)


def test_rows_with_gaps_leave_their_units_in_the_variance():
    with pytest.warns(lk.DataWarning, match="Dropped"):
        fit = lk.fit("y ~ gappy + age + g", ROWS, survey=FULL)
    close(report(fit), in_r("gaps"), 1e-6)


def test_rows_of_no_weight_do_too():
    weights = ROWS.w.where(ROWS.eval(DOMAIN), 0.0)
    close(report(lk.fit(FORMULA, ROWS.assign(w=weights), survey=FULL)), in_r("domain"), 1e-6)


def test_offsets_and_trials():
    fit = lk.fit("events ~ x + g", ROWS, trials="n", offset="o", survey=FULL)
    close(report(fit), in_r("offset_and_trials"), 1e-6)


def test_ordinal_and_multinomial_models():
    ordinal = lk.fit("k ~ x + g", ROWS, order=[0, 1, 2], survey=FULL).coef_table()
    close(ordinal[["coef", "se"]], in_r("ordinal"), 1e-5)
    multinomial = lk.fit("k ~ x + g", ROWS, survey=FULL).coef_table()
    close(multinomial[["coef", "se"]], in_r("multinomial"), 1e-5)


@pytest.mark.parametrize("options", [{}, {"order": [0, 1, 2]}])
def test_replicates_of_other_families_are_the_spread_of_their_fits(options):
    def fit(**design):
        return lk.fit("k ~ x + g", ROWS, **design, **options).coef_table()

    each = [fit(sampling_weights=f"jk{k}").coef for k in range(10)]
    close(fit(survey=JACKKNIFE).se, 3 * np.std(each, axis=0), 1e-6)


def test_tests_limits_and_risks_use_the_design():
    fit = lk.fit(FORMULA, ROWS, survey=FULL)
    close(fit.confint(), in_r("limits"), 1e-6)
    close(fit.wald_tests().loc["g"], in_r("wald"), 1e-6)
    close(fit.risks("g")[["risk", "se"]], in_r("risks"), 1e-6)
    for ask in (fit.lr_tests, lambda: fit.confint(method="profile")):
        with pytest.raises(lk.NotValid):
            ask()


def test_the_scale_of_the_weights_does_not_matter():
    for factor in (1e-9, 1e7):
        close(report(lk.fit(FORMULA, ROWS.assign(w=ROWS.w * factor), survey=FULL)), in_r("full"))


def test_labels_may_be_text_and_rows_in_any_order():
    rows = ROWS.assign(s="s" + ROWS.s.astype(str), p=ROWS.p.map("abcd".__getitem__))
    fit = lk.fit(FORMULA, rows.sample(frac=1, random_state=0), survey=FULL, subset="age >= 0")
    close(report(fit), in_r("full"), 1e-6)


@pytest.mark.parametrize("name", ["domain", "fractions", "lonely", "brr"])
def test_a_streamed_file_gives_the_same(name, tmp_path):
    survey, subset = DESIGNS[name]
    rows = repeat(ROWS.assign(copies=25), "copies")
    rows = rows.assign(p="p" + rows.p.astype(str), alone="s" + rows.alone.astype(str))
    rows.to_csv(path := tmp_path / "survey.csv", index=False)
    fits = [
        lk.fit(FORMULA, path, survey=survey, subset=subset.replace("p != 0", "p != 'p0'"), **own)
        if subset
        else lk.fit(FORMULA, path, survey=survey, **own)
        for own in ({"memory": "4MB"}, {})
    ]
    assert not fits[0].training.in_memory
    close(report(fits[0]), report(fits[1]), 1e-6)


def test_a_dask_frame_gives_the_same(cluster):
    frames = pytest.importorskip("dask.dataframe").from_pandas(ROWS, npartitions=3)
    for name in ("domain", "jackknife"):
        survey, subset = DESIGNS[name]
        close(report(lk.fit(FORMULA, frames, survey=survey, subset=subset)), in_r(name), 1e-6)


@pytest.mark.parametrize("name", ["domain", "scales"])
def test_it_saves_whole(name, tmp_path):
    survey, subset = DESIGNS[name]
    fit = lk.fit(FORMULA, ROWS, survey=survey, subset=subset)
    fit.save(tmp_path / "model.json")
    for loaded in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded.summary()) == str(fit.summary())
        close(loaded.risks("g", data=ROWS), fit.risks("g"))
        close(loaded.predict_proba(ROWS[["x", "age", "g"]]), fit.predict_proba(ROWS))


def test_the_summary_states_the_design():
    text = " ".join(str(lk.fit(FORMULA, ROWS, survey=FULL, subset=DOMAIN).summary()).split())
    assert "23 units (p) in 8 strata (s); 11 degrees of freedom" in text
    assert f"{len(ROWS) - ROWS.eval(DOMAIN).sum()} rows are outside it" in text


def test_the_design_is_not_among_the_other_columns():
    rows = ROWS[["y", "x", "w", *HALVES]]
    fit = lk.fit("y ~ .", rows, survey=DESIGNS["bootstrap"][0])
    assert list(fit.coef.index) == ["Intercept", "x"]


def test_crude_ratios_keep_the_whole_design():
    table = lk.table(lk.fit(FORMULA, ROWS, survey=FULL, subset=DOMAIN), crude=True)
    alone = lk.table({"Crude": lk.fit("y ~ x", ROWS, survey=FULL, subset=DOMAIN)})
    close(table.to_frame()["Crude"].iloc[0], alone.to_frame()["Crude"].iloc[0].astype(float))


def test_validation_draws_units_within_strata():
    found = lk.fit(FORMULA, ROWS, survey=FULL).validate(40)
    assert 0 < found.loc["auc", "optimism"] < 0.05
    with pytest.raises(lk.NotValid, match="replicate weights"):
        lk.fit(FORMULA, ROWS, survey=JACKKNIFE).validate(5)


def test_a_level_that_a_replicate_loses_has_no_error():
    rows = ROWS.assign(rare=ROWS.site == 30)
    with pytest.warns(lk.DataWarning, match="some replicate"):
        fit = lk.fit("y ~ x + rare", rows, survey=JACKKNIFE)
    assert fit.se.isna().tolist() == [False, False, True]


def test_a_domain_with_no_freedom_has_no_errors():
    fit = lk.fit("y ~ x", ROWS, survey=FULL, subset="p == 0")
    with pytest.raises(lk.NotValid, match="no degrees of freedom"):
        fit.confint()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"survey": Survey("w", "alone", "p")},
            "'alone'.*only one sampling unit.*'10', '11'.*center",
        ),
        ({"survey": Survey("w", "s", "p", fpc="age")}, "'age' must be the same"),
        ({"survey": Survey("w", "s", fpc="N")}, "no less than the units drawn"),
        ({"survey": Survey("x")}, "'x'.*negative"),
        ({"survey": Survey("wt")}, "'wt'"),
        ({"survey": Survey("w", replicates="rep*", kind="brr")}, "matches no column"),
        ({"survey": Survey("w", replicates=["jk0"], kind="brr")}, "two columns or more"),
        ({"survey": Survey(replicates=HALVES, kind="brr")}, "no main weights"),
        ({"survey": Survey("fraction", replicates=HALVES, kind="brr")}, "do not average"),
        ({"survey": Survey("w", replicates=[*HALVES, "fraction"], kind="brr")}, "'fraction' is no"),
        ({"survey": Survey("w", replicates=HALVES, scale=[1, 2])}, "one for each"),
        ({"survey": FULL, "cluster": "p"}, "cannot go with cluster"),
        ({"survey": FULL, "cov": "HC3"}, "covariance of its own"),
        ({"survey": FULL, "C": 1}, "covariance of its own"),
        ({"survey": FULL, "C": "cv"}, "covariance of its own"),
        ({"survey": {"weights": "w"}}, "must be a logitkit.Survey"),
        ({"strata": "s", "sampling_weights": "w"}, "8 large groups.*survey="),
    ],
)
def test_a_wrong_design_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(FORMULA, ROWS, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": ROWS.w}, "names of columns"),
        ({"mse": True}, "applies only to replicates"),
        ({"lonely": "adjust"}, "'center'"),
        ({"replicates": HALVES}, "kind or scale"),
        ({"replicates": HALVES, "kind": "fay"}, "must be one of"),
        ({"replicates": HALVES, "kind": "brr", "psu": "p"}, "already hold"),
    ],
)
def test_a_survey_checks_its_options(options, message):
    with pytest.raises(ValueError, match=message):
        Survey(**options)


def test_units_taken_for_clusters_are_warned_of():
    with pytest.warns(lk.DataWarning, match="only 4 clusters.*survey="):
        lk.fit("y ~ x", ROWS, sampling_weights="w", cluster="p")


def test_pooling_takes_the_designs_freedom():
    fits = [
        lk.fit(FORMULA, ROWS.assign(x=ROWS.x + np.sin(k * ROWS.w) / 5), survey=FULL)
        for k in (1, 2, 3)
    ]
    assert pd.Series(lk.pool(fits).coef_table().df).between(1, 15).all()


def test_a_domain_that_a_replicate_drops_whole_has_no_errors():
    with pytest.warns(lk.DataWarning, match="some replicate"):
        fit = lk.fit("y ~ x", ROWS, survey=JACKKNIFE, subset="site % 10 == 3")
    with pytest.raises(lk.NotValid, match="some replicate"):
        fit.confint()


def test_a_census_has_no_errors():
    with pytest.warns(lk.DataWarning, match="census"):
        lk.fit("y ~ x", ROWS.assign(all=1), survey=Survey("w", "s", "p", "all"))


def test_influence_does_not_depend_on_the_unit_of_the_weights():
    plain = lk.fit(FORMULA, ROWS).influence()
    close(lk.fit(FORMULA, ROWS.assign(w=5000), survey=FULL).influence(), plain, 1e-6)
