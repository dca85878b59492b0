"""A hypothesis as R and q, from matrices or from a text such as "a = 0.1, b + 2 * c = 0".

The text is read by the few rules below, and never runs as code.
"""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from fastols._inference.restrictions import Restrictions
from fastols._inference.term_names import Names

_SIGNS = "+-*/=,)"  # those that can follow a number or a name
_END = rf"(?=\s*(?:[{re.escape(_SIGNS)}]|\Z))"
_AT_END = re.compile(_END)
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?" + _END)


class _Parser:
    """Parses each linear expression into a vector: a multiplier for each term, then a constant."""

    def __init__(self, text: str, names: Names, terms: int) -> None:
        self.text = text
        self.names = names
        self.terms = terms
        self.lengths = sorted({len(name) for name in names.places if name}, reverse=True)
        self.position = 0

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"the hypothesis {self.text!r} {cause}")

    def _expected(self, what: str) -> ValueError:
        rest = self.text[self.position :]
        return self._refusal(f"needs {what} " + (f"before {rest!r}" if rest else "at its end"))

    def _skip_spaces(self) -> None:
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1

    def _take(self, *signs: str) -> str | None:
        """Consume and return the first of these signs that comes next; None if none does."""
        self._skip_spaces()
        for sign in signs:
            if self.text.startswith(sign, self.position):
                self.position += len(sign)
                return sign
        return None

    def _close(self) -> None:
        if not self._take(")"):
            raise self._expected("a closing parenthesis")

    def _end_of_exact_name(self) -> int | None:
        """The end of the longest known name that starts here, even one that contains signs."""
        for length in self.lengths:
            end = self.position + length
            name = self.text[self.position : end]
            if len(name) == length and name in self.names.places and _AT_END.match(self.text, end):
                return end
        return None

    def _end_of_any_name(self) -> int:
        """The position of the next sign outside brackets and backticks, or the text's end."""
        depth = 0
        is_quoted = False
        for end, letter in enumerate(self.text[self.position :], self.position):
            if letter == "`":
                is_quoted = not is_quoted
            elif not is_quoted:
                if letter in _SIGNS and not depth:
                    return end
                depth += (letter in "([") - (letter in ")]")
        return len(self.text)

    def _term(self, end: int) -> np.ndarray:
        name = self.text[self.position : end]
        if not name:
            raise self._expected("a term or a number")
        self.position = end
        place = self.names.place(name if name in self.names.places else name.rstrip())
        return np.eye(1, self.terms + 1, place)[0]

    def _factor(self) -> np.ndarray:
        self._skip_spaces()
        number = _NUMBER.match(self.text, self.position)
        end = self._end_of_exact_name()
        if number and (end is None or end <= number.end()):
            self.position = number.end()
            return np.append(np.zeros(self.terms), float(number[0]))
        if end is not None and self.text[self.position] not in "+-":
            return self._term(end)
        if sign := self._take("+", "-"):
            return self._factor() if sign == "+" else -self._factor()
        if self._take("("):
            inside = self._sum()
            self._close()
            return inside
        return self._term(self._end_of_any_name())

    def _product(self) -> np.ndarray:
        left = self._factor()
        while sign := self._take("**", "*", "/"):
            right = self._factor()
            if sign == "**" or (right[:-1].any() and (sign == "/" or left[:-1].any())):
                raise self._refusal("is not linear: a term can only be multiplied by a number")
            if sign == "/" and not right[-1]:
                raise self._refusal("divides by 0")
            if sign == "/":
                left = left / right[-1]
            else:
                left = right * left[-1] if right[:-1].any() else left * right[-1]
        return left

    def _sum(self) -> np.ndarray:
        total = self._product()
        while sign := self._take("+", "-"):
            total = total + self._product() if sign == "+" else total - self._product()
        return total

    def _opens_equation(self) -> bool:
        """Whether the next equation is in parentheses as a whole."""
        start = self.position
        self._skip_spaces()
        is_enclosed = False
        if self._end_of_exact_name() is None and self._take("("):
            self._sum()
            is_enclosed = self._take("=") is not None
        self.position = start
        return is_enclosed

    def _equation(self) -> list[np.ndarray]:
        """Parse an equation into expressions that equal 0. "a = b = c" gives two; "a" is a = 0."""
        is_enclosed = self._opens_equation() and self._take("(")
        sides = [self._sum()]
        while self._take("==", "="):
            sides.append(self._sum())
        if is_enclosed:
            self._close()
        return [left - right for left, right in pairwise(sides)] or sides

    def _equations(self) -> list[np.ndarray]:
        zeros = self._equation()
        while self._take(","):
            zeros += self._equation()
        return zeros

    def parse(self, is_one_sum: bool = False) -> list[np.ndarray]:
        try:
            with np.errstate(all="ignore"):
                rows = [self._sum()] if is_one_sum else self._equations()
        except RecursionError:
            raise self._refusal("is nested too deeply") from None
        if self.position < len(self.text) and is_one_sum:
            raise ValueError(f"{self.text!r} must be one sum of terms. Equations are for test")
        if self.position < len(self.text):
            raise self._expected("a comma or a sign")
        return rows


def _numbers(values: Any, label: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of real numbers")
    return array.astype(np.float64)


def _from_matrices(R: Any, q: Any, terms: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    matrix = np.atleast_2d(_numbers(R, "R"))
    if matrix.ndim > 2 or matrix.shape[1] != terms or not matrix.size:
        raise ValueError(
            f"R must have a row for each restriction and a column for each of the fit's {terms} "
            f"terms, an intercept included, but has the shape {np.shape(R)}"
        )
    values = _numbers(0 if q is None else q, "q")
    if values.shape not in ((), (len(matrix),), (targets, len(matrix))):
        raise ValueError(
            f"q must have a value for each of R's {len(matrix)} rows, "
            f"but has the shape {values.shape}"
        )
    return matrix, values


def read_hypothesis(R: Any, q: Any, names: Names, shape: tuple[int, int]) -> Restrictions:
    """Restrictions from text or matrices, for estimates whose `shape` is (targets, terms)."""
    targets, terms = shape
    texts = R if isinstance(R, list | tuple) else [R]
    if not texts or not all(isinstance(text, str) for text in texts):
        matrix, values = _from_matrices(R, q, terms, targets)
    elif q is not None:
        raise TypeError('q goes with a matrix R. A text has its values in it, as in "x = 1"')
    else:
        zeros = np.array([row for text in texts for row in _Parser(text, names, terms).parse()])
        matrix = zeros[:, :-1]
        values = -zeros[:, -1]
    return Restrictions(matrix, np.broadcast_to(values, (targets, len(matrix))).T)


def read_combination(combination: Any, names: Names, shape: tuple[int, int]) -> Restrictions:
    """One sum of the terms, from a text or from a multiplier for each, as a row of R b - q."""
    targets, terms = shape
    if isinstance(combination, str):
        (row,) = _Parser(combination, names, terms).parse(is_one_sum=True)
    elif np.shape(combination) in ((terms,), (1, terms)):
        row = np.append(_numbers(combination, "a combination"), 0.0)
    else:
        raise ValueError(
            f'a combination is a text, such as "a + 2 * b", or a number for each of the {terms} '
            f"terms, an intercept included. This has the shape {np.shape(combination)}"
        )
    return Restrictions(row[None, :-1], np.full((1, targets), -row[-1]))
