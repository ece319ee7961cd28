"""Connects to a Dask cluster, and checks that it can run this package's tasks."""

import logging
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, TypeAlias

from logitkit.messages import option
from logitkit.partitions.overrides import Override

# A `distributed.Client`. The package is optional, and slow to import.
Client: TypeAlias = Any

_PATIENCE_SECONDS = 5


def override_dask(settings: dict[str, object]) -> Override:
    """A change to Dask's process-wide configuration, kept for as long as any thread holds it."""
    return Override(lambda: import_module("dask.config").set(settings))


# `Client.as_current` sets this too, but its own undoing goes wrong when threads overlap.
_use_distributed = override_dask({"scheduler": "dask.distributed"})


@contextmanager
def connect(scheduler: str | Client) -> Iterator[Client]:
    """Make a client current within the block: the user's, left open, or ours for an address."""
    client: Client
    with ExitStack() as stack:
        if isinstance(scheduler, getattr(sys.modules.get("distributed"), "Client", ())):
            client = scheduler
            _await_worker(client)
        else:
            client = stack.enter_context(_open_client(scheduler))
            _require_worker(client, scheduler)
        stack.enter_context(_use_distributed.hold())
        stack.enter_context(client.as_current())
        yield find_client(client)


def _await_worker(client: Client) -> None:
    """Wait for a worker. An adaptive cluster starts one only for a task, and may take hours."""
    if client.asynchronous:
        raise ValueError("This Dask client is asynchronous. Give one that blocks, the default.")
    if client.status != "running":
        raise ValueError(f"This Dask client is {client.status}. Fit with one that is running.")
    with name_failures(client):
        if client.nthreads():
            return
        task = client.submit(int, pure=False)
        try:
            task.result(timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            message = "Waiting for the Dask cluster at %s to start a worker."
            logging.getLogger("logitkit").warning(message, client.scheduler.address)
            task.result()
        finally:
            task.release()


def _require_worker(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError:
        raise ValueError(
            f"The Dask cluster at {address} has no workers. Start one with `dask worker "
            f"{address}`. In Python, a Client in place of the address waits for workers."
        ) from None


@contextmanager
def name_failures(scheduler: str | Client | None) -> Iterator[None]:
    """Turn Dask's errors for a lost cluster or dying workers into ones that name the cause."""
    if scheduler is None:
        yield
        return
    address = scheduler if isinstance(scheduler, str) else scheduler.scheduler.address
    from distributed.comm.core import CommClosedError
    from distributed.scheduler import KilledWorker

    try:
        yield
    except (CancelledError, CommClosedError):
        raise ValueError(
            f"The Dask cluster at {address} was lost or restarted. Try again."
        ) from None
    except KilledWorker:
        raise ValueError(
            f"Workers of the Dask cluster at {address} kept dying on one task. See their logs: "
            "they may need more memory."
        ) from None


def _open_client(address: str) -> Client:
    import asyncio  # slow to import, and every fit imports this module

    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ValueError("A cluster needs Dask: pip install 'logitkit[dask]'.") from None
    expected = option("scheduler") + (
        " must be an address such as 'tcp://10.0.0.5:8786' or, in Python, a Dask Client"
    )
    if not isinstance(address, str) or not address.strip():
        raise ValueError(expected + f"; got {address!r}.")
    try:
        # On a thread, since a notebook's own has an event loop already.
        with ThreadPoolExecutor(1) as thread:
            found = thread.submit(asyncio.run, _is_scheduler(distributed, address)).result()
    except (ValueError, TypeError) as error:
        raise ValueError(expected + f"; got {address!r} ({error}).") from None
    if not found:
        raise ValueError(
            f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` "
            "printed when it started."
        )
    return distributed.Client(address, set_as_default=False)


async def _is_scheduler(distributed: Any, address: str) -> bool:
    """Whether a scheduler answers at the address.

    `Client` ignores its timeout on a port that accepts and stays silent, as a dashboard's does.
    """
    import asyncio

    security = distributed.Security().get_connection_args("client")
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            distributed.rpc(address, connection_args=security) as remote,
        ):
            return bool((await remote.identity())["type"] == "Scheduler")
    except OSError:
        return False


def find_client(client: Client | None) -> Client | None:
    """The given or else the current client, if any. Its cluster must have this logitkit version."""
    if client is None:
        try:
            client = sys.modules["distributed"].default_client()
        except (KeyError, ValueError):
            return None

    # `Client.get_versions` reads package metadata, which may not describe the code that runs.
    # This is nested so that it is pickled by value and runs where logitkit is missing.
    def installed() -> str:
        try:
            return f"logitkit {import_module('logitkit').__version__}"
        except ImportError:
            return "no logitkit"

    found = {f"worker {address}": own for address, own in client.run(installed).items()}
    # The scheduler unpickles the tasks, too.
    found["scheduler"] = client.run_on_scheduler(installed)
    for machine, own in found.items():
        if own != installed():
            raise ValueError(
                f"The Dask {machine} has {own}, but this is {installed()}. Install this version "
                "of 'logitkit[dask]' for the scheduler and every worker, and restart them."
            )
    return client
