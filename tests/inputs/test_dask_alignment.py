"""Dask arguments that come from one frame keep their rows together."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray
from scipy import sparse

import fastols
from fastols import ols

NAMES = ["a", "b"]
OTHER = pd.DataFrame({"k": np.arange(50), "unused": 1.0})
SHUFFLES = {
    "merge": lambda lazy: lazy.merge(dd.from_pandas(OTHER, npartitions=8), on="k"),
    "set_index": lambda lazy: lazy.set_index("k"),
    "sort_values": lambda lazy: lazy.sort_values("k"),
    "shuffle": lambda lazy: lazy.shuffle("k"),
    "twice": lambda lazy: lazy.shuffle("k").sort_values("g").dropna().reset_index(drop=True),
    "none": lambda lazy: lazy,
}


@pytest.fixture(autouse=True)
def racing_tasks():
    with dask.config.set(num_workers=8):
        yield


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.random((2000, 12)), columns=[*"abw", *"cdefhijlm"])
    frame["y"] = 2 * frame["a"] - frame["b"] + rng.standard_normal(2000) / 10
    return frame.assign(k=rng.integers(50, size=2000), g=rng.integers(20, size=2000))


@pytest.fixture
def stored(frame, tmp_path):
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def assert_clustered_fit(frame, X, y, weights, clusters):
    fit = ols(X, y, weights=weights, cov_type="cluster", clusters=clusters)
    model = sm.WLS(frame["y"], sm.add_constant(frame[NAMES]), frame["w"])
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": frame["g"]})
    np.testing.assert_allclose([fit.params, fit.stderr], [expected.params, expected.bse], rtol=1e-9)


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("from_files", [False, True])
def test_columns_of_one_frame(frame, stored, shuffle, from_files):
    m = SHUFFLES[shuffle](stored if from_files else dd.from_pandas(frame, npartitions=8))
    assert_clustered_fit(frame, m[NAMES], m["y"], m["w"], m["g"])
    X = m.drop(columns="y")[NAMES].map_partitions(pd.DataFrame.copy)
    assert_clustered_fit(frame, X, 2 * m["y"] - m["y"], m["w"] / m["c"].mean(), m[["g"]])
    kept = m["c"] > 0.3
    columns = m[kept][NAMES], m["y"][kept], m[kept]["w"], m.loc[kept, "g"]
    assert_clustered_fit(frame[frame["c"] > 0.3], *columns)


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("lengths", [None, True])
def test_arrays_made_from_one_frame(frame, shuffle, lengths):
    m = SHUFFLES[shuffle](dd.from_pandas(frame, npartitions=8))
    X, y, w, g = (m[name].to_dask_array(lengths=lengths) for name in (NAMES, "y", "w", "g"))
    assert_clustered_fit(frame, X, y, w, g)
    assert_clustered_fit(frame, X, m["y"], w, m["g"])


def test_arguments_that_are_cut_differently(frame, stored):
    X = stored[[*NAMES, *"cdefhij"]].values[:, :2]
    y = stored["y"].values
    assert X.npartitions != y.npartitions
    clusters = dd.from_pandas(frame["g"], npartitions=3)
    assert_clustered_fit(frame, X, y, stored["w"], clusters)


def test_only_the_used_columns_are_read_and_only_once(frame):
    reads = []

    def read(part, columns=None):
        reads.append(sorted(columns))
        return frame[part * 500 : (part + 1) * 500][columns]

    lazy = dd.from_map(read, range(4), meta=frame[:0])
    with dask.config.set(scheduler="sync"):
        ols(lazy[NAMES], np.exp(lazy["y"]), weights=lazy["w"])
    assert reads == [["a", "b", "w", "y"]] * 4


def test_a_chunk_that_arrays_share_is_computed_once(rng):
    rows = da.zeros((400, 2), chunks=(100, 2)).map_blocks(
        lambda z: rng.random(z.shape), dtype=float
    )
    with dask.config.set(scheduler="sync"):
        assert ols(rows + 1, 2 * rows[:, 0]).coef == pytest.approx([2, 0])


def test_rows_that_cannot_be_lined_up_raise(frame):
    lazy = dd.from_pandas(frame, npartitions=8)
    X = lazy.shuffle("k")[NAMES].to_dask_array(lengths=True)
    for other in (lazy.shuffle("k", npartitions=5), lazy.shuffle("g")):
        with pytest.raises(ValueError, match="X and y come from different Dask shuffles"):
            ols(X, other["y"].to_dask_array(lengths=True))
    estimators = fastols.LinearRegression(), fastols.KNeighborsRegressor()
    for fit in (ols, fastols.Accumulator().update, *(each.fit for each in estimators)):
        with pytest.raises(TypeError, match="X comes from a Dask shuffle"):
            fit(X, frame["y"].to_numpy())


def test_clusters_that_name_the_index(frame):
    options = {"cov_type": "cluster", "clusters": "g"}
    fit = ols(NAMES, "y", data=dd.from_pandas(frame, npartitions=4).set_index("g"), **options)
    model = sm.OLS(frame["y"], sm.add_constant(frame[NAMES]))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": frame["g"]})
    np.testing.assert_allclose(fit.stderr, expected.bse, rtol=1e-9)


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, chunks=700)])
def test_xarray(frame, wrap):
    arrays = (xarray.DataArray(wrap(frame[name].to_numpy())) for name in (NAMES, "y", "w", "g"))
    assert_clustered_fit(frame, *arrays)


def test_a_persisted_column_cannot_meet_a_new_shuffle(rng):
    rows = pd.DataFrame({"k": rng.permutation(400), "x": rng.normal(size=400)})
    keys = dd.from_pandas(pd.DataFrame({"k": np.arange(400)}), 4)
    merged = dd.from_pandas(rows.assign(y=2 * rows.x), 4).merge(keys, on="k")
    with pytest.raises(ValueError, match="Persist the whole frame"):
        fastols.ols(merged[["x"]].persist(), merged["y"])
    whole = merged.persist()
    assert fastols.ols(whole[["x"]], whole["y"]).coef == pytest.approx([2])


@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_an_array_far_wider_than_a_triangle_could_be(rng):
    X, y, weights = rng.normal(size=(12, 200_000)), rng.normal(size=12), rng.random(12)
    lazy = da.from_array(X, (5, 150_000)), da.from_array(y, 4)
    fit = fastols.ols(*lazy, weights=weights)
    assert np.array_equal(fit.params, fastols.ols(X, y, weights=weights).params)
    assert np.abs(fit.predict(X) - y).max() < 1e-12
    X[7, 3] = np.inf
    with pytest.raises(ValueError, match="row 7"):
        fastols.ols(da.from_array(X, (5, -1)), y)


def in_two_blocks(rows):
    """Dask takes blocks that come from `delayed` for plain arrays, whatever they are."""
    halves = rows[:20], rows[20:]
    return da.concatenate([da.from_delayed(dask.delayed(h), h.shape, float) for h in halves])


def test_a_squat_array_of_masked_or_sparse_blocks(rng):
    X, y = rng.normal(size=(40, 20)), rng.normal(size=40)
    masked_X = np.ma.array(X, mask=X[17, 3] == X)
    masked_y = np.ma.array(y, mask=y == y[5])
    fit = ols(in_two_blocks(masked_X), in_two_blocks(masked_y), missing="drop")
    kept = np.delete(np.arange(40), [5, 17])
    assert np.allclose(fit.params, ols(X[kept], y[kept]).params, rtol=0, atol=1e-12)
    of_sparse = ols(in_two_blocks(sparse.csr_array(X)), y)
    assert np.allclose(of_sparse.params, ols(X, y).params, rtol=0, atol=1e-12)


def test_one_weight_for_all_rows_is_named(rng):
    with pytest.raises(ValueError, match="but weights has 0"):
        ols(in_two_blocks(rng.normal(size=(40, 2))), rng.normal(size=40), weights=np.array(2.0))
