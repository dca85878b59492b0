"""A triangle on other columns: for batches whose dummies differ, and for each of two stages."""

import numpy as np

from fastols._kernels.summaries.rearranging import rearranged
from fastols._kernels.summaries.triangle import Triangle

ZEROS = -1  # stands for a column of them


def with_columns(triangle: Triangle, features: list[int], targets: list[int]) -> Triangle:
    """With these of its columns. A feature may become a target too, but not the other way round."""
    old = triangle.moments
    terms = 1 + len(features)
    places = np.array([0, *features, *targets])
    if terms == old.terms and np.array_equal(places, np.arange(len(old.offsets))):
        return triangle
    return rearranged(triangle, places, terms)
