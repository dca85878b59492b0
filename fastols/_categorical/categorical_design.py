"""The design of an X that has dummies, and when it is quicker than reading every cell."""

import numpy as np

from fastols._categorical.dummy_layout import DummyLayout
from fastols._categorical.level_products import sum_products
from fastols._categorical.level_residuals import level_gradient, predict_levels
from fastols._categorical.level_triangle import triangle_by_levels
from fastols._core.design import Design
from fastols._core.passes.sums import Check
from fastols._core.reading.scaling import Scaling
from fastols._core.reading.shifts import sample_shifts
from fastols._core.solving.batch_triangles import accurate_triangle
from fastols._core.solving.gradient import (
    Candidate,
    Gradient,
)
from fastols._core.solving.refinement import ALWAYS
from fastols._core.solving.solve import read_gram
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.ranges import Ranges, empty_ranges
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.dummies import Dummies
from fastols._core.tables.table import Table, fitted_rows

# The cost of passes by level, in multiplications. A *set* is the dummies that share a code.
_SET_PRODUCTS = 60  # in each row, times the square of the number of sets
_SETTING_UP = 10**7


def _dummy_ranges(dummies: Dummies, fitted: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    codes, multipliers, width, *_ = dummies if fitted is None else dummies.taken(fitted)
    counts = np.bincount(codes, minlength=width + 1)
    lowest = np.where(counts < len(codes), 0.0, np.inf)
    highest = np.where(counts < len(codes), 0.0, -np.inf)
    if multipliers is None:
        codes = np.flatnonzero(counts)
        multipliers = np.ones(len(codes))
    np.minimum.at(lowest, codes, multipliers)
    np.maximum.at(highest, codes, multipliers)
    return lowest[1:], highest[1:]


def level_ranges(layout: DummyLayout) -> Ranges:
    side = layout.plain_side
    of_side = Design(side.table).ranges()
    ranges = empty_ranges(layout.table.columns)
    ranges.bad_block = of_side.bad_block
    ranges.lowest[side.columns] = of_side.lowest
    ranges.highest[side.columns] = of_side.highest
    fitted = fitted_rows(side.table)
    for first, each in layout.dummies.items():
        terms = slice(first, first + each.width)
        ranges.lowest[terms], ranges.highest[terms] = _dummy_ranges(each, fitted)
    return ranges


class CategoricalDesign(Design):
    """Makes passes by level, or the dense ones if huge multipliers give a dummy a scale."""

    reads_every_cell = False

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.layout = DummyLayout(table)

    @property
    def effort(self) -> int:
        return max(ALWAYS, super().effort)

    @property
    def stored_values(self) -> int:
        return self.table.rows * (self.layout.plain_side.table.columns + len(self.layout.dummies))

    def sample_shifts(self, scaling: Scaling) -> None:
        side = self.layout.plain_side
        of_side = side.scaling_within(scaling)
        sample_shifts(side.table.view, of_side)
        scaling.shifts[side.columns] = of_side.shifts[: len(side.columns)]

    def triangle(self) -> Triangle:
        gram = settle(self, read_gram)
        return triangle_by_levels(self.layout, gram, True, CategoricalDesign) or super().triangle()

    def triangle_from(self, gram: Gram) -> Triangle:
        by_levels = triangle_by_levels(self.layout, gram, False, CategoricalDesign)
        return by_levels or accurate_triangle(gram) or super().triangle()

    def gradient(self, candidate: Candidate) -> Gradient:
        side = self.layout.side_for(candidate.scaling)
        if side is None or candidate.needs_remainders:
            return super().gradient(candidate)
        return level_gradient(self.layout, side, candidate)

    def ranges(self) -> Ranges:
        return level_ranges(self.layout)

    def predict_into(self, scaling: Scaling, slopes: np.ndarray, out: np.ndarray) -> Check:
        if (side := self.layout.side_for(scaling)) is None:
            return super().predict_into(scaling, slopes, out)
        return predict_levels(self.layout, side, scaling, slopes, out)

    def _sum_products(self, empty: Gram) -> Gram:
        side = self.layout.side_for(empty.scaling)
        return sum_products(self.layout, side, empty) if side else super()._sum_products(empty)


def suits_levels(table: Table) -> bool:
    """Whether passes by level are quicker than filling dense blocks with dummies."""
    assert table.X is not None
    assert table.X.parts is not None
    widths = [part.width for part in table.X.parts if isinstance(part, Dummies)]
    spared = table.terms**2 - (table.terms - sum(widths)) ** 2  # products in a row
    is_whole = table.rows == table.X.rows
    return is_whole and table.rows * (spared - _SET_PRODUCTS * len(widths) ** 2) > _SETTING_UP
