"""A table's cells as a Word document, ruled only above, below and under the headings."""

import io
import math
from typing import Any

from docx import Document
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from logitkit.tables.layout import Grid

# In points: the type's usual and least sizes, and a cell's two margins.
_SIZE, _LEAST_SIZE, _MARGINS = 9, 5, 12
_CHARACTER = 0.6  # of the type's size, with room for bold
_LONGEST_NAME = 30


def write_document(grid: Grid) -> bytes:
    document = Document()
    # The template's own properties name its maker.
    document.core_properties.author = document.core_properties.comments = ""
    size, widths = _fit_page(grid, document.sections[0])
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Arial", Pt(size)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    table = document.add_table(0, len(grid.headings))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    if grid.has_titles:
        cells, first = _add_heading_row(table), 0
        for title, count in grid.titles:
            cell, first = cells[first].merge(cells[first + count - 1]), first + count
            _write(cell, title, WD_ALIGN_PARAGRAPH.CENTER).bold = True
    for j, cell in enumerate(_add_heading_row(table)):
        _write(cell, grid.headings[j], WD_ALIGN_PARAGRAPH.RIGHT if j else None).bold = True
    for name, depth, numbers in grid.rows:
        head, *cells = table.add_row().cells
        _write(head, name, None)
        head.paragraphs[0].paragraph_format.left_indent = Pt(size * depth)
        for cell, text in zip(cells, numbers, strict=True):
            _write(cell, text, WD_ALIGN_PARAGRAPH.RIGHT)
    _rule(table.rows[0], "top")
    _rule(table.rows[int(grid.has_titles)], "bottom")
    _rule(table.rows[-1], "bottom")
    document.add_paragraph().add_run(" ".join(grid.notes))
    document.save(written := io.BytesIO())
    return written.getvalue()


def _fit_page(grid: Grid, section: Any) -> tuple[float, list[float]]:
    """The type's size and the columns' widths, in points.

    Long names wrap. If the table is still too wide the page is turned, and then the type shrinks.
    """
    names, *others = grid.widths
    counts = [min(names, _LONGEST_NAME), *others]
    section.left_margin = section.right_margin = margin = Inches(0.9)

    def find_size() -> float:
        room = section.page_width.pt - 2 * margin.pt - _MARGINS * len(counts)
        return float(min(max(room / sum(counts) / _CHARACTER, _LEAST_SIZE), _SIZE))

    if find_size() < _SIZE:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    size = math.floor(2 * find_size()) / 2  # Word takes half points
    return size, [_MARGINS + _CHARACTER * size * count for count in counts]


def _add_heading_row(table: Any) -> Any:
    """Add a row that is repeated on every page, and return its cells."""
    row = table.add_row()
    row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    return row.cells


def _write(cell: Any, text: str, alignment: WD_ALIGN_PARAGRAPH | None) -> Any:
    cell.paragraphs[0].alignment = alignment
    return cell.paragraphs[0].add_run(text)


def _rule(row: Any, side: str) -> None:
    # python-docx has no borders, so they are written as XML.
    for cell in row._tr.tc_lst:
        properties = cell.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
