"""Virtual environments for the peers, whose requirements conflict with each other's."""

import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.problems import ROOT


def interpreter(name: str | None) -> Path:
    """The Python of the environment of requirements/NAME.txt, installed if that has changed."""
    if name is None:
        return Path(sys.executable)
    return prepared(name, ROOT / "benchmarks" / "requirements" / f"{name}.txt")


def prepared(name: str, requirements: Path) -> Path:
    folder = ROOT / f".venv-{name}"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = requirements.read_text()
    if not (python.exists() and installed.exists() and installed.read_text() == wanted):
        print(f"Installing {folder.name}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        pip_install(python, "--requirement", requirements)
        installed.write_text(wanted)
    return python


def pip_install(python: Path, *arguments: str | Path) -> None:
    command = [python, "-m", "pip", "install", "--quiet", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"pip failed in {python.parent.parent.name}:\n{done.stderr}")
