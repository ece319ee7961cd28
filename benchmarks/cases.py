"""The races. To add one, add an entry here; a new way to call a package goes in contenders/."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from benchmarks import problems
from benchmarks.contenders import Contender, ours, peers
from benchmarks.problems import Task


@dataclass(frozen=True)
class Case:
    workload: str
    about: str
    # The likely winner first: its time sets the limit for the others.
    rivals: list[Contender]
    # The least acceptable ratio of the fastest rival's time to ours.
    target: float | None
    entrant: Contender = ours.ESTIMATOR
    pose: Callable[[Any], Task] = problems.as_given
    memory: bool = False
    # Arguments of the workload's generator.
    sizes: dict[str, int] = field(default_factory=dict)
    seed_shift: int = 0
    growth: int = 1  # the workload is drawn with this many times its rows
    # The seconds after which a rival's fit is cut off while no rival has finished.
    first_limit: float = 60.0

    def task(self, seed: int, quick: bool) -> Task:
        seed += self.seed_shift
        if quick and self.sizes:
            sizes = {name: size // 10 for name, size in self.sizes.items()}
            return self.pose(problems.workload(self.workload, seed, False, **sizes))
        problem = problems.workload(self.workload, seed, quick, **self.sizes)
        if self.growth > 1:
            problem = problems.enlarged(self.workload, seed, problem, self.growth)
        return self.pose(problem)

    def contender(self, name: str) -> Contender:
        return next(each for each in [self.entrant, *self.rivals] if each.name == name)


SCIKIT_LEARN = [peers.NEWTON_CHOLESKY, peers.NEWTON_CG, peers.LBFGS]
LASSO = [peers.ADELIE_ONE_THREAD, peers.ADELIE, peers.SKGLM, peers.LIBLINEAR]
_MANY_CLASSES = [peers.NEWTON_CG, peers.INTELEX, peers.DEFAULT]
_IN_FLOAT32 = [peers.NEWTON_CG_FLOAT64, peers.INTELEX_FLOAT64, peers.INTELEX, peers.DEFAULT]
_ADELIE = [peers.ADELIE, peers.ADELIE_ONE_THREAD]

CASES = {
    "tall": Case(
        "tall",
        "standardised columns, L2",
        [peers.GLUM, peers.INTELEX, *SCIKIT_LEARN, peers.LIBLINEAR],
        target=8,
        memory=True,
    ),
    "raw": Case(
        "raw",
        "unscaled columns, no penalty",
        [peers.GLUM, *SCIKIT_LEARN, peers.STATSMODELS, peers.INTELEX],
        target=8,
    ),
    "raw_separated": Case(
        "raw",
        "`raw` and a rare separating flag, to standard errors",
        [ours.INFERENCE_WITHOUT_FLAG],
        target=1 / 20,
        entrant=ours.INFERENCE,
        pose=problems.with_separating_flag,
    ),
    "multiclass": Case(
        "multiclass", "seven classes, L2", [peers.INTELEX, *SCIKIT_LEARN], target=10
    ),
    "embeddings": Case(
        "embeddings", "float32, 100 classes, L2", _IN_FLOAT32, target=5, memory=True
    ),
    "pixels": Case("pixels", "ten classes, L2", _MANY_CLASSES, target=5, memory=True),
    "topics": Case(
        "topics",
        "sparse tf-idf, 20 classes, L2",
        [peers.NEWTON_CG, peers.LBFGS, peers.DEFAULT],
        target=3,
        memory=True,
    ),
    "small": Case(
        "small",
        "no penalty",
        [peers.STATSMODELS, *SCIKIT_LEARN, peers.INTELEX, peers.GLUM],
        target=3,
    ),
    "text": Case(
        "text",
        "sparse tf-idf, L2",
        [peers.NEWTON_CG, peers.LBFGS, peers.LIBLINEAR],
        target=5,
        memory=True,
    ),
    "text_lasso": Case("text_lasso", "sparse tf-idf, lasso", LASSO, target=2.5),
    "flights": Case(
        "flights", "real, categorical, L2", [peers.GLUM, *SCIKIT_LEARN, peers.LIBLINEAR], target=3
    ),
    "flights_inference": Case(
        "flights",
        "a formula on the frame, no penalty, to standard errors",
        [peers.STATSMODELS_FORMULA],
        target=10,
        entrant=ours.INFERENCE,
        pose=problems.unpenalised,
        memory=True,
    ),
    "ratings": Case(
        "ratings",
        "real, one-hot, L2",
        [peers.NEWTON_CG, peers.LBFGS, peers.LIBLINEAR, peers.GLUM],
        target=3,
    ),
    "wide": Case("wide", "lasso", LASSO, target=3),
    "wide_path": Case(
        "wide",
        "100-step lasso path",
        _ADELIE,
        target=3,
        entrant=ours.PATH,
        pose=problems.lasso_path,
    ),
    "wide_cv": Case(
        "wide",
        "five-fold cross-validation of the path, and a refit",
        [peers.ADELIE_CROSS_VALIDATION],
        target=None,
        entrant=ours.CROSS_VALIDATION,
        pose=problems.lasso_path,
    ),
}


def _variant(about: str, rivals: list[Contender], workload: str = "tall", **options: Any) -> Case:
    return Case(workload, about, rivals, **{"target": 1, "first_limit": 5.0} | options)


def _probe(about: str, C: float) -> Case:
    """A few thousand embeddings of unit length."""
    sizes, pose = {"rows": 3_000, "columns": 384}, partial(problems.with_unit_rows, C=C)
    return _variant(about, _IN_FLOAT32, "embeddings", target=2, sizes=sizes, pose=pose)


def _grid(workload: str, **sizes: int) -> Case:
    about = f"`LogisticRegressionCV` on a smaller `{workload}`"
    rivals, options = [peers.NEWTON_CG_GRID, peers.DEFAULT_GRID], {"pose": problems.ridge_grid}
    return _variant(about, rivals, workload, target=3, entrant=ours.GRID, sizes=sizes, **options)


_DENSE = [peers.GLUM, peers.INTELEX]
_MANY_COEFFICIENTS = [peers.INTELEX, peers.NEWTON_CG]

# Is the gain general? Each changes one thing, and meets the peers likeliest to be fastest.
VARIANTS = {
    "other_seed": _variant("`tall`, drawn again", _DENSE, seed_shift=1),
    "columns_500": _variant(
        "`tall` with more columns",
        [*_MANY_COEFFICIENTS, peers.GLUM],
        sizes={"rows": 60_000, "columns": 500},
        target=2,
    ),
    "columns_2000": _variant(
        "`tall` with many more columns",
        [*_MANY_COEFFICIENTS, peers.NEWTON_CHOLESKY],
        sizes={"rows": 12_000, "columns": 2_000},
        target=2,
    ),
    "classes_50": _variant(
        "`multiclass` with 50 classes",
        _MANY_COEFFICIENTS,
        "multiclass",
        sizes={"rows": 25_000, "classes": 50},
        target=2,
    ),
    "classes_1000": _variant(
        "`embeddings` with 1,000 classes",
        _IN_FLOAT32,
        "embeddings",
        target=2,
        sizes={"rows": 10_000, "columns": 256, "classes": 1_000},
    ),
    "few_rows": _variant(
        "`embeddings` with fewer rows", _IN_FLOAT32, "embeddings", target=2, sizes={"rows": 3_000}
    ),
    "unit_rows": _probe("`embeddings` of unit length", C=1.0),
    "unit_rows_weak": _probe("the same with C = 100", C=100.0),
    "unit_rows_weaker": _probe("the same with C = 10,000", C=1e4),
    "raw_pixels": _variant(
        "`pixels` from 0 to 255",
        _MANY_CLASSES,
        "pixels",
        target=2,
        sizes={"rows": 5_000},
        pose=problems.in_byte_range,
    ),
    "embeddings_cv": _grid("embeddings", rows=3_000),
    "pixels_cv": _grid("pixels", rows=3_000),
    "topics_cv": _grid("topics", rows=3_000, words=25_000),
    "float32": _variant(
        "`tall` in single precision", [*_DENSE, peers.GLUM_FLOAT64], pose=problems.in_float32
    ),
    "fortran": _variant("`tall` in Fortran order", _DENSE, pose=problems.in_fortran_order),
    "sorted_rows": _variant(
        "`tall` sorted by the outcome, then by a column", _DENSE, pose=problems.with_sorted_rows
    ),
    "rare_events": _variant(
        "`tall` with one event in 10,000",
        [*_DENSE, peers.NEWTON_CG],
        pose=problems.with_rare_events,
    ),
    "long_lasso": Case("wide", "`wide` with ten times the rows", _ADELIE, target=1, growth=10),
    "long_path": Case(
        "wide",
        "`wide_path` with ten times the rows",
        _ADELIE,
        target=1,
        entrant=ours.PATH,
        pose=problems.lasso_path,
        growth=10,
    ),
}
RACES = CASES | VARIANTS
