"""The threads and the structs, in the places where Numba programs tend to break."""

import operator
import os
import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fastols
from fastols import _threads
from fastols._core.reading.scaling import Scaling
from fastols._jit.structs import Struct
from tests.kernels.memory import census

DATA = """
    import numpy as np, fastols
    fastols.set_num_threads(2)
    X = np.random.default_rng(0).standard_normal((200_000, 4))
    y = X[:, 0] + np.sin(np.arange(len(X)))
    expected = fastols.ols(X, y).params
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_fit_fork_fit(python):
    code = """
    import os, threading
    if (child := os.fork()) == 0:
        same = np.array_equal(fastols.ols(X, y).params, expected)
        os._exit(0 if same and threading.active_count() == 2 else 1)
    print(os.waitpid(child, 0)[1])
    """
    assert python(DATA + code) == "0"


def test_fit_at_exit_and_no_heavy_imports(python):
    code = """
    import atexit, sys
    print([name for name in ("sklearn", "pandas", "polars", "rich") if name in sys.modules])
    fastols.set_num_threads(3)
    atexit.register(lambda: print(np.array_equal(fastols.ols(X, y).params, expected)))
    """
    assert python(DATA + code).split() == ["[]", "True"]


@pytest.mark.skipif(sys.platform == "win32", reason="no interval timer here")
def test_ctrl_c_stops_a_fit_that_would_take_hours(python):
    code = """
    import signal
    endless, zeros = (np.broadcast_to(a[0], (10**12, *a.shape[1:])) for a in (X, y))
    fastols.ols(endless[:9, :0], zeros[:9])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        fastols.ols(endless, zeros)
    except KeyboardInterrupt:
        print(np.array_equal(fastols.ols(X, y).params, expected))
    """
    assert python(DATA + code) == "True"


def test_eight_callers_at_once(rng):
    X = rng.standard_normal((100_000, 6))
    targets = [X @ rng.standard_normal(6) + rng.standard_normal(len(X)) for _ in range(32)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda y: fastols.ols(X, y).params, targets))
    np.testing.assert_array_equal(together, [fastols.ols(X, y).params for y in targets])


def test_thread_limits(python):
    fastols.set_num_threads(None)
    with threadpool_limits(2):
        assert (fastols.get_num_threads() > 1) == (_threads._cpu_limit() > 1)
    with threadpool_limits(1):
        if sys.platform != "darwin":  # Accelerate has no limit to read
            assert fastols.get_num_threads() == 1
        fastols.set_num_threads(3)
        assert fastols.get_num_threads() == 3
        fastols.set_num_threads(None)
    assert python("import fastols; print(fastols.get_num_threads())", NUMBA_NUM_THREADS="1") == "1"
    with pytest.raises(ValueError, match="at least 1"):
        fastols.set_num_threads(0)


WITHOUT_BLAS = """
    import joblib, threadpoolctl
    joblib.cpu_count = lambda: 8
    threadpoolctl.ThreadpoolController.select = lambda self, **_: self._from_controllers([])
    import fastols
    print(fastols.get_num_threads())
"""


@pytest.mark.parametrize(
    ("openmp", "accelerate", "expected"),
    [("3", "", 3), ("", "2", 2), ("5,1", "6", 5), ("0", "many", 8), ("99", "-1", 8)],
)
def test_thread_variables_count_where_blas_tells_no_limit(python, openmp, accelerate, expected):
    """As with Apple's Accelerate, which threadpoolctl does not find."""
    variables = {"OMP_NUM_THREADS": openmp, "VECLIB_MAXIMUM_THREADS": accelerate}
    assert python(WITHOUT_BLAS, NUMBA_NUM_THREADS="8", **variables) == str(expected)


def test_disabling_the_compiler_is_refused(python):
    code = """
    try:
        import fastols
    except ImportError as error:
        print(error)
    """
    assert "NUMBA_DISABLE_JIT" in python(code, NUMBA_DISABLE_JIT="1")


def test_no_two_structs_share_a_name():
    """Numba would take one for the other, and look up each call's kernel the slow way."""
    census.import_all()
    names = Counter(kind.__name__ for kind in Struct.__subclasses__())
    assert len(names) > 10
    assert [name for name, count in names.items() if count > 1] == []


NESTED = """
    import pickle, numpy as np
    from fastols._jit.structs import Indexes, Matrix, Struct, Vector

    def define(**fields):
        global Inner, Outer
        Inner = type(Struct)("Inner", (Struct,), {"__annotations__": fields})

        class Outer(Struct):
            inner: Inner

    define(rows=int, total=float, sums=Vector)
    pickled = pickle.dumps(Outer(inner=Inner(rows=50, sums=np.ones(2))))
    for fields in [
        dict(rows=int, total=float, sums=Vector),
        dict(added=int, rows=int, total=float, sums=Vector),
        dict(total=float, rows=int, sums=Vector),
        dict(levels=int, total=float, sums=Vector),
        dict(rows=float, total=float, sums=Vector),
        dict(rows=int, total=float, sums=Indexes),
        dict(rows=int, total=float, sums=Matrix),
    ]:
        define(**fields)
        try:
            print(pickle.loads(pickled).inner.rows)
        except ValueError as error:
            print("another version" in str(error))
"""


def test_a_pickled_struct_loads_only_with_the_same_fields(python):
    assert python(NESTED).split() == ["50", *["True"] * 6]


def test_a_pickled_struct_that_does_not_tell_its_fields_is_refused():
    """Version 0.2 pickled a struct as a call of `copied_from` on its words."""

    class Call:
        def __init__(self, function, *arguments):
            self.call = function, arguments

        def __reduce__(self):
            return self.call

    copied_from = Call(getattr, Scaling, "copied_from")
    pickled = pickle.dumps(Call(operator.call, copied_from, Scaling(scales=2).words))
    with pytest.raises(ValueError, match="another version of fastols"):
        pickle.loads(pickled)
