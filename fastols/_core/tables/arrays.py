"""One argument's numbers, described as pieces that the kernels read where they lie."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.finite import are_finite
from fastols._core.reading.readers import Format, format_of, reader
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.rows import NO_PRECISION, Piece
from fastols._jit.memory import address_of_array
from fastols._threads import map_on_threads

PRECISION = {2: 11, 4: 24, 8: 53}
FLOAT_SIZES = {np.dtype(f"f{size}"): size for size in (4, 8)}  # float32 and float64
_CHECKED_AT_ONCE = 2**20  # values, by one thread
_BOOL = np.dtype(bool)
_ENCODED_WHERE = (
    "Only ols, iv, rolling and grouped make dummies, of a frame's columns in X. Elsewhere, encode "
    "it first (get_dummies, to_dummies)."
)
_REMEDIES = {
    "text": _ENCODED_WHERE,
    "categories": _ENCODED_WHERE,
    "times": "Convert them, for example to days since a start, or use C() in a formula.",
    "complex numbers": "Split them into real and imaginary columns first.",
}
_KINDS = {"U": "text", "S": "text", "T": "text", "M": "times", "m": "times", "c": "complex numbers"}


@dataclass(slots=True)
class Source:
    """An argument as a matrix. `vector` says that it came with one dimension."""

    rows: int
    width: int
    vector: bool
    pieces: list[Piece]  # their columns are counted within the argument
    owner: Any  # keeps the pieces' memory alive
    names: tuple[str, ...] | None = None
    index: Any = None
    backend: str | None = None
    sparse: Any = None  # a `Csr`
    parts: list[Any] | None = None  # its `Source`s and `Dummies` in order; None without dummies
    missing: np.ndarray | None = None  # flags rows that are missing, whatever their cells hold
    unseen: np.ndarray | None = None  # flags rows that are sound, but have no prediction
    encoding: Any = None  # the `Encoding` that made it
    counts: np.ndarray | None = None  # of weights: the equal rows that each is the sum for

    @property
    def format(self) -> Format | None:
        """Its layout and dtype, if it is in one piece."""
        return format_of(self.pieces[0].reader) if len(self.pieces) == 1 else None


class NotEncodedError(TypeError):
    """Raised for text or categories, which a caller may still encode as dummies."""


def not_numeric(label: str, content: str) -> TypeError:
    remedy = _REMEDIES.get(content, "Convert it to numbers first.")
    kind = NotEncodedError if content in ("text", "categories") else TypeError
    return kind(f"{label} holds {content}, and least squares needs real numbers. {remedy}")


def is_real(dtype: np.dtype) -> bool:
    """Whether a dtype holds floats, integers or Booleans."""
    return dtype.kind in "fiub"


def is_readable(dtype: np.dtype) -> bool:
    """Whether kernels can read values of this dtype in place."""
    return is_real(dtype) and dtype.itemsize <= 8


class _Reading(NamedTuple):
    """The fields of a `Piece` that its dtype and layout decide."""

    reader: int
    precision: int
    row_bytes: int


@lru_cache(maxsize=256)
def _reading(dtype: np.dtype, row_step: int, column_step: int, width: int) -> _Reading:
    size = dtype.itemsize
    if row_step == size:
        layout = "columns"
        row_bytes = -size
    elif column_step == size and width > 1:
        layout = "rows"
        row_bytes = row_step if 0 < row_step <= 2 * width * size else 0
    else:
        layout = "strided"
        row_bytes = 0
    return _Reading(reader(layout, dtype), PRECISION[size] if dtype.kind == "f" else 0, row_bytes)


def strided_piece(
    dtype: np.dtype, address: int, steps: tuple[int, int], rows: int, width: int
) -> Piece:
    row_step, column_step = steps
    read, precision, row_bytes = _reading(dtype, row_step, column_step, width)
    return Piece(0, width, 0, rows, 1, read, address, row_step, column_step, precision, row_bytes)


def contiguous_piece(
    dtype: np.dtype, address: int, rows: int, column: int = 0, width: int = 1, listed: int = 0
) -> Piece:
    """A piece for contiguous columns: one at `address`, or several whose addresses are `listed`."""
    size = dtype.itemsize
    read, precision, row_bytes = _reading(dtype, size, 0, 1)
    return Piece(column, width, 0, rows, 1, read, address, size, listed, precision, row_bytes)


def flag_piece(
    layout: str, address: int, steps: tuple[int, int], rows: int, width: int = 1
) -> Piece:
    """A piece for a bitmap or a byte mask."""
    return Piece(0, width, 0, rows, 1, reader(layout, _BOOL), address, *steps, NO_PRECISION, 0)


def precision_note(column: int, roundoff: float, rows: int, width: int = 1) -> Piece:
    """A piece that is never read, and says what roundoff columns had before they were copied."""
    precision = -int(np.log2(roundoff)) if roundoff else 0
    return Piece(column, width, 0, rows, 1, 0, 0, 0, 0, precision, 0)


def _steps(array: np.ndarray) -> tuple[int, int]:
    return array.strides[0], array.strides[1] if array.ndim == 2 else 0


def _with_nan_for_na(boxed: np.ndarray) -> np.ndarray:
    """Replace `pandas.NA` with NaN: unlike None, it does not convert to a float by itself."""
    pandas = sys.modules.get("pandas")
    return np.where(pandas.isna(boxed), np.nan, boxed) if pandas else boxed


def _real(array: np.ndarray, label: str) -> np.ndarray:
    """Convert the few real dtypes that no reader knows, and refuse the rest."""
    if array.dtype.kind == "O":
        if any(isinstance(value, str | bytes) for value in array.flat):
            raise not_numeric(label, "text")
        try:
            return _with_nan_for_na(array).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise not_numeric(label, f"objects that are not real numbers ({error})") from None
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    raise not_numeric(label, _KINDS.get(array.dtype.kind, f"values of type {array.dtype}"))


def _large_integers(boxed: np.ndarray, rounded: np.ndarray) -> np.ndarray | None:
    """An object array as int64 or uint64, with 0 for missing cells, if float64 could round it.

    None if its values are all small, are not all integers, or fit neither type.
    """
    if not (np.abs(rounded) >= LARGEST_EXACT).any():
        return None
    filled = np.where(np.isnan(rounded), 0, boxed)
    if not all(isinstance(value, int | np.integer) for value in filled.flat):
        return None
    fitting = [
        k
        for k in ("i8", "u8")
        if np.iinfo(k).min <= filled.min() and filled.max() <= np.iinfo(k).max
    ]
    return filled.astype(fitting[0]) if fitting else None


def from_array(array: np.ndarray, label: str, mask: np.ndarray | None = None) -> Source:
    """Describe a NumPy array, whose cells are missing where `mask` is true."""
    if not 1 <= array.ndim <= 2:
        raise ValueError(f"{label} must have 1 or 2 dimensions, but its shape is {array.shape}")
    if not is_readable(array.dtype):
        boxed = array
        array = _real(array, label)
        if boxed.dtype.kind == "O" and (exact := _large_integers(boxed, array)) is not None:
            array, mask = exact, np.isnan(array) | (False if mask is None else mask)
    rows = len(array)
    width = array.shape[1] if array.ndim == 2 else 1
    pieces = [strided_piece(array.dtype, address_of_array(array), _steps(array), rows, width)]
    if mask is not None and mask.any():
        pieces.append(flag_piece("mask", mask.ctypes.data, _steps(mask), rows, width))
    return Source(rows, width, array.ndim == 1, pieces, (array, mask))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written: safe to hand out, and one type for Numba however it came."""
    view = array.view()
    view.setflags(write=False)
    return view


def all_finite(floats: np.ndarray) -> bool:
    """Whether a float32 or float64 array has no NaN or infinity."""
    flat = floats.ravel()
    parts = [flat[i : i + _CHECKED_AT_ONCE] for i in range(0, len(flat), _CHECKED_AT_ONCE)]

    def is_finite(part: np.ndarray) -> bool:
        return are_finite(part.itemsize, address_of_array(part), len(part))

    return all(map_on_threads(is_finite, parts, len(flat)))
