"""Quadratic forms of each row's terms, of which leverage is one."""

from functools import singledispatch

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._core.passes.sums import Check, merge_checks
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.table import Table
from fastols._covariance.bread import Bread
from fastols._covariance.sandwich.compressed_rows import as_csr, chunks, sparse_forms
from fastols._covariance.sandwich.score_pass import write_squared_norms
from fastols._covariance.sandwich.scores import prefetching_view
from fastols._sparse.sparse_design import SparseDesign

_FEWEST_SPARSE_TERMS = 100  # below this, dense blocks are as quick


def suits_entries(bread: Bread) -> bool:
    """Whether to use the stored entries and (A'WA)⁻¹, which is only as accurate as Cholesky."""
    return bread.terms >= _FEWEST_SPARSE_TERMS and bread.is_from_cross_products


def squared_norms(design: Design, scaling: Scaling, transform: np.ndarray) -> np.ndarray:
    """`‖transform @ terms‖²` for each row."""
    table = design.table
    out = np.zeros(table.rows)
    if table.rows and len(transform):
        features = Design(Table(table.X, None) if table.X else table)
        inputs = scaling, np.ascontiguousarray(transform), out
        rows = prefetching_view(features.table)
        features.run(write_squared_norms, Check(), merge_checks, *inputs, rows=rows)
    return out


@singledispatch
def unweighted_leverage(design: Design, scaling: Scaling, bread: Bread) -> np.ndarray:
    """`a' (A'WA)⁻¹ a` for each row a."""
    return squared_norms(design, scaling, bread.whitening)


@unweighted_leverage.register(SparseDesign)
@unweighted_leverage.register(CategoricalDesign)
def _(design: Design, scaling: Scaling, bread: Bread) -> np.ndarray:
    if not suits_entries(bread):
        return squared_norms(design, scaling, bread.whitening)
    out = np.empty(design.table.rows)
    for place, rows in chunks(design, scaling):
        out[place] = sparse_forms(as_csr(rows.matrix[:, : bread.terms]), bread.matrix)
    return out


def room_of(design: Design) -> np.ndarray | float:
    """The most leverage that the terms can give each row: 1, less that from absorbed effects."""
    return 1.0 if design.level_leverage is None else 1 - design.level_leverage.shares


def trusted_slack(room: np.ndarray | float, of_terms: np.ndarray, bread: Bread) -> np.ndarray:
    """Each row's *slack*, 1 - leverage, or 0 where that subtraction loses too many digits."""
    return np.where(room - of_terms < bread.least_slack * room, 0.0, room - of_terms)


def slack_of(design: Design, scaling: Scaling, bread: Bread, weights: np.ndarray) -> np.ndarray:
    leverage = np.where(weights > 0, unweighted_leverage(design, scaling, bread), 0.0) * weights
    return trusted_slack(room_of(design), leverage, bread)
