"""A triangle on other columns: some of its own in any order, and columns of zeros."""

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._core.summaries.moments import add_counts, empty_moments
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import kernel, portable_kernel, routine

ZEROS = -1  # stands for a column of them


@kernel
def blank_triangle(terms: int, columns: int) -> Triangle:
    """One of no rows, for when no table has its columns."""
    length = columns + SPARE_COLUMNS
    scaling = Scaling(scales=length, shifts=length, roundoff=length)
    for j in range(length):
        scaling.scales[j] = 1.0
    moments = empty_moments(terms, columns)
    return Triangle(scaling=scaling, moments=moments, factor=empty_factor(terms, columns))


@routine
def _copy_moments(source: Triangle, place: int, target: Triangle, j: int) -> None:
    target.scaling.scales[j] = source.scaling.scales[place]
    target.scaling.shifts[j] = source.scaling.shifts[place]
    target.scaling.roundoff[j] = source.scaling.roundoff[place]
    target.moments.offsets[j] = source.moments.offsets[place]
    target.moments.squares[j] = source.moments.squares[place]
    target.moments.lowest[j] = source.moments.lowest[place]
    target.moments.highest[j] = source.moments.highest[place]


@kernel
def _all_but_rows(triangle: Triangle, places: np.ndarray, terms: int) -> Triangle:
    other = blank_triangle(terms, len(places))
    add_counts(other.moments, triangle.moments)
    other.moments.weight = triangle.moments.weight
    for j in range(len(places)):
        if places[j] >= 0:
            _copy_moments(triangle, places[j], other, j)
    return other


@kernel
def _picked_rows(factor: RFactor, places: np.ndarray) -> RFactor:
    """They are no longer triangular."""
    rows = empty_factor(factor.terms, len(places))
    source = factor.matrix
    target = rows.matrix
    for j in range(len(places)):
        if places[j] >= 0:
            rows.unexplained[j] = factor.unexplained[places[j]]
            for i in range(factor.terms):
                target[j, i] = source[places[j], i]
    return rows


@portable_kernel
def rearranged(triangle: Triangle, places: np.ndarray, terms: int) -> Triangle:
    """Column j is the triangle's `places[j]`, or zeros if that is -1. `terms` are terms."""
    other = _all_but_rows(triangle, places, terms)
    fold_in_factor(other.factor, _picked_rows(triangle.factor, places))
    return other


def with_columns(triangle: Triangle, features: list[int], targets: list[int]) -> Triangle:
    """With these of its columns. A feature may become a target too, but not the other way round."""
    old = triangle.moments
    terms = 1 + len(features)
    places = np.array([0, *features, *targets])
    if terms == old.terms and np.array_equal(places, np.arange(len(old.offsets))):
        return triangle
    return rearranged(triangle, places, terms)
