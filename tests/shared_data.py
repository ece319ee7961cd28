"""Access to the reference answers and hard cases kept beside the checkout."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

# In CI a missing folder must fail the tests, not skip them.
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir() and not os.environ.get("CI"),
    reason="../shared, with R's answers and the hard cases, is absent",
)


def reference_case(name):
    case = json.loads((SHARED / "reference" / f"{name}.json").read_text(encoding="utf-8"))
    return case | {"path": SHARED / "reference" / case["data"]}


def reference_names(*models):
    """The reference cases of these kinds of model; one stand-in where the folder is absent."""
    names = sorted(path.stem for path in (SHARED / "reference").glob("*.json"))
    return [n for n in names if reference_case(n)["options"]["model"] in models] or ["absent"]


def hard_cases():
    """Every hard case as a pytest parameter; one stand-in where the folder is absent."""
    index = SHARED / "hard-cases" / "cases.json"
    if not index.exists():
        return [pytest.param(None, id="absent")]
    cases = json.loads(index.read_text(encoding="utf-8"))
    return [pytest.param(c | {"path": index.parent / c["file"]}, id=c["name"]) for c in cases]
