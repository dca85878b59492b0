"""Which factors are nested in a cluster key: all the rows of each level are in one cluster."""

from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.tables.arrays import read_only
from fastols._effects.components import note_clusters
from fastols._effects.panel import fitted_flags
from fastols._inputs.keys.key_sets import joined_keys
from fastols._inputs.keys.keys import Keys, factorize
from fastols._solvers.fitted_rows import FittedRows


class _Owners(NamedTuple):
    """The levels that some rows have, and the cluster of each."""

    size: int  # of the factor
    levels: np.ndarray
    clusters: np.ndarray


def _owners(size: int, levels: np.ndarray, keys: Keys, is_fitted: np.ndarray) -> _Owners | None:
    """The cluster of each level that has a fitted row, or None if a level is in several."""
    owners = np.full(size, -1)
    if not note_clusters(read_only(levels), read_only(keys.codes), is_fitted, owners):
        return None
    (present,) = np.nonzero(owners >= 0)
    return _Owners(size, present.astype(np.int32), keys.values[owners[present]])


def _of_batch(design: Design, keys: list[Keys]) -> list[_Owners | None]:
    """One batch's `_owners` for each factor, and within that for each cluster key."""
    is_fitted = fitted_flags(design.table)
    factors = design.table.factors
    return [_owners(len(f.levels), f.codes, way, is_fitted) for f in factors for way in keys]


def _of_both(first: _Owners | None, second: _Owners | None) -> _Owners | None:
    if first is None or second is None:
        return None
    keys = factorize(joined_keys(first.clusters, second.clusters), "clusters")
    levels = np.concatenate([first.levels, second.levels])
    return _owners(first.size, levels, keys, np.empty(0, np.uint8))


def _merged(first: list[_Owners | None], second: list[_Owners | None]) -> list[_Owners | None]:
    return list(map(_of_both, first, second))


def nested_factors(rows: FittedRows, factors: int) -> np.ndarray:
    """A (factors, cluster keys) array that flags the factors nested in each key."""
    is_nested = [owners is not None for owners in rows.read(_of_batch, _merged)]
    return np.reshape(is_nested, (factors, -1))
