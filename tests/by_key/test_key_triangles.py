"""Each key's triangle, and each union's, gives the fit of just those rows."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastols
from fastols._by_key.key_triangles import Unions, triangles_by_key
from fastols._core.checks import checked_model
from fastols._inputs.request import Request
from fastols._solvers.routes import solve_summary
from tests import exact

KEYS = 3
FEATURES = {
    "plain": lambda X, codes: X,
    "offsets": lambda X, codes: X + 1e9,
    "huge": lambda X, codes: X * [1e200, 1, 1e-200],
    "ill-conditioned": lambda X, codes: X + 1e4 * X[:, :1],
    "far apart": lambda X, codes: X + 1e12 * codes[:, None],
    "large integers": lambda X, codes: (100 * X).astype(int) + 2**60,
}


def triangles_of(X, y, codes, data=None, weights=None, missing="raise"):
    table, _ = Request(X, y, data, weights, None, missing).read()
    return triangles_by_key(table, codes, KEYS)


def coef_of(triangle):
    return solve_summary(triangle, checked_model()).params[0, 1:]


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("rows", [60, 3500])
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_each_key_has_the_accuracy_of_qr(rng, kind, rows, order):
    codes = order(rng.integers(KEYS, size=rows))
    X = FEATURES[kind](rng.normal(size=(rows, 3)), codes)
    y = rng.normal(size=rows)
    weights = rng.integers(3, size=rows).astype(float)
    for key, triangle in enumerate(triangles_of(X, y, codes, weights=weights)):
        own = codes == key
        assert triangle.moments.nobs == np.count_nonzero(weights[own])
        assert exact.solve(X[own], y[own], weights[own]).error(coef_of(triangle)) < 1e-10


@pytest.mark.parametrize("rows", [200, 6000])
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_sparse_columns_dummies_and_dropped_rows(rng, rows, order):
    rows *= 3
    codes = order(rng.integers(-1, KEYS, size=rows))
    levels = rng.permutation(rows) % (20 if rows < 1000 else 70)
    x = rng.normal(size=rows)
    X = np.column_stack([x, np.eye(levels.max() + 1)[levels, 1:]])
    y = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    frame = pd.DataFrame({"y": y, "x": x, "g": levels})
    for arguments in [(X, y), (sparse.csr_array(X), y), ("y ~ x + C(g)", None)]:
        data = None if arguments[1] is y else frame
        for key, triangle in enumerate(triangles_of(*arguments, codes, data, missing="drop")):
            own = (codes == key) & ~np.isnan(y)
            expected = np.linalg.lstsq(X[own] - X[own].mean(axis=0), y[own] - y[own].mean())[0]
            assert_allclose(coef_of(triangle), expected, atol=1e-10)


@pytest.mark.parametrize("rows", [60, 3500])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_bad_value_is_named_by_its_own_row(rng, rows, form):
    X = np.eye(60)[np.arange(rows) % 60]
    X[41, 2] = np.inf
    with pytest.raises(ValueError, match="row 41"):
        triangles_of(form(X), rng.normal(size=rows), np.arange(rows) % KEYS)


@pytest.mark.parametrize(("x", "weight", "cause"), [(np.inf, 1, "infinity"), (0, -1, "negative")])
def test_a_dropped_row_is_still_checked(rng, x, weight, cause):
    frame = pd.DataFrame(rng.random((4000, 3)), columns=list("xyw")).assign(key=np.arange(4000) % 2)
    frame.loc[9] = x, 1, weight, np.nan
    with pytest.raises(ValueError, match=f"{cause}.* row 9"):
        fastols.grouped("y ~ x", data=[frame], by="key", weights="w", missing="drop")


@pytest.mark.parametrize("closeness", [0, 1e4])
def test_the_same_bits_on_any_threads(rng, on_threads, closeness):
    X = rng.normal(size=(90_000, 9))
    X += closeness * X[:, :1]
    codes = rng.integers(KEYS, size=len(X))
    y = rng.normal(size=len(X))
    first, *others = on_threads(lambda: list(map(coef_of, triangles_of(X, y, codes))))
    assert_array_equal(others, [first, first])
    assert_allclose(first[1], fastols.ols(X[codes == 1], y[codes == 1]).coef, rtol=1e-7)


def test_every_union(rng):
    X = rng.normal(size=(100, 2))
    y = rng.normal(size=100)
    codes = np.arange(100) % 5
    unions = Unions(triangles_by_key(Request(X, y, None, None, None, "raise").read()[0], codes, 5))
    for keys in (each for size in range(1, 6) for each in combinations(range(5), size)):
        own = np.isin(codes, keys)
        assert exact.solve(X[own], y[own]).error(coef_of(unions.of(np.array(keys)))) < 1e-13
