"""The manual's examples run and print what it shows, its links work, and its API is current."""

import re
import runpy
import shlex
import textwrap
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import logitkit as lk
from logitkit.cli import main

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
# Shell examples that are not run: they install, start a server or take minutes.
NOT_RUN = (
    "scripts/build-wheels",
    "python3 -m venv ",
    "pip install ",
    "dask scheduler",
    "dask worker ",
    "python -m benchmarks",
    "scripts/test",
)


def python_blocks(text):
    """Each block, padded so that a traceback gives its line on the page."""
    return [
        "\n" * text.count("\n", 0, match.start(3)) + textwrap.dedent(match[3])
        for match in BLOCK.finditer(text)
        if match[2] == "python"
    ]


def commands(text):
    """The words of each shell example. Any other block is `python`, `output` or `text`."""
    others = ("python", "output", "text")
    blocks = [match[3] for match in BLOCK.finditer(text) if match[2] not in others]
    lines = [line.strip() for block in blocks for line in block.replace("\\\n", "").splitlines()]
    split = (shlex.split(line, comments=True) for line in lines if not line.startswith(NOT_RUN))
    return [words for words in split if words]


def assert_outputs_are_current(page, printed, *, of_python):
    """An `output` block shows whole lines that the block before it prints."""
    printed = re.sub(r" +$", "", printed, flags=re.MULTILINE)
    for example, shown in pairwise(BLOCK.finditer(read(page))):
        if shown[2] == "output" and (example[2] == "python") == of_python:
            assert shown[3].strip(), "an output block is empty"
            assert f"\n{shown[3]}" in f"\n{printed}", f"the examples now print:\n{printed}"


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def read(page):
    return page.read_text(encoding="utf-8")


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in read(page)], ids=lambda page: page.name
)
# The example in files.md has a missing value on purpose.
@pytest.mark.filterwarnings("ignore:Dropped 1 of 7 rows")
def test_the_python_blocks_run(page, tmp_path, monkeypatch, capsys):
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
    assert_outputs_are_current(page, capsys.readouterr().out, of_python=True)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """The files that the shell examples take for granted, in the current folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {"income": rng.normal(50, 10, 200).round(1), "region": rng.choice(["east", "west"], 200)}
    )
    loans.to_csv("applications.csv", index=False)
    loans["bad"] = (rng.logistic(size=200) < (45 - loans["income"]) / 8).astype(int)
    loans.to_csv("loans.csv", index=False)
    loans.to_csv("next_year.csv", index=False)
    Path("loans").mkdir()
    loans[:120].to_parquet("loans/1.parquet")
    loans[120:].to_parquet("loans/2.parquet")
    census = loans.assign(**{f"count{k}": rng.integers(0, 9, 200) for k in range(12)})
    census = census[[*census.columns.drop("bad"), "bad"]]
    census.to_csv("adult.data", index=False, header=False)
    loans.rename(columns={"bad": "vote"}).to_stata("survey.dta", write_index=False)
    lk.fit("bad ~ income + region", loans).save("model.json")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(read(page))], ids=lambda page: page.name
)
@pytest.mark.usefixtures("example_files")
def test_the_shell_examples_run(page, request, capsys):
    for program, *arguments in commands(read(page)):
        assert program == "logitkit", "only the commands in NOT_RUN may go untested"
        for position, word in enumerate(arguments):
            assert not word.startswith("--scheduler="), "write the address as a word of its own"
            # This test's own folder and cluster stand in for the reader's.
            if word.startswith("/shared/"):
                arguments[position] = str(Path.cwd() / word.removeprefix("/shared/"))
            elif word == "--scheduler":
                arguments[position + 1] = request.getfixturevalue("local_cluster").scheduler_address
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        assert ended.value.code == 0, f"{shlex.join(arguments)}: {capsys.readouterr().err}"
    assert_outputs_are_current(page, capsys.readouterr().out, of_python=False)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", read(page)))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_shows_what_a_fit_prints():
    assert "```output\nBinary logistic regression\n" in read(ROOT / "README.md")


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in read(readme)] == []


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))["page"]()
    assert read(ROOT / "docs" / "api.md") == written, "run `python scripts/write_api.py`"


def test_the_api_reference_has_every_public_name():
    text = read(ROOT / "docs" / "api.md")
    owners = (lk.Fit, lk.LogisticRegression, lk.LogisticRegressionCV)
    inherited = re.compile(r"get_metadata_routing|set_\w+_request")
    members = [name for owner in owners for name in dir(owner) if not name.startswith("_")]
    names = [*lk.__all__, *lk.plots.__all__, *(m for m in members if not inherited.fullmatch(m))]
    assert [name for name in names if not re.search(rf"(`|## |class ){name}\b", text)] == []
