"""A design's rows as a CSR matrix C, and kernels that multiply C by a dense matrix Z.

The work follows the stored entries of C, and SIMD vectors run across the columns of Z. In
double-double, Z is a pair `high, low`, whose width, like that of `out`, is a multiple of LANES.
"""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design, LevelLeverage
from fastols._core.reading.rows import Csr
from fastols._core.reading.scaling import Scaling, side_scaling
from fastols._jit.decorators import LANES, inlined, kernel
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import add_product, load, muladd, smaller, splat, store, two_sum
from fastols._sparse.sparse_design import SparseDesign

_STRIP = 4 * LANES  # four sums side by side hide the latency of a multiply-add

_CHUNK_VALUES = 2**19
_USUAL_ENTRIES = 8  # in a sparse row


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


class CompressedRows(NamedTuple):
    """Column 0 is ones, and the features and targets follow. A dropped row has weight 0."""

    matrix: Any  # a SciPy CSR array
    weights: np.ndarray
    level_leverage: LevelLeverage | None = None  # only where the hat matrix needs it

    def take(self, which: np.ndarray) -> "CompressedRows":
        absorbed = self.level_leverage and self.level_leverage.take(which)
        return CompressedRows(self.matrix[which], self.weights[which], absorbed)

    def followed_by(self, other: "CompressedRows") -> "CompressedRows":
        from scipy.sparse import vstack

        matrix = vstack([self.matrix, other.matrix], format="csr")
        absorbed = self.level_leverage
        if absorbed and other.level_leverage:
            absorbed = LevelLeverage(*map(np.append, absorbed, other.level_leverage))
        return CompressedRows(matrix, np.concatenate([self.weights, other.weights]), absorbed)


def as_csr(matrix: Any) -> Csr:
    indices = matrix.indices.astype(np.int64, copy=False)
    return Csr(matrix.data, indices, matrix.indptr.astype(np.int64, copy=False))


@singledispatch
def compressed_rows(design: Design, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array

    block = np.ascontiguousarray(design.table.between(start, stop).values(scaling))
    weights = np.where(np.isnan(block).any(axis=0), 0.0, block[0])
    block[0] = 1
    return CompressedRows(csr_array(tuple(compress(block, weights)), shape=block.T.shape), weights)


@compressed_rows.register
def _(design: SparseDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array, hstack

    terms = design.table.terms
    data, indices, indptr = design.csr
    bounds = indptr[start : stop + 1]
    entries = slice(bounds[0], bounds[-1])
    columns = indices[entries].copy()
    values = data[entries] * scaling.scales[1 + columns]
    features = csr_array((values, columns, bounds - bounds[0]), shape=(stop - start, terms - 1))
    shifts = csr_array(scaling.shifts[None, 1:terms])
    features = features - shifts[np.zeros(stop - start, np.int64)]
    of_side = side_scaling(design.side.view, scaling, terms)
    side = compressed_rows(Design(design.side), of_side, start, stop)
    matrix = hstack([side.matrix[:, :1], features, side.matrix[:, 1:]], format="csr")
    return CompressedRows(matrix, side.weights)


@compressed_rows.register
def _(design: CategoricalDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array

    if (side := design.layout.side_for(scaling)) is None:
        return compressed_rows(Design(design.table), scaling, start, stop)
    block = side.table.between(start, stop).values(side.scaling_within(scaling))
    weights = np.where(np.isnan(block).any(axis=0), 0.0, block[0])
    block[0] = 1
    entries = list(block)
    columns = [np.full(stop - start, column) for column in side.columns]
    is_in_side = np.zeros(design.table.columns, bool)
    is_in_side[side.columns] = True
    for first, each in design.layout.dummies.items():
        codes, multipliers, *_ = each.taken(slice(start, stop))
        columns.append(np.where(codes > 0, first - 1 + codes, 0))
        entries.append(
            np.where(is_in_side[columns[-1]], 0, 1 if multipliers is None else multipliers)
        )
    values = np.column_stack(entries)
    is_stored = (values != 0) & (weights > 0)[:, None]
    indptr = np.append(0, is_stored.sum(axis=1).cumsum())
    arrays = values[is_stored], np.column_stack(columns)[is_stored], indptr
    return CompressedRows(csr_array(arrays, shape=(stop - start, design.table.columns)), weights)


def chunks(
    design: Design, scaling: Scaling, width: int = 1
) -> Iterator[tuple[slice, CompressedRows]]:
    """Yield (slice, rows) in chunks small enough to hold `width` results for each row."""
    table = design.table
    entries = table.columns if design.reads_every_cell else _USUAL_ENTRIES
    step = max(_CHUNK_VALUES // max(width, entries), 64)
    for start in range(0, table.rows, step):
        stop = min(start + step, table.rows)
        yield slice(start, stop), compressed_rows(design, scaling, start, stop)
