"""Which rows are in which fold, in every container, and what is refused."""

import datetime

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, TimeSeriesSplit

from fastols import cross_validate
from fastols._selection.fold_rules import RandomFolds
from tests.selection import naive
from tests.selection.problems import assert_scores, flats, numbers, scores_of

FORMULA = "y ~ x * g + z"


def batches(frame, size=37):
    return (frame[start : start + size] for start in range(0, len(frame), size))


CONTAINERS = {
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "dict": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "iterator": batches,
    "long batches": lambda frame: batches(frame, 6000),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "Dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}
RULES = {
    "random": {},
    "given": {"folds": "fold"},
    "two keys": {"folds": ["fold", "h"]},
    "groups": {"groups": "firm", "seed": 3},
    "combined groups": {"groups": "firm:h"},
    "cuts": {"on": "day", "folds": ["2024-01-10", datetime.date(2024, 1, 20)]},
}


def with_keys(rng, rows):
    frame = flats(rng, rows).sort_values("g", ignore_index=True)  # later batches bring new levels
    frame["firm"] = rng.integers(12, size=rows).astype(str)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(30, size=rows), "D")
    frame.loc[::17, "z"] = np.nan
    frame.loc[5::19, "w"] = 0
    return frame


def of_means(y, splits):
    return naive.scores(lambda a, b: np.full((1, b.sum()), y[a].mean()), y, np.ones(len(y)), splits)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rule", RULES)
def test_every_container_gives_the_scores_of_the_clean_rows(rng, container, rule):
    frame = with_keys(rng, 13_000 if container == "long batches" else 300)
    options = {"weights": "w", "search": "forward", **RULES[rule]}
    clean = cross_validate(FORMULA, data=frame.dropna().query("w > 0"), **options)
    cv = cross_validate(FORMULA, data=CONTAINERS[container](frame), missing="drop", **options)
    assert (cv.nobs, cv.n_dropped) == (clean.nobs, frame.z.isna().sum())
    assert_allclose(cv[-1].params, clean[-1].params, atol=1e-12)
    if (container, rule) == ("Dask", "random"):  # each partition deals its own rows
        assert_allclose(scores_of(cv)[0], scores_of(clean)[0], rtol=0.1)
    else:
        assert_scores(cv, scores_of(clean))


@pytest.mark.parametrize("search", [None, "lasso"])
@pytest.mark.parametrize("shape", [(300, 5), (900, 60), (50, 60)])
def test_sparse_and_dask_arrays(rng, search, shape):
    X, y = numbers(rng, *shape)
    X *= rng.random(shape) < 0.08
    options = {"search": search, "folds": rng.permutation(len(y)) % 3, "alphas": search and 7}
    expected = scores_of(cross_validate(X, y, **options))
    assert_scores(cross_validate(sparse.csc_array(X), y, **options), expected, 1e-7)
    assert_scores(cross_validate(da.from_array(X, (len(y) // 2, -1)), y, **options), expected, 1e-7)


@pytest.mark.parametrize("count", [2, 5, 11])
def test_dealing_is_even_random_and_the_same_in_any_batches(count):
    folds = RandomFolds(count, 0).folds_of([], 11_000)
    assert_array_equal(np.sort(folds.reshape(-1, count)), [np.arange(count)] * (11_000 // count))
    pairs = np.bincount(folds[:-count:count] * count + folds[count::count], minlength=count**2)
    assert ((pairs - pairs.mean()) ** 2 / pairs.mean()).sum() < 2 * count**2 + 10
    dealer = RandomFolds(count, 0)
    assert_array_equal(np.hstack([dealer.folds_of([], n) for n in (1, 0, 7, 10_992)]), folds)
    assert (RandomFolds(count, 1).folds_of([], 11_000) != folds).mean() > 0.4


def test_sorted_rows_are_mixed_and_as_many_folds_as_rows_leave_one_out():
    y = np.arange(200.0)
    assert abs(cross_validate(None, y).to_frame().r2[0]) < 1e-3
    assert_scores(cross_validate(None, y, folds=200), of_means(y, naive.leaving_out(y)))


def test_a_group_is_never_on_both_sides(rng):
    groups = rng.permutation(120) % 6
    y = rng.normal(size=6)[groups]
    assert_scores(
        cross_validate(None, y, groups=groups, folds=6), of_means(y, naive.leaving_out(groups))
    )
    cv = cross_validate("y ~ C(g)", data={"y": y, "g": groups}, groups="g", folds=3)
    assert cv.to_frame().r2[0] < 0


def test_distinct_times_are_cut_as_scikit_learn_cuts_them(rng):
    y = rng.normal(size=103)
    times = rng.permutation(103)
    splits = [[np.isin(times, rows) for rows in split] for split in TimeSeriesSplit(4).split(y)]
    for on in (times, times / 7, times.astype("M8[D]"), pd.to_timedelta(times), times.astype("u1")):
        assert_scores(cross_validate(None, y, on=on, folds=4), of_means(y, splits))


@pytest.mark.parametrize("sizes", [[50, 1, 1, 1], [1, 1, 1, 50], [1, 50, 1, 1], [9, 9, 9, 9]])
def test_no_fit_sees_a_time_that_it_is_scored_on(rng, sizes):
    times = rng.permutation(np.repeat(np.arange(4), sizes))
    y = rng.normal(size=len(times))
    expected = of_means(y, [(times < t, times == t) for t in (1, 2, 3)])
    assert_scores(cross_validate(None, y, on=times, folds=3), expected)
    assert_scores(cross_validate(None, y, on=times, folds=[0.5, 2, 3]), expected)


def test_cuts_with_a_time_zone(rng):
    y = rng.normal(size=48)
    on = pd.Series(pd.date_range("2024-03-01", periods=48, freq="h", tz="Asia/Tokyo"))
    hours = np.arange(48)
    splits = [(hours < 9, (hours >= 9) & (hours < 30)), (hours < 30, hours >= 30)]
    cv = cross_validate(None, y, on=on, folds=["2024-03-01 00:00Z", on[30]])
    assert_scores(cv, of_means(y, splits))
    for naive_cut in ("2024-03-02", datetime.datetime(2024, 3, 2)):
        with pytest.raises(TypeError, match="time zone"):
            cross_validate(None, y, on=on, folds=[naive_cut])


@pytest.mark.parametrize(
    "keys", [{"folds": "fold"}, {"groups": "fold", "folds": 3}, {"on": "fold", "folds": 2}]
)
def test_a_dot_leaves_out_the_keys(rng, keys):
    cv = cross_validate("y ~ .", data=flats(rng, 60)[["y", "x", "fold"]], **keys)
    assert cv.best.terms == ("intercept", "x")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 61}, "more than the 60 rows"),
        ({"folds": 10**9}, "more than the 60 rows"),
        ({"folds": 2.5}, "folds must be a count"),
        ({"folds": True}, "folds must be a count"),
        ({"folds": KFold()}, "folds must be a count"),
        ({"folds": np.zeros(60)}, "two different keys"),
        ({"folds": np.arange(2)}, "folds has 2"),
        ({"folds": "flod"}, "Did you mean 'fold'"),
        ({"groups": "g"}, "more than the 4 groups"),
        ({"groups": "g", "folds": "fold"}, "folds must be a count"),
        ({"groups": "g", "on": "x"}, "only one"),
        ({"on": "fold"}, "needs 6 different times"),
        ({"on": "g"}, "on must hold dates"),
        ({"on": "fold", "folds": [2, 1]}, "rising order"),
        ({"on": "fold", "folds": [1, 7]}, "no row to fit is from 7"),
        ({"on": "fold", "folds": ["2024-01-01"]}, "must list numbers"),
        ({"seed": -1}, "seed must be"),
        ({"search": "Lasso"}, "search must be"),
        ({"alphas": [1.0]}, "alphas needs"),
        ({"search": "ridge", "l1_ratio": 0.5}, "l1_ratio needs"),
        ({"search": "lasso", "l1_ratio": 2}, "from 0 to 1"),
        *[
            ({"search": "lasso", "alphas": alphas}, "alphas must be")
            for alphas in (0, [], [-1.0], [np.nan], "many", [[1.0]])
        ],
        ({"X": "y ~ x | g"}, "no absorbed effects"),
        ({"X": "y ~ [x ~ z]"}, "or instruments"),
        ({"X": "y + z ~ x"}, "one target, not 2"),
        ({"X": ["y ~ x", "z ~ x"]}, "same target"),
        ({"X": ["y ~ x", "y ~ z"], "search": "lasso"}, "one formula"),
        ({"X": []}, "y is missing"),
        ({"X": "y ~ 1", "search": "forward"}, "nothing to choose"),
        ({"X": "y ~ 0"}, "nothing to fit"),
        ({"weights": np.zeros(60)}, "no rows to fit"),
        ({"weights": -np.ones(60)}, "negative"),
    ],
)
def test_bad_arguments_name_their_cause(rng, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cross_validate(**{"X": "y ~ x", "data": flats(rng, 60)} | options)


def test_limits_of_searches_and_streams(rng):
    X, y = numbers(rng, 30, 41)
    with pytest.raises(ValueError, match="at most 40 terms"):
        cross_validate(X, y, search="subsets")
    with pytest.raises(ValueError, match="more than 30 rows"):
        cross_validate(X, y, search="backward")
    with pytest.raises(ValueError, match="must list the times"):
        cross_validate("y ~ x", data=[flats(rng, 60)], on="z")
    with pytest.raises(ValueError, match="more than the 3 rows"):
        cross_validate("y ~ x", data=[flats(rng, 3)])


@pytest.mark.parametrize("shape", [(60, 3), (9000, 3), (20, 60)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_named_by_its_row(rng, shape, bad):
    X, y = numbers(rng, *shape)
    X[13, 1] = bad
    with pytest.raises(ValueError, match="row 13"):
        cross_validate(X, y, missing="raise" if np.isnan(bad) else "drop")


def test_pairs_of_row_numbers_are_refused(rng):
    pairs = [(np.arange(10), np.arange(10, 20))]
    with pytest.raises(TypeError, match="not pairs of training and held-out rows"):
        cross_validate(*numbers(rng, 20, 2), folds=pairs)
