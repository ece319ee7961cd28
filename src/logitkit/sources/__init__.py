"""Reading files and tables as pandas frames with one type for each column, and writing scores.

with open_table("loans.csv", ReadOptions(decimal=",")) as table:
    frames = table.partitions(["bad", "income", "branch"], text=["branch"])
    write_scored(table, frames.results(score), "scored.csv")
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
