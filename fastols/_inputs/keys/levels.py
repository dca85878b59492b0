"""The levels of a categorical variable, in a form that is the same from every library."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.keys.key_types import KeyType

# A text or a number as it is, or else a pair of "time", "duration" or "other" and a text or number.
Key = str | int | float | tuple[str, str | int]

# Of all the weight. Rounding moves a level's estimate by about eps / sqrt(its share) residuals, and
# every estimate by eps / the base's share.
_LEAST_SHARE = 1e-20
_LEAST_BASE_SHARE = 1e-11

_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
# Digits in groups, with a sign, a percent sign or the parentheses of accounts. A dash between
# digits would make a range or a month.
_FORMATTED = re.compile(r"[-−–+(\s]*[.,]?\d+([.,'’ ]\d+)*\.?([eEdD]\W?\d+)?[-%)\s]*")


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
    """A value's `Key`. Equal values have equal keys, whatever their types."""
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
    """Whether a key reads as a number in any locale, even with a currency or percent sign."""
    if not isinstance(key, str):
        return reads_as_number(key)
    plain = unicodedata.normalize("NFKC", key)  # in which all spaces are alike
    without_currency = "".join(sign for sign in plain if unicodedata.category(sign) != "Sc")
    return bool(_FORMATTED.fullmatch(without_currency))


class Levels(NamedTuple):
    """The levels that fitted rows have, in order. Fields from `declared` on serve only to fit."""

    labels: dict[Key, str]
    key_type: KeyType = KeyType()
    weights: dict[Key, float] | None = None  # of each level's fitted rows; None in older files
    declared: tuple[Key, ...] | None = None  # all the levels of a categorical dtype, in its order
    can_grow: bool = False  # whether other batches may declare others, as Arrow dictionaries do
    text_rows: Counter[Key] | None = None  # each level's rows, for `refuse_unparsed`

    def merged(self, other: "Levels", label: str) -> "Levels":
        """The levels of two batches together, in the order that joining the batches would give."""
        labels = other.labels | self.labels
        declared = text_rows = None
        if self.declared is not None and other.declared is not None:
            declared = tuple(dict.fromkeys(self.declared + other.declared))
            if not self.can_grow and set(self.declared) != set(other.declared):
                declared = None
        if self.text_rows is not None and other.text_rows is not None:
            text_rows = self.text_rows + other.text_rows
        order = in_order(labels) if declared is None else declared
        labels = {key: labels[key] for key in order if key in labels}
        key_type = self.key_type.joined(other.key_type, label)
        mine, theirs = self.weights or {}, other.weights or {}
        weights = {key: mine.get(key, 0.0) + theirs.get(key, 0.0) for key in labels}
        return Levels(labels, key_type, weights, declared, self.can_grow, text_rows)

    def faded(self, share: float) -> "Levels":
        return self._replace(weights={key: w * share for key, w in (self.weights or {}).items()})

    def unfaded(self, named: Collection[Key]) -> "Levels":
        """Without the levels that weigh too little for one pass to estimate, unless `named`."""
        labels: dict[Key, str] = {}
        for key, share in self.shares().items():
            if key in named or share > (_LEAST_SHARE if labels or named else _LEAST_BASE_SHARE):
                labels[key] = self.labels[key]
        weights = {key: weight for key, weight in (self.weights or {}).items() if key in labels}
        return self._replace(labels=labels, weights=weights)

    def shares(self) -> dict[Key, float]:
        """Each level's part of the fitted rows' weight."""
        assert self.weights is not None
        total = math.fsum(self.weights.values())
        return {key: weight / total for key, weight in self.weights.items()}

    def named(self, wanted: Any, variable: str) -> Key:
        """The level that a formula names as a base."""
        for key, label in self.labels.items():
            if key == wanted or (isinstance(key, tuple) and wanted in (label, key[1])):
                return key
        written = (label if isinstance(key, tuple) else key for key, label in self.labels.items())
        listed = ", ".join(map(repr, list(written)[:20]))
        raise ValueError(
            f"{variable}: no fitted row has the base {wanted!r}. The levels are {listed}"
        )
