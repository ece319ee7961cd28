"""The command `logitkit export`, which writes a saved model as SQL."""

import sys
from pathlib import Path
from typing import Annotated

from logitkit.cli.console import say, show
from logitkit.cli.options import ModelFile, flag
from logitkit.cli.outputs import check_not_input, check_writable
from logitkit.files import write_atomically


def export(
    model: ModelFile,
    sql: Annotated[str, flag("--sql", value="DIALECT", help="duckdb, sqlite or postgres.")],
    table: Annotated[str, flag("--table", value="NAME", help="The table or view to score.")],
    output: Annotated[
        Path | None, flag("--output", "-o", value="FILE", help="Default: standard output.")
    ] = None,
) -> None:
    """Write a saved model as a SELECT that adds predict's columns to a table."""
    if output == Path("-"):
        output = None
    if output is not None:
        check_writable(output)
    check_not_input(output, [model])
    from logitkit.api import load

    query = load(model).to_sql(table, sql)
    # Bytes, since another encoding or line end would change the levels in the query.
    content = f"{query}\n".encode()
    if output is not None:
        write_atomically(output, content)
        say(f"Wrote the query to {output}.")
    elif sys.stdout.isatty():
        show(query)
    else:
        sys.stdout.buffer.write(content)
