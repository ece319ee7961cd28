import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """A binary `y`, three classes `k`, successes `s` out of `n`, and columns for every role."""
    rng, rows = np.random.default_rng(7), 160
    x, z, group = rng.normal(size=rows), rng.normal(size=rows), rng.choice(list("abc"), rows)
    eta = 0.3 + 0.9 * x - 0.5 * z + 0.7 * (group == "b")
    p, trials = 1 / (1 + np.exp(-eta)), rng.integers(1, 6, rows)
    scores = np.column_stack([0 * eta, eta, z]) + rng.gumbel(size=(rows, 3))
    return pd.DataFrame(
        {
            "y": (rng.random(rows) < p).astype(int),
            "k": np.array(["p", "q", "r"])[scores.argmax(axis=1)],
            "s": rng.binomial(trials, p),
            "n": trials,
            "x": x,
            "z": z,
            "g": group,
            "flag": rng.integers(0, 2, rows),
            "w": rng.integers(0, 4, rows),
            "o": rng.normal(size=rows) / 2,
            "site": rng.integers(0, 25, rows),
        }
    )
