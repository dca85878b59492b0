"""Which products of variables a formula's terms stand for, so that none repeats another."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from fastols._inputs.encoding.formulas import Term, Variable

_MOST_CATEGORICAL = 8  # in one term, which has a part for each subset of them


class Interaction(NamedTuple):
    """A product of one or more variables, with a column for each combination of their levels."""

    term: Term  # the one of the formula that it belongs to
    variables: tuple[Variable, ...]
    omit_base: frozenset[Variable]  # those whose base level has no column


def _parts(term: Term, categorical: frozenset[Variable]) -> Iterable[Interaction]:
    """A categorical variable is a constant plus contrasts with its base. Multiply that out."""
    choices = [(True, False) if variable in categorical else (True,) for variable in term]
    for kept in product(*choices):
        variables = tuple(variable for variable, keeps in zip(term, kept, strict=True) if keeps)
        yield Interaction(term, variables, categorical.intersection(variables))


def _joined(small: Interaction, large: Interaction) -> Interaction | None:
    """`a` and `a` times the contrasts of `b` are together `a` times all the levels of `b`."""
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


@lru_cache(maxsize=256)
def interactions_of(
    terms: tuple[Term, ...], intercept: bool, categorical: frozenset[Variable]
) -> tuple[Interaction, ...]:
    """Each term adds what the intercept and the terms before it do not span, as in formulaic."""
    for term in terms:
        if len(categorical.intersection(term)) > _MOST_CATEGORICAL:
            raise ValueError(f"a term may have at most {_MOST_CATEGORICAL} categorical variables")
    spanned: set[frozenset[Variable]] = {frozenset()} if intercept else set()
    found = []
    for term in terms:
        new = [p for p in _parts(term, categorical) if frozenset(p.variables) not in spanned]
        spanned.update(frozenset(part.variables) for part in new)
        found += _fewest(new)
    return tuple(found)
