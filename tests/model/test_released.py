"""What earlier releases stored must load, and predict as it did."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shared_data import SHARED, needs_shared
from store_support import table

import logitkit as lk

# A pickled estimator names the version of scikit-learn that it was made with.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def test_the_first_pickles(tmp_path):
    """Each kind of fit and estimator, beside its probabilities for the first rows of `table`."""
    stored = pickle.loads(Path(__file__).with_name("first.pickle").read_bytes())
    assert len(stored) == 12
    for model, expected in stored.values():
        rows, copies = table(5), [model, pickle.loads(pickle.dumps(model))]
        if isinstance(model, lk.Fit):
            model.save(tmp_path / "model.json")
            copies.append(lk.load(tmp_path / "model.json"))
            assert copies[-1].summary() == model.summary()
        else:
            rows = rows[model.feature_names_in_]
        for copy in copies:
            assert_allclose(copy.predict_proba(rows), expected, rtol=1e-12)


@needs_shared
def test_users_stored_models():
    indexes = list((SHARED / "released").glob("*/expected.json"))
    assert indexes
    for index in indexes:
        for name, case in json.loads(index.read_text()).items():
            path = index.with_name(name)
            model = lk.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
            rows = pd.read_csv(SHARED / "reference" / "data" / f"{case['data']}.csv").dropna()[:20]
            found = model.predict_proba(rows[case["columns"] or rows.columns])
            assert_allclose(found, case["proba"], rtol=0, atol=1e-12, err_msg=name)


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("logitkit."), (module, name)
        return super().find_class(module, name)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
def test_a_pickle_names_only_public_classes():
    rows = table().assign(twice=lambda rows: 2 * rows.x)
    X = rows[["x", "twice", "g"]].dropna()
    y = rows.y[X.index]
    models = [lk.LogisticRegression(C=np.inf).fit(X, y), lk.LogisticRegressionCV(Cs=2).fit(X, y)]
    for model in [*models, lk.fit("y ~ bs(x, df=4) + twice + g", rows)]:
        copy = PublicNamesOnly(io.BytesIO(pickle.dumps(model))).load()
        new = X.assign(twice=X.twice.mask(X.index < 9, 1.0))
        np.testing.assert_array_equal(copy.predict_proba(new), model.predict_proba(new))


def test_the_first_pickles_open_in_a_new_process():
    """There, nothing has imported logitkit before pickle asks for its old modules."""
    program = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)))"
    first = Path(__file__).with_name("first.pickle").read_bytes()
    done = subprocess.run([sys.executable, "-c", program], input=first, capture_output=True)
    assert done.stdout.strip() == b"12", done.stderr
