"""Intervals for predicted probabilities, taken on the log odds and carried over."""

from __future__ import annotations

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.design.features import Features
from logitkit.inference.estimates import UNMEASURED
from logitkit.inference.linear import centred_design, is_unbounded, predictor_covariances
from logitkit.inference.result import Result
from logitkit.kernels.pool import arithmetic

COLUMNS = ("prob", "lower", "upper", "link", "link_se")


@arithmetic()
def probability_intervals(result: Result, features: Features, eta: Floats, z: float) -> Floats:
    """Classes by `COLUMNS` by rows.

    A row has no interval if its log odds are infinite, or rest on a single cluster.
    """
    family, estimates = result.family, result.estimates
    assert estimates.root is not None
    if not features.shape[0]:
        return np.empty((len(family.classes), len(COLUMNS), 0))
    design = centred_design(estimates, features)

    def errors(root: Floats) -> Floats:
        covariances = predictor_covariances(design, estimates.by_predictor(root))
        gradients = (family.log_odds_gradient(eta, k) for k in range(len(family.classes)))
        return np.asarray(
            np.sqrt([np.einsum("ki,kli,li->i", g, covariances, g) for g in gradients])
        )

    se = errors(estimates.root)
    if estimates.unmeasured_directions is not None:
        se[errors(estimates.unmeasured_directions) > UNMEASURED * se] = np.nan
    link = family.log_odds(eta)
    unbounded = is_unbounded(estimates, design)
    se[:, unbounded] = link[:, unbounded] = np.nan
    lower, upper = special.expit(link - z * se), special.expit(link + z * se)
    return np.stack([family.probabilities(eta), lower, upper, link, se], axis=1)
