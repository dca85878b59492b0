"""Reading a table into a summary, again in better units if the first ones prove poor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastols._errors import require_memory
from fastols._inputs.table import Table
from fastols._kernels import summaries
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.householder import merge_triangles, summary_shape
from fastols._kernels.refinement import add_up_exactly, gradients
from fastols._kernels.sparse import sparse_gradients, sparse_products
from fastols._kernels.summaries import CENTRED, OFF_CENTRE, OFFSET, OUT_OF_RANGE, SOUND, VERDICT
from fastols._summaries.summary import Summary, scales_for_ridge
from fastols._threads import get_num_threads

Pass = Callable[[Table, np.ndarray, bool], np.ndarray]

_MOST_PASSES = 32  # each gains a shift 15 digits; ordinary data take one pass


def is_sparse(table: Table) -> bool:
    """Whether following the stored entries beats filling blocks, which wins from 10% density."""
    csr = table.X and table.X.sparse
    if not csr or len(csr[2]) != table.rows + 1 or csr[0].dtype == np.float16:
        return False
    if len(csr[0]) > 0.1 * table.rows * table.terms:
        return False
    if csr[0].dtype.kind != "f":
        return bool(csr[0].itemsize < 8 or np.abs(csr[0]).max(initial=0) < 2**53)
    return not (table.drops and np.isnan(csr[0]).any())


def without_features(units: np.ndarray, terms: int) -> np.ndarray:
    """The units of a table of only the weights and targets."""
    return np.concatenate([units[:, :1], units[:, terms:]], axis=1)


def _run_sparse(
    table: Table, kernel: Any, units: np.ndarray, shape: tuple[int, int], fold: Any, *extra: Any
) -> np.ndarray:
    assert table.X is not None
    side = Table(None, table.y, table.weights, table.drops)
    entries = 1 + len(table.X.sparse[0]) / table.rows
    least = int(8 * shape[0] * shape[1] / entries**2)
    arguments = table.X.sparse, units, table.terms, *extra
    return side.run(
        kernel, without_features(units, table.terms), shape, fold, *arguments, least=least
    )


def one_pass(table: Table, units: np.ndarray, triangular: bool) -> np.ndarray:
    shape, least = summary_shape(table.terms, table.columns), 32 * table.terms
    if table.terms > 1000:
        what = f"a fit of {table.terms - 1:,} columns, with its square factors,"
        remedy = "fastols.gradient_descent needs no such factor."
        require_memory((4 + get_num_threads()) * shape[0] * shape[1], what, remedy)
    if triangular:
        table.read_for_reflectors()
        fold = partial(_merge, terms=table.terms)
        return table.run(summaries.triangles, units, shape, fold, least=2 * least)
    if table.is_plain_pair and units.item(SCALE, 1) == units.item(SCALE, 2) == 1:
        return table.run(summaries.line_products, units, shape, summaries.add_up)
    if is_sparse(table):
        return _run_sparse(table, sparse_products, units, shape, summaries.add_up)
    return table.run(summaries.cross_products, units, shape, summaries.add_up, least=least)


def _merge(whole: np.ndarray, parts: np.ndarray, first: int, stop: int, terms: int) -> None:
    merge_triangles(whole, parts, first, stop, terms)


def summarise(table: Table, triangular: bool, units: np.ndarray | None = None) -> Summary:
    """Summarise a table that has rows, in `units` that an earlier pass settled if there was one."""
    summary = table.summary = settle_units(table, one_pass, triangular, units)
    return summary


def _may_be_bad(table: Table, moments: np.ndarray) -> bool:
    """Empty columns are common in sparse data, where a survey would visit every zero."""
    suspects = moments[VERDICT] == OUT_OF_RANGE
    if table.X and table.X.sparse:
        data, indices, _ = table.X.sparse
        suspects[1 : table.terms] &= (
            np.bincount(indices[: len(data)][data != 0], minlength=table.terms - 1) > 0
        )
    return bool(suspects.any() or not moments[CENTRED, 0] > 0)


def settle_units(
    table: Table,
    read: Pass,
    triangular: bool,
    units: np.ndarray | None = None,
    terms: int = 0,
    ridge: float = 0.0,
) -> Summary:
    """Repeat a pass until its own result shows that its units were sound.

    A bad value shows in the sums, so it is looked for only when they are out of range. `terms` is
    for a pass that multiplies by fewer than the table's, and `ridge` for one that will be added.
    """
    surveyed, terms = units is not None, terms or table.terms
    units = table.sampled_units() if units is None else units.copy()
    for _ in range(_MOST_PASSES):
        matrix = read(table, units, triangular)
        worst, moments = summaries.moments(matrix, units, terms, table.columns, triangular)
        if worst == SOUND:
            break
        if worst == OUT_OF_RANGE and not surveyed and _may_be_bad(table, moments):
            scales, surveyed = table.safe_scales(), True
            scales = scales_for_ridge(scales, table.terms, ridge) if ridge else scales
            if (scales != 1).any():
                units = table.sampled_units(scales)
                continue
        (off_centre,) = np.nonzero(moments[VERDICT] == OFF_CENTRE)
        if not len(off_centre):
            break
        units[SHIFT, off_centre] += moments[OFFSET, off_centre]
    if worst != SOUND and not np.isfinite(matrix).all():
        raise ValueError("a row of weight 0 is too many orders of magnitude larger than the others")
    return Summary(matrix, units, table.terms, table.columns, triangular, moments)


def gradient(
    table: Table, units: np.ndarray, order: np.ndarray, coef: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """A'W r and r'W r in double-double, as `_kernels.refinement` lays them out."""
    shape = 2, len(coef) // 2 * (coef.shape[1] + 1)
    if is_sparse(table):
        return _run_sparse(
            table, sparse_gradients, units, shape, add_up_exactly, order, coef, shifts
        )
    return table.run(gradients, units, shape, add_up_exactly, order, coef, shifts)
