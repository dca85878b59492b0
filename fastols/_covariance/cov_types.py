"""The kinds of robust covariance: how each adds up the rows' scores, and how it corrects the sum.

A row's *score* is its terms times its weighted residual. A covariance's *meat* is the sum of the
outer products of some sums of scores. To add a kind, subclass `CovType` and list it in `_KINDS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._covariance.sandwich.score_pass import ScoreModel
from fastols._covariance.sandwich.scores import SummedScores, sum_clusters, sum_rows
from fastols._covariance.sandwich.summings import Summing, cluster_summings, moving_summings
from fastols._inputs.frames.names import column_names, is_a, lists_names
from fastols._inputs.keys.keys import Keys, holds_keys

_MOST_KEYS = 8  # their 255 intersections take about a second on 50,000 rows


@dataclass(frozen=True)
class CovType(ABC):
    """A kind of robust covariance. It may need `clusters`, or have `lags`."""

    name: ClassVar[str]
    leverage_power: ClassVar[int] = 0  # the power of 1 - leverage that divides a squared residual
    is_clustered: ClassVar[bool] = False
    needs_row_order: ClassVar[bool] = False
    takes_counts: ClassVar[bool] = True
    # Whether scores count singly or by cluster, so that those of dummies can be summed by level.
    can_sum_by_level: ClassVar[bool] = False

    @abstractmethod
    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        """Add up the scores of one batch of rows, in a pass that reads every cell."""

    @abstractmethod
    def summings(self, keys: list[Keys], weights: np.ndarray) -> Iterator[Summing]:
        """The sums of `sum_scores` as sparse matrices, to apply to a wide sparse X's scores."""

    def correction(self, nobs: int, df_resid: int) -> float:
        """The small-sample factor on the meat."""
        return 1.0

    def key_correction(self, clusters: int) -> float:
        """A further factor on the part of the meat from a key that has so many clusters."""
        return 1.0

    def degrees(self, df_resid: int, clusters: tuple[int, ...]) -> int:
        """The degrees of freedom of t and F, given the number of clusters under each key."""
        return df_resid

    def describe(self, clusters: tuple[int, ...]) -> str:
        """What a summary calls these errors."""
        return self.name


class HC0(CovType):
    """White's errors, in which each row's score counts alone."""

    name = "HC0"
    can_sum_by_level = True

    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        return sum_rows(design, scaling, model, lags=0)

    def summings(self, keys: list[Keys], weights: np.ndarray) -> Iterator[Summing]:
        return moving_summings(weights, lags=0)


class HC1(HC0):
    name = "HC1"

    def correction(self, nobs: int, df_resid: int) -> float:
        return nobs / df_resid


class HC2(HC0):
    name = "HC2"
    leverage_power = 1


class HC3(HC0):
    name = "HC3"
    leverage_power = 2


class Clustered(CovType):
    """Scores are added up within each cluster, under one key or several."""

    name = "cluster"
    is_clustered = True
    can_sum_by_level = True

    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        return sum_clusters(design, keys, scaling, model)

    def summings(self, keys: list[Keys], weights: np.ndarray) -> Iterator[Summing]:
        return cluster_summings(keys, weights, self.key_correction)

    def correction(self, nobs: int, df_resid: int) -> float:
        return (nobs - 1) / df_resid

    def key_correction(self, clusters: int) -> float:
        return clusters / (clusters - 1)

    def degrees(self, df_resid: int, clusters: tuple[int, ...]) -> int:
        return min(clusters) - 1

    def describe(self, clusters: tuple[int, ...]) -> str:
        *others, last = (f"{count:,}" for count in clusters)
        counts = f"{', '.join(others)} and {last}" if others else last
        return f"{self.name} ({counts} clusters)"


@dataclass(frozen=True)
class HAC(CovType):
    """Newey and West's errors. Bartlett's weights come from moving sums of `lags + 1` scores."""

    lags: int
    name = "HAC"
    needs_row_order = True
    takes_counts = False

    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        return sum_rows(design, scaling, model, self.lags)

    def summings(self, keys: list[Keys], weights: np.ndarray) -> Iterator[Summing]:
        return moving_summings(weights, self.lags)

    def correction(self, nobs: int, df_resid: int) -> float:
        return 1 / (self.lags + 1)  # each score is in lags + 1 moving sums

    def describe(self, clusters: tuple[int, ...]) -> str:
        return f"{self.name} ({self.lags} lags)"


_KINDS: dict[str, Any] = {kind.name: kind for kind in (HC0, HC1, HC2, HC3, Clustered, HAC)}
COV_TYPES = ("classical", *_KINDS)


def checked_cov_type(name: str, has_clusters: bool, lags: Any, ridge: float = 0) -> CovType | None:
    """The covariance that a fit's arguments ask for; None for the classical one."""
    if name not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {name!r}")
    kind = _KINDS.get(name)
    if has_clusters != (kind is not None and kind.is_clustered):
        needs = "cluster" if has_clusters else name
        raise ValueError(f'clusters and cov_type="{needs}" each need the other')
    if (lags is not None) != (kind is not None and issubclass(kind, HAC)):
        needs = name if lags is None else "HAC"
        raise ValueError(f'lags and cov_type="{needs}" each need the other')
    if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
        raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
    if kind is None:
        return None
    if ridge:
        raise ValueError(f"a fit by a ridge has no standard errors, so no cov_type={name!r}")
    cov_type: CovType = kind() if lags is None else kind(int(lags))
    return cov_type


def _count_keys(clusters: Any, data: Any) -> int:
    """How many key columns `clusters` names or holds, found without reading their values."""
    if (names := column_names(clusters)) is not None:
        return len(names)
    if len(getattr(clusters, "shape", ())) == 2:
        return int(clusters.shape[1])
    if is_a(clusters, "pandas", "MultiIndex"):
        return int(clusters.nlevels)
    lists_arrays = isinstance(clusters, list | tuple) and any(map(holds_keys, clusters[:1]))
    are_names = data is not None and lists_names(clusters)
    return len(clusters) if lists_arrays or are_names else 1


def require_few_keys(clusters: Any, data: Any) -> None:
    if (count := _count_keys(clusters, data)) > _MOST_KEYS:
        raise ValueError(
            f"clusters has {count:,} columns of keys, and the limit is {_MOST_KEYS}, because each "
            "one more doubles the work. Leave out any that is nested in another. For one cluster "
            'for each combination of some columns, join their names, as in "firm:year"'
        )
