"""Every width, and every edge of a block or chunk, on any number of threads."""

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


@pytest.mark.parametrize(("n", "p"), [(2**18 - 1, 1), (2**19 - 1, 1), (2**17 + 1, 2), (2**16, 3)])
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
