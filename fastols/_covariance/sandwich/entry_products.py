"""Kernels that multiply a CSR matrix C by a dense matrix Z.

The work follows the stored entries of C, and SIMD vectors run across the columns of Z. In
double-double, Z is a pair `high, low`, whose width is a multiple of LANES.
"""

import math
from typing import Any

import numpy as np

from fastols._core.reading.rows import Csr
from fastols._jit.decorators import LANES, inlined, kernel
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import add_product, load, muladd, smaller, splat, store, total, two_sum

STRIP = 4 * LANES  # four sums side by side hide the latency of a multiply-add


@inlined
def _combine(csr: Csr, i: int, high: np.ndarray, low: np.ndarray, k: int) -> tuple[Any, Any]:
    value = rest = splat(0.0)
    for entry in range(csr.indptr[i], csr.indptr[i + 1]):
        j = csr.indices[entry]
        x = splat(csr.data[entry])
        value, rest = add_product(value, rest, x, load(high, j, k), load(low, j, k))
    return two_sum(value, rest)


@kernel
def combine_exactly(
    csr: Csr,
    weights: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    floors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out = C @ Z` in double-double, rounded; 0 where √weight times that is within its floor."""
    values = zero_matrix(1, high.shape[1])
    for i in range(len(out)):
        for k in range(0, high.shape[1], LANES):
            store(values, 0, k, _combine(csr, i, high, low, k)[0])
        root = math.sqrt(weights[i])
        for k in range(len(floors)):
            out[i, k] = values[0, k] if abs(values[0, k]) * root > floors[k] else 0.0


@kernel
def add_normal_products(
    csr: Csr, weights: np.ndarray, high: np.ndarray, low: np.ndarray, sums: np.ndarray
) -> None:
    """Add `C' W C Z` to `sums`, which has the high parts in its top half and the low ones below."""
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


@inlined
def _strip_of_row(csr: Csr, i: int, matrix: np.ndarray, k: int) -> tuple[Any, Any, Any, Any]:
    """Row i of C times the STRIP columns of a matrix from k on."""
    a = b = c = d = splat(0.0)
    for entry in range(csr.indptr[i], csr.indptr[i + 1]):
        j = csr.indices[entry]
        x = splat(csr.data[entry])
        a = muladd(x, load(matrix, j, k), a)
        b = muladd(x, load(matrix, j, k + LANES), b)
        c = muladd(x, load(matrix, j, k + 2 * LANES), c)
        d = muladd(x, load(matrix, j, k + 3 * LANES), d)
    return a, b, c, d


@kernel
def squared_pulls(csr: Csr, vectors: np.ndarray) -> np.ndarray:
    """`‖C @ v‖²` for each row v of `vectors`, a strip at a time so that it stays in the cache."""
    count, columns = vectors.shape
    strip = zero_matrix(columns, STRIP)
    out = zero_matrix(1, count + STRIP)
    for first in range(0, count, STRIP):
        for j in range(columns):
            for k in range(smaller(STRIP, count - first)):
                strip[j, k] = vectors[first + k, j]
        aa = bb = cc = dd = splat(0.0)
        for i in range(len(csr.indptr) - 1):
            a, b, c, d = _strip_of_row(csr, i, strip, 0)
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
def squared_rows(csr: Csr, matrix: np.ndarray) -> np.ndarray:
    """`‖c @ matrix‖²` for each row c of C. The matrix's width is a multiple of STRIP."""
    out = zero_vector(len(csr.indptr) - 1)
    for i in range(len(out)):
        squares = splat(0.0)
        for k in range(0, matrix.shape[1], STRIP):
            a, b, c, d = _strip_of_row(csr, i, matrix, k)
            squares += muladd(a, a, b * b) + muladd(c, c, d * d)
        out[i] = total(squares)
    return out


@kernel
def sparse_forms(csr: Csr, matrix: np.ndarray) -> np.ndarray:
    """`c @ matrix @ c` for each row c of C, where the matrix is symmetric."""
    out = zero_vector(len(csr.indptr) - 1)
    for i in range(len(out)):
        form = 0.0
        for a in range(csr.indptr[i], csr.indptr[i + 1]):
            j = csr.indices[a]
            inner = 0.5 * matrix[j, j] * csr.data[a]
            for b in range(csr.indptr[i], a):
                inner += matrix[j, csr.indices[b]] * csr.data[b]
            form += 2 * csr.data[a] * inner
        out[i] = form
    return out
