import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from fastols import grouped, ols, rolling
from tests.service.tables import (
    EVERY_KIND,
    FRAMES,
    arrow,
    collected,
    flights,
    pieces,
    with_gaps,
)

FORMULAS = [
    "delay ~ distance + hour + w",
    "np.log(delay) ~ distance * carrier + np.sqrt(w) + origin",
    "delay ~ distance + w | carrier + origin",
]


def assert_column(table, name, values):
    assert_array_equal(table[name].to_numpy(), values, strict=True)


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("formula", FORMULAS)
def test_batches_get_the_bits_of_predict_and_gaps_are_null(rng, kind, formula):
    fit = ols(formula, data=flights(rng, 300), missing="drop")
    frame = with_gaps(flights(rng, 500, "ABCDE"))
    for unseen in (None, "average"):
        given = EVERY_KIND[kind](frame)
        result = fit.with_predictions(given, residual="error", unseen=unseen)
        is_kept = kind in (*FRAMES, "lazy", "dask")
        assert type(result) is (type(given) if is_kept else pa.RecordBatchReader)
        if kind == "dict":
            result = pd.DataFrame(result)
        table = collected(result)
        assert table.column_names == [*frame, "prediction", "error"]
        assert_column(table, "hour", frame.hour.to_numpy())
        for name, method in ("prediction", fit.predict), ("error", fit.residuals):
            values = method(frame, unseen=unseen)
            assert_column(table, name, values)
            assert table[name].null_count == np.isnan(values).sum() > 0


@pytest.mark.parametrize("width", [1, 3, 9, 70, 300])
def test_many_columns_of_any_layout_get_the_same_bits(rng, width):
    values = rng.normal(5, 2, size=(3000, width))
    names = [f"x{j}" for j in range(width)]
    frame = pd.DataFrame(values, columns=names, copy=False)
    fit = ols(frame, rng.normal(size=3000))
    for kind in ("list", "reader", "lazy"):
        table = collected(fit.with_predictions(EVERY_KIND[kind](frame)))
        assert_column(table, "prediction", fit.predict(frame))


def test_from_parquet_to_parquet(rng, tmp_path):
    frame = with_gaps(flights(rng, 400))
    fit = ols(FORMULAS[1], data=frame, missing="drop")
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=64)
    lazy = fit.with_predictions(pl.scan_parquet(tmp_path / "in.parquet"))
    lazy.sink_parquet(tmp_path / "out.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert_column(table, "prediction", fit.predict(frame))
    positive = lazy.filter(pl.col("prediction") > 0).select(pl.len()).collect().item()
    assert positive == (fit.predict(frame) > 0).sum() < 400


def test_lazy_frames_are_not_computed(rng):
    frame = flights(rng, 50)
    fit = ols(FORMULAS[1], data=frame)
    new = frame.assign(carrier="Q")
    lazy = fit.with_predictions(pl.from_pandas(new).lazy())
    assert lazy.collect_schema()["prediction"] == pl.Float64
    with pytest.raises(Exception, match="level 'Q'"):
        lazy.collect()
    parts = fit.with_predictions(dd.from_pandas(new, npartitions=2))
    with pytest.raises(ValueError, match="level 'Q'"):
        parts.compute()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_name_that_exists_raises(rng, kind):
    frame = flights(rng, 50)
    fit = ols(FORMULAS[0], data=frame)
    for names in ({"name": "origin"}, {"residual": "origin"}):
        with pytest.raises(ValueError, match="already has a column 'origin'"):
            fit.with_predictions(EVERY_KIND[kind](frame), **names)


@pytest.mark.parametrize("kind", [*FRAMES, "list", "iterator", "reader", "duckdb", "lazy", "dask"])
def test_no_rows_give_an_empty_result(rng, kind):
    frame = flights(rng, 50)
    result = ols(FORMULAS[1], data=frame).with_predictions(EVERY_KIND[kind](frame[:0]))
    table = collected(result)
    assert (len(table), table.column_names) == (0, [*frame, "prediction"])


def test_the_data_is_not_changed_and_keeps_its_index(rng):
    frame = flights(rng, 50).set_axis([7, 3] * 25)
    fit = ols("delay + w ~ distance", data=frame)
    result = fit.with_predictions(frame, name="guess")
    pd.testing.assert_frame_equal(result.iloc[:, :-2], frame)
    assert_array_equal(result[["guess_delay", "guess_w"]], fit.predict(frame))


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_groups(rng, kind):
    fits = grouped("delay ~ distance + origin", data=flights(rng, 600), by="carrier")
    frame = flights(rng, 100, "ABCDE")
    table = collected(fits.with_predictions(EVERY_KIND[kind](frame), residual="error"))
    assert_column(table, "prediction", fits.predict(frame))
    assert_column(table, "error", fits.residuals(frame))
    assert kind == "dict" or table["prediction"].null_count == 20


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "lazy"])
def test_windows(rng, kind):
    frame = flights(rng, 200)
    fits = rolling("delay ~ distance", data=frame, by="carrier", window=10)
    table = collected(fits.with_predictions(EVERY_KIND[kind](frame), lag=1))
    assert_column(table, "prediction", fits.predict(frame, lag=1))
    assert table["prediction"].null_count == 40
    with pytest.raises(TypeError, match="whole frame"):
        fits.with_predictions(pieces(frame))


def test_bad_arguments(rng):
    frame = flights(rng, 50)
    fit = ols(FORMULAS[0], data=frame)
    with pytest.raises(ValueError, match="different texts"):
        fit.with_predictions(frame, residual="prediction")
    with pytest.raises(TypeError, match="must be a frame"):
        fit.with_predictions(np.ones((3, 3)))
    with pytest.raises(ValueError, match="no column named 'hour'"):
        fit.with_predictions(pl.from_pandas(frame).lazy().drop("hour"))
    with pytest.raises(Exception, match="columns differ from the first"):
        fit.with_predictions([arrow(frame), arrow(frame.drop(columns="origin"))]).read_all()


def with_extra_column(*columns):
    fit = ols("y ~ x", data={"x": [0, 1, 2], "y": [1, 3, 5]})
    batches = [pa.table({"x": [1.0], "extra": column}) for column in columns]
    return fit.with_predictions(batches).read_all()["extra"].to_pylist()


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (pa.array([None], pa.float64()), ["007"]),
        (pa.nulls(1), ["a"]),
        ([1], [1.5]),
        ([True], [7]),
        (["a"], [7]),
        (pa.array([1], pa.float32()), [0.1]),
        (pa.array([1], pa.date32()), pa.array([5], pa.timestamp("s"))),
        (pa.array([1], pa.timestamp("s")), pa.array([5], pa.timestamp("s", "Asia/Tokyo"))),
        ([{"a": 1}], [{"a": 1, "b": 2}]),
    ],
)
def test_a_later_batch_that_the_first_types_would_change_raises(first, later):
    with pytest.raises(Exception, match=r"differ from the first.*'extra'"):
        with_extra_column(first, later)


def test_a_later_batch_keeps_its_values_in_the_first_types():
    assert with_extra_column([1.5], [2], pa.nulls(1)) == [1.5, 2, None]
    assert with_extra_column([1], [2.0]) == [1, 2]
    assert with_extra_column(["a"], pa.array([None], pa.float64())) == ["a", None]
    assert with_extra_column(["a"], pa.array(["b"], pa.large_string())) == ["a", "b"]


def test_an_empty_list_is_an_empty_stream(rng):
    fit = ols(FORMULAS[0], data=flights(rng, 50))
    assert fit.with_predictions([]).read_all().shape == (0, 1)
