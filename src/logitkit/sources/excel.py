"""A sheet of a workbook, rewritten as CSV so that one reader serves both."""

import csv
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from logitkit.messages import option, quote, quote_all
from logitkit.sources.options import check_width
from logitkit.sources.types.levels import match_cells

_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
_STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"
# A cell that holds something. One that is only formatted closes at once.
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>/]*>(?!</)""")
# The cells from A1 to the last row and column in use: at most, and where few of them are filled.
MAX_CELLS, MAX_SPARSE_CELLS, _SPARSE = 100_000_000, 5_000_000, 0.02


def write_sheet_as_csv(workbook: bytes, name: str, sheet: str | None, target: Path) -> list[str]:
    """Write the sheet to `target`, row for row, and return notes for the user."""
    import fastexcel

    def load(sheet: str, dtypes: Literal["string", "float"]) -> Any:
        if dtypes == "string":
            _check_extent(workbook, sheet, name)
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtypes)

    try:
        book = fastexcel.read_excel(workbook)
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise ValueError(
                f"{name} has no sheet {quote(sheet)}; "
                + option("sheet")
                + f" takes {quote_all(names)}."
            )
        candidates = names if sheet is None else [sheet]
        loaded = (load(candidate, "string") for candidate in candidates)
        tables = (
            one for one in loaded if one.visible == "visible" and min(one.width, one.height) > 1
        )
        text = next(tables, None) or load(candidates[0], "string")
        chosen = text.name
        check_width(text.width, name)
        numbers = load(chosen, "float")
        cells, unread = text.to_arrow_with_errors()
        pairs = zip(cells.columns, numbers.to_arrow().columns, strict=True)
        columns = [_trim_timestamps(_restore_digits(*pair)).to_pylist() for pair in pairs]
        for error in unread.errors if unread else ():
            row, column = error.offset_position
            columns[column][row] = _spell_error(error.detail)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
    ) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"Cannot read {name} as an .xlsx workbook: {cause}.") from None
    others = [other for other in names if other != chosen]
    hint = " " + option("sheet", ...) + f" picks another: {quote_all(others)}." if others else ""
    if not columns:
        raise ValueError(f"Sheet {quote(chosen)} of {name} is empty." + hint)
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(zip(*columns, strict=True))
    return [f"Read sheet {quote(chosen)} of {name}." + hint] if others and sheet is None else []


def _check_extent(workbook: bytes, sheet: str, name: str) -> None:
    """fastexcel holds every cell up to the furthest one, and aborts Python if it cannot.

    The extent that a sheet declares is often wrong, so its cells are looked through.
    """
    if not workbook.startswith(b"PK"):
        return  # An .xls sheet ends at IV65536.
    letters, height, filled, rest = b"A", 0, 0, b""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        if (member := _find_member(archive, sheet)) is None:
            return
        with archive.open(member) as xml:
            while filled <= MAX_CELLS and (text := xml.read(1 << 20)):
                if cells := _CELL.findall(rest + text):
                    columns, rows = zip(*cells, strict=True)
                    letters = max({letters, *columns}, key=lambda own: (len(own), own))
                    height, filled = max(height, *map(int, set(rows))), filled + len(cells)
                rest = text[-200:]  # A cell may lie across two reads.
    width = sum(26**i * (letter - ord("A") + 1) for i, letter in enumerate(reversed(letters)))
    is_sparse = filled < _SPARSE * width * height
    if width * height > (limit := MAX_SPARSE_CELLS if is_sparse else MAX_CELLS):
        remedy = "Delete the stray cells outside the table" if is_sparse else "Save it as CSV"
        raise ValueError(
            f"Sheet {quote(sheet)} of {name} reaches to column {letters.decode()} and row "
            f"{height:,}, which makes {width * height:,} cells; the limit is {limit:,}"
            f"{' for a sheet that is nearly empty' * is_sparse}. {remedy}, or pick another with "
            + option("sheet", ...)
            + "."
        )


def _find_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The sheet's file within an .xlsx archive."""
    members = {member.lower(): member for member in archive.namelist()}
    parts = [members.get(part) for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")]
    if not all(parts):
        return None
    book, links = (ElementTree.fromstring(archive.read(str(part))) for part in parts)
    entries = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
    target = next((link.get("Target", "") for link in links if link.get("Id") in ids), "")
    return members.get("xl/" + target.lower().lstrip("/").removeprefix("xl/"))


def _spell_error(detail: str) -> str:
    """An error cell as the spreadsheet shows it, and as it would save it in a CSV file."""
    return next((text for kind, text in _ERRORS.items() if f"({kind})" in detail), "#ERROR!")


def _trim_timestamps(text: pa.Array) -> pa.Array:
    """Remove the midnight that fastexcel adds to dates, and the day in 1899 that times get."""
    stamps = match_cells(text, _STAMP)
    if not stamps.any():
        return text
    for added in (" 00:00:00$", "^1899-12-31 "):
        if pc.match_substring_regex(text.filter(stamps), added).false_count == 0:
            return pc.if_else(stamps, pc.replace_substring_regex(text, added, ""), text)
    return text


def _restore_digits(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """fastexcel rounds a number that it gives as text, so spell those from their values."""
    spelled = pc.if_else(match_cells(text, r"-?[0-9]+(\.[0-9]+)?"), text, None)
    rounded = pc.not_equal(spelled.cast(pa.float64()), numbers).fill_null(False)
    return pc.if_else(rounded, numbers.cast(text.type), text)
