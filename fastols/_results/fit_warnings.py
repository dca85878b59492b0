"""The warnings that a solution calls for."""

from collections.abc import Iterator

import numpy as np

from fastols._core.solving.dependences import by_last_term
from fastols._core.solving.solution import Solution, has_dependent_constant
from fastols._errors import AccuracyWarning, RankWarning, warn
from fastols._inputs.schema import Schema

_MOST_LISTED = 20
_NARROW_ROUNDOFF = 2.0**-30  # between those of float64 and float32


def _listed_terms(terms: np.ndarray, schema: Schema) -> str:
    names = schema.feature_names
    shown = terms[:_MOST_LISTED].tolist()
    listed = ", ".join(repr(names[j - 1]) if names else f"x{j - 1}" for j in shown)
    return listed + (f" and {len(terms) - len(shown):,} more" if len(terms) > len(shown) else "")


def _last_of_each_dependence(solution: Solution) -> np.ndarray:
    """Terms without which the others are independent. Later ones are preferred."""
    moments = solution.moments
    sizes = np.sqrt(moments.squares + moments.weight * moments.offsets**2)[: moments.terms]
    found = [last for last, _ in by_last_term(solution, sizes)]
    return np.intersect1d(found, solution.dependent)


def _remedy(solution: Solution, schema: Schema, spare: int) -> str:
    """What the warning advises, when there are `spare` more terms than the rank."""
    if spare >= len(solution.dependent):
        return f"Drop {_listed_terms(solution.dependent, schema)}"
    if 0 < len(solution.null) <= _MOST_LISTED:
        last = _last_of_each_dependence(solution)
        return f"Drop {_listed_terms(last, schema)} to estimate the others"
    return f"Drop {spare:,} of them to estimate the others, or add a ridge"


def _remarks(solution: Solution, schema: Schema, has_effects: bool) -> Iterator[str]:
    dependent = solution.dependent
    if has_effects:
        absorbed = dependent[solution.moments.squares[dependent] == 0]
        if len(absorbed):
            yield f"The effects absorb {_listed_terms(absorbed, schema)}, for which that is 0."
        else:
            yield "The effects may take part in the dependence."
        return
    if schema.intercept and has_dependent_constant(solution):
        yield "A constant column gets 0; pass intercept=False to use it as the intercept."
    if solution.is_rounding_dependent:
        yield "The dependence is not exact, but within the rounding of the stored type."
        if solution.scaling.roundoff[dependent].max() > _NARROW_ROUNDOFF:
            yield "To tell such columns apart, compute and store them in float64."


def _describe_dependence(solution: Solution, schema: Schema, has_effects: bool) -> str:
    terms = solution.moments.terms - (not schema.intercept)
    opening = (
        f"X has dependent columns (rank {solution.rank:,} of {terms:,} terms): "
        f"{_listed_terms(solution.dependent, schema)}. The coefficients are those of minimum norm."
    )
    remedy = _remedy(solution, schema, terms - solution.rank)
    return " ".join([opening, *_remarks(solution, schema, has_effects), f"{remedy}."])


def warn_of_solution(
    solution: Solution,
    schema: Schema,
    mentions_exact_dependence: bool = True,
    has_effects: bool = False,
) -> None:
    is_worth_mention = mentions_exact_dependence or solution.is_rounding_dependent
    if solution.is_dependent and is_worth_mention:
        warn(_describe_dependence(solution, schema, has_effects), RankWarning)
    if solution.is_inexact:
        warn(
            f"X is so ill-conditioned that the coefficients may be off by {solution.error:.0e} of "
            "the largest scaled one. Drop or combine nearly dependent columns, or add a ridge.",
            AccuracyWarning,
        )
