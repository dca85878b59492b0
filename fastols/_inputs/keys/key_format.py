"""A column of keys as JSON. They come back with their types, so they sort and match as before."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from fastols._errors import require_extra
from fastols._inputs.frames.names import is_a
from fastols._inputs.keys.distinct import null_flags
from fastols._inputs.keys.keys import factorize
from fastols._json_fields import (
    Fields,
    bad_field,
    read_array,
    read_field,
    read_integers,
)

_DTYPE = re.compile(r"bool|u?int\d+|float\d+|(datetime|timedelta)64(\[\w+\])?")
_PLAIN = {str, int, bool}


@dataclass(frozen=True, order=True)
class OtherKey:
    """A stand-in for a saved key of a type that only code could rebuild. It matches by text."""

    rank: int  # among the column's keys
    text: str

    def __repr__(self) -> str:
        return self.text


def _zone_name(value: datetime) -> str | None:
    """The name of a time's zone, from zoneinfo or pytz; None if it has none."""
    return getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)


def _in_zone(value: Any, zone: str | None) -> Any:
    return value if zone is None else value.astimezone(ZoneInfo(zone))


def _time_document(key: Any) -> list[Any] | None:
    if isinstance(key, np.datetime64 | np.timedelta64):
        return ["numpy", key.dtype.name, int(key.astype(np.int64))]
    if is_a(key, "pandas", "Timestamp"):
        return ["pandas.Timestamp", key.isoformat(), key.unit, _zone_name(key)]
    if is_a(key, "pandas", "Timedelta"):
        return ["pandas.Timedelta", int(key.asm8.astype(np.int64)), key.unit]
    if is_a(key, "pandas", "Period"):
        return ["pandas.Period", key.ordinal, key.freqstr]
    if isinstance(key, datetime):
        return ["datetime", key.isoformat(), _zone_name(key)]
    if isinstance(key, date | time):
        return ["date" if isinstance(key, date) else "time", key.isoformat()]
    if isinstance(key, timedelta):
        return ["timedelta", key.days, key.seconds, key.microseconds]
    return None


def _key_document(key: Any) -> Any:
    """A key as JSON: itself, or a list that starts with its type; None for an unknown type."""
    if isinstance(key, str | int):
        return key
    if isinstance(key, float | np.floating):
        return float(key) if math.isfinite(key) else ["float", str(key)]
    if isinstance(key, Decimal | UUID):
        return ["decimal" if isinstance(key, Decimal) else "uuid", str(key)]
    if isinstance(key, bytes):
        return ["bytes", key.hex()]
    if type(key) is tuple and set(map(type, key)) <= _PLAIN:
        return ["tuple", *key]
    if is_a(key, "pandas", "Interval"):
        return ["pandas.Interval", _key_document(key.left), _key_document(key.right), key.closed]
    if isinstance(key, np.bool_ | np.integer) and not isinstance(key, np.timedelta64):
        return key.item()
    return _time_document(key)


def _object_documents(keys: np.ndarray) -> list[Any]:
    documents = list(map(_key_document, keys))
    if None not in documents:
        return documents
    ranks = factorize(keys, "keys").codes.tolist()
    return [
        ["other", rank, str(key)] if document is None else document
        for key, rank, document in zip(keys, ranks, documents, strict=True)
    ]


def keys_document(keys: np.ndarray) -> Fields:
    if not _DTYPE.fullmatch(keys.dtype.name):
        return {"dtype": "object", "keys": _object_documents(keys.astype(object))}
    counted = keys.astype(np.int64) if keys.dtype.kind in "mM" else keys
    return {"dtype": keys.dtype.name, "keys": counted}


def _read_dtype(name: str) -> np.dtype:
    if not _DTYPE.fullmatch(name):
        raise bad_field("dtype", name)
    return np.dtype(name)


def _pandas() -> Any:
    return require_extra("pandas")


_READERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "tuple": lambda *parts: tuple(map(_read_key, parts)),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": lambda text, zone: _in_zone(datetime.fromisoformat(text), zone),
    "timedelta": timedelta,
    "numpy": lambda dtype, count: np.int64(count).astype(_read_dtype(dtype)),
    "pandas.Timestamp": lambda text, unit, zone: _in_zone(
        _pandas().Timestamp(text).as_unit(unit), zone
    ),
    "pandas.Timedelta": lambda count, unit: _pandas().Timedelta(np.timedelta64(count, unit)),
    "pandas.Period": lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    "pandas.Interval": lambda left, right, closed: _pandas().Interval(
        _read_key(left), _read_key(right), closed
    ),
    "other": lambda rank, text: OtherKey(int(rank), str(text)),
}


def _read_key(document: Any) -> Any:
    if isinstance(document, str | int | float):
        return document
    try:
        kind, *arguments = document
        key = _READERS[kind](*arguments)
        hash(key)
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError):
        raise bad_field("a key", document) from None
    return key


def _read_typed(fields: Fields, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return read_array(fields, "keys", -1).astype(dtype)
    stored = np.dtype(np.int64) if dtype.kind in "mM" else dtype
    return read_integers(fields, "keys", stored).astype(dtype)


def read_saved_keys(fields: Fields) -> np.ndarray:
    if (dtype := read_field(fields, "dtype", str)) == "object":
        keys = np.fromiter(map(_read_key, read_field(fields, "keys", list)), object)
    else:
        keys = _read_typed(fields, _read_dtype(dtype))
    if not len(keys) or null_flags(keys).any():
        raise bad_field("keys", fields["keys"])
    return keys
