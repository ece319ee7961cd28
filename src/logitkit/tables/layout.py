"""A table of odds ratios as cells of text, which every format shows alike."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.tables.columns import Column
from logitkit.terminal import escape_controls


class Row(NamedTuple):
    name: str
    is_level: bool  # whether it is indented below its variable
    cells: list[str]


class Grid(NamedTuple):
    """Each of the `titles` spans so many of the `headings`, of which the first is the names'."""

    titles: list[tuple[str, int]]
    headings: list[str]
    rows: list[Row]
    notes: list[str]

    @property
    def has_titles(self) -> bool:
        return any(title for title, _ in self.titles)


def align(columns: Sequence[Column]) -> list[Column]:
    """Give all the columns the same rows, with each variable's levels together."""
    keys = list(dict.fromkeys(key for column in columns for key in column.numbers.index))
    order = {name: k for k, name in enumerate(dict.fromkeys(name for name, _ in keys))}
    keys.sort(key=lambda key: order[key[0]])
    index = pd.MultiIndex.from_tuples(keys, names=["variable", "level"])
    return [Column(title, numbers.reindex(index)) for title, numbers in columns]


def lay_out(columns: Sequence[Column], notes: dict[str, list[str]]) -> Grid:
    """Set aligned columns side by side. Counts on which they all agree are shown once."""
    shared, groups = [], [(title, list[tuple[str, list[str]]]()) for title, _ in columns]
    for name, heading in (("n", "N"), ("events", "Events")):
        counts = pd.DataFrame([numbers[name] for _, numbers in columns])
        if not (counts.nunique() > 1).any() and counts.notna().any(axis=None):
            shared.append((heading, [*map(_format_count, counts.max())]))
        elif counts.notna().any(axis=None):
            for (_, group), own in zip(groups, counts.to_numpy(), strict=True):
                group.append((heading, [*map(_format_count, own)]))
    for (_, group), (_, numbers) in zip(groups, columns, strict=True):
        has_errors = numbers["lower"].notna().any()
        ratios = numbers[["odds_ratio", "lower", "upper", "is_reference"]].to_numpy()
        group.append(
            ("OR (95% CI)" if has_errors else "OR", [_format_ratio(*own) for own in ratios])
        )
        if has_errors:
            group.append(("p", [*map(_format_p_value, numbers["p_value"])]))
    headings, cells = zip(*shared, *(own for _, group in groups for own in group), strict=True)
    titles = [("", 1 + len(shared)), *((escape_controls(title), len(own)) for title, own in groups)]
    everyone = {title for about in notes.values() for title in about}
    texts = [
        text if {*about} == everyone else f"{', '.join(about)}: {text}"
        for text, about in notes.items()
    ]
    texts.append("OR: odds ratio." + " CI: confidence interval." * ("p" in headings))
    rows = _group_rows(columns[0].numbers.index.tolist(), np.transpose(cells).tolist())
    return Grid(titles, ["Variable", *headings], list(rows), [*map(escape_controls, texts)])


def _group_rows(keys: list[tuple[str, str]], cells: list[list[str]]) -> Iterator[Row]:
    for variable, members in groupby(zip(keys, cells, strict=True), lambda own: own[0][0]):
        rows = [Row(escape_controls(level), True, own) for (_, level), own in members]
        if len(rows) == 1:
            yield Row(f"{escape_controls(variable)} ({rows[0].name})", False, rows[0].cells)
        else:
            yield from [Row(escape_controls(variable), False, [""] * len(rows[0].cells)), *rows]


def _format_count(count: float) -> str:
    return "" if math.isnan(count) else f"{count:,.1f}".removesuffix(".0")


def _format_p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _format_ratio(ratio: float, lower: float, upper: float, is_reference: object) -> str:
    """Two decimals, or more if those would hide the range. `is_reference` is NaN for no ratio."""
    if is_reference is not False:
        return "Reference" if is_reference is True else ""
    if math.isnan(ratio):
        return "Not estimable"
    spread = abs(ratio - 1) if math.isnan(lower) else upper - lower
    places = min(1 - math.floor(math.log10(spread)), 10) if 0 < spread < 0.01 else 2

    def spell(value: float) -> str:
        return f"{value:.{places}f}" if 0.01 <= value < 1e5 else f"{value:.2g}"

    return spell(ratio) + ("" if math.isnan(lower) else f" ({spell(lower)}, {spell(upper)})")
