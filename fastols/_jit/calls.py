"""How Numba types and lowers a call of a kernel or a routine."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}


def declared_type(annotation: Any) -> Any:
    """The Numba type of a scalar's or a struct's annotation; None for any other."""
    return _SCALARS.get(annotation) or getattr(annotation, "_numba_type_", None)


def class_type(python_class: Any) -> Any:
    """The Numba type of a scalar, a struct, or a named tuple of those; None for any other."""
    if (declared := declared_type(python_class)) or not hasattr(python_class, "_fields"):
        return declared
    fields = [class_type(field) for field in python_class.__annotations__.values()]
    return types.BaseTuple.from_types(fields, python_class) if fields and all(fields) else None


def _annotations_of(function: Callable) -> list[Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return [function.__annotations__.get(name, Any) for name in names]


def annotated_types(function: Callable) -> tuple | None:
    """The Numba types of a function's arguments; None unless the annotations fix them all."""
    kinds = tuple(map(class_type, _annotations_of(function)))
    return kinds if all(kinds) else None


def argument_types(function: Callable, given: Sequence[Any]) -> tuple:
    """The types to compile a call for. Scalars take their annotated types, to avoid duplicates."""
    return tuple(
        _SCALARS.get(annotation) or types.unliteral(kind)
        for annotation, kind in zip(_annotations_of(function), given, strict=True)
    )


class Callee(types.Callable, types.Dummy):
    """The Numba type of a function: `signature_for` types a call to it, and `emit` lowers one."""

    def __init__(self, name: str, signature_for: Callable, emit: Callable) -> None:
        super().__init__(f"{name}@{id(self)}")
        self.signature_for = signature_for
        lower_builtin(self, types.VarArg(types.Any))(emit)

    def get_call_type(self, context: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        return None if keywords else self.signature_for(arguments)

    def get_call_signatures(self) -> tuple[tuple, bool]:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return self


register_model(Callee)(models.OpaqueModel)


@infer_getattr
class _Methods(AttributeTemplate):
    """Lets compiled code call those methods of a named tuple that are routines."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        callee: Any = getattr(getattr(owner.instance_class, name, None), "_numba_type_", None)
        if callee is None:
            return None

        class Method(AbstractTemplate):
            key = callee

            def generic(self, arguments: Sequence[Any], keywords: Any) -> Any:
                signature = callee.signature_for((owner, *arguments))
                return signature.replace(args=signature.args[1:], recvr=owner)

        return types.BoundFunction(Method, owner)
