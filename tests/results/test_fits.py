"""Results of many fits stay with the rows that they belong to."""

import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm

from fastols import RankWarning, cross_validate, grouped, ols, rolling


@pytest.fixture
def panel(rng):
    """Firms' years in order of year, so that the index is not 0, 1, 2, ..."""
    frame = pd.DataFrame({"firm": np.repeat(range(6), 10), "year": np.tile(range(10), 6)})
    frame["x"], frame["y"], frame["z"] = rng.standard_normal((3, 60))
    return frame.sort_values(["year", "firm"])


@pytest.mark.parametrize("index", [None, "year", ["firm", "year"]])
def test_windows_keep_the_pandas_index(panel, index):
    panel = panel.set_index(index, drop=False) if index else panel
    panel["beta"] = rolling("x", "y", data=panel, by=panel["firm"], window=5).to_frame()["x"]
    for firm in range(6):
        last = panel[panel["firm"] == firm].tail(5)
        assert last["beta"].iloc[-1] == pytest.approx(np.polyfit(last["x"], last["y"], 1)[0])
    several = rolling("x", ["y", "z"], data=panel, window=5).to_frame()
    assert several.index.equals(panel.index.repeat(2))


def test_rows_in_another_order_are_refused(panel):
    fits = rolling("x", "y", data=panel, by="firm", window=5)
    expected = fits.predict(panel["x"].to_numpy())
    np.testing.assert_array_equal(fits.predict(panel), expected)
    np.testing.assert_array_equal(fits.predict(panel.set_index(panel.index + 100)), expected)
    other = panel.sort_index()
    with pytest.raises(ValueError, match="index shows"):
        fits.predict(other[["x"]])
    with pytest.raises(ValueError, match="index shows"):
        fits.residuals(other["x"].to_numpy(), other["y"])
    with pytest.raises(ValueError, match="same order"):
        fits.predict(pl.from_pandas(other))


def test_results_share_no_memory_with_the_input(rng):
    X, y = rng.standard_normal((2, 40))
    keys = np.arange(40) % 4
    labels = np.arange(40) * 3
    windows = rolling(pd.Series(X, pd.Index(labels, copy=False)), y, window=5, by=keys)
    groups = grouped(X, y, by=keys)
    expected = windows.predict(X, lag=1)
    keys += 10**9
    labels += 1
    np.testing.assert_array_equal(windows.predict(X, lag=1), expected)
    assert (list(windows.keys[:4]), list(groups.keys)) == ([0, 1, 2, 3], [0, 1, 2, 3])
    assert list(windows.to_frame().index[:2]) == [0, 3]


FRAMES = {
    "windows": lambda panel: rolling("y ~ x", data=panel, window=4),
    "windows out of order": lambda panel: rolling("y ~ x", data=panel, window=4, by="firm"),
    "two targets": lambda panel: rolling("y + z ~ x", data=panel, window=4, by="firm"),
    "groups": lambda panel: grouped("y ~ x", data=panel, by="firm"),
    "one fit": lambda panel: ols("y ~ x", data=panel),
    "a search": lambda panel: cross_validate("y ~ x + z", data=panel, search="lasso"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_changing_a_frame_leaves_its_result_as_it_was(panel, kind):
    result = FRAMES[kind](panel)
    frame = result.to_frame()
    expected = frame.copy(deep=True)
    for name in frame.select_dtypes("number"):
        frame.iloc[:, frame.columns.get_loc(name)] = -7
    pd.testing.assert_frame_equal(result.to_frame(), expected)


def test_a_null_date_key_becomes_a_null():
    days = np.array(["2020-01-01", "NaT", "2020-01-01"], "M8[D]")
    with warnings.catch_warnings(action="error"):
        frame = rolling(None, [1, 2, 3], by=days, window=1, missing="drop").to_frame("pandas")
    assert list(frame["key"].isna()) == [False, True, False]


def assert_inference_of(rows, fits, f):
    for t, target in enumerate(["y", "z"]):
        expected = sm.WLS(rows[target], sm.add_constant(rows["x"]), rows["w"]).fit()
        assert fits.df_resid[f] == expected.df_resid
        np.testing.assert_allclose(fits.pvalues[f, t], expected.pvalues, rtol=1e-9)
        np.testing.assert_allclose(fits.conf_int()[f, t], expected.conf_int(), rtol=1e-9)
        np.testing.assert_allclose(fits.conf_int(level=0.5)[f, t], expected.conf_int(0.5), 1e-9)


def assert_no_inference(fits, f):
    assert np.isnan(fits.pvalues[f]).all()
    assert np.isnan(fits.conf_int()[f]).all()


def test_inference_of_groups(panel, rng):
    panel["w"] = rng.uniform(1, 3, len(panel))
    panel = panel[panel["year"] <= panel["firm"]]
    with pytest.warns(RankWarning, match="1 have fewer"):
        fits = grouped("x", ["y", "z"], data=panel, by="firm", weights="w")
    for firm in range(2, 6):
        assert_inference_of(panel[panel["firm"] == firm], fits, firm)
    np.testing.assert_array_equal(fits.df_resid[:2], [np.nan, 0])
    assert_no_inference(fits, [0, 1])
    one = grouped("x", "z", data=panel[panel["firm"] > 1], by="firm", weights="w")
    np.testing.assert_allclose(one.pvalues, fits.pvalues[2:, 1])
    np.testing.assert_allclose(one.conf_int(), fits.conf_int()[2:, 1])


def test_inference_of_windows(panel, rng):
    panel["w"] = rng.uniform(1, 3, len(panel))
    fits = rolling("x", ["y", "z"], data=panel, by="firm", weights="w", window=6, min_rows=4)
    for f, (firm, year) in enumerate(zip(panel["firm"], panel["year"], strict=True)):
        if year < 3:
            assert_no_inference(fits, f)
        elif firm < 2:
            in_window = (panel["firm"] == firm) & panel["year"].between(year - 5, year)
            assert_inference_of(panel[in_window], fits, f)


def test_petersens_fama_macbeth_estimates(reference_data):
    path = reference_data / "PetersenCL.csv"
    for data in (pd.read_csv(path), pl.scan_csv(path)):
        params = grouped("y ~ x", data=data, by="year").params
        assert list(params.mean(axis=0).round(4)) == [0.0313, 1.0356]
        assert list((params.std(axis=0, ddof=1) / 10**0.5).round(4)) == [0.0234, 0.0333]


def as_lists(frame):
    return pa.table(frame).to_pydict()


@pytest.mark.parametrize("backend", ["polars", "pyarrow"])
def test_a_blank_fit_is_null(panel, backend):
    fits = rolling("x", ["y", "z"], data=panel, window=3)
    columns = as_lists(fits.to_frame(backend))
    assert columns["x"] == [None] * 4 + fits.coef[2:].ravel().tolist()
    assert columns["r2"][:4] == columns["x_stderr"][:4] == [None] * 4
    assert columns["target"] == ["y", "z"] * 60


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["b", None, "a", "b"]),
        pl.Series([2**60 + 1, None, 2**60, 7]),
        pl.Series([True, None, False, True]),
        pl.Series([0.5, None, 2.0, 0.5]),
        pl.Series([datetime(2020, 1, 1, 12), None, datetime(2019, 1, 1), None]),
        pa.array([datetime(2020, 1, 1, 12), None, datetime(2019, 1, 1), None], pa.timestamp("s")),
        pa.array([timedelta(3), None, timedelta(1), None], pa.duration("s")),
    ],
)
def test_keys_come_back_as_they_were(keys, backend):
    expected = pa.array(keys).to_pylist()
    options = {"window": 1, "missing": "drop"}
    alone = rolling(None, [1, 2, 3, 4], by=keys, **options)
    assert as_lists(alone.to_frame(backend))["key"] == expected
    both = as_lists(rolling(None, [1, 2, 3, 4], by=[keys, [5] * 4], **options).to_frame(backend))
    assert both["key0"] == expected
    assert both["key1"] == [None if key is None else 5 for key in expected]


@pytest.mark.parametrize("backend", ["polars", "pyarrow"])
@pytest.mark.parametrize(
    ("keys", "texts"),
    [
        (pd.Series(pd.period_range("2020-01", periods=2, freq="M")), ["2020-01", "2020-02"]),
        (pd.Series(pd.interval_range(0, 2)), ["(0, 1]", "(1, 2]"]),
        ([1, "a"], ["1", "a"]),
        ([1, 10**40], ["1", str(10**40)]),
    ],
)
def test_keys_that_a_library_has_no_type_for_become_text(keys, texts, backend):
    fits = grouped(None, [1, 2], by=keys)
    assert as_lists(fits.to_frame(backend))["key"] == texts
    assert list(fits.to_frame("pandas")["key"]) == list(keys)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_polars_keys_keep_their_types_and_join_back(rng, is_lazy):
    days = pl.Series(np.datetime64("2024-01-01", "ms") + np.arange(40) % 2 * 86_400_000)
    frame = pl.DataFrame(
        {
            "day": days.dt.replace_time_zone("Asia/Tokyo"),
            "ticker": pl.Series(list("bbaa") * 10, dtype=pl.Enum(["b", "a"])),
            "y": rng.normal(size=40),
        }
    )
    data = frame.lazy() if is_lazy else frame
    means = pl.col("y").mean().over("day", "ticker")
    fits = grouped("y ~ 1", data=data, by=["day", "ticker"]).to_frame()
    effects = ols("y ~ 1 | day:ticker", data=data).effects["day:ticker"]
    joined = frame.join(fits, on=["day", "ticker"]).join(effects, on=["day", "ticker"])
    assert len(joined) == 40
    for name in ("intercept", "effect"):
        np.testing.assert_allclose(joined[name], joined.select(means)["y"])
