"""One order for the levels of an ordered column, whose parts may each declare only some."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from logitkit.sources.wording import shown

# The order of more levels than this means nothing, unless the column is ordered.
MOST_COMPARED = 1000


def joined_order(name: str, orders: Iterable[Sequence[Hashable]]) -> list[Hashable]:
    """The only order that agrees with all of these, or a ValueError."""
    if (joined := _agreed_order(orders)) is None:
        raise ValueError(
            f"Column {shown(name)} is ordered, but its parts do not agree on one order of the "
            "levels. Give every file or partition the same categories."
        )
    return joined


def is_agreed(levels: Collection[Hashable], orders: Iterable[Sequence[Hashable]]) -> bool:
    """Whether these levels are in the only order that agrees with all the others."""
    return len(levels) <= MOST_COMPARED and _agreed_order(orders) == list(levels)


def _agreed_order(orders: Iterable[Sequence[Hashable]]) -> list[Hashable] | None:
    """The order that agrees with all of these, if there is exactly one."""
    sorter: TopologicalSorter[Hashable] = TopologicalSorter()
    steps: set[tuple[Hashable, Hashable]] = set()
    for order in orders:
        for level in order:
            sorter.add(level)
        steps.update(pairwise(order))
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        joined = list(sorter.static_order())
    except CycleError:
        return None
    return joined if steps.issuperset(pairwise(joined)) else None
