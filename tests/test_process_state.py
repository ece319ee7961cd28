"""No fit changes a setting of the user's process."""

import copy
import gc
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.linalg  # noqa: F401
import threadpoolctl

import logitkit as lk
from logitkit.partitions.progress import watch_passes


def read_state():
    return {
        "threads": {i["filepath"]: i["num_threads"] for i in threadpoolctl.threadpool_info()},
        "numpy": (np.geterr(), np.get_printoptions()),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "arrow": (pa.cpu_count(), pa.io_thread_count(), pa.default_memory_pool().backend_name),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": {sign: signal.getsignal(sign) for sign in signal.valid_signals()},
        "environment": dict(os.environ),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.stdout, sys.stderr),
        "dask": copy.deepcopy(dask.config.config),
    }


def find_changes(before):
    """Only names, so that a failure does not print the environment."""
    return [name for name, value in read_state().items() if value != before[name]]


class OneAtATime(warnings.catch_warnings):
    """pandas uses `catch_warnings` everywhere, and two threads in it can leave a filter behind."""

    lock = threading.RLock()

    def __enter__(self):
        self.lock.acquire()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self.lock.release()


@pytest.mark.parametrize("route", ["memory", "estimator", "csv", "parquet", "dask", "cluster"])
def test_fits_leave_the_process_as_it_was(route, tmp_path, monkeypatch, request):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(warnings, "catch_warnings", OneAtATime)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000)})
    frame["y"] = frame["x"] > rng.logistic(size=len(frame))
    path, options = tmp_path / "rows", {"memory": "100kB"}
    (frame.to_csv if route == "csv" else frame.to_parquet)(path, index=False)
    if route == "cluster":
        options = {"scheduler": request.getfixturevalue("local_cluster").scheduler_address}

    def fit(_=None):
        if route == "estimator":
            return lk.LogisticRegression().fit(frame[["x"]], frame["y"])
        if route == "memory":
            return lk.fit("y ~ x", frame)
        return lk.fit("y ~ x", dd.from_pandas(frame, 3) if route == "dask" else path, **options)

    def interrupt(number, share):
        if number == 2 and share:
            raise KeyboardInterrupt

    # Libraries add warning filters and variables of their own when they are first imported.
    fit()
    lk.LogisticRegression()
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = read_state()
        fit()
        assert not find_changes(before)
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(fit, range(3)))
        assert not find_changes(before)
        if route not in ("memory", "estimator"):
            with watch_passes(interrupt), pytest.raises(KeyboardInterrupt):
                fit()
        frame["x"] = np.inf
        with pytest.raises(ValueError, match="inf"):
            lk.LogisticRegression().fit(frame[["x"]], frame["y"])
        assert not find_changes(before)
