import os
from unittest.mock import patch

import pytest


@pytest.fixture(scope="session")
def local_cluster():
    """Two worker processes on loopback. A killed one is replaced."""
    from distributed import LocalCluster

    # Starting a worker sets OMP_NUM_THREADS in this process too.
    with patch.dict(os.environ):
        running = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    with running:
        yield running


@pytest.fixture
def cluster(local_cluster, request):
    """A client, which is the current one during this test only."""
    import cloudpickle
    from distributed import Client

    # The workers cannot import a test's module.
    cloudpickle.register_pickle_by_value(request.module)
    with (
        patch.dict(os.environ),
        Client(local_cluster, set_as_default=False) as client,
        client.as_current(),
    ):
        yield client
        client.wait_for_workers(2, timeout=60)
    cloudpickle.unregister_pickle_by_value(request.module)
