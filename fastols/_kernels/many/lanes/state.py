"""What the lanes hold, and how a result leaves them."""

from fastols._kernels.many.results import Results, leave_blank
from fastols._kernels.runtime.jit import LANES, kernel, routine
from fastols._kernels.runtime.simd import (
    Simd,
    get,
    if_less,
    put,
    splat,
)
from fastols._kernels.runtime.structs import Matrix, Struct

TINY = 2.0**-1022  # added to a limit, so that an exact 0 is below a limit of 0


class Lanes(Struct):
    """Each row of a matrix, but for `nearby`, is one number of every window."""

    terms: int
    constant_term: int
    rank: int
    nearby: Matrix  # a block of LANES rows before the core, then LANES rows after it
    factor: Matrix  # row `k * terms + j` is R[j, k]
    loose: Matrix  # row `k * LANES + r` is column k of a window's r-th loose row
    inverse: Matrix  # row `i * terms + j` is R⁻¹[i, j]
    nobs: Matrix
    is_sound: Matrix
    bound: Matrix  # as in `Estimates`
    unexplained: Matrix  # for each column, as are the next two
    squares: Matrix  # about the mean, or without an intercept about 0
    noise: Matrix  # a bound on its square
    unit_errors: Matrix  # for each term: its standard error for a scaled sigma of 1
    params: Matrix  # for each target and term
    scaled_sigma: Matrix  # for each target, as is the rest: sigma for scaled weights
    rounding: Matrix
    sigma: Matrix
    r2: Matrix
    remainders: Matrix


@kernel
def new_lanes(terms: int, columns: int, constant_term: int) -> Lanes:
    one = 1, LANES
    per_column = columns, LANES
    per_target = columns - terms, LANES
    lanes = Lanes(
        nearby=(columns, 2 * LANES),
        factor=(columns * terms, LANES),
        loose=(columns * LANES, LANES),
        inverse=(terms * terms, LANES),
        nobs=one,
        is_sound=one,
        bound=one,
        unexplained=per_column,
        squares=per_column,
        noise=per_column,
        unit_errors=(terms, LANES),
        params=((columns - terms) * terms, LANES),
        scaled_sigma=per_target,
        rounding=per_target,
        sigma=per_target,
        r2=per_target,
        remainders=per_target,
    )
    lanes.terms = terms
    lanes.constant_term = constant_term
    return lanes


@routine
def require_less(lanes: Lanes, small: Simd, large: Simd) -> None:
    put(lanes.is_sound, 0, if_less(small, large, get(lanes.is_sound, 0), splat(0.0)))


@routine
def enter_lane(lanes: Lanes, lane: int, results: Results, f: int) -> bool:
    """Enter a lane as fit f, or return False if it is unsound."""
    nobs = int(lanes.nobs[0, lane])
    if nobs < results.min_rows:
        leave_blank(results, f, nobs)
        return True
    if not lanes.is_sound[0, lane]:
        return False
    results.nobs[f] = nobs
    results.rank[f] = lanes.rank
    for t in range(results.targets):
        row = f * results.targets + t
        results.sigma[row] = lanes.sigma[t, lane]
        results.r2[row] = lanes.r2[t, lane]
        results.remainders[row] = lanes.remainders[t, lane]
        sigma = lanes.scaled_sigma[t, lane]
        rounding = lanes.rounding[t, lane]
        for j in range(lanes.terms):
            results.params[row, j] = lanes.params[t * lanes.terms + j, lane]
            results.stderr[row, j] = sigma * lanes.unit_errors[j, lane]
            if sigma <= rounding:
                results.rounding[row, j] = rounding * lanes.unit_errors[j, lane]
    return True
