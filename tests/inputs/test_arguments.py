"""A table reads its arguments' own values, names and indexes."""

import gc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols._inputs.arguments import read_table

FEATURES = {
    "C order": lambda X: X,
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "one column": lambda X: X[:, 0],
}


@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_each_length_reads_its_own_values(rng, features, dtype):
    for rows in (7, 300, 7):
        X = (100 * rng.random((rows, 3))).astype(dtype)
        y = rng.normal(size=rows)
        weights = rng.random(rows)
        expected = np.column_stack([weights, features(X), y]).T
        table = read_table(features(X), y, None, weights)
        del X, y, weights
        gc.collect(0)
        assert_array_equal(table.values(), expected)
        assert_array_equal(table.without_features().values(), expected[[0, -1]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_that_differ_only_in_their_names(rng, make):
    a, b, y = rng.normal(size=(3, 20))
    first = fastols.ols(make({"a": a, "b": b}), y)
    second = fastols.ols(make({"b": a, "c": b}), y)
    assert (first.feature_names, second.feature_names) == (("a", "b"), ("b", "c"))
    swapped = fastols.ols(["a", "b"], "y", data=make({"b": b, "a": a, "y": y}))
    assert_array_equal(swapped.params, first.params)


def test_pandas_names_that_are_equal_but_print_differently(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    for columns in ([0, 1], [0.0, 1.0], [False, True], ["0", None]):
        frame = pd.DataFrame(X, columns=columns)
        assert fastols.ols(frame, y).feature_names == tuple(map(str, frame.columns))


def test_another_index_is_refused_but_by_estimators(rng):
    X = pd.DataFrame(rng.normal(size=(9, 2)))
    y = pd.Series(rng.normal(size=9))
    moved = y.set_axis(range(1, 10))
    with pytest.raises(ValueError, match="index of y differs"):
        fastols.ols(X, moved)
    with pytest.raises(ValueError, match="index of weights differs"):
        fastols.ols(X.to_numpy(), y, weights=moved.abs())
    assert_allclose(fastols.LinearRegression().fit(X, moved).coef_, fastols.ols(X, y).coef)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(8), "but weights has 8"), (np.ones((9, 2)), "must be one column")],
)
def test_weights_of_another_shape(rng, weights, message):
    with pytest.raises(ValueError, match=message):
        fastols.ols(rng.normal(size=(9, 2)), rng.normal(size=9), weights=weights)


def test_named_weights_are_found_again(rng):
    frame = pd.DataFrame(rng.random((20, 3)), columns=["x", "y", "w"])
    fit = fastols.ols(["x"], "y", data=frame, weights="w")
    given = fit.influence(frame, weights=frame["w"])
    assert_array_equal(fit.influence(frame).leverage, given.leverage)


def test_a_series_whose_name_is_missing(rng):
    x, y = (pd.Series(rng.normal(size=12), name=pd.NA) for _ in range(2))
    keys = pd.Series(np.arange(12) % 2, name=pd.NA)
    times = pd.Series(np.arange(12), name=pd.NA)
    assert_array_equal(fastols.ols(x, y).params, fastols.ols(x.values, y.values).params)
    assert fastols.ols(x.astype("Float64"), y).nobs == 12
    assert len(fastols.grouped(x, y, by=keys)) == 2
    assert fastols.rolling(x, y, on=times, window=5).nobs[-1] == 5


@pytest.mark.filterwarnings("error")
def test_times_with_a_zone_are_refused_without_a_warning():
    with pytest.raises(TypeError, match="holds times"):
        fastols.ols(pd.Series(pd.date_range("2020", periods=9, tz="UTC")), np.arange(9))
