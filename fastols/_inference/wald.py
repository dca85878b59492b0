"""What all Wald tests share. Arrays have a first axis over the targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastols._covariance.conditioning import MOST_DECOMPOSED, extreme_singular_values
from fastols._covariance.covariance import Covariance
from fastols._covariance.matrix_products import product


class FTest(NamedTuple):
    """The test of a hypothesis. With k targets, `statistic` and `pvalue` are (k,)."""

    statistic: Any  # F: the Wald statistic over `df`
    pvalue: Any
    df: int  # the number of independent restrictions
    df_denom: int

    @classmethod
    def of(cls, wald: np.ndarray, df: int, covariance: Covariance) -> "FTest":
        from scipy.special import fdtrc

        statistic = wald / (df or np.nan)
        return cls(statistic, fdtrc(df, covariance.df, statistic), df, covariance.df)


def _by_cholesky(values: np.ndarray, matrix: np.ndarray) -> tuple[float, float, float]:
    """One target's `values' matrix⁻¹ values`, and the matrix's smallest and largest eigenvalue."""
    from scipy.linalg import cholesky, solve_triangular

    try:
        upper = cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.nan, 0.0, 1.0
    largest, smallest = extreme_singular_values(upper)
    whitened = solve_triangular(upper, values, "T", check_finite=False)
    return float(whitened @ whitened), smallest**2, largest**2


def wald_form(
    values: np.ndarray, matrix: np.ndarray, magnitude: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """`values' matrix⁻¹ values` for each target, and the smallest over the largest eigenvalue.

    If the matrix was added up from numbers of a larger `magnitude`, that is the divisor.
    """
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    if matrix.shape[-1] > MOST_DECOMPOSED:
        wald, smallest, largest = np.transpose(list(map(_by_cholesky, values, matrix)))
    else:
        eigenvalues, vectors = np.linalg.eigh(matrix)
        wald = (product(values[:, None], vectors)[:, 0] ** 2 / eigenvalues).sum(axis=1)
        smallest = eigenvalues[:, 0]
        largest = np.abs(eigenvalues[:, -1])
    return wald, np.nan_to_num(smallest / np.maximum(largest, magnitude))


def has_too_few_clusters(covariance: Covariance, restrictions: int) -> bool:
    """Whether one key's G clusters, which give rank G - 1 at most, are too few for the test."""
    robust = covariance.robust
    return robust is not None and len(robust.cluster_counts) == 1 and restrictions > covariance.df


def smallest_statistic(
    statistic_under: Callable[[Covariance], np.ndarray], covariance: Covariance
) -> np.ndarray:
    """The smallest of a statistic under a covariance, and under each of its cluster keys alone.

    A multiway covariance has parts subtracted, so by chance it is often near 0 in some direction.
    That inflates a joint test, without limit if the repair makes it singular: its NaN stands for
    an infinity. But what a key alone cannot test stays NaN, since no other key allows for the
    correlation within that one's clusters.
    """
    own = statistic_under(covariance)
    if not covariance.one_way:
        return own
    alone = np.min([statistic_under(each) for each in covariance.one_way], axis=0)
    return np.where(own < alone, own, alone)
