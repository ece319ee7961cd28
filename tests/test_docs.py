"""Every Python block of the README and the docs runs."""

import re
import textwrap
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def python_blocks(text):
    """Each block, padded so that a traceback gives its line on the page."""
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in BLOCK.finditer(text)
    ]


def read(page):
    return page.read_text(encoding="utf-8")


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in read(page)], ids=lambda page: page.name
)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    blocks = python_blocks(read(page))
    assert len(blocks) == read(page).count("```python"), "a block is not closed"
    namespace = {"__name__": "__main__"}
    try:
        for block in blocks:
            exec(compile(block, str(page), "exec"), namespace)
    finally:
        pyplot.close("all")
