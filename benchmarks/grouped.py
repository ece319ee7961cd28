"""A random intercept against lme4 and GPBoost, and a survey's fit against the clustered one."""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.families import GROWTH, time_fit
from benchmarks.family_fits import COLUMNS, GROUP_SIZE, table
from benchmarks.formats import duration, ratio, verdict
from benchmarks.formats import table as tabulate
from benchmarks.results import Entry, Record, versions
from benchmarks.rscript import run_r

MIXED, SURVEY = "mixed", "survey"
_TARGETS = {"glmer": 20, "GPBoost": 1}
_LIMIT, _SURVEY_TARGET, _RUNS = 120.0, 1.5, 7
# It prints the version, and then the seconds and the standard deviation unless it is cut off.
_GLMER = """
suppressMessages(library(lme4))
given <- commandArgs(TRUE)
rows <- read.csv(given[1])
formula <- reformulate(c(grep("^x", names(rows), value = TRUE), "(1 | group)"), "y")
cat(sprintf('"%s"\\n', packageVersion("lme4")))
setTimeLimit(elapsed = as.numeric(given[2]))
seconds <- system.time(fit <- try(glmer(formula, rows, binomial)))[["elapsed"]]
if (seconds < 0.99 * as.numeric(given[2])) cat(sprintf("[%f, %f]\\n", seconds, getME(fit, "theta")))
"""


def measure_mixed(seed: int, quick: bool) -> Record:
    """The entries are ours, the two rivals', and ours on more rows."""
    rows = 2_000 if quick else 200_000
    ours, boost = Entry("logitkit", "logitkit"), Entry("GPBoost", "gpboost")
    larger = Entry(f"logitkit, {GROWTH} times the rows", "logitkit")
    for entry, size in ((ours, rows), (boost, rows), (larger, GROWTH * rows)):
        if (sd := time_fit(entry, MIXED, size, seed, _LIMIT)) is not None:
            entry.figures["sd"] = sd
    glmer = Entry("glmer", "lme4", note="needs R and lme4")
    if lines := run_r(_GLMER, table(MIXED, rows, seed), _LIMIT):
        glmer = Entry(glmer.name, f"lme4 {lines[0]}", runs=1)
        if lines[1:]:
            glmer.seconds, glmer.figures["sd"] = lines[1]
        else:
            glmer.stop(_LIMIT)
    shape = f"{rows:,} x {COLUMNS[MIXED]} in {rows // GROUP_SIZE:,} groups"
    return Record([ours, glmer, boost, larger], seed, shape)


def tabulate_mixed(record: Record) -> str:
    first = record.entries[0]

    def write_row(own: Entry) -> list[str]:
        sd = f"{own.figures['sd']:.4f}" if own.figures else ""
        row, seconds = [own.name, duration(own.seconds) or own.note, sd], own.seconds or own.cut_off
        if own is first or not (seconds and first.seconds):
            return [*row, "", ""]
        times, target = seconds / first.seconds, _TARGETS.get(own.name)
        if target is None:
            return [*row, f"{times:.1f}x as long", ""]
        lead = "at least " * bool(own.cut_off) + ratio(times)
        return [*row, lead, verdict(f"{target}x", times >= target)]

    rows = [*map(write_row, record.entries)]
    return tabulate(f"On {record.shape}, Time, Its SD, We are, Target", rows)


def measure_survey(seed: int, quick: bool) -> Record:
    """The entries are in pairs: a survey's fit, and the clustered one with the same units."""
    from logitkit import Survey, fit

    rows, entries = 2_000 if quick else 200_000, []
    frame = table(MIXED, rows, seed).assign(w=np.random.default_rng(seed).uniform(1, 9, rows))
    formula = "y ~ " + " + ".join(frame.filter(like="x"))
    for units in (100, rows // GROUP_SIZE):
        frame = frame.assign(unit=frame["group"] % units, stratum=frame["group"] % (units // 2))
        ways: list[dict[str, Any]] = [
            {"survey": Survey("w", "stratum", "unit")},
            {"sampling_weights": "w", "cluster": "unit"},
        ]
        calls = [partial(fit, formula, frame, **options) for options in ways]
        # In turn, so that both meet the same noise.
        best = np.min([[_time(call) for call in calls] for _ in range(_RUNS)], axis=0).tolist()
        entries += [Entry(f"{units:,}", versions("logitkit"), own, _RUNS) for own in best]
    return Record(entries, seed, f"{rows:,} x {COLUMNS[MIXED]}")


def _time(call: partial[Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def tabulate_survey(record: Record) -> str:
    rows = []
    for survey, clustered in zip(record.entries[::2], record.entries[1::2], strict=True):
        times = (survey.seconds or np.nan) / (clustered.seconds or np.nan)
        met = verdict(f"within {_SURVEY_TARGET}x", times <= _SURVEY_TARGET)
        seconds = [duration(own.seconds) for own in (survey, clustered)]
        rows.append([survey.name, *seconds, f"{times:.2f}x as long", met])
    return tabulate(f"Units in {record.shape}, Survey, Clustered, It takes, Target", rows)
