"""The *within* columns: features and targets less their effects. They are never stored."""

import array
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from fastols._core.design import Design, LevelLeverage
from fastols._core.reading.blocks import copy_rows
from fastols._core.reading.remainders import read_remainders
from fastols._core.reading.rows import Piece
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.gradient import Candidate, Gradient
from fastols._core.tables.arrays import Source, precision_note
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._covariance.sandwich.compressed_rows import CompressedRows, compress, compressed_rows
from fastols._effects.panel import Numbering
from fastols._effects.subtraction import (
    Layer,
    Subtraction,
    subtracting_reader,
    subtraction_vectors,
)
from fastols._jit.memory import address_of_array


def _in_memory(records: list, owners: list) -> tuple[int, int]:
    """Copy records of integers for kernels, kept alive by `owners`. Returns its start and end."""
    owners.append(array.array("q", chain.from_iterable(records)))
    address, words = owners[-1].buffer_info()
    return address, address + 8 * words


@dataclass(frozen=True)
class Projection:
    """Turns a design into its within design. Vectors have an entry for each column."""

    numbering: Numbering
    scaling: Scaling  # the effects are those of the columns' scaled values
    level_weights: np.ndarray
    is_absorbed: np.ndarray  # flags the columns that the effects explain entirely
    # Each round's effects: (1 + levels, features and targets). Kept apart, as a sum would round.
    # Row 0 is spare, for the code -1.
    rounds: tuple[np.ndarray, ...]
    roundoff: np.ndarray | None = None  # of the within columns, once they have been measured
    is_exact: bool = False  # whether the within columns are right in double-double

    @cached_property
    def _vectors(self) -> np.ndarray:
        return subtraction_vectors(self.scaling, self.is_absorbed)

    def _layers(self, table: Table) -> list[Layer]:
        return [
            Layer(
                address_of_array(factor.codes),
                address_of_array(effects[1 + span.start :]),
                effects.strides[0],
            )
            for effects in self.rounds
            for factor, span in zip(table.factors, self.numbering.spans, strict=True)
        ]

    def _within(
        self, source: Source | None, first: int, table: Table, gives_remainders: bool
    ) -> Source | None:
        """The source less its effects. Its columns are the table's from `first` on."""
        if source is None:
            return None
        owners: list = [self, source, table.factors]
        stored_layers = _in_memory(self._layers(table), owners)
        vectors = self._vectors
        by_columns: dict[tuple[int, int], list[Piece]] = {}
        for piece in source.pieces:
            by_columns.setdefault((piece.column, piece.width), []).append(piece.at_column(0))
        pieces = []
        for (column, width), raw in by_columns.items():
            start = address_of_array(vectors) + 8 * (first + column)
            own_vectors = range(start, start + vectors.nbytes, vectors.strides[0])
            places = *_in_memory(raw, owners), *own_vectors, first + column - 1, *stored_layers
            plan = Subtraction._make((*places, gives_remainders))
            address, _ = _in_memory([plan], owners)
            read = subtracting_reader()
            pieces.append(Piece(column, width, 0, source.rows, 1, read, address, 0, 0, 53, 0))
        if self.roundoff is not None:
            own = enumerate(self.roundoff[first : first + source.width].tolist())
            pieces += [precision_note(j, roundoff, source.rows) for j, roundoff in own]
        return replace(source, pieces=pieces, owner=owners, sparse=None, parts=None)

    def table_of(self, raw: Table, gives_remainders: bool) -> Table:
        X = self._within(raw.X, 1, raw, gives_remainders)
        y = self._within(raw.y, raw.terms, raw, gives_remainders)
        return Table(X, y, raw.weights, raw.drops, factors=raw.factors)

    def __call__(self, design: Design) -> "WithinDesign":
        return WithinDesign(design.table, self)


class WithinDesign(Design):
    def __init__(self, raw: Table, projection: Projection) -> None:
        within = projection.table_of(raw, gives_remainders=False)
        super().__init__(within.with_remainders(projection.table_of(raw, gives_remainders=True)))
        self.raw = raw
        self.projection = projection
        self.has_own_gradient = projection.roundoff is not None

    def gradient(self, candidate: Candidate) -> Gradient:
        """On hard data it also counts what rounding the within columns to float64 loses."""
        if self.has_own_gradient:
            candidate.needs_remainders = True
            candidate.scaling.roundoff[:] = 0
        return super().gradient(candidate)

    @cached_property
    def level_leverage(self) -> LevelLeverage:  # type: ignore[override]
        (factor,) = self.table.factors
        weights = as_doubles(self.table.weights) if self.table.weights else 1.0
        scaled = weights * self.projection.scaling.scales[0]
        # A dropped row has a weight too, but it is no part of its level's.
        fitted = fitted_rows(self.raw)
        shares = np.divide(
            scaled,
            self.projection.level_weights[factor.codes],
            out=np.zeros(len(factor.codes)),
            where=True if fitted is None else fitted,
        )
        return LevelLeverage(factor.codes, shares)


@compressed_rows.register
def _(design: WithinDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    """Each value has a second entry, for what rounding it to float64 lost."""
    table = design.table.between(start, stop)
    unrounded = scaling.copy()
    unrounded.roundoff[:] = 0
    rounded = copy_rows(table.view, unrounded)
    parts = rounded, read_remainders(table.view, unrounded, rounded)
    block = np.vstack([part.values[: table.columns, : table.rows] for part in parts])
    return compress(block, table.rows, np.tile(np.arange(table.columns), 2))
