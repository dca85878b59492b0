"""A triangle on other columns: for batches whose dummies differ, and for each of two stages."""

import numpy as np

from fastols._kernels.linalg.factor import Factor, empty_factor
from fastols._kernels.linalg.householder import absorb_factor
from fastols._kernels.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._kernels.summaries.moments import Moments
from fastols._kernels.summaries.triangle import Triangle

ZEROS = -1  # stands for a column of them


def _picked(values: np.ndarray, places: np.ndarray, absent: float = 0.0) -> np.ndarray:
    picked = values[places]
    picked[places < 0] = absent
    return np.asarray(picked)


def with_features(triangle: Triangle, features: list[int]) -> Triangle:
    """Feature j becomes the triangle's `features[j]`, or all zeros if that is -1."""
    targets = range(triangle.moments.terms, len(triangle.moments.offsets))
    return with_columns(triangle, [j + 1 if j >= 0 else ZEROS for j in features], list(targets))


def with_columns(triangle: Triangle, features: list[int], targets: list[int]) -> Triangle:
    """With these of its columns. A feature may become a target too, but not the other way round."""
    old = triangle.moments
    terms = 1 + len(features)
    places = np.array([0, *features, *targets])
    if terms == old.terms and np.array_equal(places, np.arange(len(old.offsets))):
        return triangle
    padded = np.append(places, [-1] * SPARE_COLUMNS)
    scaling = Scaling(
        scales=_picked(triangle.scaling.scales, padded, 1.0),
        shifts=_picked(triangle.scaling.shifts, padded),
        roundoff=_picked(triangle.scaling.roundoff, padded),
    )
    kept = {field.name: getattr(old, field.name) for field in Moments.fields}
    kept |= {name: _picked(each, places) for name, each in kept.items() if np.ndim(each)}
    moments = Moments(**kept | {"terms": terms})
    rows = Factor(
        terms=old.terms,
        unexplained=_picked(triangle.factor.unexplained, places),
        matrix=_picked(triangle.factor.matrix, places),
    )
    factor = empty_factor(terms, len(places))
    absorb_factor(factor, rows)
    return Triangle(scaling=scaling, moments=moments, factor=factor)
