"""What a fit remembers of its call."""

from typing import Any, NamedTuple

from fastols._core.tables.table import Table
from fastols._inputs.encoding.encodings import Encoding

# For "clusters", "on" and "unit", the columns that it named. A list among them is a combined key.
NamedKeys = dict[str, list[Any]]


class Penalty(NamedTuple):
    """What a fit added to its loss, which leaves it no standard errors.

    It is either a `ridge` on the rss, or an `alpha` and `l1_ratio` on the mean squared error.
    """

    ridge: float = 0.0
    alpha: float = 0.0
    l1_ratio: float = 0.0
    is_standardised: bool = False  # whether numeric columns count as if scaled to a spread of 1

    @classmethod
    def of_ridge(cls, ridge: float) -> "Penalty | None":
        return cls(float(ridge)) if ridge else None

    @property
    def method(self) -> str:
        if 0 < self.l1_ratio < 1:
            return "an elastic net"
        return "a lasso" if self.l1_ratio else "a ridge"

    def describe(self) -> str:
        if self.ridge:
            return f"ridge {self.ridge:g}"
        columns = " on standardised columns" * self.is_standardised
        return f"alpha {self.alpha:g}, l1_ratio {self.l1_ratio:g}{columns}"


class Picked(NamedTuple):
    """Which columns of a wider X are a fit's features."""

    places: tuple[int, ...]
    width: int
    by_name: bool  # whether X had names, by which a frame's columns are then found


class Schema(NamedTuple):
    feature_names: tuple[str, ...] | None
    target_names: tuple[str, ...] | None
    one_target: bool  # whether y was a vector
    intercept: bool
    penalty: Penalty | None
    drops: bool  # whether rows with a missing value were dropped
    weighted: bool
    backend: str | None  # the frame library that the input came in
    encoding: Encoding | None = None  # if there was a formula, text or a category
    weights_name: str | None = None  # if the call named that column
    is_counted: bool = False  # whether each row stood for a number of equal rows
    counts_name: str | None = None
    is_selected: bool = False  # whether a search chose the terms, on the same rows
    picked: Picked | None = None
    named_keys: NamedKeys | None = None

    @classmethod
    def of(cls, table: Table, intercept: bool = True, ridge: float = 0.0) -> "Schema":
        """The schema of a fit of this table."""
        X = table.X
        y = table.y
        assert y is not None
        return cls(
            feature_names=(X.names or None) if X else None,
            target_names=y.names,
            one_target=y.vector,
            intercept=bool(intercept),
            penalty=Penalty.of_ridge(ridge),
            drops=table.drops,
            weighted=table.weights is not None,
            backend=(X and X.backend) or y.backend,
            encoding=X.encoding if X else None,
        )

    @property
    def needs_encoding(self) -> bool:
        """Whether the features differ from the columns of the raw rows."""
        return self.encoding is not None and not self.encoding.is_plain

    def of_model(self, intercept: bool, ridge: float) -> "Schema":
        return self._replace(intercept=bool(intercept), penalty=Penalty.of_ridge(ridge))

    def terms(self, features: int) -> tuple[str, ...]:
        names = self.feature_names or tuple(f"x{j}" for j in range(features))
        return ("intercept", *names) if self.intercept else names

    def targets(self, count: int) -> tuple[str, ...]:
        return self.target_names or tuple("y" if self.one_target else f"y{t}" for t in range(count))
