"""From what users have to a typed pandas frame, and from scores back to a CSV.

with open_table("loans.csv", ReadOptions(decimal=",")) as table:
    frames = table.parts(["bad", "income", "branch"], text=["branch"])
    left_out = unfit_columns(frames, ["income"])
    write_scored(table, frames.results(score), "scored.csv")
    print(*table.notes, sep="\\n")
"""

from logitkit.sources.identifiers import find_unfit_columns
from logitkit.sources.open import open_table
from logitkit.sources.options import MAX_COLUMNS, MISSING, Conventions, ReadOptions
from logitkit.sources.table import Table
from logitkit.sources.write_csv import write_scored

__all__ = [
    "MAX_COLUMNS",
    "MISSING",
    "Conventions",
    "ReadOptions",
    "Table",
    "find_unfit_columns",
    "open_table",
    "write_scored",
]
