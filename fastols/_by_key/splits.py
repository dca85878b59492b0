"""Splits of the rows into some to fit and some to score, each known by its summary."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._by_key.key_triangles import Unions, triangles_by_key
from fastols._core.solving.solution import BAD_VALUE
from fastols._core.solving.solve import check_rows
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table, as_doubles
from fastols._core.wide import Summary, has_few_rows, row_factor_of
from fastols._solvers.accumulated import triangle_of
from fastols._solvers.routes import design_of

Summarise = Callable[[], Summary]  # lazy, so that threads share the work and few are held at once


class Split(NamedTuple):
    training: Summarise
    held_out: Summarise

    def summaries(self) -> tuple[Summary, Summary]:
        training = self.training()
        held_out = self.held_out()
        if not (training.moments.nobs and held_out.moments.nobs):
            purpose = "score" if training.moments.nobs else "fit"
            raise ValueError(
                f"a split has no rows to {purpose}: none, or their weights are all zero"
            )
        return training, held_out


class Splits(NamedTuple):
    whole: Summarise
    each: list[Split]


def summary_of(table: Table, for_penalty: bool = False) -> Summary:
    """A triangle, or the rows themselves if they are few. Raises for a bad value."""
    if not has_few_rows(table):
        return triangle_of(table, for_penalty=for_penalty)
    design = design_of(table)
    summary = row_factor_of(design)
    if check_rows(summary.moments) == BAD_VALUE:
        design.refuse_bad_value()
    return summary


def among_rows(table: Table, counts: np.ndarray) -> Table:
    """The table with each row counted so often, by its weight. That spares a copy of X."""
    weights = counts * as_doubles(table.weights) if table.weights else counts
    return Table(table.X, table.y, from_array(weights, "weights"), table.drops, table.labels)


def _summary_of_folds(table: Table, codes: np.ndarray, folds: np.ndarray) -> Summary:
    return summary_of(among_rows(table, np.isin(codes, folds)))


class FoldPlan(NamedTuple):
    """How many folds there are, which are scored, and the rising folds that each is fitted on."""

    folds: int
    scored: Sequence[int]
    training: Callable[[int], np.ndarray]

    @classmethod
    def leaving_each_out(cls, folds: int, filled: np.ndarray) -> "FoldPlan":
        """Each of the folds that have rows is scored on a fit of the others."""
        return cls(folds, filled.tolist(), lambda k: filled[filled != k])

    def splits(self, union: Callable[[np.ndarray], Summary]) -> Splits:
        def split(k: int) -> Split:
            return Split(lambda: union(self.training(k)), partial(union, np.array([k])))

        return Splits(partial(union, np.arange(self.folds)), list(map(split, self.scored)))


def splits_of_table(table: Table, codes: np.ndarray, plan: FoldPlan, for_penalty: bool) -> Splits:
    """The splits of a table whose row i is in the fold `codes[i]`. Raises for a bad value."""
    if not has_few_rows(table):
        return plan.splits(Unions(triangles_by_key(table, codes, plan.folds, for_penalty)).of)
    design_of(table).survey()  # so that a bad value is found here, and by its own row
    return plan.splits(partial(_summary_of_folds, table, codes))
