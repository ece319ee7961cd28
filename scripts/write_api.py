"""Write docs/api.md from the docstrings: `python scripts/write_api.py`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import logitkit as lk
from logitkit.estimator.path import LogisticPath
from logitkit.metrics.evaluation import Evaluation
from logitkit.model.pooling import Pooled
from logitkit.tables.table import OddsRatioTable

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
OPENING = """\
# API reference

<!-- Edit the docstrings, then run `python scripts/write_api.py`. -->

Names are those of `import logitkit as lk`. The estimators also inherit `get_params`, `set_params`
and metadata routing from scikit-learn."""
# Calls return these, so users read them but never build them.
RESULTS = (lk.Fit, Evaluation, OddsRatioTable, Pooled, LogisticPath)
SECTION = re.compile(r"^(Args):\n|^(Parameters|Attributes)\n-+\n", re.MULTILINE)


def docstring(thing: Any, name: str) -> str:
    # `inspect.getdoc` would pass off a base class's text, perhaps scikit-learn's, as ours.
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring.")
    return inspect.cleandoc(thing.__doc__).replace("``", "`")


def table(header: str, rows: list[tuple[str, str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(
        [f"| {header} | Meaning |", "|---|---|", *(f"| {a} | {b} |" for a, b in cells)]
    )


def entries(title: str, section: str) -> Iterator[tuple[str, str]]:
    """The names and meanings in Google's `Args:`, or in a section of numpydoc."""
    for entry in re.split(r"\n(?=\S)", textwrap.dedent(section).strip()):
        if title == "Args":
            names, _, meaning = entry.partition(": ")
        else:
            first, _, meaning = entry.partition("\n")
            names, _, kind = first.partition(" : ")
            # The signature shows the defaults.
            kind = re.sub(r", (default=.*|optional)$", "", kind)
            meaning = f"*{kind}.* {meaning}" if kind else meaning
        yield ", ".join(f"`{name}`" for name in names.split(", ")), meaning


def prose(thing: Any, name: str) -> Iterator[str]:
    opening, *rest = (part for part in SECTION.split(docstring(thing, name)) if part is not None)
    yield opening.strip()
    for title, section in zip(rest[::2], rest[1::2], strict=True):
        header = "Attribute" if title == "Attributes" else "Argument"
        yield table(header, list(entries(title, section)))


def call(function: Any, name: str) -> str:
    """The signature, without `self` or annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members(cls: type) -> dict[str, Any]:
    """The public methods and properties that logitkit defines for a class."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("logitkit")
        for name, member in vars(base).items()
        if not name.startswith("_")
        # scikit-learn adds these to each subclass.
        and not re.fullmatch(r"set_\w+_request", name)
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
    }


def listing(header: str, things: dict[str, Any]) -> str:
    return table(
        header,
        [
            (
                f"`{call(thing, name) if inspect.isfunction(thing) else name}`",
                docstring(thing, name),
            )
            for name, thing in sorted(things.items())
        ],
    )


def heading(thing: Any) -> str:
    # Anchors ignore case, so `fit` and `Fit` must differ by more.
    return f"class {thing.__name__}" if inspect.isclass(thing) else thing.__name__.split(".")[-1]


def described(thing: Any) -> Iterator[str]:
    name = thing.__name__.removeprefix("logitkit.")
    yield f"## {heading(thing)}"
    if inspect.ismodule(thing):
        yield from prose(thing, name)
        yield listing("Function", {each: getattr(thing, each) for each in thing.__all__})
        return
    if thing not in RESULTS:
        lines = textwrap.fill(call(thing, f"lk.{name}"), 100, subsequent_indent="    ")
        yield f"```text\n{lines}\n```"
    yield from prose(thing, name)
    if thing in RESULTS and dataclasses.is_dataclass(thing):
        fields = [f"`{field.name}`" for field in dataclasses.fields(thing) if field.name[0] != "_"]
        yield textwrap.fill(f"Fields: {', '.join(fields)}.", 100)
    if not inspect.isclass(thing) or thing is lk.Survey:
        return
    own = members(thing)
    if thing is lk.LogisticRegressionCV:
        shared = members(lk.LogisticRegression)
        own = {key: each for key, each in own.items() if each is not shared.get(key)}
        yield "Its other methods are those of `LogisticRegression`."
    methods = {key: each for key, each in own.items() if inspect.isfunction(each)}
    # A fitted attribute, such as `terms_`, is in the class's own docstring.
    properties = {key: own[key] for key in own.keys() - methods.keys() if not key.endswith("_")}
    for header, things in (("Property", properties), ("Method", methods)):
        if things:
            yield listing(header, things)


def page() -> str:
    public = [getattr(lk, name) for name in lk.__all__]
    raised = [each for each in public if inspect.isclass(each) and issubclass(each, Exception)]
    first = [lk.fit, lk.Survey, lk.read, lk.load, lk.Fit, Evaluation, lk.compare_auc, lk.table]
    first += [OddsRatioTable, lk.pool, Pooled, lk.logistic_path, LogisticPath]
    things = first + [each for each in public if each not in first + raised]
    contents = [f"[{name}](#{name.lower().replace(' ', '-')})" for name in map(heading, things)]
    contents.append("[warnings and errors](#warnings-and-errors)")
    kinds = [
        (f"`{each.__name__}({each.__base__.__name__})`", docstring(each, each.__name__))
        for each in raised
    ]
    blocks = [
        OPENING,
        ",\n".join(contents),
        *(block for thing in things for block in described(thing)),
        "## Warnings and errors",
        table("Class", kinds),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
