import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import logitkit as lk
from logitkit.plots.paths import coefficient_path, cross_validation_curve

X, y = load_iris(return_X_y=True)
NAMES = ["$5 to $10", "_other", r"$\nonsense{$", "zero"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend_of(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_each_named_line_is_its_coefficient(ax):
    frame = pd.DataFrame(X * [1, 1, 1, 0], columns=NAMES)
    path = lk.logistic_path(frame, y, Cs=[1, 0.01, 10], l1_ratio=0)
    assert coefficient_path(path, label=2, ax=ax) is ax
    assert sorted(legend_of(ax)) == sorted(NAMES[:3])
    for name, line in zip(legend_of(ax), ax.lines[1:], strict=True):
        assert_allclose(line.get_xdata(), [0.01, 1, 10])
        assert_allclose(line.get_ydata(), path.coefs[[1, 0, 2], 2, NAMES.index(name)])
    ax.figure.savefig(io.BytesIO(), format="svg")
    with pytest.raises(ValueError, match=r"label.*\[0, 1, 2\]"):
        coefficient_path(path, ax=ax)


@pytest.mark.parametrize(("l1_ratio", "lines"), [(0, 300), (1, 0)])
def test_very_many_coefficients_or_none(ax, l1_ratio, lines):
    wide = np.random.default_rng(0).normal(size=(20, 400))
    coefficient_path(lk.logistic_path(wide, np.arange(20) % 2, Cs=1, l1_ratio=l1_ratio), ax=ax)
    assert len(ax.lines) == 1 + lines


def test_the_curve_is_the_mean_loss_and_its_error(ax):
    model = lk.LogisticRegressionCV(Cs=[1, 0.01, np.inf], l1_ratios=[0, 1], cv=3)
    losses = -model.fit(X, y == 1).scores_[:, :, [1, 0]]
    assert cross_validation_curve(model, ax=ax) is ax
    assert legend_of(ax)[:2] == ["l1_ratio = 0", "l1_ratio = 1"]
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], losses.mean(axis=0))
    top = losses.mean(axis=0) + losses.std(axis=0, ddof=1) / np.sqrt(3)
    assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 1].max(), top[0].max())


def test_the_chosen_C_is_marked(ax):
    model = lk.LogisticRegressionCV(Cs=4, scoring="accuracy").fit(X, y)
    cross_validation_curve(model, ax=ax)
    assert (ax.lines[-1].get_xdata()[0], ax.get_ylabel()) == (model.C_, "Held-out accuracy")


@pytest.mark.parametrize("plot", [coefficient_path, cross_validation_curve])
def test_other_objects_are_refused(plot):
    with pytest.raises(ValueError, match="Expected"):
        plot(lk.LogisticRegressionCV())
