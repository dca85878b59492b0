"""Refusing keys and levels whose types differ so much that equal ones cannot be matched.

Readers of CSV guess the types anew in each chunk. One key would then pass for two.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._inputs.keys.levels import Key, looks_like_number, reads_as_number

_TRUTHS = {"true", "false", "t", "f", "yes", "no", "y", "n"}
_PRINTED_BYTES = re.compile(r"b(['\"])(.*)\1")
_SORT_NAMES = {
    "number": "numbers",
    "narrow": "float32 or float16 numbers",
    "wide": "more precise ones",
    "text": "text",
    "bytes": "bytes",
    "time": "dates",
    "duration": "durations",
    "other": "objects",
}


def _by_kind(keys: Collection[Key]) -> dict[str, list[Any]]:
    sorts: dict[str, list[Any]] = defaultdict(list)
    for key in keys:
        if isinstance(key, tuple):
            sorts[key[0]].append(key[1])
        else:
            sorts["text" if isinstance(key, str) else "number"].append(key)
    printed = map(_PRINTED_BYTES.fullmatch, sorts["other"])
    sorts["bytes"] = [match[2] for match in printed if match]
    return sorts


def _narrow_twins(numbers: list[Any], others: list[Any]) -> Iterator[Any]:
    """The `numbers` that are one of `others` rounded to a narrower type, as 0.10000000149 is 0.1.

    Nine digits spell any float32. A number with no more, such as 0.5, may well be meant as it is.
    """
    fractions = {number for number in numbers if isinstance(number, float)}
    precise = np.array([other for other in others if isinstance(other, float)])
    for narrow in (np.float32, np.float16):
        with np.errstate(all="ignore"):
            rounded = precise.astype(narrow)
        twins = fractions.intersection(rounded[rounded != precise].tolist())
        yield from (twin for twin in twins if float(f"{twin:.9g}") != twin)


def _spelled_numbers(texts: list[str], numbers: list[Any]) -> Iterator[str]:
    """The texts that may stand for one of the numbers."""
    values = set(map(float, numbers))
    has_truths = bool in map(type, numbers)
    for text in texts:
        is_twin = float(text) in values if reads_as_number(text) else looks_like_number(text)
        if is_twin or (has_truths and text.lower() in _TRUTHS):
            yield text


def _clashes(sorts: dict[str, list[Any]]) -> Iterator[tuple[str, str, Any]]:
    """Yield (kind, other kind, a key of the first that may stand for one of the other).

    Words, 0 and negative numbers are what users fill gaps with, so they may stand beside times.
    """
    numbers = sorts["number"]
    clocks = list(filter(sorts.get, ("time", "duration")))
    yield from (("narrow", "wide", twin) for twin in _narrow_twins(numbers, numbers))
    for written in ("text", "bytes"):
        texts = sorts[written]
        if numbers:
            yield from ((written, "number", text) for text in _spelled_numbers(texts, numbers))
            spelled = [float(text) for text in texts if reads_as_number(text)]
            yield from (("narrow", written, twin) for twin in _narrow_twins(numbers, spelled))
        for clock in clocks:
            yield from ((written, clock, text) for text in texts if any(map(str.isdigit, text)))
    for clock in clocks:
        yield from (("number", clock, number) for number in numbers if number > 0)
    if printed := set(sorts["other"]):
        for text in sorts["text"]:
            if text in printed or str(text.encode(errors="replace")) in printed:
                yield "text", "other", text
        yield from (("time", "other", time) for time in sorts["time"])


def refuse_two_spellings(keys: Collection[Key], label: str) -> None:
    """Raise if a key may stand for one of another type, as "7" does for 7."""
    for first, second, example in _clashes(_by_kind(keys)):
        raise TypeError(
            f"{label} holds {_SORT_NAMES[first]} in some rows, as in {example!r}, and "
            f"{_SORT_NAMES[second]} in others, so equal keys cannot be matched. Give the column "
            "one type in all fitted and new rows, for example with dtype=str when reading a file"
        )


def refuse_rounded_integers(values: np.ndarray, label: str) -> None:
    """Raise for floats too large to tell ids apart. pandas makes floats of integers with a gap."""
    if values.dtype != np.float64:
        return
    sizes = np.abs(values)
    if (is_rounded := (sizes >= LARGEST_EXACT) & (sizes <= 2.0**64)).any():
        raise TypeError(
            f"{label} holds floats such as {values[is_rounded][0]:.0f}, which are too large to "
            "tell neighbouring integers apart. Read the column as text or as nullable integers"
        )
