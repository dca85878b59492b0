import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols._neighbors import screen
from fastols._neighbors.index import Index
from fastols._neighbors.scan_search import _SAMPLE_STEP

POWERS = [2, 1, np.inf, 3, 1.5, 0.5, 7.5, 40]
routes = pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])


def all_distances(X, queries, p):
    gaps = np.abs(X.astype(float) - queries.astype(float)[:, None])
    largest = gaps.max(axis=2)
    if p == np.inf:
        return largest
    unit = 2.0 ** np.frexp(largest)[1]
    return unit * np.sum((gaps / unit[..., None]) ** p, axis=2) ** (1 / p)


def check(X, queries, k, p, algorithm):
    """The rows are distinct and as near as any, allowing only for the order of a sum."""
    distances, rows = Index(X, algorithm).search(queries, k, p)
    expected = all_distances(X, queries, p)
    assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-13)
    assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), rtol=1e-13)
    assert (np.diff(np.sort(rows)) > 0).all()
    assert (np.diff(rows)[np.diff(distances) == 0] > 0).all()


@routes
@pytest.mark.parametrize("p", POWERS)
def test_every_shape(rng, p, algorithm):
    for rows, width, count, k in [
        (1, 1, 1, 1),
        (9, 2, 33, 9),
        (700, 1, 70, 3),
        (1001, 3, 65, 5),
        (515, 8, 2, 200),
        (3000, 4, 35, 60),
        (300, 13, 100, 10),
        (900, 20, 1, 450),
        (130, 131, 17, 4),
    ]:
        check(rng.normal(size=(rows, width)), rng.normal(size=(count, width)), k, p, algorithm)


HARD = {
    "float32 far from 0": lambda rng, z: (1e4 + 0.01 * z).astype(np.float32),
    "clusters finer than float32": lambda rng, z: rng.integers(3, size=(len(z), 1)) + 1e-9 * z,
    "clusters near float32's rounding": lambda rng, z: rng.integers(3, size=(len(z), 1)) + 1e-7 * z,
    "near ties": lambda rng, z: np.round(z) + 1e-8 * rng.normal(size=z.shape),
    "tiny": lambda rng, z: 1e-300 * z,
    "huge": lambda rng, z: 1e300 * z,
    "rows of every size": lambda rng, z: z * 10.0 ** rng.uniform(-200, 200, size=(len(z), 1)),
    "columns of every size": lambda rng, z: z * [1e-30, 1, 1e30, 1e30, 0],
    "sorted": lambda rng, z: np.sort(z, axis=0),
    "mostly equal": lambda rng, z: z * (rng.random((len(z), 1)) < 0.1),
}


@routes
@pytest.mark.parametrize("kind", HARD)
def test_hard_data(rng, kind, algorithm):
    data = HARD[kind](rng, rng.normal(size=(900, 5)))
    for p in POWERS:
        check(data[:860], data[850:], 6, p, algorithm)


@routes
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("count", [1, 40])
def test_the_lowest_row_wins_a_tie(rng, count, p, algorithm):
    X, queries = rng.integers(4, size=(20_000, 3)), rng.integers(-2, 9, size=(count, 3)) / 2
    gaps = np.abs(X - queries[:, None])
    exact = gaps.max(axis=2) if p == np.inf else np.sum(gaps**p, axis=2)
    for k in 5, 500:
        rows = Index(X.astype(float), algorithm).search(queries, k, p)[1]
        assert_array_equal(rows, np.argsort(exact, kind="stable")[:, :k])


@pytest.mark.parametrize("count", [3, 1500])
def test_same_bits_on_every_route_and_thread_count(rng, on_threads, count):
    X, queries = rng.normal(size=(30_000, 4)).round(1), rng.normal(size=(count, 4)).round(1)
    scans = on_threads(lambda: Index(X, "brute").search(queries, 7, 2))
    for answer in scans + on_threads(lambda: Index(X, "kd_tree").search(queries, 7, 2)):
        assert_array_equal(answer, scans[0])


def test_a_tree_is_built_only_once_it_pays_and_is_not_pickled(rng):
    X = rng.normal(size=(50_000, 2))
    index = Index(X)
    first = index.search(X[:2], 3, 2)
    assert index.tree is None
    index.search(X[:5000], 3, 2)
    assert index.tree is not None
    assert_array_equal(index.search(X[:2], 3, 2), first)
    model = fastols.KNeighborsRegressor(algorithm="kd_tree").fit(X, X[:, 0])
    model.predict(X[:2])
    assert model._index.tree is not None
    assert pickle.loads(pickle.dumps(model))._index.tree is None


@pytest.mark.parametrize("rank", [2, 12])
def test_wide_rows_get_a_tree_only_if_they_cluster(rng, rank):
    X = rng.normal(size=(40_000, rank)) @ np.linalg.qr(rng.normal(size=(12, 12)))[0][:rank]
    index = Index(X)
    assert_array_equal(index.search(X[:2500], 1, 2)[1][:, 0], np.arange(2500))
    assert (index.tree is not None) == (rank == 2)


def test_a_large_k_survives_a_misleading_sample(rng):
    X = rng.normal(size=(2000, 3))
    X[::_SAMPLE_STEP] *= 0.01
    check(X, rng.normal(size=(40, 3)) * rng.choice([0.01, 1], (40, 1)), 200, 2, "brute")


def test_the_screen_knows_the_error_of_its_powers():
    mantissas = np.linspace(1, 2, 10_001)
    log2 = np.polyval(screen.LOG2[::-1], mantissas)
    exp2 = np.polyval(screen.EXP2[::-1], mantissas)
    float32_steps = 5e-5  # a few roundings of an exponent as large as 255
    assert abs(log2 - np.log2(mantissas)).max() + float32_steps < screen.LOG_ERROR
    assert abs(np.log2(exp2) - (mantissas - 1)).max() + float32_steps < screen.EXP_ERROR
