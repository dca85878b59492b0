"""What one of many fits cannot estimate, because its rows lack some of the table's levels.

A lacking level's dummy is all zeros. Where the base is lacking, the other dummies add up to the
intercept, or to the number that they multiply. Neither is a fault of the data, so neither warns.

Terms with the same numeric variables are a *family*, as are x, x:g[T.b] and x:g[T.c]. Lacking
levels make terms depend only on their own family, and only within the categorical variables of one
term. Any other dependence, as between nested factors, is one that `ols` would report too.

A *dependence* is a row of `solution.null`: a combination of terms that is 0 on every fitted row.
"""

import math

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._jit.decorators import kernel, routine
from fastols._jit.memory import zero_indexes
from fastols._jit.structs import Indexes, Struct

PLAIN = 0  # the family of the intercept, and of dummies that are multiplied by nothing
CANCELLED = 1e-8  # a sum below this share of its parts' magnitudes is only their rounding


class TermKinds(Struct):
    """How each term is made of numeric and categorical variables; one entry for each term."""

    families: Indexes
    categories: Indexes  # a bit for each of a dummy's categorical variables; 0 for a number
    is_complete: Indexes  # whether its set has a dummy for the base too, so that it adds up to 1


@routine
def is_all_zeros(solution: Solution, j: int) -> bool:
    moments = solution.moments
    return not moments.squares[j] and solution.scaling.shifts[j] + moments.offsets[j] == 0


@routine
def _size_of(solution: Solution, row: int) -> float:
    """The total magnitude of the terms in a dependence, against which cancellation is judged."""
    moments = solution.moments
    size = 0.0
    for j in range(1, moments.terms):
        spread = math.sqrt(moments.squares[j] / moments.weight)
        mean = solution.scaling.shifts[j] + moments.offsets[j]
        size += abs(solution.null[row, j]) * (spread + abs(mean))
    return size


@routine
def _constant_of(solution: Solution, row: int) -> float:
    """The intercept's part in a dependence, once the shifts are undone."""
    constant = solution.null[row, 0]
    for j in range(1, solution.moments.terms):
        constant -= solution.null[row, j] * solution.scaling.shifts[j]
    return constant if abs(constant) > CANCELLED * _size_of(solution, row) else 0.0


@routine
def _takes_whole_set(solution: Solution, kinds: TermKinds, row: int, j: int) -> bool:
    """Whether a dependence has all the dummies of term j's complete set, as it would a constant."""
    for k in range(1, solution.moments.terms):
        is_same_set = (
            kinds.categories[k] == kinds.categories[j] and kinds.families[k] == kinds.families[j]
        )
        if is_same_set and not (solution.null[row, k] or is_all_zeros(solution, k)):
            return False
    return kinds.is_complete[j] > 0


@routine
def _is_among_levels(solution: Solution, kinds: TermKinds, row: int) -> bool:
    """Whether lacking levels explain a dependence, by the rule at the top of this module."""
    family = kinds.families[solution.constant_term] if _constant_of(solution, row) else -1
    categories = constant = judged = 0
    for j in range(1, solution.moments.terms):
        if solution.null[row, j]:
            if family >= 0 and kinds.families[j] != family:
                return False
            family = kinds.families[j]
            if kinds.is_complete[j] and not constant and kinds.categories[j] != judged:
                judged = kinds.categories[j]
                constant = judged * _takes_whole_set(solution, kinds, row, j)
            categories |= 0 if kinds.categories[j] == constant else kinds.categories[j]
    for j in range(1, solution.moments.terms if categories or constant else 0):
        if kinds.families[j] == family and not categories & ~kinds.categories[j]:
            return True
    return False


@routine
def _add_dependence(solution: Solution, row: int, unknown: np.ndarray, f: int) -> None:
    """Add a dependence to column f of `unknown`, with a factor of its own so that no two cancel."""
    scaling = solution.scaling
    size = _size_of(solution, row)
    factor = math.log(2.0 + row + math.pi) / size if size else 0.0
    for j in range(1, solution.moments.terms):
        unknown[j, f] += factor * solution.null[row, j] * scaling.scales[j]
    j = solution.constant_term
    value = (scaling.shifts[j] + solution.moments.offsets[j]) / scaling.scales[j] if j else 1.0
    unknown[j, f] += factor * _constant_of(solution, row) / value


@kernel
def find_unknown(solution: Solution, kinds: TermKinds, unknown: np.ndarray, f: int) -> bool:
    """Set column f of `unknown` to a mix of the directions that lacking levels leave undetermined.

    An estimate is unknown where that column is not 0, and a prediction where its row's product with
    the column is not 0. Returns whether lacking levels explain all of the fit's dependences.
    """
    is_explained = zero_indexes(solution.moments.terms)
    are_all = True
    for row in range(len(solution.null)):
        if solution.constant_term and solution.null[row, solution.constant_term] == -1:
            continue
        if _is_among_levels(solution, kinds, row):
            _add_dependence(solution, row, unknown, f)
            for j in range(solution.moments.terms):
                is_explained[j] |= solution.null[row, j] != 0
        else:
            are_all = False
    for j in range(1, solution.moments.terms):
        if kinds.categories[j] and is_all_zeros(solution, j):
            unknown[j, f] = np.inf  # which nothing cancels
        elif solution.involved[j] and not is_explained[j]:
            are_all = False
    return are_all


@routine
def is_estimable(unknown: np.ndarray, f: int, values: np.ndarray, i: int) -> bool:
    """Whether fit f determines the prediction for row i of an unweighted block's `values`."""
    total = parts = 0.0
    for j in range(len(unknown)):
        if values[j, i]:
            total += unknown[j, f] * values[j, i]
            parts += abs(unknown[j, f] * values[j, i])
    return abs(total) <= CANCELLED * parts and parts < np.inf
