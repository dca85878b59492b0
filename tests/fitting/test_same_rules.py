"""Groups, windows, streams and estimators follow the rules of `ols`, also on hard data."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse
from pytest import approx  # noqa: PT013

import fastols
from fastols import AccuracyWarning, RankWarning, grouped, ols, rolling
from tests import exact, exact_inference


def by_accumulator(X, y, weights=None, intercept=True, cuts=(2,)):
    total = fastols.Accumulator(intercept)
    for rows in np.split(np.arange(len(y)), cuts):
        total.update(X[rows], y[rows], weights=None if weights is None else weights[rows])
    return total.solve().coef


def by_stream(X, y, weights):
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    table = columns | {"y": y, "w": weights}
    batches = [{name: v[rows] for name, v in table.items()} for rows in (slice(3), slice(3, None))]
    return ols(list(columns), "y", data=batches, weights="w").coef


def by_partial_fit(X, y, weights):
    model = fastols.LinearRegression().partial_fit(X[:3], y[:3], weights[:3])
    return model.partial_fit(X[3:], y[3:], weights[3:]).coef_


WEIGHTED_FITS = {
    "ols": lambda X, y, w: ols(X, y, weights=w).coef,
    "qr": lambda X, y, w: ols(X, y, weights=w, solver="qr").coef,
    "accumulator": by_accumulator,
    "stream": by_stream,
    "partial_fit": by_partial_fit,
    "grouped": lambda X, y, w: grouped(X, y, weights=w, by=np.zeros(len(y))).coef[0],
    "rolling": lambda X, y, w: rolling(X, y, weights=w, window=len(y)).coef[-1],
    "expanding": lambda X, y, w: rolling(X, y, weights=w, window=None, min_rows=len(y)).coef[-1],
}


@pytest.mark.parametrize("fit", WEIGHTED_FITS.values(), ids=WEIGHTED_FITS)
def test_one_row_that_outweighs_the_rest(fit):
    x = np.arange(1.0, 7)[:, None]
    weights = np.array([1e40, 1, 1, 1, 1, 1])
    assert fit(x, np.array([2.0, 1, 4, 3, 6, 5]), weights) == approx([37 / 55], rel=1e-13)


@pytest.mark.parametrize("fit", WEIGHTED_FITS.values(), ids=WEIGHTED_FITS)
@pytest.mark.parametrize("heavy", [1e13, 1e40, 1e200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "row"), [(12, 0), (12, 7), (700, 699)])
def test_a_heavy_row_hides_no_correlated_column(rng, fit, heavy, dtype, n, row):
    X = (rng.standard_normal((n, 1)) + 0.03 * rng.standard_normal((n, 3)) + 5).astype(dtype)
    y = X.sum(axis=1) + rng.standard_normal(n)
    weights = rng.uniform(0.5, 2, n)
    weights[row] = heavy
    assert exact.solve(X, y, weights).error(fit(X, y, weights)) < 1e-11


def test_a_heavy_row_makes_no_column_the_intercept():
    x = np.arange(1, 7, dtype=np.float32)
    y = np.array([2.0, 1, 4, 3, 6, 5])
    options = {"weights": np.array([1e13, 1, 1, 1, 1, 1]), "intercept": False}
    truth = exact.solve(x, y, **options)
    assert ols(x, y, **options).coef == approx(truth.coef, rel=1e-13)
    assert ols(x, y, **options).rss == approx(truth.rss, rel=1e-9)
    assert by_accumulator(x, y, **options) == approx(truth.coef, rel=1e-13)


def last_fits(X, y, **options):
    """The group and the window that hold all the rows."""
    return [
        (grouped(X, y, by=np.zeros(len(y)), **options), 0),
        (rolling(X, y, window=len(y), min_rows=len(y) - 1, **options), -1),
    ]


@pytest.mark.parametrize("n", [7, 40])
def test_a_gap_in_the_constant_column_drops_its_row(rng, n):
    X = np.column_stack([rng.standard_normal(n), np.full(n, 2.0)])
    y = rng.standard_normal(n)
    X[3, 1] = np.nan
    truth = exact.solve(np.delete(X, 3, axis=0), np.delete(y, 3), intercept=False, errors=True)
    for fits, f in last_fits(X, y, intercept=False, missing="drop"):
        assert fits.nobs[f] == n - 1
        assert fits.coef[f] == approx(truth.coef, rel=1e-12)
        assert fits.stderr[f] == approx(truth.stderr, rel=1e-10)


def test_two_constant_columns_share_by_minimum_norm(rng):
    X = np.column_stack([np.full(30, 3.0), rng.standard_normal(30), np.ones(30)])
    y = rng.standard_normal(30) + 5
    by = np.arange(30) // 15
    X[by == 1, 2] = rng.standard_normal(15)  # so it is constant in one group only
    with pytest.warns(RankWarning, match="1 have dependent"):
        groups = grouped(X, y, by=by, intercept=False)
    with pytest.warns(RankWarning):
        windows = rolling(X, y, window=15, intercept=False)
    for g in (0, 1):
        expected = exact.solve(X[by == g], y[by == g], intercept=False).coef
        assert groups.coef[g] == approx(expected, rel=1e-11)
        assert windows.coef[15 * g + 14] == approx(expected, rel=1e-11)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_groups_and_windows_are_right_or_warn(seed):
    rng = np.random.default_rng(seed)
    X = exact.conditioned(rng, 60, 4, 10 ** rng.uniform(11.5, 13))
    y = X.sum(axis=1) + rng.standard_normal(60)
    truth = exact.solve(X, y)
    for call in (lambda: grouped(X, y, by=np.zeros(60)), lambda: rolling(X, y, window=60)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AccuracyWarning)
            fits = call()
        assert caught or fits.rank[-1] < 5 or truth.error(fits.coef[-1]) < 1e-11


def test_a_long_window_that_misses_1e_6_warns(rng):
    X = exact.conditioned(rng, 6000, 3, 1e12)
    with pytest.warns(AccuracyWarning, match="Of 6,000 windows, 1 are so ill-conditioned"):
        rolling(X, X.sum(axis=1) + rng.standard_normal(6000), window=6000)


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("start", [1_700_000_000_000_000_001, 2**63 + 12345])
@pytest.mark.parametrize("form", ["columns", "matrix", "sparse", "grouped"])
def test_times_beside_dummies_with_no_intercept(rng, n, start, form):
    dtype = np.uint64 if start > 2**63 else np.int64
    times = dtype(start) + rng.integers(10**7, size=n).astype(dtype)
    X = np.column_stack([times, (np.arange(n)[:, None] % 3 == np.arange(3)).astype(dtype)])
    y = (times - dtype(start)) / 1e7 + rng.standard_normal(n)
    if form == "grouped":
        coef = grouped(X, y, by=np.arange(n) * 0, intercept=False).coef[0]
    else:
        forms = {"columns": dict(enumerate(X.T)), "matrix": X, "sparse": scipy.sparse.csr_array(X)}
        coef = ols(forms[form], y, intercept=False).coef
    assert exact.solve(X, y, intercept=False).error(coef) < 1e-11


def test_two_columns_of_times_that_span_years(rng):
    begin = 1_600_000_000_000_000_000 + rng.integers(10**17, size=500)
    X = np.column_stack([begin, begin + rng.integers(10**9, size=500)])
    y = (X[:, 1] - X[:, 0]) / 1e9 + 0.1 * rng.standard_normal(500)
    assert exact.solve(X, y).error(ols(X, y).coef) < 1e-11


@pytest.mark.parametrize("window", [5, 20, 120])
@pytest.mark.parametrize("ridge", [1e-14, 1e-7])
def test_sigma_of_exact_windows_under_a_tiny_ridge(rng, window, ridge):
    X = rng.integers(-9, 9, (150, 2)).astype(float)
    y = X @ [2, -1] + 3
    fits = rolling(X, y, window=window, ridge=ridge)
    for i in range(window - 1, 150, 7):
        rows = slice(i + 1 - window, i + 1)
        expected = exact.solve(X[rows], y[rows], ridge=ridge).residual_norm / np.sqrt(window - 3)
        assert fits.sigma[i] == approx(expected, rel=1e-7, abs=0)


def test_rss_of_a_stream_under_a_small_ridge(rng):
    X = rng.integers(-9, 9, (50, 2)).astype(float)
    y = X @ [2, -1] + 3
    fit = fastols.Accumulator().update(X, y).solve(ridge=1e-6)
    assert fit.rss == approx(exact.solve(X, y, ridge=1e-6).rss, rel=1e-5, abs=0)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_a_term_that_a_perfect_fit_does_not_need_has_no_t(scale):
    X = np.array([[8, 6], [0, 5], [0, 6], [2, 2], [0, 6]]) * scale
    y = 2 * X[:, 0] + 1
    for fits, f in last_fits(X, y):
        assert np.isnan(fits.tvalues[f, 2])
        assert (fits.tvalues[f, :2] > 1e12).all()


@pytest.mark.parametrize("wild", [1e200, -1e300])
@pytest.mark.parametrize("column", [0, 2])
def test_expanding_windows_past_a_wild_value(rng, wild, column):
    rows = rng.standard_normal((5000, 3))
    rows[100, column] = wild
    fits = rolling(rows[:, :2], rows[:, 2], window=None)
    for i in (99, 100, 101, 2500, 4999):
        assert exact.solve(rows[: i + 1, :2], rows[: i + 1, 2]).error(fits.coef[i]) < 1e-12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_estimator_says_when_rounding_hides_a_column(rng, dtype):
    years = np.arange(2000.0, 2025)
    X = np.column_stack([years, years**2, years**3]).astype(dtype)
    y = ((years - 2012) / 10) ** 3 + 0.1 * rng.standard_normal(25)
    hidden = pytest.warns(RankWarning, match="float64") if dtype == np.float32 else nullcontext()
    with hidden:
        model = fastols.LinearRegression().fit(X, y)
    assert model.rank_ == (2 if dtype == np.float32 else 3)
    assert fastols.LinearRegression().fit(X[:, [0, 0]], y).rank_ == 1  # quietly


def test_a_window_too_long_to_count():
    with pytest.raises(ValueError, match="window is too large"):
        rolling([1, 2, 3], [1, 2, 4], window=10**30)


@pytest.mark.filterwarnings("ignore::fastols.RankWarning", "ignore::fastols.AccuracyWarning")
def test_collinear_columns_stay_out_of_a_dependence_beside_them(rng):
    for _ in range(30):
        x = rng.standard_normal(30)
        g = rng.permutation(30) % 6
        X = np.column_stack([x, x + 3e-6 * rng.standard_normal(30), np.eye(6)[g, 1:], g >= 3])
        y = rng.standard_normal(30)
        expected = exact_inference.regress(X[:, :-1], y).stderr()[1] * np.sqrt(
            (30 - 8) / (2400 - 8)
        )
        fit = fastols.Accumulator().update(np.tile(X, (80, 1)), np.tile(y, 80)).solve()
        assert fit.stderr[1] == pytest.approx(expected, rel=1e-8)
