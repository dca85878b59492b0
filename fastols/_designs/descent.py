"""The pass of a descent, which holds only a few numbers for each column."""

from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np

from fastols._designs.dense import Design
from fastols._designs.running import run_light_pass
from fastols._designs.sparse import SparseDesign
from fastols._inputs.table import Table
from fastols._kernels.passes.curvature import add_curvature, add_long_rows_curvature
from fastols._kernels.passes.sums import Sums, empty_sums, merge_sums
from fastols._kernels.reading.rows import PIECE_BYTES, Rows
from fastols._kernels.reading.scaling import SPARE_COLUMNS, Scaling, side_scaling
from fastols._kernels.sparse.descent import (
    add_entries_curvature,
    add_stored_curvature,
)

_LONG_ROW = 32  # values; shorter rows were measured to gain nothing from being read in place

CurvaturePass = Callable[[np.ndarray], Sums]


def zero_directions(count: int, terms: int) -> np.ndarray:
    """Room for the directions of a `curvature_pass`, with the padding that it needs."""
    return np.zeros((count, terms + -terms % SPARE_COLUMNS + SPARE_COLUMNS))


def _weights_alone(table: Table) -> Rows:
    """Their pieces are a table's last."""
    pieces = len(table.weights.pieces) if table.weights else 0
    first = table.view.pieces_end - pieces * PIECE_BYTES
    return table.view._replace(terms=1, columns=1, pieces=first)


def _curvature(run: Callable[..., Sums], inputs: tuple, directions: np.ndarray) -> Sums:
    return run(empty_sums(*directions.shape), merge_sums, *inputs, directions)


@singledispatch
def curvature_pass(design: Design, scaling: Scaling) -> CurvaturePass:
    """A function that gives `A'W A d` for the scaled terms A, and each of some directions d."""
    table = design.table
    is_long = table.terms > _LONG_ROW and table.has_plain_rows and not table.drops
    if is_long and (scaling.scales[1 : table.terms] == 1).all():  # blocks take up to twice as long
        run = partial(run_light_pass, table, _weights_alone(table), add_long_rows_curvature)
        return partial(_curvature, run, (table.view.pieces, scaling))
    run = partial(run_light_pass, table, table.eager_view, add_curvature)
    return partial(_curvature, run, (scaling,))


def _are_full(design: SparseDesign, features: np.ndarray) -> bool:
    """Whether these are stored in every row."""
    _, indices, indptr = design.csr
    counts = np.bincount(indices[: indptr[-1]], minlength=design.table.terms)
    return bool((counts[features] == len(indptr) - 1).all())


@curvature_pass.register
def _(design: SparseDesign, scaling: Scaling) -> CurvaturePass:
    terms = design.table.terms
    shifted = np.flatnonzero(scaling.shifts[1:terms])
    if (scaling.scales[1:terms] != 1).any() or (len(shifted) and not _are_full(design, shifted)):
        run = partial(design.run_on_entries, add_entries_curvature)
        return partial(_curvature, run, (scaling, terms))
    run = partial(design.run_on_entries, add_stored_curvature)
    of_side = side_scaling(design.side.view, scaling, terms)
    return partial(_curvature, run, (of_side, scaling.shifts if len(shifted) else None))
