"""What files of format version 1 leave out."""

from fastols._kernels.solving.solution import Solution

ROBUST_FIELDS = {"whitened": True, "variances": None, "covariance": None}


def was_centred(solution: Solution) -> bool:
    """Whether that version took R² about the mean: if the terms seemed to add up to a constant."""
    basis = solution.basis[1:]
    if solution.has_intercept or not len(basis):
        return solution.has_intercept
    weight = solution.moments.weight
    means = solution.moments.offsets[basis]
    squares = solution.moments.squares[basis]
    if (squares <= 1e-31 * weight * means**2).any():
        return True
    inverse = solution.inverse[1:, 1:]
    effects = weight * means @ inverse
    cancelled = (inverse @ effects) ** 2 @ squares
    return bool(abs(weight - effects @ effects) < 1e-8 * min(cancelled, weight))
