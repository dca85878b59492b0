"""A frame's plain columns are described together, and give what their arrays would."""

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
