"""Setting a matrix's negative eigenvalues to 0, to 100 digits. It never imports fastols."""

from decimal import Decimal, localcontext
from itertools import combinations

import numpy as np
from gmpy2 import mpq as Fraction

_DIGITS = 120
_NEGLIGIBLE = Decimal("1e-100")  # of the largest entry

_decimals = np.frompyfunc(
    lambda value: Decimal(int(value.numerator)) / int(value.denominator), 1, 1
)
_fractions = np.frompyfunc(Fraction, 1, 1)


def _eigen(matrix, negligible):
    """By Jacobi's rotations. The vectors are rows."""
    vectors = np.eye(len(matrix), dtype=int).astype(object)
    while np.abs(np.triu(matrix, 1)).max() > negligible:
        for i, j in combinations(range(len(matrix)), 2):
            if abs(matrix[i, j]) <= negligible:
                continue
            ratio = (matrix[j, j] - matrix[i, i]) / (2 * matrix[i, j])
            tangent = 1 / (ratio + (ratio**2 + 1).sqrt().copy_sign(ratio))
            rotation = np.array([[1, -tangent], [tangent, 1]]) / (tangent**2 + 1).sqrt()
            for rows in (matrix, matrix.T, vectors):
                rows[[i, j]] = rotation @ rows[[i, j]]
    return matrix.diagonal(), vectors


def positive_part(matrix, mean_squares):
    """Of a matrix of fractions, whose rows and columns are scaled by the roots of `mean_squares`.

    One that is already semidefinite comes back as it is.
    """
    with localcontext(prec=_DIGITS):
        scales = np.array([each.sqrt() for each in _decimals(mean_squares)])
        scaled = _decimals(matrix) * np.outer(scales, scales)
        negligible = _NEGLIGIBLE * np.abs(scaled).max()
        values, vectors = _eigen(scaled, negligible)
        if values.min() >= -len(values) * negligible:
            return matrix
        vectors /= scales
        return _fractions((vectors.T * np.where(values > negligible, values, 0)) @ vectors)
