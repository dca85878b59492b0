"""Quadratic forms of each row's terms, of which leverage is one."""

from collections.abc import Callable

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.sums import Check, merge_checks
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.table import Table
from fastols._covariance.bread import Bread
from fastols._covariance.sandwich.compressed_rows import Chunks, over_chunks, without_targets
from fastols._covariance.sandwich.entry_products import STRIP, sparse_forms, squared_rows
from fastols._covariance.sandwich.score_pass import write_squared_norms
from fastols._covariance.sandwich.scores import prefetching_view
from fastols._jit.memory import aligned_matrix

_FEWEST_SPARSE_TERMS = 100  # below this, dense blocks are as quick
_CELLS_PER_ENTRY = 6  # this many cells of a dense block were measured to cost as much as an entry


def suits_entries(bread: Bread) -> bool:
    """Whether to use the stored entries and (A'WA)⁻¹, which is only as accurate as Cholesky."""
    return bread.terms >= _FEWEST_SPARSE_TERMS and bread.is_from_cross_products


def _dense_norms(design: Design, scaling: Scaling, transform: np.ndarray) -> np.ndarray:
    table = design.table
    out = np.zeros(table.rows)
    features = Design(Table(table.X, None) if table.X else table)
    inputs = scaling, np.ascontiguousarray(transform), out
    rows = prefetching_view(features.table)
    features.run(write_squared_norms, Check(), merge_checks, *inputs, rows=rows)
    return out


def _of_entries(
    design: Design, scaling: Scaling, form: Callable, matrix: np.ndarray, width: int = 1
) -> np.ndarray:
    """A kernel's `form(entries, matrix)` of each row's terms; NaN for a row with a gap."""
    out = np.empty(design.table.rows)

    def fill(chunks: Chunks) -> None:
        for place, rows in chunks:
            out[place] = np.where(rows.weights > 0, form(rows.csr, matrix), np.nan)

    over_chunks(fill, without_targets(design), scaling, width)
    return out


def squared_norms(design: Design, scaling: Scaling, transform: np.ndarray) -> np.ndarray:
    """`‖transform @ terms‖²` for each row."""
    table = design.table
    if not (table.rows and len(transform)):
        return np.zeros(table.rows)
    if _CELLS_PER_ENTRY * design.stored_values > table.rows * table.columns:
        return _dense_norms(design, scaling, transform)
    matrix = aligned_matrix(table.terms, -(-len(transform) // STRIP) * STRIP)
    matrix[:, : len(transform)] = transform.T
    return _of_entries(design, scaling, squared_rows, matrix, len(transform) // STRIP)


def unweighted_leverage(design: Design, scaling: Scaling, bread: Bread) -> np.ndarray:
    """`a' (A'WA)⁻¹ a` for each row a."""
    if design.reads_every_cell or not suits_entries(bread):
        return squared_norms(design, scaling, bread.whitening)
    return _of_entries(design, scaling, sparse_forms, bread.matrix)


def room_of(design: Design) -> np.ndarray | float:
    """The most leverage that the terms can give each row: 1, less that from absorbed effects."""
    return 1.0 if design.level_leverage is None else 1 - design.level_leverage.shares


def trusted_slack(room: np.ndarray | float, of_terms: np.ndarray, bread: Bread) -> np.ndarray:
    """Each row's *slack*, 1 - leverage, or 0 where that subtraction loses too many digits."""
    return np.where(room - of_terms < bread.least_slack * room, 0.0, room - of_terms)


def slack_of(design: Design, scaling: Scaling, bread: Bread, weights: np.ndarray) -> np.ndarray:
    leverage = np.where(weights > 0, unweighted_leverage(design, scaling, bread), 0.0) * weights
    return trusted_slack(room_of(design), leverage, bread)
