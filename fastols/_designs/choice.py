"""Which design a table gets."""

from fastols._designs.categorical.design import CategoricalDesign, suits_levels
from fastols._designs.dense import Design
from fastols._designs.sparse import SparseDesign, suits_sparse_passes
from fastols._inputs.table import Table


def design_of(table: Table) -> Design:
    """The one that makes the quickest passes over it."""
    X = None if table.is_dense else table.X
    if X is not None and X.sparse is not None and suits_sparse_passes(table):
        return SparseDesign(table)
    if X is not None and X.parts is not None and suits_levels(table):
        return CategoricalDesign(table)
    return Design(table)
