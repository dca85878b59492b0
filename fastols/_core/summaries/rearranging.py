"""Selecting and reordering the columns of a triangle, and inserting columns of zeros."""

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._core.summaries.moments import add_counts, empty_moments
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import kernel, portable_kernel, routine

ZEROS = -1  # as an entry of `places`, it asks for a column of zeros


@kernel
def blank_triangle(terms: int, columns: int) -> Triangle:
    """A triangle of no rows. Unlike `empty_triangle`, it needs no table to give its columns."""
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
    """The factor's columns at `places`, as rows to fold in: they need not be triangular."""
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
    """A triangle whose column j is the old `places[j]`, or zeros for -1. It has `terms` terms."""
    other = _all_but_rows(triangle, places, terms)
    fold_in_factor(other.factor, _picked_rows(triangle.factor, places))
    return other


def with_columns(triangle: Triangle, features: list[int], targets: list[int]) -> Triangle:
    """The triangle of the given columns. A feature may become a target, but not the reverse."""
    old = triangle.moments
    terms = 1 + len(features)
    places = np.array([0, *features, *targets])
    if terms == old.terms and np.array_equal(places, np.arange(len(old.offsets))):
        return triangle
    return rearranged(triangle, places, terms)
