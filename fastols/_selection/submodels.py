"""Least squares on some of a summary's columns."""

from collections.abc import Iterator

import numpy as np

from fastols._core.linalg.cholesky import invert
from fastols._core.solving.problem import AUTO, CLEARLY_FULL_RANK, Model, Problem
from fastols._core.solving.restating import restated_factor
from fastols._core.summaries.rearranging import rearranged, with_columns
from fastols._core.summaries.triangle import Triangle
from fastols._core.wide import Summary
from fastols._penalties.unit_columns import problem_of
from fastols._solvers.routes import solve_summary
from fastols._threads import raise_if_cancelled


def triangle_on(summary: Summary, columns: np.ndarray) -> Triangle:
    """The triangle of these features, and of the target."""
    target = summary.moments.terms
    if isinstance(summary, Triangle):
        return with_columns(summary, columns.tolist(), [target])
    rows = Triangle(**summary._asdict())
    return rearranged(rows, np.array([0, *columns, target]), 1 + len(columns))


def _chains(models: list[np.ndarray]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Runs of models that each contain the one before, and their columns as they come in."""
    places: list[int] = []
    order: dict[int, None] = {}
    for place, columns in enumerate(models):
        if not order.keys() <= set(own := columns.tolist()):
            yield places, np.array(list(order), int)
            places = []
            order = {}
        places.append(place)
        order |= dict.fromkeys(own)
    yield places, np.array(list(order), int)


def _nested_slopes(triangle: Triangle, intercept: bool) -> np.ndarray:
    """Row k has the slopes on the first k features. It ends where those may be dependent."""
    problem = problem_of(triangle, intercept)
    factor = restated_factor(triangle, problem)
    terms = factor.terms
    inverse = np.triu(invert(factor).matrix[:terms, :terms])
    with np.errstate(all="ignore"):
        doubts = ((inverse * problem.noise[:terms, None]) ** 2).sum(axis=0).cumsum()
    clear = np.count_nonzero(doubts < CLEARLY_FULL_RANK)
    return np.asarray((inverse[:, :clear] * factor.matrix[terms, :clear]).cumsum(axis=1).T)


def least_squares_slopes(
    summary: Summary, problem: Problem, models: list[np.ndarray]
) -> np.ndarray:
    """The (models, terms) heights and slopes of the fits on each model's columns."""
    intercept = problem.has_intercept
    slopes = np.zeros((len(models), problem.moments.terms))
    varies = problem.noise < np.inf  # the others get 0, as in the fit of least norm
    models = [columns[varies[columns]] for columns in models]
    for places, order in _chains(models):
        raise_if_cancelled()
        triangle = triangle_on(summary, order)
        nested = _nested_slopes(triangle, intercept) if len(places) > 1 else ()
        terms = np.append(0, order)
        for place in places:
            if (size := len(models[place])) < len(nested):
                slopes[place, terms] = nested[size]
            else:
                own = triangle_on(triangle, np.arange(1, size + 1))
                solution = solve_summary(own, Model(intercept, 0.0, AUTO, adopts_constant=False))
                slopes[place, terms[: size + 1]] = solution.slopes[0]
    return slopes
