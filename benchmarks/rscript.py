"""Running a rival that is written in R. `Rscript` must be on the path."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd


def run_r(script: str, frame: pd.DataFrame, *arguments: object) -> list[Any]:
    """The lines of JSON that a script prints, given the frame's file; none if it cannot run."""
    if shutil.which("Rscript") is None:
        return []
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        Path(folder, "rival.R").write_text(script)
        command = ["Rscript", f"{folder}/rival.R", str(path), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    return [] if done.returncode else [*map(json.loads, done.stdout.splitlines())]
