"""Arrays as JSON, and the checked reading of a saved fit's fields."""

import reprlib
import sys
from typing import Any

import numpy as np

# A JSON object. In a pickle, its lists of numbers are NumPy arrays.
Fields = dict[str, Any]


def as_lists(values: np.ndarray) -> Any:
    """An array as nested lists, with "nan", "inf" and "-inf" for the numbers that JSON lacks."""
    boxed = values.astype(object)
    special = ~np.isfinite(values)
    boxed[special] = values[special].astype(str).tolist()
    return boxed.tolist()


def read_array(fields: Fields, name: str, *shape: int) -> np.ndarray:
    """Read a float64 array and check its shape (-1 is any length), as kernels check no bounds."""
    value = fields[name]
    try:
        cells = value if isinstance(value, np.ndarray) else np.array(value, dtype=object)
        array = cells.astype(np.float64)
    except (OverflowError, RuntimeError, TypeError, ValueError):
        raise ValueError(f"{name} is not an array of float64 numbers") from None
    if not array.size and 0 in shape:
        return np.empty(shape)
    if array.ndim != len(shape) or any(
        want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}")
    return array


def read_optional_array(fields: Fields, name: str, *shape: int) -> np.ndarray | None:
    return None if fields[name] is None else read_array(fields, name, *shape)


def read_integers(fields: Fields, name: str, dtype: np.dtype) -> np.ndarray:
    """Read a vector of integers or Booleans. Raises unless `dtype` holds each one exactly."""
    is_array = isinstance(fields[name], np.ndarray)
    listed = fields[name].tolist() if is_array else read_field(fields, name, list)
    if not set(map(type, listed)) <= {bool if dtype.kind == "b" else int}:
        raise bad_field(name, listed)
    try:
        return np.array(listed, dtype)
    except OverflowError:
        raise bad_field(name, listed) from None


def bad_field(name: str, value: Any) -> ValueError:
    return ValueError(f"{name} is {reprlib.repr(value)}")


def checked_count(name: str, value: Any, least: int = 0, most: int = sys.maxsize) -> int:
    if type(value) is not int or not least <= value <= most:
        raise bad_field(name, value)
    return value


def read_field(fields: Fields, name: str, kind: type) -> Any:
    """Read a value of type `kind`. An int must not be negative, and a float must be finite."""
    value = fields[name]
    if kind is int:
        return checked_count(name, value)
    if kind is float:
        is_valid = type(value) in (int, float) and abs(value) <= sys.float_info.max
    else:
        is_valid = type(value) is kind
    if not is_valid:
        raise bad_field(name, value)
    return value


def read_optional_field(fields: Fields, name: str, kind: type) -> Any:
    return None if fields[name] is None else read_field(fields, name, kind)


def read_objects(fields: Fields, name: str) -> list[Fields]:
    listed: list[Fields] = read_field(fields, name, list)
    if not all(type(each) is dict for each in listed):
        raise bad_field(name, listed)
    return listed


def read_plain(fields: Fields, kinds: dict[str, type]) -> Fields:
    return {name: read_field(fields, name, kind) for name, kind in kinds.items()}


def read_choice(fields: Fields, name: str, choices: tuple[str, ...]) -> str:
    if fields[name] not in choices:
        raise bad_field(name, fields[name])
    return str(fields[name])


def read_terms(fields: Fields, name: str, terms: int) -> list[int]:
    listed: list[int] = read_field(fields, name, list)
    if not all(type(j) is int and 0 <= j < terms for j in listed):
        raise ValueError(f"{name} names a term that the fit does not have")
    return listed


def read_names(fields: Fields, name: str, count: int | None) -> tuple[str, ...] | None:
    names = fields[name]
    if names is None:
        return None
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise bad_field(name, names)
    if count not in (None, len(names)):
        raise ValueError(f"{name} does not have {count} entries")
    return tuple(names)
