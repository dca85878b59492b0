"""Each column's range."""

import numpy as np

from fastols._designs.categorical.layout import Layout
from fastols._designs.dense import Design
from fastols._inputs.dummies import Dummies
from fastols._inputs.table import fitted_rows
from fastols._kernels.summaries.ranges import Ranges, empty_ranges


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


def level_ranges(layout: Layout) -> Ranges:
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
