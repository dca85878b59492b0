"""The levels of a categorical variable, in a form that is the same from every library."""

import math
import re
from collections import Counter
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

# A text or a number as it is, or else a pair of "time", "duration" or "other" and a text or number.
Key = str | int | float | tuple[str, str | int]

_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_FORMATTED = re.compile(r"\s*[-+(]?[$€£¥]? ?-?\d+([,.' \xa0]\d+)* ?[%$€£¥)]?\s*")
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
_DATE = re.compile(rf"\s*({_DAY})([ T]\d\d?:\d\d.*)?\s*")
_BLANKS = {"", "-", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"}


def _time_key(value: Any) -> Key:
    if hasattr(value, "asm8"):  # pandas, which has nanoseconds
        value = value.asm8
    elif isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return "time", str(np.datetime_as_string(np.datetime64(value), unit="auto"))


def _number_key(value: float | Decimal) -> Key:
    """A decimal matches the float that prints as it, but keeps any digits beyond a float's."""
    if value == int(value):
        return int(value)
    if isinstance(value, float) or value == Decimal(repr(float(value))):
        return float(value)
    return "other", f"{value:f}".rstrip("0")


def key_of(value: Any) -> Key:
    """Equal values have equal keys, whatever their types."""
    if type(value) is str or isinstance(value, int):
        return value
    if isinstance(value, date | np.datetime64):
        return _time_key(value)
    if isinstance(value, timedelta | np.timedelta64):
        return "duration", int(np.timedelta64(getattr(value, "asm8", value), "ns").astype(int))
    if isinstance(value, np.generic):
        return key_of(float(value) if isinstance(value, np.floating) else value.item())
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return _number_key(value)
    return str.__str__(value) if isinstance(value, str) else ("other", str(value))


def label_of(value: Any, has_zone: bool | None = None) -> str:
    """A level as a term's name shows it."""
    if type(value) is np.datetime64 and value.dtype != "M8[D]":
        rounded = value.astype("M8[us]")
        return str(rounded.item() if rounded == value else value) + ("+00:00" if has_zone else "")
    if type(value) is np.timedelta64:
        return str(value.astype("m8[us]").item() if value.astype("m8[us]") == value else value)
    return str(value)


def _kind_first(key: Key) -> tuple[str, Any]:
    return key if isinstance(key, tuple) else ("text" if isinstance(key, str) else "", key)


def in_order(keys: Collection[Any]) -> list[Key]:
    try:
        return sorted(keys)
    except TypeError:  # they are of several kinds
        return sorted(keys, key=_kind_first)


def reads_as_number(key: Key) -> bool:
    return bool(_NUMBER.fullmatch(key)) if isinstance(key, str) else not isinstance(key, tuple)


def looks_like_number(key: Key) -> bool:
    """Also with separators, a currency or a percent sign."""
    return reads_as_number(key) or (isinstance(key, str) and bool(_FORMATTED.fullmatch(key)))


def _looks_like_date(key: Key) -> bool:
    """A day in digits, with any time of day."""
    return isinstance(key, str) and bool(_DATE.fullmatch(key))


def looks_unparsed(key: Key) -> bool:
    """Whether it looks like a number or a date that was read as text."""
    return looks_like_number(key) or _looks_like_date(key)


class Levels(NamedTuple):
    """Those that have a fitted row, in order. Fields from `declared` on serve only in fitting."""

    labels: dict[Key, str]
    has_zone: bool | None = None  # if they are times that say
    declared: tuple[Key, ...] | None = None  # all those of a categorical dtype, in its order
    can_grow: bool = False  # whether other batches may declare others, as Arrow dictionaries do
    text_rows: dict[Key, int] | None = None  # how many rows have each, if that can matter

    def merged(self, other: "Levels", has_zone: bool | None) -> "Levels":
        """Those of two batches together, in the order that joining the batches would give."""
        labels = other.labels | self.labels
        declared = text_rows = None
        if self.declared is not None and other.declared is not None:
            declared = tuple(dict.fromkeys(self.declared + other.declared))
            if not self.can_grow and set(self.declared) != set(other.declared):
                declared = None
        if self.text_rows is not None and other.text_rows is not None:
            text_rows = Counter(self.text_rows) + Counter(other.text_rows)
        order = in_order(labels) if declared is None else declared
        labels = {key: labels[key] for key in order if key in labels}
        return Levels(labels, has_zone, declared, self.can_grow, text_rows)

    def base(self, wanted: Any, variable: str) -> Key | None:
        """The level that the others are compared with: the `wanted` one, or else the first."""
        if wanted is None or not self.labels:
            return next(iter(self.labels), None)
        for key, label in self.labels.items():
            if key == wanted or (isinstance(key, tuple) and wanted in (label, key[1])):
                return key
        listed = ", ".join(map(repr, list(self.labels.values())[:20]))
        raise ValueError(
            f"{variable}: no fitted row has the base {wanted!r}. The levels are {listed}"
        )

    def refuse_unparsed(self, variable: str) -> None:
        """Raise for numbers or dates that were read as text, and would get a dummy each."""
        rows = self.text_rows or {}
        filled = [key for key in rows if str(key).strip().lower() not in _BLANKS]
        half = sum(rows[key] for key in filled) / 2
        if sum(rows[key] for key in filled if _looks_like_date(key)) > half:
            raise TypeError(
                f"column {variable!r} holds text that reads as dates. Convert it, for example to "
                "days since a start. For a dummy for each, make it categorical, or use C() in a "
                "formula"
            )
        if sum(rows[key] for key in filled if looks_like_number(key)) > half:
            others = [key for key in rows if not reads_as_number(key)]
            example = f", but for {others[0]!r}" if others else ""
            raise TypeError(
                f"column {variable!r} holds text that reads as numbers{example}. Convert it to "
                "numbers. For a dummy for each value, make it categorical, or use C() in a formula"
            )
