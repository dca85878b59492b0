"""Panels that are large enough for threads and preconditioners, and whose answers are known.

Rows come in pairs that share their keys. A column is its effects plus a value in one row of a pair,
and less that value in the other. So those values are exactly its within column.
"""

import signal
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import fastols
from fastols import ols
from fastols._effects import preconditioners
from tests import exact


def _random(rng, n):
    return [rng.integers(0, n // 8, n), rng.integers(0, n // 80, n)]


def _chain(rng, n):
    return [np.arange(n) // 2, (np.arange(n) + 1) // 2]


def _ring_with_years(rng, n):
    worker = np.arange(n) // 8
    firm = (worker // 4 + rng.integers(0, 2, n)) % (n // 32)
    return [np.arange(n) % 8, worker, firm]


def _long_careers(rng, n):
    worker = np.arange(n) // 40
    return [worker, worker // 2 + rng.integers(0, 9, n)]


def _few_movers(rng, n):
    worker = np.arange(n) // 5
    return [worker, np.where(rng.random(n) < 0.01, rng.integers(0, n // 50, n), worker // 10)]


def _chain_beside_the_largest(rng, n):
    return [rng.integers(0, n // 10, n), np.arange(n) // 20, (np.arange(n) + 1) // 20]


def _three_bands(rng, n):
    return [(np.arange(n) + rng.integers(0, 3 * size, n)) // size for size in (8, 12, 20)]


def _state_and_industry_by_year(rng, n):
    year = rng.integers(0, 30, n)
    return [30 * rng.integers(0, 50, n) + year, 30 * rng.integers(0, 20, n) + year]


# With the strongest preconditioner that each needs.
GRAPHS = {
    _random: None,
    _state_and_industry_by_year: None,
    _chain: "_through_main",
    _ring_with_years: "_through_main",
    _long_careers: "_through_main",
    _few_movers: "_through_main",
    _chain_beside_the_largest: "_between",
    _three_bands: "_through_main",
}


def paired(rng, factors, size=1):
    """The columns, their within columns and the factors. Effects drift along the levels."""
    values = rng.integers(-100, 100, (len(factors[0]), 3))
    effects = sum(rng.integers(-9, 10, (keys.max() + 1, 3)).cumsum(0)[keys] for keys in factors)
    order = rng.permutation(2 * len(values))
    within = np.vstack([values, -values])[order].astype(float)
    columns = within + size * np.vstack([effects, effects])[order]
    return columns, within, [np.tile(keys, 2)[order] for keys in factors]


def count_components(factors):
    """The sets of levels that rows connect."""
    codes = [np.unique(keys, return_inverse=True)[1] for keys in factors]
    firsts = np.cumsum([0, *(own.max() + 1 for own in codes)])
    levels = np.column_stack(codes) + firsts[:-1]
    ends = levels[:, 0].repeat(len(codes)), levels.ravel()
    edges = coo_array((np.ones(levels.size), ends), (firsts[-1], firsts[-1]))
    return connected_components(edges, directed=False)[0]


def counted_degrees(factors):
    """Of up to three: their levels, less each pair's components, plus those of all three."""
    return sum(
        (-1) ** (size + 1) * count_components(some)
        for size in (1, 2, 3)
        for some in combinations(factors, size)
    )


def assert_known_answer(columns, within, factors, weights=None):
    fit = ols(columns[:, :2], columns[:, 2], absorb=factors, weights=weights, cov_type="HC0")
    weights = np.ones(len(within)) if weights is None else weights
    answer = exact.solve(within[:, :2], within[:, 2], weights, intercept=False)
    assert answer.error(fit.coef) <= 1e-11
    assert_allclose(fit.rss, answer.rss, rtol=1e-10)
    X = within[:, :2]
    residuals = within[:, 2] - X @ answer.coef
    pulls = np.linalg.solve(X.T * weights @ X, X.T * weights * residuals)
    assert_allclose(fit.stderr, np.linalg.norm(pulls, axis=1), rtol=1e-8)
    assert fit.df_resid == len(X) - 2 - counted_degrees(factors)
    return fit, residuals


@pytest.fixture
def built(monkeypatch):
    """The names of the preconditioners, as they are made."""
    names = [None]
    for name in ("_through_main", "_between"):
        original = getattr(preconditioners, name)

        def spy(*arguments, name=name, original=original):
            names.append(name)
            return original(*arguments)

        monkeypatch.setattr(preconditioners, name, spy)
    return names


@pytest.mark.parametrize("size", [1, 2**33])
@pytest.mark.parametrize("graph", GRAPHS)
def test_graphs(rng, built, graph, size):
    columns, within, factors = paired(rng, graph(rng, 20_000), size)
    fit, residuals = assert_known_answer(columns, within, factors)
    assert built[-1] == GRAPHS[graph]
    found = fit.residuals(columns[:, :2], columns[:, 2], absorb=factors)
    assert_allclose(found, residuals, atol=1e-6 * size)


@pytest.mark.parametrize("powers", [6, 25])
@pytest.mark.parametrize("graph", [_random, _chain, _ring_with_years, _few_movers])
def test_graphs_with_uneven_weights(rng, graph, powers):
    columns, within, factors = paired(rng, graph(rng, 4000))
    cells = np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1]
    weights = 2.0 ** rng.integers(-powers, powers, len(cells))[cells]
    assert_known_answer(columns, within, factors, weights)


def test_two_levels_of_a_million_equal_values():
    """Their sums round the same way every time."""
    first = np.array([0, 0, 0, 0, 1, 1, 1, 1], np.int8)
    second = np.array([0, 0, 1, 1, 0, 0, 1, 1], np.int8)
    x = np.array([0.1, 0.1, 0.7, 0.7, 1 / 3, 1 / 3, 0.9, 0.9 + 1e-7])
    y = np.array([0.3, 0.3, 0.1, 0.1, 0.7, 0.7, 1.1, 1.3])
    copies = 300_000 + np.arange(8)
    answer = exact.solve((x, first, second), y, copies=copies)
    rows = [np.repeat(column, copies) for column in (x, y, first, second)]
    fit = ols(*rows[:2], absorb=rows[2:])
    assert_allclose(fit.coef, answer.coef[:1], rtol=1e-11)
    assert_allclose(fit.rss, answer.rss, rtol=1e-10)


@pytest.mark.parametrize("graph", [_random, _ring_with_years])
def test_the_same_bits_at_any_thread_count(rng, graph):
    factors = graph(rng, 160_000)
    X = rng.standard_normal((160_000, 5))
    y = rng.standard_normal(160_000)
    options = {"weights": rng.random(160_000), "cov_type": "cluster", "clusters": factors[-1]}
    results = []
    try:
        for threads in (1, 2, 3, 8):
            fastols.set_num_threads(threads)
            fit = ols(X, y, absorb=factors, **options)
            predictions = fit.predict(X, absorb=factors)
            results.append(np.hstack([fit.coef, fit.stderr, fit.r2, predictions]))
    finally:
        fastols.set_num_threads(None)
    assert_array_equal(results[1:], results[:1] * 3)


def test_progress(rng, capsys):
    columns, _, factors = paired(rng, _random(rng, 1000))
    for progress, is_shown in [(None, False), (False, False), (True, True)]:
        ols(columns[:, :2], columns[:, 2], absorb=factors, progress=progress)
        assert ("2,000 rows" in capsys.readouterr().err) == is_shown


def test_ctrl_c_between_iterations_leaves_later_fits_whole(rng, monkeypatch):
    columns, _, factors = paired(rng, _random(rng, 40_000))
    expected = ols(columns[:, :2], columns[:, 2], absorb=factors)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        target = "fastols._effects.equations.show_progress"
        patch.setattr(target, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            with pytest.raises(KeyboardInterrupt):
                ols(columns[:, :2], columns[:, 2], absorb=factors)
        finally:
            signal.signal(signal.SIGINT, previous)
    assert_array_equal(ols(columns[:, :2], columns[:, 2], absorb=factors).coef, expected.coef)
