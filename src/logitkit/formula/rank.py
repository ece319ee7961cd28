"""Full-rank coding: which factors of a term lose a level, so that no term repeats another.

The rule is patsy's and formulaic's. A factor spans a constant and its reduced columns, so a term
spans one block for every subset of its factors. It keeps those that no earlier term has spanned,
and then joins any two that together hold all the levels of one factor.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from logitkit.formula import limits
from logitkit.formula.schema import Block, Coding, Component, Factor


def full_rank_codings(
    terms: Sequence[tuple[int, ...]], components: Sequence[Component], intercept: bool
) -> Iterator[Coding]:
    factors = {i for i, component in enumerate(components) if isinstance(component, Factor)}
    subsets = sum(2 ** len(factors.intersection(term)) for term in terms)
    limits.check(subsets, limits.EXPANSION, "combinations of factors in the formula")
    spanned: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    for term in terms:
        choices = [[(i, True), None] if i in factors else [(i, False)] for i in term]
        span = (tuple(filter(None, choice)) for choice in itertools.product(*choices))
        new = [block for block in span if frozenset(block) not in spanned]
        spanned.update(map(frozenset, new))
        yield Coding(term, tuple(_join(new)))


def _join(blocks: Iterable[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in sorted(blocks, key=len):
        for other in kept:
            extra = set(block).difference(other)
            if len(block) == len(other) + 1 and len(extra) == 1 and min(extra)[1]:
                whole = tuple((i, reduced and (i, True) not in extra) for i, reduced in block)
                kept.remove(other)
                kept = _join([*kept, whole])
                break
        else:
            kept.append(block)
    return kept
