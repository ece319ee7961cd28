"""Choosing a scorecard's variables, by their information value and their coefficient's sign."""

import keyword
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.fitting.fit import fit
from logitkit.fitting.problem import Problem
from logitkit.fitting.settings import Settings
from logitkit.formula.calls import Call, Operand
from logitkit.formula.encoder import Encoder
from logitkit.formula.expressions import plain_column
from logitkit.formula.parser import Formula
from logitkit.formula.transforms.woe import Woe

LEAST_INFORMATION = 0.02


def wrap_in_woe(formula: Formula) -> Formula:
    """The formula with `woe` around each column. A term of `woe` keeps its options."""
    terms = []
    for operand, *others in formula.terms:
        name = plain_column(operand.expression)
        if others or name is None or not (operand.call is None or operand.basis is Woe):
            term = ":".join(own.name for own in (operand, *others))
            raise ValueError(f"A scorecard's terms are columns or woe() of them, unlike {term!r}.")
        wrapped = Operand(f"woe({_spell(name)})", operand.expression, Call("woe", {}))
        terms.append((operand if operand.call else wrapped,))
    # With `. + woe(x, ...)`, the term that has options takes the place of the column.
    by_column = {own[0].expression: own for own in terms}
    by_column |= {own[0].expression: own for own in terms if own[0].options}
    return _rewrite(formula, list(by_column.values()))


def select_variables(
    formula: Formula, encoder: Encoder, pose: Callable[[Encoder], Problem], settings: Settings
) -> tuple[Formula, Encoder, dict[str, str]]:
    """The formula and the encoder of the terms to keep, and the reason for each other variable.

    The evidence is of non-events, so a right coefficient is negative. The most wrong one goes
    first, since that may put others right.
    """
    names, left_out = list(encoder.variables), {}
    for name, term in zip(names, encoder.schema.woe_terms, strict=True):
        assert term.woe is not None
        if (value := term.woe.information_value) < LEAST_INFORMATION:
            left_out[name] = f"information value {value:.3f}, under {LEAST_INFORMATION}"
            if term.woe.size - term.woe.has_gaps == 1:
                left_out[name] += ": no split gives reliable bins that each have both outcomes"
    if not (informative := [k for k, name in enumerate(names) if name not in left_out]):
        raise ValueError(
            f"No scorecard: no variable has an information value of {LEAST_INFORMATION} or more."
        )
    problem, kept = pose(encoder.select(informative)), np.arange(len(informative))
    while len(kept) > 1:
        part = problem if len(kept) == len(informative) else problem.select(kept)
        coef = fit(part, settings).coef[0, -len(kept) :]
        if coef[worst := int(coef.argmax())] < 0:
            break
        reason = "coefficient of the wrong sign" if coef[worst] else "adds nothing to the others"
        left_out[names[informative[kept[worst]]]], kept = reason, np.delete(kept, worst)
    chosen = [informative[k] for k in kept]
    return _rewrite(formula, [formula.terms[k] for k in chosen]), encoder.select(chosen), left_out


def _rewrite(formula: Formula, terms: list[tuple[Operand, ...]]) -> Formula:
    text = f"{_spell(formula.response)} ~ {' + '.join(own[0].name for own in terms) or 1}"
    return replace(formula, text=text, terms=tuple(terms), intercept=True)


def _spell(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
