"""Hiding a formula's quoted names and texts, so that no parser can misread or rewrite them."""

import ast
import re
from typing import NamedTuple

_WORD = r"(?:[\w.]|[^\x00-\x7f\s])+"
_TEXT = r"""[rRuU]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PARTS = re.compile(
    rf"(?P<text>{_TEXT})|`(?P<name>[^`]*)`|Q\(\s*(?P<in_q>{_TEXT})\s*\)|{_WORD}", re.DOTALL
)


class Quoted(NamedTuple):
    value: str
    is_name: bool  # whether it names a column, rather than being a string literal
    spelling: str  # how it is written in a term's name


class Hidden:
    """`text` is the original, with a plain identifier in place of each of its `quoted` parts."""

    def __init__(self, original: str) -> None:
        longest_run = max(map(len, re.findall("_+", original)), default=0)
        self._stem = "_" * (longest_run + 1)  # so that no name of the user's can be taken for one
        self.quoted: dict[str, Quoted] = {}
        self.text = _PARTS.sub(self._hide, original).strip()

    def _hide(self, match: re.Match[str]) -> str:
        if match["text"]:
            text = ast.literal_eval(match["text"])
            quoted = Quoted(text, is_name=False, spelling=repr(text))
        elif match["name"] is not None:
            quoted = Quoted(match["name"], is_name=True, spelling=match[0])
        elif match["in_q"]:
            quoted = Quoted(ast.literal_eval(match["in_q"]), is_name=True, spelling=match[0])
        elif not match[0].isascii():  # Python would normalise it, and so make "no" of "nº"
            quoted = Quoted(match[0], is_name=True, spelling=match[0])
        else:
            return match[0]
        identifier = f"{self._stem}{len(self.quoted)}"
        self.quoted[identifier] = quoted
        return f" {identifier} "

    def revealed(self, text: str) -> str:
        """Some part of the hidden text, with its quoted parts put back."""
        return re.sub(rf"{self._stem}\d+", lambda match: self.quoted[match[0]].spelling, text)
