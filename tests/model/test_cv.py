from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.families.roles import Roles
from logitkit.fitting.path import held_out_losses, trace_path
from logitkit.fitting.settings import Settings
from logitkit.formula.encoder import Encoder
from logitkit.formula.parser import parse_formula
from logitkit.model import cv
from logitkit.model.prepare import CodedRows, find_family
from logitkit.model.response import ResponseOptions
from logitkit.partitions import InMemory


def table(rows=150, noise=20, signal=1.5):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(size=(rows, noise + 1))).add_prefix("x")
    return frame.assign(y=1 * (signal * frame["x0"] + random.logistic(size=rows) > 0))


def read(text, frame, missing="drop", order=None, **names):
    roles = Roles("y", **names)
    formula = parse_formula(text, frame.columns, roles.columns[1:])
    family = find_family(InMemory([frame]), roles, ResponseOptions(order=order))
    schema = Encoder.learn(formula, frame, all_levels=True, missing=missing).schema
    encoder = Encoder(replace(schema, intercept=not family.has_own_intercepts))
    return formula, CodedRows.of(frame, encoder, family, roles), roles


def chosen(frame, settings=None, **options):
    return cv.choose_C(folds_of("y ~ .", frame, **options), settings or Settings())


def folds_of(text, frame, missing="drop", **options):
    return cv.CaseFolds(*read(text, frame, missing, **options), missing)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_choice_predicts_new_rows_well(l1_ratio):
    frame = table(3150)
    train, new = frame[:150], frame[150:]
    C = chosen(train, Settings(l1_ratio=l1_ratio))
    assert chosen(train, Settings(l1_ratio=l1_ratio)) == C
    losses = [
        lk.fit("y ~ .", train, C=C * factor, l1_ratio=l1_ratio).evaluate(new).log_loss
        for factor in (1, 0.1, 10)
    ]
    assert np.argmin(losses) == 0


def test_each_fold_is_a_fit_to_its_own_rows():
    frame = table().assign(kind=lambda f: np.where(f["x4"] > 0, "a", "b"))
    frame.loc[::7, "x2"] = np.nan
    text = "y ~ bs(x0, df=5) + scale(x1):kind + x2 + scale(x2) + poly(x3, 2)"
    folds = folds_of(text, frame, "indicator")
    assert (folds.held.sum(axis=0) == 1).all()
    assert np.ptp(folds.held @ frame["y"].to_numpy()) <= 1
    for number, held in enumerate(folds.held > 0):
        training, held_out = folds.problems(number, Settings())
        loss = held_out_losses(trace_path(training, Settings(), np.array([0.7])), held_out)
        alone = lk.fit(text, frame[~held], C=0.7, missing="indicator")
        assert_allclose(loss, alone.evaluate(frame[held]).log_loss, rtol=1e-6)


def test_ordinal_folds():
    frame = table(noise=8).assign(y=lambda f: f["y"] + (f["x1"] + f["x2"] > 0), x2=0.0)
    folds = folds_of("y ~ x0 + x1", frame, order=[0, 1, 2])
    training, held_out = folds.problems(0, Settings())
    loss = held_out_losses(trace_path(training, Settings(), np.array([0.7])), held_out)
    held = folds.held[0] > 0
    alone = lk.fit("y ~ x0 + x1", frame[~held], C=0.7, order=[0, 1, 2])
    assert_allclose(loss, alone.evaluate(frame[held]).log_loss, rtol=1e-6)
    assert 0.03 < chosen(frame, Settings(l1_ratio=1), order=[0, 1, 2]) < 10


def test_matched_pairs_stay_whole():
    frame = table(300, noise=8).assign(pair=np.arange(300) % 150)
    folds = folds_of("y ~ x0", frame, strata="pair")
    training, held_out = folds.problems(0, Settings())
    path = trace_path(training, Settings(), np.array([0.7]))
    rows = frame.iloc[folds._rows.coded.outcomes.cases.row[folds.held[0] > 0]]
    gaps = (rows["x0"] * (2 * rows["y"] - 1)).groupby(rows["pair"]).sum()
    assert len(rows) == 2 * len(gaps)
    expected = np.logaddexp(0, -path.coefs.item() * gaps).sum() / len(rows)
    assert_allclose(held_out_losses(path, held_out), expected)
    assert 0.03 < chosen(frame, Settings(l1_ratio=1), strata="pair") < 10


def test_a_level_gap_or_class_of_one_row_is_no_obstacle():
    frame = table(noise=2).assign(kind="a", flag=0.0)
    frame.loc[0, ["kind", "x1", "flag"]] = "rare", np.nan, 1.0
    frame.loc[1, "y"] = 2
    folds = folds_of("y ~ x0 + x1 + C(kind, Treatment('rare')) + scale(flag)", frame, "indicator")
    parts = [folds.problems(number, Settings()) for number in folds.numbers]
    assert all(set(training.likelihood.labels) == {0, 1, 2} for training, _ in parts)
    assert sum(held_out.features.shape[0] for _, held_out in parts) == 149


def test_clusters_stay_whole():
    frame = table(30, noise=40, signal=0).assign(ward=np.arange(30))
    frame = pd.concat([frame] * 5, ignore_index=True)
    # The labels are noise, so only a leak rewards a weak penalty.
    assert chosen(frame, cluster="ward") < 1 < 100 < chosen(frame.drop(columns="ward"))


def test_repeats_and_trials_are_shared_out_at_random():
    counts = pd.DataFrame({"x": [0.0, 1, 2], "y": [100, 200, 300], "n": 400, "w": [1, 2.5, 1]})
    folds = folds_of("y ~ x", counts, trials="n", weights="w")
    for number in range(5):
        training, held_out = (part.likelihood.weight for part in folds.problems(number, Settings()))
        assert_allclose(training + held_out, [300, 100, 500, 500, 100, 300])
    assert_allclose(folds.held.sum(axis=0), [300, 100, 500, 500, 100, 300])
    assert 0.05 < np.ptp(folds.held / folds.held.sum(axis=0)) < 0.3


def test_rows_with_sampling_weights_stay_whole():
    folds = folds_of("y ~ x0", table().assign(w=1000.0), weights="w", sampling=True)
    assert_allclose(np.sort(folds.held, axis=0).T, [[0, 0, 0, 0, 1000]] * 150)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="too few rows"):
        chosen(pd.DataFrame({"x": [1.0, 2, 3], "y": [0, 1, 2]}))


def test_unconverged_folds_warn_once():
    with pytest.warns(lk.ConvergenceWarning, match="cross-validation") as caught:
        chosen(table(noise=1), Settings(max_iter=1))
    assert len(caught) == 1


def test_fit_with_cv_is_the_fit_at_the_chosen_C(tmp_path):
    frame = table()
    tuned = lk.fit("y ~ .", frame, C="cv", l1_ratio=1)
    plain = lk.fit("y ~ .", frame, C=chosen(frame, Settings(l1_ratio=1)), l1_ratio=1)
    assert_allclose(tuned.coef, plain.coef)
    tuned.save(tmp_path / "model.json")
    assert "cross-validation" in lk.load(tmp_path / "model.json").summary()
