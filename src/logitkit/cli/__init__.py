"""The `logitkit` command.

`--help` imports every module here, so they import numpy, pandas and the engine only inside the
functions that need them.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from logitkit import __version__
from logitkit.cli import demo, evaluate, export, fit, predict, stability
from logitkit.cli.options import expand_groups
from logitkit.cli.running import guard


class _Command(TyperCommand):
    """Stray arguments nearly always come from a glob or a formula that the shell took apart."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            ctx.fail(
                f"Too many arguments, starting with {ctx.args[0]!r}. Put quotes around a glob "
                "('loans/*.csv'), a formula or a name with spaces."
            )
        return super().invoke(ctx)


app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode="rich")
_COMMANDS = fit.fit, predict.predict, evaluate.evaluate, stability.stability, export.export
for _command in (demo.demo, *_COMMANDS):
    app.command(cls=_Command)(guard(expand_groups(_command)))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"logitkit {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            metavar=" ",
            callback=_print_version,
            is_eager=True,
            help="Show the version.",
        ),
    ] = False,
) -> None:
    """Logistic regression on your files. To see it work, run: logitkit demo"""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    typer.main.get_command(app).main(arguments, prog_name="logitkit", windows_expand_args=False)
