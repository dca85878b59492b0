"""The rows of a fit, to be read again: a table in memory, or batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fastols._designs.choice import design_of
from fastols._designs.dense import Design
from fastols._designs.inference.plan import Sandwich, SandwichPlan
from fastols._designs.inference.sandwich import (
    sandwich_of_design,
    sandwich_of_scores,
    scores_of_batch,
)
from fastols._designs.inference.scores import merge_scores
from fastols._inputs.keys import Keys
from fastols._inputs.streams import Batches
from fastols._inputs.table import Table

Measure = Callable[[Design, list[Keys]], Any]  # of a batch and its clusters
Merge = Callable[[Any, Any], Any]


def require_ways(keys: list[Keys]) -> None:
    if len(keys) > 2:
        raise ValueError(f"clusters must be one or two columns, not {len(keys)}")


class RowsInMemory(NamedTuple):
    design: Design
    keys: list[Keys]

    def read(self, measure: Measure, merge: Merge) -> Any:
        """Measure each batch, and merge the results."""
        return measure(self.design, self.keys)

    def sandwich(self, plan: SandwichPlan, clustered: bool = True) -> Sandwich:
        return sandwich_of_design(self.design, self.keys if clustered else [], plan)


def _measure_batch(measure: Measure, columns: int, table: Table, keys: list[Keys]) -> Any:
    require_ways(keys)
    if table.columns != columns:
        raise ValueError("data had other columns when it was read again")
    return measure(design_of(table), keys)


def _without_clusters(measure: Measure, design: Design, keys: list[Keys]) -> Any:
    return measure(design, [])


class RowsInBatches(NamedTuple):
    batches: Batches
    rows: int  # these two are what the batches had when they were fitted
    columns: int

    def read(self, measure: Measure, merge: Merge) -> Any:
        result, rows = self.batches.reduce(partial(_measure_batch, measure, self.columns), merge)
        if result is None or rows != self.rows:
            raise ValueError(
                f"data had {self.rows:,} rows when first read, but {rows:,} when read again"
            )
        return result

    def sandwich(self, plan: SandwichPlan, clustered: bool = True) -> Sandwich:
        measure: Measure = partial(scores_of_batch, plan)
        if not clustered:
            measure = partial(_without_clusters, measure)
        return sandwich_of_scores(plan, self.read(measure, merge_scores))


FittedRows = RowsInMemory | RowsInBatches
