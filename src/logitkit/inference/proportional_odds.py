"""The score test of proportional odds (Peterson and Harrell, Applied Statistics 1990).

The alternative gives each threshold coefficients of its own, for all terms or for one. It is never
fitted: its gradient and observed information at the fit are enough.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.ordinal import ProportionalOdds
from logitkit.fitting.optimum import Optimum
from logitkit.inference.result import Result
from logitkit.inference.tests import Term
from logitkit.objective.likelihoods.ordinal import Ordinal
from logitkit.objective.rows import Block
from logitkit.partitions.threads import numeric_context

ALL_TERMS = "(all terms)"
_MOST_COEFFICIENTS = 1500
_WHAT = "test of proportional odds"


def require_testable(result: Result) -> None:
    """Raise NotValid unless the test applies to this fit."""
    estimates, thresholds = result.estimates, len(result.family.classes) - 1
    if (
        not isinstance(result.family, ProportionalOdds)
        or thresholds < 2
        or result.n_params == thresholds
    ):
        raise NotValid(f"No {_WHAT}: it needs a term, and three or more ordered classes.")
    result.require_errors(_WHAT)
    if result.is_robust:
        raise NotValid(f"No {_WHAT}: it assumes independent rows, without sampling weights.")
    if estimates.unbounded is not None:
        raise NotValid(f"No {_WHAT}: the data are separated and some coefficients are infinite.")
    if thresholds * (1 + estimates.n_coef) > _MOST_COEFFICIENTS:
        raise NotValid(f"No {_WHAT}: it would compare over {_MOST_COEFFICIENTS:,} coefficients.")


@numeric_context()
def score_tests(
    result: Result, optimum: Optimum, terms: Sequence[Term]
) -> tuple[tuple[str, float, int], ...]:
    """The name, statistic and degrees of freedom for all terms together, and then for each."""
    rows, coef, reparam = optimum.loss.rows, optimum.solution.coef, optimum.reparam
    thresholds = len(result.family.classes) - 1
    size = thresholds * rows.columns
    sums = rows.total(lambda block: _score_and_information(block, coef), size**2)
    score, information = sums[0], sums[1:]
    # What the fitted parameters explain is taken out; the first threshold keeps their slopes.
    fitted = result.family.expand_engine(optimum.covariance_root())
    shared = information @ fitted
    score, left = score - shared @ (score @ fitted), information - shared @ shared.T
    later = np.eye(thresholds)[:, 1:]

    def test(columns: Floats) -> tuple[float, int]:
        freed = np.kron(later, columns)
        sizes = np.sqrt((freed * (information @ freed)).sum(axis=0))
        freed = freed[:, sizes > 0] / sizes[sizes > 0]
        variances, axes = np.linalg.eigh(freed.T @ left @ freed)
        # No row may bear on some coefficient, as when a level is absent around a threshold.
        known = variances > 1e-10
        chisq = np.square(score @ freed @ axes[:, known]) @ (1 / variances[known])
        return float(chisq), int(known.sum())

    to_working = np.linalg.inv(reparam.mixing()[reparam.kept].toarray())
    to_working /= np.abs(to_working).max(axis=0)  # or squares of extreme units would overflow
    tests = [(ALL_TERMS, *test(np.eye(rows.columns)[:, 1:]))]
    for term in terms:
        tests.append((term.name, *test(to_working[:, np.isin(reparam.kept - 1, term.columns)])))
    return tuple(tests)


def _score_and_information(block: Block, coef: Floats) -> Floats:
    """The score, and below it the information, with coefficients for each threshold."""
    design, likelihood, _ = block
    assert isinstance(likelihood, Ordinal)
    scores = likelihood.margin_scores(design, coef)
    own, across = likelihood.margin_information(design, coef)
    score = np.zeros((likelihood.classes + 1, design.columns))
    grid = np.zeros(score.shape * 2)
    for k in np.unique(likelihood.labels):
        rows = np.flatnonzero(likelihood.labels == k)
        of_class = design.take(rows)
        score[k : k + 2] += of_class.rmatvec(scores.take(rows, axis=1)) * [[1.0], [-1.0]]
        grid[k, :, k] += of_class.gram(own[0, rows])
        grid[k + 1, :, k + 1] += of_class.gram(own[1, rows])
        grid[k, :, k + 1] = grid[k + 1, :, k] = -of_class.gram(across[rows])
    return np.vstack([score[1:-1].ravel(), grid[1:-1, :, 1:-1].reshape(score[1:-1].size, -1)])
