"""A table of odds ratios as cells of text, which every format shows alike."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.tables.columns import KEYS
from logitkit.terminal import escape_controls, measure_width


class Row(NamedTuple):
    name: str
    depth: int  # of its indent: a level lies below its variable, and that below any class
    cells: list[str]


class Grid(NamedTuple):
    """Each of the `titles` spans so many of the `headings`, of which the first is the names'."""

    titles: list[tuple[str, int]]
    headings: list[str]
    rows: list[Row]
    notes: list[str]

    @property
    def widths(self) -> list[int]:
        """The characters that each column takes, with two for each indent."""
        rows = (["  " * row.depth + row.name, *row.cells] for row in self.rows)
        return [max(map(measure_width, own)) for own in zip(self.headings, *rows, strict=True)]

    @property
    def has_titles(self) -> bool:
        return any(title for title, _ in self.titles)


def align(columns: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Give all the columns the same rows, with each class's and each variable's together."""
    keys = list(dict.fromkeys(key for column in columns.values() for key in column.index))
    order = {own: k for k, own in enumerate(dict.fromkeys(key[:n] for key in keys for n in (1, 2)))}
    keys.sort(key=lambda key: (order[key[:1]], order[key[:2]]))
    index = pd.MultiIndex.from_tuples(keys, names=KEYS)
    return {title: column.reindex(index) for title, column in columns.items()}


def lay_out(
    columns: Mapping[str, pd.DataFrame], notes: dict[str, list[str]], relabel: Callable[[str], str]
) -> Grid:
    """Set aligned columns side by side. Counts on which they all agree are shown once."""
    shared, groups = [], [(title, list[tuple[str, list[str]]]()) for title in columns]
    for name, heading in (("n", "N"), ("events", "Events")):
        counts = pd.DataFrame([numbers[name] for numbers in columns.values()])
        if not (counts.nunique() > 1).any() and counts.notna().any(axis=None):
            shared.append((heading, [*map(_format_count, counts.max())]))
        elif counts.notna().any(axis=None):
            for (_, group), own in zip(groups, counts.to_numpy(), strict=True):
                group.append((heading, [*map(_format_count, own)]))
    for (_, group), numbers in zip(groups, columns.values(), strict=True):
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
    keys = [(k, relabel(name), level) for k, name, level in numbers.index]
    rows = _group_rows([[*map(escape_controls, key)] for key in keys], np.transpose(cells).tolist())
    return Grid(titles, ["Variable", *headings], list(rows), [*map(escape_controls, texts)])


def _group_rows(keys: list[list[str]], cells: list[list[str]]) -> Iterator[Row]:
    blank, last = [""] * len(cells[0]), ""
    for (label, variable), members in groupby(
        zip(keys, cells, strict=True), lambda own: own[0][:2]
    ):
        if label and label != last:
            yield Row(last := label, 0, blank)
        depth = int(bool(label))
        first, *rest = (Row(level, depth + 1, own) for (*_, level), own in members)
        if rest:
            yield from [Row(variable, depth, blank), first, *rest]
        else:
            yield Row(f"{variable} ({first.name})", depth, first.cells)


def _format_count(count: float) -> str:
    return "" if math.isnan(count) else f"{count:,.1f}".removesuffix(".0")


def _format_p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _format_ratio(ratio: float, lower: float, upper: float, is_reference: object) -> str:
    """Two decimals, or more if those would hide the range. `is_reference` is NaN for no ratio."""
    if is_reference is not False:
        return "Reference" if is_reference is True else ""
    if not math.isfinite(ratio):
        return "Not estimable" if math.isnan(ratio) else "Infinite"
    spread = abs(ratio - 1) if math.isnan(lower) else upper - lower
    places = min(1 - math.floor(math.log10(spread)), 10) if 0 < spread < 0.01 else 2

    def spell(value: float) -> str:
        return f"{value:.{places}f}" if 0.01 <= value < 1e5 else f"{value:.2g}"

    return spell(ratio) + ("" if math.isnan(lower) else f" ({spell(lower)}, {spell(upper)})")
