"""The command `logitkit stability`, which compares a file's rows with a model's training rows."""

from logitkit.cli.console import format_table, show, show_json, working
from logitkit.cli.options import AsJson, Cluster, DataFile, Memory, ModelFile, Reading
from logitkit.cli.source import open_source


def stability(
    model: ModelFile,
    file: DataFile,
    reading: Reading,
    as_json: AsJson = False,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Measure how far a scorecard's scores and variables have shifted in new rows."""
    with working(f"Loading {model}"):
        from logitkit.api import load

        fitted = load(model)
    with open_source(file, reading, memory, scheduler) as source, source.working(f"Reading {file}"):
        found = fitted.stability(source.table)
    if as_json:
        show_json({"stability": found.reset_index().to_dict("records")})
        return
    rows = (
        [name, f"{psi:.4f}", label, f"{before:.1%}", f"{after:.1%}"]
        for name, psi, label, before, after in found.itertuples()
    )
    show(format_table(["Variable", "PSI", "Most changed bin", "Training", "New"], rows))
    show("\nBy convention, a PSI over 0.1 is a moderate shift, and one over 0.25 a large one.")
