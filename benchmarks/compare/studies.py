"""Measurements of fastols against itself: methods, inputs, sizes, memory and start-up."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
import psutil

import fastols
from benchmarks.compare import ours, references
from benchmarks.compare.cases import Case, Data, TableData
from benchmarks.compare.containers import frame_of
from benchmarks.compare.timing import BRISK, FULL, QUICK, gauge, interleave
from benchmarks.data import LEVELS, TABLES, regression, table

METHODS = ("loop", "vectorized", "jit_loop", "jit_vectorized")
PLAIN_INPUT = "C order, float64"
_INPUTS = {
    PLAIN_INPUT: {},
    "Fortran order": {"container": "F"},
    "float32": {"dtype": "float32"},
    "pandas frame": {"container": "pandas"},
    "Polars frame": {"container": "polars"},
    "Arrow table": {"container": "arrow"},
    "weights": {"weighted": True},
    "LinearRegression": {"interface": "estimator"},
}
_FIRST_FIT = (
    "import numpy as np; X = np.random.default_rng(0).random((500, 13)); y = X.sum(1) + X[:, 0]**2"
)
_PROGRAMS = {
    "fastols": "import fastols; fastols.ols(X, y)",
    "scikit-learn": "import sklearn.linear_model as lm; lm.LinearRegression().fit(X, y)",
}


def compare_ways(ways, judges, pace):
    """Time, memory and digits of several ways of fastols."""
    results = {}
    for name, way in ways.items():
        digits = judges[name](np.array(way.read(way.call())))
        results[name] = {"digits": digits, "memory": gauge(way.call)[2]}
    for name, seconds in interleave({name: way.call for name, way in ways.items()}, pace).items():
        results[name]["seconds"] = seconds
    return results


def methods(quick):
    """The tutorial's race: the four methods of `simple`."""
    data = Data(Case("simple", 2000 if quick else 10**6))
    ways = {method: ours.simple(data, method) for method in METHODS}
    judges = dict.fromkeys(ways, references.judge(data, {}))
    pace = QUICK if quick else replace(FULL, budget=1.5)
    return {"n": data.case.n, "results": compare_ways(ways, judges, pace)}


def inputs(p, quick):
    """One fit from every kind of input."""
    plain = Data(Case("ols", 2000 if quick else 10**6, p))
    ways, judges, judge = {}, {}, references.judge(plain, {})
    for name, changes in _INPUTS.items():
        case = replace(plain.case, **changes)
        data = Data(case, [a.astype(case.dtype, copy=False) for a in (plain.X, plain.y)])
        ways[name] = ours.ols(data)
        other_numbers = case.weighted or case.dtype != plain.case.dtype
        judges[name] = references.judge(data, {}) if other_numbers else judge
    return {
        "n": plain.case.n,
        "p": p,
        "results": compare_ways(ways, judges, QUICK if quick else FULL),
    }


def text(quick):
    """One fit with three categorical variables, from each way that a frame holds them."""
    data = TableData(Case("categories", 1000 if quick else 10**6, 5, levels=LEVELS))
    ways = {kind: ours.formula(data, table(data.X, data.y, data.codes, kind)) for kind in TABLES}
    judges = dict.fromkeys(ways, references.judge(data, {}))
    return {"n": data.case.n, "results": compare_ways(ways, judges, QUICK if quick else FULL)}


def _curve(shapes, quick):
    """Seconds of `ols` at each shape. All are views of one pool of numbers, so they take turns."""
    pool = np.random.default_rng(0).random(max(n * (p + 1) for n, p in shapes))
    calls = {
        (n, p): partial(fastols.ols, pool[n : n * (p + 1)].reshape(n, p), pool[:n])
        for n, p in shapes
    }
    for call in calls.values():
        call()
    seconds = interleave(calls, QUICK if quick else replace(BRISK, rounds=5, budget=0.3, pause=0))
    return [{"n": n, "p": p, "seconds": seconds[n, p]} for n, p in shapes]


def widths(quick):
    return _curve([(500 if quick else 500_000, p) for p in range(1, 65)], quick)


def lengths(quick):
    p, room = 4, psutil.virtual_memory().available / 2
    counts = [round(10 ** (k / 2)) for k in range(4, 9 if quick else 17)]
    return _curve([(n, p) for n in counts if 8 * n * (p + 1) < room], quick)


def descent(quick):
    """`gradient_descent` beside the direct solve, as the columns grow."""
    n, results = 1000 if quick else 20_000, []
    for p in (5, 20, 50) if quick else (30, 100, 300, 600, 1000, 2000, 3000):
        X, y = regression(n, p)
        calls = {
            "ols": partial(fastols.ols, X, y),
            "descent": partial(fastols.gradient_descent, X, y),
        }
        direct, iterated = (call() for call in calls.values())
        results.append(
            {
                "n": n,
                "p": p,
                "iterations": len(iterated.losses),
                "digits": references.correct_digits(iterated.params, direct.params),
                **interleave(calls, QUICK if quick else FULL),
            }
        )
    return results


def _growth(fit, batches, rows):
    fit(batches)  # compile and import
    return [{"n": k * rows, "memory": gauge(partial(fit, k))[2]} for k in (batches, 10 * batches)]


def stream_memory(quick):
    """Extra memory of a fit from fresh frames, and from ten times as many."""
    data = Data(Case("ols", 500 if quick else 50_000, 10))
    columns = data.columns(data.X)

    def fit(batches):
        copies = ({name: values.copy() for name, values in columns.items()} for _ in range(batches))
        return fastols.ols(data.names, "y0", data=(frame_of("pandas", copy) for copy in copies))

    return _growth(fit, 2 if quick else 20, data.case.n)


def dask_memory(quick):
    """Extra memory of a fit from a Dask array that is made as it is read, and from a longer one."""
    import dask.array

    rows = 500 if quick else 50_000

    def fit(chunks):
        table = dask.array.random.default_rng(0).random((chunks * rows, 11), chunks=(rows, 11))
        return fastols.ols(table[:, 1:], table[:, 0])

    return _growth(fit, 2 if quick else 20, rows)


def _python(program, **variables):
    command = [sys.executable, "-c", f"{_FIRST_FIT}; {program}"]
    subprocess.run(command, env=os.environ | variables, check=True)


def start_up(quick):
    """Seconds for a new process to import and fit: with an empty kernel cache, then a full one."""
    with tempfile.TemporaryDirectory() as folder:
        cache = {} if quick else {"NUMBA_CACHE_DIR": folder}
        calls = {name: partial(_python, program, **cache) for name, program in _PROGRAMS.items()}
        first = interleave(calls, QUICK)
        cached = first if quick else interleave(calls, replace(FULL, budget=3))
    return {**cached, "compiling": first["fastols"]}
