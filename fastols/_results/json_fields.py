"""Arrays as JSON, and the checked reading of a saved fit's fields."""

import reprlib
import sys
from typing import Any

import numpy as np


def encode(array: Any) -> Any:
    """Nested lists. JSON has no NaN or infinity, so those become "nan", "inf" and "-inf"."""
    if array is None:
        return None
    values = np.asarray(array)
    boxed = values.astype(object)
    special = ~np.isfinite(values)
    boxed[special] = values[special].astype(str).tolist()
    return boxed.tolist()


def read_array(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray:
    """An array of this shape, where -1 is any length. Kernels check no bounds, so this must."""
    try:
        array = np.array(fields[name], dtype=object).astype(np.float64)
    except (OverflowError, RuntimeError, TypeError, ValueError):
        raise ValueError(f"{name} is not an array of float64 numbers") from None
    if not array.size and 0 in shape:
        return np.empty(shape)
    if array.ndim != len(shape) or any(
        want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has the shape {array.shape}")
    return array


def read_optional_array(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray | None:
    return None if fields[name] is None else read_array(fields, name, *shape)


def bad_field(name: str, value: Any) -> ValueError:
    return ValueError(f"{name} is {reprlib.repr(value)}")


def checked_count(name: str, value: Any, least: int = 0, most: int = sys.maxsize) -> int:
    if type(value) is not int or not least <= value <= most:
        raise bad_field(name, value)
    return value


def read_plain(fields: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
    for name, kind in kinds.items():
        value = fields[name]
        if kind is int:
            checked_count(name, value)
        elif kind is float:
            if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
                raise bad_field(name, value)
        elif type(value) is not kind:
            raise bad_field(name, value)
    return {name: fields[name] for name in kinds}


def read_terms(fields: dict[str, Any], name: str, terms: int) -> list[int]:
    listed = fields[name] if isinstance(fields[name], list) else [fields[name]]
    if not all(type(j) is int and 0 <= j < terms for j in listed):
        raise ValueError(f"{name} names a term that the fit does not have")
    return listed


def read_names(fields: dict[str, Any], name: str, count: int) -> tuple[str, ...] | None:
    names = fields[name]
    if names is None:
        return None
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise bad_field(name, names)
    if len(names) != count:
        raise ValueError(f"{name} does not have {count} entries")
    return tuple(names)
