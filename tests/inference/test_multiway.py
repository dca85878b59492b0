"""Clusters in any number of ways, and the repair of a covariance that is not semidefinite."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fastols import RankWarning, iv, ols
from tests.exact_inference import regress
from tests.formulas.passes import forced
from tests.inference import naive_clusters
from tests.inference.problems import KINDS, hard_problem


def clustered(X, y, keys, **options):
    return ols(X, y, cov_type="cluster", clusters=keys, **options)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def naive_cov(design, y, keys, weights):
    cov = naive_clusters.multiway(design, y, keys, weights)
    return naive_clusters.repaired(cov, design, weights)


def assert_same_covariance(found, expected):
    errors = np.sqrt(expected.diagonal())
    assert_allclose(
        found / np.outer(errors, errors), expected / np.outer(errors, errors), atol=1e-8
    )


def fit_through(source, frame, ways):
    """Of y on x and the dummies of g."""
    keys = [f"key{way}" for way in range(ways)]
    X = np.column_stack([frame["x"], np.eye(15)[frame["g"], 1:]])
    if source in ("dense", "sparse"):
        X = X if source == "dense" else csr_array(X)
        return clustered(X, frame["y"], frame[keys], weights=frame["w"])
    data = {
        "categorical": frame,
        "stream": [frame[:7], frame[7:400], frame[400:]],
        "dask": dd.from_pandas(frame, npartitions=3),
    }
    with forced("by level"):
        return clustered("y ~ x + C(g)", None, keys, data=data[source], weights="w")


@pytest.mark.parametrize("source", ["dense", "sparse", "categorical", "stream", "dask"])
@pytest.mark.parametrize("ways", [2, 3, 4])
@pytest.mark.parametrize("fewest", [3, 60])
@pytest.mark.usefixtures("both_sparse_routes")
def test_ways_are_added_and_subtracted_in_turn(rng, source, ways, fewest):
    n = 900
    keys = rng.integers(fewest + np.arange(ways), size=(n, ways))
    x = rng.standard_normal(n) * (rng.random(n) < 0.2)
    g = rng.integers(15, size=n)
    y = x + rng.standard_normal(n) + np.sin(keys * g[:, None]).sum(axis=1)
    weights = rng.integers(5, size=n) / 1
    frame = pd.DataFrame(keys).add_prefix("key").assign(x=x, g=g, y=y, w=weights)
    frame["key1"] = frame["key1"].astype(str)
    fit = fit_through(source, frame, ways)
    design = with_ones(np.column_stack([x, np.eye(15)[g, 1:]]))
    kept = weights > 0
    assert_same_covariance(fit.cov, naive_cov(design[kept], y[kept], keys[kept], weights[kept]))
    assert fit.df_test == fewest - 1


def test_a_way_that_is_nested_or_repeated_changes_nothing(rng):
    X = rng.standard_normal((200, 8))
    y = rng.standard_normal(200)
    towns = rng.integers(20, size=200)
    expected = clustered(X, y, towns // 4)
    fit = clustered(X, y, np.column_stack([towns, towns // 4, towns]))
    assert_same_covariance(fit.cov, expected.cov)
    assert "eigenvalues" not in fit.summary()


def never_read(*_):
    pytest.fail("rows were read")


@pytest.mark.parametrize("count", [9, 24])
def test_too_many_keys_are_refused_before_any_row_is_read(rng, count):
    keys = pd.DataFrame(rng.integers(2, size=(50, count))).add_prefix("key")
    frame = keys.assign(x=np.nan, y=np.nan, z=np.nan)
    lazy = dd.from_pandas(frame, npartitions=2).map_partitions(never_read, meta=frame)
    refusal = partial(pytest.raises, ValueError, match=f"{count} columns of keys.*limit is 8")
    for data in (frame, never_read, lazy):
        for fit, formula in ((ols, "y ~ x"), (iv, "y ~ [x ~ z]")):
            with refusal():
                fit(formula, data=data, cov_type="cluster", clusters=list(keys))
    for held in (
        keys,
        keys.values,
        list(keys.values.T),
        dict(keys),
        pd.MultiIndex.from_frame(keys),
    ):
        with refusal():
            clustered(frame["x"], frame["y"], held)
    with refusal():
        clustered(lazy["x"], lazy["y"], lazy[list(keys)])


def test_eight_keys_and_a_combination_of_more_are_allowed(rng):
    x, y = rng.standard_normal((2, 300))
    keys = rng.integers(12, size=(300, 9))
    expected = naive_cov(with_ones(x), y, keys[:, :8], np.ones(300))
    assert_same_covariance(clustered(x, y, keys[:, :8]).cov, expected)
    frame = pd.DataFrame(keys % 2).add_prefix("key")
    fit = clustered("y ~ x", None, ":".join(frame), data=frame.assign(x=x, y=y))
    assert fit.df_test == len(frame.drop_duplicates()) - 1


@pytest.fixture
def indefinite(rng):
    """X, y and keys, whose covariance has negative eigenvalues."""
    X = rng.integers(-99, 99, (80, 5)) / 1
    X[:, 1] += X[:, 0]
    y = rng.standard_normal(80)
    keys = rng.integers(4, size=(80, 3))
    assert np.linalg.eigvalsh(naive_clusters.multiway(with_ones(X), y, keys, np.ones(80)))[0] < 0
    return X, y, keys


@pytest.mark.parametrize("constant", ["added", "column", "none"])
def test_negative_eigenvalues_become_0(rng, indefinite, constant):
    X, y, keys = indefinite
    weights = rng.lognormal(size=len(y))
    X = np.insert(X + 30, 2, -4, axis=1) if constant == "column" else X + 30
    fit = clustered(X, y, keys, weights=weights, intercept=constant == "added")
    design = with_ones(X) if constant == "added" else X
    assert_same_covariance(fit.cov, naive_cov(design, y, keys, weights))
    assert abs(np.linalg.eigvalsh(fit.cov / np.outer(fit.stderr, fit.stderr))[0]) < 1e-13
    assert "eigenvalues" in fit.summary()


def test_units_and_offsets_do_not_change_the_repair(indefinite):
    X, y, keys = indefinite
    units = np.array([1e-120, 1, 1e7, 3, 1e130])
    offsets = np.array([0, 2.0**40, 0, -1e6, 0])
    moved = clustered(X * units + offsets, y * 1e-90, keys)
    assert_allclose(moved.stderr[1:] * units * 1e90, clustered(X, y, keys).stderr[1:], rtol=1e-9)


def test_only_the_targets_that_need_it_are_repaired(rng):
    X = rng.standard_normal((300, 3))
    Y = rng.standard_normal((300, 12))
    keys = rng.integers(9, size=(300, 2))
    needs = []
    for y, fit in zip(Y.T, clustered(X, Y, keys).to_list(), strict=True):
        cov = naive_clusters.multiway(with_ones(X), y, keys, np.ones(300))
        needs.append(np.linalg.eigvalsh(cov)[0] < 0)
        assert_same_covariance(fit.cov, naive_cov(with_ones(X), y, keys, np.ones(300)))
        assert ("eigenvalues" in fit.summary()) == needs[-1]
    assert set(needs) == {True, False}


def test_tests_and_intervals_follow_the_repair(indefinite):
    X, y, keys = indefinite
    fit = clustered(X, y, keys)
    cov = naive_cov(with_ones(X), y, keys, np.ones(len(y)))
    t = scipy.stats.t(3)
    errors = np.sqrt(cov.diagonal())
    assert_allclose(fit.pvalues, 2 * t.sf(np.abs(fit.params) / errors))
    assert_allclose(np.diff(fit.conf_int())[:, 0], 2 * t.ppf(0.975) * errors)
    rows = with_ones(X[:9])
    widths = np.diff(fit.predict_interval(X[:9], kind="confidence"))[:, 0]
    assert_allclose(widths, 2 * t.ppf(0.975) * np.sqrt((rows @ cov * rows).sum(axis=1)))
    R = np.array([0, 1, -1, 0, 0, 2])
    assert_allclose(fit.test(R).statistic, (R @ fit.params) ** 2 / (R @ cov @ R))
    assert np.isnan(fit.test(np.eye(6)).statistic)  # the covariance is now singular


def test_a_lone_negative_variance_becomes_exactly_0():
    keys = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert clustered(None, [1.0, -0.9, -1.1, 1.2], keys).stderr == 0


@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_repair_leaves_out_the_last_of_dependent_terms(indefinite, solver, intercept):
    X, y, keys = indefinite
    more = np.column_stack([X, 3 * X[:, 4] - X[:, 3], np.zeros(len(y)), X[:, 3] + X[:, 4]])
    with pytest.warns(RankWarning):
        fit = clustered(more, y, keys, solver=solver, intercept=intercept)
    expected = clustered(X, y, keys, intercept=intercept).stderr[:-2]
    assert_allclose(fit.stderr, [*expected, *[np.nan] * 5])


@pytest.mark.parametrize("kind", KINDS)
def test_three_ways_of_hard_problems(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for _ in range(4):
        problem = hard_problem(rng, kind, n=30)
        options = {"cov_type": "cluster", "clusters": rng.integers(5, size=(30, 3))}
        assert_allclose(problem.fit(**options).stderr, problem.exact().stderr(**options), rtol=1e-8)


@pytest.mark.parametrize("quiet", [0, 1e-4, 1e-8])
def test_quiet_rows_are_repaired_on_their_own_scale(rng, quiet):
    for _ in range(8):
        dummy = rng.permutation(30) % 2.0
        y = rng.standard_normal(30) * np.where(dummy, 1, quiet)
        keys = rng.integers(6, size=(30, 2))
        expected = regress(dummy, y).stderr("cluster", keys)
        assert_allclose(clustered(dummy, y, keys).stderr, expected, rtol=1e-8)


def test_the_same_bits_on_any_threads(rng, on_threads):
    X = rng.standard_normal((40_000, 12))
    y = rng.standard_normal(40_000)
    keys = rng.integers(6, size=(40_000, 3))
    first, *others = on_threads(lambda: clustered(X, y, keys).cov)
    assert all(np.array_equal(first, other) for other in others)
