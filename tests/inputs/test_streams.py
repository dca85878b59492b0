"""Batches, streams and Dask give the answer of one fit."""

import copy
import os
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import fastols
from fastols import Accumulator, ols
from fastols._solvers import accumulated
from tests import exact

NAMES = ["a.b", 'c"; --', "^d$"]


@pytest.mark.parametrize("seed", range(30))
def test_any_split_merged_in_any_order(seed):
    rng = np.random.default_rng(seed)
    n, p = int(rng.choice([40, 500, 12_000])), int(rng.integers(2, 5))
    X = exact.conditioned(rng, n, p, 10.0 ** (seed % 6))
    if seed % 2:  # a trend far from 0, and a step that is constant within batches
        X = np.column_stack(
            [X, 1e9 + np.arange(n) * 10.0 ** rng.uniform(-2, 3), np.arange(n) > n // 3]
        )
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = (
        Z @ rng.standard_normal(X.shape[1])
        + 10 ** rng.uniform(-8, 0) * rng.standard_normal(n)
        + 1e4
    )
    w = rng.integers(0, 4, n) if seed % 3 == 0 else np.ones(n)
    cuts = np.sort([*rng.integers(n, size=rng.choice([1, 30])), 1, 2])
    parts = [Accumulator().update(X[i], y[i], weights=w[i]) for i in np.split(np.arange(n), cuts)]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))) + parts.pop(rng.integers(len(parts))))
    with warnings.catch_warnings(action="ignore", category=fastols.AccuracyWarning):
        fit, truth, kappa = (
            pickle.loads(pickle.dumps(parts[0])).solve(),
            exact.solve(X, y, w),
            np.linalg.cond(Z),
        )
    unexplained = truth.residual_norm / truth.target_spread / np.sqrt(w.sum())
    assert truth.error(fit.coef) < max(1e-11, 1e-15 * (kappa + kappa**2 * unexplained))
    assert (fit.nobs, fit.rss) == pytest.approx((np.count_nonzero(w), truth.rss), rel=1e-6, abs=0)


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (False, 0), (True, 3)])
@pytest.mark.parametrize("in_place", [False, True])
def test_one_row_at_a_time(rng, scale, intercept, ridge, in_place):
    X, y = rng.standard_normal((60, 3)) * [1, scale, 1] + [5, 0, 0], rng.standard_normal(60)
    X[:20, 1] = 0
    total = sum(Accumulator(intercept).update(X[i : i + 1], y[i : i + 1]) for i in range(60))
    if in_place:
        total = Accumulator(intercept)
        for i in range(60):
            total.update(X[i : i + 1], y[i : i + 1])
    fit, expected = total.solve(ridge), ols(X, y, intercept=intercept, ridge=ridge)
    np.testing.assert_allclose([*fit.params, fit.r2], [*expected.params, expected.r2], rtol=1e-10)
    if not ridge:
        np.testing.assert_allclose(
            [*fit.stderr, fit.aic], [*expected.stderr, expected.aic], rtol=1e-10
        )


def test_large_integers_and_dependent_columns(rng):
    i, y = np.arange(50), rng.standard_normal(50)
    frame = pd.DataFrame(
        {"t": 1_700_000_000_000_000_001 + 7 * i, "odd": i % 2, "even": 1 - i % 2, "y": y}
    )
    with pytest.warns(fastols.RankWarning, match="'odd', 'even'"):
        fit = ols(["t", "odd", "even"], "y", data=[frame[k : k + 3] for k in range(0, 50, 3)])
    assert (
        exact.solve(tuple(frame[c].to_numpy() for c in ("t", "odd", "even")), y).error(fit.coef)
        < 1e-12
    )


def test_a_failed_update_changes_nothing():
    total = Accumulator().update({"a": [1, 2, 4], "b": [0, 1, 0]}, [1, 2, 3])
    before = pickle.dumps(total)
    for X, message in [
        ({"a": [1, 2], "b": [1, np.inf]}, "infinity at row 1"),
        ({"b": [1, 2], "a": [1, 2]}, "columns must be the same"),
        ([1, 2], "columns must be the same"),
    ]:
        with pytest.raises(ValueError, match=message):
            total.update(X, [1, 2])
    assert pickle.dumps(total) == before
    total.update(np.ones((2, 2)), [np.nan] * 2, missing="drop").update(np.ones((0, 2)), [])
    assert (total.solve().nobs, total.solve().n_dropped) == (3, 2)
    with pytest.raises(ValueError, match="no rows"):
        Accumulator().solve()
    with pytest.raises(ValueError, match="intercept"):
        total + Accumulator(intercept=False)


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.standard_normal((3000, 3)), columns=NAMES)
    frame["y"] = frame.sum(axis=1) + rng.standard_normal(3000)
    keys = {"firm": rng.choice(list("abcdefghij"), 3000), "part": np.arange(3000) // 1000}
    return frame.assign(w=rng.random(3000), **keys)


def sources(frame, folder):
    table = pa.Table.from_pandas(frame)
    ds.write_dataset(
        table,
        folder,
        format="parquet",
        partitioning=["part"],
        partitioning_flavor="hive",
        max_rows_per_group=400,
        min_rows_per_group=400,
        preserve_order=True,
    )
    dataset = ds.dataset(folder, partitioning="hive")
    return {
        "dataset": dataset,
        "filtered": dataset.filter(ds.field("w") >= 0),
        "duckdb": duckdb.read_parquet(f"{folder}/*/*.parquet", hive_partitioning=True),
        "lazy": pl.scan_parquet(folder),
        "list": table.to_batches(700),
        "function": lambda: table.to_reader(700),
        "dask": dd.from_pandas(frame, npartitions=11),
    }


@pytest.mark.parametrize(
    "errors",
    [
        {},
        {"cov_type": "HC3"},
        {"cov_type": "cluster", "clusters": "firm"},
        {"cov_type": "cluster", "clusters": ["firm", "part"]},
    ],
)
def test_every_source(frame, tmp_path, errors):
    expected = ols(NAMES, "y", data=frame, weights="w", **errors)
    for name, data in sources(frame, tmp_path).items():
        fit = ols(NAMES, "y", data=data, weights="w", **errors)
        np.testing.assert_allclose(
            [fit.params, fit.stderr], [expected.params, expected.stderr], rtol=1e-10, err_msg=name
        )
        assert fit.terms == expected.terms


def test_errors_name_the_row_in_the_whole_stream(frame, tmp_path):
    frame.loc[2500, "y"] = np.inf
    for data in sources(frame, tmp_path).values():
        with pytest.raises(ValueError, match="y has infinity at row 2500"):
            ols(NAMES, "y", data=data)
        with pytest.raises(ValueError, match="no column named 'z'"):
            ols("z", "y", data=data)


def test_one_shot_streams(frame):
    reader = pa.Table.from_pandas(frame).to_reader(500)
    for errors in ({"cov_type": "HC1"}, {"cov_type": "HAC", "lags": 1}):
        with pytest.raises(ValueError, match=errors["cov_type"]):
            ols(NAMES, "y", data=reader, **errors)
    assert ols(NAMES, "y", data=reader).nobs == 3000
    with pytest.raises(ValueError, match="spent"):
        ols(NAMES, "y", data=reader)
    shrinking = iter([[frame], [frame[:9]]])
    with pytest.raises(ValueError, match="3,000 rows when first read, but 9"):
        ols(NAMES, "y", data=lambda: next(shrinking), cov_type="HC0")
    with pytest.raises(TypeError, match="open it first"):
        ols(NAMES, "y", data="rows.parquet")


def test_progress(frame, capsys):
    for progress, shown in [(None, False), (False, False), (True, True)]:
        ols(NAMES, "y", data=[frame, frame], progress=progress)
        assert ("6,000 rows" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(("asked", "own"), [("X", "x"), ("gdp", "GDP")])
def test_a_name_in_another_case_is_suggested(asked, own):
    relation = duckdb.sql(f"select range as {own}, range as y from range(5)")
    for data in (relation, relation.df()):
        for arguments in ([f"y ~ {asked}"], [asked, "y"]):
            with pytest.raises(ValueError, match=f"Did you mean '{own}'"):
                ols(*arguments, data=data)


def test_dask_arrays_and_series(frame):
    X, y, w = (frame[c].to_numpy() for c in (NAMES, "y", "w"))
    expected, lazy = ols(X, y, weights=w).params, dd.from_pandas(frame, npartitions=4)
    fits = [
        ols(da.from_array(X, chunks=(700, 2)), da.from_array(y, chunks=450), weights=w),
        ols(lazy[NAMES], lazy["y"], weights=lazy["w"]),
        ols(lazy[NAMES].values, lazy["y"].values, weights=lazy["w"].values),
    ]
    np.testing.assert_allclose([fit.params for fit in fits], [expected] * 3, rtol=1e-11)
    with pytest.raises(ValueError, match="y has 5"):
        ols(da.from_array(X), y[:5])


def test_a_cluster_that_loses_a_worker(frame, tmp_path):
    from distributed import Client, LocalCluster

    X, y, marker = frame[NAMES].to_numpy(), frame["y"].to_numpy(), tmp_path / "killed"

    def die_once(block, block_id=None):
        time.sleep(0.02)
        if block_id[0] == 6 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        rows = da.from_array(X, chunks=(250, 3)).map_blocks(die_once, meta=X[:0])
        fit = ols(rows, y, cov_type="HC1")
    expected = ols(X, y, cov_type="HC1")
    assert marker.exists()
    np.testing.assert_allclose(
        [fit.params, fit.stderr], [expected.params, expected.stderr], rtol=1e-11
    )


def test_dask_beside_columns_in_memory(frame):
    options = {"cov_type": "cluster", "clusters": frame["firm"], "weights": pl.Series(frame["w"])}
    fit = ols(frame[NAMES], da.from_array(frame["y"].to_numpy(), chunks=700), **options)
    np.testing.assert_allclose(fit.stderr, ols(frame[NAMES], frame["y"], **options).stderr)
    for lazy in (dd.from_pandas(frame[NAMES]), pl.from_pandas(frame).lazy()):
        with pytest.raises(TypeError, match="not in memory"):
            fit.predict(lazy)


def test_batches_that_differ_in_small_ways(frame):
    x = 1e8 + np.arange(200) / 100
    total = Accumulator().update(np.float32([np.nan]), [0], missing="drop").update(x, x)
    assert total.solve().coef[0] == pytest.approx(1)
    with pytest.raises(ValueError, match="columns must be the same"):
        Accumulator().update(NAMES, "y", data=frame).update(NAMES, "w", data=frame)
    days = pl.Series([None, *np.arange(2999) % 4], dtype=pl.Int64).cast(pl.Datetime("ns"))
    dated = pl.from_pandas(frame).with_columns(day=days)
    options = {"cov_type": "cluster", "clusters": "day", "missing": "drop"}
    fit = ols(NAMES, "y", data=[dated[:1000], dated[1000:]], **options)
    np.testing.assert_allclose(fit.stderr, ols(NAMES, "y", data=dated, **options).stderr)


@pytest.mark.parametrize("start", [1e9, 1_700_000_000_000_000_001])
def test_many_short_updates_of_a_trend(rng, start):
    t, z = start + np.arange(20_000), rng.standard_normal(20_000)
    y, total = np.arange(20_000) / 1e4 + z + rng.standard_normal(20_000) + 1e6, Accumulator()
    for i in range(0, 20_000, 4):
        total.update({"t": t[i : i + 4], "z": z[i : i + 4]}, y[i : i + 4])
    truth = exact.solve((t, z), y)
    assert truth.error(total.solve().coef) < 1e-12
    assert (total.nobs, total.solve().rss) == pytest.approx((20_000, truth.rss), rel=1e-12)


@pytest.mark.parametrize("rows", [50, 20_000])
def test_updates_from_many_threads(rng, rows):
    X = rng.standard_normal((100, rows, 2))
    y = X.sum(axis=2) + rng.standard_normal((100, rows))
    total = Accumulator(intercept=False)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(total.update, X, y))
    finally:
        sys.setswitchinterval(interval)
    assert total.nobs == y.size
    expected = np.linalg.lstsq(X.reshape(-1, 2), y.ravel())[0]
    np.testing.assert_allclose(total.solve().coef, expected, rtol=1e-11)


def test_batches_are_summarised_in_parallel(rng, monkeypatch):
    both_inside = threading.Barrier(2, timeout=60)
    triangle_of = accumulated.triangle_of

    def meet(*arguments, **options):
        both_inside.wait()
        return triangle_of(*arguments, **options)

    monkeypatch.setattr(accumulated, "triangle_of", meet)
    X = rng.random((2, 20_000))
    total = Accumulator()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(total.update, X, X))
    assert total.nobs == 40_000


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_a_copy_goes_its_own_way(clone):
    total = Accumulator().update([1, 2], [1, 3])
    assert clone(total).update([3, 4, 5], [2, 3, 5]).solve().params == pytest.approx([0.4, 0.8])
    assert total.nobs == 2
