"""Bootstrap validation, against `validate` in R's package rms."""

import time

import numpy as np
import pandas as pd

from benchmarks.formats import duration, ratio, table, verdict
from benchmarks.results import Entry, Record, versions
from benchmarks.rscript import run_r

VALIDATION = "validation"
TARGET_SPEEDUP = 5
_COLUMNS, _RUNS = 20, 3
# It prints the version, and then each run's seconds and corrected calibration slope.
_RIVAL = """
suppressMessages(library(rms))
given <- commandArgs(TRUE)
fit <- lrm(y ~ ., read.csv(given[1]), x = TRUE, y = TRUE)
cat(sprintf('"%s"\\n', packageVersion("rms")))
for (run in seq_len(given[3])) {
  seconds <- system.time(found <- validate(fit, B = as.integer(given[2])))[["elapsed"]]
  cat(sprintf("[%f, %f]\\n", seconds, found["Slope", "index.corrected"]))
}
"""


def measure(seed: int, quick: bool) -> Record:
    from logitkit import fit

    rows, resamples = (500, 20) if quick else (5_000, 200)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, _COLUMNS))).add_prefix("x")
    eta = frame.to_numpy() @ rng.normal(size=_COLUMNS) / np.sqrt(_COLUMNS) - 1
    frame["y"] = (eta + rng.logistic(size=rows) > 0).astype(int)
    fitted, runs = fit("y ~ .", frame), []
    for _ in range(_RUNS):
        start = time.perf_counter()
        slope = fitted.validate(resamples).loc["calibration_slope", "corrected"]
        runs.append((time.perf_counter() - start, slope))
    ours = Entry("logitkit", versions("logitkit"), min(runs)[0], _RUNS, figures={"slope": slope})
    return Record(
        [ours, _time_rival(frame, resamples)],
        seed,
        f"{rows:,} x {_COLUMNS} with {resamples} resamples",
    )


def _time_rival(frame: pd.DataFrame, resamples: int) -> Entry:
    entry = Entry("rms::validate", "rms", note="needs R and rms")
    if not (lines := run_r(_RIVAL, frame, resamples, _RUNS)):
        return entry
    version, *runs = lines
    seconds, slope = min(runs)
    return Entry(entry.name, f"rms {version}", seconds, _RUNS, figures={"slope": slope})


def markdown(record: Record) -> str:
    rows = [
        [own.name, duration(own.seconds) or own.note, f"{own.figures.get('slope', np.nan):.3f}"]
        for own in record.entries
    ]
    if speedup := record.speedup:
        met = verdict(f"{TARGET_SPEEDUP}x", speedup >= TARGET_SPEEDUP)
        rows += [["We are", ratio(speedup), ""], ["Target", met, ""]]
    return table(f"On {record.shape}, Time, Corrected slope", rows)
