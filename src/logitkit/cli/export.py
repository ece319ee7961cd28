"""The command `logitkit export`, which writes a saved model as SQL or as Python."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from logitkit.cli.console import say, show
from logitkit.cli.options import ModelFile, Points, flag
from logitkit.cli.outputs import check_not_input, check_writable
from logitkit.files import write_atomically


def export(
    model: ModelFile,
    scoring: Points,
    sql: Annotated[
        str | None, flag("--sql", value="DIALECT", help="duckdb, sqlite or postgres.")
    ] = None,
    table: Annotated[
        str | None, flag("--table", value="NAME", help="The table or view that the SQL scores.")
    ] = None,
    python: Annotated[
        bool, flag("--python", help="Write a module that needs only the standard library.")
    ] = False,
    output: Annotated[
        Path | None, flag("--output", "-o", value="FILE", help="Default: standard output.")
    ] = None,
) -> None:
    """Write a saved model as a SELECT that adds predict's columns to a table, or as Python."""
    if python and (sql, table, scoring.count) != (None, None, None):
        raise typer.BadParameter("--python cannot go with --sql, --table, --points or --reasons.")
    if not python and None in (sql, table):
        raise typer.BadParameter("Give --sql DIALECT with --table NAME, or --python.")
    if output == Path("-"):
        output = None
    if output is not None:
        check_writable(output)
    check_not_input(output, [model])
    from logitkit.api import load

    if sql is None or table is None:
        query = load(model).to_python().rstrip()
    else:
        query = load(model).to_sql(
            table, sql, points=scoring.count is not None, reasons=scoring.count or 0
        )
    # Bytes, since another encoding or line end would change the levels in the query.
    content = f"{query}\n".encode()
    if output is not None:
        write_atomically(output, content)
        say(f"Wrote the {'module' if python else 'query'} to {output}.")
    elif sys.stdout.isatty():
        show(query)
    else:
        sys.stdout.buffer.write(content)
