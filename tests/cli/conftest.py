import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from logitkit.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda token: pytest.fail(f"{token} in JSON"))

    def refused(self, *words):
        assert (self.status, self.out) == (1, "")
        assert self.err.count("Error: ") == 1
        for word in words:
            assert word in self.err


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *map(str, more)])
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def loans(tmp_path):
    """The rows of loans.csv."""
    rng = np.random.default_rng(3)
    income = rng.normal(50, 10, 200).round(1)
    region = rng.choice(["east", "north", "west"], 200)
    bad = rng.logistic(size=200) < (45 - income) / 8 + (region == "west")
    frame = pd.DataFrame({"income": income, "region": region, "bad": np.where(bad, "yes", "no")})
    frame.to_csv(tmp_path / "loans.csv", index=False)
    return frame


@pytest.fixture
def model(run, loans, tmp_path):
    """model.json, fitted on loans.csv."""
    assert run("fit loans.csv --target bad --output model.json").status == 0
    return tmp_path / "model.json"
