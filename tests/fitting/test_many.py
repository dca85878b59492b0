"""Every window and every group equals the exact fit of its rows."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastols import RankWarning, grouped, rolling
from tests import exact

pytestmark = pytest.mark.filterwarnings("ignore::fastols.RankWarning")


def assert_exact(fits, f, rows, X, y, fewest, *, intercept, ridge, missing, weights=None):
    w = np.ones(len(X)) if weights is None else weights
    counted = ~np.isnan(np.column_stack([X, y])).any(axis=1) & (w > 0)
    rows = rows[counted[rows]]
    assert fits.nobs[f] == len(rows)
    if len(rows) < fewest:
        assert np.isnan(fits.params[f]).all()
        return
    truths = [
        exact.solve(X[rows], target, w[rows], intercept, ridge, errors=not ridge, anchors=True)
        for target in np.atleast_2d(y[rows].T)
    ]
    assert fits.rank[f] == truths[0].rank
    params = np.array([t.fractions[1 - intercept :] for t in truths], float)
    np.testing.assert_allclose(
        np.atleast_2d(fits.params[f]), params, rtol=1e-8, atol=1e-10 * abs(params).max()
    )
    np.testing.assert_allclose(fits.r2[f], [t.r2 for t in truths], atol=1e-9)
    np.testing.assert_allclose(fits.sigma[f], [t.sigma for t in truths], rtol=1e-7, atol=1e-12)
    if not ridge:
        stderr = [t.stderr for t in truths]
        np.testing.assert_allclose(np.atleast_2d(fits.stderr[f]), stderr, rtol=1e-7, atol=1e-10)


def panel(seed, n):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 8))
    X = rng.standard_normal((n, p)) + np.arange(n)[:, None] * rng.choice([0, 0.1], p)
    options = {"intercept": seed % 4 > 0, "ridge": 0.7 * (seed % 7 == 3), "missing": "drop"}
    if seed % 3 == 0:
        X[:, 0] = rng.random(n) < 0.05  # constant in many windows
    if seed % 8 == 0:
        X = np.column_stack([X, np.full(n, 2.0)])
    y = X.sum(axis=1) + rng.standard_normal(n)
    y = np.column_stack([y, y[::-1]]) if seed % 5 == 0 else y
    if seed % 2:
        options["weights"] = rng.integers(0, 9, n) / 3
        X[rng.random(n) < 0.05, -1] = np.nan
    return rng, X, y, options


@pytest.mark.parametrize("seed", range(28))
def test_windows(seed):
    rng, X, y, options = panel(seed, 150)
    window = [3, 8, 9, 16, 17, 37, 64, None, 200][seed % 9]
    by = rng.integers(3, size=150) if seed % 4 == 2 else np.zeros(150, int)
    fewest = min(window or 99, int(rng.integers(2, 12)))
    fits = rolling(X, y, window=window, min_rows=fewest, by=by if by.any() else None, **options)
    for i in range(150):
        rows = np.flatnonzero(by[: i + 1] == by[i])[-(window or 150) :]
        assert_exact(fits, i, rows, X, y, fewest, **options)


@pytest.mark.parametrize("window", [252, 3000, None])
def test_windows_across_chunks_and_threads(window, on_threads):
    _, X, y, options = panel(1, 9000)
    fits, *others = on_threads(lambda: rolling(X, y, window=window, min_rows=20, **options))
    assert all(np.array_equal(fits.params, other.params, equal_nan=True) for other in others)
    for i in [*range(2040, 2060), *range(0, 9000, 97), 8999]:
        assert_exact(fits, i, np.arange(i + 1)[-(window or 9000) :], X, y, 20, **options)


@pytest.mark.parametrize("wild", [1e12, 1e200])
def test_one_wild_value_spoils_no_other_window(rng, wild):
    X, y = rng.standard_normal((200, 2)), rng.standard_normal(200)
    X[50, 0], y[120] = wild, wild
    fits = rolling(X, y, window=20)
    assert np.isnan(fits.params[:19]).all()
    for i in range(19, 200):
        assert exact.solve(X[i - 19 : i + 1], y[i - 19 : i + 1]).error(fits.coef[i]) < 1e-12


def test_a_window_with_no_valid_rows():
    y = np.array([1, 3, np.nan, np.nan, 2, 6])
    fits = rolling(np.arange(6), y, window=2, missing="drop")
    np.testing.assert_allclose(fits.coef[:, 0], [np.nan, 2, np.nan, np.nan, np.nan, 4])
    assert list(fits.nobs) == [1, 2, 1, 0, 1, 2]
    with pytest.raises(ValueError, match=r"y has .*NaN.* row 2"):
        rolling(np.arange(6), y, window=2)


@pytest.mark.parametrize(
    "x",
    [
        1_700_000_000_000_000_001 + 3 * np.arange(90),
        1e-170 * np.arange(90),
        1e170 * np.arange(90),
        2e14 + np.arange(90),
    ],
)
@pytest.mark.parametrize("constant", [False, True])
def test_offsets_and_units(rng, x, constant):
    y, by = rng.standard_normal(90), np.arange(90) % 3
    X = {"x": x, "one": np.ones(90)} if constant else x
    windows, groups = (
        rolling(X, y, window=30, intercept=not constant),
        grouped(X, y, by=by, intercept=not constant),
    )
    assert exact.solve(x[60:], y[60:]).error(windows.coef[-1, :1]) < 1e-13
    assert exact.solve(x[1::3], y[1::3]).error(groups.coef[1, :1]) < 1e-13


@pytest.mark.parametrize("seed", range(24))
def test_groups(seed):
    rng, X, y, options = panel(seed, 700)
    by = rng.geometric(0.2, 700)
    by = np.sort(by) if seed % 6 == 1 else by
    fits = grouped(X, y, by=by, **options)
    assert list(fits.keys) == sorted(set(by))
    for g, key in enumerate(fits.keys):
        assert_exact(fits, g, np.flatnonzero(by == key), X, y, len(fits.terms), **options)


def test_groups_keep_the_promise_of_a_single_fit(rng, on_threads):
    sizes, conditions = [60, 60, 60, 300, 40_000], [1e3, 1e5, 1e9, 1e4, 1e2]
    X = (
        np.vstack([exact.conditioned(rng, n, 3, c) for n, c in zip(sizes, conditions, strict=True)])
        + 5
    )
    by, order = np.repeat(range(5), sizes), rng.permutation(len(X))
    X, by, y = X[order], by[order], X[order].sum(axis=1) + 1e-9 * rng.standard_normal(len(X))
    fits, *others = on_threads(lambda: grouped(X, y, by=by))
    assert all(np.array_equal(fits.params, other.params) for other in others)
    for g in range(5):
        truth = exact.solve(X[by == g], y[by == g], errors=True)
        assert truth.error(fits.coef[g]) < 1e-11
        np.testing.assert_allclose(fits.stderr[g], truth.stderr, rtol=1e-6)


def test_one_warning_for_undersized_and_singular_groups():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = grouped([1, 1, 2, 5, 5], [9, 1, 3, 2, 4], by=[0, 1, 1, 2, 2])
    assert [w.category for w in caught] == [RankWarning]
    np.testing.assert_allclose(fits.params, [[np.nan, np.nan], [-1, 2], [3, 0]])


LETTERS = ["b", "a", None, "b", "a", "c", "c"]


@pytest.mark.parametrize(
    "by",
    [
        LETTERS,
        np.array(LETTERS),
        pd.Series(LETTERS),
        pd.Series(LETTERS, dtype="category"),
        pl.Series(LETTERS),
        pl.Series([2, 1, None, 2, 1, 3, 3]),
        pa.array(LETTERS).dictionary_encode(),
        pa.chunked_array([LETTERS[:3], LETTERS[3:]]),
        [0.0, -1.5, np.nan, -0.0, -1.5, 1e300, 1e300],
        np.array([0.0, -1.5, np.nan, -0.0, -1.5, 1e300, 1e300]),
        np.array(["2021", "2020", "NaT", "2021", "2020", "2030", "2030"], "M8[ns]"),
        pd.Series([5, -(2**62), None, 5, -(2**62), 2**62, 2**62], dtype="Int64"),
        pd.DataFrame({"u": [1, 1, 1, 1, 1, 2, 2], "v": ["y", "x", None, "y", "x", "x", "x"]}),
    ],
)
def test_keys_of_any_type(by):
    x, y = np.array([0, 0, 9, 1, 1, 0, 1]), np.array([0, 0, 9, 2, 1, 0, 3])
    fits = grouped(x, y, by=by, missing="drop")
    np.testing.assert_allclose(fits.coef[:, 0], [1, 2, 3])
    np.testing.assert_allclose(fits.predict(x, by=by), np.where(x == 9, np.nan, y), atol=1e-12)
    windows = rolling(x, y, window=2, by=by, missing="drop")
    np.testing.assert_allclose(windows.coef[:, 0], [np.nan] * 3 + [2, 1, np.nan, 3])
    assert (len(fits.to_frame()), len(windows.to_frame("polars"))) == (3, 7)
    with pytest.raises(ValueError, match=r"by has a missing value.* row 2"):
        grouped(x, y, by=by)


def test_many_scattered_keys(rng):
    keys = rng.integers(-(2**62), 2**62, 5000)[rng.integers(5000, size=30_000)]
    y = rng.standard_normal(len(keys))
    fits, means = grouped(None, y, by=keys), pd.Series(y).groupby(keys).mean()
    np.testing.assert_array_equal(fits.keys, means.index)
    np.testing.assert_allclose(fits.intercept, means, atol=1e-14)


def test_frames_predictions_and_lags(rng):
    frame = pl.DataFrame(
        {"firm": list("ab") * 10, "x": rng.random(20), "r2": rng.random(20), "y": rng.random(20)}
    )
    X, y = frame["x", "r2"].to_numpy(), frame["y"].to_numpy()
    fits = pickle.loads(pickle.dumps(rolling(["x", "r2"], "y", data=frame, by="firm", window=5)))
    expected = fits.intercept[:-2] + (fits.coef[:-2] * X[2:]).sum(axis=1)
    np.testing.assert_allclose(fits.predict(frame, lag=1), [np.nan, np.nan, *expected])
    np.testing.assert_allclose(fits.residuals(frame, y, by="firm", lag=1)[2:], y[2:] - expected)
    table = fits.to_frame()
    assert (type(table), table.columns[:4], table.width) == (
        pl.DataFrame,
        ["firm", "intercept", "x", "r2"],
        11,
    )
    groups = grouped(["x", "r2"], "y", data=frame, by="firm")
    expected = exact.solve(X[::2], y[::2]).predict(tuple(X[::2].T))
    np.testing.assert_allclose(groups.predict(frame)[::2], expected)
    assert np.isnan(groups.predict(X[:1], by=["unseen"])).all()
    for call, message in [
        (lambda: groups.predict(X), "by must give"),
        (lambda: groups.predict(frame, lag=1), "lag"),
        (lambda: fits.predict(X[:3]), "20 windows"),
        (lambda: rolling(X, y, window=0), "window must be at least 1"),
        (lambda: rolling(X, y, window=3, min_rows=4), "cannot exceed"),
        (lambda: grouped(X, y, by=[1, 2]), "by has 2"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("start", [1_700_000_000_000_000_001, -(2**63) + 1, 2**64 - 10**18])
@pytest.mark.parametrize("shuffled", [False, True])
def test_integers_far_from_each_other_stay_exact(rng, start, shuffled):
    i = rng.permutation(200) if shuffled else np.arange(200)
    t = np.array(
        [start + int(k) + 10**17 * int(k // 100) for k in i], "u8" if start > 2**63 else "i8"
    )
    t[i == 0], z, later = 0, i / 1.0, i >= 100
    for X, y in [(t, z), (z, t)]:
        groups = grouped(X, y, by=later)
        assert groups.coef[1, 0] == pytest.approx(1, rel=1e-13)
        assert abs(groups.residuals(X, y, by=later)[later]).max() < 1e-9
        for window in (5, 30):
            windows = rolling(X, y, window=window, by=later if shuffled else None)
            clean = np.flatnonzero(later)[window:]
            np.testing.assert_allclose(windows.coef[clean, 0], 1, rtol=1e-12)
            assert abs(windows.residuals(X, y)[clean]).max() < 1e-9
    np.testing.assert_allclose(
        rolling(np.sort(t), np.arange(200), window=5).coef[110:-1], 1
    )  # the 0 may sort last


def test_residuals_far_from_zero(rng):
    x, y, by = 2e14 + np.arange(90), rng.standard_normal(90), np.zeros(90)
    expected = y - exact.solve(x, y).predict((x,))
    np.testing.assert_allclose(grouped(x, y, by=by).residuals(x, y, by=by), expected, atol=1e-12)
    last = rolling(x, y, window=None).residuals(x, y)[-1]
    assert last == pytest.approx(expected[-1], abs=1e-12)


def test_dates_match_across_containers():
    days = [datetime.date(2020, 1, day) for day in (1, 1, 2, 2)]
    frame = pl.DataFrame({"day": [*days, None], "h": [0] * 5, "y": [1, 3, 5, 7, 9]})
    fits = grouped(None, "y", data=frame, by="day", missing="drop")
    for by in (days, pl.Series(days), pd.to_datetime(days), np.array(days, "M8[ns]")):
        np.testing.assert_allclose(fits.predict(np.empty((4, 0)), by=by), [2, 2, 6, 6])
    both = grouped(None, "y", data=frame.to_arrow(), by=["day", "h"], missing="drop")
    assert both.to_frame()["day"].to_pylist() == days[::2]
    windows = rolling(None, "y", data=frame, by="day", window=1, missing="drop")
    assert windows.to_frame()["day"].to_list() == [*days, None]


def test_large_integer_keys_stay_apart():
    for by in ([5, 2**63, 2**63 + 1], pd.array([2**60, 2**60 + 1, 5, None], "Int64")):
        assert len(grouped(None, np.ones(len(by)), by=by, missing="drop")) == 3
    with pytest.raises(TypeError, match="nested"):
        grouped(None, [1, 2], by=pl.Series([[1], [2]]))


def test_long_groups_side_by_side_and_one_on_all_threads(rng, on_threads):
    keys = rng.permutation(np.repeat(np.arange(8), [6000] * 7 + [20_000]))
    X, y = rng.normal(size=(len(keys), 50)), rng.normal(size=len(keys))
    first, *others = on_threads(lambda: grouped(X, y, by=keys).params)
    assert all(np.array_equal(first, other) for other in others)
    for key, params in enumerate(first):
        design = np.c_[np.ones(len(X)), X][keys == key]
        assert np.abs(params - np.linalg.lstsq(design, y[keys == key])[0]).max() < 1e-14
