"""Every kernel against NumPy, for every storage, at sizes on both sides of each loop's edges."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitkit.kernels.calls import Matrix, QuantisedRows, SparseRows

pytestmark = pytest.mark.usefixtures("variant")

SHAPES = [(1, 1), (3, 7), (9, 8), (65, 15), (130, 65), (1027, 3), (1100, 18), (40, 270), (9, 1030)]
DENSE = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "float32 rows": lambda X: X.astype("f4"),
    "float32 columns": lambda X: X.astype("f4", order="F"),
    "part of each row": lambda X: np.pad(X, ((0, 0), (2, 1)))[:, 2:-1],
    "part of each column": lambda X: np.asfortranarray(np.pad(X, ((2, 1), (0, 0))))[2:-1],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "big-endian": lambda X: X.astype(">f8"),
}
SPARSE = ["i4 f8", "i8 f8", "i4 f4", "i8 f4", "i4 ones", "i8 ones", "codes"]


def compress(full, index, value):
    rows, columns = np.nonzero(full)
    starts = np.searchsorted(rows, np.arange(len(full) + 1))
    values = None if value == "ones" else full[rows, columns].astype(value)
    return SparseRows(full.shape[1], starts.astype(index), columns.astype(index), values)


def build(kind, rows, columns, rng):
    """A matrix, and the same written out. Its values are exact in float32."""
    dense = rng.integers(-64, 64, (rows, columns)) / 32 + 1024
    centre = dense[0] + 0.1
    if kind in DENSE:
        matrix, rest = Matrix(DENSE[kind](dense), centre), dense - centre
    elif kind == "picked":
        # The second row keeps an array of one row column-major.
        picks, stored = (
            rng.permutation(2 * columns)[:columns],
            np.full((2 * columns, rows + 1), np.nan),
        )
        stored[picks, :rows] = dense.T
        matrix, rest = Matrix(stored.T[:rows], centre, picks=picks), dense - centre
    else:
        if kind == "codes":
            codes = rng.integers(0, columns, (rows, 3)) + columns * np.arange(3)
            full = np.eye(3 * columns)[codes].sum(axis=1)
            sparse = SparseRows(3 * columns, None, codes.astype("i4"), None)
        else:
            full = (rng.random((rows, columns)) < 0.5) * (1.0 if "ones" in kind else dense - 1024)
            sparse = compress(full, *kind.split())
        kept = columns % 4
        matrix = Matrix(dense[:, :kept].copy(), centre[:kept], sparse)
        rest = np.hstack([(dense - centre)[:, :kept], full])
    return matrix, np.column_stack([np.ones(rows), rest])


@pytest.fixture(params=[*DENSE, "picked", *SPARSE])
def cases(request):
    """Whole matrices and blocks of them, each with its array."""
    rng = np.random.default_rng(0)
    wholes = [build(request.param, *shape, rng) for shape in SHAPES]
    blocks = [(own.block(1, len(X)).block(1, len(X) - 1), X[2:]) for own, X in wholes[1:5]]
    return wholes + blocks + [(wholes[1][0].block(2, 2), wholes[1][1][:0])]


def close(got, expected):
    assert_allclose(got, expected, rtol=1e-11, atol=1e-10)


def test_products(cases):
    rng = np.random.default_rng(1)
    for matrix, X in cases:
        for count in (1, 2, 9, 17):
            coef = rng.normal(size=(count, X.shape[1])) * (rng.random(X.shape[1]) < 0.7)
            residual = rng.normal(size=(count, len(X)))
            close(matrix.matvec(coef), coef @ X.T)
            close(matrix.rmatvec(residual), residual @ X)


def test_squares(cases):
    rng = np.random.default_rng(2)
    for matrix, X in cases:
        weight, (vector, other) = rng.random(len(X)), rng.normal(size=(2, X.shape[1]))
        gram, first = X.T * weight @ X, np.eye(1, X.shape[1])[0]
        close(matrix.gram(weight), gram)
        sizes = np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
        assert (abs(matrix.gram(weight, single=True) - gram) <= 1e-5 * sizes).all()
        close(matrix.gram_diagonal(weight), gram.diagonal())
        close(matrix.gram_product(weight, vector), gram @ vector)
        close(matrix.gram_product(weight, first), gram[0])
        symmetric = np.outer(vector, other) + np.outer(other, vector)
        close(matrix.quadratic_forms(symmetric), 2 * (X @ vector) * (X @ other))


@pytest.mark.parametrize("size", [0.0, 1e-60, 1.0, 1e60])
def test_quantised_products_have_four_digits(cases, size):
    rng = np.random.default_rng(2)
    for matrix, whole in cases:
        X = whole[:, : matrix.split]
        weight, vector = rng.random(len(X)), size * rng.normal(size=X.shape[1])
        product = QuantisedRows(matrix, rng.uniform(1, 2, X.shape[1] - 1)).gram_product
        largest = abs(X).max(axis=1)
        bound = 1e-4 * (weight * largest**2).sum() * abs(vector).sum()
        assert (abs(product(weight, vector) - X.T * weight @ X @ vector) <= bound).all()


@pytest.mark.parametrize("adorned", [False, True], ids=["plain", "weights and offsets"])
def test_the_binary_loss(cases, adorned):
    rng = np.random.default_rng(3)
    for matrix, X in cases:
        coef, labels = rng.normal(size=X.shape[1]) / 4, rng.integers(0, 2, len(X))
        weight, offset = rng.random(len(X)) ** adorned, rng.normal(size=len(X)) * adorned
        eta, given = X @ coef + offset, (weight, offset) if adorned else (None, None)
        p = 1 / (1 + np.exp(-eta))
        value, gradient, curvature, hessian = matrix.binary_loss(coef, labels, *given, True, True)
        close(value, weight @ (np.logaddexp(0, eta) - labels * eta))
        close(gradient, weight * (p - labels) @ X)
        close(curvature, weight * p * (1 - p))
        close(hessian, X.T * (weight * p * (1 - p)) @ X)
        assert_array_equal(matrix.binary_loss(coef, labels, *given)[1], gradient)


@pytest.mark.parametrize(("classes", "predictors", "adorned"), [(3, 2, False), (35, 35, True)])
def test_the_multinomial_loss(cases, classes, predictors, adorned):
    rng = np.random.default_rng(4)
    for matrix, X in cases:
        coef, vector = rng.normal(size=(2, predictors, X.shape[1])) / 4
        labels, weight = rng.integers(0, classes, len(X)), rng.random(len(X)) ** adorned
        offset = rng.normal(size=(classes, len(X))) * adorned
        eta = np.pad(coef @ X.T, ((classes - predictors, 0), (0, 0))) + offset
        logs, given = eta - np.logaddexp.reduce(eta), (weight, offset) if adorned else (None, None)
        value, gradient, p = matrix.multinomial_loss(coef, classes, labels, *given, True)
        assert_allclose(p, np.exp(logs), rtol=1e-11)
        close(value, -weight @ logs[labels, np.arange(len(X))])
        close(gradient, ((np.exp(logs) - np.eye(classes)[labels].T) * weight)[-predictors:] @ X)
        p, change = np.exp(logs)[-predictors:], vector @ X.T
        expected = p * (change - (p * change).sum(axis=0)) * weight @ X
        close(matrix.multinomial_product(p, given[0], vector), expected)
        rough = matrix.multinomial_product(p, given[0], vector, single=True)
        assert_allclose(rough, expected, atol=1e-5 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("count", [1, 5, 20, 35, 70])
def test_gram_products_of_the_sparse_columns(cases, count):
    rng = np.random.default_rng(5)
    for matrix, X in cases:
        S, weight = X * (np.arange(X.shape[1]) >= matrix.split), rng.random(len(X))
        vectors = rng.normal(size=(count, X.shape[1]))
        close(matrix.sparse_gram_products(weight, vectors), vectors @ S.T * weight @ S)


def test_a_pickled_copy_reads_its_own_arrays(cases):
    copies, arrays = (
        pickle.loads(pickle.dumps([own for own, _ in cases[1:]])),
        [X for _, X in cases[1:]],
    )
    cases.clear()
    for matrix, X in zip(copies, arrays, strict=True):
        close(matrix.rmatvec(np.ones((1, len(X))))[0], X.sum(axis=0))


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_bits_do_not_depend_on_where_the_arrays_lie(order):
    rng = np.random.default_rng(5)
    X, coef, labels = rng.normal(size=(203, 21)), rng.normal(size=(3, 22)), np.arange(203) % 2
    results = set()
    for shift in range(8):
        moved = np.empty(X.size + shift)[shift:].reshape(X.shape, order=order)
        moved[:] = X
        matrix = Matrix(moved, X[0])
        parts = *matrix.binary_loss(coef[0], labels, None, None, True, True), matrix.matvec(coef)
        results.add(b"".join(np.asarray(part).tobytes() for part in parts))
    assert len(results) == 1


@pytest.mark.parametrize("kind", SPARSE[:-1])
@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_selecting_sparse_columns(kind, share):
    rng = np.random.default_rng(6)
    matrix, X = build(kind, 50, 40, rng)
    block, is_kept = matrix.block(3, 47), rng.random(40) < share
    expected = compress(X[3:47, 1:][:, is_kept], kind[:2], "f4" if "f4" in kind else "f8")
    place = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    assert_array_equal(block.count_selected(place), np.diff(expected.starts))
    indices, values = np.empty_like(expected.indices), np.empty_like(expected.values)
    block.copy_selected(place, indices, values)
    assert_array_equal([indices, values], [expected.indices, expected.values])


@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize(
    ("indices", "is_canonical"),
    [
        ([0, 2, 4, 1, 3], True),
        ([0, 1, 2, 2, 4], True),
        ([0, 4, 2, 1, 3], False),
        ([0, 2, 4, 3, 3], False),
        ([0, 2, 5, 1, 3], False),
        ([0, 2, 4, -1, 3], False),
        ([0, 9, 4, 1, 3], False),
    ],
)
def test_checking_sparse_indices(indices, is_canonical, index):
    sparse = SparseRows(5, np.array([0, 0, 3, 3, 5], index), np.array(indices, index), None)
    assert Matrix(np.empty((4, 0)), np.empty(0), sparse).is_canonical() == is_canonical
