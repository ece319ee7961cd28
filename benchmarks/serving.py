"""Scoring one row: by the exported module, `Fit.predict_proba` and a scikit-learn pipeline."""

import timeit
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.formats import ratio, table, verdict
from benchmarks.results import Entry, Record, versions

SERVING = "serving"
_NUMBERS, _FACTORS, _RUNS = 15, 5, 15
_TARGETS = {
    "`to_python()`": 100,
    "`Fit.predict_proba` of a dict": 10,
    "`Fit.predict_proba` of a Series": 10,
}


def measure(seed: int, quick: bool) -> Record:
    """The pipeline comes first."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    from logitkit import fit

    rng = np.random.default_rng(seed)
    numbers = pd.DataFrame(rng.normal(size=(2000, _NUMBERS))).add_prefix("x")
    levels = pd.DataFrame(rng.choice(list("abcdef"), (2000, _FACTORS))).add_prefix("g")
    X, y = numbers.join(levels), rng.integers(0, 2, 2000)
    coder = make_column_transformer((StandardScaler(), [*numbers]), (OneHotEncoder(), [*levels]))
    pipeline = make_pipeline(coder, LogisticRegression()).fit(X, y)
    fitted, module = fit("y ~ .", X.assign(y=y)), dict[str, Any]()
    exec(fitted.to_python(), module)
    frame, series, row = X[:1], X.iloc[0], X[:1].to_dict("records")[0]
    calls = [
        lambda: pipeline.predict_proba(frame),
        lambda: module["predict_proba"](row),
        lambda: fitted.predict_proba(row),
        lambda: fitted.predict_proba(series),
    ]
    count = 5 if quick else 100
    # In turn, so that all meet the same noise.
    runs = [[timeit.timeit(call, number=count) / count for call in calls] for _ in range(_RUNS)]
    names = {"scikit-learn pipeline": "scikit-learn"} | dict.fromkeys(_TARGETS, "logitkit")
    entries = [
        Entry(name, versions(package), seconds, _RUNS)
        for (name, package), seconds in zip(names.items(), np.min(runs, 0).tolist(), strict=True)
    ]
    return Record(entries, seed, f"{_NUMBERS} numbers and {_FACTORS} factors")


def markdown(record: Record) -> str:
    rows = []
    for own in record.entries:
        times, lead = (record.entries[0].seconds or np.nan) / (own.seconds or np.nan), ["", ""]
        if target := _TARGETS.get(own.name):
            lead = [ratio(times), verdict(f"{target}x", times >= target)]
        rows.append([own.name, f"{1e6 * (own.seconds or np.nan):,.1f} µs", *lead])
    return table(f"One row of {record.shape}, Time, We are, Target", rows)
