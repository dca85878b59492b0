"""The numbers that a fit keeps."""

from collections.abc import Sequence

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.error_estimates import Factorisation
from fastols._core.solving.minimum_norm import spread_over_dependents
from fastols._core.solving.problem import CHOLESKY, NOISE_FLOOR, NOISE_MARGIN, Problem
from fastols._core.solving.rank import cut_noise, residual_share
from fastols._core.solving.refinement import is_doubtful
from fastols._core.summaries.moments import Moments
from fastols._jit.decorators import brief_kernel, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import add_product, larger, two_sum
from fastols._jit.structs import Indexes, Matrix, Struct, Vector

SOLVED, NO_ROWS, BAD_VALUE, ILL_CONDITIONED = range(4)

_EXACT_SHARE = 1e-22  # refining leaves an exactly dependent column a smaller `residual_share`
_NO_GAP = 1e14  # a bound on κ² that leaves little room between the basis and rounding

SOLVER_NAMES = ("auto", "cholesky", "qr", "svd", "conjugate", "steepest", "nnls", "eigen", "lasso")


class Solution(Struct):
    """A fit's numbers. Term 0 is the intercept, fitted or not. Only `params` is in data units.

    The rest is in scaled values, where nothing overflows or cancels. The arrays from `basis` on are
    empty unless there are standard errors.
    """

    status: int
    solver: int  # its place in SOLVER_NAMES
    rank: int
    has_intercept: bool  # these two are as in `Problem`
    constant_term: int
    is_centred: bool  # whether the model can fit a constant, by an intercept or a sum of columns
    error: float  # an estimate, relative to the largest coefficient times its column's size
    bound: float  # on κ², as in `Estimates`
    is_inexact: bool  # whether `error` is more than was promised
    is_final: bool  # whether it is solved, and would not be worth refining
    is_dependent: bool  # whether any feature is `involved`
    is_rounding_dependent: bool  # whether one depends only within its stored type's rounding
    scaling: Scaling
    moments: Moments
    params: Matrix  # (targets, terms): the intercept, then the coefficients
    slopes: Matrix  # (targets, terms): the height, then the slopes
    rss: Vector
    involved: Indexes  # flags for the terms that take part in a dependence
    losses: Vector  # the mean squared error after each iteration of a descent
    basis: Indexes  # the independent terms
    inverse: Matrix  # R⁻¹ on them
    coordinates: Matrix  # (targets, basis): Q'y
    null: Matrix  # (dependents, terms): each gives 0 on every fitted row

    # For Python only.

    @property
    def solver_name(self) -> str:
        return SOLVER_NAMES[self.solver]

    @property
    def is_from_cross_products(self) -> bool:
        """Whether R has the rounding of A'WA, which is larger than that of Householder steps."""
        return self.solver == CHOLESKY

    @property
    def dependent(self) -> np.ndarray:
        """The features that take part in a dependence."""
        return self.involved[1:].nonzero()[0] + 1

    @property
    def target_scales(self) -> np.ndarray:
        targets, terms = self.params.shape
        return self.scaling.scales[terms : terms + targets]


@kernel
def empty_solution(problem: Problem, basis: int, dependents: int, iterations: int) -> Solution:
    moments = problem.moments
    targets = len(moments.offsets) - moments.terms
    solution = Solution(
        scaling=problem.scaling,
        moments=moments,
        params=(targets, moments.terms),
        slopes=(targets, moments.terms),
        rss=targets,
        involved=moments.terms,
        losses=iterations,
        basis=basis,
        inverse=(basis, basis),
        coordinates=(targets, basis),
        null=(dependents, moments.terms),
    )
    solution.has_intercept = solution.is_centred = problem.has_intercept
    solution.constant_term = problem.constant_term
    return solution


@kernel
def failure(problem: Problem, status: int) -> Solution:
    solution = empty_solution(problem, 0, 0, 0)
    solution.status = status
    return solution


@routine
def scaled_intercept(solution: Solution, t: int, low_parts: np.ndarray) -> tuple[float, float]:
    """Target t's scaled intercept, height + y's shift - shifts @ slopes, in double-double."""
    shifts = solution.scaling.shifts
    slopes = solution.slopes
    terms = slopes.shape[1]
    high, low = two_sum(slopes[t, 0], shifts[terms + t])
    low += low_parts[t, 0]
    for j in range(1, terms):
        high, low = add_product(high, low, -shifts[j], slopes[t, j], low_parts[t, j])
    return two_sum(high, low)


@kernel
def _hand_intercept_to_constant(solution: Solution) -> None:
    j = solution.constant_term
    scaling = solution.scaling
    value = scaling.shifts[j] + solution.moments.offsets[j]
    for t in range(len(solution.rss)):
        intercept = solution.params[t, 0]
        slope = intercept * scaling.scales[solution.moments.terms + t] / value
        solution.slopes[t, j] = slope
        solution.slopes[t, 0] -= slope * (value - scaling.shifts[j])
        solution.params[t, j] = intercept / (value / scaling.scales[j])
        solution.params[t, 0] = 0.0


@routine
def _unscale(solution: Solution, low_parts: np.ndarray) -> None:
    scales = solution.scaling.scales
    targets, terms = solution.slopes.shape
    for t in range(targets):
        solution.params[t, 0] = scaled_intercept(solution, t, low_parts)[0] / scales[terms + t]
        for j in range(1, terms):
            slope = solution.slopes[t, j]
            solution.params[t, j] = slope * (scales[j] / scales[terms + t]) if slope else 0.0
    if solution.constant_term:
        _hand_intercept_to_constant(solution)
        solution.involved[solution.constant_term] = 0
    for j in range(1, terms):
        solution.is_dependent |= solution.involved[j] > 0


@brief_kernel
def find_params(solution: Solution) -> None:
    """Fill in `params` and `is_dependent`, from `slopes` and `involved`."""
    _unscale(solution, zero_matrix(len(solution.rss), solution.moments.terms))


@brief_kernel
def has_dependent_constant(solution: Solution) -> bool:
    """Whether a dependent feature has only slopes of 0, though its mean is not 0."""
    for j in range(1, solution.moments.terms):
        is_constant = solution.scaling.shifts[j] + solution.moments.offsets[j] != 0
        for t in range(len(solution.rss)):
            is_constant &= solution.slopes[t, j] == 0
        if solution.involved[j] and is_constant:
            return True
    return False


@routine
def _note_dependence(factored: Factorisation, t: int, solution: Solution) -> None:
    """Flag the terms in dependence t. A column that is just constant does not flag term 0."""
    order = factored.factor.order
    links = factored.estimates.high
    shifts = factored.problem.scaling.shifts
    own = order[factored.factor.terms + t]
    solution.involved[own] = 1
    constant = links[t, 0] + shifts[own]
    size = abs(links[t, 0]) + abs(shifts[own])
    is_linked = False
    for j in range(1, factored.factor.terms):
        if links[t, j]:
            solution.involved[order[j]] = is_linked = True
            constant -= links[t, j] * shifts[order[j]]
            size += abs(links[t, j] * shifts[order[j]])
    spread = factored.problem.sizes[own] / factored.problem.sizes[0]
    if is_linked and abs(constant) > 1e-6 * spread + 1e-12 * size:
        solution.involved[0] = 1
    if len(solution.null):
        row = t - len(solution.rss)
        solution.null[row, own] = -1.0
        for j in range(factored.factor.terms):
            solution.null[row, order[j]] = links[t, j]


@kernel
def _include_dependents(factored: Factorisation, solution: Solution) -> None:
    problem = factored.problem
    dependents = range(len(solution.rss), len(factored.estimates.rss))
    worst = 0.0
    for t in dependents:
        worst = larger(residual_share(factored, t), worst)
    cut_noise(factored)
    spread_over_dependents(factored, solution.slopes)
    is_exact = worst <= (0.0 if problem.has_fine_detail else _EXACT_SHARE)
    if not problem.ridge:
        # What float64 rounds away passes for exact, if no column of the basis comes near it.
        stands_out = factored.estimates.bound < _NO_GAP and not problem.has_fine_detail
        passes_for_exact = stands_out and worst <= NOISE_MARGIN * NOISE_FLOOR
        has_spare_rows = problem.moments.nobs > solution.rank
        solution.is_rounding_dependent = has_spare_rows and not (is_exact or passes_for_exact)
        for t in dependents:
            _note_dependence(factored, t, solution)
    elif not is_exact:  # the ridge is lost in rounding, so the least norm need not be the answer
        solution.error = 1.0
        solution.is_inexact = True


@routine
def _copy_estimates(factored: Factorisation, solution: Solution, low_parts: np.ndarray) -> None:
    _, factor, inverse, estimates = factored
    for t in range(len(solution.rss)):
        solution.rss[t] = estimates.rss[t]
        for j in range(factor.terms):
            solution.slopes[t, factor.order[j]] = estimates.high[t, j]
            low_parts[t, factor.order[j]] = estimates.low[t, j]
    kept = solution.inverse
    for j in range(len(kept)):
        solution.basis[j] = factor.order[j]
        for t in range(len(solution.rss)):
            solution.coordinates[t, j] = factor.matrix[factor.terms + t, j]
        for i in range(j, len(kept)):
            kept[j, i] = inverse.matrix[j, i]


@kernel
def conclude(factored: Factorisation, solver: int, promised_error: float) -> Solution:
    """The solution of least norm, in the table's order of columns."""
    problem, factor, _, estimates = factored
    rank = factor.terms - (not problem.has_intercept)
    dependents = problem.moments.terms - factor.terms
    basis = 0 if problem.ridge else factor.terms
    has_intervals = basis and problem.moments.nobs > rank
    solution = empty_solution(problem, basis, dependents if has_intervals else 0, 0)
    solution.solver = solver
    solution.rank = rank
    solution.error = estimates.coef_error
    solution.bound = estimates.bound
    solution.is_inexact = estimates.coef_error > promised_error
    solution.is_final = not is_doubtful(estimates)
    low_parts = zero_matrix(estimates.targets, problem.moments.terms)
    _copy_estimates(factored, solution, low_parts)
    if dependents:
        _include_dependents(factored, solution)
    _unscale(solution, low_parts)
    return solution


def from_slopes(
    solver: str,
    problem: Problem,
    slopes: np.ndarray,
    rss: np.ndarray,
    rank: int,
    dependent: Sequence[int] | np.ndarray = (),
    losses: Sequence[float] | np.ndarray = (),
) -> Solution:
    """Build a solution from each target's height and slopes, given in the problem's scaling."""
    solution = empty_solution(problem, 0, 0, len(losses))
    solution.solver = SOLVER_NAMES.index(solver)
    solution.rank = rank
    solution.slopes[:] = slopes
    solution.rss[:] = rss
    solution.involved[np.asarray(dependent, int)] = 1
    solution.losses[:] = losses
    find_params(solution)
    return solution
