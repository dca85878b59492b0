"""Which levels a fit has, and how new rows are matched to them."""

import datetime
import tracemalloc

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import fastols
from fastols import ols
from tests.formulas.generated import draw_frame
from tests.formulas.libraries import LIBRARIES
from tests.formulas.reference import Reference, assert_errors, assert_fits

Y = [1.0, 10.0, 100.0, 3.0, 12.0, 102.0]  # for three levels in turn
MEANS = [2.0, 11.0, 101.0]


@pytest.fixture
def frame(rng):
    return draw_frame(rng)


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]


def fit_of_levels(levels, formula="y ~ C(g)", **options):
    return ols(formula, data={"g": levels, "y": Y}, **options)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x:g", "y ~ h + h:g"])
def test_an_unseen_level_is_never_scored(frame, library, formula):
    new = frame[:5].copy()
    new.loc[3, "g"] = "unused"  # the dtype has it, but no fitted row
    strict = ols(formula, data=frame)
    for method in (strict.predict, strict.residuals, strict.predict_interval, strict.score):
        with pytest.raises(ValueError, match=r"level 'unused'.*row 3, column 'g'"):
            method(library.convert(new))
    lenient = ols(formula, data=frame, missing="drop")
    expected = Reference(formula, frame).statsmodels().fittedvalues[:5]
    expected[3] = np.nan
    np.testing.assert_allclose(lenient.predict(library.convert(new)), expected)
    limits = lenient.predict_interval(library.convert(new))
    np.testing.assert_allclose(limits.mean(axis=1), expected)


def test_new_rows_with_some_levels_in_another_order(frame, library, passes):
    fit = ols("y ~ g * x + g:h", data=frame)
    some = frame[frame["g"] != "west"][::-1]
    some = some.assign(g=some["g"].cat.set_categories(["north", "south", "east"]))
    expected = Reference("y ~ g * x + g:h", frame).statsmodels().fittedvalues[some.index]
    np.testing.assert_allclose(fit.predict(library.convert(some)), expected, atol=1e-12)


def test_one_row_and_no_rows(frame):
    fit = ols("y ~ g * x + C(k)", data=frame)
    expected = Reference("y ~ g * x + C(k)", frame).statsmodels().fittedvalues[4:5]
    for row in (frame.iloc[4], frame.iloc[4].to_dict(), frame[4:5]):
        np.testing.assert_allclose(fit.predict(row), expected)
    assert fit.predict(frame[:0]).shape == (0,)


def test_a_null_level_is_missing(frame, library, passes):
    frame.loc[9, "g"] = np.nan
    data = library.convert(frame)
    with pytest.raises(ValueError, match=r"missing value.*row 9, column 'g'"):
        ols("y ~ x + g", data=data)
    fit = ols("y ~ x + g", data=data, missing="drop")
    assert fit.n_dropped == 1
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [9]


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("level", ["west", "north"])  # the base, and another
@pytest.mark.parametrize(
    ("name", "value"), [("w", 0), *((name, np.nan) for name in ("w", "x", "y", "h", "firm"))]
)
def test_a_level_with_no_fitted_row_is_not_there(frame, level, name, value, in_batches):
    is_absent = frame["g"] == level
    frame.loc[is_absent, name] = value
    data = [frame[is_absent], frame[~is_absent]] if in_batches else frame
    options = {"weights": "w", "missing": "drop", "cov_type": "cluster", "clusters": "firm"}
    fit = ols("y ~ g * x + h", data=data, **options)
    reference = Reference("y ~ g * x + h", frame[~is_absent], "w")
    assert_fits(fit, reference)
    assert_errors(fit, reference, "cluster")
    assert fit.n_dropped == (0 if value == 0 else is_absent.sum())


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ g", "y ~ g * h", "y ~ 0 + g + x", "y ~ x:g"])
def test_a_categorical_with_one_level(frame, passes, formula):
    frame = frame[frame["g"] == "east"]
    reference = Reference(formula, frame)
    fit = ols(formula, data=frame)
    assert fit.terms == reference.terms
    np.testing.assert_allclose(fit.params, reference.statsmodels().params)
    np.testing.assert_allclose(fit.predict(frame), reference.statsmodels().fittedvalues)


def test_no_row_has_a_level():
    with pytest.raises(ValueError, match="no rows"):
        fit_of_levels(pd.Series([None] * 6, dtype="string"), "y ~ g", missing="drop")


def test_a_base_that_no_row_has(frame):
    for data in (frame, [frame[:9], frame[9:]]):
        with pytest.raises(ValueError, match=r"base 'unused'.*'west', 'east', 'north'"):
            ols("y ~ C(g, Treatment('unused'))", data=data)


@pytest.mark.parametrize("series", [list, np.array, pd.Series, pl.Series, pa.array])
def test_numbers_read_as_text(series):
    prices = series(["900", "1,200", "35.5", "900", "n/a", "35.5"])
    for arguments in (["y ~ price"], ["price", "y"]):
        with pytest.raises(TypeError, match=r"'price'.*reads as numbers, but for '1,200'"):
            ols(*arguments, data={"price": prices, "y": Y})
    assert ols("y ~ C(price)", data={"price": prices, "y": Y}).rank == 4
    assert fit_of_levels(series(["a", "b", "7"] * 2), "y ~ g").rank == 3


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_read_as_text(form):
    days = pd.date_range("2024-01-30", periods=3).repeat(2)
    frame = pd.DataFrame({"day": days.strftime(form), "month": days.strftime("%Y-%m"), "y": Y})
    for data in (frame, [frame[:3], frame[3:]]):
        with pytest.raises(TypeError, match="'day' holds text that reads as dates"):
            ols("y ~ day", data=data)
        assert ols("y ~ C(day)", data=data).rank == 3
        assert ols("y ~ month", data=data).rank == 2
    assert ols("y ~ 1 | day", data=frame).df_resid == 3


def test_numbers_read_as_text_are_judged_on_the_whole_stream():
    digits = pd.DataFrame({"g": ["1", "2"], "y": [1.0, 2.0]})
    words = pd.DataFrame({"g": ["a"] * 3, "y": [1.0, 2.0, 4.0]})
    assert ols("y ~ g", data=[digits, words]).terms == ("intercept", "g[T.2]", "g[T.a]")
    with pytest.raises(TypeError, match="reads as numbers, but for 'a'"):
        ols("y ~ g", data=[words, digits, digits])


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["1", "2", "3"])])
def test_digits_of_a_categorical_type_are_levels(dtype):
    fit = fit_of_levels(pl.Series(["1", "2", "3"] * 2, dtype=dtype), "y ~ 0 + g")
    np.testing.assert_allclose(fit.params, MEANS)


INTEGERS = [
    [3, 20, 100],
    np.array([3, 20, 100], np.int8),
    np.array([3, 20, 100], np.uint64),
    np.array([3, 20, 100], np.float32),
    pd.Series([3, 20, 100], dtype="Int16"),
    pd.Series(pd.Categorical([3, 20, 100], [100, 7, 3, 20])),
    pl.Series([3, 20, 100], dtype=pl.UInt8),
    pa.array([3, 20, 100], pa.int32()),
    pa.array([3, 20, 100]).dictionary_encode(),
]
_DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 31)]
DAYS = [
    _DAYS,
    np.array(_DAYS, "M8[D]"),
    np.array(_DAYS, "M8[ns]"),
    pd.Series(np.array(_DAYS, "M8[s]")),
    pd.Series(np.array(_DAYS, "M8[us]"), dtype="category"),
    pl.Series(_DAYS),
    pl.Series(_DAYS).cast(pl.Datetime("ms")),
    pa.array(_DAYS),
]
_TIMES = pd.Series(pd.date_range("2020-03-29 00:30", periods=3, freq="h", tz="UTC"))
INSTANTS = [
    _TIMES,
    _TIMES.dt.tz_convert("Europe/Paris"),
    _TIMES.dt.tz_convert("Asia/Tokyo").astype("category"),
    [time.to_pydatetime() for time in _TIMES.dt.tz_convert("Europe/Paris")],
    pl.Series(_TIMES).dt.convert_time_zone("America/New_York"),
    pa.array(_TIMES.dt.tz_convert("Asia/Tokyo")),
]
_SPANS = [datetime.timedelta(hours=hours) for hours in (1, 2, 30)]
DURATIONS = [
    _SPANS,
    np.array(_SPANS, "m8[s]"),
    pd.Series(_SPANS),
    pl.Series(_SPANS),
    pa.array(_SPANS),
]


@pytest.mark.parametrize("columns", [INTEGERS, DAYS, INSTANTS, DURATIONS])
def test_levels_match_by_value(columns):
    for fitted in columns:
        fit = ols("y ~ C(g)", data={"g": fitted, "y": MEANS})
        for new in columns:
            np.testing.assert_allclose(fit.predict({"g": new}), MEANS)


def test_levels_that_only_look_alike_do_not_match():
    large = [2**53, 2**53 + 1, 2**53 + 2]
    fit = fit_of_levels(np.array(large * 2), missing="drop")
    np.testing.assert_allclose(fit.predict({"g": pl.Series(large)}), MEANS)
    with pytest.raises(TypeError, match=r"'C\(g\)' holds text in some rows"):
        fit.predict({"g": list(map(str, large))})
    fit = fit_of_levels(np.array([1, 2, 257] * 2), missing="drop")
    np.testing.assert_allclose(fit.predict({"g": np.int8([1, 2, 3])}), [2, 11, np.nan])
    assert np.isnan(fit.predict({"g": [1.5]})).all()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([10, 9, None, 10, 9, 9], dtype="Int64"),
        pl.Series([10, 9, None, 10, 9, 9]),
        pa.array([10, 9, None, 10, 9, 9]),
        [10, 9, None, 10, 9, 9],
    ],
)
def test_integers_with_nulls_sort_as_numbers(column):
    fit = fit_of_levels(column, missing="drop")
    assert fit.terms == ("intercept", "C(g)[T.10]")
    np.testing.assert_allclose(fit.params, [124 / 3, 2 - 124 / 3])


def test_arrow_chunks_with_dictionaries_of_their_own():
    chunks = [pa.array(text).dictionary_encode() for text in (["c", "a"], ["b", "c", "a", "b"])]
    fit = fit_of_levels(pa.chunked_array(chunks), "y ~ 0 + g")
    assert fit.terms == ("g[c]", "g[a]", "g[b]")
    np.testing.assert_allclose(fit.params, MEANS)


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_batch_of_nulls_that_have_no_type(frame, make, place):
    rows = frame[["g", "x", "y"]].astype({"g": object})
    batches = [make(part.to_dict("list")) for part in (rows[:99], rows[99:])]
    batches.insert(place, make({"g": [None, None], "x": [None, None], "y": [1.0, 2.0]}))
    reference = Reference("y ~ x + g", rows)
    for arguments in (["y ~ x + g"], [["x", "g"], "y"]):
        fit = ols(*arguments, data=batches, missing="drop", cov_type="HC1")
        assert fit.n_dropped == 2
        assert_fits(fit, reference)
        assert_errors(fit, reference, "HC1")


def test_a_column_that_changes_from_numbers_to_text():
    batches = [pd.DataFrame({"g": g, "y": [1.0, 2.0]}) for g in ([1, 2], ["a", "b"])]
    for arguments in (["y ~ g"], ["g", "y"]):
        with pytest.raises(TypeError, match="numbers in one batch, and text in another"):
            ols(*arguments, data=batches)


@pytest.mark.parametrize(
    "stream",
    [
        lambda table: iter(table.to_batches(7)),
        lambda table: table.to_reader(50),
        lambda table: pl.from_arrow(table).lazy(),
        pyarrow.dataset.dataset,
        duckdb.from_arrow,
        lambda table: dd.from_pandas(table.to_pandas(), npartitions=3),
    ],
)
def test_every_kind_of_stream_in_one_pass(frame, stream):
    rows = frame[["x", "y", "g", "day"]].astype({"g": object}).sort_values("g", ascending=False)
    fit = ols("y ~ . - day + x:g", data=stream(pa.table(rows.to_dict("list"))))
    assert_fits(fit, Reference("y ~ x + g + x:g", rows))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ name", "'name' has 5,000 levels"),
        ("y ~ C(number)", r"'C\(number\)' has 5,000 levels"),
        ("y ~ C(number // 50) * C(number % 50)", "100 levels, which makes 4,999 columns"),
    ],
)
def test_too_many_levels(formula, cause):
    data = pd.DataFrame({"name": [f"n{i}" for i in range(5000)], "number": range(5000), "y": 1.0})
    with pytest.raises(ValueError, match=f"{cause}.*4,096.*absorb"):
        ols(formula, data=data)
    with pytest.raises(ValueError, match=f"{cause}.*4,096.*absorb"):
        ols(formula, data=[data[:3], data[3:]] if "*" in formula else [data])


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"solver": "qr"}])
def test_no_dummy_is_stored(rng, options):
    rows = 10_000 if "solver" in options else 40_000
    levels = 200
    data = pd.DataFrame({"g": rng.integers(levels, size=rows), "y": rng.standard_normal(rows)})

    def use():
        fit = ols("y ~ C(g)", data=data, **options)
        fit.predict(data)
        fit.influence(data)

    use()  # compiling allocates too
    tracemalloc.start()
    try:
        use()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * levels * 8 / 4


def test_only_x_of_the_functions_takes_text(frame):
    calls = [
        lambda: ols("g ~ x", data=frame),
        lambda: ols("x", "g", data=frame),
        lambda: ols("y ~ x", data=frame, weights="g"),
        lambda: fastols.simple(frame["g"], frame["y"]),
        lambda: fastols.gradient_descent(frame[["x", "g"]], frame["y"]),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="categories"):
            call()
