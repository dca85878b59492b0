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
    """The Numba type of a scalar, a struct, or a named tuple of those."""
    return declared_type(python_class) or types.BaseTuple.from_types(
        [class_type(field) for field in python_class.__annotations__.values()], python_class
    )


def argument_types(function: Callable, given: Sequence[Any]) -> tuple:
    """Scalars take their annotated types, so that a literal does not compile a second copy."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    annotations = (function.__annotations__.get(name, Any) for name in names)
    return tuple(
        _SCALARS.get(annotation) or types.unliteral(kind)
        for annotation, kind in zip(annotations, given, strict=True)
    )


class Callee(types.Callable, types.Dummy):
    """The type of a function, given how to find a call's signature and how to emit the call."""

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
