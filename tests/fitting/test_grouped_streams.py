"""`grouped` on batches: each fit is that of its group's rows, however they arrive."""

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import fastols
from tests import exact

FEATURES = ["x", "z"]


def cut(frame, size=70):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


STREAMS = {
    "list": cut,
    "one shot": lambda frame: iter(cut(frame)),
    "function": lambda frame: lambda: iter(cut(frame)),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "reader": lambda frame: pa.table(frame).to_reader(70),
    "dataset": lambda frame: pyarrow.dataset.dataset(pa.table(frame).to_batches(70)),
    "duckdb": duckdb.from_df,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=10, sort=False),
}


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 4)), columns=["x", "z", "y", "v"])
    frame["w"] = rng.uniform(0.5, 2, 400)
    frame["firm"] = rng.choice(["c", "a", "d", "b"], 400)
    frame["year"] = rng.integers(2000, 2003, 400)
    return frame


def assert_groups_of(frame, by, fits, target="y", t=..., weights=None, **model):
    groups = frame.groupby(by)
    assert list(fits.keys) == [key for key, _ in groups]
    for f, (_, rows) in enumerate(groups):
        rows = rows.dropna()
        w = rows[weights].to_numpy() if weights else None
        X = rows[FEATURES].to_numpy()
        truth = exact.solve(X, rows[target].to_numpy(), w, errors="ridge" not in model, **model)
        assert fits.nobs[f] == truth.nobs
        np.testing.assert_allclose(fits.coef[f, t], truth.coef, rtol=1e-10)
        np.testing.assert_allclose(fits.intercept[f, t], truth.intercept, rtol=1e-9)
        np.testing.assert_allclose(fits.r2[f, t], truth.r2, atol=1e-12)
        if "ridge" not in model:
            np.testing.assert_allclose(fits.stderr[f, t], truth.stderr, rtol=1e-9)


@pytest.mark.parametrize("by", ["firm", ["year", "firm"], ["firm", "is_odd", "year"]])
@pytest.mark.parametrize("kind", STREAMS)
def test_every_kind_of_stream(frame, kind, by):
    frame["is_odd"] = frame.index % 2
    fits = fastols.grouped("y ~ x + z", data=STREAMS[kind](frame), by=by)
    assert_groups_of(frame, by, fits)
    in_memory = fastols.grouped("y ~ x + z", data=frame, by=by)
    np.testing.assert_allclose(fits.predict(frame), in_memory.predict(frame), atol=1e-13)
    pd.testing.assert_frame_equal(fits.to_frame("pandas"), in_memory.to_frame())


def test_dask_arrays(frame):
    X, y, by = (da.from_array(frame[name].to_numpy(), 90) for name in (FEATURES, "y", "year"))
    assert_groups_of(frame, "year", fastols.grouped(X, y, by=by))
    both = fastols.grouped(X, y, by=[frame["year"], frame["firm"]])
    assert_groups_of(frame, ["year", "firm"], both)
    assert list(both.to_frame("pandas"))[:2] == ["year", "firm"]


@pytest.mark.parametrize("model", [{}, {"ridge": 3.0}, {"intercept": False}])
@pytest.mark.parametrize("kind", ["one shot", "dask"])
def test_weights_missing_rows_and_several_targets(frame, kind, model):
    frame.loc[::9, "x"] = np.nan
    frame.loc[::13, "w"] = 0
    frame.loc[60:150, "firm"] = None
    options = {"by": "firm", "weights": "w", "missing": "drop", **model}
    fits = fastols.grouped(FEATURES, ["y", "v"], data=STREAMS[kind](frame), **options)
    assert_groups_of(frame, "firm", fits, "v", 1, "w", **model)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_units_and_offsets(frame, scale, offset):
    frame["x"] = (frame["x"] * scale + offset).where(frame["firm"] != "a", frame["x"])
    assert_groups_of(frame, "firm", fastols.grouped(FEATURES, "y", data=cut(frame, 7), by="firm"))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("groups", [3, 3000])
def test_long_batches_have_the_same_bits_on_any_threads(rng, on_threads, groups, is_sorted):
    frame = pd.DataFrame(rng.normal(size=(60_000, 2)), columns=["x", "y"])
    frame["key"] = rng.permutation(60_000) % groups * 10**9
    frame = frame.sort_values("key") if is_sorted else frame
    slopes = on_threads(lambda: fastols.grouped("x", "y", data=cut(frame, 14_000), by="key").coef)
    centred = frame[["x", "y"]] - frame.groupby("key").transform("mean")
    sums = centred.mul(centred["x"], axis=0).groupby(frame["key"]).sum()
    np.testing.assert_allclose(slopes[0][:, 0], sums["y"] / sums["x"], atol=1e-13)
    np.testing.assert_array_equal(slopes[1:], [slopes[0]] * 2)


def test_keys_are_matched_by_value():
    keys = [np.array([2, 1], "i1"), np.array([1.0, 2.5]), pd.Categorical([2, 1], [9, 2, 1])]
    batches = [{"key": key, "y": [1.0 + k, 10.0 + k]} for k, key in enumerate(keys)]
    fits = fastols.grouped("y ~ 1", data=map(pd.DataFrame, batches), by="key")
    assert list(fits.keys) == list(fits.to_frame("polars")["key"]) == [1, 2, 2.5]
    np.testing.assert_allclose(fits.intercept, [8, 2, 11])


@pytest.mark.parametrize("empty", [0, 1, 2])
def test_a_batch_with_no_row_to_fit_keeps_its_keys(empty):
    batches = [pl.DataFrame({"key": 1, "g": ["a", "b"], "y": [k, 3.0 * k]}) for k in (1.0, 3.0)]
    batches.insert(empty, pl.DataFrame({"key": [0], "g": [np.nan], "y": [1.0]}))
    with pytest.warns(fastols.RankWarning, match="1 have fewer"):
        fits = fastols.grouped("y ~ g", data=batches, by="key", missing="drop")
    assert list(fits.nobs) == [0, 4]
    np.testing.assert_allclose(fits.params, [[np.nan, np.nan], [2, 4]])


@pytest.mark.parametrize("kind", ["one shot", "dask"])
@pytest.mark.parametrize(("column", "value"), [("x", np.inf), ("w", -1), ("firm", None)])
def test_a_bad_value_is_named_by_its_row(frame, kind, column, value):
    frame.loc[333, column] = value
    with pytest.raises(ValueError, match="row 333"):
        fastols.grouped(FEATURES, "y", data=STREAMS[kind](frame), by="firm", weights="w")


def test_refusals(frame):
    with pytest.raises(ValueError, match="no rows to fit"):
        fastols.grouped("y ~ x", data=iter([]), by="firm")
    with pytest.raises(TypeError, match="by must name its columns"):
        fastols.grouped("y ~ x", data=cut(frame), by=frame["firm"])
    with pytest.raises(ValueError, match="only ols and iv"):
        fastols.grouped("y ~ x | year", data=cut(frame), by="firm")
    with pytest.raises(TypeError, match="rows in memory"):
        fastols.rolling("y ~ x", data=pl.from_pandas(frame).lazy(), window=5)


@pytest.mark.parametrize("arrange", [cut, pd.DataFrame])
def test_progress(frame, capsys, arrange):
    fastols.grouped("y ~ x", data=arrange(frame), by="firm", progress=True)
    assert "400 rows" in capsys.readouterr().err
