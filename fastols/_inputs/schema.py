"""What a fit remembers of its call."""

from typing import NamedTuple

from fastols._core.tables.table import Table
from fastols._inputs.encoding.encodings import Encoding


class Penalty(NamedTuple):
    """What a fit added to its rss: `ridge * sum(coef ** 2)`. It leaves no standard errors."""

    ridge: float

    @classmethod
    def of_ridge(cls, ridge: float) -> "Penalty | None":
        return cls(float(ridge)) if ridge else None

    @property
    def name(self) -> str:
        return "ridge"

    def describe(self) -> str:
        return f"ridge {self.ridge:g}"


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
