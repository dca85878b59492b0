"""Streams and Dask give the fit of the same rows in memory."""

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import RankWarning, ols
from fastols._effects import absorbing

ROWS = 900


@pytest.fixture
def data(rng):
    """Sorted by worker, so that each batch has new levels. Some rows are singletons or missing."""
    worker = np.sort(rng.integers(0, 250, ROWS))
    data = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=["y", "a", "b"])
    data["worker"] = worker
    data["firm"] = [f"firm {k}" for k in worker // 20 + rng.integers(0, 3, ROWS)]
    data["day"] = (np.datetime64("2024-01-01") + rng.integers(0, 4, ROWS)).astype("M8[us]")
    data["town"] = worker // 10
    data["kind"] = rng.choice(["p", "q", "r"], ROWS)
    data["w"] = rng.integers(0, 9, ROWS) / 4
    data.loc[::41, "a"] = np.nan
    data.loc[::53, "firm"] = None
    return data


def in_batches(data, rows=200):
    return [data[start : start + rows] for start in range(0, len(data), rows)]


SOURCES = {
    "frames": lambda data, path: in_batches(data),
    "pyarrow": lambda data, path: pyarrow.dataset.dataset(path),
    "polars": lambda data, path: pl.scan_parquet(path),
    "duckdb": lambda data, path: duckdb.connect().read_parquet(str(path)),
    "dask": lambda data, path: dd.from_pandas(data, npartitions=3),
}


def assert_same(fit, expected):
    assert fit.terms == expected.terms
    for name in ("nobs", "n_dropped", "n_singletons", "df_resid", "df_test"):
        assert getattr(fit, name) == getattr(expected, name)
    for name in ("coef", "stderr", "r2", "r2_within"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9)
    for name, frame in expected.effects.items():
        assert_allclose(fit.effects[name]["effect"], frame["effect"], rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b | worker + firm", {}),
        ("y ~ a + kind | worker", {"cov_type": "HC3", "weights": "w"}),
        ("y ~ a | worker + firm:day", {"cov_type": "cluster", "clusters": ["town", "firm"]}),
    ],
)
def test_sources(data, tmp_path, source, formula, options):
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    stream = SOURCES[source](data, tmp_path / "rows.parquet")
    expected = ols(formula, data=data, missing="drop", **options)
    fit = ols(formula, data=stream, missing="drop", **options)
    assert expected.n_singletons
    assert_same(fit, expected)
    assert_allclose(fit.predict(data), expected.predict(data), atol=1e-8)


def test_dask_arrays_and_lists_of_columns(data):
    data = data.dropna()
    X = data[["a", "b"]].to_numpy()
    y = data.y.to_numpy()
    keys = data[["worker", "town"]].to_numpy() % [250, 1] + np.outer(np.arange(len(y)) % 5, [0, 1])
    expected = ols(X, y, absorb=keys)
    arrays = da.from_array(X, chunks=(300, 1)), da.from_array(y, chunks=250)
    columns = [da.from_array(keys[:, 0], chunks=400), keys[:, 1]]
    for absorb in (da.from_array(keys, chunks=(200, 1)), columns, keys, list(keys.T)):
        assert_same(ols(*arrays, absorb=absorb), expected)
    lazy = dd.from_pandas(data, npartitions=3)
    fit = ols(lazy[["a", "b"]], lazy.y, absorb=[lazy.worker, (lazy.kind, lazy.day)])
    assert_same(fit, ols("y ~ a + b | worker + kind:day", data=data))


def test_hard_columns_in_batches(data):
    data["y"] += 1e12 * np.sin(data.worker)
    data["b"] = np.cos(data.worker) + data.day.dt.day / 3
    with pytest.warns(RankWarning, match="absorb 'b'"):
        expected = ols("y ~ a + b | worker + day", data=data, missing="drop")
    with pytest.warns(RankWarning, match="absorb 'b'"):
        fit = ols("y ~ a + b | worker + day", data=in_batches(data), missing="drop")
    assert_allclose(fit.coef, expected.coef, rtol=1e-10)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-10)


def test_the_errors_of_a_near_perfect_fit_in_batches(data):
    data["y"] = 0.3 * data.b + np.sin(data.worker) + 1e-7 * data.y
    options = {"cov_type": "cluster", "clusters": "town"}
    expected = ols("y ~ b | worker + day", data=data, **options)
    fit = ols("y ~ b | worker + day", data=dd.from_pandas(data, npartitions=3), **options)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-8)


def test_batches_may_hold_their_keys_in_different_types(data):
    data = data.dropna().sample(frac=1, random_state=0)
    first, second, third = in_batches(data, 300)
    second = second.astype({"worker": float, "firm": "category", "day": "M8[s]"})
    third = pl.from_pandas(third).cast({"worker": pl.UInt8, "day": pl.Date})
    formula = "y ~ a | worker + firm:day"
    options = {"cov_type": "cluster", "clusters": "worker"}
    fit = ols(formula, data=[first, second, third], **options)
    assert_same(fit, ols(formula, data=data, **options))


def test_passes_and_cells_do_not_grow_with_repeated_rows(data, monkeypatch):
    data = data.dropna()
    passes = []
    cells = []
    read_panel = absorbing.read_panel

    def counting(*arguments):
        panel = read_panel(*arguments)
        cells.append(len(panel.cells.others))
        return panel

    def opened(copies):
        passes.append(copies)
        return iter([data] * copies)

    monkeypatch.setattr(absorbing, "read_panel", counting)
    few = ols("y ~ a | worker + firm", data=lambda: opened(2))
    many = ols("y ~ a | worker + firm", data=lambda: opened(25))
    assert_allclose(many.coef, few.coef, rtol=1e-10)
    assert_array_equal(passes, [2] * 4 + [25] * 4)
    assert max(cells) <= 2 * len(data.drop_duplicates(["worker", "firm"]))


def test_what_a_stream_does_not_allow(data):
    with pytest.raises(ValueError, match="can be read once"):
        ols("y ~ b | worker", data=iter(in_batches(data)))
    with pytest.raises(ValueError, match=r"row 212, column 'firm'"):
        ols(
            "y ~ b | firm",
            data=in_batches(data.assign(firm=data.firm.where(data.index > 200, "a"))),
        )
    with pytest.raises(TypeError, match="absorb must name"):
        ols("b", "y", data=in_batches(data), absorb=data.worker.to_numpy())
    shrinking = iter(range(ROWS, 0, -1))
    with pytest.raises(ValueError, match="read again"):
        ols("y ~ b | town", data=lambda: data[: next(shrinking)])
