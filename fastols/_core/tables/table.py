"""The rows of one call: weights, features and targets side by side, ready for the kernels."""

import array
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.blocks import copy_rows, flag_fitted
from fastols._core.reading.readers import Format
from fastols._core.reading.rows import PIECE_WORDS, Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.tables.arrays import FLOAT_SIZES, Source, flag_piece
from fastols._jit.memory import address_of_array


class Labels(NamedTuple):
    """What errors call the arguments."""

    X: str = "X"
    y: str = "y"
    weights: str = "weights"


_USUAL_LABELS = Labels()


def _pair_size(X: Source | None, y: Source | None) -> int:
    """4 or 8 if X and y both have contiguous columns of native floats of that size; else 0."""
    form = X.format if X and y and X.format == y.format else None
    return FLOAT_SIZES.get(form.dtype, 0) if form and form.layout == "columns" else 0


def _block_rows(terms: int, columns: int, is_by_row: bool) -> int:
    """The block length that was measured to suit cross-products best."""
    if columns <= 8:
        return 256
    if columns > max(2048, 16 * terms):
        return 64  # there is little to multiply, so reading from the cache counts most
    if not is_by_row:
        return 192  # whole columns are read in longer runs
    return 96 if 24 < columns <= 56 else 128  # transposing is quicker into the L1 cache


def check_indexes(first: Any, second: Any, label: str) -> None:
    if first is not None and not first.equals(second):
        raise ValueError(
            f"the pandas index of {label} differs from the other arguments'. Align them first, "
            "or pass .to_numpy() to match rows by position"
        )


class Table:
    """Column 0 is the weights, columns 1 to `terms - 1` are X, and the rest are y.

    It only describes its sources, and never changes. `view` is the table as kernels see it.
    `factors` are the fixed effects (`Factor`s) that a fit of it absorbs.
    """

    labels = _USUAL_LABELS
    factors: Sequence[Any] = ()
    checksum: Any = None  # the `Checksum` of its raw rows, if they will be read again
    remainders: "Table | None" = None  # keeps `view.remainders` alive
    index: Any = None  # the pandas index, if any source has one
    is_dense = True  # whether X has every cell, and so is neither sparse nor dummies

    def __init__(
        self,
        X: Source | None,
        y: Source | None,
        weights: Source | None = None,
        drops: bool = False,
        labels: Labels = _USUAL_LABELS,
        factors: Sequence[Any] = (),
    ) -> None:
        self.X = X
        self.y = y
        self.weights = weights
        self.drops = drops
        self.labels = labels
        self.factors = factors
        self.terms = terms = 1 + (X.width if X else 0)
        self.columns = columns = terms + (y.width if y else 0)
        self.rows = (X or y).rows  # type: ignore[union-attr]
        self.is_dense = X is None or X.sparse is X.parts is None
        self.is_by_row = bool(X and X.pieces and X.pieces[0].row_bytes > 0)
        self.pieces = array.array("q")
        if X:
            self._add(X, 1, labels.X)
        if y:
            self._add(y, terms, labels.y)
        if X and X.missing is not None and columns > 1:
            address = address_of_array(X.missing)
            self.pieces.extend(flag_piece("mask", address, (1, 0), X.rows).at_column(columns - 1))
        if weights:
            self._add(weights, 0, labels.weights if weights.counts is None else "counts")
            if weights.width != 1:
                raise ValueError(f"{labels.weights} must be one column, not {weights.width}")
        address, words = self.pieces.buffer_info()
        is_pair = terms == 2 and columns == 3 and not (weights or drops)
        pair_size = _pair_size(X, y) if is_pair else 0
        block_rows = _block_rows(terms, columns, self.is_by_row)
        layout = block_rows, 0, terms, columns, int(bool(weights)), int(drops)
        self.view = Rows(0, self.rows, *layout, pair_size, address, address + 8 * words, 0)

    def _add(self, source: Source, first_column: int, label: str) -> None:
        if source.rows != self.rows:
            lead = self.labels.X if self.X else self.labels.y
            raise ValueError(f"{lead} has {self.rows} rows, but {label} has {source.rows}")
        if source.index is not None:
            check_indexes(self.index, source.index, label)
            self.index = source.index
        for piece in source.pieces:
            self.pieces.fromlist(list(piece))  # which is twice as quick as `extend`
            self.pieces[-PIECE_WORDS] += first_column  # the piece's first field

    @property
    def counts(self) -> np.ndarray | None:
        """How many equal rows each row stands for, if that was given."""
        return self.weights.counts if self.weights else None

    def between(self, start: int, stop: int) -> "Table":
        """A view of rows `start:stop`, which keep their row numbers."""
        part = copy.copy(self)
        part.rows = stop - start
        part.view = self.view.between(start, stop)
        return part

    def with_remainders(self, remainders: "Table") -> "Table":
        """This table, with another of the same pieces that gives what rounding takes from it."""
        table = copy.copy(self)
        table.remainders = remainders
        table.view = self.view._replace(remainders=remainders.view.pieces)
        return table

    def _with_factors(self, factors: Sequence[Any]) -> "Table":
        table = copy.copy(self)
        table.factors = factors
        return table

    def without_rows(self, flags: np.ndarray | None, factors: Sequence[Any] = ()) -> "Table":
        """This table with the flagged rows dropped as missing, and with `factors` to absorb."""
        if flags is None:
            return self._with_factors(factors) if factors else self
        X = self.X or Source(self.rows, 0, False, [], None)
        X = replace(X, missing=flags if X.missing is None else flags | X.missing)
        return Table(X, self.y, self.weights, True, self.labels, factors)

    def without_features(self) -> "Table":
        """The weights and targets alone."""
        assert self.X is not None
        nothing = Source(self.X.rows, 0, False, [], None, missing=self.X.missing)
        side = Table(nothing, self.y, self.weights, self.drops, self.labels)
        return side.between(self.view.start, self.view.stop)

    @property
    def has_plain_targets(self) -> bool:
        """Whether y is one piece of numbers in memory, so that `with_targets` can cut it."""
        form = self.y.format if self.y else None
        return form is not None and form.layout in ("rows", "columns", "strided")

    def with_targets(self, start: int, stop: int) -> "Table":
        """This table with only the targets in columns `start:stop`."""
        assert self.y is not None
        (piece,) = self.y.pieces
        some = piece.columns_between(start - self.terms, stop - self.terms)
        y = replace(self.y, width=stop - start, pieces=[some], names=None)
        table = Table(self.X, y, self.weights, self.drops, self.labels)
        return table.between(self.view.start, self.view.stop)

    @property
    def eager_view(self) -> Rows:
        """The view for a pass that mostly reads: readers prefetch, and blocks fit the L1 cache."""
        short = min(max(1024 // self.columns // 32, 1), 8) * 32
        return self.view.in_blocks_of(short if self.is_by_row else 256, 1)

    @property
    def has_plain_rows(self) -> bool:
        """Whether X is float64 with contiguous rows, which kernels can use in place."""
        return self.X is not None and self.X.format == Format("rows", np.dtype(float))

    def require_rows(self) -> None:
        if not self.rows:
            label = self.labels.X if self.X else self.labels.y
            raise ValueError(f"{label} is empty: there are no rows")
        if self.columns == self.terms and self.y:
            raise ValueError(f"{self.labels.y} is empty: there are no columns")

    def require_targets(self, count: int) -> None:
        """Raise if the table has a y whose number of columns is not the fit's `count`."""
        if self.y and self.y.width != count:
            raise ValueError(f"y has {self.y.width} columns, but the fit has {count} targets")

    def blank_unknown(self, values: np.ndarray) -> None:
        """Put NaN in `values`, (targets, rows), for the rows whose features are not known."""
        for flags in (self.X.missing, self.X.unseen) if self.X else ():
            if flags is not None:
                values[:, flags] = np.nan

    def values(self, scaling: Scaling | None = None) -> np.ndarray:
        """A (columns, rows) float64 copy, with NaN for missing cells."""
        block = copy_rows(self.view, scaling or plain_scaling(self.view))
        return block.values[: self.columns, : self.rows]


def as_doubles(vector: Source) -> np.ndarray:
    """A float64 copy, with NaN for missing cells."""
    return np.asarray(Table(None, vector).values()[1])


def fitted_rows(table: Table) -> np.ndarray | None:
    """A mask of the kept rows of positive weight; None if the table has no weights or dropping."""
    return flag_fitted_rows(table)[0] if table.drops or table.weights else None


def flag_fitted_rows(table: Table) -> tuple[np.ndarray, int]:
    """A mask of the kept rows of positive weight, and the number of dropped rows."""
    flags = np.empty(table.rows, np.uint8)
    dropped = flag_fitted(table.eager_view, flags)
    return flags.view(bool), dropped
