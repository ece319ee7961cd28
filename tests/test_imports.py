"""No file imports itself by way of others, counting imports inside functions and for types."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import logitkit

ROOT = Path(logitkit.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_there_is_no_cycle_between_files():
    graph = {name: MODULES.keys() & set(imported_by(path)) for name, path in MODULES.items()}
    # This raises a CycleError, which lists the files.
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("logitkit.solvers.newton") < order.index("logitkit.cli")
