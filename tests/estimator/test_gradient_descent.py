import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import logitkit as lk

X, y = load_iris(return_X_y=True)
CAPPED = "Gradient descent reached max_iter"


def test_the_textbook_iris_figures():
    train, test, train_y, test_y = train_test_split(X[y < 2, :2], y[y < 2], random_state=666)
    model = lk.LogisticRegression(
        C=np.inf, solver="gd", learning_rate=0.01, max_iter=10_000, tol=1e-8
    )
    with pytest.warns(lk.ConvergenceWarning, match=CAPPED):
        model.fit(train, train_y)
    assert_allclose(model.intercept_, [-0.68273837], atol=1e-8)
    assert_allclose(model.coef_, [[3.01749692, -5.03046934]], atol=1e-8)
    assert model.score(test, test_y) == 1.0


def test_default_accuracy_on_500_splits_of_iris():
    def accuracy(seed):
        test, train = np.split(np.random.RandomState(seed).permutation(150), [30])
        return np.mean(lk.LogisticRegression().fit(X[train], y[train]).predict(X[test]) == y[test])

    assert np.mean([accuracy(seed) for seed in range(500)]) >= 0.96


@pytest.mark.parametrize("standardize", [False, True])
def test_every_step_is_the_textbook_one(standardize):
    mean, scale = (X.mean(axis=0), X.std(axis=0)) if standardize else (np.zeros(4), np.ones(4))
    design, coef, losses = np.c_[np.ones(150), (X - mean) / scale], np.zeros((3, 5)), []
    for step in range(21):
        p, slopes = special.softmax(design @ coef.T, axis=1), coef * (np.arange(5) > 0)
        losses.append(-np.log(p[np.arange(150), y]).mean() + (slopes**2).sum() / (2 * 0.5 * 150))
        if step < 20:
            coef -= 0.02 * ((p - np.eye(3)[y]).T @ design + slopes / 0.5) / 150
    model = lk.LogisticRegression(
        C=0.5, solver="gd", learning_rate=0.02, max_iter=20, standardize=standardize
    )
    with pytest.warns(lk.ConvergenceWarning, match=CAPPED):
        model.fit(X, y)
    assert_allclose(model.loss_history_, losses, rtol=1e-12)
    assert_allclose(model.coef_, coef[:, 1:] / scale, rtol=1e-10)
    assert_allclose(model.predict_proba(X), p, rtol=1e-10)


def test_it_stops_at_the_first_small_change_and_prints_each_hundredth(capsys):
    model = lk.LogisticRegression(solver="gd", standardize=True, tol=1e-4, verbose=1).fit(X, y)
    changes = -np.diff(model.loss_history_)
    assert changes[-1] < 1e-4 <= changes[:-1].min()
    assert len("".join(capsys.readouterr()).splitlines()) == model.n_iter_[0] // 100 > 0


def test_divergence_names_the_remedy():
    with pytest.warns(lk.ConvergenceWarning, match="diverged.*Lower learning_rate"):
        lk.LogisticRegression(solver="gd", learning_rate=50).fit(100 * X, y == 1)


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_even_odds_predict_the_event(solver):
    model = lk.LogisticRegression(solver=solver).fit([[-1], [-1], [1], [1]], ["no", "yes"] * 2)
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[0]]).tolist() == ["yes"]
