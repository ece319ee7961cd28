"""Problems for the engine's tests, and answers to them worked out independently."""

import numpy as np
from parts_support import in_parts, uneven_runs
from scipy import optimize, sparse, special

from logitkit.design.features import Features
from logitkit.fitting.fit import fit
from logitkit.fitting.problem import Cases, Problem, class_likelihood
from logitkit.fitting.settings import Settings

# Into about how many parts `problem_of` cuts the rows; see tests/fitting/conftest.py.
PARTS = 0


def draw(rng, X, classes=2, strength=1.0):
    """Labels from a true model on standardised X."""
    Z = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300)
    scores = Z @ rng.standard_normal((X.shape[1], classes)) * strength / np.sqrt(X.shape[1])
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def problem_of(X, y, weight=None, offset=None, intercept=True):
    if sparse.issparse(X):
        features = Features(np.empty((X.shape[0], 0)), sparse.csr_array(X), np.arange(X.shape[1]))
    else:
        features = Features.from_dense(X)
    likelihood = class_likelihood(y, y.max() + 1, weight, offset)
    if not PARTS:
        return Problem.of(features, likelihood, intercept, str)
    rows = [np.arange(len(y))[run] for run in uneven_runs(len(y), PARTS)]
    cases = [Cases(features.take(own), likelihood.take(own)) for own in rows]
    return Problem.from_partitions(in_parts(cases, "100MB"), intercept, str)


def fit_arrays(X, y, weight=None, offset=None, intercept=True, **settings):
    return fit(problem_of(X, y, weight, offset, intercept), Settings(**settings))


def standard_errors(optimum):
    return np.linalg.norm(optimum.to_given @ optimum.covariance_root(), axis=1)


def with_ones(X):
    return np.column_stack([np.ones(X.shape[0]), X.toarray() if sparse.issparse(X) else X])


def probabilities(X, coef, classes):
    eta = with_ones(X) @ coef.T
    return special.softmax(np.pad(eta, ((0, 0), (classes - len(coef), 0))), axis=1)


def gradient(X, y, coef, weight=None):
    residual = probabilities(X, coef, y.max() + 1) - np.eye(y.max() + 1)[y]
    residual *= 1.0 if weight is None else weight[:, None]
    return residual[:, -len(coef) :].T @ with_ones(X)


def information(X, coef, classes, weight=None):
    p, Z = probabilities(X, coef, classes)[:, 1:], with_ones(X)
    rows = p[:, :, None] * (np.eye(classes - 1) - p[:, None, :])
    rows *= 1.0 if weight is None else weight[:, None, None]
    return np.block(
        [[Z.T * rows[:, k, j] @ Z for j in range(classes - 1)] for k in range(classes - 1)]
    )


def distance_to_optimum(X, y, coef, weight=None):
    """The length of a Newton step from unpenalised `coef`, in standard errors."""
    slope = gradient(X, y, coef, weight).ravel()
    return np.sqrt(slope @ np.linalg.solve(information(X, coef, y.max() + 1, weight), slope))


def infinite_by_linear_programs(X, y):
    """{position in coef.ravel(): sign}, from two programs over all the rows for each term."""
    classes, Z = y.max() + 1, with_ones(X)
    unit = np.eye(classes)[:, 1:]
    margins = np.array(
        [
            np.kron(unit[own] - unit[k], z)
            for z, own in zip(Z, y, strict=True)
            for k in range(classes)
        ]
    )
    signs = {}
    for position, aim in enumerate(np.eye(margins.shape[1])):
        up, down = (
            optimize.linprog(-side * aim, -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun
            < -1e-7
            for side in (1, -1)
        )
        if up or down:
            signs[position] = int(up) - int(down)
    return signs


def infinite_by_engine(optimum):
    positions = np.flatnonzero(optimum.infinite())
    signs = optimum.separation.signs(optimum.to_given[positions]) if len(positions) else []
    return dict(zip(positions.tolist(), signs, strict=True))


def violation(X, y, coef, C, l1_ratio, factor=1.0, lower=-np.inf, upper=np.inf, weight=None):
    """The largest breach of the optimality conditions, per unit of each column's size."""
    slopes = coef[:, 1:]
    smooth = gradient(X, y, coef, weight)
    pull = smooth[:, 1:] + (1 - l1_ratio) * factor / C * slopes
    corner = l1_ratio * factor / C
    rising = np.where(slopes < upper, -pull - np.where(slopes < 0, -corner, corner), 0)
    falling = np.where(slopes > lower, pull - np.where(slopes > 0, -corner, corner), 0)
    sizes = np.maximum(np.linalg.norm(with_ones(X), axis=0), 1e-300)
    breaches = np.column_stack([np.abs(smooth[:, 0]), np.maximum(rising, falling)])
    return (breaches / sizes).max()
