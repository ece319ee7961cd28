"""One timed ordinal or conditional fit, to standard errors, in a process of its own.

python -m benchmarks.family_fits CASE PACKAGE ROWS SEED LIMIT
"""

import json
import signal
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

COLUMNS = {"ordinal": 20, "conditional": 10}
LEVELS = STRATUM_SIZE = 5
_RUNS = 3


def table(case: str, rows: int, seed: int) -> pd.DataFrame:
    rng, columns = np.random.default_rng(seed), COLUMNS[case]
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / np.sqrt(columns)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(columns)])
    if case == "ordinal":
        return frame.assign(
            y=np.digitize(eta + rng.logistic(size=rows), np.linspace(-2, 2, LEVELS - 1))
        )
    utility = (eta + rng.gumbel(size=rows)).reshape(-1, STRATUM_SIZE)
    chosen = utility == utility.max(axis=1, keepdims=True)
    return frame.assign(y=chosen.ravel().astype(int), stratum=np.arange(rows) // STRATUM_SIZE)


# Each returns the call to time, which gives the log-likelihood and the standard errors.
def _logitkit(case: str, frame: pd.DataFrame) -> Callable[[], tuple[float, Any]]:
    from logitkit import fit

    options: dict[str, Any] = (
        {"order": range(LEVELS)} if case == "ordinal" else {"strata": "stratum"}
    )

    def run() -> tuple[float, Any]:
        result = fit("y ~ .", frame, **options)
        return result.loglik, result.se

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
        return result.llf, result.bse

    return run


def main(case: str, package: str, rows: str, seed: str, limit: str) -> None:
    """Prints the version, and then a line for each fit that ends within `limit` seconds."""
    warnings.simplefilter("ignore")
    prepare = _logitkit if package == "logitkit" else _statsmodels
    run = prepare(case, table(case, int(rows), int(seed)))
    print(json.dumps(version(package)), flush=True)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    for _ in range(_RUNS):
        start = time.perf_counter()
        loglik, _ = run()
        seconds = time.perf_counter() - start
        print(json.dumps([seconds, -float(loglik)]), flush=True)
        if seconds > 10:
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
