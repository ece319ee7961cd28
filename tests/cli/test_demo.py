import re
import shlex
from pathlib import Path

import pytest
from matplotlib.image import imread


def test_the_demo_runs_the_command_it_shows_and_can_be_repeated(run):
    result = run("demo")
    assert (result.status, result.err) == (0, "")
    shown, *suggested = re.findall(r"\$ logitkit (.*)", result.out.replace("\\\n", ""))
    summary = run("", *shlex.split(shown)).out
    assert "Odds ratio" in summary
    assert summary in result.out
    assert [run("", *shlex.split(command)).status for command in suggested] == [0, 0]
    # The tutorial reaches this optimum by hand.
    assert all(figure in result.out for figure in ("0.1028", "-45.27", "5.75", "10.45"))
    pictures = list(Path("logitkit-demo").glob("*.png"))
    assert len(pictures) == 3
    assert all(imread(picture).std() > 0.05 for picture in pictures)
    Path("logitkit-demo/mine.txt").write_text("mine")
    assert run("demo").out == result.out
    assert Path("logitkit-demo/mine.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["iris.csv", "loss.png"])
def test_the_demo_leaves_other_files_alone(run, name):
    Path(name).write_text("mine")
    run("demo --output .").refused(name, "--output")
    run("demo --output", name).refused("is a file")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
