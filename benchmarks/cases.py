"""The races. To add one, add an entry here; a new way to call a package goes in contenders/."""

from collections.abc import Callable
from dataclasses import dataclass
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

    def task(self, seed: int, quick: bool) -> Task:
        return self.pose(problems.workload(self.workload, seed, quick))

    def contender(self, name: str) -> Contender:
        return next(each for each in [self.entrant, *self.rivals] if each.name == name)


SCIKIT_LEARN = [peers.NEWTON_CHOLESKY, peers.NEWTON_CG, peers.LBFGS]
LASSO = [peers.ADELIE_ONE_THREAD, peers.ADELIE, peers.SKGLM, peers.LIBLINEAR]

CASES = {
    "tall": Case(
        "tall",
        "standardised columns, L2",
        [peers.GLUM, peers.INTELEX, *SCIKIT_LEARN, peers.LIBLINEAR],
        target=5,
        memory=True,
    ),
    "raw": Case(
        "raw",
        "unscaled columns, no penalty",
        [peers.GLUM, *SCIKIT_LEARN, peers.STATSMODELS, peers.INTELEX],
        target=5,
    ),
    "raw_separated": Case(
        "raw",
        "`raw` and a rare separating flag, to standard errors",
        [ours.INFERENCE_WITHOUT_FLAG],
        target=1 / 20,
        entrant=ours.INFERENCE,
        pose=problems.with_separating_flag,
    ),
    "multiclass": Case("multiclass", "seven classes, L2", [peers.INTELEX, *SCIKIT_LEARN], target=5),
    "small": Case(
        "small",
        "no penalty",
        [peers.STATSMODELS, *SCIKIT_LEARN, peers.INTELEX, peers.GLUM],
        target=1.5,
    ),
    "text": Case(
        "text",
        "sparse tf-idf, L2",
        [peers.NEWTON_CG, peers.LBFGS, peers.LIBLINEAR],
        target=3,
        memory=True,
    ),
    "text_lasso": Case("text_lasso", "sparse tf-idf, lasso", LASSO, target=2),
    "flights": Case(
        "flights", "real, categorical, L2", [peers.GLUM, *SCIKIT_LEARN, peers.LIBLINEAR], target=2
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
        target=2,
    ),
    "wide": Case("wide", "lasso", LASSO, target=2),
    "wide_path": Case(
        "wide",
        "100-step lasso path",
        [peers.ADELIE, peers.ADELIE_ONE_THREAD],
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
