"""Turning a kernel's result into Python objects, which Numba calls boxing, without running Python.

A Ctrl-C that came during a kernel is raised by the next line of Python that runs. Numba's boxing
runs some, to unpickle the class of an array and to make a named tuple, and does not expect them to
fail. The caller would then get a `SystemError` or a `ValueError` for its `KeyboardInterrupt`.
"""

from functools import partial
from typing import Any

from numba import types
from numba.core.boxing import box_tuple
from numba.core.pythonapi import PythonAPI, _BoxContext


class _Boxer(PythonAPI):
    """Finds classes among the constants that are loaded with a kernel, instead of in pickles."""

    def __init__(self, context: Any, builder: Any, constants: Any) -> None:
        super().__init__(context, builder)
        self.constants = constants

    def _constant(self, value: Any) -> Any:
        return self.constants.read_const(self.constants.add_const(value))

    def serialize_object(self, value: Any) -> Any:
        return self._constant(value)

    def unserialize(self, constant: Any) -> Any:
        self.incref(constant)
        return constant

    def from_native_value(self, kind: Any, value: Any, constants: Any = None) -> Any:
        if not isinstance(kind, types.BaseNamedTuple):
            return super().from_native_value(kind, value, constants)
        items = box_tuple(kind, value, _BoxContext(self.context, self.builder, self, constants))
        make = self._constant(partial(tuple.__new__, kind.instance_class))
        instance = self.call_function_objargs(make, [items])
        self.decref(items)
        return instance


class _WrapperApi(PythonAPI):
    def from_native_return(self, kind: Any, value: Any, constants: Any) -> Any:
        return _Boxer(self.context, self.builder, constants).from_native_value(
            kind, value, constants
        )


def with_own_boxing(context: Any) -> Any:
    """Copy a Numba target context, so that its functions box results without running Python."""
    return context.subtarget(get_python_api=partial(_WrapperApi, context))
