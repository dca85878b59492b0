"""Cutting times into blocks. They come as keys, whose distinct values are sorted."""

from typing import Any

import numpy as np

from fastols._inputs.keys.keys import Keys, keys_in
from fastols._inputs.times.time_columns import unboxed
from fastols._inputs.times.times import read_times

_SORTS = {"M": "times", "m": "durations"}


def even_blocks(times: Keys, later: int) -> np.ndarray:
    """The block of each of `times.values`. The `later` blocks are as equal as ties allow."""
    read_times(times.values, None)  # raises unless they are times
    rows = np.bincount(times.codes, minlength=len(times.values))
    (present,) = np.nonzero(rows)
    if len(present) <= later:
        raise ValueError(
            f"folds={later:,} needs {later + 1:,} different times, but on has {len(present):,}"
        )
    ends = rows[present].cumsum()
    wanted = ends[-1] - ends[-1] // (later + 1) * np.arange(later, 0, -1)
    middles = ends - rows[present] / 2
    firsts = middles.searchsorted(wanted)
    steps = np.arange(1, later + 1)  # each block has at least one time
    firsts = steps + np.maximum.accumulate((firsts - steps).clip(0, len(present) - 1 - later))
    return np.asarray(present[firsts].searchsorted(np.arange(len(rows)), side="right"))


def _as_array(keys: Keys) -> np.ndarray:
    return unboxed(keys.values).present if keys.values.dtype.kind == "O" else keys.values


def _parsed(cut: Any, times: np.ndarray, has_zone: bool | None) -> Any:
    """A cut as it is, or if it is text, as the time that it spells."""
    if not isinstance(cut, str) or times.dtype.kind != "M":
        return cut
    import pandas

    time = pandas.Timestamp(cut)
    if has_zone and time.tzinfo is None:
        raise TypeError(f"on has a time zone, so the cut {cut!r} needs one, as in '... +01:00'")
    return time


def blocks_between(times: Keys, cuts: list[Any]) -> np.ndarray:
    """The block of each of `times.values`, where each cut is the first time of a block."""
    read_times(times.values, None)  # raises unless they are times
    values = _as_array(times)
    (key_type,) = times.types
    parsed = (_parsed(cut, values, key_type.has_zone) for cut in cuts)
    given = keys_in(np.fromiter(parsed, object, len(cuts)), "folds")
    key_type.joined(given.types[0], "on, with the cuts in folds,")  # raises for unlike zones
    if given.codes.tolist() != list(range(len(cuts))):
        raise ValueError("with on, folds must list the cuts in rising order, each once")
    is_text = any(isinstance(cut, str) for cut in given.values)
    sort = _SORTS.get(values.dtype.kind, "numbers")
    if is_text or _SORTS.get(_as_array(given).dtype.kind, "numbers") != sort:
        raise TypeError(f"on holds {sort}, so folds must list {sort} too, not {cuts[0]!r}")
    return np.asarray(np.searchsorted(_as_array(given), values, side="right"))
