"""Which products of variables a formula's terms stand for, so that none repeats another."""

from functools import lru_cache
from typing import NamedTuple

from fastols._formula.formulas import Coding
from fastols._formula.terms import Term, Variable, parts_of

_MOST_CATEGORICAL = 8  # in one term, which has a part for each subset of them


class Interaction(NamedTuple):
    """A product of one or more variables, with a column for each combination of their levels."""

    term: Term  # the formula's term that it belongs to
    variables: tuple[Variable, ...]
    omit_base: frozenset[Variable]  # those whose base level has no column


def lacking_base(categorical: frozenset[Variable], coding: Coding) -> frozenset[Variable]:
    """The variables whose base has a column in no term, because the formula names it."""
    named = (variable for variable in categorical if variable.expression.bases)
    return frozenset(() if coding == "spanning" else named)


def _joined(small: Interaction, large: Interaction) -> Interaction | None:
    """Merge `a` and `a` times b's contrasts into `a` times all b's levels; None for other pairs."""
    extra = set(large.variables).difference(small.variables)
    is_next = len(extra) == 1 and len(large.variables) == len(small.variables) + 1
    if is_next and extra <= large.omit_base and large.omit_base - extra == small.omit_base:
        return large._replace(omit_base=small.omit_base)
    return None


def _fewest(parts: list[Interaction]) -> list[Interaction]:
    kept: list[Interaction] = []
    for part in sorted(parts, key=lambda each: len(each.variables)):
        for earlier in kept:
            if both := _joined(earlier, part):
                kept.remove(earlier)
                kept = _fewest([*kept, both])
                break
        else:
            kept.append(part)
    return kept


def _every_part(
    terms: tuple[Term, ...], categorical: frozenset[Variable]
) -> tuple[Interaction, ...]:
    """The terms, then their other parts and each categorical variable alone, with all levels."""
    parts = [part for term in terms for part in parts_of(term, categorical)]
    alone = [(variable,) for term in terms for variable in term if variable in categorical]
    distinct: dict[frozenset[Variable], Term] = {}
    for part in filter(None, [*terms, *parts, *alone]):
        distinct.setdefault(frozenset(part), part)
    return tuple(Interaction(part, part, frozenset()) for part in distinct.values())


@lru_cache(maxsize=256)
def interactions_of(
    terms: tuple[Term, ...], intercept: bool, categorical: frozenset[Variable], coding: Coding
) -> tuple[Interaction, ...]:
    """Each term's interactions, less what the intercept and earlier terms span, as in formulaic."""
    for term in terms:
        if len(categorical.intersection(term)) > _MOST_CATEGORICAL:
            raise ValueError(f"a term may have at most {_MOST_CATEGORICAL} categorical variables")
    if coding == "every part":
        return _every_part(terms, categorical)
    lacking = lacking_base(categorical, coding)
    if coding == "every level":
        return tuple(Interaction(term, term, lacking.intersection(term)) for term in terms)
    spanned: set[frozenset[Variable]] = {frozenset()} if intercept else set()
    found = []
    for term in terms:
        new = [
            part for part in parts_of(term, categorical - lacking) if frozenset(part) not in spanned
        ]
        spanned.update(map(frozenset, new))
        found += _fewest([Interaction(term, part, categorical.intersection(part)) for part in new])
    return tuple(found)
