"""Classes that pickles name by their public path, which stays the same when their module moves."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(kind: Class) -> Class:
    kind.__module__ = "fastols"
    return kind
