"""The kinds of standard errors, and their small-sample corrections."""

from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.frames.names import column_names, is_a, is_names
from fastols._inputs.keys.keys import is_array

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_MOST_KEYS = 8  # their 255 intersections take about a second on 50,000 rows


class CovType(NamedTuple):
    name: str
    lags: int | None = None

    @property
    def power(self) -> int:
        """The power of 1 - h that divides a squared residual."""
        return {"HC2": 1, "HC3": 2}.get(self.name, 0)

    @property
    def needs_row_order(self) -> bool:
        return self.lags is not None

    def correction(self, nobs: int, df_resid: int) -> float:
        """The factor on a sum of products, but for that of each way of clustering."""
        if self.name == "HC1":
            return nobs / df_resid
        if self.name == "cluster":
            return (nobs - 1) / df_resid
        return 1.0 if self.lags is None else 1 / (self.lags + 1)  # HAC adds up moving sums


CLASSICAL = CovType("classical")


def checked_cov_type(name: str, has_clusters: bool, lags: Any, ridge: float) -> CovType:
    if name == "classical" and not has_clusters and lags is None:
        return CLASSICAL
    if name not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {name!r}")
    options = ("clusters", has_clusters, "cluster"), ("lags", lags is not None, "HAC")
    for option, is_given, owner in options:
        if is_given != (name == owner):
            raise ValueError(f'{option} and cov_type="{owner}" each need the other')
    if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
        raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
    if ridge:
        raise ValueError(f"a fit by a ridge has no standard errors, so no cov_type={name!r}")
    return CovType(name, None if lags is None else int(lags))


def _count_keys(clusters: Any, data: Any) -> int:
    """How many columns of keys an argument names or holds. It reads none of them."""
    if (names := column_names(clusters)) is not None:
        return len(names)
    if len(getattr(clusters, "shape", ())) == 2:
        return int(clusters.shape[1])
    if is_a(clusters, "pandas", "MultiIndex"):
        return int(clusters.nlevels)
    lists_arrays = isinstance(clusters, list | tuple) and any(map(is_array, clusters[:1]))
    lists_names = data is not None and is_names(clusters)
    return len(clusters) if lists_arrays or lists_names else 1


def require_few_keys(clusters: Any, data: Any) -> None:
    if (count := _count_keys(clusters, data)) > _MOST_KEYS:
        raise ValueError(
            f"clusters has {count:,} columns of keys, and the limit is {_MOST_KEYS}, because each "
            "one more doubles the work. Leave out any that is nested in another. For one cluster "
            'for each combination of some columns, join their names, as in "firm:year"'
        )
