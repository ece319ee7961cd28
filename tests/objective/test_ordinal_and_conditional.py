"""The two likelihoods against finite differences, and their separation against a linear program."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import gammaln

import logitkit as lk
from logitkit.design.compiled import design_of
from logitkit.objective.likelihoods.conditional import Conditional
from logitkit.objective.likelihoods.ordinal import Ordinal
from logitkit.partitions.threads import numeric_context


@pytest.fixture(autouse=True)
def as_in_a_fit():
    with numeric_context():
        yield


def ordinal(rng):
    labels, offset = rng.integers(0, 5, 80), np.tile(rng.normal(size=80), (2, 1))
    design = design_of(np.vstack([np.ones(80), rng.normal(size=(2, 80))]).T)
    return design, Ordinal(labels, rng.random(80), offset, 5), np.r_[rng.normal(size=3), 1, 1.2, 3]


def conditional(rng):
    sizes = rng.integers(2, 30, 25)
    stratum = np.repeat(range(25), sizes)
    is_event = np.concatenate([np.arange(size) < rng.integers(1, size) for size in sizes])
    offset, *columns = rng.normal(size=(4, len(stratum)))
    likelihood = Conditional(is_event, stratum, rng.random(25)[stratum], offset)
    return design_of(np.transpose(columns)), likelihood, rng.normal(size=3)


@pytest.mark.parametrize("make", [ordinal, conditional])
@pytest.mark.parametrize("in_limit", [False, True])
def test_derivatives_and_margins(make, in_limit):
    rng = np.random.default_rng(0)
    design, likelihood, coef = make(rng)
    chosen, steps = rng.random(likelihood.margin_count) < 0.7, np.eye(len(coef))
    if in_limit:
        likelihood = likelihood.in_limit(chosen)
    ends = [[likelihood.evaluate(design, coef + h * e) for e in steps] for h in (1e-5, -1e-5)]
    slope, bend = (
        np.array([a[k] - b[k] for a, b in zip(*ends, strict=True)]) / 2e-5 for k in (0, 1)
    )
    assert_allclose(likelihood.evaluate(design, coef)[1], slope, atol=1e-6)
    assert_allclose(design.rmatvec(likelihood.residuals(design, coef))[0], slope[:3], atol=1e-6)
    assert_allclose(likelihood.hessian(design, coef), bend, atol=1e-6)
    A = np.array([likelihood.margins(design, e, False)[chosen] for e in steps])
    assert_allclose(likelihood.margin_gram(design, chosen), A @ A.T, atol=1e-9)


def test_crossed_thresholds_have_an_infinite_loss():
    design, likelihood, coef = ordinal(np.random.default_rng(0))
    assert likelihood.evaluate(design, coef[[0, 1, 2, 4, 3, 5]])[0] == np.inf


def test_a_large_stratum_keeps_its_digits_at_any_scores():
    is_event = np.arange(1000) < 500
    design = design_of(1.0 * is_event[:, None])
    likelihood = Conditional(is_event, np.zeros(1000, int))

    def loss(coef):
        return likelihood.evaluate(design, np.array([coef]))[0]

    assert_allclose(loss(0.0), gammaln(1001) - 2 * gammaln(501))
    assert_allclose(loss(-5000.0), 500 * 5000)
    # Nearly all of the chance of any other subset is in the 500 x 500 single swaps.
    assert_allclose(loss(200.0), 500**2 * np.exp(-200), rtol=1e-9)
    assert_allclose(likelihood.hessian(design, np.array([200.0])), 500**2 * np.exp(-200), rtol=1e-9)


def infinite_by_program(margins, names):
    """The sign of each parameter that some direction with no falling margin moves."""
    signs = {}
    for name, unit in zip(names, np.eye(len(names)), strict=True):
        up, down = (
            optimize.linprog(side * unit, -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun
            < -1e-7
            for side in (-1, 1)
        )
        if up or down:
            signs[name] = int(up) - int(down)
    return signs


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["ordinal", "conditional"])
def test_infinite_terms_are_those_of_the_linear_program(family, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=20).round(1), rng.permutation(20) < 4, rng.integers(0, 3, 20)]
    score = X @ rng.normal(size=3) * 3 + rng.logistic(size=20)
    names, site = ["a", "b", "c"], np.arange(20) // 5
    if family == "ordinal":
        y, options = score.argsort().argsort() // 5, {"order": range(4)}
        cuts = np.eye(3)
        margins = [np.r_[-x, cuts[k]] for x, k in zip(X, y, strict=True) if k < 3]
        margins += [np.r_[x, -cuts[k - 1]] for x, k in zip(X, y, strict=True) if k > 0]
        names += ["0|1", "1|2", "2|3"]
    else:
        y = 1 * (score.reshape(4, 5).argsort().argsort().ravel() > site)
        options = {"strata": "site"}
        events, others = np.nonzero((y[:, None] > y) & (site[:, None] == site))
        margins = X[events] - X[others]
    data = pd.DataFrame(X, columns=names[:3]).assign(y=y, site=site)
    with warnings.catch_warnings(action="ignore", category=lk.SeparationWarning):
        fit = lk.fit("y ~ a + b + c", data, **options)
    assert fit.converged
    assert fit.infinite == infinite_by_program(np.array(margins), names)
