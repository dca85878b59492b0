"""The best subset of each size, by branch and bound (Gatu and Kontoghiorghes 2006).

A *node* is the terms less some that were dropped, in one fixed order, with its triangle R. That
gives the rss of each of its leading runs of terms. A child drops one more term, later than the
last. No subset of a node fits better than the node, which rules most children out.
"""

import math

import numpy as np

from fastols._core.linalg.rows_of_matrices import padded_length
from fastols._core.passes.running import CALL_WORK
from fastols._errors import require_memory
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.simd import larger, load, muladd, splat, store
from fastols._jit.structs import Indexes, Matrix, Struct, Vector
from fastols._penalties.unit_columns import UnitProblem
from fastols._selection.stepwise import backward_order, regular_factor
from fastols._threads import raise_if_cancelled

MOST_TERMS = 40
_WORK_PER_ROTATION = 256  # its square root and divisions, in multiplications


class _Tree(Struct):
    """The nodes from the root to the current one. Sets of terms are bits."""

    depth: int
    work: int  # in this call
    bounds: Indexes  # term t has the columns from `bounds[t]` to `bounds[t + 1]`
    parts: Indexes  # for each term, those that a subset must have with it
    least_rss: Vector  # these two are for each size of subset
    winners: Indexes
    dropped: Indexes  # these four are for each depth: the set, and the last of them
    last_dropped: Indexes
    next_child: Indexes
    rss: Vector
    spare: Matrix  # one row
    triangles: Matrix  # R's rows at each depth, from those of its last dropped term on, with Q'y


@routine
def _fold_in_spare(tree: _Tree, top: int, first: int) -> float:
    """Rotate the spare row into the triangle at row `top`, from column `first` on."""
    triangles = tree.triangles
    spare = tree.spare
    columns = tree.bounds[-1]
    for j in range(first, columns):
        head = triangles[top + j, j]
        per_norm = 1 / math.sqrt(head * head + spare[0, j] * spare[0, j])
        cosine = splat(head * per_norm)
        sine = splat(spare[0, j] * per_norm)
        for k in range(j & -LANES, columns + 1, LANES):
            own = load(triangles, top + j, k)
            other = load(spare, 0, k)
            store(triangles, top + j, k, muladd(cosine, own, sine * other))
            store(spare, 0, k, muladd(cosine, other, -sine * own))
    tree.work += (columns - first) * (_WORK_PER_ROTATION + 4 * columns)
    return spare[0, columns] * spare[0, columns]


@routine
def _copy_row(source: np.ndarray, i: int, target: np.ndarray, j: int, first: int) -> None:
    for k in range(first & -LANES, source.shape[1], LANES):
        store(target, j, k, load(source, i, k))


@routine
def _descend(tree: _Tree, term: int) -> None:
    """Go to the child that drops this term."""
    parent = tree.depth
    child = tree.depth = parent + 1
    columns = tree.bounds[-1]
    first = tree.bounds[term + 1]
    for j in range(first, columns):
        _copy_row(tree.triangles, parent * columns + j, tree.triangles, child * columns + j, j)
    tree.rss[child] = tree.rss[parent]
    for j in range(tree.bounds[term], first):
        _copy_row(tree.triangles, parent * columns + j, tree.spare, 0, first)
        tree.rss[child] += _fold_in_spare(tree, child * columns, first)
    tree.dropped[child] = tree.dropped[parent] | 1 << term
    tree.last_dropped[child] = term


@routine
def _try_leading_runs(tree: _Tree) -> None:
    """Enter the node's subsets that end after its last dropped term, where they are the best."""
    depth = tree.depth
    terms = len(tree.parts)
    columns = tree.bounds[-1]
    dropped = tree.dropped[depth]
    allowed = 0  # the first term that lacks a part
    while allowed < terms and (dropped >> allowed & 1 or not tree.parts[allowed] & dropped):
        allowed += 1
    rss = tree.rss[depth]
    for last in range(terms - 1, tree.last_dropped[depth], -1):
        size = last + 1 - depth
        if last < allowed and rss < tree.least_rss[size]:
            tree.least_rss[size] = rss
            tree.winners[size] = ((2 << last) - 1) & ~dropped
        for j in range(tree.bounds[last], tree.bounds[last + 1]):
            rss += tree.triangles[depth * columns + j, columns] ** 2
    tree.next_child[depth] = terms - 2


@routine
def _may_win(tree: _Tree, term: int) -> bool:
    """Whether a subset under the child that drops this term could be the best of its size."""
    worst = 0.0
    for size in range(term + 1 - tree.depth, len(tree.parts) - tree.depth):
        worst = larger(tree.least_rss[size], worst)
    return tree.rss[tree.depth] < worst


@kernel
def _search(tree: _Tree) -> None:
    """It returns after a while, so that Ctrl-C works. Call it again until `depth` is -1."""
    if not tree.work:
        _try_leading_runs(tree)
    tree.work = 1
    while tree.depth >= 0 and tree.work < CALL_WORK:
        term = tree.next_child[tree.depth]
        tree.next_child[tree.depth] = term - 1
        if term <= tree.last_dropped[tree.depth]:
            tree.depth -= 1
        elif _may_win(tree, term):
            _descend(tree, term)
            _try_leading_runs(tree)


def best_subsets(unit: UnitProblem, widths: np.ndarray, parts: list[list[int]]) -> list[list[int]]:
    """The terms of least rss, for each number of them from 0."""
    order = backward_order(unit, widths, parts)  # with the important ones first, bounds bite early
    count = len(order)
    starts = np.append(0, widths.cumsum())
    factor = regular_factor(unit, np.concatenate([np.arange(*starts[t : t + 2]) for t in order]))
    columns = factor.terms
    length = padded_length(columns + 1)
    require_memory(count * columns * length, "the best subsets", 'Use search="backward".')
    tree = _Tree(
        bounds=np.append(0, widths[order].cumsum()),
        parts=np.array([sum(1 << order.index(part) for part in parts[t]) for t in order]),
        least_rss=np.full(count + 1, np.inf),
        winners=count + 1,
        dropped=count,
        last_dropped=np.full(count, -1),
        next_child=count,
        rss=count,
        spare=(1, length),
        triangles=(count * columns, length),
    )
    tree.triangles[:columns, : columns + 1] = factor.matrix[: columns + 1, :columns].T
    while tree.depth >= 0:
        raise_if_cancelled()
        _search(tree)
    winners = tree.winners.tolist()
    return [[term for place, term in enumerate(order) if bits >> place & 1] for bits in winners]
