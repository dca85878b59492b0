"""Checking floats for NaN and infinity, several times as fast as NumPy."""

from fastols._core.reading.conversions import load_floats
from fastols._jit.decorators import LANES, kernel
from fastols._jit.simd import splat, total


@kernel
def are_finite(size: int, address: int, count: int) -> bool:
    """Whether `count` contiguous floats at `address`, of `size` 4 or 8 bytes, are all finite."""
    zero = poison = splat(0.0)
    for i in range(0, count, LANES):
        poison += load_floats(size, address, i, count, zero) * zero
    return total(poison) == 0
