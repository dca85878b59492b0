"""Decorators that turn a plain function into an asv benchmark."""

import functools
import inspect
import os

import numba

import fastols

from . import data

# asv imports the suites once and forks for each case. Starting Numba here saves each half a second.
numba.njit(lambda: None)()

_CASES = slice(1 if os.environ.get("FASTOLS_FIRST_CASES") else None)


def require(name, *arguments):
    """Skip the benchmark on a commit without `fastols.<name>`, or where it lacks `arguments`."""
    if not hasattr(fastols, name):
        raise NotImplementedError(f"this commit has no fastols.{name}")
    for argument in arguments:
        if argument not in inspect.signature(getattr(fastols, name)).parameters:
            raise NotImplementedError(f"in this commit fastols.{name} takes no {argument}")


def require_formulas():
    """Skip the benchmark on a commit whose `ols` always needs a y."""
    if inspect.signature(fastols.ols).parameters["y"].default is inspect.Parameter.empty:
        raise NotImplementedError("this commit has no formulas")


def problem(shape, kind="independent", **options):
    """X and y for a shape that is written as "1000x10"."""
    return data.regression(*map(int, shape.split("x")), kind, **options)


@functools.lru_cache(maxsize=1)
def _prepared(prepare, case):
    """asv repeats `setup` before every sample, so the last case is kept."""
    return prepare(*case)


def _benchmark(prepare, grid, **attributes):
    def benchmark(*case):
        return _prepared(prepare, case)()

    def setup(*case):
        _prepared(prepare, case)

    # asv starts a new history when this text changes. One more parameter value should not do that.
    source = inspect.getsource(prepare)
    functools.update_wrapper(benchmark, prepare)
    vars(benchmark).update(
        setup=setup,
        params=[values[_CASES] for values in grid.values()],
        param_names=list(grid),
        pretty_source=source[source.index("def ") :],
        **attributes,
    )
    return benchmark


def timed(**grid):
    """Time the call that the function returns, for each combination of the arguments in `grid`."""

    def decorate(prepare):
        @functools.wraps(prepare)
        def warmed(*case):
            call = prepare(*case)
            call()  # compiles, or loads the kernels
            return call

        # Many samples of one call each: on a busy machine, some of them still run undisturbed.
        return _benchmark(warmed, grid, number=1, repeat=(3, 300, 0.25), warmup_time=0)

    return decorate


def tracked(unit, **grid):
    """Like `timed`, but record the number that the call returns. Higher must mean worse."""
    return lambda prepare: _benchmark(prepare, grid, unit=unit)
