"""Plots as inline SVG. Text stays real text, so the reader's fonts draw it, in any script."""

import io
import re
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitkit.report.html import Html, note, tag

PANEL = (3.9, 3.1)
_INK = "#3b4450"
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#b9c1cb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#eceff3",
    "xtick.color": "#b9c1cb",
    "ytick.color": "#b9c1cb",
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "lines.linewidth": 1.8,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "none",
    "legend.handlelength": 1.3,
    "legend.labelspacing": 0.3,
}


def render_svg(
    draw: Callable[[Axes], object], name: str, size: tuple[float, float] = PANEL
) -> Html:
    """Render a plot. `name` describes it, and keeps its ids apart from those of other plots."""
    style = {**_STYLE, "svg.hashsalt": f"{zlib.crc32(ascii(name).encode())}{size}"}
    written = io.StringIO()
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # matplotlib's fonts only measure the text here.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        canvas = Figure(figsize=size, layout="constrained")
        draw(canvas.add_subplot())
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(written, format="svg", metadata=unsigned, transparent=True)
    box = f"0 0 {72 * size[0]:g} {72 * size[1]:g}"
    return tag("svg", _strip_svg(written.getvalue()), viewBox=box, role="img", aria_label=name)


def _strip_svg(svg: str) -> Html:
    """What the root element holds, less ids that would repeat and digits that no screen shows."""
    inner = svg[svg.index(">", svg.index("<svg")) + 1 : svg.rindex("</svg>")]
    inner = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", inner)
    inner = re.sub(r"<[^>]*>", lambda found: _compact(found[0]), inner)
    return Html(re.sub(r">\s+<", "><", inner))


def _compact(element: str) -> str:
    element = re.sub(r"font-family: [^;]*; ", "", element)
    return re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+", r"\1", element))


def figure(title: str, content: Html, explanation: str = "") -> Html:
    return tag("figure", tag("figcaption", title), content, explanation and note(explanation))
