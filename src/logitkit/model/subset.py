"""`subset`: a condition in the formula's language, which picks the rows of a fit."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats
from logitkit.families.roles import Roles
from logitkit.formula.calls import read_call
from logitkit.formula.expressions import TESTS, Expression, columns_of, evaluate, nodes
from logitkit.formula.frames import read_codes, read_numbers
from logitkit.formula.levels import match_levels
from logitkit.messages import message_of, option
from logitkit.partitions import Partitions


def parse_subset(text: object, columns: Collection[str]) -> Expression:
    if not isinstance(text, str):
        raise ValueError(
            option("subset") + f" must be text such as 'age >= 70', not {type(text).__name__}."
        )
    try:
        operand = read_call(text, columns, "subset")
    except ValueError as error:
        example = " A subset reads like age >= 70 & (race == 'white' | smoker == True)."
        raise ValueError(message_of(error) + example) from None
    is_condition = operand.expression[0] in (*TESTS, "is", "column") and operand.call is None
    if not is_condition or any(node[0] == "transform" for node in nodes(operand.expression)):
        raise ValueError(
            f"The subset {text!r} must be a condition on the columns, such as age >= 70."
        )
    return operand.expression


def select_rows(
    frames: Partitions[pd.DataFrame], roles: Roles
) -> tuple[Partitions[pd.DataFrame], int]:
    """The rows in any subset, and how many are not. A subset that looks mistyped is refused."""
    if roles.subset is None:
        return frames, 0
    levels = [
        node for node in nodes(parse_subset(roles.subset, roles.subset_columns)) if node[0] == "is"
    ]

    def count(frame: pd.DataFrame) -> Floats:
        inside = find_inside(frame, roles)
        return np.array(
            [inside.sum(), (~inside).sum(), *(np.nansum(_read(frame, own)) for own in levels)]
        )

    inside, outside, *matches = frames.total(count).tolist()
    for (_, name, level), rows in zip(levels, matches, strict=True):
        if not rows:
            raise ValueError(f"In the subset {roles.subset!r}: no row has {level!r} in {name!r}.")
    if not inside:
        raise ValueError(f"No row is in the subset {roles.subset!r}.")
    return frames.map(lambda frame: frame[find_inside(frame, roles)]), int(outside)


def find_inside(frame: pd.DataFrame, roles: Roles) -> Flags:
    """The rows in which the subset is true. As in R, one that a gap leaves in doubt is outside."""
    if roles.subset is None:
        return np.ones(len(frame), dtype=bool)
    return np.asarray(_judge(frame, parse_subset(roles.subset, roles.subset_columns)) == 1)


def _judge(frame: pd.DataFrame, condition: Expression) -> Floats:
    """Three-valued logic: 1 for true, 0 for false, and a half where a gap could make it either."""
    operation, *parts = condition
    if operation == "not":
        return 1 - _judge(frame, parts[0])
    if operation in ("and", "or"):
        join = np.minimum if operation == "and" else np.maximum
        return np.asarray(join(_judge(frame, parts[0]), _judge(frame, parts[1])))
    constants = [
        float(evaluate(own, str)) for own in parts * (operation in TESTS) if not columns_of(own)
    ]
    value = np.broadcast_to(
        evaluate(condition, partial(_read, frame, constants=constants)), len(frame)
    )
    if not np.isin(value[~np.isnan(value)], (0, 1)).all():
        raise ValueError(
            "Each part of a subset must be true or false. Compare numbers, as in x > 0."
        )
    return np.nan_to_num(value, nan=0.5)


def _read(frame: pd.DataFrame, leaf: Expression, constants: Sequence[float] = ()) -> Floats:
    """A leaf's values, ready to be compared with these `constants`."""
    name: str = leaf[1]
    if leaf[0] == "column":
        x = read_numbers(name, frame[name], binary=True)
        for own in constants:
            if x.dtype.kind in "iu" and abs(own) >= 2**53:
                raise ValueError(
                    f"A subset cannot compare {name!r} with a number of 16 digits or more. Read "
                    "the column as text, and quote the number."
                )
            # Stored in single precision, as Stata does, 30.1 would be above 30.1.
            x = x if own.is_integer() else np.where(x == float(np.float32(own)), np.float64(own), x)
        return x
    codes, values = read_codes(name, frame[name])
    has_level = np.arange(len(values)) == match_levels([leaf[2]], values)[0][0]
    return np.append(has_level, np.nan)[codes]
