"""A design's rows as CSR matrices, a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import singledispatch
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._categorical.slots import DummySets, codes_from, multiplier
from fastols._core.design import Design, LevelLeverage
from fastols._core.reading.blocks import copy_rows
from fastols._core.reading.rows import Csr
from fastols._core.reading.scaling import Scaling, side_scaling
from fastols._core.tables.table import Table
from fastols._jit.decorators import kernel
from fastols._sparse.sparse_design import SparseDesign
from fastols._threads import map_on_threads, raise_if_cancelled

Result = TypeVar("Result")

_CHUNK_VALUES = 2**17  # entries and their indexes then stay near the processor
_USUAL_ENTRIES = 8  # in a sparse row
_MOST_STRETCHES = 16  # of chunks, that threads share


class CompressedRows(NamedTuple):
    """Column 0 is ones, and the features and targets follow. A dropped row has weight 0."""

    csr: Csr
    columns: int
    weights: np.ndarray
    level_leverage: LevelLeverage | None = None  # only where the hat matrix needs it

    @classmethod
    def of(cls, matrix: Any, *others: Any) -> "CompressedRows":
        return cls(as_csr(matrix), matrix.shape[1], *others)

    @property
    def matrix(self) -> Any:
        """The rows as a SciPy CSR array."""
        from scipy.sparse import csr_array

        return csr_array(tuple(self.csr), shape=(len(self.weights), self.columns))

    def take(self, which: np.ndarray) -> "CompressedRows":
        absorbed = self.level_leverage and self.level_leverage.take(which)
        return self.of(self.matrix[which], self.weights[which], absorbed)

    def followed_by(self, other: "CompressedRows") -> "CompressedRows":
        from scipy.sparse import vstack

        matrix = vstack([self.matrix, other.matrix], format="csr")
        absorbed = self.level_leverage
        if absorbed and other.level_leverage:
            absorbed = LevelLeverage(*map(np.append, absorbed, other.level_leverage))
        return self.of(matrix, np.concatenate([self.weights, other.weights]), absorbed)


def as_csr(matrix: Any) -> Csr:
    indices = matrix.indices.astype(np.int64, copy=False)
    return Csr(matrix.data, indices, matrix.indptr.astype(np.int64, copy=False))


@kernel
def _compress(
    block: np.ndarray,
    columns: np.ndarray,
    sets: DummySets,
    slot_terms: np.ndarray,
    start: int,
    weights: np.ndarray,
) -> Csr:
    """The entries that are not 0, of a block and of the dummies from row `start` on.

    `block[j]` is in column `columns[j]`, and a slot whose term is 0 is left out. It sets
    `weights`, which are 0 for a row with a NaN. A row of weight 0 has no entries.
    """
    room = (len(columns) + len(sets.codes)) * len(weights)
    data = np.empty(room)
    indices = np.empty(room, np.int64)
    indptr = np.empty(len(weights) + 1, np.int64)
    indptr[0] = 0
    for i in range(len(weights)):
        count = indptr[i]
        has_gap = False
        for j in range(len(columns)):
            value = block[j, i] if j else 1.0
            has_gap |= block[j, i] != block[j, i]
            data[count] = value
            indices[count] = columns[j]
            count += value != 0
        for s in range(len(sets.codes)):
            column = slot_terms[sets.starts[s] + codes_from(sets, s, start)[i]]
            value = multiplier(sets, s, start + i)
            data[count] = value
            indices[count] = column
            count += (column != 0) & (value != 0)
        weights[i] = 0.0 if has_gap else block[0, i]
        indptr[i + 1] = count if weights[i] > 0 else indptr[i]
    stop = indptr[len(weights)]
    return Csr(data[:stop], indices[:stop], indptr)


def compress(block: np.ndarray, rows: int, columns: np.ndarray) -> CompressedRows:
    """The first rows of a block, whose values `block[j]` are in column `columns[j]`."""
    weights = np.empty(rows)
    csr = _compress(block, columns, DummySets(), columns, 0, weights)
    return CompressedRows(csr, int(columns.max()) + 1, weights)


@singledispatch
def compressed_rows(design: Design, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    block = copy_rows(design.table.view.between(start, stop), scaling)
    return compress(block.values, stop - start, np.arange(design.table.columns))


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
    ones_and_targets = side.matrix
    matrix = hstack([ones_and_targets[:, :1], features, ones_and_targets[:, 1:]], format="csr")
    return CompressedRows.of(matrix, side.weights)


@compressed_rows.register
def _(design: CategoricalDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    layout = design.layout
    if (side := layout.side_for(scaling)) is None:
        return compressed_rows(Design(design.table), scaling, start, stop)
    block = copy_rows(side.table.view.between(start, stop), side.scaling_within(scaling))
    weights = np.empty(stop - start)
    csr = _compress(
        block.values, side.columns, layout.sets, layout.slot_terms(side), start, weights
    )
    return CompressedRows(csr, design.table.columns, weights)


def without_targets(design: Design) -> Design:
    """The same kind of design, of the terms alone and with no weights."""
    return type(design)(Table(design.table.X, None))


Chunks = Iterator[tuple[slice, CompressedRows]]


def over_chunks(
    function: Callable[[Chunks], Result], design: Design, scaling: Scaling, width: int = 1
) -> list[Result]:
    """Call a function on some stretches of the rows, on threads, and list the results in order.

    It gets the place and the rows of each chunk, which is short enough to hold `width` results for
    each row. The stretches do not depend on the number of threads.
    """
    table = design.table
    width = max(width, table.columns if design.reads_every_cell else _USUAL_ENTRIES)
    step = max(_CHUNK_VALUES // width, 256)
    starts = range(0, table.rows, step)
    count = max(-(-len(starts) // _MOST_STRETCHES), 1)

    def chunks(first: int) -> Chunks:
        for start in starts[first : first + count]:
            raise_if_cancelled()
            stop = min(start + step, table.rows)
            yield slice(start, stop), compressed_rows(design, scaling, start, stop)

    firsts = range(0, len(starts), count)
    return map_on_threads(lambda first: function(chunks(first)), firsts, table.rows * width)
