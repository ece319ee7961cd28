"""The command `logitkit predict`, which adds a saved model's predictions to a file's rows."""

import io
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from logitkit.cli.console import EscapingStream, say
from logitkit.cli.options import Cluster, DataFile, Memory, ModelFile, Points, Reading, flag
from logitkit.cli.outputs import check_not_input, check_writable
from logitkit.cli.source import open_source
from logitkit.messages import pluralise

# Other programs trust these endings, and could not open a CSV file that had one.
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".tsv", ".json", ".gz", ".zip")


def predict(
    model: ModelFile,
    file: DataFile,
    reading: Reading,
    scoring: Points,
    output: Annotated[
        Path | None, flag("--output", "-o", value="CSV", help="Default: standard output.")
    ] = None,
    threshold: Annotated[
        float | None, flag(value="P", help="Predict the event from this probability. Default: 0.5.")
    ] = None,
    memory: Memory = None,
    scheduler: Cluster = None,
) -> None:
    """Write each row of a file with its prediction and the probability of each class."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must be a probability, from 0 to 1; got {threshold:g}.")
    if output == Path("-"):
        output = None
    if output is not None:
        check_writable(output)
        check_not_input(output, [model, Path(file)])
        if output.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(
                f"Cannot write {output}: predict writes plain CSV, not {output.suffix}. "
                "Give --output a name that ends in .csv."
            )
    from logitkit.api import load
    from logitkit.model.predict import score_table
    from logitkit.model.scorecard import award_points, build_card, check_reasons
    from logitkit.sources import write_scored

    fitted = load(model)
    if threshold is not None and fitted.positive is None:
        raise ValueError(f"--threshold needs two classes; this model has {len(fitted.classes)}.")
    more = None
    if scoring.count is not None:
        more = partial(award_points, build_card(fitted.model, {}), check_reasons(scoring.count))
    if note := fitted.notes["probability"]:
        say(f"Note: {note}")
    with open_source(file, reading, memory, scheduler) as source:
        table = source.table
        check_not_input(output, [model, *table.paths])
        table.keep_text()
        with source.working(f"Scoring {file}"):
            partitions, rows = score_table(fitted.model, table, threshold, more)
        added = partitions.results(lambda frame: frame)
        if output is not None:
            with source.working(f"Writing {output}"):
                write_scored(table, added, output)
        elif sys.stdout.isatty():
            # A terminal would obey any escape sequence in the cells.
            with io.TextIOWrapper(EscapingStream(sys.stdout)) as escaped, redirect_stdout(escaped):
                write_scored(table, added)
        else:
            write_scored(table, added)
    if output is not None:
        say(f"Wrote {pluralise(rows, 'row')} to {output}.")
