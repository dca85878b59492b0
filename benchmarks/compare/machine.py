"""The machine: its name and versions, its measured limits, and a fair process to time in."""

import logging
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

import fastols
from benchmarks.compare.peers import PEERS
from benchmarks.compare.timing import clock
from fastols._cli import info

# These pin OpenBLAS to older kernels and a smaller cache, which slows the peers and not fastols.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
_LANES = 8


def restart_fairly(threads=None, avx2=False):
    """If need be, run this command again without the handicaps and on `threads` CPUs, then exit.

    Libraries choose their kernels and size their pools as they load, and cannot all be told later.
    """
    logging.disable(logging.INFO)  # one peer turns it on for all, and another then logs each call
    narrow = threads is not None and threads < len(os.sched_getaffinity(0))
    if narrow:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    environment = {name: value for name, value in os.environ.items() if name not in _HANDICAPS}
    environment |= _AVX2_ALONE if avx2 else {}
    if narrow or environment != dict(os.environ):
        command = [sys.executable, *sys.orig_argv[1:]]
        if os.name == "posix":
            os.execve(sys.executable, command, environment)
        sys.exit(subprocess.call(command, env=environment))


@cache
def installed(distribution):
    """A distribution's version, or None."""
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


@intrinsic(prefer_literal=True)
def _multiply_add(typing_context, chains, steps, factor):
    """Advance `chains` independent vectors by `steps` multiply-adds, all in registers."""

    def emit(context, builder, signature, values):
        kind = ir.VectorType(ir.DoubleType(), _LANES)
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )
        scale = kind(None)
        for lane in range(_LANES):
            scale = builder.insert_element(scale, values[2], ir.IntType(32)(lane))
        starts = np.arange(chains.literal_value * _LANES, dtype=float).reshape(-1, _LANES)
        slots = [cgutils.alloca_once_value(builder, kind(start)) for start in starts.tolist()]
        with cgutils.for_range(builder, values[1]):
            for slot in slots:
                builder.store(builder.call(fma, [builder.load(slot), scale, scale]), slot)
        total = values[2]
        for vector in map(builder.load, slots):  # use every lane, or the compiler drops it
            for lane in range(_LANES):
                total = builder.fadd(total, builder.extract_element(vector, ir.IntType(32)(lane)))
        return total

    if isinstance(chains, numba.types.IntegerLiteral):
        return numba.float64(chains, numba.int64, numba.float64), emit
    return None


@numba.njit(nogil=True)
def _spin(chains, steps, factor):
    # Twelve vectors hide the latency with AVX-512; narrower registers have room for only six.
    return _multiply_add(12, steps, factor) if chains == 12 else _multiply_add(6, steps, factor)


@numba.njit(nogil=True, fastmath=True)
def _read(values):
    """Sum four stretches at once, which keeps more loads in flight than one."""
    a, b, c, d = values[0], values[1], values[2], values[3]
    total = 0.0
    for i in range(len(a)):
        total += a[i] + b[i] + c[i] + d[i]
    return total


def _best_seconds(work, parts):
    with ThreadPoolExecutor(len(parts)) as pool:
        return min(clock(lambda: list(pool.map(work, parts)))[0] for _ in range(8))


def describe(quick):
    """The hardware, the versions, bytes read per second and float64 operations per second."""
    threads, steps = fastols.get_num_threads(), 10**4 if quick else 10**7
    values = np.ones((threads, 4, (2**16 if quick else 2**25) // threads + 72))
    peaks = [
        threads * 2 * _LANES * chains * steps
        / _best_seconds(lambda chains: _spin(chains, steps, 0.5), [chains] * threads)
        for chains in (6, 12)
    ]  # fmt: skip
    libraries = ["numpy", "numba", "pandas", "polars", "pyarrow", "formulaic", "maketables"]
    libraries += [distribution for distribution, _ in PEERS.values()]
    return {
        "processor": info.machine()["processor"],
        "system": f"{platform.system()} {platform.machine()}",
        "threads": threads,
        "bandwidth": values.nbytes / _best_seconds(_read, values),
        "flops": max(peaks),
        "versions": {
            "Python": platform.python_version(),
            "fastols": fastols.__version__,
            **{library: installed(library) for library in libraries},
        },
    }


def least_seconds(case, machine):
    """The longer of reading a case's data once and of its n p² operations at peak, or None."""
    n, p = case["n"], case["p"]
    match case["task"]:
        case "simple" | "ols" | "stream" | "errors":
            values, operations = n * (p + 1), n * p * p * (2 if case["solver"] == "qr" else 1)
        case "metric":
            values, operations = 2 * n, 0
        case "predict":
            values, operations = case["size"] * (p + 1), 0
        case _:
            return None
    size = values * np.dtype(case["dtype"]).itemsize
    return max(size / machine["bandwidth"], operations / machine["flops"])
