"""A survey whose rows also lie in sites. `grouped/r_values.R` builds the same rows for R."""

from functools import partial
from itertools import accumulate

import numpy as np
import pandas as pd
import paper_support
from scipy import special, stats

in_r = partial(paper_support.in_r, folder="grouped")


def _draw():
    draws = accumulate(range(3599), lambda x, _: 16807 * x % 2147483647, initial=123456789)
    u, i = np.reshape([*draws], (6, 600)) / 2147483647, np.arange(600)
    x, age, g = special.ndtri(u[0]), 20 + (70 * u[1]).astype(int), (3 * u[2]).astype(int)
    s, site = i % 8, np.sqrt(i * 3).astype(int)
    p, o, n = i // 8 % (2 + s % 3), (age - 55) / 100, 1 + (9 * u[5]).astype(int)
    eta = 0.7 * x + 0.5 * (g == 1) + o + np.sin(7 * s + 3 * p) / 2 + 1.5 * np.sin(5 * site) - 0.4
    latent = eta + special.logit(u[4])
    rows = pd.DataFrame({"x": x, "age": age, "g": np.array(list("abc"))[g], "o": o, "site": site})
    rows = rows.assign(y=1 * (latent > 0), k=np.digitize(latent, [-0.8, 0.6]), n=n)
    rows = rows.assign(events=stats.binom.ppf(u[4], n, special.expit(eta)).astype(int))
    rows = rows.assign(s=s, p=p, N=6 + s, w=10 + 90 * u[3] + 20 * s, fraction=(6 + s) / 20)
    gappy = np.where((s == 2) & (p == 1) | (i % 13 == 0), np.nan, x)
    jackknife = {f"jk{k}": rows.w * (site % 10 != k) / 0.9 for k in range(10)}
    halves = {f"half{k}": rows.w * 2 * (np.sin(k * (site + 1) ** 2) > 0) for k in range(1, 13)}
    return rows.assign(gappy=gappy, alone=np.where(s == 3, 10 + p, s), **jackknife, **halves)


ROWS = _draw()
