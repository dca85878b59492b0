"""The coordinates that inference works in.

With A = QR, the *effects* are R times the estimates. Their classical covariance is σ² I, and a
robust one is a *meat* of the same size. Nothing in these coordinates is ill-conditioned.
"""

import numpy as np

from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.factors import times_transposed
from fastols._kernels.summaries import OFFSET
from fastols._kernels.triangles import spans_constant
from fastols._solvers.solution import Solution


def _plain(matrix: np.ndarray) -> np.ndarray:
    """Contiguous and writeable, which is one type for Numba."""
    return matrix if matrix.flags.carray else matrix.copy()


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, either of which may be a stack of matrices."""
    if left.ndim == 3 or right.ndim == 3:
        count = len(left if left.ndim == 3 else right)
        stacks = (np.broadcast_to(side, (count, *side.shape[-2:])) for side in (left, right))
        return np.array(list(map(product, *stacks)))
    return np.asarray(times_transposed(_plain(left), _plain(right.T)))


def require_errors(solution: Solution, ridge: float) -> None:
    if ridge or not solution.is_direct:
        iterated = "non-negative least squares" if solution.solver == "nnls" else "gradient descent"
        method = "a ridge" if ridge else iterated
        raise ValueError(f"a fit by {method} has no standard errors, intervals or tests")


def basis_whitener(solution: Solution) -> np.ndarray:
    """(effects, terms): maps a fitted row's terms, in block units, to its row of Q."""
    s, terms = solution, solution.params.shape[1]
    if s.inverse is None or s.basis is None:
        return np.full((1, terms), np.nan)
    out = np.zeros((len(s.basis), terms))
    out[:, s.basis] = s.inverse.T
    return out[1 - s.shifted :]


def whitener(solution: Solution) -> np.ndarray:
    """`basis_whitener` for any row."""
    s, out = solution, basis_whitener(solution)
    if s.anchor:
        # The constant column carries the intercept, whatever value it has in a new row.
        shift = s.units[SHIFT, s.anchor]
        out[:, s.anchor] = _intercept_row(s, out) / (shift + s.moments[OFFSET, s.anchor])
        out[:, 0] -= out[:, s.anchor] * s.moments[OFFSET, s.anchor]
    return out


def _intercept_row(solution: Solution, whitening: np.ndarray) -> np.ndarray:
    shifts = solution.units[SHIFT, 1 : whitening.shape[1]]
    return np.asarray(whitening[:, 0] - (whitening[:, 1:] * shifts).sum(axis=1))


def estimate_map(solution: Solution) -> np.ndarray:
    """(terms, effects): maps the effects to the estimates, in block units."""
    rows = whitener(solution)
    rows[:, 0] = _intercept_row(solution, rows)
    return rows.T


def unscaling(solution: Solution) -> np.ndarray:
    """(targets, terms): factors from block units to the data's; NaN for what has no estimate."""
    s, terms = solution, solution.params.shape[1]
    scales = s.units[SCALE, :terms].copy()
    scales[0] = 1
    if s.dependent:
        scales[list(s.dependent)] = np.nan
    if s.confounded and s.shifted:
        scales[s.anchor] = np.nan
    return np.asarray(scales / s.target_scales[:, None])


def constant_direction(solution: Solution) -> np.ndarray | None:
    """The unit vector of effects along which the model fits a constant, if it can."""
    s = solution
    if s.shifted:
        return np.eye(1, max(s.rank, 1))[0]
    if s.inverse is None or s.basis is None:
        return None
    moments, direction = s.moments.copy(), np.zeros((1, len(s.basis)))
    if not spans_constant(np.ascontiguousarray(s.inverse), moments, np.array(s.basis), direction):
        return None
    return np.asarray(direction[0, 1:] / np.linalg.norm(direction))
