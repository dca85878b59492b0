"""Numba's compiler, made to do each piece of work once.

By default every function is optimised three times and turned into machine code, and all that is
repeated in each of its callers. That was measured to be half of the wait for a first fit.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from fastols._jit.counting import COUNTERS, define_counters
from fastols._jit.lowering import KernelLowering, RoutineLowering
from fastols._progress import note_compiling

# These passes serve closures and array expressions, which kernels do not have.
_UNUSED_PASSES = (InlineClosureLikes, NopythonRewrites)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _RoutineLibrary(_Library):
    """Unoptimised code that is only ever copied into kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    transforms_loops = False  # kernels spell out their SIMD, and most other loops are short

    def finalize(self) -> None:
        counters = self.create_ir_module("counters")
        define_counters(counters)
        self.add_ir_module(counters)
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Internal linkage lets other Numba code keep its atomic counts, and routines inline.
            if function.name in COUNTERS or function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        options = binding.create_pipeline_tuning_options(speed_level=2 + self.transforms_loops)
        options.slp_vectorization = False
        options.loop_vectorization = options.loop_interleaving = self.transforms_loops
        options.loop_unrolling = self.transforms_loops
        builder = binding.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _TunedLibrary(_KernelLibrary):
    transforms_loops = True


class _RememberedTyping:
    """A typing context that resolves each call once: Numba tries dozens of overloads for a `+`."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[tuple, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(
                function, arguments, keywords
            )
        return self._signatures[key]


_remembered = cache(_RememberedTyping)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector: compiling makes millions of objects, and it would take 8%."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Pipeline(CompilerBase):
    library_class: type
    lowering: type

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (self.lowering if step is NativeLowering else step, description)
            for step, description in manager.passes
            if step not in _UNUSED_PASSES
        ]
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.typingctx = _remembered(state.typingctx)
        state.library = self.library_class(state.targetctx.codegen(), function.__name__)
        state.library.enable_object_caching()
        note_compiling()
        with _without_collecting():
            return super().compile_extra(function)


class RoutinePipeline(_Pipeline):
    library_class = _RoutineLibrary
    lowering = RoutineLowering


class KernelPipeline(_Pipeline):
    library_class = _KernelLibrary
    lowering = KernelLowering


class TunedPipeline(KernelPipeline):
    library_class = _TunedLibrary
