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
from fastols._covariance.sandwich.by_time import meat_over_time, time_summings, unit_scores
from fastols._covariance.sandwich.score_pass import ScoreModel
from fastols._covariance.sandwich.scores import (
    ClusterScores,
    Meat,
    SummedScores,
    sum_clusters,
    sum_rows,
)
from fastols._covariance.sandwich.summings import Summing, cluster_summings, row_summings
from fastols._inputs.frames.names import column_names, is_a, lists_names
from fastols._inputs.keys.keys import Keys, holds_keys

_MOST_LAGS = 2**30  # so that all units' times can be numbered on one line
_MOST_KEYS = 8  # their 255 intersections take about a second on 50,000 rows


@dataclass(frozen=True)
class CovType(ABC):
    """A kind of robust covariance. It may need keys, or have `lags`."""

    name: ClassVar[str]
    leverage_power: ClassVar[int] = 0  # the power of 1 - leverage that divides a squared residual
    keys: ClassVar[tuple[str, ...]] = ()  # the arguments that give the keys which it adds up by
    refits: ClassVar[bool] = False  # whether it comes from refits, and not from a sandwich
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

    @property
    def is_clustered(self) -> bool:
        return "clusters" in self.keys

    def meat(self, scores: SummedScores, correction: float) -> Meat:
        """The meat, from the merged `sum_scores` of all the batches."""
        return scores.meat(correction, self.key_correction)

    def correction(self, nobs: Any, df_resid: Any) -> Any:
        """The small-sample factor on the meat, for one fit or for arrays of many."""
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
        return row_summings(weights, lags=0)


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
    keys = ("clusters",)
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


class Jackknife(Clustered):
    """The spread of the estimates as each cluster is left out: see `jackknife/`."""

    name = "jackknife"
    refits = True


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
        return row_summings(weights, self.lags)

    def correction(self, nobs: int, df_resid: int) -> float:
        return 1 / (self.lags + 1)  # each score is in lags + 1 moving sums

    def describe(self, clusters: tuple[int, ...]) -> str:
        return f"{self.name} ({self.lags} lags)"


class DriscollKraay(HAC):
    """Newey and West's errors for the series of each time's sum of scores."""

    keys: ClassVar[tuple[str, ...]] = ("on",)
    needs_row_order = False
    takes_counts = True
    can_sum_by_level = True

    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        return sum_clusters(design, keys, scaling, model)

    def summings(self, keys: list[Keys], weights: np.ndarray) -> Iterator[Summing]:
        return time_summings(keys, weights, self.lags)

    def meat(self, scores: SummedScores, correction: float) -> Meat:
        assert isinstance(scores, ClusterScores)
        return meat_over_time(scores, self.lags, correction)

    def degrees(self, df_resid: int, clusters: tuple[int, ...]) -> int:
        return min(df_resid, clusters[0] - 1)

    def describe(self, clusters: tuple[int, ...]) -> str:
        return f"Driscoll-Kraay ({self.lags} lags, {clusters[0]:,} times)"


class PanelHAC(DriscollKraay):
    """Newey and West's errors, in which only a unit's own rows are paired."""

    keys = ("on", "unit")
    takes_counts = False
    can_sum_by_level = False

    def sum_scores(
        self, design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
    ) -> SummedScores:
        return unit_scores(sum_clusters(design, keys, scaling, model), design.table, keys)

    def degrees(self, df_resid: int, clusters: tuple[int, ...]) -> int:
        return df_resid

    def describe(self, clusters: tuple[int, ...]) -> str:
        return f"panel Newey-West ({self.lags} lags)"


_KINDS: list[Any] = [HC0, HC1, HC2, HC3, Clustered, Jackknife, HAC, DriscollKraay, PanelHAC]
COV_TYPES = ("classical", *dict.fromkeys(kind.name for kind in _KINDS))


def _kind_for(name: str, keys: tuple[str, ...]) -> Any:
    """The kind of this name that takes these arguments of keys; None for the classical one."""
    if name not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {name!r}")
    by_keys = {kind.keys: kind for kind in _KINDS if kind.name == name} or {(): None}
    if keys in by_keys:
        return by_keys[keys]
    if "clusters" in keys and ("clusters",) not in by_keys:
        raise ValueError('clusters and cov_type="cluster" each need the other')
    if not keys:
        raise ValueError(f'clusters and cov_type="{name}" each need the other')
    if name != HAC.name:
        raise ValueError(f'on and unit need cov_type="HAC", not {name!r}')
    raise ValueError("unit needs on=, the rows' times")


def checked_cov_type(name: str, lags: Any, ridge: float = 0, **keys: Any) -> CovType | None:
    """The covariance that a fit's arguments ask for; None for the classical one.

    `keys` are the arguments `clusters`, `on` and `unit`, in that order.
    """
    kind = _kind_for(name, tuple(label for label, value in keys.items() if value is not None))
    if (lags is not None) != (kind is not None and issubclass(kind, HAC)):
        needs = name if lags is None else "HAC"
        raise ValueError(f'lags and cov_type="{needs}" each need the other')
    if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
        raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
    if kind is None:
        return None
    if lags and kind.keys and lags > _MOST_LAGS:
        raise ValueError(f"lags counts distinct times, and can be at most {_MOST_LAGS:,}")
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


def require_few_keys(clusters: Any, data: Any, takes_one: str | None = None) -> None:
    """Raise for too many cluster keys. `takes_one` names a method that takes only one."""
    count = _count_keys(clusters, data)
    if takes_one and count > 1:
        raise ValueError(
            f"{takes_one} takes one key of clusters, not {count}. Fit with the one that has the "
            'fewest clusters. Only the t and F tests of cov_type="cluster" take several'
        )
    if count > _MOST_KEYS:
        raise ValueError(
            f"clusters has {count:,} columns of keys, and the limit is {_MOST_KEYS}, because each "
            "one more doubles the work. Leave out any that is nested in another. For one cluster "
            'for each combination of some columns, join their names, as in "firm:year"'
        )
