"""Scorecards from one package, in a process of its own: one timed, and some held out.

python -m benchmarks.scorecard_fits PACKAGE ROWS SEED FOLDER
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

NUMBERS, FACTORS, FOLDS, REPEATS = 24, 6, 5, 2


def draw(rows: int, seed: int) -> pd.DataFrame:
    """Skewed amounts, counts and levels, of which a third have no effect and some have gaps."""
    rng, columns = np.random.default_rng(seed), {}
    risk = np.full(rows, -2.5)
    for j in range(NUMBERS):
        z = rng.normal(size=rows)
        risk += [0.3 * z, 0.2 * np.abs(z), 0][j % 3]
        values = np.exp(z + 8).round(2) if j % 2 else (4 * z + 20).round()
        columns[f"x{j}"] = np.where(rng.random(rows) < 0.05 * (j % 4 == 0), np.nan, values)
    for j in range(FACTORS):
        codes = rng.integers(count := 4 + 8 * j, size=rows)
        risk += rng.normal(0, 0.3 * bool(j % 3), count)[codes]
        columns[f"g{j}"] = pd.Categorical.from_codes(codes, [f"l{k}" for k in range(count)])
    return pd.DataFrame(columns | {"y": (risk + rng.logistic(size=rows) > 0).astype(int)})


# Each fits a card, and returns what gives new rows' probabilities.
def _logitkit(rows: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    from logitkit import fit

    fitted = fit("y ~ .", rows, scorecard=True)
    fitted.scorecard()
    return lambda new: fitted.predict_proba(new)[1]


def _optbinning(rows: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X = rows.drop(columns="y")
    text = [name for name in X if X[name].dtype.kind not in "iuf"]
    bins = BinningProcess(list(X), categorical_variables=text)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(bins, LogisticRegression(max_iter=1000), "pdo_odds", scale)
    as_text = dict.fromkeys(text, object)
    card.fit(X.astype(as_text), rows["y"], metric_missing="empirical", metric_special="empirical")
    return lambda new: card.predict_proba(new[list(X)].astype(as_text))[:, 1]


def main(package: str, rows: str, seed: str, folder: str) -> None:
    """Prints the version, the seconds, and then the mean held-out AUC on each table."""
    warnings.simplefilter("ignore")
    fit = _logitkit if package == "logitkit" else _optbinning
    print(json.dumps(version(package)))
    fit(draw(2_000, int(seed)))
    frame, start = draw(int(rows), int(seed)), time.perf_counter()
    fit(frame)
    print(json.dumps(time.perf_counter() - start))
    areas = {}
    for path in sorted(Path(folder).glob("*.csv")):
        table, rng = pd.read_csv(path), np.random.default_rng(int(seed))
        folds = [rng.permutation(len(table)) % FOLDS for _ in range(REPEATS)]
        splits = ((table[own != k], table[own == k]) for own in folds for k in range(FOLDS))
        areas[path.stem] = np.mean([roc_auc_score(b["y"], fit(a)(b)) for a, b in splits])
    print(json.dumps(areas))


if __name__ == "__main__":
    main(*sys.argv[1:])
