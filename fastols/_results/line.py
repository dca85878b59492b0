"""The result of a one-feature fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastols import _rows
from fastols._inputs.table import Table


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
        units = np.zeros((3, 16))
        units[0], units[1, 1] = 1.0, x0
        table = Table(_rows.features_of(x, None, 1), None, labels=("x", "y", "weights"))
        values = _rows.apply(table, units, np.array([[y0, self.slope]]))[0]
        return float(values[0]) if np.ndim(x) == 0 else values
