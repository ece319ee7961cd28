"""Partitioned data: held in memory, streamed from disk or spread over a Dask cluster."""

from logitkit.partitions.base import InMemory, Partitions
from logitkit.partitions.budget import Budget
from logitkit.partitions.disk import Streamed

__all__ = ["Budget", "InMemory", "Partitions", "Streamed"]
