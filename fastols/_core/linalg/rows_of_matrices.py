"""Sums of products and of multiples of matrices' rows. Lengths are rounded up to whole vectors."""

import numpy as np

from fastols._jit.decorators import LANES, inlined
from fastols._jit.simd import load, muladd, splat, store, total


@inlined
def dot(left: np.ndarray, i: int, right: np.ndarray, j: int, length: int) -> float:
    """`left[i, :length] @ right[j, :length]`."""
    sums = other_sums = splat(0.0)
    for k in range(0, length, LANES):  # two sums take turns, which hides the latency
        sums, other_sums = other_sums, muladd(load(left, i, k), load(right, j, k), sums)
    return total(sums + other_sums)


@inlined
def add_scaled(
    out: np.ndarray, i: int, factor: float, other: np.ndarray, j: int, length: int
) -> None:
    """`out[i, :length] += factor * other[j, :length]`."""
    for k in range(0, length, LANES):
        store(out, i, k, muladd(splat(factor), load(other, j, k), load(out, i, k)))


@inlined
def clear_row(out: np.ndarray, i: int, length: int) -> None:
    for k in range(0, length, LANES):
        store(out, i, k, splat(0.0))


def padded_length(length: int) -> int:
    """A length of whole vectors on every processor."""
    return length + -length % 8
