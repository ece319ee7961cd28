"""`table`, which sets the odds ratios of some fits side by side, and the table that it returns."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from logitkit.diagnoses import NotValid
from logitkit.files import write_atomically
from logitkit.formula.frames import suggest
from logitkit.model.pooling import Pooled
from logitkit.model.results import Results
from logitkit.model.training_data import TrainingData
from logitkit.model.values import check_values
from logitkit.sources.write_csv import escape_formula
from logitkit.tables import markup
from logitkit.tables.columns import NUMBERS, Tabulation
from logitkit.tables.layout import Grid, align, lay_out

_MARKUP: dict[str, Callable[[Grid], Iterator[str]]] = {
    ".tex": markup.write_latex,
    ".md": markup.write_markdown,
    ".html": markup.write_page,
}
_SUFFIXES = (".docx", *_MARKUP, ".csv")


class OddsRatioTable:
    """A table for a paper, from `table`. A terminal shows it as text, and a notebook as HTML."""

    def __init__(self, tabulation: Tabulation) -> None:
        self._columns = align(tabulation.columns)
        self._grid = lay_out(self._columns, tabulation.notes, tabulation.label)

    def __repr__(self) -> str:
        return "\n".join(markup.write_text(self._grid))

    def _repr_html_(self) -> str:
        return "\n".join(markup.write_html(self._grid))

    def to_frame(self) -> pd.DataFrame:
        """The unrounded `n`, `events`, `odds_ratio`, `lower`, `upper` and `p_value`, by any class,
        variable and level. Where there are titles, they are the first level of the columns.
        """
        frames = {title: column[NUMBERS] for title, column in self._columns.items()}
        frame = frames[""] if [*frames] == [""] else pd.concat(frames, axis=1)
        return frame if any(frame.index.unique("class")) else frame.droplevel("class")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.docx`, `.tex`, `.md` or `.html` file, or the numbers of `to_frame` as `.csv`.

        An existing file is replaced only on success.
        """
        if (suffix := check_format(path)) == ".docx":
            from logitkit.tables.word import write_document

            content = write_document(self._grid)
        elif suffix == ".csv":
            content = self._write_csv().encode()
        else:
            content = "".join(f"{line}\n" for line in _MARKUP[suffix](self._grid)).encode()
        write_atomically(path, content)

    def _write_csv(self) -> str:
        frame = self.to_frame()
        headings = [own if isinstance(own, str) else " ".join(own) for own in frame.columns]
        flat = frame.set_axis([*map(escape_formula, headings)], axis=1).rename(index=escape_formula)
        return flat.to_csv(lineterminator="\n", float_format="%.15g")


def check_format(path: str | os.PathLike[str]) -> str:
    """The suffix of a table's file, which must name a format that can be written here."""
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise ValueError(f"Cannot write {path}: a table's name must end in {', '.join(_SUFFIXES)}.")
    if suffix == ".docx" and find_spec("docx") is None:
        raise ValueError(f'Cannot write {path}: Word files need pip install "logitkit[docx]".')
    return suffix


def table(
    fits: Results | Pooled | Mapping[str, Results | Pooled] | Sequence[Results | Pooled],
    *,
    crude: bool = False,
    per: Mapping[str, float] | None = None,
    at: Mapping[str, Sequence[float]] | None = None,
    labels: Mapping[str, str] | None = None,
    data: object = None,
) -> OddsRatioTable:
    """Tabulate odds ratios for a paper, by variable, with reference levels, counts and events.

    Args:
        fits: A fit or a result of `pool`, or several, as in `{"Crude": a, "Adjusted": b}`.
        crude: Whether to put beside one fit each of its variables alone, on the same rows.
        per: The change in a number that enters as a straight line, as in `{"age": 10}`.
        at: The values of a number to compare, the reference first, as in `{"age": [30, 20, 40]}`.
            One that enters as a curve gets its quartiles by default.
        labels: What to call some variables, as in `{"lwt": "Weight, lb"}`.
        data: The training table of loaded fits, which have no counts or curves without it.
    """
    for option, given in (("per", per), ("at", at), ("labels", labels)):
        if not isinstance(given, Mapping | None):
            raise ValueError(f"{option} must be a dictionary by variable; got {given!r}.")
    titled = _title_fits(fits)
    if crude and len(titled) > 1:
        raise ValueError("crude=True takes one fit, whose rows it uses.")
    rows = {title: _get_rows(own, data) for title, own in titled.items()}
    changes = _check_changes([own[0] for own in rows.values()], per, at)
    tabulation = Tabulation(*changes, {name: str(label) for name, label in (labels or {}).items()})
    for title, imputations in rows.items():
        if crude:
            tabulation.add_crude("Crude", imputations)
        tabulation.add(
            title if title not in ("", "Crude") or not crude else "Adjusted", imputations
        )
    shown = {key[1:] for column in tabulation.columns.values() for key in column.index}
    if not shown:
        raise NotValid(f"No table: no odds ratio can be shown. {' '.join(tabulation.notes)}")
    for name in tabulation.per.keys() - {name for name, level in shown if level.startswith("per ")}:
        hint = suggest(str(name), {variable for variable, _ in shown} - {name})
        raise ValueError(
            f"per cannot give one odds ratio for {name!r}: it is no number that enters as a "
            f"straight line. For a curve, list its values in at.{hint}"
        )
    for name in (at or {}).keys() - {name for name, _ in shown}:
        raise ValueError(f"at cannot compare values of {name!r}: it has no smooth term of its own.")
    for name in (labels or {}).keys() - (names := {name for name, _ in shown}):
        raise ValueError(
            f"labels names {name!r}, which is not in the table.{suggest(str(name), names)}"
        )
    return OddsRatioTable(tabulation)


def _title_fits(fits: Any) -> dict[str, Results | Pooled]:
    if isinstance(fits, list | tuple):
        fits = {f"Model {number}": own for number, own in enumerate(fits, 1)}
    titled = {str(k): own for k, own in fits.items()} if isinstance(fits, Mapping) else {"": fits}
    for own in titled.values() or [fits]:
        if not isinstance(own, Results | Pooled):
            raise ValueError(
                f"table takes a Fit, or a dictionary of Fits by title; got {type(own).__name__}."
            )
    return titled


def _get_rows(fit: Results | Pooled, data: object) -> list[TrainingData]:
    trainings = [own.training for own in (fit.fits if isinstance(fit, Pooled) else [fit])]
    return [own if data is None or own.has_rows else own.get(data) for own in trainings]


def _check_changes(
    trainings: list[TrainingData], per: Any, at: Any
) -> tuple[dict[str, float], dict[str, list[float]]]:
    for name, change in (per or {}).items():
        if not (isinstance(change, Real) and math.isfinite(change) and change):
            raise ValueError(
                f"per must give {name!r} a finite change that is not zero; got {change!r}."
            )
    variables = (own for rows in trainings for own in rows.model.encoder.variables.values())
    numbers = {own.name: own for own in variables if own.kind == "number" and not own.binary}
    values = {}
    for name, given in (at or {}).items():
        if name not in numbers:
            raise ValueError(
                f"at names {name!r}, which no fit has as a number.{suggest(str(name), numbers)}"
            )
        values[name] = check_values(numbers[name], given, "at")
        if len(values[name]) < 2:
            raise ValueError(f"at must give {name!r} a reference, and then other values.")
    return dict(per or {}), values
