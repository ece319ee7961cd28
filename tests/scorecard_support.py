"""Simulated loans, with gaps, a special code, a valley and noise."""

import numpy as np
import pandas as pd


def draw_loans(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    income, age = rng.lognormal(10.5, 0.5, rows).round(2), rng.integers(18, 80, rows)
    home = rng.choice(["own", "rent", "family", "boat"], rows, p=[0.4, 0.35, 0.24, 0.01])
    late, is_new = rng.poisson(0.6, rows).astype(float), rng.random(rows) < 0.08
    risk = -np.log(income / 4e4) + ((age - 48) / 22) ** 2 + 0.6 * (home == "rent") - 2.4
    risk += np.where(is_new, 1.2, 0.6 * late)
    columns = {"income": np.where(rng.random(rows) < 0.06, np.nan, income), "age": age}
    columns |= {"home": home, "late": np.where(is_new, -9, late), "noise": rng.integers(0, 2, rows)}
    loans = pd.DataFrame(columns | {"bad": 1 * (risk + rng.logistic(size=rows) > 0)})
    return loans.assign(
        month=rng.choice(["2025-01", "2025-02", "2025-03"], rows), w=rng.integers(1, 4, rows)
    )


LOANS = draw_loans()
FORMULA = "bad ~ woe(income) + woe(age) + woe(home) + woe(late, special=[-9])"


def look_up(card, rows, column="points"):
    """Each row's entry in a card, for each variable, found from the bins' labels alone."""

    def holds(label, value):
        if pd.isna(value):
            return label == "(missing)"
        if label[0] in "([" and label[-1] == ")" and ", " in label:
            low, high = map(float, label[1:-1].split(", "))
            return low <= value < high
        return (value if isinstance(value, str) else f"{value:g}") in label.split(", ")

    def find(name):
        bins = card.loc[name, column].to_dict()
        # A special code also lies in an interval, and comes after it.
        found = ([bins[label] for label in bins if holds(label, value)] for value in rows[name])
        return [own[-1] if own else bins["(other)"] for own in found]

    return pd.DataFrame({name: find(name) for name in card.index.unique("variable")})
