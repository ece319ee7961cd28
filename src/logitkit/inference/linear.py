"""The linear predictors of any rows, and their uncertainty."""

from __future__ import annotations

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.design.base import Design
from logitkit.design.build import design_of
from logitkit.design.centring import aligned
from logitkit.design.features import Codes, Features
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import runs
from logitkit.kernels import pool


def _aligned(estimates: Estimates, features: Features) -> tuple[Features, Floats]:
    return aligned(features, estimates.centre[int(estimates.intercept) :])


def centred_design(estimates: Estimates, features: Features) -> Design:
    intercept = estimates.intercept or bool(estimates.thresholds)
    return design_of(*_aligned(estimates, features), intercept)


def linear_predictors(estimates: Estimates, features: Features, offset: Floats | None) -> Floats:
    """A row's value depends on that row alone, to the last bit, so equal rows tie.

    BLAS would not promise that, and the compiled kernels take a second to load. Ordered classes
    get a row for each threshold.
    """
    features, centre = _aligned(estimates, features)
    coef = estimates.centred_coef
    stored = np.zeros((estimates.predictors, features.stored_width))
    stored[:, features.order] = coef[:, int(estimates.intercept) :]
    eta = np.zeros((estimates.predictors, features.shape[0]))
    if estimates.intercept:
        eta += coef[:, :1]
    for run in runs(features.shape[0], 16 * estimates.predictors):
        for j, column in enumerate(features.dense[run].T):
            eta[:, run] += stored[:, j, None] * np.subtract(column, centre[j], dtype=np.float64)
    indexed, rest = features.indexed, stored[:, len(centre) :]
    if isinstance(indexed, Codes):
        for codes in indexed.codes.T:
            eta += rest.take(codes, axis=1)
    elif indexed is not None:
        eta += (indexed @ rest.T).T
    if offset is not None:
        eta += offset
    return eta - estimates.centred_thresholds[:, None] if estimates.thresholds else eta


def predictor_covariances(design: Design, root: Floats) -> Floats:
    """Predictors by predictors by rows, where the coefficients have covariance root @ root.T."""
    if not design.columns:
        return np.zeros((1, 1, design.rows))
    predictors = len(root) // design.columns
    parts = root.reshape(predictors, design.columns, -1).transpose(0, 2, 1)
    directions = np.ascontiguousarray(parts).reshape(-1, design.columns)

    def of_run(run: slice) -> Floats:
        scores = design.block(run).scores(directions).reshape(predictors, root.shape[1], -1)
        return np.asarray(np.einsum("kri,lri->kli", scores, scores))

    return np.concatenate(pool.run(of_run, runs(design.rows, len(directions))), axis=-1)


def is_unbounded(estimates: Estimates, design: Design) -> Flags:
    """The rows that a separating direction moves."""
    moved = np.zeros(design.rows, dtype=bool)
    if estimates.unbounded is not None:
        for direction in estimates.by_predictor(estimates.unbounded).T.reshape(-1, design.columns):
            if direction.any():
                size = np.sqrt(design.quadratic_forms(np.diag(direction**2)))
                moved |= np.abs(design.scores(direction[None].copy())[0]) > 1e-8 * size
    return moved
