"""The rows of one call: weights, features and targets side by side, ready for the kernels."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols._errors import BadValueError
from fastols._inputs.arrays import Source
from fastols._inputs.sources import as_source, column_names, named_source
from fastols._kernels import blocks
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT
from fastols._kernels.chunks import share
from fastols._kernels.jit import Compiled
from fastols._kernels.readers import COLUMN, FIELDS, READER, ROW_BYTES, START, STOP, reader
from fastols._kernels.survey import BAD_BLOCK, HIGHEST, LOWEST, extremes
from fastols._progress import show_progress
from fastols._threads import get_num_threads

Fold = Callable[[np.ndarray, np.ndarray, int, int], None]

_DOUBLE = np.dtype(np.float64)
_ONE_THREAD = 2**18  # values; about what one thread reads while a helper wakes
_WAVE_VALUES = 2**20  # of partial results held at once, unless there are more threads than that


def _fold_minimum(whole: np.ndarray, partials: np.ndarray, first: int, stop: int) -> None:
    np.minimum(whole, partials[first:stop].min(axis=0), out=whole)


def _block_rows(columns: int, X: Source | None) -> int:
    """The block length that was measured to suit cross-products best."""
    if columns <= 8:
        return 256
    if X is None or not X.pieces or X.pieces[0][ROW_BYTES] <= 0:
        return 192  # whole columns are read in longer runs
    return 96 if 24 < columns <= 56 else 128  # transposing is quicker into the L1 cache


def check_missing(missing: str) -> bool:
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    return missing == "drop"


def check_indexes(first: Any, second: Any, label: str) -> None:
    if first is not None and not first.equals(second):
        raise ValueError(
            f"the pandas index of {label} differs from the other arguments'. Align them first, "
            "or pass .to_numpy() to match rows by position"
        )


@dataclass(slots=True)
class Setting:
    """What a fit remembers of its call."""

    feature_names: tuple[str, ...] | None
    target_names: tuple[str, ...] | None
    one_target: bool
    intercept: bool
    ridge: float
    drops: bool
    weighted: bool
    backend: str | None

    def terms(self, features: int) -> tuple[str, ...]:
        names = self.feature_names or tuple(f"x{j}" for j in range(features))
        return ("intercept", *names) if self.intercept else names

    def targets(self, count: int) -> tuple[str, ...]:
        return self.target_names or tuple("y" if self.one_target else f"y{t}" for t in range(count))


class Table:
    """Column 0 is the weights, columns 1 to `terms - 1` are X, and the rest are y.

    `labels` name the arguments in errors.
    """

    start = 0  # of these rows among those of the sources
    summary: Any = None  # the latest one made of these rows
    roundoff: np.ndarray | None = None  # of the columns that these are float64 copies of

    def __init__(
        self,
        X: Source | None,
        y: Source | None,
        weights: Source | None = None,
        drops: bool = False,
        labels: tuple[str, str, str] = ("X", "y", "weights"),
    ) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.drops, self.labels = drops, labels
        self.terms = terms = 1 + (X.width if X else 0)
        self.columns = columns = terms + (y.width if y else 0)
        lead = X or y
        assert lead is not None
        self.rows = rows = lead.rows
        self.block_rows = _block_rows(columns, X)
        fields = [rows, terms, columns, weights is not None, drops, self.block_rows, 0, 0, 0, 0, 0]
        index = None
        for source, offset, label in zip((X, y, weights), (1, terms, 0), labels, strict=True):
            if source is None:
                continue
            if source.rows != rows:
                raise ValueError(
                    f"{labels[X is None]} has {rows} rows, but {label} has {source.rows}"
                )
            if source.index is not None:
                check_indexes(index, source.index, label)
                index = source.index
            for piece in source.pieces:
                fields += piece
                fields[COLUMN - len(piece)] += offset
        if weights and weights.width != 1:
            raise ValueError(f"{labels[2]} must be one column, not {weights.width}")
        self.index = index
        self.array = np.array(fields, np.int64).reshape(-1, FIELDS)

    @property
    def is_plain_pair(self) -> bool:
        """Whether this is just two contiguous float64 vectors, which kernels can use in place."""
        if self.columns != 3 or self.terms != 2 or len(self.array) != 3 or self.drops or self.start:
            return False
        return (
            self.array.item(1, READER) == self.array.item(2, READER) == reader("columns", _DOUBLE)
        )

    def setting(self, intercept: bool = True, ridge: float = 0.0) -> Setting:
        X, y = self.X, self.y
        assert y is not None
        names, backend = (X.names, X.backend or y.backend) if X else (None, y.backend)
        model = bool(intercept), float(ridge), self.drops, self.weights is not None
        return Setting(names, y.names, y.vector, *model, backend)

    def between(self, start: int, stop: int) -> "Table":
        """Some of the rows, in place."""
        part = copy.copy(self)
        part.array, part.start, part.rows = self.array.copy(), self.start + start, stop - start
        part.array[0, blocks.ROWS] = part.rows
        part.array[1:, START : STOP + 1] -= start
        return part

    def read_eagerly(self, rows: int = 0) -> None:
        """Suit a pass that does little but read: prefetch, and keep blocks in the L1 cache."""
        by_row = bool(self.X and self.X.pieces and self.X.pieces[0][ROW_BYTES] > 0)
        self.block_rows = rows or (
            min(max(1024 // self.columns // 32, 1), 8) * 32 if by_row else 256
        )
        self.array[0, blocks.BLOCK_ROWS], self.array[0, blocks.EAGER] = self.block_rows, 1

    def read_for_reflectors(self) -> None:
        """Suit Householder steps, whose scalar work on a tile takes longer blocks to pay for."""
        self.array[0, blocks.BLOCK_ROWS] = self.block_rows = 256 if self.columns > 8 else 512

    @property
    def has_plain_rows(self) -> bool:
        """Whether X is float64 with each row in one stretch, which kernels can use in place."""
        pieces = self.X.pieces if self.X and not self.start else []
        return len(pieces) == 1 and pieces[0][READER] == reader("rows", _DOUBLE)

    def require_rows(self) -> None:
        if not self.rows:
            raise ValueError(f"{self.labels[self.X is None]} is empty: there are no rows")
        if self.y and not self.y.width:
            raise ValueError(f"{self.labels[1]} is empty: there are no columns")

    def sampled_units(self, scales: np.ndarray | None = None) -> np.ndarray:
        """Units with shifts from a few rows."""
        units: np.ndarray = blocks.plain_units(self.array)
        if scales is not None:
            units[SCALE, : self.columns] = scales
        if self.roundoff is not None:
            units[ROUNDOFF, : self.columns] = self.roundoff
        blocks.sample_shifts(self.array, units)
        if self.X and self.X.sparse:  # a shift fills a column, so it must prove to need one
            units[SHIFT, : self.terms] = 0
        return units

    def copy(
        self, units: np.ndarray | None = None, start: int = 0, count: int | None = None
    ) -> np.ndarray:
        """Rows as a (columns, rows) float64 array, with NaN for missing cells."""
        units = blocks.plain_units(self.array) if units is None else units
        count = self.rows - start if count is None else min(count, self.rows - start)
        return np.asarray(blocks.copy_rows(self.array, units, start, count))

    def _chunk_rows(self, least: int) -> int:
        """Rows to a chunk. It never depends on the threads, and so no result does."""
        step, columns = self.block_rows, self.columns
        wanted = min(64, self.rows // max(least, 2**15 // columns))
        if wanted < 4 and self.rows * columns >= _ONE_THREAD and self.rows > least // 64:
            wanted = 4 if self.rows > least // 4 else 2
        count = 1 << max(wanted, 1).bit_length() - 1
        # The cap keeps running sums short, and returns to Python often enough for Ctrl-C.
        most = max(least // 4, min(2**16, 2**33 // columns**2))
        return -(-min(-(-self.rows // count), most) // step) * step

    def run(
        self,
        shared: Compiled,
        units: np.ndarray,
        shape: tuple[int, int],
        fold: Fold,
        *extra: Any,
        least: int = 0,
    ) -> np.ndarray:
        """Run a shared kernel over all rows, and fold its chunks' results of `shape` in order.

        Chunks of `least` rows make the cost of folding negligible.
        """
        rows, size = self.rows, shape[0] * shape[1]
        chunk_rows = rows if rows * self.columns <= 2**15 else self._chunk_rows(least)
        chunks = -(-rows // chunk_rows)
        threads = get_num_threads() if chunks > 1 and rows * self.columns >= _ONE_THREAD else 1
        wave = min(chunks, max(min(256, _WAVE_VALUES // size // threads * threads), threads))
        partials = np.empty((wave, *shape))
        arguments = self.array, units, chunk_rows, partials, *extra
        share(shared, 0, wave, threads, arguments, self)
        whole: np.ndarray = partials[0] if chunks == 1 else partials[0].copy()
        if wave > 1:
            fold(whole, partials, 1, wave)
        for first in range(wave, chunks, wave):
            count = min(wave, chunks - first)
            show_progress(first * chunk_rows, rows)
            share(shared, first, first + count, threads, arguments, self)
            fold(whole, partials, 0, count)
        return whole

    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        """Raise for the first bad value. Else return each column's range over weighted rows."""
        units = blocks.plain_units(self.array)
        found = self.run(extremes, units, (3, self.columns), _fold_minimum)
        if (start := found[BAD_BLOCK].min()) < np.inf:
            raise self._bad_value(int(start))
        return found[LOWEST], -found[HIGHEST]

    def safe_scales(self) -> np.ndarray:
        """Raise for a bad value. Else return powers of 4 that keep squares in range."""
        lowest, highest = self.survey()
        return self.scales_for(np.maximum(-lowest, highest))

    @staticmethod
    def scales_for(sizes: np.ndarray) -> np.ndarray:
        exponents = np.frexp(sizes.clip(0))[1] // 2 * 2
        return np.ldexp(1.0, np.where(abs(exponents) > 100, -exponents, 0).clip(-1022, 1022))

    def name_column(self, j: int) -> tuple[str, str | None]:
        """The argument that column j belongs to, and the column's name in it if it needs one."""
        which = 2 if j == 0 else int(j >= self.terms)
        source, place = (self.X, self.y, self.weights)[which], j - (1, self.terms, 0)[which]
        assert source is not None
        if source.names:
            return self.labels[which], repr(source.names[place])
        return self.labels[which], None if source.vector and which else str(place)

    def _bad_value(self, start: int) -> BadValueError:
        values = self.copy(None, start, self.block_rows).T
        bad = np.isinf(values) if self.drops else ~np.isfinite(values)
        bad[:, 0] |= values[:, 0] < 0
        i, j = np.argwhere(bad)[0]
        (label, name), value = self.name_column(j), values[i, j]
        row, column = start + int(i), f", column {name}" if name else ""
        if np.isnan(value):
            return missing_value(label, row, column)
        what = "infinity" if np.isinf(value) else f"a negative weight ({value:g})"
        return BadValueError(f"{label} has {what}", row, column)


def missing_value(label: str, row: int, column: str = "") -> BadValueError:
    droppable = label in ("X", "y", "weights", "by", "clusters")
    hint = '. To skip such rows, fit with missing="drop"' * droppable
    return BadValueError(f"{label} has a missing value (NaN or null)", row, column + hint)


def read_table(
    X: Any,
    y: Any,
    data: Any = None,
    weights: Any = None,
    missing: str = "raise",
) -> Table:
    """Check the arguments that every fit takes, and put them side by side."""
    drops = check_missing(missing)
    if data is None:
        features = None if X is None else as_source(X, "X")
        targets = as_source(y, "y")
        weighting = None if weights is None else as_source(weights, "weights")
    elif column_names(data) is None:
        raise TypeError(f"data must be a frame or a dict of columns, not {type(data).__name__}")
    else:
        features = None if X is None else named_source(data, X, "X")
        targets = named_source(data, y, "y")
        weighting = None if weights is None else named_source(data, weights, "weights")
    features = features if features and features.width else None
    return Table(features, targets, weighting, drops)
