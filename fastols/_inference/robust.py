"""Sandwich covariances: heteroskedastic, clustered and autocorrelated errors."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np

from fastols._inference.coordinates import product, whitener
from fastols._inputs.arrays import from_array, read_only
from fastols._inputs.keys import Keys, comparable, crossed, factorize
from fastols._inputs.table import Table
from fastols._kernels import scores as kernels
from fastols._kernels.blocks import plain_units
from fastols._kernels.householder import summary_shape
from fastols._kernels.summaries import CENTRED, add_up
from fastols._solvers.solution import Solution
from fastols._summaries.passes import one_pass

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
_MOST_LOSS = 1e4  # of a sandwich in the columns' own coordinates, in units of roundoff


@dataclass(frozen=True)
class Recipe:
    kind: str
    lags: int | None = None

    @classmethod
    def checked(cls, kind: str, clustered: bool, lags: Any, ridge: float) -> Self:
        if kind not in COV_TYPES:
            raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {kind!r}")
        for name, given, owner in [
            ("clusters", clustered, "cluster"),
            ("lags", lags is not None, "HAC"),
        ]:
            if given != (kind == owner):
                raise ValueError(f'{name} and cov_type="{owner}" each need the other')
        if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
            raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
        if ridge:
            raise ValueError(f"a fit by a ridge has no standard errors, so no cov_type={kind!r}")
        return cls(kind, None if lags is None else int(lags))


CLASSICAL = Recipe("classical")


@dataclass
class Clusters:
    """The clusters that have rows: a column of keys for each way, and (targets, G, size) sums."""

    keys: list[np.ndarray]
    sums: np.ndarray

    def by(self, ways: list[int]) -> "Clusters":
        """Add up the clusters that agree in these ways."""
        columns = [factorize(self.keys[way], "clusters") for way in ways]
        both = crossed(columns)
        sums = np.zeros((len(self.sums), len(both.values), self.sums.shape[2]))
        for t, j in np.ndindex(len(sums), sums.shape[2]):
            sums[t, :, j] = np.bincount(both.codes, self.sums[t, :, j], len(both.values))
        return Clusters([c.values[both.values[:, j]] for j, c in enumerate(columns)], sums)


@dataclass
class Scores:
    """What a second pass keeps of a batch: (targets, size, size) products, or its clusters."""

    products: np.ndarray | None = None
    clusters: Clusters | None = None

    def merged(self, other: "Scores") -> "Scores":
        if self.clusters is None or other.clusters is None:
            return Scores(np.add(self.products, other.products))  # type: ignore[arg-type]
        pairs = zip(self.clusters.keys, other.clusters.keys, strict=True)
        keys = [
            np.concatenate(pair)
            if pair[0].dtype.kind == pair[1].dtype.kind
            else np.fromiter(map(comparable, chain(*pair)), object)
            for pair in pairs
        ]
        sums = np.concatenate([self.clusters.sums, other.clusters.sums], axis=1)
        return Scores(clusters=Clusters(keys, sums).by(list(range(len(keys)))))


def _whitens_rows(solution: Solution, recipe: Recipe) -> bool:
    """Whether to move each row to the effects' coordinates, rather than only their products."""
    s = solution
    if recipe.kind in _LEVERAGE_POWERS or s.inverse is None or s.basis is None:
        return True
    sizes = s.moments[CENTRED, s.basis] + s.moments[CENTRED, 0] * s.moments[1, s.basis] ** 2
    return bool(((s.inverse**2).sum(axis=1) * sizes).max() > _MOST_LOSS)


def _symmetric(lower: np.ndarray, size: int) -> np.ndarray:
    return np.tril(lower[:size, :size]) + np.tril(lower[:size, :size], -1).T


def scores_of(solution: Solution, recipe: Recipe, table: Table, keys: list[Keys]) -> Scores:
    """The second pass over one batch."""
    if len(keys) > 2:
        raise ValueError(f"clusters must be one or two columns, not {len(keys)}")
    if table.columns != solution.moments.shape[1]:
        raise ValueError("data had other columns when it was read again")
    if not solution.is_direct:
        raise ValueError(
            "a sparse fit this wide is by gradient descent, and has no standard errors"
        )
    transform = (
        whitener(solution) if _whitens_rows(solution, recipe) else np.empty((0, table.terms))
    )
    size, units, power = (
        len(transform) or table.terms,
        solution.units,
        _LEVERAGE_POWERS.get(recipe.kind, 0),
    )
    slopes, transform = np.array(solution.slopes), np.ascontiguousarray(transform)
    models = [(slopes, t, transform, power) for t in range(len(slopes))]
    if keys:
        return Scores(clusters=_sum_clusters(table, units, models, size, keys))
    shape, least = summary_shape(size, size), 32 * size
    if recipe.lags:
        span = min(recipe.lags, solution.nobs) + 1
        least = max(least, 32 * span)
        parts = [
            table.run(kernels.lagged_products, units, shape, add_up, m, size, span, least=least)
            for m in models
        ]
        # Scores add up to 0, so sums over a span longer than the series add nothing more.
        return Scores(np.array([_symmetric(part, size) / (recipe.lags + 1) for part in parts]))
    parts = [
        table.run(kernels.score_products, units, shape, add_up, m, size, least=least)
        for m in models
    ]
    return Scores(np.array([_symmetric(part, size) for part in parts]))


def _sum_clusters(
    table: Table, units: np.ndarray, models: list[Any], size: int, keys: list[Keys]
) -> Clusters:
    both = crossed(keys)
    count, codes = max(len(both.values), 1), read_only(both.codes)
    table.read_eagerly(128)
    sums = np.array(
        [
            table.run(
                kernels.cluster_sums, units, (count, size + 1), add_up, m, codes, least=24 * count
            )
            for m in models
        ]
    )
    (present,) = np.nonzero(sums[0, :, size] > 0)
    values = [column.values[both.values[present, way]] for way, column in enumerate(keys)]
    return Clusters(values, sums[:, present, :size])


def _own_products(rows: np.ndarray) -> np.ndarray:
    """`rows.T @ rows`, by the same kernel as every other cross-product."""
    table = Table(from_array(rows, "scores"), None)
    gram = one_pass(table, plain_units(table.array), triangular=False)
    return _symmetric(gram[1:, 1:], rows.shape[1])


@dataclass(frozen=True)
class Robust:
    """A robust covariance: the (targets, effects, effects) meat, with its corrections applied."""

    kind: str
    meat: np.ndarray
    groups: tuple[int, ...] = ()
    lags: int | None = None

    @classmethod
    def from_scores(cls, scores: Scores, solution: Solution, recipe: Recipe) -> Self:
        n, df, groups = solution.nobs, solution.nobs - solution.rank, []
        if (finest := scores.clusters) is None:
            assert scores.products is not None
            meat = scores.products * (n / max(df, 1) if recipe.kind == "HC1" else 1)
        else:
            ways = [finest] if len(finest.keys) == 1 else [finest.by([0]), finest.by([1]), finest]
            groups = [len(way.keys[0]) for way in ways]
            if min(groups) < 2:
                raise ValueError("clusters must have at least two different keys")
            meat = np.zeros(())
            for sign, G, way in zip((1, 1, -1), groups, ways, strict=False):
                correction = sign * G / (G - 1) * (n - 1) / max(df, 1)
                meat = meat + correction * np.array([_own_products(sums) for sums in way.sums])
        if not _whitens_rows(solution, recipe):
            whitening = whitener(solution)
            meat = product(product(whitening, meat), whitening.T)
        return cls(recipe.kind, meat if df > 0 else meat * np.nan, tuple(groups[:2]), recipe.lags)
