"""Counting a survey's strata and units in the whole table, before any row is left out."""

from functools import partial

import numpy as np
import pandas as pd

from logitkit.families.outcomes import Outcomes, list_strata
from logitkit.families.roles import Roles
from logitkit.families.survey import Strata, Survey
from logitkit.formula.frames import complete_cases, read_numbers
from logitkit.messages import mention, quote, quote_all
from logitkit.model.response import read_units
from logitkit.partitions import Partitions


def count_strata(frames: Partitions[pd.DataFrame], roles: Roles) -> Strata | None:
    """The strata that a linearised covariance needs; None without a survey, or with replicates."""
    if (survey := roles.survey) is None or survey.replicates:
        return None
    found = pd.concat(frames.each(partial(_list_units, roles, survey)))
    strata = found.groupby("stratum")
    units = (strata["unit"].nunique() if survey.psu else strata["rows"].sum()).to_numpy()
    labels, low, high = strata["label"].first(), strata["low"].min(), strata["high"].max()
    # As in R, the numbers are populations unless all could be fractions.
    fractions = (units / low if (low > 1).any() else low).to_numpy()
    for wrong, fault in (
        (low.clip(lower=0) != high, "must be the same in all the rows of a stratum"),
        (
            ~((fractions >= 0) & (fractions <= 1)),
            "must be a fraction, or no less than the units drawn",
        ),
    ):
        for label in labels[np.asarray(wrong)][:1]:
            where = f", but is not in {quote(label)} of {survey.strata!r}" * bool(survey.strata)
            raise ValueError(f"Column {survey.fpc!r} {fault}{where}.")
    return Strata(labels.index.to_numpy(), labels.tolist(), units, 1 - fractions)


def _list_units(roles: Roles, survey: Survey, frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each unit of a partition or, where its rows are the units, for each stratum."""
    names = [*dict.fromkeys(filter(None, (survey.strata, survey.psu, survey.fpc)))]
    frame = frame[names][complete_cases(frame, names)[0]]
    unit, stratum = read_units(roles, frame)
    fpc = (
        np.zeros(len(frame)) if survey.fpc is None else read_numbers(survey.fpc, frame[survey.fpc])
    )
    codes, units = pd.factorize(np.asarray(stratum) if unit is None else unit)
    rows, low, high = np.empty_like(units), np.full(len(units), np.inf), np.zeros(len(units))
    rows[codes] = np.arange(len(frame))
    np.minimum.at(low, codes, fpc)
    np.maximum.at(high, codes, fpc)
    label = "" if survey.strata is None else frame[survey.strata].iloc[rows].to_numpy(object)
    counts = {"unit": units, "rows": np.bincount(codes), "low": low, "high": high}
    return pd.DataFrame({"stratum": np.asarray(stratum)[rows], "label": label, **counts})


def refuse_lonely(strata: Strata, outcomes: Partitions[Outcomes], survey: Survey) -> None:
    """Refuse a stratum of the fit that has one unit, unless that is all its population."""
    is_lonely = (strata.units == 1) & (strata.unsampled > 0)
    if survey.lonely == "center" or not is_lonely.any():
        return
    if labels := [strata.labels[k] for k in strata.locate(list_strata(outcomes)) if is_lonely[k]]:
        if survey.strata is None:
            raise ValueError(
                "The survey has only one sampling unit, so no variance can be measured."
            )
        raise ValueError(
            f"In {survey.strata!r}, each of these strata has only one sampling unit, so its "
            f"variance cannot be measured: {quote_all(labels)}. Merge each with a similar stratum, "
            + mention("or measure it from the grand mean with {lonely}.", lonely="center")
        )
