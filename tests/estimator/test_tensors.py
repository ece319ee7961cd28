"""Tensors in host memory that NumPy cannot read as they are. A mock stands in for torch."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitkit import LogisticRegression, LogisticRegressionCV


class Tensor:
    """It refuses what a bfloat16 tensor that requires grad refuses."""

    def __init__(self, values, size=2, layout="strided"):
        self.values, self.size, self.layout, self.shape = values, size, layout, values.shape

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return Tensor(self.values[rows], self.size)

    def __array__(self, dtype=None, copy=None):
        return self.numpy()

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.size

    def float(self):
        return Tensor(self.values.astype(np.float32), 4)

    def numpy(self, force=False):
        if self.size < 4 or not force:
            raise RuntimeError("Can't call numpy() on this Tensor.")
        return self.values


@pytest.fixture
def make(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, strided="strided"))
    return lambda values, sparse=False: Tensor(values, layout="coo" if sparse else "strided")


def draw():
    """Eighths, which bfloat16 holds exactly."""
    rng = np.random.default_rng(0)
    X = rng.integers(-16, 16, (200, 3)) / 8
    return X, (X[:, 0] > rng.logistic(size=200)) * 1.0, rng.integers(1, 16, 200) / 8


def use(X, y, weight, factor):
    model = LogisticRegression(penalty_factor=factor).fit(X, y, weight, offset=weight)
    tuned = LogisticRegressionCV(Cs=2, cv=2).fit(X, y, weight)
    inferred = LogisticRegression(C=np.inf).infer(X, y, sample_weight=weight, offset=weight)
    score = model.score(X, y, weight, offset=weight)
    return model.predict_proba(X, offset=weight), score, tuned.coef_, inferred.coef


def test_every_argument_may_be_bfloat16_and_require_grad(make):
    arrays = (*draw(), np.array([1, 2, 0.5]))
    for found, expected in zip(use(*map(make, arrays)), use(*arrays), strict=True):
        assert_allclose(found, expected, rtol=1e-6)


def test_a_sparse_tensor_is_refused(make):
    X, y, _ = draw()
    with pytest.raises(ValueError, match=r"X is a sparse tensor.*to_dense"):
        LogisticRegression().fit(make(X, sparse=True), y)
