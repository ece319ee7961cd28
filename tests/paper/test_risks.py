"""Standardised risks, risk ratios and subgroups."""

import numpy as np
import pandas as pd
import pytest
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read, repeat, weigh
from shared_data import needs_shared

import logitkit as lk

BIRTHS = "low ~ smoke * race + ns(lwt, df=3)"
WITH_RISKS = sorted(KINDS.keys() - {"conditional"})


def mean_risks(fit, kind, rows=ROWS, **values):
    risks = np.average(fit.predict_proba(rows.assign(**values)), axis=0, weights=weigh(kind, rows))
    return risks if fit.positive is None else risks[[fit.classes.index(fit.positive)]]


@needs_shared
@pytest.mark.parametrize(
    ("name", "data", "formula", "options", "asked"),
    [
        ("risks", "birthwt", BIRTHS, {}, ["smoke"]),
        ("risks_by", "birthwt", BIRTHS, {}, ["lwt", [100, 150], "race"]),
        ("risks_sampled", "birthwt", "low ~ smoke + age", {"sampling_weights": "ipw"}, ["smoke"]),
        ("risks_clustered", "bacteria", "y ~ trt + week", {"cluster": "ID"}, ["trt"]),
        ("risks_trials", "esoph", "ncases ~ agegp + tobgp", {"trials": "n"}, ["tobgp"]),
        ("risks_multinomial", "womenlf", "partic ~ hincome + children", {}, ["children"]),
        (
            "risks_ordinal",
            "housing",
            "Sat ~ Infl + Cont",
            {"weights": "Freq", "order": ["Low", "Medium", "High"]},
            ["Cont"],
        ),
    ],
)
def test_risks_are_those_of_marginaleffects(name, data, formula, options, asked):
    # R's errors come from numerical derivatives, and for polr from a numerical Hessian.
    close(lk.fit(formula, read(data), **options).risks(*asked), in_r(name).clip(0, 1), rtol=1e-5)


@needs_shared
def test_ratios_and_subgroups_are_those_of_marginaleffects():
    fit = lk.fit(BIRTHS, read("birthwt"))
    ratios = fit.marginal_effects(scale="ratio").sort_index().drop(columns="se")
    close(ratios, in_r("ratios"), rtol=1e-5)
    groups = fit.marginal_effects(by="race")
    assert groups.index.names == ["race", "variable"]
    close(groups.xs("smoke", level="variable").iloc[:, :4], in_r("effects_by"), rtol=1e-5)


@pytest.mark.parametrize("kind", WITH_RISKS)
def test_risks_and_ratios_are_made_of_mean_predictions(kind):
    fit = fit_kind(kind, "rcs(x, 3) + flag * sex + g")
    close(
        fit.risks("x", [40, 60])["risk"],
        np.transpose([mean_risks(fit, kind, x=x) for x in (40, 60)]).ravel(),
    )
    women = ROWS[ROWS.sex == "f"]
    found = fit.marginal_effects(scale="ratio", by="sex").loc["f", "estimate"]
    found = found.to_numpy().reshape(-1, 5).T
    close(found[0], mean_risks(fit, kind, women, x=women.x + 1) / mean_risks(fit, kind, women))
    close(found[1], mean_risks(fit, kind, women, flag=1) / mean_risks(fit, kind, women, flag=0))
    close(found[4], mean_risks(fit, kind, women, g="c") / mean_risks(fit, kind, women, g="a"))
    assert ("se" in fit.risks("g")) == (kind != "penalised")


def test_a_lone_exposure_has_the_textbook_errors():
    fit, groups = lk.fit("y ~ flag", ROWS), ROWS.groupby("flag")["y"]
    risk, size = groups.mean().to_numpy(), groups.size().to_numpy()
    close(fit.risks("flag")[["risk", "se"]].T, [risk, np.sqrt(risk * (1 - risk) / size)])
    log_se, ratio = np.sqrt(np.sum((1 - risk) / risk / size)), risk[1] / risk[0]
    found = fit.marginal_effects(0.9, scale="ratio").loc["flag"]
    close(
        found[:4], ratio * np.array([1, log_se, *np.exp(1.6448536270 * log_se * np.array([-1, 1]))])
    )


def test_the_index_and_the_default_values():
    fit = lk.fit("y ~ x + g + w", ROWS)
    assert list(fit.risks("g").columns) == ["risk", "se", "lower", "upper"]
    assert (fit.risks("g").index.name, list(fit.risks("g").index)) == ("g", ["a", "b", "c"])
    assert list(fit.risks("g", "B".lower()).index) == ["b"]
    assert list(fit.risks("w").index) == [1, 2, 3]
    close(fit.risks("x").index, ROWS.x.quantile([0, 0.25, 0.5, 0.75, 1]))
    close(
        lk.fit("y ~ x", ROWS, weights="w").risks("x").index,
        lk.fit("y ~ x", repeat(ROWS)).risks("x").index,
    )
    assert lk.fit("k ~ x + g", ROWS).risks("x", 50, by="g").index.names == ["g", "class", "x"]


def test_limits_stay_between_zero_and_one():
    assert (
        lk.fit("y ~ z", ROWS[:25])
        .risks("z", [-9, 9])[["lower", "upper"]]
        .stack()
        .between(0, 1)
        .all()
    )


def test_a_group_may_be_any_column_of_the_training_table(tmp_path):
    rows = ROWS.assign(band=pd.Categorical(ROWS.sex.where(ROWS.z < 1), ["m", "f"], ordered=True))
    fit = lk.fit("y ~ x + flag", rows)
    with pytest.raises(ValueError, match=r"'band' is not among them.*data="):
        fit.risks("flag", by="band")
    fit.save(tmp_path / "model.json")
    found = lk.load(tmp_path / "model.json").risks("flag", 1, "band", data=rows[::-1])["risk"]
    assert list(found.index) == [("m", 1), ("f", 1), ("(missing)", 1)]
    close(found.iloc[2:], mean_risks(fit, "binary", rows[rows.band.isna()], flag=1))


def test_an_empty_cell_blanks_only_its_own_group():
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ g * sex", ROWS[(ROWS.g != "c") | (ROWS.sex != "m")])
    with pytest.warns(lk.DataWarning, match="cannot determine some risks of 'g'"):
        risks = fit.risks("g", by="sex")["risk"]
    assert list(risks.index[risks.isna()]) == [("m", "c")]


def test_a_group_in_which_a_variable_is_never_observed_has_no_effect_of_it():
    fit = lk.fit(
        "y ~ z + g",
        ROWS.assign(z=ROWS.z.where((ROWS.g != "c") & (ROWS.x < 65))),
        missing="indicator",
    )
    assert list(fit.marginal_effects(by="g")["estimate"].xs("z", level=1).isna()) == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda fit: fit.risks("X"), "no variable 'X'. Did you mean 'x'"),
        (lambda fit: fit.risks("g", "d"), "'d' is not among the levels"),
        (lambda fit: fit.risks("x", ["old"]), "'old' is not a finite number"),
        (lambda fit: fit.risks("x", np.nan), "not a finite number"),
        (lambda fit: fit.risks("x", []), "from 1 to"),
        (lambda fit: fit.risks("g", by="x"), "300 values"),
        (lambda fit: fit.risks("g", by=["x"]), "one column's name"),
        (lambda fit: fit.risks("g", level=95), "level must"),
        (lambda fit: fit.marginal_effects(scale="odds"), "'difference' or 'ratio'"),
        (lambda fit: fit.marginal_effects(scale="ratio", derivative=True), "cannot go with"),
    ],
)
def test_bad_requests_are_named(ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(lk.fit("y ~ x + g", ROWS))


def test_a_conditional_fit_has_no_risks():
    with pytest.raises(lk.NotValid, match="strata's own odds"):
        fit_kind("conditional", "x").risks("x")
