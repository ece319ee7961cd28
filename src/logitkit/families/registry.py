"""Every family, by the name that the model file gives it."""

from logitkit.families.base import Family
from logitkit.families.conditional import Matched
from logitkit.families.nominal import Nominal
from logitkit.families.ordinal import ProportionalOdds

FAMILIES: dict[str, type[Family]] = {own.kind: own for own in (Nominal, ProportionalOdds, Matched)}
