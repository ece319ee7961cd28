"""The results as Markdown."""

from collections.abc import Callable

from benchmarks import (
    cluster,
    first_fit,
    grouped,
    growth,
    prediction,
    scorecards,
    serving,
    streamed,
    validation,
    whole_command,
)
from benchmarks.cases import CASES, RACES, VARIANTS
from benchmarks.contenders.peers import DEFAULT
from benchmarks.families import FAMILIES, GROWTH, TARGET_SPEEDUP
from benchmarks.formats import duration, megabytes, ratio, table, verdict
from benchmarks.results import Entry, Record
from benchmarks.startup import STARTUP, TARGET_SECONDS


def markdown(records: dict[str, Record]) -> str:
    races = {name: records[name] for name in CASES if name in records}
    variants = {name: records[name] for name in VARIANTS if name in records}
    families = {name: records[name] for name in FAMILIES if name in records}
    sections = {
        "Speed": _speed(races),
        "First fit and prediction": _section(first_fit.markdown, records.get(first_fit.FIRST_FIT)),
        "Variants": _speed(variants),
        "Against scikit-learn's default": _against_default(races | variants),
        "Ten times the rows": growth.markdown(records),
        "Ordinal and conditional": _families(families),
        "Random intercepts": _section(grouped.tabulate_mixed, records.get(grouped.MIXED)),
        "Surveys": _section(grouped.tabulate_survey, records.get(grouped.SURVEY)),
        "Scorecards": _section(scorecards.markdown, records.get(scorecards.SCORECARD)),
        "Scoring one row": _section(serving.markdown, records.get(serving.SERVING)),
        "Bootstrap validation": _section(validation.markdown, records.get(validation.VALIDATION)),
        "From a CSV to a saved model": _whole(records.get(whole_command.WHOLE_COMMAND)),
        "Streamed from Parquet": _section(streamed.markdown, records.get(streamed.STREAMED)),
        "On a Dask cluster": _section(cluster.markdown, records.get(cluster.CLUSTER)),
        "Prediction": _section(prediction.markdown, records.get(prediction.PREDICTION)),
        "Memory": _memory(races),
        "Start-up": _startup(records[STARTUP].entries if STARTUP in records else []),
        "Hardware and versions": _setting(records),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items() if body)


def _section(write: Callable[[Record], str], record: Record | None) -> str:
    return write(record) if record else ""


def _gap(entry: Entry) -> str:
    return "" if entry.gap is None else f"{entry.gap:.1e}" if entry.gap else "0"


def _speed(races: dict[str, Record]) -> str:
    def row(name: str, record: Record) -> list[str]:
        case, ours, rival = RACES[name], record.entries[0], record.fastest_rival
        speedup, target = record.least_speedup, ""
        if case.target and (speedup or not ours.time):
            bound = f"{case.target:g}x" if case.target >= 1 else f"within {1 / case.target:g}x"
            target = verdict(
                "fastest" if case.target == 1 else bound, (speedup or 0) >= case.target
            )
        read = record.read_seconds
        return [
            f"`{name}`",
            f"{record.shape}, {case.about}",
            duration(ours.seconds) or ours.note,
            f"{ours.seconds / read:,.1f}" if read and ours.seconds else "",
            _gap(ours),
            f"{rival.name}, {duration(rival.seconds)}" if rival else "none finished",
            ("" if rival else "at least ") + ratio(speedup) if speedup else "",
            target,
        ]

    header = "Case, Problem, logitkit, In reads of X, Our gap, Fastest rival, We are, Target"
    return table(header, (row(name, record) for name, record in races.items()))


def _against_default(races: dict[str, Record]) -> str:
    rows = [
        [f"`{name}`", duration(ours), duration(own.seconds), _gap(own), ratio(own.seconds / ours)]
        for name, record in races.items()
        for own in record.entries
        if own.name == DEFAULT.name and own.seconds and (ours := record.entries[0].seconds)
    ]
    return table("Case, logitkit, scikit-learn's default, Its gap, We are", rows)


def _families(records: dict[str, Record]) -> str:
    def row(name: str, record: Record) -> list[str]:
        ours, rival, larger = record.entries
        # A rival that was cut off, or stopped short of the optimum, needs at least this long.
        least, compared, target = rival.seconds or rival.cut_off, "", ""
        if least and ours.time:
            compared = ("" if rival.time else "at least ") + ratio(least / ours.time)
            target = verdict(f"{TARGET_SPEEDUP}x", least / ours.time >= TARGET_SPEEDUP)
        growth = larger.note
        if larger.seconds and ours.seconds:
            growth = f"{duration(larger.seconds)}, {larger.seconds / ours.seconds:.1f}x as long"
        return [
            f"`{name}`",
            f"{record.shape}, {FAMILIES[name].about}",
            duration(ours.seconds) or ours.note,
            f"{rival.name}, {duration(rival.seconds) or rival.note}",
            compared,
            target,
            growth,
        ]

    header = f"Case, Problem, logitkit, Rival, We are, Target, At {GROWTH} times the rows"
    return table(header, (row(name, record) for name, record in records.items()))


def _whole(record: Record | None) -> str:
    if record is None:
        return ""
    ours, rival = record.entries
    rows = [
        [each.name, duration(each.seconds) or each.note, megabytes(each.peak_bytes)]
        for each in record.entries
    ]
    if (speedup := record.speedup) and ours.peak_bytes and rival.peak_bytes:
        least, most = whole_command.TARGET_SPEEDUP, whole_command.TARGET_MEMORY_SHARE
        share = ours.peak_bytes / rival.peak_bytes
        verdicts = verdict(f"{least:g}x", speedup >= least), verdict(f"{most}", share <= most)
        rows += [["We are", ratio(speedup), f"{share:.2f} of its memory"], ["Target", *verdicts]]
    return table(f"On {record.shape}, Time, Peak memory", rows)


def _memory(races: dict[str, Record]) -> str:
    rows = (
        [
            f"`{name}`",
            entry.name,
            megabytes(entry.extra_bytes),
            f"{entry.extra_bytes / record.stored_bytes:.2f}",
            megabytes(entry.peak_bytes),
        ]
        for name, record in races.items()
        for entry in record.entries
        if entry.extra_bytes is not None and entry.peak_bytes is not None
    )
    return table("Case, Contender, Peak beyond the input, Times the size of X, Process peak", rows)


def _startup(entries: list[Entry]) -> str:
    def row(entry: Entry) -> list[str]:
        target = TARGET_SECONDS[entry.name]
        met = entry.seconds is not None and entry.seconds <= target
        return [entry.name, duration(entry.seconds) or entry.note, verdict(f"{target:g} s", met)]

    return table("Command, Time, Target", map(row, entries))


def _setting(records: dict[str, Record]) -> str:
    cases: dict[str, list[str]] = {}
    for name, record in records.items():
        cases.setdefault(f"{record.machine}, seed {record.seed}", []).append(f"`{name}`")
    lines = [
        f"- {setting}" + (f": {', '.join(names)}" if len(cases) > 1 else "")
        for setting, names in cases.items()
    ]
    entries = (entry for record in records.values() for entry in record.entries)
    packages = {package for entry in entries for package in entry.package.split(", ")}
    return "\n".join([*lines, f"- {', '.join(sorted(packages))}"])
