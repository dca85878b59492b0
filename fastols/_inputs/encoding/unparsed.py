"""Refusing numbers and dates that were read as text, and would get a dummy for each value.

The rule: numbers, or days, make up most of the column's rows, or over two thirds of its distinct
values. So it does not matter how gaps are marked, or how many there are.
"""

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from fastols._inputs.keys.levels import Key, looks_like_number, reads_as_number

_MOST_JUDGED = 100  # distinct values; parsing one as a date takes as long as fitting 10,000 rows
_TWO_NUMBERS = re.compile(r"\d\d\D+\d|\d\D+\d\d")  # of which one could be a year
# dateutil knows only English. This is a day, a word and a year; or a year and two more numbers.
_FOREIGN_DAY = re.compile(r"\d\d?\W*[^\W\d]{3}\D*\d{4}|\d{4}\D\d\d?\D\d\d?")
# Only known units count: other words after a number make a name or a code, as in "12 Main St".
_MONEY = "USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr|zł|Kč|Rs"
_UNITS = (
    "[kmµ]?g|Kg|KG|lbs?|oz|[kcm]?m[²³23]?|miles?|ft|in|inch(?:es)?|sq ?ft|ha|acres?|m?[lL]|cc|CC|"
    "m?s|secs?|mins?|h|hrs?|yrs?|(?:second|minute|hour|day|week|month|year)s?|"
    "°[CF]?|kmph|kmpl|mph|mpg|rpm|k?Wh?|b?hp|kcal|[kKMGT]B|[kMG]?Hz"
)
_AMOUNT = re.compile(
    rf"(?P<before>{_MONEY})?\s*(?P<number>.*?\d)\s*(?P<unit>(?:{_MONEY}|{_UNITS})?(?:/\w+)?)"
)
_FEWEST_AMOUNTS = 20  # distinct ones; a few, as in "36 months" and "60 months", make good levels


def _looks_like_day(key: Key) -> bool:
    """Whether a key is text with a year, month and day. A month alone is an ordinary level."""
    if not isinstance(key, str) or reads_as_number(key) or not _TWO_NUMBERS.search(key):
        return False
    if _FOREIGN_DAY.match(key):
        return True
    from dateutil.parser import parse

    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)
    try:
        return len({parse(key, default=each, ignoretz=True) for each in defaults}) == 1
    except (ValueError, ArithmeticError):
        return False


def _as_text(key: Key) -> Key:
    """Bytes, as readers of SAS and HDF5 give them, are judged by what they spell."""
    printed = str(key[1]) if isinstance(key, tuple) else ""
    return printed[2:-1] if printed.startswith("b'") else key


def _unit_of(key: Key) -> str | None:
    """The "kg" of "12 kg"."""
    found = _AMOUNT.fullmatch(key.strip()) if isinstance(key, str) else None
    if not (found and looks_like_number(found["number"])):
        return None
    return found["before"] or found["unit"] or None


def may_be_unparsed(key: Key) -> bool:
    """A quick test for a number or date in text. If no value passes, rows need not be counted."""
    text = _as_text(key)
    return looks_like_number(text) or bool(_unit_of(text) or _TWO_NUMBERS.search(str(key)))


def _prevails(is_of_kind: Callable[[Key], bool], rows: Counter[Key]) -> bool:
    judged = rows.most_common(_MOST_JUDGED)
    counts = [count for key, count in judged if is_of_kind(_as_text(key))]
    return 2 * sum(counts) > rows.total() or 3 * len(counts) > 2 * len(judged)


def refuse_unparsed(rows: Counter[Key], variable: str) -> None:
    """Raise if a text column is mostly dates or numbers. `rows` counts each value's rows."""
    filled = Counter({key: n for key, n in rows.items() if any(map(str.isalnum, str(key)))})
    is_all_text = all(isinstance(_as_text(key), str) for key in rows)
    other_way = ", or make it categorical" if is_all_text else ""
    remedy = f"For a dummy for each value, use C() in a formula{other_way}"
    if _prevails(_looks_like_day, filled):
        raise TypeError(
            f"column {variable!r} holds text that reads as dates. Convert it, for example to days "
            f"since a start. {remedy}"
        )
    if _prevails(looks_like_number, filled):
        odd = next((key for key in rows if not reads_as_number(key)), None)
        example = "" if odd is None else f", but for {odd!r}"
        raise TypeError(
            f"column {variable!r} holds text that reads as numbers{example}. Convert it to "
            f"numbers. {remedy}"
        )
    units = Counter(_unit_of(_as_text(key)) for key, _ in filled.most_common(_MOST_JUDGED))
    amounts = units.total() - units.pop(None, 0)
    if amounts >= _FEWEST_AMOUNTS and 3 * amounts > 2 * min(len(filled), _MOST_JUDGED):
        ((unit, _),) = units.most_common(1)
        raise TypeError(
            f"column {variable!r} holds text that reads as numbers of {unit!r}. Convert it to "
            f"numbers in one unit. {remedy}"
        )
