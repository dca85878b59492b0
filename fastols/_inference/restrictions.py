"""Restrictions R b = q on the scaled estimates, and equivalent ones that are safe to test."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._covariance.matrix_products import product

# A difference below this fraction of its operands is taken for rounding, and counts as 0.
_CANCELLED = 1e-12  # in R
_CONSISTENT = 1e-9  # in q


class Restrictions(NamedTuple):
    matrix: np.ndarray  # (restrictions, terms): R, whose column 0 is the intercept's
    values: np.ndarray  # (restrictions, targets): q


class Centred(NamedTuple):
    """Restrictions on the slopes and the *level*, the shifted columns' intercept."""

    matrix: np.ndarray  # (restrictions, terms)
    misses: np.ndarray  # (targets, restrictions): R b - q


def estimate_scales(solution: Solution) -> np.ndarray:
    """For each term, what turns its scaled estimate into the real one, but for y's scale."""
    return np.append(1.0, solution.scaling.scales[1 : solution.moments.terms])


def _typical_estimates(solution: Solution) -> np.ndarray:
    """The slopes that would each move y by 1. They make the entries of a row comparable."""
    moments = solution.moments
    terms = slice(moments.terms)
    squares = moments.squares[terms] / moments.weight + moments.offsets[terms] ** 2
    return np.asarray(np.where(squares > 0, squares, 1.0) ** -0.5)


def row_exponents(matrix: np.ndarray, solution: Solution) -> np.ndarray:
    """The power of two by which each row of R is divided, to bring it near size 1."""
    sizes = np.abs(matrix * estimate_scales(solution)) * _typical_estimates(solution)
    return np.asarray(np.frexp(sizes.max(axis=1))[1])


def scaled(given: Restrictions, solution: Solution) -> Restrictions:
    """Convert restrictions to scaled values of about size 1."""
    exponents = row_exponents(given.matrix, solution)[:, None]
    parts = given.matrix * estimate_scales(solution), given.values * solution.target_scales
    restrictions = Restrictions(*(np.ldexp(part, -exponents) for part in parts))
    if not all(np.isfinite(part).all() for part in restrictions):
        raise ValueError("the hypothesis has a number that is missing, infinite or too large")
    return restrictions


def independent(restrictions: Restrictions, solution: Solution) -> Restrictions:
    """The same hypothesis with no redundant row, and the intercept in no row but the first.

    This is Gaussian elimination. An entry counts as 0 by how much cancelled in it, which does not
    depend on the columns' units.
    """
    terms = solution.moments.terms
    intercept = solution.constant_term
    typical = _typical_estimates(solution)
    rows = np.hstack(restrictions)
    first = np.abs(rows[:, intercept]).argmax()
    rows[[0, first]] = rows[[first, 0]]
    magnitudes = np.abs(rows)
    for i, row in enumerate(rows):
        pivot = intercept if row[intercept] else (np.abs(row[:terms]) * typical).argmax()
        if not row[pivot]:
            continue
        later = i + 1 + np.flatnonzero(rows[i + 1 :, pivot])
        removed = np.outer(rows[later, pivot] / row[pivot], row)
        magnitudes[later] = np.maximum(magnitudes[later], np.abs(removed))
        rows[later] -= removed
        rows[later, :terms] *= np.abs(rows[later, :terms]) > _CANCELLED * magnitudes[later, :terms]
    is_kept = rows[:, :terms].any(axis=1)
    if (np.abs(rows[~is_kept]) > _CONSISTENT * magnitudes[~is_kept]).any():
        raise ValueError("the restrictions contradict each other: no estimates could meet them")
    if not is_kept.any():
        raise ValueError("the hypothesis restricts no term")
    return Restrictions(rows[is_kept, :terms], rows[is_kept, terms:])


def _constant_value(solution: Solution) -> float:
    """The value of the constant column that stands in for the intercept, or 1 if there is none."""
    j = solution.constant_term
    return float(solution.scaling.shifts[j] + solution.moments.offsets[j]) if j else 1.0


def _varying_shifts(solution: Solution) -> np.ndarray:
    """Each term's shift, with 0 for a constant column, whose shift does not move the intercept."""
    shifts = solution.scaling.shifts[: solution.moments.terms].copy()
    links = solution.null[:, 1:] != 0
    shifts[1:][links[links.sum(axis=1) == 1].any(axis=0)] = 0
    return shifts


def are_estimable(restrictions: Restrictions, solution: Solution) -> np.ndarray:
    """Flags the rows of R b that all least-squares solutions agree on, within the tolerances."""
    null = solution.null
    if not len(null):
        return np.ones(len(restrictions.matrix), bool)
    moments = solution.moments
    shifts = _varying_shifts(solution)[1:]
    links = null[:, 1:]
    levels = np.where(np.count_nonzero(links, axis=1) > 1, null[:, 0], 0.0)
    on_level = restrictions.matrix[:, [solution.constant_term]] / _constant_value(solution)
    on_slopes = restrictions.matrix[:, 1:].copy()
    if solution.constant_term:
        on_slopes[:, solution.constant_term - 1] = 0
    about_shifts = on_slopes - on_level * shifts
    changes = product(about_shifts, links.T) + on_level * levels
    spreads = np.sqrt((links**2 * moments.squares[1 : moments.terms]).sum(axis=1) / moments.weight)
    margins = 1e-6 * product(np.minimum(np.abs(on_slopes), np.abs(about_shifts)), np.abs(links).T)
    margins += np.abs(on_level) * (1e-6 * spreads + 1e-12 * np.abs(links * shifts).sum(axis=1))
    return np.asarray((np.abs(changes) <= margins).all(axis=1))


def _exact(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(values))


def _centred_intercept(restrictions: Restrictions, solution: Solution) -> Centred:
    """The first restriction, which has the intercept, less what the others imply.

    Far from 0 the intercept is nearly a multiple of the slopes, so this is done in fractions.
    """
    terms = solution.moments.terms
    j = solution.constant_term
    rows = np.hstack(restrictions)
    row = _exact(rows[0])
    on_level = row[j] / Fraction(_constant_value(solution))
    shifts = np.append(_varying_shifts(solution), solution.scaling.shifts[terms : len(row)])
    row -= on_level * _exact(shifts)
    row[j] = on_level * Fraction(solution.moments.offsets[j])
    row[0] = on_level
    typical = _typical_estimates(solution)
    for other in rows[1:]:
        pivot = (np.abs(other[:terms]) * typical).argmax()
        (used,) = np.nonzero(other)
        row[used] -= Fraction(float(row[pivot]) / other[pivot]) * _exact(other[used])
    misses = _exact(solution.slopes) @ row[:terms] - row[terms:]
    return Centred(row[None, :terms].astype(float), misses[:, None].astype(float))


def centred(restrictions: Restrictions, solution: Solution) -> Centred:
    """Restate restrictions on the level and slopes. Only the first may have the intercept."""
    matrix = restrictions.matrix.copy()
    misses = product(solution.slopes, matrix.T) - restrictions.values.T
    if matrix[0, solution.constant_term]:
        matrix[:1], misses[:, :1] = _centred_intercept(restrictions, solution)
    return Centred(matrix, misses)
