"""A key is the same key, whichever type a batch or a later call holds it in."""

import io
from datetime import timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from fastols import grouped, iv, load, ols

ROWS = 120
CALLS = {
    "absorbed": lambda data: ols("y ~ x | key", data=data),
    "absorbed pair": lambda data: ols("y ~ x | shop:key", data=data),
    "dummies": lambda data: ols("y ~ x + C(key)", data=data),
    "clusters": lambda data: ols("y ~ x", data=data, cov_type="cluster", clusters="key"),
    "pair of clusters": lambda data: ols(
        "y ~ x", data=data, cov_type="cluster", clusters="shop:key"
    ),
    "instruments": lambda data: iv("y ~ [x ~ z] | key", data=data),
    "groups": lambda data: grouped("y ~ x", data=data, by="key"),
    "pair of groups": lambda data: grouped("y ~ x", data=data, by=["shop", "key"]),
}
SPELLINGS = {
    "integers": ([1, 2], ["1", "2"]),
    "padded": ([7, 8], ["007", "A"]),
    "floats": ([1.5, 2.5], ["1.5", "?"]),
    "truths": ([True, False], ["True", "unknown"]),
    "dates": (list(pd.to_datetime(["2024-01-02", "2024-01-03"])), ["02/01/2024", "soon"]),
    "dates in words": (list(pd.to_datetime(["2024-01-02", "2024-01-03"])), ["2 Jan 2024", "soon"]),
    "thousands": ([1000, 2000], ["1,000", "unknown"]),
    "yes and no": ([True, False], ["Yes", "unknown"]),
    "durations": (list(pd.to_timedelta([1, 2], "D")), ["1 days", "never"]),
    "bytes": ([b"a", b"b"], ["a", "b"]),
}


def frame_with(keys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(len(keys), 3)), columns=["x", "y", "z"])
    return frame.assign(key=keys, shop=np.arange(len(keys)) // 2 % 3)


def in_batches(frame, count=4):
    step = len(frame) // count
    return [frame[start : start + step] for start in range(0, len(frame), step)]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_that_is_also_text_raises(call, spelling):
    parsed, text = (frame_with(keys * 15) for keys in SPELLINGS[spelling])
    batches = [parsed, parsed, text, parsed]
    together = pd.concat([batch.astype({"key": object}) for batch in batches], ignore_index=True)
    for data in batches, list(map(pl.from_pandas, batches)), together:
        with pytest.raises(TypeError, match=r"holds text in some rows, as in '.*one type"):
            CALLS[call](data)


TENTHS = np.array([0.1, 2000.3])
UNLIKE = {
    "float32": (TENTHS.astype("f4"), TENTHS, "float32 or float16 numbers"),
    "thirds": ((TENTHS / 3).astype("f4"), TENTHS / 3, "float32 or float16 numbers"),
    "float16": (TENTHS.astype("f2"), TENTHS.astype("f4"), "float32 or float16 numbers"),
    "float32 and text": (TENTHS.astype("f4"), ["0.1", "?"], "float32 or float16 numbers"),
    "bytes and numbers": ([b"1", b"A"], [1, 2], "bytes"),
    "bytes and dates": ([b"2024-01-02", b"soon"], SPELLINGS["dates"][0], "bytes"),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("pair", UNLIKE)
@pytest.mark.parametrize("step", [1, -1])
def test_narrow_floats_or_bytes_that_stand_for_other_keys_raise(call, pair, step):
    *keys, sort = UNLIKE[pair]
    first, second = (frame_with([*each] * 15) for each in keys[::step])
    with pytest.raises(TypeError, match=f"holds {sort} in some rows"):
        CALLS[call]([first, first, second, first])
    if "clusters" not in call:
        with pytest.raises(TypeError, match=f"holds {sort} in some rows"):
            CALLS[call](first).predict(second)


def test_a_feature_with_a_number_and_its_bytes_raises():
    with pytest.raises(TypeError, match="holds bytes in some rows"):
        ols("y ~ x + key", data=frame_with([1, b"1", b"A", b"B", b"C"] * 6))


@pytest.mark.parametrize("call", CALLS)
def test_floats_that_both_widths_hold_are_the_same_keys(call):
    frame = frame_with([0.5, 1.25, 3, 2.0**-20, 7.5] * 24)
    batches = in_batches(frame)
    batches[1] = batches[1].astype({"key": "f4"})
    assert_allclose(CALLS[call](batches).stderr, CALLS[call](frame).stderr, rtol=1e-9)


@pytest.mark.parametrize("call", ["absorbed", "dummies"])
def test_keys_that_only_a_float32_would_confuse_are_different(call):
    frame = frame_with([2459000.5, 2459000.51, 2.0**24, 2.0**24 + 1] * 30)
    expected = smf.ols("y ~ x + C(key)", frame).fit().params["x"]
    assert_allclose(CALLS[call](in_batches(frame)).coef[0], expected, rtol=1e-10)


@pytest.mark.parametrize("call", ["absorbed", "clusters", "groups"])
def test_partitions_that_spell_a_key_differently(call):
    parts = [frame_with(keys * 15) for keys in SPELLINGS["integers"]]
    data = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0], enforce_metadata=False)
    with pytest.raises(TypeError, match="holds text in some rows"):
        CALLS[call](data)


def test_chunks_of_a_file_need_the_type_of_their_ids():
    frame = frame_with(["1", "2", "3", "4"] * 29 + ["1", "2", "A7", "A7"])
    text = frame.to_csv()

    def chunks(**options):
        return lambda: pd.read_csv(io.StringIO(text), chunksize=50, **options)

    with pytest.raises(TypeError, match="'key' holds text in some rows, as in '"):
        CALLS["absorbed"](chunks())
    fit = CALLS["absorbed"](chunks(dtype={"key": str}))
    assert_allclose(fit.coef, smf.ols("y ~ x + key", frame).fit().params["x"], rtol=1e-12)


@pytest.mark.parametrize("call", CALLS)
def test_dates_beside_numbers_raise(call):
    days = list(pd.to_datetime(["2024-01-02", "2024-01-03"]))
    with pytest.raises(TypeError, match=r"holds numbers in some rows, as in 2024010., and dates"):
        CALLS[call]([frame_with(days * 15), frame_with([20240102, 20240103] * 15)])


@pytest.mark.parametrize("call", CALLS)
def test_long_ids_that_a_gap_made_floats_raise(call):
    ids = 2**60 + np.arange(ROWS) % 4
    whole, rounded = frame_with(ids), frame_with(ids.astype(float))
    for data in [whole, rounded], rounded, pa.table(rounded):
        with pytest.raises(TypeError, match="too large to tell neighbouring integers apart"):
            CALLS[call](data)


CONTAINERS = [pd.DataFrame, pl.from_pandas, pa.table]
UNLIKE_ZONES = "times with a time zone and times without one"


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("make", CONTAINERS)
def test_times_with_and_without_a_zone_raise(call, make):
    zoned, naive = with_days("UTC"), with_days(None)
    for frames in [zoned, naive], [naive, naive, naive, zoned]:
        for data in list(map(make, frames)), pd.concat(frames, ignore_index=True):
            with pytest.raises(TypeError, match=UNLIKE_ZONES):
                CALLS[call](data)


@pytest.mark.parametrize("call", ["absorbed", "absorbed pair", "dummies", "pair of groups"])
@pytest.mark.parametrize("make", CONTAINERS)
@pytest.mark.parametrize("step", [1, -1])
def test_new_rows_must_have_a_zone_if_the_fitted_ones_had(call, make, step, tmp_path):
    fitted, new = [with_days("Europe/Berlin"), with_days(None)][::step]
    fits = [CALLS[call](make(fitted))]
    if call != "pair of groups":
        fits[0].save(tmp_path / "fit.json")
        fits.append(load(tmp_path / "fit.json"))
    in_numpy = {name: column.values for name, column in fitted.items()}
    for fit in fits:
        with pytest.raises(TypeError, match=UNLIKE_ZONES):
            fit.predict(make(new))
        assert np.isfinite(fit.predict(fitted)).all()
        assert_allclose(fit.predict(in_numpy), fit.predict(fitted))


@pytest.mark.parametrize("call", CALLS)
def test_zoned_batches_of_several_libraries(call):
    frame = with_days("Asia/Tokyo")
    batches = [make(batch) for make, batch in zip(CONTAINERS, in_batches(frame, 3), strict=True)]
    assert_allclose(CALLS[call](batches).params, CALLS[call](frame).params, rtol=1e-9)


@pytest.mark.parametrize("make", CONTAINERS[1:])
def test_a_zoned_level_shows_that_it_is_in_utc(make):
    fit = CALLS["dummies"](make(with_days("Europe/Paris")))
    assert fit.terms[-1] == "C(key)[T.2024-01-04 23:00:00+00:00]"


@pytest.mark.parametrize("call", ["absorbed", "dummies", "clusters"])
@pytest.mark.parametrize("filler", ["unknown", 0, -1])
@pytest.mark.parametrize("make", [pd.Timestamp, pd.Timedelta, lambda k: pd.Interval(k, k + 1)])
def test_a_filler_may_stand_beside_other_keys(call, filler, make):
    mixed = CALLS[call](frame_with(pd.Series([make(10**9), make(10**12), filler] * 20)))
    clean = CALLS[call](frame_with(["a", "b", "c"] * 20))
    assert_allclose(mixed["x"].stderr, clean["x"].stderr, rtol=1e-10)


def test_numbers_and_text_that_differ_are_different_keys():
    batches = [frame_with([1, 2] * 15), frame_with(["3", "A"] * 15)]
    expected = smf.ols("y ~ x + key", pd.concat(batches).astype({"key": str})).fit()
    assert_allclose(CALLS["absorbed"](batches).coef, expected.params["x"], rtol=1e-12)


@pytest.mark.parametrize("call", ["absorbed", "absorbed pair", "dummies", "groups"])
@pytest.mark.parametrize("spelling", ["integers", "dates"])
@pytest.mark.parametrize("step", [1, -1])
def test_new_rows_that_spell_a_key_differently_raise(call, spelling, step):
    fitted, new = (frame_with(keys * 15) for keys in SPELLINGS[spelling][::step])
    with pytest.raises(TypeError, match="holds text in some rows"):
        CALLS[call](fitted).predict(new)


def assert_clustered_as_statsmodels(batches, frame, clusters):
    rows = frame.dropna()
    groups = rows.groupby(clusters.split(":")).ngroup()
    expected = smf.ols("y ~ x", rows).fit(cov_type="cluster", cov_kwds={"groups": groups})
    fit = ols("y ~ x", data=batches, missing="drop", cov_type="cluster", clusters=clusters)
    assert fit.df_test + 1 == groups.nunique()
    assert_allclose(fit.stderr, expected.bse, rtol=1e-10)


def with_days(zone):
    days = pd.to_timedelta(np.arange(ROWS) % 5, "D")
    return frame_with(pd.Timestamp("2024-01-01", tz=zone) + days)


@pytest.mark.parametrize("clusters", ["key", "shop:key"])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("null", [pd.NaT, np.nan])
def test_zoned_clusters_with_a_batch_of_nulls(clusters, place, null):
    batches = in_batches(with_days("Asia/Tokyo"))
    others = pd.concat(batches[:place] + batches[place + 1 :])
    batches[place] = batches[place].assign(key=null)
    assert_clustered_as_statsmodels(batches, others, clusters)


@pytest.mark.parametrize("clusters", ["key", "shop:key"])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    ("zone", "convert"),
    [
        ("Europe/Paris", pl.from_pandas),
        ("UTC", pa.table),
        (None, lambda batch: batch.assign(key=batch.key.dt.date)),
    ],
)
def test_clusters_of_times_in_several_types(clusters, place, zone, convert):
    frame = with_days(zone)
    batches = in_batches(frame)
    batches[place] = convert(batches[place])
    assert_clustered_as_statsmodels(batches, frame, clusters)


@pytest.mark.parametrize("call", CALLS)
def test_one_column_that_holds_its_days_in_two_types(call):
    frame = with_days(None)
    days = [*frame.key[:60], *frame.key[60:].dt.date]
    mixed = CALLS[call](frame.assign(key=pd.Series(days, dtype=object)))
    clean = CALLS[call](frame)
    assert_allclose(mixed.params, clean.params, rtol=1e-10)
    assert_allclose(mixed.stderr, clean.stderr, rtol=1e-10)


def test_a_factor_is_nested_in_clusters_of_several_types():
    frame = with_days("UTC")
    batches = in_batches(frame)
    batches[1] = pl.from_pandas(batches[1])
    whole, streamed = (
        ols("y ~ x | key", data=data, cov_type="cluster", clusters="key")
        for data in (frame, batches)
    )
    assert_allclose(streamed.stderr, whole.stderr, rtol=1e-10)


def test_groups_of_durations_are_found_in_another_type():
    frame = frame_with(pd.to_timedelta(np.arange(ROWS) % 2, "D").as_unit("ns"))
    fits = CALLS["groups"](frame)
    found = fits.predict({"x": [1.0], "key": [timedelta(days=1)]})
    assert_allclose(found, np.polyfit(frame.x[1::2], frame.y[1::2], 1).sum())


def test_new_rows_must_be_collected():
    frame = frame_with(["a", "b"] * 15)
    with pytest.raises(TypeError, match="Collect or compute it first"):
        CALLS["dummies"](frame).predict(pl.from_pandas(frame).lazy())
