"""Keeps the rows of X and y paired when they come from Dask's shuffle on disk.

Without a client, Dask shuffles through files for `shuffle`, `set_index`, `sort_values`, `merge` and
`groupby`. Each partition appends its rows when its turn happens to come, so two runs give two
orders, and every array that is taken from the frame has a run of its own. Making the partitions
append in order gives all runs the same rows. Dask's other shuffles do that by themselves.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from logitkit.partitions.connection import override_dask

# The names of Dask's tasks that write a partition to the files, and that read one back.
_WRITE, _READ = "shuffle-partition-", "diskshuffle"

# With ordered shuffles, more of Dask's threads would read ahead and fill memory.
one_thread = override_dask({"num_workers": 1})


def shuffled_keys(chunks: Sequence[Any]) -> frozenset[Any]:
    """The results of shuffles on disk from which these delayed chunks are made."""
    return frozenset(key for key in chunks[0].dask if _READ in _name(key))


def order_shuffles(arguments: list[list[Any]]) -> list[list[Any]]:
    """The chunks of each argument, with their shuffles in order unless they all share one run."""
    if len(arguments) < 2 or len({*map(shuffled_keys, arguments)}) == 1:
        return arguments
    return [_chain_writes(chunks, reverse=False) for chunks in arguments]


def has_fixed_order(chunks: Sequence[Any]) -> bool:
    """Whether the rows come out alike however the shuffle goes, as after sorting by a unique key.

    It computes the chunks twice.
    """
    from dask.base import compute
    from dask.delayed import delayed

    with one_thread.hold():
        forward, backward = (
            compute(*map(delayed(_digest), _chain_writes(chunks, reverse)))
            for reverse in (False, True)
        )
    return bool(forward == backward)


def _digest(chunk: Any) -> str:
    import pandas as pd
    from dask.tokenize import tokenize

    if isinstance(chunk, pd.DataFrame | pd.Series):
        chunk = pd.util.hash_pandas_object(chunk, index=False).to_numpy()
    return tokenize(chunk.tolist() if chunk.dtype == object else chunk)


def _chain_writes(chunks: Sequence[Any], reverse: bool) -> list[Any]:
    """The same chunks, from a graph in which each write of a shuffle waits for the one before."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    tasks, layer = dict(chunks[0].dask), f"ordered-{chunks[0].key}"
    writes = sorted((key for key in tasks if _name(key).startswith(_WRITE)), reverse=reverse)
    for before, key in pairwise(writes):
        if _name(before) == _name(key):
            tasks[key] = (_after, before, tasks[key])
    graph = HighLevelGraph.from_collections(layer, tasks)
    return [Delayed(chunk.key, graph, layer=layer) for chunk in chunks]


def _after(_: object, result: object) -> object:
    """Dask runs a nested task only when all the arguments beside it are ready."""
    return result


def _name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)
