"""Which of the package's kernels and readers this process has not used."""

import gc
import importlib
import pkgutil
from types import CodeType

from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher

import fastols._kernels


def _modules():
    found = pkgutil.walk_packages(fastols._kernels.__path__, "fastols._kernels.")
    return [importlib.import_module(module.name) for module in found]


def _names_in(code):
    nested = [_names_in(c) for c in code.co_consts if isinstance(c, CodeType)]
    return set(code.co_names).union(*nested)


def _callees(compiled):
    function = compiled.py_func
    values = map(function.__globals__.get, _names_in(function.__code__))
    return {value for value in values if isinstance(value, Dispatcher)}


def _unused_kernels(modules):
    """A kernel from the disk cache does not load those that it calls, so they count by name."""
    compiled = {v for m in modules for v in vars(m).values() if isinstance(v, Dispatcher)}
    used = set()
    found = {function for function in compiled if function.overloads}
    assert found, "no kernel was found to have run"
    while found:
        used |= found
        found = set().union(*map(_callees, found)) - used
    kernels = [f.py_func for f in compiled - used if not f.targetoptions.get("no_cpython_wrapper")]
    return [f"{function.__module__}.{function.__name__}" for function in kernels]


def _unused_readers(modules):
    [layouts] = [module._BUILDERS for module in modules if hasattr(module, "_BUILDERS")]
    built = [value._pyfunc.__qualname__ for value in gc.get_objects() if type(value) is CFunc]
    return [f"reader of {layout}" for layout in layouts if f"_{layout}_" not in " ".join(built)]


def unused():
    modules = _modules()
    return sorted(_unused_kernels(modules) + _unused_readers(modules))
