"""The functions of a formula that take *constants* from the fitted rows, such as a mean or knots.

Each class's fields are the options that may follow the column in a formula, in their order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols._formula.spreads import Spread

_MOST_DEGREE = 30


def require_count(name: str, value: Any, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"needs a whole number from {least} to {most:,} as its {name}")


def require_numbers(name: str, *values: Any) -> None:
    if not all(isinstance(value, int | float) and np.isfinite(value) for value in values):
        raise ValueError(f"needs finite numbers as its {name}")


class Transform(ABC):
    """Its errors are the end of a sentence that starts with the term."""

    @property
    @abstractmethod
    def needs_rows(self) -> bool:
        """Whether any constant is not written out in the formula."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of constants."""

    @abstractmethod
    def constants(self, spread: Spread) -> np.ndarray: ...


class Basis(Transform):
    """A transform that gives several columns."""

    spans_constant = False  # whether they add up to 1, as a categorical's dummies do

    @property
    @abstractmethod
    def numbers(self) -> range:
        """The numbers in the columns' names."""

    @abstractmethod
    def columns(self, x: np.ndarray, constants: np.ndarray, derivative: bool) -> np.ndarray:
        """(columns, rows): the basis at `x`, or its derivative."""


@dataclass(frozen=True)
class Scale(Transform):
    """(x - center) / scale. True stands for the mean and for the standard deviation."""

    center: float = True
    scale: float = True
    ddof: int = 1
    size = 2

    def __post_init__(self) -> None:
        require_numbers("center and scale", self.center, self.scale)
        require_count("ddof", self.ddof, 0, 1)

    @property
    def needs_rows(self) -> bool:
        return self.center is True or self.scale is True

    def constants(self, spread: Spread) -> np.ndarray:
        center = spread.mean if self.center is True else float(self.center)
        scale = 1.0 if self.scale is False else float(self.scale)
        if self.scale is True and (scale := np.abs(spread.values - center).max()):
            squares = spread.mean_of(((spread.values - center) / scale) ** 2)
            scale *= np.sqrt(squares * spread.rows / max(spread.rows - self.ddof, 1))
        if not scale:
            raise ValueError("divides by 0: its column must vary")
        return np.array([center, scale])


def centring(center: float = True) -> Scale:
    return Scale(center, scale=False)


@dataclass(frozen=True)
class Polynomial(Basis):
    """Polynomials that are orthonormal on the fitted rows, or else the `raw` powers.

    The constants are the mean, the value of polynomial 0, and then the a and b of each step of
    b[k] p[k + 1] = (x - mean - a[k]) p[k] - b[k - 1] p[k - 1].
    """

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        require_count("degree", self.degree, 1, _MOST_DEGREE)

    @property
    def needs_rows(self) -> bool:
        return not self.raw

    @property
    def size(self) -> int:
        return 0 if self.raw else 2 + 2 * self.degree

    @property
    def numbers(self) -> range:
        return range(1, self.degree + 1)

    def constants(self, spread: Spread) -> np.ndarray:
        if self.raw:
            return np.empty(0)
        mean = spread.mean
        x = spread.values - mean
        unit = np.abs(x).max() or 1.0
        x /= unit
        steps = []
        earlier = b = 0.0
        latest: Any = 1.0
        for _ in range(self.degree):
            a = spread.mean_of(x * latest * latest)
            rest = (x - a) * latest - b * earlier
            if (b := spread.mean_of(rest * rest) ** 0.5) < 1e-12:
                raise ValueError(f"needs more than {self.degree} different values")
            earlier, latest = latest, rest / b
            steps += [a * unit, b * unit]
        return np.array([mean, spread.rows**-0.5, *steps])

    def columns(self, x: np.ndarray, constants: np.ndarray, derivative: bool) -> np.ndarray:
        if self.raw:
            powers = np.array(self.numbers)[:, None]
            return np.asarray(0 * x + powers * x ** (powers - 1) if derivative else x**powers)
        x = x - constants[0]
        values = np.zeros((self.degree + 2, len(x)))  # from polynomial -1 on
        slopes = np.zeros_like(values, shape=None if derivative else 0)
        values[1] = constants[1]
        last_b = 0.0
        for k, (a, b) in enumerate(constants[2:].reshape(-1, 2), 1):
            factor = (x - a) / b
            values[k + 1] = factor * values[k] - last_b / b * values[k - 1]
            if derivative:
                slopes[k + 1] = factor * slopes[k] - last_b / b * slopes[k - 1] + values[k] / b
            last_b = b
        return (slopes if derivative else values)[2:]
