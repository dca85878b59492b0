"""`solver="svd"`: QR, with the rank taken from the factor's singular values."""

from typing import Any

import numpy as np

from fastols._kernels.linalg.factor import Factor
from fastols._kernels.solving.estimates import solve_factor
from fastols._kernels.solving.problem import NOISE_MARGIN, SVD, Model, Problem, apply_model
from fastols._kernels.solving.rank import on_basis, start_pivoting
from fastols._kernels.solving.solution import SOLVED, Solution, failure
from fastols._kernels.solving.solve import check_rows, finish_triangle, penalised_factor
from fastols._kernels.summaries.triangle import Triangle


def rank_by_svd(problem: Problem, factor: Factor) -> int:
    """Of the centred features, in units of their noise."""
    singular = np.linalg.svd(start_pivoting(problem, factor).work, compute_uv=False)
    return int((singular > NOISE_MARGIN).sum())


def solve_by_svd(triangle: Triangle, design: Any, model: Model) -> Solution:
    problem = apply_model(triangle.scaling, triangle.moments, model)
    if (status := check_rows(triangle.moments)) != SOLVED:
        return failure(problem, status)
    factor = penalised_factor(triangle, problem)
    factored = solve_factor(problem, factor, True)
    if not factored.estimates.is_full_rank:  # else a bound has shown that none is small
        basis = on_basis(problem, factor, rank_by_svd(problem, factor))
        factored = solve_factor(problem, basis, True)
    return finish_triangle(triangle, factored, design, SVD)
