import numpy as np

from logitkit.kernels.elementary import exp_nonpositive, log1p_nonnegative

ULP = np.finfo(float).eps


def test_exp_is_right_to_a_few_units_in_the_last_place():
    x = -np.concatenate([[0.0], np.geomspace(1e-300, 708, 3000), np.linspace(0, 708, 5000)])
    np.testing.assert_allclose([exp_nonpositive(v) for v in x], np.exp(x), rtol=4 * ULP)


def test_exp_underflows_to_zero_and_passes_nan_on():
    assert [exp_nonpositive(v) for v in (-709.0, -1e100, -np.inf)] == [0, 0, 0]
    assert np.isnan(exp_nonpositive(np.nan))


def test_log1p_is_right_to_a_few_units_in_the_last_place():
    x = np.concatenate([[0.0], np.geomspace(1e-300, 1e6, 3000), np.linspace(0, 8, 5000)])
    np.testing.assert_allclose([log1p_nonnegative(v) for v in x], np.log1p(x), rtol=4 * ULP)
