"""The *support*: the features whose coefficients may differ from 0, and Newton's step on them.

The step solves H x = slack, with H = A'A + l2 V. A has the support's columns, and V their squared
ratios. H's Cholesky factor L is updated as features come and go. An elastic net's support can
outgrow the rows; then the *dual* A V⁻¹ A' + l2 I is factored instead, by Woodbury's identity.
"""

import math

import numpy as np

from fastols._core.linalg.cholesky import cholesky
from fastols._core.linalg.products import empty_products
from fastols._core.linalg.rows_of_matrices import add_scaled, clear_row, dot
from fastols._jit.decorators import kernel, routine
from fastols._jit.simd import larger, round_up, smaller
from fastols._jit.structs import Indexes, Matrix, Struct, Vector
from fastols._penalties.unit_columns import UnitColumns

# The rows of `Support.vectors`.
SLACK, STEP, _HALF, _COMBINED, _SINES, _LEFT, _GUESS, _DIRECTION, _VECTORS = range(9)

SMALL_PIVOT = 1e-6  # squared; below it a feature nearly depends on the support
_LEAST_PIVOT = 1e-22  # a dependent feature gets this, so that its step runs until another leaves
# The dual divides by each feature's penalty, so one below these would swamp it. Such a feature
# counts as penalised by that much, and conjugate gradients make up the difference.
_LEAST_DUAL_PENALTY = 1e-12
_LEAST_DUAL_RATIO = 1e-3
_MOST_ITERATIONS = 16


class Support(Struct):
    size: int
    l2: float
    is_dual: bool
    is_stale: bool  # whether `factor` must be made anew from `gram`
    least_pivot: float  # squared, of all so far
    least_dual_ratio: float
    members: Indexes
    ratios: Vector  # each feature's penalised coefficient over its theta
    vectors: Matrix
    gram: Matrix  # the lower half of H, or of the dual, without the penalty
    factor: Matrix  # L, which is 0 above its diagonal


@kernel
def empty_support(columns: UnitColumns, ratios: np.ndarray, least_l2: float) -> Support:
    features = len(ratios)
    side = smaller(features, columns.rows) + 1
    square = side, round_up(side, 8)
    vectors = _VECTORS, round_up(larger(features, columns.rows) + 1, 8)
    support = Support(
        members=features, ratios=features, vectors=vectors, gram=square, factor=square
    )
    support.least_pivot = 1.0
    least_square = _LEAST_DUAL_PENALTY / larger(least_l2, _LEAST_DUAL_PENALTY)
    support.least_dual_ratio = larger(math.sqrt(least_square), _LEAST_DUAL_RATIO)
    for j in range(features):
        support.ratios[j] = ratios[j]
    return support


@routine
def _solve_lower(support: Support, size: int, given: int) -> None:
    """Solve L x = `vectors[given]` into `vectors[_HALF]`."""
    vectors = support.vectors
    factor = support.factor
    clear_row(vectors, _HALF, smaller(size + 1, vectors.shape[1]))
    for i in range(size):
        vectors[_HALF, i] = (vectors[given, i] - dot(factor, i, vectors, _HALF, i)) / factor[i, i]


@routine
def _solve_upper(support: Support, size: int, out: int) -> None:
    """Solve L'x = `vectors[_HALF]`, which is destroyed, into `vectors[out]`."""
    vectors = support.vectors
    factor = support.factor
    for i in range(size - 1, -1, -1):
        x = vectors[out, i] = vectors[_HALF, i] / factor[i, i]
        add_scaled(vectors, _HALF, -x, factor, i, i)


@routine
def _dual_weight(support: Support, j: int) -> float:
    ratio = larger(support.ratios[j], support.least_dual_ratio)
    return 1 / (ratio * ratio)


@kernel
def _refactor(columns: UnitColumns, support: Support) -> None:
    size = columns.rows if support.is_dual else support.size
    products = empty_products(size, size)
    for i in range(size):
        add_scaled(products.matrix, i, 1.0, support.gram, i, i + 1)
        ratio = 1.0 if support.is_dual else support.ratios[support.members[i]]
        products.matrix[i, i] += support.l2 * ratio * ratio
    lower = cholesky(products, 0.0).matrix
    for i in range(size):
        clear_row(support.factor, i, i + 1)
        add_scaled(support.factor, i, 1.0, lower, i, i + 1)
        support.factor[i, i] = lower[i, i] if lower[i, i] else 1e-8  # rounding took its pivot
    support.is_stale = False


@kernel
def _change_dual(columns: UnitColumns, support: Support, j: int, sign: float) -> None:
    weight = sign * _dual_weight(support, j)
    for i in range(columns.rows):
        add_scaled(support.gram, i, weight * columns.values[j, i], columns.values, j, i + 1)
    support.is_stale = True


@kernel
def _turn_dual(columns: UnitColumns, support: Support) -> None:
    support.is_dual = True
    for i in range(columns.rows):
        clear_row(support.gram, i, columns.rows)
    for i in range(support.size):
        _change_dual(columns, support, support.members[i], 1.0)


@kernel
def _unexplained(columns: UnitColumns, support: Support, j: int) -> float:
    """Feature j's squared pivot, from its residual on the support, where a subtraction fails."""
    vectors = support.vectors
    _solve_upper(support, support.size, STEP)
    clear_row(vectors, _COMBINED, columns.rows)
    add_scaled(vectors, _COMBINED, 1.0, columns.values, j, columns.rows)
    penalised = support.ratios[j] * support.ratios[j]
    for i in range(support.size):
        member = support.members[i]
        add_scaled(vectors, _COMBINED, -vectors[STEP, i], columns.values, member, columns.rows)
        penalised += (support.ratios[member] * vectors[STEP, i]) ** 2
    return dot(vectors, _COMBINED, vectors, _COMBINED, columns.rows) + support.l2 * penalised


@kernel
def _append_row(columns: UnitColumns, support: Support, j: int) -> float:
    """Write feature j's rows of `gram` and `factor`, and return its squared pivot."""
    size = support.size
    vectors = support.vectors
    values = columns.values
    for i in range(size):
        member = support.members[i]
        length = smaller(columns.lengths[j], columns.lengths[member])
        vectors[STEP, i] = support.gram[size, i] = dot(values, j, values, member, length)
    support.gram[size, size] = 1.0
    _solve_lower(support, size, STEP)
    clear_row(support.factor, size, size + 1)
    add_scaled(support.factor, size, 1.0, vectors, _HALF, size)
    whole = 1 + support.l2 * support.ratios[j] * support.ratios[j]
    pivot = whole - dot(vectors, _HALF, vectors, _HALF, size)
    if pivot < SMALL_PIVOT:
        pivot = larger(_unexplained(columns, support, j), _LEAST_PIVOT)
    support.factor[size, size] = math.sqrt(pivot)
    return pivot


@kernel
def admit(columns: UnitColumns, support: Support, j: int, least_pivot: float) -> float:
    """Add feature j if its squared pivot is above `least_pivot`. Returns that, or else 0."""
    is_full = support.size >= columns.rows
    if is_full and not support.is_dual and support.l2 > _LEAST_DUAL_PENALTY:
        _turn_dual(columns, support)
    pivot = 1.0
    if support.is_dual:
        _change_dual(columns, support, j, 1.0)
    else:
        pivot = _append_row(columns, support, j) if support.size <= columns.rows else 0.0
    if pivot <= least_pivot:
        return 0.0
    support.members[support.size] = j
    support.size += 1
    support.least_pivot = smaller(pivot, support.least_pivot)
    return pivot


@routine
def _delete_row(support: Support, place: int) -> None:
    """Move the later rows up, and rotate L's columns until it is a triangle again."""
    factor = support.factor
    gram = support.gram
    vectors = support.vectors
    for i in range(place, support.size):
        for k in range(i + 1 if support.l2 else 0):  # a lasso is never factored anew
            gram[i, k] = gram[i + 1, k + (k >= place)]
        clear_row(factor, i, place)
        add_scaled(factor, i, 1.0, factor, i + 1, place)
        carried = factor[i + 1, place]
        for k in range(place, i):
            cosine = vectors[_HALF, k]
            sine = vectors[_SINES, k]
            later = factor[i + 1, k + 1]
            factor[i, k] = cosine * carried + sine * later
            carried = cosine * later - sine * carried
        last = factor[i + 1, i + 1]
        factor[i, i] = size = math.sqrt(carried * carried + last * last)
        vectors[_HALF, i] = carried / size
        vectors[_SINES, i] = last / size
        for k in range(i + 1, smaller(i + 8, factor.shape[1])):
            factor[i, k] = 0.0


@kernel
def dismiss(columns: UnitColumns, support: Support, place: int) -> None:
    """Remove the member at `place`, and its slack."""
    support.size -= 1
    if support.is_dual:
        _change_dual(columns, support, support.members[place], -1.0)
    else:
        _delete_row(support, place)
    for i in range(place, support.size):
        support.members[i] = support.members[i + 1]
        support.vectors[SLACK, i] = support.vectors[SLACK, i + 1]


@routine
def _combine(columns: UnitColumns, support: Support, given: int, is_weighted: bool) -> None:
    """`vectors[_COMBINED] = A @ vectors[given]`, with V⁻¹ between them if it `is_weighted`."""
    vectors = support.vectors
    clear_row(vectors, _COMBINED, columns.rows)
    for i in range(support.size):
        j = support.members[i]
        multiple = vectors[given, i] * (_dual_weight(support, j) if is_weighted else 1.0)
        add_scaled(vectors, _COMBINED, multiple, columns.values, j, columns.rows)


@kernel
def _solve_by_dual(columns: UnitColumns, support: Support, given: int, out: int) -> None:
    vectors = support.vectors
    rows = columns.rows
    _combine(columns, support, given, True)
    _solve_lower(support, rows, _COMBINED)
    _solve_upper(support, rows, _COMBINED)
    for i in range(support.size):
        j = support.members[i]
        left = vectors[given, i] - dot(columns.values, j, vectors, _COMBINED, rows)
        vectors[out, i] = _dual_weight(support, j) * left / support.l2


@kernel
def _find_conjugate_step(columns: UnitColumns, support: Support, iterations: int) -> None:
    """Solve by conjugate gradients, with the dual as their preconditioner."""
    vectors = support.vectors
    size = support.size
    for i in range(size):
        vectors[_LEFT, i] = vectors[SLACK, i]
        vectors[STEP, i] = vectors[_DIRECTION, i] = 0.0
    earlier = np.inf
    for _ in range(iterations):
        _solve_by_dual(columns, support, _LEFT, _GUESS)
        energy = penalised = 0.0
        for i in range(size):
            energy += vectors[_LEFT, i] * vectors[_GUESS, i]
        for i in range(size):
            vectors[_DIRECTION, i] = vectors[_GUESS, i] + energy / earlier * vectors[_DIRECTION, i]
            penalised += (support.ratios[support.members[i]] * vectors[_DIRECTION, i]) ** 2
        _combine(columns, support, _DIRECTION, False)
        fitted = dot(vectors, _COMBINED, vectors, _COMBINED, columns.rows)
        length = energy / (fitted + support.l2 * penalised)
        if not 0 < length < np.inf:
            break
        for i in range(size):
            j = support.members[i]
            own = support.l2 * support.ratios[j] ** 2 * vectors[_DIRECTION, i]
            image = own + dot(columns.values, j, vectors, _COMBINED, columns.rows)
            vectors[STEP, i] += length * vectors[_DIRECTION, i]
            vectors[_LEFT, i] -= length * image
        earlier = energy


@routine
def _find_dual_step(columns: UnitColumns, support: Support) -> None:
    overstated = 0
    for i in range(support.size):
        overstated += support.ratios[support.members[i]] < support.least_dual_ratio
    if overstated:
        _find_conjugate_step(columns, support, smaller(overstated + 1, _MOST_ITERATIONS))
    else:
        _solve_by_dual(columns, support, SLACK, STEP)


@kernel
def find_step(columns: UnitColumns, support: Support) -> None:
    """Solve for `vectors[STEP]` from `vectors[SLACK]`."""
    if support.is_stale:
        _refactor(columns, support)
    if support.is_dual:
        _find_dual_step(columns, support)
    else:
        _solve_lower(support, support.size, SLACK)
        _solve_upper(support, support.size, STEP)
