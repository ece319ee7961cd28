"""Users' text inside messages."""

from collections.abc import Iterable


def shown(value: object) -> str:
    """Quoted, cut to a readable length, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shown(item) for item in items[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
