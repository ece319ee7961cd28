"""Whatever a message advises works, in each situation in which the message appears."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

ROWS = 240
GRADES = ["low", "mid", "top"]


def table():
    """`rare` marks rows of the lowest outcome only."""
    rng = np.random.default_rng(1)
    row = np.arange(ROWS)
    grade = np.where(row < 6, 0, rng.integers(3, size=ROWS))
    return pd.DataFrame(
        {
            "y": (grade > 0) * 1,
            "grade": np.array(GRADES)[grade],
            "ranked": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "x": rng.normal(size=ROWS),
            "rare": (row < 6) * 1,
            "region": np.where(row < 6, "alps", rng.choice(["coast", "plain"], ROWS)),
            "gappy": np.where(row % 3, np.nan, rng.normal(size=ROWS)),
            "empty": np.nan,
            "name": [f"n{k}" for k in row],
            "site": row % 12,
            "half": row // 120,
            "w": 1 + row % 12 / 4,
            "count": rng.integers(40, size=ROWS),
            "n": 40,
            "first": (row == 9) * 1,
        }
    )


DATA = table()


def outcome(call):
    """The result, or None if it was refused, and all that was said."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result, said = call(), []
        except ValueError as error:
            result, said = None, [str(error), *getattr(error, "__notes__", ())]
    return result, " ".join([*said, *(str(warning.message) for warning in caught)])


def fitted(formula, data=DATA, **options):
    return outcome(lambda: lk.fit(formula, data, **options))


def without(formula, term):
    return formula.replace(f" + {term}", "")


# For each piece of advice, the call that follows it.
REMEDIES = {
    r"[Ss]et C\b": lambda call: call | {"C": 1.0},
    r"or firth=True|use firth=True": lambda call: call | {"firth": True},
    r"penalty_factor above 0": lambda call: call | {"penalty_factor": None},
    r"merge such a level|Merge the levels": lambda call: (
        call | {"data": DATA.replace({"region": {"alps": "coast"}})}
    ),
    r"leave out a term|leave their terms out": lambda call: (
        call | {"formula": without(call["formula"], "region")}
    ),
    r"Fit fewer terms": lambda call: call | {"formula": without(call["formula"], "name")},
}
SITUATIONS = {
    "plain": {"firth": False},
    "cluster": {"cluster": "site"},
    "robust": {"cov": "HC0"},
    "HC1": {"cov": "HC1"},
    "model": {"cov": "model", "firth": False},
    "survey": {"sampling_weights": "w"},
    "survey, HC0": {"sampling_weights": "w", "cov": "HC0"},
    "survey, HC1": {"sampling_weights": "w", "cov": "HC1"},
    "survey, cluster": {"sampling_weights": "w", "cluster": "site"},
    "multinomial": {"response": "grade", "firth": False},
    "ordinal": {"response": "grade", "order": GRADES},
    "ordinal, cluster": {"response": "grade", "order": GRADES, "cluster": "site"},
    "strata": {"strata": "site"},
    "strata, cluster": {"strata": "site", "cluster": "site"},
    "streamed": {"memory": "10kB", "firth": False},
}


def call_of(situation, right):
    options = dict(SITUATIONS.get(situation, {}))
    return {"formula": f"{options.pop('response', 'y')} ~ {right}", **options}


def followed(message, call):
    """A fit for each piece of advice in the message, of which there must be some."""
    calls = [change(call) for advice, change in REMEDIES.items() if re.search(advice, message)]
    assert calls, message
    for changed in calls:
        fit, said = fitted(**changed)
        assert fit is not None, f"{message} -> {said}"
        assert np.isfinite(fit.coef).all(axis=None), f"{message} -> {said}"
        yield fit


@pytest.mark.parametrize("situation", SITUATIONS)
def test_separation(situation):
    call = call_of(situation, "x + region")
    fit, message = fitted(**call)
    assert "region = 'alps'" in message
    assert list(followed(message, call))
    for statistic in ["gvif"] if "memory" in call else ["gvif", "marginal_effects", "influence"]:
        _, refusal = outcome(getattr(fit, statistic))
        if "separated" in refusal:
            for mended in followed(refusal, call):
                assert getattr(mended, statistic)() is not None


@pytest.mark.parametrize(
    "options",
    [{"C": 1.0, "penalty_factor": {"rare": 0}}, {"bounds": ({"x": -1}, None)}],
    ids=["free column", "bounds"],
)
def test_separation_beside_a_constraint(options):
    call = {"formula": "y ~ x + rare", **options}
    _, message = fitted(**call)
    assert "rare = 1 has no events" in message
    assert list(followed(message, call))


@pytest.mark.parametrize("situation", SITUATIONS)
def test_more_columns_than_rows(situation):
    call = call_of(situation, "x + count + name")
    call.pop("memory", None)
    fit, message = fitted(**call)
    assert fit is None
    assert "more columns" in message
    assert list(followed(message, call))


ONE_CLASS = DATA.assign(gappy=DATA.x.mask(DATA.y == 1)).iloc[np.argsort(DATA.y)[:130]]
SLIPPED = DATA.assign(grade=DATA.grade.mask(DATA.index == 7, "Top "))
COUNTS = {"formula": "count ~ x"}
GAPS = {"formula": "y ~ x + gappy"}
GD = {"solver": "gd"}
# The call, what is then advised, and what to change so as to follow that.
ADVICE = [
    (GAPS, "missing='drop'", {"missing": "drop"}),
    (GAPS, "missing='indicator'", {"missing": "indicator"}),
    (GAPS, "out of the model", {"formula": "y ~ x"}),
    (GAPS | {"data": ONE_CLASS}, "missing='indicator'", {"missing": "indicator"}),
    ({"formula": "y ~ x + empty"}, r"out of the model \(by the formula\)\.", {"formula": "y ~ x"}),
    ({"offset": "gappy"}, r"\. Fill in the gaps\. .*missing='drop'", {"missing": "drop"}),
    ({"formula": "ranked ~ x", "reference": "mid"}, "order=False", {"order": False}),
    ({"formula": "ranked ~ x", "positive": "mid"}, "Leave it out", {"positive": None}),
    (
        {"formula": "grade ~ x", "order": GRADES, "reference": "mid"},
        r"Leave it out\.",
        {"reference": None},
    ),
    (
        {"formula": "grade ~ x", "positive": "mid"},
        "reference=",
        {"positive": None, "reference": "mid"},
    ),
    (
        {"formula": "grade ~ x", "data": SLIPPED},
        re.escape(".str.strip().str.lower()"),
        {"data": SLIPPED.assign(grade=SLIPPED.grade.str.strip().str.lower())},
    ),
    (COUNTS, "column of trials", {"trials": "n"}),
    (COUNTS, "give their order", {"order": range(40)}),
    (COUNTS, "categorical", {"data": DATA.astype({"count": "category"})}),
    (COUNTS | {"strata": "site"}, "mark the chosen one", {"formula": "y ~ x"}),
    (
        {"strata": "site", "weights": "w"},
        "use sampling_weights",
        {"weights": None, "sampling_weights": "w"},
    ),
    ({"strata": "site", "firth": True}, "Leave it out", {"firth": "auto"}),
    ({"strata": "site"} | GD, "solver='auto'", {"solver": "auto"}),
    ({"formula": "y ~ x + name", "firth": True}, "in place of firth", {"C": 1, "firth": "auto"}),
    ({"cluster": "site", "C": 1}, "need C=inf", {"C": np.inf}),
    ({"cluster": "site", "bounds": (-1, 1)}, "no bounds", {"bounds": None}),
    (
        {"formula": "first ~ x", "cluster": "half", "C": "cv"},
        "a number instead, and leave out cluster",
        {"C": 1, "cluster": None},
    ),
    ({"formula": "y ~ 0"}, "no offset", {"offset": "x"}),
    ({"max_iter": 1}, "Raise max_iter", {"max_iter": 50}),
    (GD | {"max_iter": 5}, "use solver='auto'", {"solver": "auto"}),
    (GD | {"max_iter": 5}, "Raise max_iter", {"max_iter": 5000}),
    (GD | {"formula": "y ~ count"}, "standardize=True", {"standardize": True}),
    (GD | {"learning_rate": 100}, "Lower learning_rate", {"learning_rate": 1}),
    ({"strata": "site", "memory": "10kB"}, "Raise memory", {"memory": "10MB"}),
]


@pytest.mark.parametrize(("call", "advice", "change"), ADVICE)
def test_advice_on_fitting(call, advice, change):
    call = {"formula": "y ~ x"} | call
    assert re.search(advice, fitted(**call)[1])
    fit, said = fitted(**call | change)
    assert fit is not None, said
    assert fit.converged
    assert not re.search(advice, said)


# The fit, what is asked of it, what is then advised, and what to change in the fit.
REQUESTS = [
    ({"C": 1}, "confint", "use C=inf", {"C": np.inf}),
    ({"C": 1, "bounds": (-1, 1)}, "confint", "C=inf and no bounds", {"C": np.inf, "bounds": None}),
    (GD, "confint", "use solver='auto'", {"solver": "auto"}),
    (
        {"formula": "y ~ x * count + w", "memory": "10kB"},
        "influence",
        "Raise memory",
        {"memory": "10MB"},
    ),
    ({"formula": "grade ~ x"}, "proportional_odds_test", "ordered", {"order": GRADES}),
]


@pytest.mark.parametrize(("call", "request_", "advice", "change"), REQUESTS)
def test_advice_on_statistics(call, request_, advice, change):
    call = {"formula": "y ~ x", "data": DATA} | call
    assert advice in outcome(getattr(lk.fit(**call), request_))[1]
    assert len(getattr(lk.fit(**call | change), request_)())


def test_a_robust_fit_has_the_tests_that_it_advises():
    fit = lk.fit("y ~ x", DATA, cluster="site")
    methods = re.findall(r"(\w+)\(\)", outcome(fit.lr_tests)[1])
    assert methods
    assert all(np.isfinite(getattr(fit, name)()).all(axis=None) for name in methods)


def test_the_estimator_follows_its_advice():
    X, y = DATA[["x", "region"]], DATA.y
    for method in ("fit", "infer"):
        _, message = outcome(lambda m=method: getattr(lk.LogisticRegression(C=np.inf), m)(X, y))
        assert "set C (C=1, say) or firth=True" in message
        for options in ({"C": 1}, {"C": np.inf, "firth": True}):
            model = getattr(lk.LogisticRegression(**options), method)
            assert outcome(lambda model=model: model(X, y))[0] is not None
