"""The passes of a direct fit and of its predictions, over the stored entries of a CSR matrix."""

import numpy as np

from fastols._core.linalg.products import Products
from fastols._core.passes.predictions import write_outputs
from fastols._core.passes.sums import Check
from fastols._core.reading.blocks import Block, load_block, new_block, read_rows
from fastols._core.reading.rows import Csr, Rows
from fastols._core.reading.scaling import Scaling, plain_scaling, side_scaling
from fastols._core.solving.gradient import Candidate, Gradient, fill_constant_parts
from fastols._core.summaries.column_sums import ColumnSums, add_column
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.moments import load_weighed
from fastols._core.summaries.ranges import Ranges, add_to_ranges, empty_ranges, widen
from fastols._jit.decorators import inlined, kernel, routine
from fastols._jit.memory import zero_indexes, zero_matrix
from fastols._jit.simd import add_product, larger, muladd, smaller, two_sum
from fastols._sparse.entries import Entries, new_entries, read_entries


@routine
def _add_features(csr: Csr, start: int, block: Block, entries: Entries, sums: ColumnSums) -> None:
    totals = sums.totals
    squares = sums.squares
    for i in range(block.rows):
        root = block.values[0, i]
        for a in range(1, read_entries(csr, start + i, sums.scaling, entries)):
            x = root * entries.values[a]
            j = entries.columns[a]
            totals[j] += root * x
            squares[j] += x * x


@kernel
def add_entries_to_column_sums(side: Rows, sums: ColumnSums, csr: Csr) -> None:
    terms = sums.moments.terms
    of_side = side_scaling(side, sums.scaling, terms)
    block = new_block(side.columns, side.block_rows)
    entries = new_entries(sums.scaling, terms, 0)
    for start in range(side.start, side.stop, side.block_rows):
        load_weighed(side, start, of_side, block, sums.moments)
        for j in range(side.columns):
            add_column(block, j, sums, terms - 1 + j if j else 0)
        _add_features(csr, start, block, entries, sums)


@routine
def _add_products(
    csr: Csr, start: int, block: Block, scaling: Scaling, entries: Entries, products: Products
) -> None:
    out = products.matrix
    columns = entries.columns
    values = entries.values
    side = block.values
    terms = products.terms
    targets = len(products.squares) - terms
    for i in range(block.rows):
        count = read_entries(csr, start + i, scaling, entries)
        root = side[0, i]
        for a in range(count):
            weighted = root * values[a]
            for b in range(a + 1):
                j = larger(columns[a], columns[b])
                k = smaller(columns[a], columns[b])
                out[j, k] += weighted * (root * values[b])
            for t in range(targets):
                out[terms + t, columns[a]] += weighted * side[1 + t, i]
        for t in range(targets):
            products.squares[terms + t] += side[1 + t, i] * side[1 + t, i]


@kernel
def add_entries_to_gram(side: Rows, gram: Gram, csr: Csr) -> None:
    terms = gram.moments.terms
    scaling = side_scaling(side, gram.scaling, terms)
    block = new_block(side.columns, side.block_rows)
    entries = new_entries(gram.scaling, terms, 0)
    for start in range(side.start, side.stop, side.block_rows):
        load_weighed(side, start, scaling, block, gram.moments)
        _add_products(csr, start, block, gram.scaling, entries, gram.products)


@inlined
def _residual(
    entries: Entries, count: int, candidate: Candidate, t: int, constants: np.ndarray
) -> tuple[float, float]:
    """Target t's residual as (high, low), for a row that `_place` has prepared."""
    terms = candidate.high.shape[1]
    high = -constants[t, 0]
    low = -constants[t, 1]
    for a in range(1, count):
        j = entries.columns[a]
        if j < terms:
            high, low = add_product(
                high, low, -entries.values[a], candidate.high[t, j], candidate.low[t, j]
            )
        elif j == terms + t:
            high, low = add_product(high, low, entries.values[a], 1.0, 0.0)
    return two_sum(high, low)


@routine
def _add_row_gradient(
    placed: Entries,
    count: int,
    weight: float,
    candidate: Candidate,
    constants: np.ndarray,
    gradient: Gradient,
) -> None:
    highs = gradient.high
    lows = gradient.low
    for t in range(len(highs)):
        plain, low = _residual(placed, count, candidate, t, constants)
        high, low = add_product(0.0, 0.0, weight, plain, low)
        gradient.rss[t] += high * plain
        for a in range(count):
            j = placed.columns[a]
            if j < highs.shape[1]:
                highs[t, j], lows[t, j] = add_product(
                    highs[t, j], lows[t, j], placed.values[a], high, low
                )


@routine
def _place(
    entries: Entries, count: int, block: Block, i: int, places: np.ndarray, placed: Entries
) -> int:
    """Copy a row's entries and targets to `placed`, renumbered by `places`; return their count."""
    terms = len(entries.places)
    targets = len(places) - terms
    for a in range(count):
        placed.columns[a] = places[entries.columns[a]]
        placed.values[a] = entries.values[a]
    for t in range(targets):
        placed.columns[count + t] = places[terms + t]
        placed.values[count + t] = block.values[1 + t, i]
    return count + targets


@kernel
def add_entries_to_gradient(side: Rows, gradient: Gradient, csr: Csr, candidate: Candidate) -> None:
    order = candidate.order
    scaling = candidate.scaling
    terms = len(order) - (side.columns - 1)
    of_side = side_scaling(side, scaling, terms)
    block = new_block(side.columns, side.block_rows)
    entries = new_entries(scaling, terms, 0)
    placed = new_entries(scaling, terms, side.columns)
    places = zero_indexes(len(order))
    for j in range(len(order)):
        places[order[j]] = j
    constants = zero_matrix(len(gradient.rss), 2)
    fill_constant_parts(candidate, constants)
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, of_side, block)
        for i in range(block.rows):
            count = read_entries(csr, start + i, scaling, entries)
            count = _place(entries, count, block, i, places, placed)
            _add_row_gradient(placed, count, block.values[0, i], candidate, constants, gradient)


@routine
def _widen_by_block(csr: Csr, start: int, block: Block, ranges: Ranges, stored: np.ndarray) -> None:
    """Widen `ranges` by a block. `stored` counts rows of weight > 0, then entries by feature."""
    data, indices, indptr = csr
    for i in range(block.rows):
        counts = block.values[0, i] > 0
        stored[0] += counts
        for entry in range(indptr[start + i], indptr[start + i + 1]):
            value = 1.0 * data[entry]
            if not abs(value) < np.inf:
                ranges.bad_block = smaller(ranges.bad_block, 1.0 * start)
            elif counts:
                widen(ranges, indices[entry] + 1, value, value)
                stored[indices[entry] + 1] += 1


@kernel
def add_entries_to_ranges(side: Rows, ranges: Ranges, csr: Csr) -> None:
    terms = len(ranges.lowest) - (side.columns - 1)
    of_side = empty_ranges(side.columns)
    add_to_ranges(side, of_side)
    ranges.bad_block = smaller(ranges.bad_block, of_side.bad_block)
    for j in range(side.columns):
        widen(ranges, terms - 1 + j if j else 0, of_side.lowest[j], of_side.highest[j])
    scaling = plain_scaling(side)
    block = new_block(side.columns, side.block_rows)
    stored = zero_indexes(terms)
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, scaling, block)
        _widen_by_block(csr, start, block, ranges, stored)
    for j in range(1, terms):
        if stored[j] < stored[0]:
            widen(ranges, j, 0.0, 0.0)


@routine
def _combine(
    csr: Csr,
    rows: Rows,
    scaling: Scaling,
    entries: Entries,
    slopes: np.ndarray,
    t: int,
    out: np.ndarray,
) -> None:
    for i in range(rows.start, rows.stop):
        fitted = 0.0
        for a in range(read_entries(csr, i, scaling, entries)):
            fitted = muladd(slopes[t, entries.columns[a]], entries.values[a], fitted)
        out[0, i - rows.start] = fitted


@kernel
def predict_entries(
    side: Rows, check: Check, csr: Csr, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[t]` with predictions, or with residuals if the side has targets."""
    terms = slopes.shape[1]
    of_side = side_scaling(side, scaling, terms)
    entries = new_entries(scaling, terms, 0)
    block = new_block(side.columns, side.block_rows)
    fitted = zero_matrix(1, block.values.shape[1])
    for start in range(side.start, side.stop, side.block_rows):
        own = side.between(start, smaller(start + side.block_rows, side.stop))
        read_rows(own, of_side, block, 0)
        for t in range(len(slopes)):
            _combine(csr, own, scaling, entries, slopes, t, fitted)
            check.nan_if_bad += write_outputs(own, block.values, fitted, scaling, terms + t, out, t)
