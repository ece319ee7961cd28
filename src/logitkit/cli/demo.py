"""`logitkit demo`: a tour on the iris flowers that scikit-learn ships."""

import io
import math
import shlex
import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from logitkit.cli.console import show, working
from logitkit.cli.fit import fit
from logitkit.cli.options import (
    Card,
    Choice,
    Holdout,
    Method,
    Reading,
    RoleFlags,
    SurveyFlags,
    flag,
)
from logitkit.cli.outputs import check_writable
from logitkit.diagnoses import ConvergenceWarning
from logitkit.files import write_atomically
from logitkit.terminal import WIDTH

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from logitkit.estimator import LogisticRegression

ALL_SPECIES, TWO_SPECIES = "iris.csv", "two-species.csv"
PICTURES = {
    "boundary.png": "where each solver draws the line",
    "loss.png": "the loss, step by step",
    "sigmoid.png": "the two curves that define the model",
}
# Stored in each picture, so that a later run knows which files it may replace.
SIGNATURE = "logitkit demo"
_SIGNED = f"tEXtSoftware\0{SIGNATURE}".encode()
PETALS = {"petal_length": "Petal length (cm)", "petal_width": "Petal width (cm)"}
DESCENT_STEPS = 5_000


def demo(
    output: Annotated[
        Path, flag("--output", "-o", value="FOLDER", help="For the plots. Default: logitkit-demo.")
    ] = Path("logitkit-demo"),
) -> None:
    """Fit the iris flowers, compare two solvers and save the plots. Needs no file."""
    with working("Loading the flowers"):
        flowers = _load_flowers()
        pair = flowers[flowers["species"] != "setosa"]
        _fill_folder(output, {ALL_SPECIES: flowers, TWO_SPECIES: pair})
        petals, species = pair[list(PETALS)].rename(columns=PETALS), pair["species"]
        models = _fit_both_solvers(petals, species)

    _heading("1. Fit a file")
    _show_fit(output / TWO_SPECIES, models["Default solver"])
    _heading("2. Gradient descent beside the default solver")
    _compare(models, petals, species)
    _heading("3. Pictures")
    with working("Drawing"):
        for name, figure in zip(PICTURES, _draw_figures(models, petals, species), strict=True):
            picture = io.BytesIO()
            figure.savefig(picture, format="png", dpi=130, metadata={"Software": SIGNATURE})
            write_atomically(output / name, picture.getvalue())
    for name, subject in PICTURES.items():
        show(f"  {output / name}{' ' * (14 - len(name))}{subject}")
    show()
    _heading("4. Your turn")
    _paragraph("Fit all three species, test on a fifth of the flowers, and score a file:")
    data = shlex.quote(str(output / ALL_SPECIES))
    show(f"  $ logitkit fit {data} --target species \\")
    show("      --test-size 0.2 --seed 1 --output model.json")
    show(f"  $ logitkit predict model.json {data} --output scored.csv")


def _show_fit(file: Path, same_model: "LogisticRegression") -> None:
    _paragraph(
        "Two species of iris, versicolor and virginica, look much alike. Can their petals, "
        "measured in centimetres, tell them apart?"
    )
    formula = f"species ~ {' + '.join(PETALS)}"
    show(f"  $ logitkit fit {shlex.quote(str(file))} \\\n      --formula {shlex.quote(formula)}\n")
    defaults = Holdout(), RoleFlags(), SurveyFlags(), Method(), Reading(), Card()
    fit(str(file), Choice(formula=formula), *defaults)
    show()
    length, width = (math.exp(coef / 10) for coef in same_model.coef_[0])
    _paragraph(
        f"They can. One more millimetre of length multiplies the odds of virginica by "
        f"{length:.1f}, and one more of width by {width:.1f}."
    )


def _load_flowers() -> "pd.DataFrame":
    import pandas as pd
    from sklearn.datasets import load_iris

    iris = load_iris()
    flowers = pd.DataFrame(iris.data, columns=["sepal_length", "sepal_width", *PETALS])
    return flowers.assign(species=iris.target_names[iris.target])


def _fill_folder(folder: Path, frames: "dict[str, pd.DataFrame]") -> None:
    """Write the tables, unless one of them or a picture would replace someone else's file."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Choose a folder with --output.")
    folder.mkdir(parents=True, exist_ok=True)
    tables = {n: f.to_csv(index=False, lineterminator="\n").encode() for n, f in frames.items()}
    for path in (folder / name for name in (*tables, *PICTURES)):
        check_writable(path)
        if not path.exists():
            continue
        content = path.read_bytes()
        if not (content == tables.get(path.name) or _SIGNED in content):
            raise ValueError(
                f"{path} is not the demo's own file, so it is left alone. "
                "Choose another folder with --output."
            )
    for name, content in tables.items():
        write_atomically(folder / name, content)


def _fit_both_solvers(
    petals: "pd.DataFrame", species: "pd.Series"
) -> "dict[str, LogisticRegression]":
    from logitkit.estimator import LogisticRegression

    descent = LogisticRegression(C=math.inf, solver="gd", max_iter=DESCENT_STEPS)
    # That it stops short is the lesson, which the text spells out.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        descent.fit(petals, species)
    default = LogisticRegression(C=math.inf).fit(petals, species)
    return {"Gradient descent": descent, "Default solver": default}


def _compare(
    models: "dict[str, LogisticRegression]", petals: "pd.DataFrame", species: "pd.Series"
) -> None:
    _paragraph("Both look for the coefficients with the least loss.")
    show(f"  {'':<16}{'Steps':>8}{'Loss':>9}{'Accuracy':>10}{'Intercept':>11}  Length   Width")
    for name, model in models.items():
        length, width = model.coef_[0]
        show(
            f"  {name:<16}{model.n_iter_[0]:>8,}{model.loss_history_[-1]:>9.4f}"
            f"{model.score(petals, species):>10.0%}{model.intercept_[0]:>11.2f}"
            f"{length:>8.2f}{width:>8.2f}"
        )
    show()
    descent, default = models.values()
    _paragraph(
        f"Gradient descent follows the slope from zero, and after {descent.n_iter_[0]:,} steps it "
        "is still on its way. The default solver, Newton's method, starts from a rough estimate "
        f"and also uses the curvature: it is at the optimum after {default.n_iter_[0]} steps. "
        "Accuracy hides the gap, because it ignores how sure each prediction is."
    )


def _draw_figures(
    models: "dict[str, LogisticRegression]", petals: "pd.DataFrame", species: "pd.Series"
) -> "list[Figure]":
    """Draw the figures, in the order of `PICTURES`."""
    from matplotlib.figure import Figure

    from logitkit import plots

    boundary, loss, curves = (Figure((width, 4.2), layout="constrained") for width in (10, 7, 10))
    for number, (name, model) in enumerate(models.items(), start=1):
        ax = plots.decision_boundary(model, petals, species, ax=boundary.add_subplot(1, 2, number))
        ax.set_title(f"{name}, {model.n_iter_[0]:,} steps")
        if legend := ax.get_legend():
            legend.set_loc("upper left")
    ax = plots.loss_history(list(models.values()), labels=models, ax=loss.add_subplot())
    ax.set_title("The same loss, two ways down")
    plots.sigmoid(ax=curves.add_subplot(1, 2, 1))
    plots.loss_curves(ax=curves.add_subplot(1, 2, 2))
    return [boundary, loss, curves]


def _heading(title: str) -> None:
    show(f"{title}\n{'=' * len(title)}\n")


def _paragraph(text: str) -> None:
    show(textwrap.fill(text, WIDTH) + "\n")
