"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12 and 12%."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.types.levels import match_cells

_GAP = " \u00a0\u202f\u2009'\u2019"
_SPACE = "[ \u00a0\u202f]?"
_MINUS = "\u2212"
CURRENCY = "$€£¥₹"
DECIMAL_COMMAS = "decimal commas"
LEADING_ZEROS = "leading zeros (007 is 7)"
THOUSANDS = "thousands separators"
UNIT = f"[%{CURRENCY}]"
NOT_FINITE = "[+-]?(?i:inf|infinity|nan)"
# Found in a numeral whose spelling says more than its number does: 007, 3.10 or 2E1.
CODE = "^[-+]?0[0-9]|[.][0-9]*[1-9][0-9]*0$|[eE][0-9]"


def _numeral(mark: str) -> str:
    other = "," if mark == "." else "."
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GAP}][0-9]{{3}})+"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    digits = rf"(?:(?:[0-9]+|{grouped}{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    money = f"[{CURRENCY}]"
    signed = f"[-+{_MINUS}]?"
    return (
        rf"{signed}{digits}(?:[eE][-+]?[0-9]+|{_SPACE}(?:%|{money}))?"
        rf"|(?:{signed}{money}{_SPACE}|{money}{_SPACE}{signed}){digits}"
    )


NUMERAL = {mark: _numeral(mark) for mark in ".,"}
_ANY_NUMERAL = re.compile("|".join(NUMERAL.values()))


def is_numeral(cell: str) -> bool:
    return _ANY_NUMERAL.fullmatch(cell.strip()) is not None


def marks_shown(cells: pa.Array) -> set[str]:
    """The decimal marks proved by cells that can be read in one way only, like 12,5."""
    point, comma = match_cells(cells, NUMERAL["."]), match_cells(cells, NUMERAL[","])
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_floats(cells: pa.Array) -> NDArray[np.float64] | None:
    """The correctly rounded values, if every cell is null or spelled as programs spell numbers."""
    try:
        # A failing cast is slow, so let a column of words fail on a few cells.
        for cell in filter(None, cells[:8].to_pylist()):
            float(cell)
        return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
    except ValueError:
        return None


def comma_floats(cells: pa.Array) -> NDArray[np.float64] | None:
    """As `plain_floats`, with a decimal comma."""
    if pc.match_substring(cells, ".").true_count:
        return None
    return plain_floats(pc.replace_substring(cells, ",", "."))


def parse_floats(cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
    """The values of trimmed cells under this decimal mark, if every one is null or a numeral."""
    if (values := plain_floats(cells) if mark == "." else comma_floats(cells)) is not None:
        return values
    if match_cells(cells, f"{NUMERAL[mark]}|{NOT_FINITE}").sum() < len(cells) - cells.null_count:
        return None
    other = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, f"[{other}{_GAP}{CURRENCY}]", "")
    for written, plain in ((mark, "."), (_MINUS, "-"), ("%", "e-2")):
        cells = pc.replace_substring(cells, written, plain)
    return plain_floats(cells)


def number_formats(cells: pa.Array, mark: str) -> list[str]:
    """The special formats among these numerals, each as words for a note."""
    if match_cells(cells, r"-?(0|[1-9][0-9]*)" + (r"(\.[0-9]+)?" if mark == "." else "")).all():
        return []
    signs = format_patterns(mark)
    return [form for form, sign in signs.items() if sign and match_cells(cells, sign).any()]


def format_patterns(mark: str) -> dict[str, str | None]:
    other = "," if mark == "." else "."
    return {
        DECIMAL_COMMAS: ".*,.*" if mark == "," else None,
        THOUSANDS: f".*[0-9][{other}{_GAP}][0-9].*",
        "a currency sign, which was left off": f".*[{CURRENCY}].*",
        "percent signs (12% is 0.12)": ".*%",
        LEADING_ZEROS: "0[0-9]+",
    }
