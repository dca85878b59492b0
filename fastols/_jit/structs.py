"""Structs: named numbers and arrays in one piece of memory, the same to Python and to kernels.

    class Sums(Struct):
        rows: int
        products: Matrix

    sums = Sums(products=(3, 8))    # arrays are given by their shapes, and everything starts at 0
    sums.rows += 1

A named tuple of arrays passes nine values for each array on every call, which is slow to compile
and to call. A struct passes as a pointer, and is copied, stacked or pickled in one piece.

The memory is 8-byte words. The first is their count. Then each number has a word, and each array
has its offset and its shape. The arrays follow, each matrix from the start of a cache line.
"""

import math
import struct
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from fastols._jit.memory import CACHE_LINE, aligned_words
from fastols._jit.struct_types import Field, StructClass, StructMemory, register_struct

Vector = Annotated[np.ndarray, float, 1]
Matrix = Annotated[np.ndarray, float, 2]
Indexes = Annotated[np.ndarray, int, 1]

_DOUBLE = struct.Struct("d")


def _number(field: Field) -> property:
    slot = field.slot
    kind = field.item

    def get(owner: "Struct") -> Any:
        if kind is float:
            return _DOUBLE.unpack_from(owner.words, 8 * slot)[0]  # type: ignore[arg-type]
        return kind(owner.words.item(slot))

    def put(owner: "Struct", value: Any) -> None:
        owner.words.view(float if kind is float else np.int64)[slot] = value

    return property(get, put)


class _Part:
    """An array or an inner struct. Its view is made once, and then found in the owner's dict."""

    def __init__(self, field: Field) -> None:
        self.name = field.name
        self.header = struct.Struct(f"{8 * field.slot}x{1 + field.dimensions}q")
        self.dtype = np.dtype(float if field.item is float else np.int64)
        self.wrap = field.item.over if field.is_struct else None

    def __get__(self, owner: "Struct", kind: type) -> Any:
        offset, *shape = self.header.unpack_from(owner.words)  # type: ignore[arg-type]
        view = np.ndarray(shape, self.dtype, owner.words, 8 * offset)
        owner.__dict__[self.name] = part = self.wrap(view) if self.wrap else view
        return part


def _field(name: str, slot: int, annotation: Any) -> Field:
    if annotation in (int, float, bool):
        return Field(name, slot, annotation, 0)
    return Field(name, slot, *getattr(annotation, "__metadata__", (annotation, 1)))


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, Struct):
        return value.words.shape
    return (value,) if isinstance(value, int) else getattr(value, "shape", value)


def _layout(kind: Any) -> str:
    """The names and types of a struct's fields, in order, with those of its inner structs."""
    described = []
    for field in kind.fields:
        item = f"({_layout(field.item)})" if field.is_struct else field.item.__name__
        described.append(f"{field.name}:{item}{field.dimensions}")
    return " ".join(described)


class Struct(StructMemory, metaclass=StructClass):
    """Fields are annotated `int`, `float`, `bool`, `Vector`, `Matrix`, `Indexes` or a struct.

    An inner struct is given as an instance, and copied. From Python, the constructor also takes
    numbers, and arrays in place of shapes. An array that is left out is empty.
    """

    fields: ClassVar[list[Field]]
    header_words: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.fields = []
        cls.header_words = 1
        for name, annotation in cls.__annotations__.items():
            field = _field(name, cls.header_words, annotation)
            setattr(cls, name, _Part(field) if field.dimensions else _number(field))
            cls.fields.append(field)
            cls.header_words += 1 + field.dimensions
        register_struct(cls)

    def __new__(cls, **given: Any) -> Self:
        header = [0] * cls.header_words
        count = cls.header_words
        for field in cls.fields:
            if field.dimensions and field.name in given:
                shape = _shape(given[field.name])
                count += -count % (CACHE_LINE // 8) if field.is_aligned else 0
                header[field.slot : field.slot + 1 + len(shape)] = count, *shape
                count += math.prod(shape)
        header[0] = count
        made = cls.over(aligned_words(count))
        made.words[: len(header)] = header
        for name, value in given.items():
            made._fill(name, value)
        return made

    def _fill(self, name: str, value: Any) -> None:
        if isinstance(vars(type(self))[name], property):
            setattr(self, name, value)
        elif isinstance(value, Struct):
            getattr(self, name).words[:] = value.words
        elif isinstance(value, np.ndarray):
            getattr(self, name)[...] = value

    @classmethod
    def over(cls, words: np.ndarray) -> Self:
        """View words that already hold a struct as that struct, without copying."""
        return tuple.__new__(cls, (words,))

    def copy(self) -> Self:
        words = aligned_words(len(self.words), np.empty)
        words[:] = self.words
        return self.over(words)

    def __reduce__(self) -> tuple:
        return self._unpickled, (self.words, _layout(type(self)))

    @classmethod
    def _unpickled(cls, words: np.ndarray, layout: str | None = None) -> Self:
        """Rebuild a pickled struct. Raises if its class's fields have changed since."""
        if layout != _layout(cls):
            raise ValueError(
                "this pickle was made by another version of fastols, whose numbers this version "
                "would misread. Load it with that version, where a fit's `save` writes a file that "
                "every later version reads, or fit again"
            )
        return cls.over(words).copy()

    copied_from = _unpickled  # what the pickles of version 0.2 call, with no layout
