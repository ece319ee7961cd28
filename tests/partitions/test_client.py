"""`scheduler=` with the user's own client, on clusters within this process."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security

import logitkit as lk
from logitkit.partitions import connection
from logitkit.sources import open_table


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    return pd.DataFrame({"x": x, "y": x > rng.logistic(size=500)})


@pytest.fixture
def path(frame, tmp_path):
    frame.to_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


@contextmanager
def own_client(n_workers, protocol="tcp://", security=None):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=False,
            memory_limit=0,
            protocol=protocol,
            security=security,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_fits(data, client, frame):
    fit = lk.fit("y ~ x", data, scheduler=client)
    np.testing.assert_allclose(fit.coef, lk.fit("y ~ x", frame).coef, rtol=1e-8)
    return fit


def test_the_client_is_used_and_left_open(local_cluster, frame, path):
    def count_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    with Client(local_cluster, set_as_default=False) as client:
        for data in (path, dd.from_pandas(frame, npartitions=2)):
            before = count_tasks()
            fit = assert_fits(data, client, frame)
            assert count_tasks() > before
        with pytest.raises(ValueError, match="absent"):
            lk.fit("y ~ absent", path, scheduler=client)
        assert client.submit(abs, -1).result() == 1
    with pytest.raises(ValueError, match="client is closed"):
        fit.confint(method="profile")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_cluster_behind_tls(frame, path, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    files = {
        f"tls_{role}_{kind}": str(tmp_path / f"{kind}.pem")
        for role in ("client", "scheduler", "worker")
        for kind in ("key", "cert")
    }
    security = Security(require_encryption=True, tls_ca_file=files["tls_client_cert"], **files)
    with own_client(1, "tls://", security) as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        assert_fits(path, client, frame)


def test_a_cluster_that_scales_from_zero(frame, path):
    with own_client(0) as client:
        adaptive = client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        assert not client.nthreads()
        assert_fits(path, client, frame)
        adaptive.stop()


def test_a_long_wait_for_a_worker_is_told_and_not_refused(frame, path, monkeypatch, caplog):
    monkeypatch.setattr(connection, "_PATIENCE_SECONDS", 0.05)
    with own_client(0) as client:

        def scale(record):
            client.cluster.scale(1)
            return True

        monkeypatch.setattr(connection.logging.getLogger("logitkit"), "filters", [scale])
        assert_fits(path, client, frame)
    assert "Waiting for the Dask cluster" in caplog.text


def test_a_worker_that_joins_later_checks_the_files_too(frame, path, monkeypatch):
    with own_client(1) as client:
        with monkeypatch.context() as patch:
            # As if the worker had not been there yet.
            patch.setattr(client, "run", lambda function: {})
            table = open_table(path, scheduler=client)
        pd.concat([frame, frame]).to_parquet(path)
        with table, pytest.raises(ValueError, match="has a different copy of"):
            lk.fit("y ~ x", table)


def test_overlapping_threads_leave_dasks_configuration(local_cluster):
    before, entered, left = dask.config.get("scheduler", None), threading.Event(), threading.Event()

    def outlast():
        with connection.connect(client):
            entered.set()
            assert left.wait(30)

    with Client(local_cluster, set_as_default=False) as client, ThreadPoolExecutor(1) as other:
        with connection.connect(client):
            second = other.submit(outlast)
            assert entered.wait(30)
        left.set()
        second.result()
    assert dask.config.get("scheduler", None) == before
