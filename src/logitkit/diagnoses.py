"""The warnings by which a fit or a prediction says what it met, and one refusal."""

import os
import warnings
from inspect import currentframe
from pathlib import Path

_PACKAGE = f"{Path(__file__).parent}{os.sep}"


class LogitkitWarning(UserWarning):
    """Base class of every diagnosis."""


class ConvergenceWarning(LogitkitWarning):
    """The solver stopped before it reached the optimum."""


class SeparationWarning(LogitkitWarning):
    """Some terms predict the outcome perfectly, so their maximum-likelihood values are infinite."""


class AliasingWarning(LogitkitWarning):
    """Some columns repeat what earlier columns hold, and were left out."""


class DataWarning(LogitkitWarning):
    """Rows or columns were left out, left unscored or read in a way worth knowing."""


def warn(warning: Warning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


class NeedsMemory(ValueError):
    """Something that takes all the rows at once was asked of data that are not in memory."""

    def __str__(self) -> str:
        return (
            f"Not available on streamed or distributed data: {self.args[0]}. That needs all the "
            "rows in memory at once. Raise memory, leave out the scheduler, compute a Dask input, "
            "or use a sample of rows."
        )
