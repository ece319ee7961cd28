import io
import subprocess
import sys
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from logitkit import plots

X, y = load_iris(return_X_y=True)
X = X[:, :2]
AWKWARD = ["$5 to $10", "_other", r"$\nonsense{$"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(X, y)


def contours(ax, filled):
    return [c for c in ax.collections if isinstance(c, ContourSet) and c.filled == filled]


def scatters(ax):
    return [c for c in ax.collections if isinstance(c, PathCollection)]


def rendered(ax):
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return svg.getvalue()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_binary_boundary_lies_where_the_linear_predictor_is_zero(ax):
    model = LogisticRegression(C=100).fit(X[:100], y[:100])
    assert plots.decision_boundary(model, X[:100], y[:100], ax=ax) is ax
    line = np.vstack([c.get_paths()[0].vertices for c in contours(ax, filled=False)])
    assert np.ptp(line[:, 0]) > 1
    np.testing.assert_allclose(model.decision_function(line), 0, atol=1e-9)


def test_each_class_has_its_rows_and_its_region_in_one_colour(ax, model):
    plots.decision_boundary(model, X, y, ax=ax)
    regions, dots = contours(ax, filled=True), scatters(ax)
    assert len(regions) == len(dots) == 3
    clear = X[np.diff(np.sort(model.predict_proba(X))[:, -2:]).ravel() > 0.02]
    for label, (region, rows) in enumerate(zip(regions, dots, strict=True)):
        np.testing.assert_array_equal(rows.get_offsets(), X[y == label])
        inside = region.get_paths()[0].contains_points(clear)
        np.testing.assert_array_equal(inside, model.predict(clear) == label)
        np.testing.assert_array_equal(region.get_facecolor()[0, :3], rows.get_facecolor()[0, :3])
    assert legend(ax) == ["0", "1", "2"]


def test_a_view_inside_one_region_has_no_boundary(ax, model):
    plots.decision_boundary(model, X[:1], y[:1], ax=ax)
    assert len(contours(ax, filled=True)) == 1
    assert not contours(ax, filled=False)


def test_sparse_rows_are_drawn(ax, model):
    plots.decision_boundary(model, sparse.csr_array(X), y, ax=ax)
    np.testing.assert_array_equal(scatters(ax)[0].get_offsets(), X[y == 0])


def test_column_names_and_classes_stay_text(ax):
    frame = pd.DataFrame(X, columns=["US$ per A$", r"_a\$b$"])
    labels = pd.Series(np.array(AWKWARD)[y])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, labels)
    svg = rendered(plots.decision_boundary(pipeline, frame, labels, ax=ax))
    for text in [*AWKWARD, *frame.columns]:
        assert f">{text}</text>" in svg


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (np.hstack([X, X]), y, r"two features; X has shape \(150, 4\)"),
        (X[:, 0], y, "two features"),
        (pd.DataFrame({"a": [1.0], "b": ["red"]}), [0], "numeric.*red"),
        ([[1.0, np.nan]], [0], "NaN"),
        (X, y[:-1], "150 rows but y has 149"),
        (X, y + 1, "label 3"),
    ],
)
def test_boundary_refuses_bad_data_before_drawing(ax, model, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        plots.decision_boundary(model, rows, labels, ax=ax)
    assert not ax.has_data()


def test_unfitted_models_are_refused(ax):
    with pytest.raises(ValueError, match="fitted classifier"):
        plots.decision_boundary(LogisticRegression(), X, y, ax=ax)
    with pytest.raises(ValueError, match="loss_history_"):
        plots.loss_history(LogisticRegression(), ax=ax)


@pytest.mark.parametrize("source", [SimpleNamespace(loss_history_=[0.7, 0.4]), [0.7, 0.4]])
def test_loss_history_starts_at_iteration_zero(ax, source):
    (line,) = plots.loss_history(source, ax=ax).lines
    np.testing.assert_array_equal(line.get_xydata(), [[0, 0.7], [1, 0.4]])
    assert ax.get_legend() is None


def test_loss_histories_overlay_with_their_labels(ax):
    histories = [np.geomspace(0.7, 0.1, steps) for steps in (5, 20, 1000)]
    models = [SimpleNamespace(loss_history_=losses) for losses in histories]
    svg = rendered(plots.loss_history(models, labels=AWKWARD, ax=ax))
    for line, losses, label in zip(ax.lines, histories, AWKWARD, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), losses)
        assert f">{label}</text>" in svg
    assert ax.get_xscale() == "symlog"
    with pytest.raises(ValueError, match="got 1 for 3"):
        plots.loss_history(models, labels="one", ax=ax)


def test_sigmoid_inverts_the_log_odds(ax):
    eta, p = plots.sigmoid(ax=ax).lines[0].get_data()
    np.testing.assert_allclose(np.log(p / (1 - p)), eta, atol=1e-9)


def test_loss_curves_are_minus_the_log_likelihood(ax):
    (p, event), (q, other) = (line.get_data() for line in plots.loss_curves(ax=ax).lines)
    np.testing.assert_allclose(np.exp(-event), p)
    np.testing.assert_allclose(np.exp(-other), 1 - q)
    assert [label[:7] for label in legend(ax)] == ["$y = 1$", "$y = 0$"]


def test_without_axes_each_plot_gets_its_own_figure():
    mpl.use("agg")
    first, second = plots.sigmoid(), plots.loss_curves()
    assert first.figure is not second.figure
    pyplot.close(first.figure)
    pyplot.close(second.figure)


def test_importing_the_plots_leaves_scikit_learn_out():
    check = "import sys, logitkit.plots; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
