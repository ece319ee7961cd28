"""Leverage, Cook's distance and residuals (Pregibon, Annals of Statistics 1981).

With several linear predictors a row's hat value is a small matrix, and its leverage the trace
(Lesaffre and Albert, Applied Statistics 1989). A repeated row gets the values of one repeat.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.families.base import Family
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.optimum import Optimum
from logitkit.inference.estimates import predictor_covariances
from logitkit.objective.rows import Blocks
from logitkit.partitions.threads import numeric_context


class Deletion(NamedTuple):
    """The one-step approximation to leaving out each row; NaN where its leverage is one."""

    leverage: Floats
    scores: Floats  # predictors by rows: those of the row under the fit without it
    distance: Floats  # the squared move of the coefficients, in standard errors


def row_scores(rows: Blocks, coef: Floats, family: Family, outcomes: Outcomes) -> Floats:
    """The score of one repeat of each of the table's rows: predictors by rows."""
    scores = rows.concatenate(lambda block: family.row_scores(block, coef))
    return outcomes.by_row(scores) / outcomes.repeats


def approximate_deletion(
    rows: Blocks, coef: Floats, family: Family, outcomes: Outcomes, root: Floats
) -> Deletion:
    information = outcomes.by_row(
        rows.concatenate(lambda block: family.row_information(block, coef))
    )
    covariances = predictor_covariances(rows.design, family.expand_engine(root))
    covariances, size = covariances[..., outcomes.first_cases], len(information)
    hat = np.einsum("kli,lmi->ikm", information / outcomes.repeats, covariances)
    rest = np.eye(size) - hat
    is_alone = ~(np.linalg.det(rest) > 1e-10)
    rest[is_alone] = np.eye(size)
    scores = row_scores(rows, coef, family, outcomes)
    scores = np.linalg.solve(rest, scores.T[..., None])[..., 0].T
    scores[:, is_alone] = np.nan
    distance = np.einsum("ki,kli,li->i", scores, covariances, scores)
    return Deletion(np.einsum("ikk->i", hat), scores, distance)


@numeric_context()
def influence(
    optimum: Optimum, family: Family, outcomes: Outcomes, eta: Floats
) -> dict[str, Floats]:
    """The columns of `Fit.influence`. With more than two classes, residuals have no sign."""
    whole, coef = optimum.loss.rows.partitions.whole(), optimum.solution.coef
    without = approximate_deletion(whole, coef, family, outcomes, optimum.covariance_root())
    log_odds, share = family.log_odds(eta), outcomes.weights / outcomes.repeats
    # The scale of sampling weights is arbitrary, so they are made to average one.
    unit = outcomes.weights.sum() / outcomes.repeats.sum()
    share = share / unit
    if outcomes.trials is None:
        own = log_odds[outcomes.response, np.arange(len(outcomes))]
        sign = 1.0 if family.event is None else np.where(outcomes.response == family.event, 1, -1)
        pearson, deviance = sign * np.exp(-own / 2), 2 * np.logaddexp(0.0, -own)
    else:
        counts = np.stack([outcomes.trials - outcomes.response, outcomes.response])
        p = family.probabilities(eta)
        excess = counts[1] * p[0] - counts[0] * p[1]
        pearson = np.where(excess == 0, 0.0, excess / np.sqrt(outcomes.trials * p[0] * p[1]))
        loss = (counts * np.logaddexp(0.0, -log_odds)).sum(axis=0)
        sign, deviance = np.sign(excess), 2 * np.maximum(outcomes.saturated() + loss, 0.0)
    return {
        "leverage": without.leverage,
        "cooks_distance": without.distance / unit / optimum.loss.rows.size,
        "resid_deviance": sign * np.sqrt(share * deviance),
        "resid_pearson": np.sqrt(share) * pearson,
    }
