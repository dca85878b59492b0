"""Whichever way the engine takes to a window, it keeps the promise of a fit of those rows alone."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from fastols import rolling
from fastols._core.checks import checked_model
from fastols._groups.sorted_rows import empty_results, read_table_and_model
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._windows.window_loop import Windows
from fastols._windows.window_runs import run_windows
from tests import exact
from tests.differential.promises import Allowance, Promise

pytestmark = pytest.mark.filterwarnings("ignore::fastols.RankWarning")

HORIZON = 1075  # half-lives


def assert_within(actual, expected, allowed, what):
    both_blank = np.isnan(actual) & np.isnan(expected)
    assert np.all((np.abs(actual - expected) <= allowed) | both_blank), (what, actual, expected)


@dataclass
class Series:
    """The arguments of `rolling`, and the truth about each window."""

    X: np.ndarray
    y: np.ndarray
    window: int | None = None
    half_life: float | None = None
    weights: np.ndarray | None = None
    by: np.ndarray | None = None
    intercept: bool = True
    ridge: float = 0.0
    missing: str = "raise"

    def fit(self):
        return rolling(**vars(self), min_rows=1)

    def rows_of(self, last):
        """Those that are fitted, and the decay of their weights."""
        rows = np.arange(last + 1)
        if self.by is not None:
            rows = rows[self.by[rows] == self.by[last]]
        rows = rows[-(self.window or len(rows)) :]
        halvings = np.arange(len(rows))[::-1] / (self.half_life or math.inf)
        counts = ~np.isnan(np.column_stack([self.X[rows], self.y[rows]])).any(axis=1)
        counts &= halvings < HORIZON
        if self.weights is not None:
            counts &= self.weights[rows] > 0
        return rows[counts], 0.5 ** halvings[counts]

    def check_window(self, fits, last):
        rows, decay = self.rows_of(last)
        assert fits.nobs[last] == len(rows), last
        if not len(rows):
            assert np.isnan(fits.params[last]).all()
            return
        weights = decay if self.weights is None else decay * self.weights[rows]
        for t, y in enumerate(np.atleast_2d(self.y[rows].T)):
            model = self.intercept, self.ridge
            truth = exact.solve(self.X[rows], y, weights, *model, errors=True, anchors=True)
            allowed = Allowance(truth, Promise.ONE_PASS, self.ridge)
            assert_within(np.atleast_2d(fits.coef[last])[t], truth.coef, allowed.coef, last)
            if self.intercept:
                doubt = allowed.predictions(np.zeros((1, len(truth.coef))), truth.intercept)
                assert_within(np.ravel(fits.intercept[last])[t], truth.intercept, doubt, last)
            assert_within(np.ravel(fits.r2[last])[t], truth.r2, allowed.r2, last)
            if not self.ridge:
                assert fits.rank[last] == truth.rank, last
                self._check_errors(fits, last, t, allowed, decay)

    def _check_errors(self, fits, last, t, allowed, decay):
        truth = allowed.truth
        effective = decay.sum() ** 2 / (decay @ decay)
        if effective < truth.rank + 0.01:
            return
        sigma = truth.residual_norm / math.sqrt(effective - truth.rank)
        doubt = allowed.residual_norm / math.sqrt(effective - truth.rank)
        stderr = np.atleast_2d(fits.stderr[last])[t]
        assert_within(stderr, sigma * truth.unit_stderr, doubt * truth.unit_stderr, last)
        rescale = math.sqrt(effective / decay.sum())
        assert_within(np.ravel(fits.sigma[last])[t], sigma * rescale, doubt * rescale, last)

    def check(self, *places):
        """The windows that end at these rows, and at the last."""
        fits = self.fit()
        for last in (*places, len(self.y) - 1):
            self.check_window(fits, last)


def noisy(rng, rows, features):
    X = rng.standard_normal((rows, features)) + rng.uniform(-3, 3, features)
    return X, X @ rng.standard_normal(features) + rng.standard_normal(rows)


MODELS = {
    "plain": {},
    "no intercept": {"intercept": False},
    "ridge": {"ridge": 0.7},
    "decay": {"half_life": 9.5},
    "all three": {"intercept": False, "ridge": 0.7, "half_life": 9.5},
}
for_each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@for_each_model
@pytest.mark.parametrize(
    ("features", "targets"),
    [(1, 1), (1, 2), (2, 2), (3, 1), (3, 3), (4, 1), (5, 4), (7, 1), (8, 1)],
)
def test_widths_around_whole_quads(rng, features, targets, model):
    X, y = noisy(rng, 61, features)
    Y = y[:, None] + rng.standard_normal((61, targets))
    Series(X, Y, 21, **model).check(12, 20, 33)


@pytest.mark.parametrize("half_life", [None, 4.0])
@pytest.mark.parametrize("window", [1, 7, 200, None])
def test_no_features(rng, window, half_life):
    Series(np.empty((700, 0)), rng.standard_normal(700), window, half_life).check(0, 1, 255, 256)


@pytest.mark.parametrize("half_life", [None, 9.5])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_constant_column_as_the_intercept(rng, place, half_life):
    X, y = noisy(rng, 600, 3)
    with_constant = np.insert(X, place, -2.5, axis=1)
    for window in (15, 200):
        Series(with_constant, y, window, half_life, intercept=False).check(9, 256, 300)


@pytest.mark.parametrize("half_life", [None, 300.0])
@pytest.mark.parametrize("window", [3, 127, 129, 130, 256, 257, 385, 386, 2048, 2049, 3100, None])
def test_windows_around_each_threshold(rng, window, half_life):
    """Of a stretch's shared rows, a chunk, and the tree. The last vector is not full."""
    X, y = noisy(rng, 4099, 2)
    Series(X, y, window, half_life).check(511, 512, 2047, 2048, 3073, 4096)


@for_each_model
@pytest.mark.parametrize("window", [10, 150])
def test_rows_left_out_at_the_boundaries(rng, window, model):
    X, y = noisy(rng, 1100, 2)
    weights = rng.uniform(0.5, 2, 1100)
    X[[0, 9, 10, 255, 256], 1] = np.nan
    y[500:700] = np.nan  # a chunk starts among these
    weights[[1, 19, 20, 127, 128, *range(760, 790)]] = 0
    series = Series(X, y, window, weights=weights, missing="drop", **model)
    series.check(0, 1, 9, 10, 20, 128, 255, 256, 257, 503, 512, 660, 699, 705, 768, 789, 795)


@pytest.mark.parametrize("wild", [1e15, 1e75, 1e100, 1e200])
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("window", [20, 300])
def test_an_outlier_enters_and_leaves(rng, wild, column, window):
    """One is among the rows that choose a chunk's units, and one is not."""
    table = np.column_stack(noisy(rng, 1300, 2))
    table[[515, 900], column] = wild
    edges = np.add.outer([515, 900], [-1, 0, 7, window - 1, window])
    Series(table[:, :2], table[:, 2], window).check(*edges.ravel())


@pytest.mark.parametrize("size", [1e-60, 1e-75, 1e-80, 1e-100, 1e-170])
@pytest.mark.parametrize("window", [20, 300])
def test_a_column_that_is_tiny_for_a_while(rng, size, window):
    X, y = noisy(rng, 1000, 2)
    X[30:500, 0] *= size
    X[530:900, 0] *= size
    Series(X, y, window).check(35, 400, 500, 503, 515, 540, 900, 905)


@for_each_model
@pytest.mark.parametrize(
    ("of_x", "of_y", "of_weights"),
    [(1e150, 1e-100, 1), (1e-150, 1e-200, 1), (1, 1e100, 1e-200), (1e-20, 1, 1e250)],
)
def test_extreme_units(rng, of_x, of_y, of_weights, model):
    X, y = noisy(rng, 600, 2)
    weights = of_weights * rng.uniform(0.5, 2, 600)
    for window in (20, 300):
        Series(of_x * X, of_y * y, window, weights=weights, **model).check(30, 256)


@pytest.mark.parametrize("wild", [1e30, 1e100, 1e137])
@pytest.mark.parametrize("features", [1, 2])
def test_wild_rows_that_their_weights_tame(rng, features, wild):
    X, y = noisy(rng, 200, features)
    sizes = np.where(np.isin(np.arange(200), [42, 109]), wild, 1.0)  # one is second in its tail
    Series(X * sizes[:, None], y * sizes, 20, weights=sizes**-2).check(42, 43, 55, 61, 62, 109, 125)


@pytest.mark.parametrize("half_life", [None, 30.0])
@pytest.mark.parametrize("step", [1, 10**9 + 1, 86_400 * 10**9 + 1])
@pytest.mark.parametrize("noise", [0, 1, 1000])
def test_nanoseconds(rng, step, noise, half_life):
    ticks = np.arange(3000) + rng.integers(2, size=3000)
    times = 1_700_000_000_000_000_001 + step * ticks
    y = 3 * ticks + rng.integers(noise + 1, size=3000)
    for window in (12, 400):
        Series(times[:, None], y, window, half_life).check(20, 255, 700, 1500)


@for_each_model
def test_times_far_apart_beside_another_feature(rng, model):
    times = 86_400 * 10**9 * np.arange(20_000) + rng.integers(10**12, size=20_000)
    X = np.column_stack([times, rng.integers(100, size=20_000)])
    Series(X, rng.standard_normal(20_000), 12, **model).check(2000, 2490, 4990)


@for_each_model
def test_float32(rng, model):
    X, y = noisy(rng, 600, 3)
    Series((X + 100).astype("float32"), y.astype("float32"), 30, **model).check(40, 256)


@pytest.mark.parametrize("half_life", [None, 9.5])
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_a_constant_target(rng, value, half_life):
    X, y = noisy(rng, 900, 2)
    y[100:600] = value
    for window in (20, 200):
        Series(X, y, window, half_life).check(400, 512, 599, 600)


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [20, 200])
def test_columns_that_are_dependent_for_a_while(rng, window, intercept, dtype):
    X = rng.integers(-9, 9, (1200, 3)).astype(dtype)
    X[100:400, 2] = X[100:400, 0] - 3 * X[100:400, 1]
    X[500:800, 1] = 7
    X[900:1150, 0] = 0
    series = Series(X, rng.standard_normal(1200), window, intercept=intercept)
    series.check(350, 399, 400, 760, 799, 800, 1149, 1150)


@for_each_model
@pytest.mark.parametrize("window", [5, None])
def test_many_short_series(rng, window, model):
    by = np.arange(300).repeat(rng.integers(1, 9, 300))
    X, y = noisy(rng, len(by), 1)
    Series(X, y, window, by=by, **model).check(*range(250, 270))


@pytest.mark.parametrize("window", [40, 2500, None])
@pytest.mark.parametrize("half_life", [0.01, 0.3, 1, 2.7, 60, 1e4, 1e9])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_half_lives(rng, half_life, window, is_weighted):
    X, y = noisy(rng, 3300, 1)
    weights = rng.uniform(0.01, 2, 3300) if is_weighted else None
    Series(X, y, window, half_life, weights).check(5, 1080, 2950)


@pytest.mark.filterwarnings("ignore::fastols.AccuracyWarning")  # the outlier fades slowly
@pytest.mark.parametrize("half_life", [None, 0.5, 40.0])
@pytest.mark.parametrize("window", [9, 300, None])
@pytest.mark.parametrize("features", [1, 5])
def test_the_same_bits_at_any_thread_count(rng, on_threads, features, window, half_life):
    X, y = noisy(rng, 6003, features)
    X[1000:1400, 0] = 1
    X[3000, 0] = 1e200
    y[rng.random(6003) < 0.05] = np.nan
    first, *others = on_threads(Series(X, y, window, half_life, missing="drop").fit)
    for fits in others:
        for name in ("params", "stderr", "sigma", "r2", "nobs", "rank"):
            np.testing.assert_array_equal(getattr(fits, name), getattr(first, name))


@pytest.mark.parametrize("longest", [3, 60, 400, 5000])
@pytest.mark.parametrize("features", [1, 3])
def test_any_ranges_of_rows(rng, features, longest):
    """Starts that fall, and stops that repeat or leap."""
    X, y = noisy(rng, 9000, features)
    X[4000:4500, 0] = 2  # some need care
    stops = np.sort(np.r_[rng.integers(1, 9001, 600), np.arange(4100, 4400)])
    starts = np.maximum(stops - rng.integers(longest // 3, longest + 1, len(stops)), 0)
    request = Request(X, y, None, None, None, "raise", True, "by")
    table, model = read_table_and_model(request, checked_model(True, 0.0))
    results = empty_results(Schema.of(table, True, 0.0), table.terms, 1, len(stops), 1)
    none = np.empty(0, np.int64)
    run_windows(table, Windows(len(stops), starts, stops, 0, none), none, model, results)
    np.testing.assert_array_equal(results.nobs[0, : len(stops)], stops - starts)
    for w, rows in enumerate(map(slice, starts, stops)):
        slopes = np.linalg.lstsq(X[rows] - X[rows].mean(axis=0), y[rows], rcond=1e-12)[0]
        np.testing.assert_allclose(results.params[1:, w], slopes, rtol=1e-7, atol=1e-9)


def test_a_ridge_does_not_make_up_for_a_row_for_each_dummy(rng):
    data = {"y": rng.standard_normal(9), "x": rng.standard_normal(9), "g": np.arange(9) % 2}
    fits = rolling("y ~ x + C(g)", data=data, window=None, ridge=1.0)
    assert np.isnan(fits.r2).tolist() == [True] * 2 + [False] * 7
