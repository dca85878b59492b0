"""A frame's plain columns are described together, and give what their arrays would."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from tests import exact

DTYPES = ["f8", "f8", "f8", "f4", "f4", "i1", "i8", "i8", "u2", "f8"]
FRAMES = {
    "pandas, by column": lambda columns: pd.DataFrame(columns, copy=False),
    "pandas, by type": lambda columns: pd.DataFrame(columns).copy(),
    "polars": pl.DataFrame,
    "polars, in chunks": lambda columns: _in_two(pl.DataFrame(columns), pl.concat),
    "arrow": pa.table,
    "arrow, a batch": pa.record_batch,
    "arrow, in chunks": lambda columns: _in_two(pa.table(columns), pa.concat_tables),
}


def _in_two(frame, concatenate):
    return concatenate([frame[:11], frame[11:11], frame[11:]])


@pytest.fixture
def columns(rng):
    features = {f"x{j}": (100 * rng.random(300)).astype(dtype) for j, dtype in enumerate(DTYPES)}
    features["x6"] += 2**60  # which float64 would round
    return features | {"y": rng.normal(size=300)}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("chosen", [range(10), [2, 1, 0], [9, 4, 3, 7, 6], [5]], ids=str)
@pytest.mark.parametrize("first_row", [0, 13])
def test_runs_of_each_type_in_any_order(columns, make, chosen, first_row):
    names = [f"x{j}" for j in chosen]
    frame = make(columns)[first_row:]
    kept = {name: column[first_row:] for name, column in columns.items()}
    fit = fastols.ols(names, "y", data=frame)
    assert exact.solve(tuple(kept[name] for name in names), kept["y"]).error(fit.coef) < 1e-11
    assert_allclose(fit.predict(frame), fit.predict(kept), atol=1e-12)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_null_after_a_like_frame_without_one(make):
    full = {"a": [1.0, 2, 4, 7], "b": [0.0, 1, 0, 3], "y": [1.0, 3, 2, 5]}
    fastols.ols(["a", "b"], "y", data=make(full))
    with pytest.raises(ValueError, match="row 2, column 'b'"):
        fastols.ols(["a", "b"], "y", data=make(full | {"b": [0.0, 1, None, 3]}))


def test_a_fit_of_a_frame_predicts_by_name_whatever_the_order(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 3)), columns=["a", "b", "c"])
    y = rng.normal(size=20)
    fit = fastols.ols(frame, y)
    reordered = pd.DataFrame(frame.to_numpy()[:, ::-1].copy(), columns=["c", "b", "a"])
    assert_allclose(fit.predict(reordered), frame.to_numpy() @ fit.coef + fit.intercept)

    model = fastols.LinearRegression().fit(frame, y)
    assert_array_equal(model.feature_names_in_, ["a", "b", "c"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(reordered)
    assert not hasattr(model.fit(frame.to_numpy(), y), "feature_names_in_")


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("targets", ["x9", ["y", "x0"]], ids=str)
def test_features_targets_and_weights_from_one_frame(columns, make, targets):
    names = ["x7", "x3", "x4", "x1", "x2"]
    fit = fastols.ols(names, targets, data=make(columns), weights="x8")
    of_arrays = fastols.ols(names, targets, data=columns, weights="x8")
    assert fit.params.shape == of_arrays.params.shape
    assert_allclose(fit.params, of_arrays.params, rtol=1e-12)
    assert fit.terms == of_arrays.terms


IN_PLACE = FRAMES | {
    "pandas, by row": lambda columns: pd.DataFrame(
        np.column_stack(list(columns.values())), columns=list(columns), copy=False
    ),
    "pandas, nullable": lambda columns: pd.DataFrame(columns, dtype="Float64").shift(),
}


@pytest.mark.parametrize("make", IN_PLACE.values(), ids=IN_PLACE)
def test_a_large_frame_is_read_in_place(rng, make):
    rows = 200_000
    frame = make(dict(zip("abcy", rng.normal(size=(4, rows)), strict=True)))
    options = {"data": frame, "missing": "drop"}
    for arguments in (["a", "b", "c"], "y"), (["c", "a"], "y"), ["y ~ a + b"]:
        fastols.ols(*arguments, **options)
        tracemalloc.start()
        fastols.ols(*arguments, **options)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 4 * rows  # half of a column


@pytest.mark.parametrize("arguments", [(["a"], "y"), (["a", "b"], "y"), ["y ~ a + b"]], ids=str)
@pytest.mark.parametrize("dtype", ["float64", "Float64"])
def test_names_that_were_overwritten_in_place(rng, arguments, dtype):
    """pandas 2 allows that of any names, and pandas 3 of the array that they were made from."""
    a, b = rng.normal(size=(2, 20))
    names = np.array(["a", "b", "y"], object)
    index = pd.Index(names, dtype=object, copy=False)
    frame = pd.DataFrame(np.column_stack([a, b, 2 * b]), columns=index, dtype=dtype)
    fastols.ols(*arguments, data=frame)
    names[:2] = "b", "a"
    assert fastols.ols(*arguments, data=frame).coef[0] == pytest.approx(2)
    names[0] = "price"
    assert fastols.ols("y ~ .", data=frame).feature_names == ("price", "a")


def test_a_polars_frame_keeps_its_chunks(columns):
    frame = pl.concat([pl.DataFrame(columns)] * 3, rechunk=False)
    assert fastols.ols("y ~ .", data=frame).nobs == 900
    assert fastols.ols(frame.columns[:-1], "y", data=frame).nobs == 900
    assert frame.n_chunks() == 3


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_neighbours_in_a_frame_are_those_in_its_array(rng, make):
    X = rng.normal(size=(40, 3))
    y = rng.normal(size=40)
    frame = make({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]})
    model = fastols.KNeighborsRegressor().fit(frame, y)
    assert_array_equal(model.predict(frame), fastols.KNeighborsRegressor().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(make({"b": X[:, 1], "a": X[:, 0], "c": X[:, 2]}))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int64])
def test_predictions_from_a_short_polars_frame_of_one_type(rng, dtype):
    frame = pl.DataFrame(rng.integers(99, size=(30, 3)), ["a", "b", "c"]).cast(dtype)
    y = rng.normal(size=30)
    fit = fastols.ols(frame, y)
    gap = frame.with_columns(frame["b"].clone().scatter(4, None))
    for model in (fit, fastols.LinearRegression().fit(frame, y)):
        assert_allclose(model.predict(frame), frame.to_numpy() @ fit.coef + fit.intercept)
        with pytest.raises(ValueError, match="row 4, column 'b'"):
            model.predict(gap)
