"""From what users have to a typed pandas frame, and from scores back to a CSV.

with open_table("loans.csv", ReadOptions(decimal=",")) as table:
    frames = table.parts(["bad", "income", "branch"], text=["branch"])
    left_out = unfit_columns(frames, ["income"])
    write_scored(table, frames.results(score), "scored.csv")
    print(*table.notes, sep="\\n")
"""

from logitkit.sources.conventions import Conventions
from logitkit.sources.opening import open_table
from logitkit.sources.options import MAX_COLUMNS, MISSING, ReadOptions
from logitkit.sources.scored import write_scored
from logitkit.sources.screening import unfit_columns
from logitkit.sources.table import Table

__all__ = [
    "MAX_COLUMNS",
    "MISSING",
    "Conventions",
    "ReadOptions",
    "Table",
    "open_table",
    "unfit_columns",
    "write_scored",
]
