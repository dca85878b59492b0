"""`solver="svd"`: QR, with the rank taken from the factor's singular values."""

from typing import Any

import numpy as np

from fastols._core.linalg.factor import RFactor
from fastols._core.solving.error_estimates import solve_factor
from fastols._core.solving.problem import NOISE_MARGIN, SVD, Model, Problem, apply_model
from fastols._core.solving.rank import on_basis, start_pivoting
from fastols._core.solving.solution import Solution
from fastols._core.solving.solve import finish_triangle, penalised_factor
from fastols._core.summaries.triangle import Triangle


def rank_by_svd(problem: Problem, factor: RFactor) -> int:
    """The rank of the centred features, from their singular values in units of their noise."""
    singular = np.linalg.svd(start_pivoting(problem, factor).work, compute_uv=False)
    return int((singular > NOISE_MARGIN).sum())


def solve_by_svd(triangle: Triangle, design: Any, model: Model) -> Solution:
    """Solve a nonempty triangle whose rank `solve_triangle` could not show to be full."""
    problem = apply_model(triangle.scaling, triangle.moments, model)
    factor = penalised_factor(triangle, problem)
    basis = on_basis(problem, factor, rank_by_svd(problem, factor))
    return finish_triangle(triangle, solve_factor(problem, basis, True), design, SVD)
