"""Every storage gives the products of the same matrix, written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from logitkit.design.compiled import build_design
from logitkit.design.features import Codes, Features
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.likelihoods.multinomial import Multinomial

ROWS = 1103  # more than a tile, and no multiple of four


def stored(kind, rng):
    """Features, the centre of their dense part, and the design that they stand for."""
    dense = (rng.standard_normal((ROWS, 19)) + 1e4).astype("f4" if kind == "float32" else "f8")
    dense, indexed = np.asfortranarray(dense) if kind == "fortran" else dense, None
    dense.flags.writeable = False
    centre = dense[0].astype(float)
    full = dense - centre
    if kind == "codes":
        indexed = Codes(
            np.column_stack([rng.integers(0, 3, ROWS), rng.integers(3, 9, ROWS)]).astype("i4"), 9
        )
        full = np.hstack([full, np.eye(9)[indexed.codes].sum(axis=1)])
    if kind in ("sparse", "ones", "ones at first"):
        indexed = sparse.csr_array(rng.standard_normal((ROWS, 30)) * (rng.random((ROWS, 30)) < 0.1))
        indexed.data[: {"sparse": 0, "ones": None, "ones at first": -1}[kind]] = 1.0
        full = np.hstack([full, indexed.toarray()])
    order = rng.permutation(full.shape[1])[2:] if indexed is not None else np.arange(19)
    return Features(dense, indexed, order), centre, np.column_stack([np.ones(ROWS), full[:, order]])


@pytest.fixture(params=["c", "fortran", "float32", "codes", "sparse"])
def pair(request):
    features, centre, X = stored(request.param, np.random.default_rng(0))
    return build_design(features, centre, intercept=True), X


def close(got, expected):
    assert_allclose(got, expected, rtol=1e-11, atol=1e-11)


def test_products_of_a_block(pair):
    rng = np.random.default_rng(1)
    design, X = pair[0].block(slice(37, ROWS)), pair[1][37:]
    coef, residual = rng.standard_normal((3, X.shape[1])), rng.standard_normal((3, len(X)))
    weight, metric = rng.random(len(X)), coef.T @ coef
    gram = X.T * weight @ X
    close(design.matvec(coef), coef @ X.T)
    close(design.rmatvec(residual), residual @ X)
    close(design.gram(weight), gram)
    close(design.gram_diagonal(weight), gram.diagonal())
    close(design.gram_product(weight, coef[0]), gram @ coef[0])
    close(design.quadratic_forms(metric), np.einsum("ij,jk,ik->i", X, metric, X))


@pytest.mark.parametrize("kind", ["ones", "ones at first"])
def test_indicators_are_told_from_other_sparse_values(kind):
    rng = np.random.default_rng(7)
    features, centre, X = stored(kind, rng)
    design, weight, vector = build_design(features, centre, True), rng.random(ROWS), X[0] + 1
    close(design.gram(weight), X.T * weight @ X)
    close(design.gram_diagonal(weight), weight @ X**2)
    close(design.gram_product(weight, vector), weight * (X @ vector) @ X)


def test_parts_of_a_design(pair):
    design, X = pair
    close(design.take(np.array([5, 3, 3, 1100])).toarray(), X[[5, 3, 3, 1100]])
    for columns in ([0, 4, 2], [7], np.arange(1, X.shape[1])):
        close(design.select(np.array(columns)).toarray(), X[:, columns])
    values = np.random.default_rng(2).standard_normal((2, ROWS))
    X[:, [3, 8]] = values.T
    close(design.replace(np.array([3, 8]), values).toarray(), X)


@pytest.mark.parametrize("adorned", [False, True], ids=["plain", "weights and offsets"])
@pytest.mark.parametrize(("classes", "predictors"), [(2, 1), (4, 3), (4, 4)])
def test_losses_and_gradients(pair, classes, predictors, adorned):
    (design, X), rng = pair, np.random.default_rng(3)
    labels = rng.integers(0, classes, ROWS).astype("i4")
    weight = rng.random(ROWS) if adorned else np.ones(ROWS)
    offset = rng.standard_normal((classes, ROWS)) * 300 * adorned
    coef = rng.standard_normal((predictors, X.shape[1]))
    eta = np.pad(coef @ X.T, ((classes - predictors, 0), (0, 0))) + offset
    logs = eta - np.logaddexp.reduce(eta)
    residual = (np.exp(logs) - np.eye(classes)[labels].T) * weight

    extras = (
        (weight, offset[1] - offset[0] if classes == 2 else offset) if adorned else (None, None)
    )
    likelihood = Binary(labels, *extras)
    if classes > 2:
        likelihood = Multinomial(labels, *extras, classes, symmetric=predictors == classes)
    with np.errstate(over="ignore"):
        value, gradient = likelihood.evaluate(design, coef.ravel())
        close(likelihood.residuals(design, coef.ravel()), residual[-predictors:])
    close(value, -weight @ logs[labels, np.arange(ROWS)])
    close(gradient, (residual[-predictors:] @ X).ravel())


def test_sums_of_short_columns():
    rng = np.random.default_rng(4)
    X, residual = np.asfortranarray(rng.standard_normal((50, 203))), rng.standard_normal((5, 50))
    design = build_design(Features.from_dense(X), X[0].copy(), intercept=True)
    close(design.rmatvec(residual), residual @ np.column_stack([np.ones(50), X - X[0]]))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("columns", "predictors"), [(7, 2), (63, 8), (64, 9), (130, 17), (300, 3)])
def test_products_across_the_edges_of_panels(order, columns, predictors):
    rng = np.random.default_rng(5)
    dense = np.asarray(rng.standard_normal((531, columns)) + 1e4, order=order)
    design = build_design(Features.from_dense(dense), dense[0].copy(), intercept=True)
    X, weight = np.column_stack([np.ones(531), dense - dense[0]]), rng.random(531)
    coef, residual = (rng.standard_normal((predictors, size)) for size in X.shape[::-1])
    close(design.matvec(coef), coef @ X.T)
    close(design.rmatvec(residual), residual @ X)
    close(design.gram(weight), X.T * weight @ X)


@pytest.mark.parametrize("adorned", [False, True], ids=["plain", "weights and offsets"])
@pytest.mark.parametrize(("classes", "predictors"), [(2, 1), (10, 9), (10, 10)])
def test_curvature_is_the_textbook_hessian(pair, classes, predictors, adorned):
    (design, X), rng = pair, np.random.default_rng(6)
    labels = rng.integers(0, classes, ROWS).astype("i4")
    weight, offset = rng.random(ROWS) ** adorned, rng.standard_normal((classes, ROWS)) * adorned
    coef, vector = rng.standard_normal((2, predictors * X.shape[1])) / 3
    eta = np.pad(coef.reshape(predictors, -1) @ X.T, ((classes - predictors, 0), (0, 0))) + offset
    p = np.exp(eta - np.logaddexp.reduce(eta))[-predictors:]
    variance = (np.eye(predictors)[..., None] - p) * p[:, None] * weight
    expected = np.block([[X.T * own @ X for own in row] for row in variance])

    shift = offset[1] - offset[0] if classes == 2 else offset
    given = (labels, weight, shift) if adorned else (labels, None, None)
    symmetric = predictors == classes
    likelihood = Binary(*given) if classes == 2 else Multinomial(*given, classes, symmetric)
    value, gradient, hessian = likelihood.expansion(design, coef)
    close(np.append(gradient, value), np.append(*likelihood.evaluate(design, coef)[::-1]))
    close(hessian, expected)
    close(likelihood.curvature(design, coef).product(vector), expected @ vector)


def test_a_few_long_columns_are_read_in_place():
    rng = np.random.default_rng(8)
    dense, columns = np.asfortranarray(rng.standard_normal((300, 40))), np.array([0, 31, 3, 8])
    design = build_design(Features.from_dense(dense), dense[0].copy(), True).select(columns)
    X = np.column_stack([np.ones(300), dense - dense[0]])[:, columns]
    assert np.shares_memory(design.matrix.dense, dense)
    for own, rows in ((design, X), (design.block(slice(7, 290)), X[7:290])):
        close(own.gram(np.ones(len(rows))), rows.T @ rows)
        close(own.take(np.array([5, 3])).toarray(), rows[[5, 3]])
        close(own.select(np.array([2, 1])).toarray(), rows[:, [2, 1]])
        close(own.replace(np.array([1]), rows[:, :1].T).toarray(), rows[:, [0, 0, 2, 3]])


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    given = sparse.csr_array(([1.0, 2, 4, 8], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    design = build_design(Features.from_sparse(given), np.empty(0), False)
    X = np.array([[2, 0, 5], [0, 8, 0]])
    close(design.gram(np.ones(2)), X.T @ X)
    assert given.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(
    ("indices", "starts"),
    [([0, 3, 1], [0, 2, 3, 3]), ([0, -1, 1], [0, 2, 3, 3]), ([0, 1, 2], [0, 9, 2, 3])],
)
def test_a_damaged_sparse_matrix_is_refused(indices, starts):
    with pytest.raises(ValueError, match="sparse matrix is damaged"):
        Features.from_sparse(sparse.csr_array((np.ones(3), indices, starts), shape=(3, 3)))
