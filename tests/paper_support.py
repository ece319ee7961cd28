"""What the tests of a paper's statistics share: R's values, and a table for every kind of fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from shared_data import SHARED


def in_r(name, folder="paper"):
    """What R gave. The file has each value's call, and `r_values.R` makes it."""
    text = (Path(__file__).parent / folder / "r_values.json").read_text(encoding="utf-8")
    return np.array(json.loads(text)[name]["value"])


def read(name):
    return pd.read_csv(SHARED / "reference" / "data" / f"{name}.csv")


def close(got, expected, rtol=1e-7, atol=1e-10):
    assert_allclose(np.asarray(got, dtype=float), expected, rtol=rtol, atol=atol)


def _draw(rows=300):
    rng = np.random.default_rng(17)
    x, z, g = rng.normal(50, 10, rows), rng.normal(size=rows), rng.choice(list("abc"), rows)
    flag, sex = rng.integers(0, 2, rows), rng.choice(["m", "f"], rows)
    eta = ((x - 50) / 12) ** 2 / 2 + 0.6 * z + 0.7 * (g == "b") + flag * (sex == "f") - 1
    latent, n = eta + rng.logistic(size=rows), rng.integers(1, 5, rows)
    frame = pd.DataFrame({"x": x, "z": z, "g": g, "flag": flag, "sex": sex, "y": 1 * (latent > 0)})
    frame = frame.assign(k=np.digitize(latent, [-0.7, 0.7]), n=n, w=rng.integers(1, 4, rows))
    frame = frame.assign(s=rng.binomial(n, 1 / (1 + np.exp(-eta))), o=rng.normal(size=rows) / 3)
    best = pd.Series(latent).groupby(np.arange(rows) // 3).transform("max")
    return frame.assign(
        site=np.arange(rows) // 12, set=np.arange(rows) // 3, case=1 * (latent == best)
    )


ROWS = _draw()
# The response and the options of each kind of fit.
KINDS = {
    "binary": ("y", {}),
    "first class": ("y", {"positive": 0}),
    "offset": ("y", {"offset": "o"}),
    "weights": ("y", {"weights": "w"}),
    "sampling": ("y", {"sampling_weights": "w"}),
    "trials": ("s", {"trials": "n"}),
    "clustered": ("y", {"cluster": "site"}),
    "HC3": ("y", {"cov": "HC3"}),
    "firth": ("y", {"firth": True}),
    "penalised": ("y", {"C": 0.5}),
    "multinomial": ("k", {"reference": 1}),
    "ordinal": ("k", {"order": [0, 1, 2]}),
    "conditional": ("case", {"strata": "set"}),
}


def fit_kind(kind, terms, rows=ROWS):
    import logitkit as lk

    response, options = KINDS[kind]
    return lk.fit(f"{response} ~ {terms}", rows, **options)


def weigh(kind, rows=ROWS):
    """Each row's weight in a mean."""
    column = {"weights": "w", "sampling": "w", "trials": "n"}.get(kind)
    return np.ones(len(rows)) if column is None else rows[column].to_numpy(float)


def repeat(rows, column="w"):
    return rows.loc[rows.index.repeat(rows[column])].reset_index(drop=True)
