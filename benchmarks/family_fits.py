"""One timed ordinal, conditional or mixed fit, in a process of its own.

python -m benchmarks.family_fits CASE PACKAGE ROWS SEED LIMIT
"""

import json
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

COLUMNS = {"ordinal": 20, "conditional": 10, "mixed": 10}
LEVELS = STRATUM_SIZE = 5
GROUP_SIZE, _RUNS = 10, 3


def table(case: str, rows: int, seed: int) -> pd.DataFrame:
    rng, columns = np.random.default_rng(seed), COLUMNS[case]
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / np.sqrt(columns)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(columns)])
    if case == "ordinal":
        return frame.assign(
            y=np.digitize(eta + rng.logistic(size=rows), np.linspace(-2, 2, LEVELS - 1))
        )
    if case == "mixed":
        group = rng.permutation(rows) // GROUP_SIZE
        eta += rng.normal(size=rows // GROUP_SIZE)[group] - 0.5
        return frame.assign(y=(eta + rng.logistic(size=rows) > 0).astype(int), group=group)
    utility = (eta + rng.gumbel(size=rows)).reshape(-1, STRATUM_SIZE)
    chosen = utility == utility.max(axis=1, keepdims=True)
    return frame.assign(y=chosen.ravel().astype(int), stratum=np.arange(rows) // STRATUM_SIZE)


# Each returns the call to time, which gives a figure (the loss, or a mixed model's standard
# deviation) and any standard errors.
def _logitkit(case: str, frame: pd.DataFrame) -> Callable[[], tuple[float, Any]]:
    from logitkit import fit

    options: dict[str, Any] = (
        {"order": range(LEVELS)} if case == "ordinal" else {"strata": "stratum"}
    )

    def run() -> tuple[float, Any]:
        if case == "mixed":
            result = fit("y ~ . + (1 | group)", frame)
            return result.random_sd["group"], result.se
        result = fit("y ~ .", frame, **options)
        return -result.loglik, result.se

    # Fresh memory is slow, so the warm-up needs the whole problem.
    run()
    return run


def _statsmodels(case: str, frame: pd.DataFrame) -> Callable[[], tuple[float, Any]]:
    from statsmodels.discrete.conditional_models import ConditionalLogit
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    X, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()

    def run() -> tuple[float, Any]:
        if case == "ordinal":
            model = OrderedModel(y, X, distr="logit")
        else:
            model = ConditionalLogit(y, X, groups=frame["stratum"].to_numpy())
        result = model.fit(method="bfgs", maxiter=10_000, disp=False)
        return -result.llf, result.bse

    return run


def _gpboost(case: str, frame: pd.DataFrame) -> Callable[[], tuple[float, Any]]:
    from gpboost import GPModel

    X, y = frame.filter(like="x").assign(one=1.0).to_numpy(), frame["y"].to_numpy()
    cores = len(os.sched_getaffinity(0))  # its default, which it would otherwise announce

    def run() -> tuple[float, Any]:
        model = GPModel(
            group_data=frame["group"].to_numpy(),
            likelihood="bernoulli_logit",
            num_parallel_threads=cores,
        )
        return np.sqrt(np.ravel(model.fit(y, X).get_cov_pars())[0]), None

    return run


def main(case: str, package: str, rows: str, seed: str, limit: str) -> None:
    """Prints the version, and then a line for each fit that ends within `limit` seconds."""
    warnings.simplefilter("ignore")
    prepare = {"logitkit": _logitkit, "statsmodels": _statsmodels, "gpboost": _gpboost}[package]
    run = prepare(case, table(case, int(rows), int(seed)))
    print(json.dumps(version(package)), flush=True)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    for _ in range(_RUNS):
        start = time.perf_counter()
        figure, _ = run()
        seconds = time.perf_counter() - start
        print(json.dumps([seconds, float(figure)]), flush=True)
        if seconds > 10:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
