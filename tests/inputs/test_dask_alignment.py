"""Dask arguments that come from one frame keep their rows together."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray
from distributed import Client, LocalCluster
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


@pytest.mark.parametrize("lengths", [None, True])
def test_arrays_made_from_a_frame_that_keeps_its_order(frame, lengths):
    m = dd.from_pandas(frame, npartitions=8)
    X, y, w, g = (m[name].to_dask_array(lengths=lengths) for name in (NAMES, "y", "w", "g"))
    assert_clustered_fit(frame, X, y, w, g)
    assert_clustered_fit(frame, X, m["y"], w, m["g"])
    assert_clustered_fit(frame, X - X.mean(axis=0) + frame[NAMES].mean().values, y, w, g)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_columns_of_one_array_or_of_one_persisted_frame(frame, shuffle):
    m = SHUFFLES[shuffle](dd.from_pandas(frame, npartitions=8))
    rows = m[[*NAMES, "y", "w", "g"]].to_dask_array(lengths=True)
    assert_clustered_fit(frame, rows[:, :2], *(rows[:, j] for j in (2, 3, 4)))
    whole = m.persist()
    assert_clustered_fit(frame, whole[NAMES], whole["y"], whole["w"], whole["g"])


APART = {
    "each persisted": lambda X, y: (X.persist(), y.persist()),
    "one persisted": lambda X, y: (X.persist(), y),
    "persisted and scaled": lambda X, y: (2 * X.persist(), 2 * y.persist()),
    "arrays": lambda X, y: (X.values, y.values),
    "arrays of known lengths": lambda X, y: (X.to_dask_array(True) + 1, y.to_dask_array(True)),
    "arrays of persisted columns": lambda X, y: (X.persist().values, y.persist().values),
    "a frame and an array": lambda X, y: (X, y.values),
    "one in memory": lambda X, y: (X.to_dask_array(True), y.compute().to_numpy()),
}


@pytest.mark.parametrize("shuffle", ["merge", "set_index"])
@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("apart", APART)
def test_arguments_from_separate_runs_of_a_shuffle_raise(frame, shuffle, method, apart):
    with dask.config.set({"dataframe.shuffle.method": method}):
        m = SHUFFLES[shuffle](dd.from_pandas(frame, npartitions=8))
        with pytest.raises(ValueError, match=r"cannot be matched with those of y.*as data="):
            ols(*APART[apart](m[NAMES], m["y"]))


CALLS = {
    "weights": lambda m, other: ols(m[NAMES], m["y"], weights=other),
    "clusters": lambda m, other: ols(m[NAMES], m["y"], cov_type="cluster", clusters=other),
    "absorb": lambda m, other: ols(m[NAMES], m["y"], absorb=[m["k"], other]),
    "grouped": lambda m, other: fastols.grouped(m[NAMES], m["y"], by=other),
    "rolling": lambda m, other: fastols.rolling(None, m["y"].compute(), by=other, window=5),
    "times": lambda m, other: fastols.rolling(None, m["y"].compute(), on=other, window=5),
    "metric": lambda m, other: fastols.metrics.r2_score(m["y"].values, other),
    "linear": lambda m, other: fastols.LinearRegression().fit(m[NAMES], other),
    "ridge": lambda m, other: fastols.RidgeCV().fit(m[NAMES], other),
    "neighbours": lambda m, other: fastols.KNeighborsRegressor().fit(m[NAMES], other),
    "accumulator": lambda m, other: fastols.Accumulator().update(m["a"].values, other),
    "simple": lambda m, other: fastols.simple(m["a"].values, other),
    "score": lambda m, other: fastols.Ridge().fit(*rows_of(m)).score(rows_of(m)[0], other),
    "neighbours' score": lambda m, other: (
        fastols.KNeighborsRegressor().fit(*rows_of(m)).score(rows_of(m)[0], other)
    ),
    "a search's score": lambda m, other: (
        fastols.KNeighborsRegressorCV({"n_neighbors": [3]}, scoring="neg_max_error")
        .fit(*rows_of(m))
        .score(rows_of(m)[0], other)
    ),
    "residuals": lambda m, other: ols(*rows_of(m)).residuals(rows_of(m)[0], other),
    "predict": lambda m, other: fastols.grouped(*rows_of(m), by=m["g"].compute()).predict(
        rows_of(m)[0], by=other
    ),
}
TAKE_ONLY_ARRAYS = ["metric", "accumulator", "simple", "neighbours' score", "residuals"]


def rows_of(lazy):
    return lazy[NAMES].compute(), lazy["y"].compute()


@pytest.mark.parametrize("call", CALLS)
def test_every_entry_point_refuses_a_column_that_was_persisted_alone(frame, call):
    lazy = dd.from_pandas(frame, npartitions=4)
    CALLS[call](lazy, lazy["g"].values if call in TAKE_ONLY_ARRAYS else lazy["g"])
    column = SHUFFLES["merge"](lazy)["g"].persist()
    for other in column, column.values:
        with pytest.raises((TypeError, ValueError), match="as data="):
            CALLS[call](lazy, other)


def test_a_shuffle_is_refused_whatever_its_tasks_are_called(frame):
    def deal(*parts):
        return np.random.default_rng().permutation(np.concatenate(parts))

    def dealt(values, name):
        halves = np.split(values.to_numpy(), 2)
        tasks = {(f"{name} half", i): (np.copy, half) for i, half in enumerate(halves)}
        return da.Array(tasks | {(name, 0): (deal, *tasks)}, name, ((len(values),),), float)

    with pytest.raises(ValueError, match="as data="):
        ols(dealt(frame["a"], "one"), dealt(frame["y"], "other"))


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
        with pytest.raises(ValueError, match="as data="):
            ols(X, other["y"].to_dask_array(lengths=True))
        with pytest.raises(ValueError, match="as data="):
            ols(lazy.shuffle("k")[NAMES], other["y"])
    for fit, error in (
        (fastols.Accumulator().update, ValueError),
        (fastols.LinearRegression().fit, TypeError),
        (fastols.KNeighborsRegressor().fit, TypeError),
    ):
        with pytest.raises(error, match="X comes from a Dask frame that was shuffled"):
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


def test_shuffles_and_persisted_collections_on_a_cluster(frame):
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        m = SHUFFLES["merge"](dd.from_pandas(frame, npartitions=4))
        for rows in m, m.persist():
            assert_clustered_fit(frame, rows[NAMES], rows["y"], rows["w"], rows["g"])
        arrays = (da.from_array(frame[name].to_numpy(), 700) for name in (NAMES, "y", "w", "g"))
        assert_clustered_fit(frame, *dask.persist(*arrays))
        for apart in "each persisted", "arrays":
            with pytest.raises(ValueError, match="as data="):
                ols(*APART[apart](m[NAMES], m["y"]))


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


def test_an_array_that_is_stacked_from_separate_shuffles_is_refused(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "k": rng.integers(50, size=400)})
    shuffled = dd.from_pandas(frame.assign(y=2 * frame["x"]), npartitions=4).set_index("k")
    both = da.stack([shuffled[name].to_dask_array(lengths=True) for name in "xy"], axis=1)
    with pytest.raises(ValueError, match="data="):
        fastols.ols(both[:, :1], both[:, 1])


@pytest.mark.parametrize("names", [["x"], ["x", "g"]])
def test_columns_of_a_categorized_frame(rng, names):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=["x", "y", "unused"])
    frame["g"] = ["a", "b"] * 20
    lazy = dd.from_pandas(frame, npartitions=4).categorize(["g"])
    expected = fastols.ols(frame[names], frame["y"]).params
    np.testing.assert_allclose(fastols.ols(lazy[names], lazy["y"]).params, expected)
