"""The results as Markdown."""

from collections.abc import Iterable

from benchmarks import whole_command
from benchmarks.cases import CASES
from benchmarks.families import FAMILIES, GROWTH, TARGET_SPEEDUP
from benchmarks.results import Entry, Record
from benchmarks.startup import STARTUP, TARGET_SECONDS


def markdown(records: dict[str, Record]) -> str:
    races = {name: records[name] for name in CASES if name in records}
    families = {name: records[name] for name in FAMILIES if name in records}
    sections = {
        "Speed": _speed(races),
        "Ordinal and conditional": _families(families),
        "From a CSV to a saved model": _whole(records.get(whole_command.WHOLE_COMMAND)),
        "Memory": _memory(races),
        "Start-up": _startup(records[STARTUP].entries if STARTUP in records else []),
        "Every contender": _contenders(races | families),
        "Hardware and versions": _setting(records),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items() if body)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def ratio(speedup: float) -> str:
    return f"{speedup:.2f}x faster" if speedup >= 1 else f"{1 / speedup:.2f}x slower"


def _table(header: str, rows: Iterable[list[str]]) -> str:
    names, body = header.split(", "), list(rows)
    lines = [names, ["---"] * len(names), *body] if body else []
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _gap(entry: Entry) -> str:
    return "" if entry.gap is None else f"{entry.gap:.1e}" if entry.gap else "0"


def _verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def _speed(races: dict[str, Record]) -> str:
    def row(name: str, record: Record) -> list[str]:
        case, ours, rival = CASES[name], record.entries[0], record.fastest_rival
        speedup, target = record.speedup, ""
        if case.target and (speedup or not ours.time):
            bound = f"{case.target:g}x" if case.target >= 1 else f"within {1 / case.target:g}x"
            target = _verdict(bound, (speedup or 0) >= case.target)
        return [
            f"`{name}`",
            f"{record.shape}, {case.about}",
            duration(ours.seconds) or ours.note,
            _gap(ours),
            f"{rival.name}, {duration(rival.seconds)}" if rival else "none finished",
            ratio(speedup) if speedup else "",
            target,
        ]

    header = "Case, Problem, logitkit, Our gap, Fastest rival, We are, Target"
    return _table(header, (row(name, record) for name, record in races.items()))


def _families(records: dict[str, Record]) -> str:
    def row(name: str, record: Record) -> list[str]:
        ours, rival, larger = record.entries
        # A rival that was cut off, or stopped short of the optimum, needs at least this long.
        least, compared, target = rival.seconds or rival.cut_off, "", ""
        if least and ours.time:
            compared = ("" if rival.time else "at least ") + ratio(least / ours.time)
            target = _verdict(f"{TARGET_SPEEDUP}x", least / ours.time >= TARGET_SPEEDUP)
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
    return _table(header, (row(name, record) for name, record in records.items()))


def _whole(record: Record | None) -> str:
    if record is None:
        return ""
    ours, rival = record.entries
    rows = [
        [each.name, duration(each.seconds) or each.note, f"{(each.peak_bytes or 0) / 1e6:,.0f} MB"]
        for each in record.entries
    ]
    if (speedup := record.speedup) and ours.peak_bytes and rival.peak_bytes:
        least, most = whole_command.TARGET_SPEEDUP, whole_command.TARGET_MEMORY_SHARE
        share = ours.peak_bytes / rival.peak_bytes
        verdicts = _verdict(f"{least:g}x", speedup >= least), _verdict(f"{most}", share <= most)
        rows += [["We are", ratio(speedup), f"{share:.2f} of its memory"], ["Target", *verdicts]]
    return _table(f"On {record.shape}, Time, Peak memory", rows)


def _memory(races: dict[str, Record]) -> str:
    rows = (
        [
            f"`{name}`",
            entry.name,
            f"{entry.extra_bytes / 1e6:,.0f} MB",
            f"{entry.extra_bytes / record.stored_bytes:.2f}",
            f"{entry.peak_bytes / 1e6:,.0f} MB",
        ]
        for name, record in races.items()
        for entry in record.entries
        if entry.extra_bytes is not None and entry.peak_bytes is not None
    )
    return _table("Case, Contender, Peak beyond the input, Times the size of X, Process peak", rows)


def _startup(entries: list[Entry]) -> str:
    def row(entry: Entry) -> list[str]:
        target = TARGET_SECONDS[entry.name]
        met = entry.seconds is not None and entry.seconds <= target
        return [entry.name, duration(entry.seconds) or entry.note, _verdict(f"{target:g} s", met)]

    return _table("Command, Time, Target", map(row, entries))


def _contenders(races: dict[str, Record]) -> str:
    rows = (
        [
            f"`{name}`",
            entry.name,
            duration(entry.time) or (f"({duration(entry.seconds)})" if entry.seconds else ""),
            str(entry.runs or ""),
            "default" if entry.digits is None else f"1e{-entry.digits}",
            _gap(entry),
            entry.note,
        ]
        for name, record in races.items()
        for entry in record.entries
    )
    return _table("Case, Contender, Time, Best of, Tolerance, Gap, Note", rows)


def _setting(records: dict[str, Record]) -> str:
    cases: dict[str, list[str]] = {}
    for name, record in records.items():
        cases.setdefault(f"{record.machine}, seed {record.seed}", []).append(f"`{name}`")
    lines = [
        f"- {setting}" + (f": {', '.join(names)}" if len(cases) > 1 else "")
        for setting, names in cases.items()
    ]
    packages = {entry.package for record in records.values() for entry in record.entries}
    return "\n".join([*lines, f"- {', '.join(sorted(packages))}"])
