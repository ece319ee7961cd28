"""Rubin's rules."""

import pickle

import numpy as np
import pytest
from paper_support import KINDS, ROWS, close, fit_kind, in_r, read
from scipy import stats
from shared_data import needs_shared

import logitkit as lk


def impute(k):
    return ROWS.assign(
        z=ROWS.z.where(ROWS.o < 0.2, np.random.default_rng(k).normal(size=len(ROWS)))
    )


@needs_shared
def test_the_pooled_figures_are_mices():
    people = read("titanic")
    place = np.arange(1, len(people) + 1)
    tables = (
        people.assign(age=people.age.where(people.age.notna(), 10 + place * k % 41))
        for k in range(1, 5)
    )
    pooled = lk.pool(lk.fit("survived ~ sex + age + passengerClass", rows) for rows in tables)
    found = [
        pooled.coef,
        pooled.se,
        pooled.df,
        pooled.p_value,
        *pooled.confint().to_numpy().T,
        pooled.fmi,
    ]
    close(np.transpose(found), in_r("pool"), rtol=1e-5, atol=0)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"penalised"}))
def test_rubins_rules_hold_for_every_kind_of_fit(kind):
    fits = [fit_kind(kind, "z + g", impute(k)) for k in range(3)]
    pooled, coefs = lk.pool(fits), np.array([fit.coef for fit in fits])
    within, between = (
        np.mean([fit.se**2 for fit in fits], axis=0),
        4 / 3 * coefs.var(axis=0, ddof=1),
    )
    complete, share = (
        24 if kind == "clustered" else fits[0].nobs - fits[0].n_params,
        between / (within + between),
    )
    old, observed = 2 / share**2, (complete + 1) / (complete + 3) * complete * (1 - share)
    df = old * observed / (old + observed)
    close([pooled.coef, pooled.se**2, pooled.df], [coefs.mean(axis=0), within + between, df])
    close(pooled.p_value, 2 * stats.t.sf(abs(pooled.coef / pooled.se), df))
    upper = (pooled.coef + stats.t.ppf(0.95, df) * pooled.se).to_numpy().T.ravel()
    close(pooled.odds_ratios(level=0.9)["upper"], np.exp(upper))
    assert "Rubin's rules over 3 imputations" in pooled.summary()
    table = lk.table(pooled).to_frame().xs("z", level="variable").to_numpy()
    close(table[:, 2:5], pooled.odds_ratios().reset_index().query("term == 'z'").iloc[:, -3:])


def test_equal_fits_lose_nothing_and_a_pool_pickles():
    fit = lk.fit("y ~ z", ROWS)
    pooled = pickle.loads(pickle.dumps(lk.pool([fit, fit])))
    close([pooled.se, pooled.df], [fit.se, [298 * 299 / 301] * 2])
    close(
        pooled.odds_ratios(per={"z": -2}).loc["z"],
        pooled.odds_ratios().loc["z"].iloc[[0, 2, 1]] ** -2,
    )


def test_a_pooled_table_compares_the_same_values_in_every_imputation():
    fits = [lk.fit("y ~ rcs(z, [-1, 0, 1]) + g", impute(k)) for k in range(3)]
    table = lk.table(lk.pool(fits), crude=True, at={"z": [0, 1]}).to_frame().loc[("z", "1")]
    logs = [np.log(fit.odds_ratios(of="z", at=1, reference=0).iloc[0, 0]) for fit in fits]
    close(table["Adjusted", "odds_ratio"], np.exp(np.mean(logs)))
    crude = lk.pool(lk.fit("y ~ rcs(z, [-1, 0, 1])", impute(k)) for k in range(3))
    close(table["Crude"], lk.table(crude, at={"z": [0, 1]}).to_frame().loc[("z", "1")])


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ rcs(z, 3) + g", {}, r"knots of 'rcs\(z, 3\)'"),
        ("y ~ rcs(z, 3) + x", {}, r"the terms 'g\[T.b\]'"),
        ("y ~ g + rcs(z, 3)", {}, "order of their terms"),
        ("y ~ rcs(z, 3) + g", {"positive": 0}, "baseline"),
        ("y ~ rcs(z, 3) + g", {"cov": "HC0"}, "covariance"),
        ("y ~ rcs(z, 3) + g", {"C": 1.0}, "pooling of fit 2: a penalty"),
    ],
)
def test_fits_that_differ_are_refused(formula, options, cause):
    with pytest.raises(lk.NotValid, match=cause):
        lk.pool([lk.fit("y ~ rcs(z, 3) + g", impute(0)), lk.fit(formula, impute(1), **options)])


def test_a_scale_that_was_learned_and_too_few_fits_are_refused():
    fits = [lk.fit("y ~ scale(z)", impute(k)) for k in range(2)]
    for given, cause in [
        (fits, "learned from the rows"),
        (fits[0], "two fits"),
        ([ROWS, ROWS], "DataFrame"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lk.pool(given)


def test_fits_to_different_numbers_of_rows_are_warned_of():
    with pytest.warns(lk.DataWarning, match="from 100 to 300 observations"):
        lk.pool([lk.fit("y ~ z", ROWS[:100]), lk.fit("y ~ z", ROWS)])
