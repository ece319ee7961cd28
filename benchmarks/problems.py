"""The workloads, their shrunken forms, and the variants that some cases need."""

import importlib.util
import sys
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"

QUICK_SIZES = {
    "tall": {"rows": 20_000, "columns": 20},
    "raw": {"rows": 20_000, "columns": 10},
    "multiclass": {"rows": 4_000, "columns": 20},
    "text": {"rows": 4_000, "words": 2_000},
    "embeddings": {"rows": 1_000, "columns": 100, "classes": 20},
    "pixels": {"rows": 500},
    "topics": {"rows": 500, "words": 4_000},
    "wide": {"rows": 200, "columns": 1_000},
}
QUICK_REAL_ROWS = 4_000


@dataclass(frozen=True)
class Task:
    """A `Problem` of workloads.py, to be solved at each of `Cs`."""

    problem: Any
    Cs: list[float]
    judged_rows: Any = None  # by default, all

    def objectives(self, coefs: Any, intercepts: Any) -> Any:
        problem = self.problem
        if (rows := self.judged_rows) is not None:
            problem = replace(problem, X=problem.X[rows], y=problem.y[rows])
        if len(self.Cs) > 1:
            # Few columns enter a path, and the others add nothing to the objective.
            used = coefs.any(axis=(0, 1))
            problem, coefs = replace(problem, X=problem.X[:, used]), coefs[:, :, used]
        steps = zip(self.Cs, coefs, intercepts, strict=True)
        return np.array([replace(problem, C=C).objective(coef, b) for C, coef, b in steps])

    @property
    def arrays(self) -> list[Any]:
        """What X is stored in."""
        X = self.problem.X
        return [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]

    @property
    def stored_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def shape(self) -> str:
        return "{:,} x {:,}".format(*self.problem.X.shape)


@cache
def _workloads() -> Any:
    spec = importlib.util.spec_from_file_location("workloads", SHARED / "workloads.py")
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules["workloads"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# Cases that share a workload are listed together, so the last few are enough to keep.
@lru_cache(maxsize=4)
def workload(name: str, seed: int, quick: bool, **sizes: int) -> Any:
    make = _workloads().WORKLOADS[name]
    if name == "text_lasso":
        # It takes no size and would generate the text again: hand it the one we have.
        text = workload("text", seed, quick, **sizes)
        with patch.object(_workloads(), "text", return_value=text):
            return make(seed)
    if name not in ("flights", "ratings"):
        return make(seed, **(QUICK_SIZES.get(name, {}) if quick else sizes))
    return _sample(make(), seed) if quick else make()


def _sample(problem: Any, seed: int) -> Any:
    rows = np.random.default_rng(seed).choice(len(problem.y), QUICK_REAL_ROWS, replace=False)
    return replace(problem, X=problem.X[rows], y=problem.y[rows], frame=problem.frame.iloc[rows])


def enlarged(name: str, seed: int, problem: Any, times: int) -> Any:
    """The workload drawn with more rows. Real data can only be repeated."""
    if problem.frame is not None:
        X, y = sparse.vstack([problem.X] * times, format="csr"), np.tile(problem.y, times)
        return replace(problem, X=X, y=y, frame=None)
    rows, columns = problem.X.shape
    if name == "small":
        return replace(_workloads().tall(seed, times * rows, columns), C=problem.C)
    width = "words" if sparse.issparse(problem.X) else "columns"
    larger = workload(name, seed, False, rows=times * rows, **{width: columns})
    # A lasso keeps its penalty per row, or many more columns would enter.
    return replace(larger, C=problem.C / times) if problem.l1_ratio else larger


def as_given(problem: Any) -> Task:
    return Task(problem, [float(problem.C)])


def unpenalised(problem: Any) -> Task:
    """For a formula on the frame. A shrunken one has levels without rows, which no peer expects."""
    factors = problem.frame.select_dtypes("category")
    used = {name: column.cat.remove_unused_categories() for name, column in factors.items()}
    return as_given(replace(problem, C=np.inf, frame=problem.frame.assign(**used)))


def with_separating_flag(problem: Any) -> Task:
    """A last column that is 1 on ten rows, none of them an event."""
    flag = np.zeros(len(problem.y))
    flag[np.random.default_rng(0).choice(np.flatnonzero(problem.y == 0), 10, replace=False)] = 1
    return as_given(replace(problem, X=np.column_stack([problem.X, flag])))


def in_float32(problem: Any) -> Task:
    return as_given(replace(problem, X=problem.X.astype(np.float32)))


def with_unit_rows(problem: Any, C: float = 1.0) -> Task:
    X = problem.X / np.linalg.norm(problem.X, axis=1, keepdims=True)
    return as_given(replace(problem, X=X, C=C))


def in_byte_range(problem: Any) -> Task:
    return as_given(replace(problem, X=255 * problem.X))


def in_fortran_order(problem: Any) -> Task:
    return as_given(replace(problem, X=np.asfortranarray(problem.X)))


def with_sorted_rows(problem: Any) -> Task:
    order = np.lexsort([problem.X[:, 0], problem.y])
    return as_given(replace(problem, X=problem.X[order], y=problem.y[order]))


def with_rare_events(problem: Any) -> Task:
    """A new outcome: the one row in 10,000 whose score and logistic noise add up to the most."""
    rng, (rows, columns) = np.random.default_rng(0), problem.X.shape
    score = problem.X @ rng.standard_normal(columns)
    latent = score / score.std() + rng.logistic(size=rows)
    return as_given(replace(problem, y=(latent > np.quantile(latent, 0.9999)).astype(np.int64)))


def ridge_grid(problem: Any) -> Task:
    """scikit-learn's ten values of C. Only the fits to the first fold are judged."""
    train, _ = strided_folds(len(problem.y))[0]
    return Task(problem, np.logspace(-4, 4, 10).tolist(), train)


def strided_folds(rows: int, count: int = 5) -> list[tuple[Any, Any]]:
    fold = np.arange(rows) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def lasso_path(problem: Any) -> Task:
    """100 geometric steps from the penalty that zeroes everything to the problem's own."""
    first = 1 / np.abs(problem.X.T @ (problem.y - problem.y.mean())).max()
    return Task(problem, np.geomspace(first, problem.C, 100).tolist())
