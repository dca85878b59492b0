"""Combinations of the columns of rows in CSR form: `C @ Z`, for many columns of Z at once.

The work follows the stored entries of C, and vectors run across the columns of Z. A double-double
matrix is a pair `high, low`. Its width, like that of `out`, is a multiple of LANES.
"""

from typing import Any

import numpy as np

from fastols._kernels.reading.rows import Csr
from fastols._kernels.runtime.jit import LANES, inlined, kernel
from fastols._kernels.runtime.memory import zero_matrix, zero_vector
from fastols._kernels.runtime.simd import add_product, load, muladd, smaller, splat, store, two_sum

_STRIP = 4 * LANES  # four sums side by side hide the latency of a multiply-add


@kernel
def compress(block: np.ndarray, weights: np.ndarray) -> Csr:
    """The entries of a (columns, rows) block that are not 0. A row of weight 0 has none."""
    columns, rows = block.shape
    data = np.empty(columns * rows)
    indices = np.empty(columns * rows, np.int64)
    indptr = np.empty(rows + 1, np.int64)
    indptr[0] = count = 0
    for i in range(rows):
        for j in range(columns if weights[i] > 0 else 0):
            data[count] = block[j, i]
            indices[count] = j
            count += block[j, i] != 0
        indptr[i + 1] = count
    return Csr(data[:count], indices[:count], indptr)


@inlined
def _combine(csr: Csr, i: int, high: np.ndarray, low: np.ndarray, k: int) -> tuple[Any, Any]:
    value = rest = splat(0.0)
    for entry in range(csr.indptr[i], csr.indptr[i + 1]):
        j = csr.indices[entry]
        x = splat(csr.data[entry])
        value, rest = add_product(value, rest, x, load(high, j, k), load(low, j, k))
    return two_sum(value, rest)


@kernel
def combine_exactly(csr: Csr, high: np.ndarray, low: np.ndarray, out: np.ndarray) -> None:
    """`out = C @ Z`, computed in double-double and then rounded."""
    for i in range(len(out)):
        for k in range(0, out.shape[1], LANES):
            store(out, i, k, _combine(csr, i, high, low, k)[0])


@kernel
def add_normal_products(
    csr: Csr, weights: np.ndarray, high: np.ndarray, low: np.ndarray, sums: np.ndarray
) -> None:
    """Add `C' W C Z` to `sums`, whose first half of rows is high parts and second low parts."""
    zero = splat(0.0)
    columns = len(high)
    for i in range(len(weights)):
        for k in range(0, high.shape[1], LANES):
            value, rest = _combine(csr, i, high, low, k)
            value, rest = add_product(zero, zero, splat(weights[i]), value, rest)
            for entry in range(csr.indptr[i], csr.indptr[i + 1]):
                j = csr.indices[entry]
                x = splat(csr.data[entry])
                added = add_product(load(sums, j, k), load(sums, columns + j, k), x, value, rest)
                sum_high, sum_low = two_sum(*added)
                store(sums, j, k, sum_high)
                store(sums, columns + j, k, sum_low)


@kernel
def squared_pulls(csr: Csr, vectors: np.ndarray) -> np.ndarray:
    """`‖C @ v‖²` for each row v of `vectors`, a strip at a time so that it stays in the cache."""
    count, columns = vectors.shape
    strip = zero_matrix(columns, _STRIP)
    out = zero_matrix(1, count + _STRIP)
    for first in range(0, count, _STRIP):
        for j in range(columns):
            for k in range(smaller(_STRIP, count - first)):
                strip[j, k] = vectors[first + k, j]
        aa = bb = cc = dd = splat(0.0)
        for i in range(len(csr.indptr) - 1):
            a = b = c = d = splat(0.0)
            for entry in range(csr.indptr[i], csr.indptr[i + 1]):
                j = csr.indices[entry]
                x = splat(csr.data[entry])
                a = muladd(x, load(strip, j, 0), a)
                b = muladd(x, load(strip, j, LANES), b)
                c = muladd(x, load(strip, j, 2 * LANES), c)
                d = muladd(x, load(strip, j, 3 * LANES), d)
            aa = muladd(a, a, aa)
            bb = muladd(b, b, bb)
            cc = muladd(c, c, cc)
            dd = muladd(d, d, dd)
        store(out, 0, first, aa)
        store(out, 0, first + LANES, bb)
        store(out, 0, first + 2 * LANES, cc)
        store(out, 0, first + 3 * LANES, dd)
    return out[0, :count]


@kernel
def sparse_forms(csr: Csr, matrix: np.ndarray) -> np.ndarray:
    """`c @ matrix @ c` for each row c of C."""
    out = zero_vector(len(csr.indptr) - 1)
    for i in range(len(out)):
        form = 0.0
        for a in range(csr.indptr[i], csr.indptr[i + 1]):
            for b in range(csr.indptr[i], csr.indptr[i + 1]):
                form += csr.data[a] * matrix[csr.indices[a], csr.indices[b]] * csr.data[b]
        out[i] = form
    return out
