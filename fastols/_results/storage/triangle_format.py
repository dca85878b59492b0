"""A triangle as named fields, which later versions can read however its struct changes."""

import numpy as np

from fastols._core.summaries.rearranging import blank_triangle
from fastols._core.summaries.triangle import Triangle
from fastols._json_fields import Fields, read_array, read_plain

_COUNTS: dict[str, type] = {
    "nobs": int,
    "dropped": int,
    "log_weights": float,
    "weight": float,
    "heaviest": float,
    "lighter": float,
}


def _arrays_of(triangle: Triangle) -> dict[str, np.ndarray]:
    """Views of a triangle's arrays without their padding, by their saved names."""
    scaling = triangle.scaling
    moments = triangle.moments
    columns = len(moments.offsets)
    return {
        "scales": scaling.scales[:columns],
        "origins": scaling.shifts[:columns],
        "roundoff": scaling.roundoff[:columns],
        "means": moments.offsets,
        "sums_of_squares": moments.squares,
        "lowest": moments.lowest,
        "highest": moments.highest,
        "unexplained": triangle.factor.unexplained,
        "r_transposed": triangle.factor.matrix[:columns, : moments.terms],
    }


def triangle_document(triangle: Triangle) -> Fields:
    counts = {name: getattr(triangle.moments, name) for name in _COUNTS}
    return counts | _arrays_of(triangle)


def read_triangle(fields: Fields) -> Triangle:
    columns, terms = read_array(fields, "r_transposed", -1, -1).shape
    if not 0 < terms < columns:
        raise ValueError(f"r_transposed has the shape {columns, terms}")
    triangle = blank_triangle(terms, columns)
    for name, value in read_plain(fields, _COUNTS).items():
        setattr(triangle.moments, name, value)
    for name, array in _arrays_of(triangle).items():
        array[...] = read_array(fields, name, *array.shape)
    return triangle
