"""The warnings by which a fit or a prediction says what it met, and two refusals."""

import os
import warnings
from inspect import currentframe
from pathlib import Path

from logitkit.messages import mention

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


class NotValid(ValueError):
    """A statistic that has no meaning for this fit; the message says why."""


class NeedsMemory(ValueError):
    """Something that takes all the rows at once was asked of data that are not in memory."""

    def __init__(self, purpose: str) -> None:
        remedy = mention(
            ". That needs all the rows in memory at once. Raise {memory}, leave out {scheduler}, "
            "compute a Dask input, or use a sample of rows."
        )
        super().__init__("Not available on streamed or distributed data: " + purpose + remedy)
        self.purpose = purpose

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.purpose,)
