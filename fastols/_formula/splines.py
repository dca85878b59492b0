"""Spline bases. SciPy gives their polynomial pieces, and one kernel evaluates any of them.

Beyond its outer knots, a spline goes on as a straight line.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols._formula.spreads import Spread
from fastols._formula.transforms import Basis, require_count, require_numbers
from fastols._jit.decorators import LANES, kernel
from fastols._jit.simd import load, muladd, splat, store
from fastols._threads import map_on_threads

_MOST_COLUMNS = 1000
_MOST_DEGREE = 10
_PART_ROWS = 2**16


@kernel
def _evaluate(x: np.ndarray, knots: np.ndarray, pieces: np.ndarray, out: np.ndarray) -> None:
    """Fill each row of `out` with the piece at its x. The first and last lie outside the knots.

    A piece is a row of `pieces` for each power of (x - its knot) / the knots' span.
    """
    powers = len(pieces) // (len(knots) + 1)
    per_span = 1 / (knots[-1] - knots[0])
    for i in range(len(x)):
        piece = 0
        for knot in knots:
            piece += knot <= x[i]
        distance = splat((x[i] - knots[piece - (piece > 0)]) * per_span)
        for j in range(0, out.shape[1], LANES):
            value = splat(0.0)
            for power in range(powers - 1, -1, -1):
                value = muladd(value, distance, load(pieces, piece * powers + power, j))
            store(out, i, j, value)


class _Spline(Basis):
    """Its first constants are its knots, the two bounds included."""

    df: int | None
    knots: tuple[float, ...] | None
    lower_bound: float | None
    upper_bound: float | None
    degree: int

    @property
    @abstractmethod
    def _fewest(self) -> int:
        """The number of columns with no inner knot."""

    @abstractmethod
    def _curves(self, knots: np.ndarray, others: np.ndarray) -> Callable[..., np.ndarray]:
        """A function of (x, the derivative's order) that gives (rows, columns)."""

    def __post_init__(self) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("takes df or knots, and not both")
        if self.df is not None:
            require_count("df", self.df, max(self._fewest, 1), _MOST_COLUMNS)
        if not isinstance(self.knots, tuple | None):
            raise ValueError("needs a list as its knots")
        bounds = (each for each in (self.lower_bound, self.upper_bound) if each is not None)
        require_numbers("knots and bounds", *bounds, *(self.knots or ()))
        require_count("number of columns", self.width, 1, _MOST_COLUMNS)

    @property
    def _inner(self) -> int:
        return len(self.knots or ()) if self.df is None else self.df - self._fewest

    @property
    def width(self) -> int:
        return self._fewest + self._inner

    @property
    def size(self) -> int:
        return self._inner + 2

    @property
    def needs_rows(self) -> bool:
        has_bounds = self.lower_bound is not None and self.upper_bound is not None
        return not has_bounds or bool(self.df and self._inner)

    def _knots(self, spread: Spread, by_rows: bool) -> np.ndarray:
        """Inner knots are at quantiles: of the rows, or else of their distinct values."""
        lower = spread.values.min() if self.lower_bound is None else self.lower_bound
        upper = spread.values.max() if self.upper_bound is None else self.upper_bound
        inner: Any = sorted(self.knots or ())
        if self.df and self._inner:
            values, counts = spread.distinct()
            assert counts is not None
            inside = (lower <= values) & (values <= upper)
            if not inside.any():
                raise ValueError("has no value between its bounds")
            shares = np.linspace(0, 1, self._inner + 2)[1:-1]
            inner = Spread(values[inside], counts[inside] if by_rows else None).quantiles(shares)
        knots = np.array([lower, *inner, upper], float)
        if not (knots[1:] > knots[:-1]).all():
            raise ValueError(
                f"has knots that coincide or lie outside its bounds: {knots.tolist()}. Use a "
                "smaller df, or list knots inside the range of the values"
            )
        return knots

    def _pieces(self, constants: np.ndarray, derivative: bool) -> np.ndarray:
        """(pieces, powers, columns), as `_evaluate` takes them."""
        knots, others = np.split(constants, [self._inner + 2])
        span = knots[-1] - knots[0]
        knots = (knots - knots[0]) / span
        curves = self._curves(knots, others)
        origins = np.append(0, knots)
        powers = range(self.degree + 1)
        pieces = np.stack([curves(origins, k) / math.factorial(k) for k in powers], axis=1)
        pieces[[0, -1], 2:] = 0
        if derivative:
            pieces = np.roll(pieces * np.array(powers)[:, None], -1, axis=1) / span
        return pieces

    def columns(self, x: np.ndarray, constants: np.ndarray, derivative: bool) -> np.ndarray:
        padding = -self.width % LANES
        pieces = self._pieces(constants, derivative).reshape(-1, self.width)
        pieces = np.ascontiguousarray(np.pad(pieces, ((0, 0), (0, padding))))
        knots = constants[: self._inner + 2].copy()
        out = np.empty((len(x), self.width + padding))

        def fill(start: int) -> None:
            rows = slice(start, start + _PART_ROWS)
            _evaluate(np.array(x[rows]), knots, pieces, out[rows])

        map_on_threads(fill, range(0, len(x), _PART_ROWS), _PART_ROWS * out.shape[1])
        return out.T[: self.width]


@dataclass(frozen=True)
class BSpline(_Spline):
    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        require_count("degree", self.degree, 0, _MOST_DEGREE)
        super().__post_init__()

    @property
    def spans_constant(self) -> bool:  # type: ignore[override]
        return bool(self.include_intercept)

    @property
    def _fewest(self) -> int:
        return self.degree + self.spans_constant

    @property
    def numbers(self) -> range:
        return range(not self.spans_constant, self.width + (not self.spans_constant))

    def constants(self, spread: Spread) -> np.ndarray:
        return self._knots(spread, by_rows=True)

    def _curves(self, knots: np.ndarray, others: np.ndarray) -> Callable[..., np.ndarray]:
        from scipy import interpolate

        each = np.eye(self.numbers.stop)[:, self.numbers]
        return interpolate.BSpline(np.pad(knots, self.degree, "edge"), each, self.degree)


@dataclass(frozen=True)
class NaturalSpline(_Spline):
    """Each cubic is 1 at its own knot, and 0 at the others.

    With `constraints="center"`, they are combined into one fewer, whose means are 0. The means that
    they had are then the last constants.
    """

    df: int | None = None
    knots: tuple[float, ...] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None
    degree = 3

    def __post_init__(self) -> None:
        if self.constraints not in (None, "center"):
            raise ValueError('has constraints other than "center", the only ones there are')
        if self.df is self.knots is None:
            raise ValueError("needs df or knots")
        super().__post_init__()

    @property
    def spans_constant(self) -> bool:  # type: ignore[override]
        return not self.constraints

    @property
    def _fewest(self) -> int:
        return 1 + self.spans_constant

    @property
    def numbers(self) -> range:
        return range(1, self.width + 1)

    @property
    def size(self) -> int:
        return super().size * (2 if self.constraints else 1)

    @property
    def needs_rows(self) -> bool:
        return bool(self.constraints) or super().needs_rows

    def constants(self, spread: Spread) -> np.ndarray:
        knots = self._knots(spread, by_rows=False)
        if not self.constraints:
            return knots
        free = NaturalSpline(len(knots)).columns(spread.values, knots, derivative=False)
        return np.append(knots, list(map(spread.mean_of, free)))

    def _curves(self, knots: np.ndarray, others: np.ndarray) -> Callable[..., np.ndarray]:
        from scipy.interpolate import CubicSpline

        at_knots = np.eye(len(knots))
        if self.constraints:
            at_knots = np.linalg.qr(others[:, None], mode="complete").Q[:, 1:]
        return CubicSpline(knots, at_knots, bc_type="natural")
