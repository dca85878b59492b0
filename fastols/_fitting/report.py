"""The warnings that a solution calls for."""

import numpy as np

from fastols._errors import AccuracyWarning, RankWarning, warn
from fastols._inputs.schema import Schema
from fastols._kernels.solving.problem import UNIT_ROUNDOFF
from fastols._kernels.solving.solution import Solution, has_dependent_constant


def _listed(terms: np.ndarray, schema: Schema) -> str:
    names = schema.feature_names
    listed = ", ".join(repr(names[j - 1]) if names else f"x{j - 1}" for j in terms[:20].tolist())
    return listed + (f" and {len(terms) - 20:,} more" if len(terms) > 20 else "")


def _describe_dependence(solution: Solution, schema: Schema, has_effects: bool) -> str:
    dependent = solution.dependent
    terms = solution.moments.terms
    message = (
        f"X has dependent columns (rank {solution.rank:,} of {terms - (not schema.intercept):,} "
        f"terms): {_listed(dependent, schema)}. The coefficients are those of minimum norm."
    )
    if has_effects:
        absorbed = dependent[solution.moments.squares[dependent] == 0]
        note = f" The effects absorb {_listed(absorbed, schema)}, for which that is 0."
        return message + (
            note if len(absorbed) else " The effects may take part in the dependence."
        )
    if schema.intercept and has_dependent_constant(solution):
        message += " A constant column gets 0; pass intercept=False to use it as the intercept."
    if solution.is_rounding_dependent:
        message += " The dependence is not exact, but within the rounding of the stored type."
        if solution.scaling.roundoff[dependent].max() > UNIT_ROUNDOFF:
            message += " To tell such columns apart, compute and store them in float64."
    return message


def report(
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
