"""The result of a one-feature fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import plain_scaling
from fastols._core.tables.table import Labels, Table
from fastols._inputs.new_rows import features_of
from fastols._public import public

LABELS = Labels("x")


@public
@dataclass(frozen=True)
class Line:
    """`y = slope * x + intercept`."""

    slope: float
    intercept: float
    # A point on the line among the data: predicting from it keeps a large offset from cancelling.
    _point: tuple[float, float] | None = field(default=None, repr=False, compare=False)

    def predict(self, x: Any) -> Any:
        """The line's value at a number, or its values at a vector of them."""
        x0, y0 = self._point or (0.0, self.intercept)
        table = Table(features_of(x, None, 1), None, labels=LABELS)
        scaling = plain_scaling(table.view)
        scaling.shifts[1] = x0
        values = Design(table).apply(scaling, np.array([[y0, self.slope]]))[0]
        return float(values[0]) if np.ndim(x) == 0 else values
