"""The query leaves out the rows that `predict` does, and scores new levels as it does."""

import numpy as np
import pytest

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")


@pytest.mark.parametrize("cell", ["au", "dw"])
@pytest.mark.parametrize(
    "formula", ["y ~ g * h", "kind ~ 0 + g:h + x", "y ~ C(g, contr.helmert) * h + x:g:h"]
)
def test_an_empty_cell(engine, train, formula, cell):
    empty = (train.g + train.h == cell).to_numpy()
    fit = lk.fit(formula, train[~empty], firth=True)
    assert (engine.agrees(fit, train) == ~empty).all()


@pytest.mark.parametrize("options", [{}, {"order": ["low", "mid", "high"]}])
def test_a_broken_collinearity(engine, train, options):
    train["sum"] = 1e6 + train.x / 3 + 1.8 * train.z + (train.g == "b")
    fit = lk.fit("kind ~ x + z + g + sum", train, **options)
    train.loc[:4, "sum"] += 0.01
    assert np.flatnonzero(~engine.agrees(fit, train)).tolist() == [0, 1, 2, 3, 4]


def test_a_collinearity_within_strata(engine, train):
    train["set"] = train.index // 5
    train["age"] = 20.0 + train["set"] % 7
    fit = lk.fit("y ~ x + age", train, strata="set")
    train.loc[[6, 11], "age"] += 1
    train.loc[11, "x"] = np.nan
    assert np.flatnonzero(~engine.agrees(fit, train)).tolist() == [5, 6, 7, 8, 9, 11]


@pytest.mark.parametrize(
    "formula", ["y ~ g + x", "kind ~ g * h + x:g", "y ~ C(n) * g + C(z // 3) + I(g == 'a')"]
)
@pytest.mark.parametrize("missing", ["drop", "indicator"])
@pytest.mark.filterwarnings("ignore:Dropped")
def test_new_levels_under_a_penalty(engine, train, new, formula, missing):
    train.loc[:9, "g"] = None
    scored = engine.agrees(lk.fit(formula, train, C=1, missing=missing), new)
    assert scored[[19, 24, 25, 27, 28]].all()
    assert scored[23] == (missing == "indicator")


def test_one_event_in_each_set_despite_ties(engine, train):
    train["set"] = train.index % 50
    fit = lk.fit("y ~ flag", train, strata="set")
    assert engine.agrees(fit, train).all()
    assert fit.predict(train).groupby(train["set"]).sum().eq(1).all()
