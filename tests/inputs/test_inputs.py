"""Every container gives the answer of its values as a float64 array, without being copied."""

import datetime
import itertools
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastols
from fastols import ols
from tests import exact

FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "dict": dict,
}


def assert_same(X, values, y):
    fit, expected = ols(X, y), ols(np.array(values, np.float64), y)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-12)
    np.testing.assert_allclose(
        fit.predict(X), expected.predict(np.array(values, np.float64)), atol=1e-12
    )


@pytest.mark.parametrize(
    "dtype",
    ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", ">f8", ">i2", "O"],
)
def test_dtypes(rng, dtype):
    values = rng.uniform(0 if "u" in dtype else -120, 120, (301, 3))
    X = (values > 0 if dtype == "?" else values).astype(dtype)
    assert_same(X, X, rng.standard_normal(301))


def test_layouts(rng, tmp_path):
    big, y = rng.standard_normal((602, 22)), rng.standard_normal(301)
    X = big[:301, :11].copy()
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)
    views = [
        np.asfortranarray(X),
        big[::2, ::2],
        big[:301, 3:14],
        X[::-1, ::-1],
        X[:, 0],
        X.tolist(),
    ]
    for view in [
        *views,
        unaligned,
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X, copy=False),
    ]:
        assert_same(view, view, y)


def test_frames_of_plain_numbers(rng):
    X, y = rng.standard_normal((301, 4)), rng.standard_normal(300)
    table = pa.table(dict(zip("abcd", X.T, strict=True)))
    chunked = pa.concat_tables([table[1:77], table[77:77], table[77:]])
    for frame in (table[1:], chunked, pl.from_arrow(table)[1:], table.to_pandas()[1:]):
        assert_same(frame, X[1:], y)
        for names, columns in [("bc", [1, 2]), ("dacb", [3, 0, 2, 1])]:
            fit = ols(list(names), y, data=frame)
            np.testing.assert_allclose(fit.params, ols(X[1:, columns], y).params, rtol=1e-12)


def test_half_floats_keep_their_special_values():
    x = np.array([6e-8, -3e-5, 65504, 0], np.float16)
    assert fastols.metrics.mean_absolute_error(x, x.astype(float)) == 0
    with pytest.raises(ValueError, match="infinity at row 1"):
        ols(np.array([1, np.inf, 2], np.float16), [1, 2, 3])


@pytest.mark.parametrize("start", [-(2**63) + 5, 1_700_000_000_000_000_001, 2**64 - 10**6])
def test_large_integers_are_shifted_before_they_round(rng, start):
    steps = rng.integers(0, 1000, 50)
    x = np.array([start + int(step) for step in steps], np.uint64 if start > 2**63 else np.int64)
    z, y = rng.standard_normal(50), steps + rng.standard_normal(50)
    assert exact.solve((x, z), y).error(ols({"x": x, "z": z}, y).coef) < 1e-14
    assert fastols.metrics.mean_absolute_error(x, x + x.dtype.type(3)) == 3


@pytest.mark.parametrize("kind", FRAMES)
def test_mixed_frames_and_names(rng, kind):
    columns = {
        "a": rng.random(500, np.float32),
        "b": rng.integers(9, size=500),
        "c": rng.random(500) < 0.5,
    }
    y, w = rng.standard_normal(500), rng.random(500)
    values = np.column_stack(list(columns.values()))
    assert_same(FRAMES[kind](columns), values, y)
    frame = FRAMES[kind](
        {"text": ["t", "s"] * 250, "y": y, "w": w} | dict(reversed(columns.items()))
    )
    fit = ols(["a", "b", "c"], "y", data=frame, weights="w")
    np.testing.assert_allclose(fit.params, ols(values, y, weights=w).params, rtol=1e-12)
    assert (fit.feature_names, fit.terms) == (("a", "b", "c"), ("intercept", "a", "b", "c"))
    np.testing.assert_allclose(fit.predict(frame), fit.predict(values))
    np.testing.assert_allclose(fit.predict({"c": 1, "a": 0.5, "b": 2}), fit.predict([0.5, 2, 1]))
    assert ols("a", ["y", "w"], data=frame).coef.shape == (2, 1)
    with pytest.raises(ValueError, match="no column named 'd'"):
        ols(["a", "d"], "y", data=frame)
    encoded = ols(["a", "text"], "y", data=frame)
    assert encoded.terms == ("intercept", "a", "text[T.t]")
    assert exact.solve((columns["a"], np.tile([1, 0], 250)), y).error(encoded.coef) < 1e-13
    with pytest.raises(TypeError, match=r"y, column 'text', holds text"):
        ols("a", "text", data=frame)
    with pytest.raises(TypeError, match=r"column 'text', holds text.*dummies"):
        fastols.gradient_descent(frame, y)


def test_nulls_in_chunked_and_nullable_columns(rng):
    n = 1000
    values = np.column_stack([rng.integers(99, size=n), rng.random(n) < 0.5, rng.random(n)])
    mask, y = rng.random((n, 3)) < 0.02, rng.standard_normal(n)
    mask[:300, 0] = False
    arrays = [
        pa.array(values[:, j].astype(t), mask=mask[:, j]) for j, t in enumerate(["i4", "?", "f8"])
    ]
    cuts = [[0, 3, 3, 300, n], [0, 129, 131, n], [0, n]]
    chunked = [
        pa.chunked_array([a[i:j] for i, j in itertools.pairwise(c)])
        for a, c in zip(arrays, cuts, strict=True)
    ]
    table, kept = pa.table(chunked, names=list("abc")), ~mask.any(axis=1)
    nullable = {
        pa.int32(): pd.Int32Dtype(),
        pa.bool_(): pd.BooleanDtype(),
        pa.float64(): pd.Float64Dtype(),
    }
    frames = [
        table.to_pandas(types_mapper=mapper) for mapper in (nullable.get, pd.ArrowDtype, None)
    ]
    row, column = np.argwhere(mask)[0]
    for X in [table, pl.from_arrow(table, rechunk=False), *frames, np.ma.array(values, mask=mask)]:
        fit = ols(X, y, missing="drop")
        assert fit.n_dropped == n - kept.sum()
        np.testing.assert_allclose(fit.params, ols(values[kept], y[kept]).params, rtol=1e-12)
        np.testing.assert_array_equal(np.isnan(fit.predict(X)), ~kept)
        with pytest.raises(ValueError, match=f"row {row}, column ({column}|'{'abc'[column]}')"):
            ols(X, y)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_series_of_other_types(series):
    decimals = series([Decimal("1.5"), Decimal("2.5"), Decimal("4.5")])
    assert fastols.simple(decimals, series([3, 5, 9])).slope == 2
    assert fastols.metrics.mean_absolute_error(series([1, 2, 4]), decimals) == 0.5
    with pytest.raises(TypeError, match="X holds times"):
        ols(series([datetime.datetime(2020, 1, day) for day in (1, 2, 3)]), [1, 2, 3])


@pytest.mark.parametrize(
    "column",
    [pd.Series([7, 5, 7], dtype="category"), pl.Series(["7", "5", "7"], dtype=pl.Categorical)],
)
def test_categoricals_are_never_read_as_their_numbers(column):
    fit = ols(column, [4, 1, 6])
    assert fit.terms == ("intercept", "x0[T.7]")
    np.testing.assert_allclose(fit.params, [1, 4])
    np.testing.assert_allclose(fit.predict(column), [5, 1, 5])
    with pytest.raises(TypeError, match=r"categories.*dummies"):
        fastols.simple(column, [4, 1, 6])
    with pytest.raises(TypeError, match="y holds categories"):
        ols([4, 1, 6], column)


def test_pandas_indexes_must_agree():
    X, y = pd.DataFrame({"a": [1, 2, 4]}), pd.Series([1, 2, 3], index=[2, 1, 0])
    with pytest.raises(ValueError, match="index of y differs"):
        ols(X, y)
    assert fastols.metrics.mean_absolute_error(X["a"], y) == pytest.approx(1 / 3)


def test_nothing_is_copied(rng):
    X, y = rng.random((500_000, 4), np.float32), rng.random(500_000)
    columns = dict(zip("abcd", X.T.copy(), strict=True))
    frames = [make(columns) for make in FRAMES.values()]
    for source in [X, X.astype(">f8"), pd.DataFrame(columns).astype("Float32"), *frames]:
        ols(source, y)
        tracemalloc.start()
        ols(source, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 8


def test_large_python_integers():
    x, y = [17 * 10**17 + i for i in range(50)], np.arange(50)
    for boxed in (
        np.array(x, object),
        [None, *x[1:]],
        [*x[:-1], np.nan],
        [np.nan, *x[1:]],
        pd.Series(x, dtype=object),
    ):
        assert ols(boxed, y, missing="drop").coef[0] == 1
