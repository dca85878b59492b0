"""Memory: a tall fit should need next to nothing beyond its input."""

import tracemalloc
from contextlib import suppress

import numpy as np

import fastols

from . import data, panels
from ._define import problem, require, require_formulas, tracked
from ._inputs import LAYOUTS, formula_and_table


class Process:
    """The peak of the whole process, which includes the interpreter and 88 MB of input."""

    params = ("auto", "qr")
    param_names = ("solver",)

    def setup_cache(self):
        # Runs in a process of its own, which keeps the compiler's memory out of the peak.
        for solver in self.params:
            fastols.ols(*problem("1000000x10"), solver=solver)

    def setup(self, solver):
        self.X, self.y = problem("1000000x10")

    def peakmem_ols(self, solver):
        fastols.ols(self.X, self.y, solver=solver)


class Absorbing:
    """The peak of the whole process, which includes the interpreter and 48 MB of input."""

    params = panels.WORKER_FIRM_YEAR
    param_names = ("design",)

    def setup_cache(self):
        with suppress(NotImplementedError):  # `setup` skips the cases
            for design in self.params:
                self.setup(design)
                self.peakmem_absorb(design)

    def setup(self, design):
        require("ols", "absorb")
        self.keys, self.X, self.y = panels.panel(design, 10**6)

    def peakmem_absorb(self, design):
        fastols.ols(self.X, self.y, absorb=self.keys)


class ManyClusters:
    """The peak of the whole process. A sum for each cluster and level would be 160 MB a target."""

    params = ("one key", "two keys", "two targets", "ill-conditioned", "iv", "stream")
    param_names = ("case",)

    def setup_cache(self):
        with suppress(NotImplementedError):  # `setup` skips the cases
            for case in self.params:
                self.setup(case)
                self.peakmem_clustered_levels(case)

    def setup(self, case):
        require("iv")
        rows = 80_000
        rng = np.random.default_rng(0)
        x, y, other = rng.standard_normal((3, rows))
        numbers = {"x": x, "y": y, "other": other, "near": x + 1e-4 * other}
        counts = {"g": 500, "person": 50_000, "year": 10}
        self.table = numbers | {name: rng.integers(n, size=rows) for name, n in counts.items()}

    def peakmem_clustered_levels(self, case):
        formulas = {
            "two targets": "y + other ~ x + C(g)",
            "ill-conditioned": "y ~ x + near + C(g)",
            "iv": "y ~ C(g) + [x ~ near]",
        }
        rows = self.table
        if case == "stream":
            rows = [{name: each[k::4] for name, each in rows.items()} for k in range(4)]
        keys = ["person", "year"] if case == "two keys" else "person"
        fit = fastols.iv if case == "iv" else fastols.ols
        fit(formulas.get(case, "y ~ x + C(g)"), data=rows, cov_type="cluster", clusters=keys)


def _allocated(call):
    """The peak that a warm call allocates, counted as at least 1 MB."""
    call()

    def peak():
        tracemalloc.start()
        try:
            call()
            return max(tracemalloc.get_traced_memory()[1], 10**6)
        finally:
            tracemalloc.stop()

    return peak


@tracked("bytes", layout=["C", "float32", "pandas"])
def track_allocated(layout):
    """A copy of X would be 20 or 40 MB."""
    X, y = problem("500000x10")
    X = LAYOUTS[layout](X)
    return _allocated(lambda: fastols.ols(X, y))


@tracked("bytes", kind=["pandas categorical", "pandas text"])
def track_allocated_for_categories(kind):
    """The dummies would be 2 GB."""
    require_formulas()
    formula, table = formula_and_table(10**6, data.LEVELS, kind)
    return _allocated(lambda: fastols.ols(formula, data=table).stderr)


@tracked("bytes", design=["one factor", *panels.WORKER_FIRM_YEAR], shuffled=[False, True])
def track_allocated_for_effects(design, shuffled):
    """A copy of three keys, X and y would be 48 MB."""
    require("ols", "absorb")
    keys, X, y = panels.panel(design, 10**6, shuffled=shuffled)
    return _allocated(lambda: fastols.ols(X, y, absorb=keys).stderr)


@tracked("bytes")
def track_allocated_for_iv():
    """A copy of the columns would be 64 MB."""
    require("iv")
    X, Z, y = data.instrumented(10**6, 5, instruments=2)
    formula = data.iv_formula(X, Z)
    columns = data.iv_columns(X, Z, y)
    return _allocated(lambda: fastols.iv(formula, data=columns, cov_type="HC1").stderr)
