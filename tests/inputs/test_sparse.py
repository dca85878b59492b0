"""A malformed sparse matrix raises before anything reads past its arrays."""

import numpy as np
import pytest
from scipy import sparse

import fastols
from fastols import ols
from tests import exact

DENSE = np.random.default_rng(0).random((60, 6)) * (np.arange(360).reshape(60, 6) % 5 < 3)
Y = DENSE @ np.arange(6)


def setting(name, place, value):
    return lambda matrix: getattr(matrix, name).__setitem__(place, value)


def replacing(name, change):
    return lambda matrix: setattr(matrix, name, change(getattr(matrix, name)))


COMPRESSED = {
    "large index": setting("indices", 3, 10**8),
    "large last index": setting("indices", -1, 60),
    "negative index": setting("indices", 0, -1),
    "indptr from 1": setting("indptr", 0, 1),
    "falling indptr": setting("indptr", 2, 10**8),
    "negative indptr": setting("indptr", 2, -5),
    "indptr past the end": setting("indptr", -1, 10**8),
    "short indptr": replacing("indptr", lambda indptr: indptr[:-2]),
    "short data": replacing("data", lambda data: data[:5]),
    "short indices": replacing("indices", lambda indices: indices[:5]),
    "float indices": replacing("indices", lambda indices: indices + 0.5),
    "wrapping indices": replacing("indices", lambda indices: indices.astype("u8") + 2**32),
}
DAMAGE = {
    **{(kind, name): each for kind in ("csr", "csc", "bsr") for name, each in COMPRESSED.items()},
    ("coo", "large row"): setting("row", 3, 10**8),
    ("coo", "negative column"): setting("col", 3, -1),
    ("coo", "short data"): replacing("data", lambda data: data[:5]),
    ("lil", "large index"): lambda matrix: matrix.rows[0].__setitem__(0, 10**8),
    ("lil", "extra values"): lambda matrix: matrix.data[0].extend([1.0] * 999),
    ("dia", "short data"): replacing("data", lambda data: data[:2]),
}


@pytest.mark.parametrize("case", DAMAGE, ids=" ".join)
def test_malformed(case):
    matrix = sparse.csr_array(DENSE).asformat(case[0])
    ols(matrix, Y)  # SciPy remembers that it was sound
    DAMAGE[case](matrix)
    calls = [lambda X: ols(X, Y), ols(DENSE, Y).predict]
    for model in (fastols.Ridge(), fastols.KNeighborsRegressor()):
        calls += [model.fit(DENSE, Y).predict, lambda X, model=model: model.fit(X, Y)]
    for call in calls:
        with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
            call(matrix)


@pytest.mark.parametrize("kind", ["csr", "coo"])
def test_vectors(kind):
    vector = sparse.coo_array(DENSE[:, 1]).asformat(kind)
    assert ols(vector, 2 * DENSE[:, 1]).coef == pytest.approx([2])
    (vector.indices if kind == "csr" else vector.coords[0])[0] = 10**8
    with pytest.raises(ValueError, match="index"):
        ols(vector, Y)


def test_indices_that_changed_since_scipy_looked():
    matrix = sparse.csr_array(DENSE)
    assert matrix.has_canonical_format
    matrix.indices = np.array([4, 3, 2, 1, 0, 0], np.int32)[matrix.indices]
    before = matrix.indices.copy()
    merged = np.column_stack([DENSE[:, 4] + DENSE[:, 5], DENSE[:, 3::-1], np.zeros(60)])
    expected = np.linalg.solve(merged.T @ merged + np.eye(6), merged.T @ Y)
    assert ols(matrix, Y, ridge=1, intercept=False).coef == pytest.approx(expected)
    np.testing.assert_array_equal(matrix.indices, before)


def test_unused_storage_is_not_read():
    matrix = sparse.csr_array(DENSE)
    matrix.indices = np.append(matrix.indices, np.int32(10**8))
    matrix.data = np.append(matrix.data, np.nan)
    assert ols(matrix, Y).coef == pytest.approx(np.arange(6))


@pytest.mark.parametrize("width", [3, 46, 47])
def test_narrow_and_wide_matrices_fit_alike(rng, width):
    dense = rng.integers(1, 9, (600, width)) * (rng.random((600, width)) < 0.05)
    y = rng.normal(size=600)
    fit = fastols.ols(sparse.csr_array(dense), y, cov_type="HC1")
    assert exact.solve(dense, y).error(fit.coef) < 1e-11
    np.testing.assert_allclose(fit.stderr, fastols.ols(dense, y, cov_type="HC1").stderr, rtol=1e-9)
