"""Which of the package's kernels and readers this process has not used."""

import importlib
import pkgutil

import fastols
from fastols._core.reading import readers
from fastols._effects.subtraction import subtracting_reader
from fastols._jit.decorators import Kernel


def import_all():
    found = pkgutil.walk_packages(fastols.__path__, "fastols.")
    return [importlib.import_module(module.name) for module in found]


def unused_kernels():
    """A kernel is compiled or loaded only when a call reaches it, also from another kernel."""
    values = [value for module in import_all() for value in vars(module).values()]
    candidates = (getattr(value, "kernel", value) for value in values if callable(value))
    kernels = {candidate for candidate in candidates if isinstance(candidate, Kernel)}
    assert any(kernel.overloads for kernel in kernels), "no kernel was found to have run"
    names = [f"{k.__module__}.{k.__name__}" for k in kernels if not k.overloads]
    if not subtracting_reader.cache_info().currsize:
        names.append("the subtracting reader")
    return sorted(names)


def unused():
    used = {form.layout for form in readers._formats.values()}
    layouts = set(readers._BUILDERS) - used
    return unused_kernels() + [f"reader of {layout}" for layout in sorted(layouts)]
