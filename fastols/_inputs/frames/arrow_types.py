"""Arrow types whose buffers are not plain values: decimals, encodings and extensions."""

import sys
from typing import Any

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.tables.arrays import not_numeric

BOOL8 = b"arrow.bool8"  # a byte for each value, true unless it is 0
_EXACT_POWERS = range(23)  # of ten, in a float64


def extension_name(field: Any) -> bytes | None:
    """The extension type of a pyarrow or nanoarrow field, whether or not it is registered."""
    metadata = field.metadata
    return dict(metadata.items()).get(b"ARROW:extension:name") if metadata else None


def require_plain_type(field: Any, label: str) -> None:
    """Refuse an extension type: the numbers that store it need not be its values."""
    name = extension_name(field)
    if name == b"pandas.period":
        raise not_numeric(label, "times")
    if name not in (None, BOOL8):
        raise not_numeric(label, f"values of type {name.decode()}")


def decimal_values(chunk: Any, code: str) -> np.ndarray:
    """The nearest float64 to each value of a nanoarrow array, which libraries' casts often miss.

    Its format `code` is "d:precision,scale", followed by ",bits" unless those are 128.
    """
    scale, bits, *_ = map(int, [*code.split(",")[1:], "128"])
    size = bits // 8
    cells = np.frombuffer(chunk.view().buffer(1), f"V{size}", chunk.length, chunk.offset * size)
    words = cells.view(f"i{min(size, 8)}").reshape(chunk.length, -1)
    lowest = words[:, 0]

    # Dividing two exact floats rounds correctly, and so does dividing Python's integers.
    values = lowest / float(10**scale)
    exact = (lowest > -LARGEST_EXACT) & (lowest < LARGEST_EXACT) & (scale in _EXACT_POWERS)
    for higher in words.T[1:]:
        exact &= higher == lowest >> 63
    multiplier = 10 ** max(-scale, 0)
    divisor = 10 ** max(scale, 0)
    values[~exact] = [
        int.from_bytes(cell, sys.byteorder, signed=True) * multiplier / divisor
        for cell in cells[~exact].tolist()
    ]
    return np.asarray(values)


def decoded(column: Any) -> Any:
    """A pyarrow column in a type that pyarrow can hash, and where equal values hash alike."""
    import pyarrow as pa
    import pyarrow.compute

    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(decoded, column.chunks or [pa.nulls(0)]))
    if pa.types.is_dictionary(kind):
        return decoded(column.dictionary).take(column.indices)
    if pa.types.is_run_end_encoded(kind):
        rows = column.offset + np.arange(len(column))
        return decoded(column.values).take(np.searchsorted(column.run_ends, rows, side="right"))
    if isinstance(kind, pa.BaseExtensionType):
        is_bool8 = kind.extension_name == BOOL8.decode()
        return column.storage.cast(pa.bool_()) if is_bool8 else decoded(column.storage)
    if pa.types.is_floating(kind):
        floats = column.cast(pa.float32()) if kind == pa.float16() else column
        return pyarrow.compute.add(floats, pa.scalar(0, floats.type))  # -0.0 + 0.0 is 0.0
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    unviewed = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return column.cast(unviewed[str(kind)]) if str(kind) in unviewed else column
