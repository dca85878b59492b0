"""Running the window kernels: their plan, and the tree that long windows need."""

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import Model, apply_model, seeks_constant
from fastols._core.solving.solve import read_gram
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import empty_triangle
from fastols._core.tables.table import Table
from fastols._errors import require_memory
from fastols._groups.many_results import Results
from fastols._groups.sorted_rows import share_fits
from fastols._jit.chunks import share
from fastols._jit.memory import aligned_matrix
from fastols._threads import get_num_threads
from fastols._windows.decay import Decay, decay_reader
from fastols._windows.states import FEWEST_WIDE, StateLayout
from fastols._windows.triangle_tree import TriangleTree, build_leaves, build_tier
from fastols._windows.window_loop import WindowPlan, Windows, fit_windows

_LEAF_ROWS = 512  # at least
_LEAF_ROWS_PER_COLUMN = 16  # since a merge costs as much as a few rows for each column
_TREE_LEAVES = 4  # windows of no more leaves than this would hardly use a tree
_NODES_AT_ONCE = 16
_FEWEST_CHUNKS = 8
_CHUNK_WORDS = 2**16  # of a chunk's heads, which with its tails should stay in the L2 cache
_FEWEST_WINDOWS = 256  # in a chunk, to pay for a stretch's shared rows
_FEWEST_WIDE_WINDOWS = 96  # each of these costs more in a longer stretch
_MOST_WINDOWS = 4096


def _constant_throughout(table: Table, model: Model) -> int:
    """The feature that stands in for the intercept in a fit of all the rows, or 0."""
    if not seeks_constant(model):
        return 0
    gram = settle(Design(table), read_gram)
    return apply_model(gram.scaling, gram.moments, model).constant_term


def _longest(windows: Windows) -> int:
    if len(windows.stops):
        return int((windows.stops - windows.starts).max())
    return min(windows.length, int(np.diff(windows.bounds).max()))


def _build_tree(table: Table, longest: int, decay: Decay) -> TriangleTree:
    leaf_rows = max(_LEAF_ROWS, _LEAF_ROWS_PER_COLUMN * table.columns)
    if longest <= _TREE_LEAVES * leaf_rows:
        return TriangleTree(leaf_rows, np.zeros(1, np.int64), np.empty((0, 0)))
    counts = table.rows // leaf_rows >> np.arange((longest // leaf_rows).bit_length())
    like = empty_triangle(table.view)
    nodes = aligned_matrix(counts.sum(), len(like.words) + -len(like.words) % 8, np.empty)
    tree = TriangleTree(leaf_rows, np.append(0, counts.cumsum()), nodes)
    chunks = (-(-counts // _NODES_AT_ONCE)).tolist()
    share_fits(build_leaves, chunks[0], table, decay, tree, _NODES_AT_ONCE)
    for tier in range(1, len(counts)):
        arguments = like, decay, tree, tier, _NODES_AT_ONCE
        share(build_tier, range(chunks[tier]), get_num_threads(), arguments)
    return tree


def _layout(table: Table) -> StateLayout:
    """One feature and one target, the commonest case, is twice as quick with kernels of its own."""
    counts = table.terms - 1, table.columns - table.terms
    return StateLayout((0,), (0,)) if counts == (1, 1) else StateLayout(*counts)


def run_windows(
    table: Table, windows: Windows, ticks: np.ndarray, model: Model, results: Results
) -> None:
    """Fit every window into `results`. `ticks` are the rows' times for a decay, or empty."""
    if not windows.total:
        return
    is_wide = table.terms - 1 >= FEWEST_WIDE
    words = (table.terms + 3) * (2 * table.columns - table.terms + 4) // 2  # about a state's size
    chunk_windows = min(_CHUNK_WORDS // words, windows.total // _FEWEST_CHUNKS, _MOST_WINDOWS)
    chunk_windows = max(chunk_windows, _FEWEST_WIDE_WINDOWS if is_wide else _FEWEST_WINDOWS)
    chunk_windows = min(chunk_windows, windows.total + 7) // 8 * 8
    room = (1 if is_wide else 2) * chunk_windows * words * get_num_threads()
    require_memory(room, f"windows of {table.terms - 1:,} columns", "Use fewer columns.")
    decay = Decay(ticks, decay_reader() if len(ticks) else 0)
    tree = _build_tree(table, _longest(windows), decay)
    plan = WindowPlan(
        windows, chunk_windows, model, _constant_throughout(table, model), decay, tree
    )
    share_fits(
        fit_windows, -(-windows.total // chunk_windows), table, plan, results, _layout(table)
    )
