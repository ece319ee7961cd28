"""The size limits of formulas and model files. They are far above real use."""

FORMULA_CHARACTERS = 500_000
CALL_CHARACTERS = 5_000
NESTING = 100
TERMS = 50_000
# Terms formed on the way to the final ones, and subsets of factors examined for rank.
EXPANSION = 300_000
INTERACTION_ORDER = 8
LEVELS = 100_000
CONTRAST_LEVELS = 200
DEGREE = 20
SPLINE_COLUMNS = 200
BINS = 200
CODED_COLUMNS = 500_000


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"Too many {what}: the limit is {limit:,}.")
