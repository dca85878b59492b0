"""A source that is read several times must give the same rows each time, in any order."""

from datetime import datetime, timedelta
from itertools import count

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastols import iv, ols

ROWS = 400
FITS = {
    "effects": lambda data: ols("y ~ x | firm", data=data),
    "listed effects": lambda data: ols("x", "y", data=data, absorb="firm"),
    "two factors": lambda data: ols("y ~ x + g | firm + year", data=data, weights="w"),
    "HC1": lambda data: ols(["x", "firm"], "y", data=data, cov_type="HC1"),
    "dummies": lambda data: ols("y ~ x + C(firm)", data=data, cov_type="HC3"),
    "clusters": lambda data: ols("y ~ x", data=data, cov_type="cluster", clusters="firm"),
    "iv": lambda data: iv("y ~ firm + [x ~ z]", data=data, cov_type="HC1"),
}


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "z", "y"])
    frame["firm"] = rng.integers(20, size=ROWS)
    frame["year"] = pd.to_datetime(rng.integers(2000, 2005, ROWS).astype(str))
    frame["g"] = rng.choice(list("abc"), ROWS)
    frame["x"] += frame["z"]
    return frame.assign(y=2 * frame["x"] + 5 * frame["firm"] + frame["y"], w=1 + rng.random(ROWS))


def swapped(frame, name):
    rows = [frame[name].argmin(), frame[name].argmax()]
    frame.loc[rows, name] = frame.loc[rows[::-1], name].to_numpy()
    return frame


CHANGES = {
    "another sample": lambda frame: frame.sample(frac=1, replace=True, random_state=0),
    "a new level": lambda frame: frame.assign(firm=frame["firm"].replace(3, 10**6)),
    "one value": lambda frame: frame.assign(y=frame["y"] + 1e-5 * (frame.index == 7)),
    "a new gap": lambda frame: frame.assign(x=frame["x"].mask(frame.index == 7)),
    "swapped features": lambda frame: swapped(frame, "x"),
    "swapped keys": lambda frame: swapped(frame, "firm"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", FITS)
def test_other_rows_on_any_pass_are_refused(frame, name, change):
    passes = count()
    FITS[name](lambda: (next(passes), frame)[1])
    changed = CHANGES[change](frame.copy())
    for wrong in range(1, next(passes)):
        readings = (changed if each == wrong else frame for each in count())
        with pytest.raises(ValueError, match=r"other rows.*collect them first"):
            FITS[name](readings.__next__)


def test_other_rows_are_refused_after_singletons_are_dropped(frame):
    frame.loc[0, "firm"] = 99
    moved = frame.assign(y=frame["y"] + 1)
    readings = (frame if each < 2 else moved for each in count())
    with pytest.raises(ValueError, match="collect them first"):
        FITS["effects"](readings.__next__)


def test_a_new_category_is_refused(frame):
    readings = (frame.replace({"g": {"a": "new"}}) if each else frame for each in count())
    with pytest.raises(ValueError, match="collect them first"):
        ols("y ~ x + g", data=readings.__next__, cov_type="HC1")


def test_queries_that_sample(frame):
    draws = count()
    sample = dask.delayed(lambda: frame.sample(200, random_state=next(draws)))
    sources = [
        duckdb.sql("select * from frame using sample 200 rows"),
        duckdb.sql("select * from frame order by random() limit 200"),
        pl.from_pandas(frame).lazy().select(pl.all().gather(pl.int_range(ROWS).sample(200))),
        dd.from_delayed([sample()], meta=frame[:0], verify_meta=False),
    ]
    for source in sources:
        with pytest.raises(ValueError, match="collect them first"):
            FITS["effects"](source)


@pytest.mark.parametrize("name", FITS)
def test_the_same_rows_in_another_order_and_other_batches_fit(frame, rng, name):
    def batches():
        rows = frame.sample(frac=1, random_state=rng)
        rows["y"] *= 1 + rng.integers(-4, 5, ROWS) * 2.0**-52  # as a parallel sum can differ
        cut = rng.integers(1, ROWS)
        return [rows[:cut].astype({"firm": float, "g": "category"}), pl.from_pandas(rows[cut:])]

    fit = FITS[name](batches)
    expected = FITS[name](frame)
    assert_allclose(fit.params, expected.params, rtol=1e-9)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
def test_types_that_follow_the_batch_change_nothing(frame, rng, size):
    """A batch of nothing but gaps has no text, and times may come as objects."""
    frame = frame.assign(x=frame["x"] * size, y=frame["y"] * size)
    frame.loc[:4, "g"] = None
    days = [datetime(2024, 1, 1) + timedelta(int(firm)) for firm in frame["firm"]]
    frame["firm"] = pd.to_datetime(days)
    boxed = frame.assign(firm=pd.Series(days, dtype=object))
    first = [frame[:5].assign(g=np.nan), frame[5:]]
    readings = ([boxed] if each % 2 else first for each in count())
    options = {"absorb": "firm", "missing": "drop", "cov_type": "cluster", "clusters": "firm"}
    fit = ols(["x", "g"], "y", data=readings.__next__, **options)
    assert_allclose(fit.stderr, ols(["x", "g"], "y", data=frame, **options).stderr, rtol=1e-8)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e4)])
def test_sums_that_were_added_in_another_order_fit(frame, rng, dtype, offset):
    parts = (offset + rng.normal(size=(ROWS, 500))).astype(dtype)

    def aggregated():
        return frame.assign(x=rng.permuted(parts, axis=1).cumsum(axis=1)[:, -1] / 500 - offset)

    assert_allclose(FITS["effects"](aggregated).coef, FITS["effects"](aggregated()).coef, 1e-3)
