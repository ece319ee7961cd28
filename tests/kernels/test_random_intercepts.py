"""The derivatives of the likelihood with a random intercept, and its quadrature rule."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from logitkit.design.compiled import design_of
from logitkit.kernels.groups import make_rule
from logitkit.objective.likelihoods.random_intercepts import LADDER, SETTLED, RandomIntercepts


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("sd", [0, 0.01, -1, 5])
def test_the_derivatives_are_those_of_the_loss(sd):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(40), [1, 2, 3, 7, 60] * 8)
    rows, coef = len(group), np.array([0.5, -1, 0.2, sd])
    design, labels = design_of(rng.normal(size=(rows, 3))), rng.integers(0, 2, rows, np.int32)
    rough = RandomIntercepts(labels, group, group, rng.uniform(1, 3, rows), rng.normal(size=rows))
    own = replace(rough, points=rough.count_points(design, coef, SETTLED))
    _, gradient, hessian = own.expansion(design, coef)
    ends = [[own.evaluate(design, coef + h * side) for side in (1, -1)] for h in np.eye(4) * 1e-4]
    assert_allclose(gradient, [(up[0] - down[0]) / 2e-4 for up, down in ends], 1e-6, 1e-5)
    assert_allclose(hessian, [(up[1] - down[1]) / 2e-4 for up, down in ends], 1e-4, 1e-4)


@pytest.mark.parametrize("count", [LADDER[0], 128, LADDER[-1]])
def test_each_rule_gives_the_normals_moments(count):
    nodes, logs = make_rule(count)
    weights = np.exp(logs - nodes**2 / 2)
    moments = [weights @ nodes**k for k in range(2, 15, 2)]
    assert_allclose([weights.sum(), *moments], [1, *special.factorial2(range(1, 14, 2))], 1e-10)
