"""Columns whose storage is not their value, and names that are not plain."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastols
from fastols import ols

IDENTITY = {"X": [-1, 1], "y": [-1, 1], "intercept": False, "missing": "drop"}


def values_read(column):
    return ols(**IDENTITY).predict(column)


def frames_with(field, column):
    """Tables of one and of four columns, which are described in different ways."""
    plain = [pa.field(name, pa.float64()) for name in "bcd"]
    wide = pa.table([column, *np.eye(3, len(column))], pa.schema([field, *plain]))
    return wide.select([0]), wide


def test_periods_are_times():
    periods = pa.array(pd.period_range("2020-01", periods=6, freq="M"))
    unregistered = pa.field("a", pa.int64(), metadata={"ARROW:extension:name": "pandas.period"})
    for X in (
        periods,
        pd.Series(pd.arrays.ArrowExtensionArray(periods)),
        *frames_with(pa.field("a", periods.type), periods),
        *frames_with(unregistered, periods.storage),
    ):
        with pytest.raises(TypeError, match="holds times"):
            ols(X, np.arange(6))


def test_any_byte_of_bool8_is_true():
    flags = pa.array([0, 2, 1, -1, 0, 0], pa.int8()).view(pa.bool8())
    np.testing.assert_array_equal(values_read(flags), [0, 1, 1, 1, 0, 0])
    for X in frames_with(pa.field("a", flags.type), flags):
        assert ols(X, [0, 3, 3, 3, 0, 0]).coef[0] == pytest.approx(3)


@pytest.mark.parametrize(
    "kind",
    [
        pa.decimal32(9, 3),
        pa.decimal64(18, 4),
        pa.decimal128(12, 2),
        pa.decimal128(38, 18),
        pa.decimal128(30, 28),
        pa.decimal128(10, -3),
        pa.decimal256(60, 10),
    ],
    ids=str,
)
def test_decimals_are_rounded_correctly(rng, kind):
    decimals = [None]
    for length in rng.integers(1, kind.precision + 1, 300):
        digits = tuple(rng.integers(10, size=length).tolist())
        decimals.append(Decimal((int(rng.integers(2)), digits, -kind.scale)))
    expected = [np.nan, *map(float, decimals[1:])]
    column = pa.array(decimals, kind)
    columns = [column, pa.chunked_array([column[:7], column[7:]])]
    if kind.bit_width == 128 and kind.scale > 0:
        columns.append(pl.Series(column))
    for each in columns:
        np.testing.assert_array_equal(values_read(each), expected)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1, 1, None, 3], dtype=pl.Int128),
        pc.run_end_encode(pa.array([0, 1, 1, None, 3]))[1:],
        np.array([1, 1, pd.NA, 3], object),
        [1, 1, pd.NA, 3],
    ],
)
def test_other_numbers(column):
    np.testing.assert_array_equal(values_read(column), [1, 1, np.nan, 3])
    assert ols(column, [2, 2, 0, 6], missing="drop").coef == pytest.approx([2])


@pytest.mark.parametrize(("start", "step"), [(-(2**62), 1), (2**63, 1), (2**100, 2**60)])
def test_int128_in_a_frame(rng, start, step):
    wide = pl.Series([start + step * i for i in range(9)], dtype=pl.Int128)
    frame = pl.DataFrame(rng.random((9, 3))).with_columns(wide=wide)
    assert ols(frame, np.arange(9)).coef[-1] * step == pytest.approx(1)


@pytest.mark.parametrize("kind", [fastols.LinearRegression, fastols.KNeighborsRegressor])
def test_estimators_do_not_fit_masked_cells(kind):
    X = np.ma.masked_equal([[1], [2], [-999], [4], [5]], -999)
    with pytest.raises(ValueError, match=r"NaN.* row 2"):
        kind().fit(X, np.arange(5))


def test_names_of_several_levels(rng):
    names = [("x", "a"), ("x", "b"), ("y", ""), ("w", "1"), ("k", "1")]
    frame = pd.DataFrame(rng.random((30, 5)), columns=pd.MultiIndex.from_tuples(names))
    frame[names[2]] = 2 * frame[names[0]]
    frame[names[4]] = np.arange(30) % 2
    for data in (frame, [frame[:9], frame[9:]]):
        fit = ols(names[0], names[2], data=data, weights=names[3])
        assert fit.predict(frame) == pytest.approx(frame["y"])
    assert ols(tuple(names[:2]), "y", data=frame).coef == pytest.approx([2, 0])
    fits = fastols.grouped(names[0], "y", data=frame, by=names[4])
    assert fits.predict(frame) == pytest.approx(frame["y"])


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_repeated_names_are_taken_in_order(rng, library):
    def frame(values, names):
        if library == "pandas":
            return pd.DataFrame(values, columns=list(names))
        return pa.table(list(values.T), names=list(names))

    X = rng.random((20, 3))
    y = X @ [1, 2, 3]
    fit = ols(frame(X, "aab"), y)
    assert fit.predict(frame(X, "aab")) == pytest.approx(y)
    assert fit.predict(frame(X[:, [2, 0, 0, 1]], "baca")) == pytest.approx(y)
    with pytest.raises(ValueError, match="several columns named 'a'"):
        ols("a", y, data=frame(X, "aab"))


def test_a_name_in_place_of_values():
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [1, 3, 2]})
    fit = ols("x", "y", data=frame)
    for call in (fit.residuals, fit.score, fit.influence, fastols.metrics.r2_score):
        with pytest.raises(TypeError, match=r"as in frame\['y'\]$"):
            call(frame, "y")
    with pytest.raises(TypeError, match="data="):
        ols(frame, "y")


def test_libraries_too_old_to_stream(monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    with pytest.raises(ImportError, match=r"polars 1\.34 or newer"):
        ols("x", "y", data=pl.LazyFrame({"x": [1], "y": [1]}))
    monkeypatch.delattr(duckdb.DuckDBPyRelation, "to_arrow_reader")
    with pytest.raises(ImportError, match=r"duckdb 1\.5 or newer"):
        ols("x", "y", data=duckdb.sql("select 1 as x, 1 as y"))
