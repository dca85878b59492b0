"""Four vectors at a time, whose sums hide each other's latency."""

import numpy as np

from fastols._kernels.runtime.jit import inlined
from fastols._kernels.runtime.simd import Simd, get, muladd, put

Four = tuple[Simd, Simd, Simd, Simd]


@inlined
def get_four(matrix: np.ndarray, k: int) -> Four:
    return get(matrix, k), get(matrix, k + 1), get(matrix, k + 2), get(matrix, k + 3)


@inlined
def put_four(matrix: np.ndarray, k: int, values: Four) -> None:
    put(matrix, k, values[0])
    put(matrix, k + 1, values[1])
    put(matrix, k + 2, values[2])
    put(matrix, k + 3, values[3])


@inlined
def times(factor: Simd, x: Four) -> Four:
    return factor * x[0], factor * x[1], factor * x[2], factor * x[3]


@inlined
def plus_times(start: Four, factor: Simd, x: Four) -> Four:
    return (
        muladd(factor, x[0], start[0]),
        muladd(factor, x[1], start[1]),
        muladd(factor, x[2], start[2]),
        muladd(factor, x[3], start[3]),
    )


@inlined
def squared(x: Four) -> Four:
    return x[0] * x[0], x[1] * x[1], x[2] * x[2], x[3] * x[3]
