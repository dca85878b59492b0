"""Least squares in rational arithmetic, as an oracle that shares no code with fastols."""

from fractions import Fraction

import numpy as np


def _integers(matrix):
    """The stored numbers as Python integers, all multiplied by the same power of two."""
    ratios = [value.as_integer_ratio() for value in matrix.ravel().tolist()]
    common = max(denominator for _, denominator in ratios)
    values = [numerator * (common // denominator) for numerator, denominator in ratios]
    return np.array(values, dtype=object).reshape(matrix.shape)


def exact_coef(X, y):
    """The slopes of the fit with an intercept, rounded only at the end. X needs full rank."""
    rows = _integers(np.column_stack([np.ones(len(y)), X, y]))
    system = (rows[:, :-1].T @ rows) * Fraction(1)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[1:, -1].astype(float)
