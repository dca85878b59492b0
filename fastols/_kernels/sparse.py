"""Twins of `cross_products` and `gradients` whose work follows the stored entries of a CSR matrix.

The table here holds only the weights and targets, in `side_units`; `units` describes all columns.
A column with a shift has an entry in every row: `dense` lists those, and is short, because a
mostly zero column is never shifted.
"""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    SCALE,
    SHIFT,
    load_block,
    new_block,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import SQUARES
from fastols._kernels.jit import kernel, routine
from fastols._kernels.refinement import constant_term
from fastols._kernels.simd import add_product, two_sum
from fastols._kernels.summaries import clear, load_weighted

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]  # data, indices, indptr


@kernel
def _new_row(
    units: np.ndarray, terms: int, targets: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Room for a row's columns and values, the dense columns' places in it, and their number."""
    columns, places = np.zeros(terms + targets, np.int64), np.zeros(terms, np.int64)
    dense = 1
    for j in range(1, terms):
        if units[SHIFT, j]:
            columns[dense], places[j], dense = j, dense, dense + 1
    return columns, np.ones(terms + targets), places, dense


@routine
def _read_row(csr: Csr, i: int, units: np.ndarray, row: tuple) -> int:
    (data, indices, indptr), (columns, values, places, count) = csr, row
    for k in range(1, count):
        values[k] = -units[SHIFT, columns[k]]
    for entry in range(indptr[i], indptr[i + 1]):
        j = indices[entry] + 1
        if places[j]:
            values[places[j]] += data[entry] * units[SCALE, j]
        else:
            columns[count], values[count] = j, data[entry] * units[SCALE, j]
            count += 1
    return count


@kernel
def sparse_products(
    tickets: np.ndarray,
    table: np.ndarray,
    side_units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    csr: Csr,
    units: np.ndarray,
    terms: int,
) -> None:
    n, step, targets = table[0, ROWS], table[0, BLOCK_ROWS], table[0, COLUMNS] - 1
    block, row = new_block(table[0, COLUMNS], step), _new_row(units, terms, targets)
    columns, values = row[0], row[1]
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            load_weighted(table, side_units, start, stop, block, out)
            for i in range(min(step, stop - start)):
                count, root = _read_row(csr, start + i, units, row), block[0, i]
                for a in range(count):
                    weighted = root * values[a]
                    for b in range(a + 1):
                        j, k = max(columns[a], columns[b]), min(columns[a], columns[b])
                        out[j, k] += weighted * (root * values[b])
                    for t in range(targets):
                        out[terms + t, columns[a]] += weighted * block[1 + t, i]
                for t in range(targets):
                    out[terms + t, SQUARES] += block[1 + t, i] * block[1 + t, i]
        chunk = claim_next(tickets)


@kernel
def sparse_gradients(
    tickets: np.ndarray,
    table: np.ndarray,
    side_units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    csr: Csr,
    units: np.ndarray,
    width: int,
    order: np.ndarray,
    coef: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """`width` counts the table's terms, some of which `order` may have made targets."""
    n, step, observed = table[0, ROWS], table[0, BLOCK_ROWS], table[0, COLUMNS] - 1
    targets, terms = coef.shape[0] // 2, coef.shape[1]
    block, row = new_block(table[0, COLUMNS], step), _new_row(units, width, observed)
    columns, values = row[0], row[1]
    position, constants = np.empty(len(order), np.int64), np.empty((targets, 2))
    for j in range(len(order)):
        position[order[j]] = j
    for t in range(targets):
        constants[t, 0], constants[t, 1] = constant_term(coef, t, shifts, np.int64(0))
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            load_block(table, side_units, start, min(step, stop - start), block)
            for i in range(min(step, stop - start)):
                count = _read_row(csr, start + i, units, row)
                for t in range(observed):
                    columns[count + t], values[count + t] = width + t, block[1 + t, i]
                for t in range(targets):
                    high, low, slot = -constants[t, 0], -constants[t, 1], t * (terms + 1)
                    for a in range(1, count + observed):
                        j = position[columns[a]]
                        if j < terms:
                            high, low = add_product(
                                high, low, -values[a], coef[t, j], coef[targets + t, j]
                            )
                        elif j == terms + t:
                            high, low = add_product(high, low, values[a], 1.0, 0.0)
                    plain, low = two_sum(high, low)
                    high, low = add_product(0.0, 0.0, block[0, i], plain, low)
                    out[0, slot + terms] += high * plain
                    for a in range(count):
                        k = slot + position[columns[a]]
                        if k < slot + terms:
                            added = add_product(out[0, k], out[1, k], values[a], high, low)
                            out[0, k], out[1, k] = added
        chunk = claim_next(tickets)
