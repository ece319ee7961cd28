"""The null model's closed form, against the solver's fit of it."""

import numpy as np
import pytest

import logitkit as lk


@pytest.mark.parametrize("C", [np.inf, 1.0])
@pytest.mark.parametrize(
    ("response", "options"), [("y", {}), ("k", {"weights": "w"}), ("s", {"trials": "n"})]
)
def test_null_deviance_is_that_of_the_intercept(frame, response, options, C):
    alone = lk.fit(f"{response} ~ 1", frame, **options)
    fit = lk.fit(f"{response} ~ x", frame, C=C, **options)
    assert fit.null_deviance == pytest.approx(alone.deviance, rel=1e-12)


def test_a_class_of_tiny_weight_keeps_its_digits(frame):
    frame = frame.assign(w=np.where(frame.y, 1e-20, 1.0))
    events, others = 1e-20 * frame.y.sum(), (1 - frame.y).sum()
    expected = 2 * events * (1 + np.log(others / events))
    fit = lk.fit("y ~ x", frame, weights="w")
    assert fit.null_deviance == pytest.approx(expected, rel=1e-12, abs=0)
