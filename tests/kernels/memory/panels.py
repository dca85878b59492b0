"""The tour's steps for absorbed effects and instruments."""

import dask.array as da
import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

import fastols
from tests.kernels.memory import naive


def _with_dummies(X, factors):
    """Beside an intercept, so each factor's first level is left out."""
    dummies = [keys[:, None] == np.unique(keys)[1:] for keys in factors]
    return np.column_stack([X, *dummies])


def _check(X, y, factors, weights=None, features=None):
    """`features` is the array `X` in any container."""
    features = X if features is None else features
    fit = fastols.ols(features, y, absorb=factors, weights=weights)
    whole = _with_dummies(X, factors)
    expected = naive.fit(whole, y, weights)
    assert_allclose(fit.coef, expected[1 : 1 + X.shape[1]], atol=1e-9)
    assert_allclose(fit.predict(X, absorb=factors), naive.design(whole) @ expected, atol=1e-8)


def absorbed_effects(rng, X, y):
    factors = [rng.permutation(len(y)) % levels for levels in (3, 4, 2, 2)]
    for count in range(1, 5):
        _check(X, y, factors[:count])
    _check(X, y, factors[:2], weights=rng.random(len(y)))
    _check(X + 1e4 * factors[0][:, None] * np.eye(1, X.shape[1]), y, factors[:1])  # more rounds
    _check(X, X.sum(axis=1) + factors[1] + 1e-12 * y, factors[:2])  # in double-double
    single = X.astype(np.float32, order="F")
    _check(single, y, factors[:2])
    _check(X, y, factors[:2], features=scipy.sparse.csr_array(X))
    fit = fastols.ols(X, y, absorb=factors[:1], cov_type="HC3")
    expected = naive.white_errors(_with_dummies(X, factors[:1]), y, 2)
    assert_allclose(fit.stderr, expected[1 : 1 + X.shape[1]], rtol=1e-8)


def singletons_and_components(rng):
    """Row 1 is alone once row 0 has gone, and the last row has no level."""
    firms = np.r_[50, 51, 51, np.arange(120) % 12, np.nan]
    years = np.r_[90, 90, 0, rng.integers(3, size=120) + 3 * (np.arange(120) % 2), 0]
    X = rng.standard_normal((124, 2))
    y = rng.standard_normal(124)
    kept = slice(3, -1)
    for weights in (None, np.full(124, 2.0)):
        fit = fastols.ols(X, y, absorb=[firms, years], weights=weights, missing="drop")
        whole = _with_dummies(X[kept], [firms[kept], years[kept]])
        assert_allclose(fit.coef, naive.fit(whole, y[kept])[1:3], atol=1e-10)
        assert (fit.n_singletons, fit.df_resid) == (3, 120 - 2 - (12 + 6 - 2))


def barely_connected_levels(rng):
    """Rings, which need a graph's factor. Long careers take random trees, and short ones not."""
    for career, rows in [(2, 1_201), (9, 2_707)]:
        workers = np.arange(rows) % 300
        firms = (workers + np.arange(rows) // 300 % career) % 300 // (1 if career == 2 else 2)
        places = (workers + rng.integers(5, size=rows)) % 300 // 3
        X = rng.standard_normal((rows, 5))
        y = rng.standard_normal(rows)
        _check(X, y, [workers, firms])
        _check(X, y, [workers, firms, places], weights=rng.random(rows))
    bridge = np.r_[np.arange(80) % 2 * 3 + rng.integers(3, size=80), 3]
    light = np.r_[np.ones(80), 1e-13]
    _check_slopes(X[:81].copy(), y[:81].copy(), [np.arange(81) % 8, bridge, places[:81] % 2], light)


def _check_slopes(X, y, factors, weights):
    fit = fastols.ols(X, y, absorb=factors, weights=weights)
    expected = naive.fit(_with_dummies(X, factors), y, weights)
    assert_allclose(fit.coef, expected[1 : 1 + X.shape[1]], atol=1e-8)


def long_panels(rng):
    """Threads; and more levels than stay in the cache, in a balanced panel with a plain answer."""
    n = 70_003
    X = rng.standard_normal((n, 3))
    y = rng.standard_normal(n)
    _check(X, y, [rng.integers(23, size=n), rng.integers(5, size=n)])
    shape = 17_000, 2, 2  # blocks of two workers and two firms
    blocks, workers, firms = np.indices(shape).reshape(3, -1)
    x, y = rng.standard_normal((2, len(blocks)))
    contrasts = [each.reshape(-1, 4) @ [1, -1, -1, 1] for each in (x, y)]
    fit = fastols.ols(x, y, absorb=[2 * blocks + workers, 2 * blocks + firms])
    assert_allclose(fit.coef, contrasts[0] @ contrasts[1] / (contrasts[0] @ contrasts[0]))


def panels_in_batches(rng):
    n = 403
    data = {name: rng.standard_normal(n) for name in "xy"}
    data |= {"firm": rng.integers(7, size=n), "year": rng.integers(3, size=n), "w": rng.random(n)}
    parts = np.split(np.arange(n), [5, 200])
    stream = [{name: column[rows] for name, column in data.items()} for rows in parts]
    whole = _with_dummies(data["x"], [data["firm"], data["year"]])
    fit = fastols.ols("y ~ x | firm + year", data=stream, weights="w")
    assert_allclose(fit.coef, naive.fit(whole, data["y"], data["w"])[1])
    fit = fastols.ols("y ~ x | firm + year", data=stream, cov_type="cluster", clusters="firm")
    counted = (n - 1 - whole.shape[1]) / (n - 4)  # the firms are nested, and cost nothing
    expected = naive.clustered_errors(whole, data["y"], data["firm"])[1] * counted**0.5
    assert_allclose(fit.stderr, expected)
    x, y, firm, year = (da.from_array(data[name], 150) for name in ("x", "y", "firm", "year"))
    assert_allclose(fastols.ols(x, y, absorb=[firm, year]).coef, naive.fit(whole, data["y"])[1])


def instruments(rng):
    for n in (37, 1_301):
        x, z, other, noise = (rng.standard_normal(n) for _ in range(4))
        price = z + other + noise
        y = x - price + noise
        data = {"y": y, "x": x, "price": price, "z": z, "other": other}
        fit = fastols.iv("y ~ x + [price ~ z + other]", data=data, cov_type="HC0")
        fitted = price - naive.residuals(np.column_stack([x, z, other]), price)
        projected = np.column_stack([x, fitted])
        expected = naive.fit(projected, y)
        assert_allclose(fit.params, expected, atol=1e-10)
        adjusted = y - expected[2] * (price - fitted)
        assert_allclose(fit.stderr, naive.white_errors(projected, adjusted, 0), rtol=1e-9)
