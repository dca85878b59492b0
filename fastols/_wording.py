"""Names and numbers as they are written in a summary."""

import re
from collections.abc import Sequence

_NAMES_SHOWN = 10


def printable(name: str) -> str:
    """Escape control characters, which would break a table or drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def shortened(text: str, letters: int) -> str:
    """A formula on one line, cut off after so many letters."""
    line = printable(re.sub(r"\s*\n\s*", " ", text.strip()))
    return f"{line[:letters]} ..." if len(line) > letters else line


def p_value_text(p: float) -> str:
    """Three digits of a p-value. The smallest underflow to 0, and are shown as a bound."""
    return "<1e-300" if p < 1e-300 else f"{p:.3g}"


def listed(names: Sequence[str], full: bool) -> str:
    """The names with commas between: the first few and a count, unless the list is `full`."""
    shown = names if full else names[:_NAMES_SHOWN]
    hidden = len(names) - len(shown)
    return ", ".join(map(printable, shown)) + f" and {hidden:,} more" * bool(hidden)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
