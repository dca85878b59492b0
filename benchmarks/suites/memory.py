"""Memory: a tall fit should need next to nothing beyond its input."""

import tracemalloc

import fastols

from ._define import problem, tracked
from ._inputs import LAYOUTS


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


@tracked("bytes", layout=["C", "float32", "pandas"])
def track_allocated(layout):
    """The peak that one fit allocates, counted as at least 1 MB. A copy of X would be 20 or 40."""
    X, y = problem("500000x10")
    X = LAYOUTS[layout](X)
    fastols.ols(X, y)

    def peak():
        tracemalloc.start()
        try:
            fastols.ols(X, y)
            return max(tracemalloc.get_traced_memory()[1], 10**6)
        finally:
            tracemalloc.stop()

    return peak
