"""The compile policy: every compiled function goes through one of these decorators.

| decorator | called from Python | called from compiled code |
|---|---|---|
| `kernel`, `tuned_kernel`, `brief_kernel` | compiled, cached on disk | by address, if reached |
| `portable_kernel` | runs as plain Python | by address, if reached |
| `routine`, `inlined`, `portable` | runs as plain Python | merged into the calling kernel |
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba.core import compiler, sigutils
from numba.core.registry import CPUDispatcher, cpu_target

from fastols._jit.calls import Callee, annotated_types, argument_types, declared_type
from fastols._jit.disk_cache import DiskCache
from fastols._jit.fingerprint import fingerprint
from fastols._jit.interrupts import ctrl_c_deferred
from fastols._jit.linking import emit_address, emit_call
from fastols._jit.pipeline import KernelPipeline, RoutinePipeline, TunedPipeline

Function = TypeVar("Function", bound=Callable[..., Any])

if numba.config.DISABLE_JIT:
    raise ImportError(
        "fastols cannot run with NUMBA_DISABLE_JIT set: its kernels use SIMD instructions, which "
        "Python cannot interpret. Unset it"
    )

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": True,  # unless they are stated, these two are inherited from the caller
    "forceinline": False,
}


def _cpu_features() -> str:
    if numba.config.CPU_FEATURES is not None:
        return str(numba.config.CPU_FEATURES)
    return str(binding.get_host_cpu_features().flatten())


LANES = 8 if "+avx512f" in _cpu_features() else 4


class Kernel(CPUDispatcher):
    """A function with its own machine code. `variant` tells closures of the same function apart."""

    _numba_type_: Callee | None = None

    def __init__(
        self,
        function: Callable,
        variant: str = "",
        pipeline: type = KernelPipeline,
        **options: bool,
    ) -> None:
        function.__qualname__ += f"_{variant}{fingerprint(function.__module__)}"
        super().__init__(function, {}, _OPTIONS | options, pipeline)
        self._result_type = declared_type(function.__annotations__["return"])
        self._numba_type_ = Callee(self.__name__, self._signature_for, self._emit_call)
        self._cache = DiskCache(function)

    def __reduce__(self) -> tuple:
        return _find_kernel, (self.__module__, self.__name__)

    def compile(self, signature: Any) -> Any:
        arguments, _ = sigutils.normalize_signature(signature)
        declared = self._result_type(*arguments) if self._result_type else arguments
        with ctrl_c_deferred():
            return super().compile(declared)

    def address(self, arguments: tuple) -> int:
        """Where the machine code for these argument types is, compiling it if need be."""
        self.compile(arguments)
        compiled = self.overloads[arguments]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def _signature_for(self, given: Sequence[Any]) -> Any:
        return self._result_type(*argument_types(self.py_func, given))

    def _emit_call(self, context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        address = emit_address(context, builder, partial(self.address, signature.args))
        return emit_call(context, builder, address, signature, values)


class _TypedKernel(Kernel):
    """A kernel whose annotations fix its signature, so that calls from Python skip dispatch.

    Finding the type of a struct or a named tuple would take half a microsecond on every call.
    """

    def _compile_and_call(self, *arguments: Any) -> Any:
        self._entry = self.compile(annotated_types(self.py_func))
        return self._entry(*arguments)

    _entry: Any = _compile_and_call
    __call__ = property(attrgetter("_entry"))


def _for_python(function: Callable, **options: Any) -> Kernel:
    return (_TypedKernel if annotated_types(function) else Kernel)(function, **options)


def _find_kernel(module: str, name: str) -> Kernel:
    found = getattr(import_module(module), name)
    return found if isinstance(found, Kernel) else found.kernel


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL.

    Another kernel can call it if it is annotated to return None, a scalar or a struct. If all its
    arguments are scalars, structs or named tuples of those, their annotations are trusted.
    """
    return _for_python(function, nogil=True)


def tuned_kernel(function: Function) -> Function:
    """A `kernel` whose plain loops gain from unrolling or vectorising. It compiles slower."""
    return _for_python(function, pipeline=TunedPipeline, nogil=True)


def brief_kernel(function: Function) -> Function:
    """A `kernel` that keeps the GIL, since regaining it would outlast its microseconds of work."""
    return _for_python(function)


def _merged_into_callers(function: Function, **options: bool) -> Function:
    @cache
    def compiled(arguments: tuple) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, _OPTIONS | options)
        flags.no_compile = flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        result = declared_type(function.__annotations__["return"])
        return compiler.compile_extra(
            *contexts, function, arguments, result, flags, {}, pipeline_class=RoutinePipeline
        )

    def signature_for(given: Sequence[Any]) -> Any:
        return compiled(argument_types(function, given)).signature

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    vars(function)["_numba_type_"] = Callee(function.__name__, signature_for, emit)
    return function


def routine(function: Function) -> Function:
    """Compile a function into each kernel that calls it.

    A routine counts no references, so it cannot make or return arrays or structs.
    """
    return _merged_into_callers(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A `routine` that is always inlined: passing its arrays would take longer than its work."""
    return _merged_into_callers(function, _nrt=False, forceinline=True)


def portable(function: Function) -> Function:
    """Mark a sequence of kernel calls that runs as plain Python, or compiled into a caller."""
    return _merged_into_callers(function)


def portable_kernel(function: Function) -> Function:
    """Like `portable`, but compiled separately: for code that kernels share, or rarely reach."""
    compiled = Kernel(function, no_cpython_wrapper=True)
    vars(function).update(kernel=compiled, _numba_type_=compiled._numba_type_)
    return function


def compiled_as(serial: Any) -> Callable[[Function], Function]:
    """Have compiled code call `serial` in place of a Python function that may use threads."""

    def decorate(function: Function) -> Function:
        vars(function)["_numba_type_"] = serial._numba_type_
        return function

    return decorate


_called_by_address: list[Kernel] = []  # machine code lives as long as its kernel


def compile_for_address(function: Callable, variant: str) -> int:
    """Compile a function and return its address, for `call_at`. `variant` tells closures apart."""
    compiled = Kernel(function, f"{variant}_", no_cpython_wrapper=True, _nrt=False)
    _called_by_address.append(compiled)
    return compiled.address(annotated_types(function) or ())
