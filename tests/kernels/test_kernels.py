"""Every width, block edge and reader, on this processor and on plainer ones."""

import ctypes
import mmap
import platform
import sys

import numpy as np
import pytest

import fastols
from tests import exact

SOLVERS = ["auto", "cholesky", "qr", "svd"]


def problem(rng, n, p):
    X = rng.standard_normal((n, p)) + rng.uniform(-3, 3, p)
    return X, X @ rng.standard_normal(p) + rng.standard_normal(n) + 2


def assert_exact(X, y, on_threads):
    truth = exact.solve(X, y)
    for solver in SOLVERS:
        fit, *others = on_threads(lambda s=solver: fastols.ols(X, y, solver=s))
        assert truth.error(fit.coef) < 1e-13
        assert fit.intercept == pytest.approx(truth.intercept, abs=1e-11)
        assert fit.rss == pytest.approx(truth.rss, rel=1e-10)
        assert all(np.array_equal(fit.params, other.params) for other in others)


@pytest.mark.parametrize("p", range(1, 41))
def test_every_width(rng, p, on_threads):
    # Past 2**12 values a fit is not refined, so the first pass must be right by itself.
    X, y = problem(rng, 2**14 // (p + 2) + 7, p)
    assert_exact(X.astype(np.float32).astype(float), y, on_threads)


@pytest.mark.parametrize("edge", [8, 16, 32, 96, 128, 192, 256, 512, 1024, 4096])
@pytest.mark.parametrize("p", [1, 3, 9])
def test_row_counts_around_block_edges(rng, edge, p, on_threads):
    for n in (edge - 1, edge, edge + 1):
        # Blocks have 96 rows at about 30 columns, and 192 in Fortran order.
        X, y = problem(rng, n + 8 * (n < p + 3), p + 23 * (edge == 96))
        assert_exact(np.asfortranarray(X) if edge == 192 else X, y, on_threads)


@pytest.mark.parametrize(("n", "p"), [(2**18 - 1, 1), (2**17 + 1, 2), (2**16, 3)])
def test_row_counts_around_chunk_edges(rng, n, p, on_threads):
    X, y = problem(rng, n, p)
    assert_exact(np.rint(X * 2**30) / 2**30, np.rint(y * 2**30) / 2**30, on_threads)


@pytest.mark.parametrize(
    ("n", "p"), [(300_001, 1), (100_003, 7), (30_011, 70), (3001, 400), (300, 1500)]
)
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_same_bits_on_any_thread_count(rng, n, p, on_threads):
    X, y = problem(rng, n, p)
    X[:, -1] = X[:, 0] + 1e-3 * X[:, -1]

    def everything():
        fits = [fastols.ols(X, y, solver=solver) for solver in ("auto", "qr")]
        scores = fastols.metrics.evaluate(y, fits[0].predict(X))
        return np.hstack([*(f.params for f in fits), *(f.rss for f in fits), scores])

    first, *others = on_threads(everything)
    assert all(np.array_equal(first, other) for other in others)
    centred = X - X.mean(axis=0)
    expected = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(first[1 : p + 1], expected, atol=1e-8)


def between_guard_pages(values, order, at_end):
    """A copy that touches a page on which any read is a crash."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - values.nbytes if at_end else 0)
    copy = (
        memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape, order=order)
    )
    copy[...] = values
    return copy


def check_within_arrays():
    rng = np.random.default_rng(0)
    for n, p in [(19, 1), (1025, 1), (37, 3), (131, 9), (264, 16), (1301, 21), (2000, 45)]:
        X, y = problem(rng, n, p)
        for dtype in (np.float64, np.float32, np.int16):
            stored = (20 * X).astype(dtype)
            expected = np.linalg.lstsq(np.column_stack([np.ones(n), stored]), y)[0]
            for order, at_end in [("C", True), ("F", True), ("C", False), ("F", False)]:
                A, b = (between_guard_pages(v, order, at_end) for v in (stored, y))
                for solver in ("auto", "qr"):
                    fit = fastols.ols(A, b, solver=solver)
                    np.testing.assert_allclose(fit.params, expected, atol=1e-10)
                np.testing.assert_allclose(
                    fastols.ols(A[::-1], b[::-1]).params, expected, atol=1e-10
                )
                residuals = y - stored @ expected[1:] - expected[0]
                np.testing.assert_allclose(fit.residuals(A, b), residuals, atol=1e-10)
                np.testing.assert_allclose(fit.predict(A), y - residuals, atol=1e-10)
                error = fastols.metrics.mean_squared_error(A[:, 0], b)
                assert error == pytest.approx(np.mean((stored[:, 0] - y) ** 2))
    X = exact.conditioned(rng, 100, 6, 1e8)
    y = X.sum(axis=1) + rng.standard_normal(100)
    assert exact.solve(X, y).error(fastols.ols(X, y).coef) < 1e-13


PROCESSORS = {
    "this": {},
    "generic": {"NUMBA_CPU_NAME": "generic"},
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
}


@pytest.mark.skipif(sys.platform == "win32", reason="guard pages need mprotect")
@pytest.mark.parametrize("processor", PROCESSORS)
def test_kernels_are_right_and_stay_within_their_arrays(processor, python):
    if processor == "avx2" and platform.machine() != "x86_64":
        pytest.skip("not an x86 processor")
    code = """
        from fastols._kernels.jit import LANES
        from tests.kernels.test_kernels import check_within_arrays
        check_within_arrays()
        print(LANES)
    """
    assert python(code, **PROCESSORS[processor]) in (["4", "8"] if processor == "this" else ["4"])
