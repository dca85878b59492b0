"""Many levels under many clusters, where the sums by cluster are sparse."""

from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastols import iv, ols
from fastols._covariance.sandwich import sandwich
from tests.formulas.passes import forced
from tests.inference import naive_clusters

ROWS = 1500
LEVELS = 80
GAP = 2.0**-16  # between x and a column that is nearly the same, in units of z


@pytest.fixture(autouse=True)
def sparse_sums():
    scores = mock.patch.object(
        sandwich, "sparse_cluster_scores", wraps=sandwich.sparse_cluster_scores
    )
    with forced("by level"), scores as watched:
        yield
    assert watched.called


@pytest.fixture
def frame(rng):
    """The first rows are in two large clusters, so that a batch of them has dense sums."""
    frame = pd.DataFrame(rng.integers(-999, 999, (ROWS, 4)) / 256, columns=["x", "z", "y", "v"])
    frame["near"] = frame["x"] + GAP * frame["z"]
    frame["g"] = rng.permutation(ROWS) % LEVELS
    frame["person"] = np.r_[np.arange(100) % 2, rng.integers(3000, size=ROWS - 100)]
    frame["town"] = np.r_[[0] * 100, rng.integers(300, size=ROWS - 100)]
    frame["w"] = rng.integers(8, size=ROWS) / 2
    frame.loc[::50, "x"] = frame.loc[7::90, "person"] = np.nan
    return frame


def options_for(frame, keys, source="memory"):
    data = {
        "memory": frame,
        "stream": [frame[:100], frame[100:101], frame[101:900], frame[900:]],
        "reversed": [frame[100:], frame[:100]],
        "dask": dd.from_pandas(frame, npartitions=3),
    }
    errors = {"cov_type": "cluster", "clusters": keys}
    return {"data": data[source], "weights": "w", "missing": "drop"} | errors


def fitted(frame):
    return frame.dropna().query("w > 0")


def design_of(rows, *numbers):
    return np.column_stack([np.ones(len(rows)), np.eye(LEVELS)[rows["g"], 1:], *numbers])


def naive_cov(rows, design, y, keys):
    return naive_clusters.multiway(design, np.array(y), rows[keys].values, rows["w"].values)


def assert_same_covariance(found, expected):
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(found / sizes, expected / sizes, atol=1e-8)


@pytest.mark.parametrize("source", ["memory", "stream", "dask"])
@pytest.mark.parametrize("keys", [["person"], ["town", "person"]])
def test_several_targets(frame, source, keys):
    fit = ols("y + v ~ C(g) + x", **options_for(frame, keys, source))
    rows = fitted(frame)
    design = design_of(rows, rows["x"])
    for target, found in zip("yv", fit.cov, strict=True):
        cov = naive_cov(rows, design, rows[target], keys)
        assert_same_covariance(found, naive_clusters.repaired(cov, design, rows["w"]))
    assert fit.df_test == rows[keys].nunique().min() - 1


@pytest.mark.parametrize("source", ["memory", "stream", "reversed", "dask", "sparse"])
def test_ill_conditioned_columns(frame, source):
    """The same model in x and z is well-conditioned."""
    rows = fitted(frame)
    if source == "sparse":
        X = csr_array(design_of(rows, rows["x"], rows["near"])[:, 1:])
        fit = ols(X, rows["y"], weights=rows["w"], cov_type="cluster", clusters=rows["person"])
    else:
        fit = ols("y ~ C(g) + x + near", **options_for(frame, "person", source))
    cov = naive_cov(rows, design_of(rows, rows["x"], rows["z"]), rows["y"], ["person"])
    change = np.eye(len(cov))
    change[-2:, -1] = -1 / GAP, 1 / GAP
    assert_same_covariance(fit.cov, change @ cov @ change.T)


def test_a_near_perfect_fit(frame):
    frame["close"] = 3 * frame["x"] + frame["g"] + 2.0**-32 * frame["y"]
    fit = ols("close ~ C(g) + x", **options_for(frame, "person"))
    rows = fitted(frame)
    cov = naive_cov(rows, design_of(rows, rows["x"]), rows["y"], ["person"])
    assert_same_covariance(fit.cov * 2.0**64, cov)


@pytest.mark.parametrize("source", ["memory", "stream"])
def test_instruments(frame, source):
    frame["price"] = frame["x"] + frame["z"]
    fit = iv("y ~ C(g) + [price ~ z]", **options_for(frame, "person", source))
    rows = fitted(frame)
    roots = np.sqrt(rows["w"].values)
    first = design_of(rows, rows["z"])
    slopes = np.linalg.lstsq(first * roots[:, None], rows["price"] * roots)[0]
    cov = naive_cov(rows, first, rows["price"], ["person"])
    assert_allclose(fit.first_stage_f, slopes[-1] ** 2 / cov[-1, -1], rtol=1e-8)
    adjusted = rows["y"] - fit.coef[-1] * (rows["price"] - first @ slopes)
    second = design_of(rows, first @ slopes)
    assert_same_covariance(fit.cov, naive_cov(rows, second, adjusted, ["person"]))


def test_the_same_bits_on_any_threads(frame, on_threads):
    many = pd.concat([frame] * 20, ignore_index=True).assign(person=np.arange(20 * ROWS) // 2)
    first, *others = on_threads(
        lambda: ols("y ~ C(g) + x + near", **options_for(many, "person")).cov
    )
    for other in others:
        assert_array_equal(first, other)
