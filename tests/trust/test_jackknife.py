import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from gmpy2 import mpq as Fraction
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastols
from tests.trust import states

BY_STATE = {"cov_type": "jackknife", "clusters": "state"}
HOLDERS = {
    "frame": lambda frame: frame,
    "stream": states.batches,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def reloaded(fit):
    file = io.StringIO()
    fit.save(file)
    file.seek(0)
    return fastols.load(file)


def assert_same_covariance(found, expected, digits=8):
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=10.0**-digits)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "factors",
    [(), ("state",), ("year",), ("firm", "year"), ("year", "kind"), ("firm", "cell", "kind")],
)
def test_it_equals_refitting(factors, weights, holder):
    frame = states.panel()
    frame["cell"] = frame["state"] + (frame["year"] // 3).astype(str)
    frame = frame[frame.groupby("cell")["y"].transform("size") > 1]
    formula = "y + y2 ~ x + z" + " | " * bool(factors) + " + ".join(factors)
    fit = fastols.ols(formula, data=HOLDERS[holder](frame), weights=weights, **BY_STATE)
    A = states.design(frame, ["x", "z"], factors)
    terms = slice(bool(factors), 3)
    for found, target in zip(fit.cov, ("y", "y2"), strict=True):
        expected = states.jackknife(A, frame[target], frame["state"], weights and frame[weights])
        assert_same_covariance(found, expected[terms, terms])
    assert fit.df_test == 8


@pytest.mark.parametrize(
    ("rows", "width", "count"), [(90_000, 3, 5), (60_000, 3, 70), (3000, 2, 900), (600, 40, 7)]
)
def test_shapes_and_threads(rows, width, count):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, width))
    y = rng.normal(size=rows)
    keys = rng.integers(count, size=rows)
    found = []
    try:
        for threads in (1, 3):
            fastols.set_num_threads(threads)
            found.append(fastols.ols(X, y, cov_type="jackknife", clusters=keys).cov)
    finally:
        fastols.set_num_threads(None)
    assert_array_equal(*found)
    assert_same_covariance(found[0], states.jackknife(np.c_[np.ones(rows), X], y, keys))


def test_with_a_row_in_each_cluster_it_is_hc3():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 2))
    y = rng.normal(size=200_000)
    fit = fastols.ols(X, y, cov_type="jackknife", clusters=rng.permutation(200_000))
    assert_same_covariance(fit.cov, fastols.ols(X, y, cov_type="HC3").cov * (1 - 1 / 200_000))


def test_other_kinds_of_columns():
    frame = states.panel()
    A = states.design(frame, ["x"], ["kind"])
    expected = states.jackknife(A, frame["y"], frame["state"])
    assert_same_covariance(fastols.ols("y ~ x + kind", data=frame, **BY_STATE).cov, expected)
    options = {"y": frame["y"], "cov_type": "jackknife", "clusters": frame["state"]}
    assert_same_covariance(fastols.ols(A, intercept=False, **options).cov, expected)
    assert_same_covariance(fastols.ols(scipy.sparse.csr_array(A[:, 1:]), **options).cov, expected)
    through_zero = states.jackknife(A[:, 1:], frame["y"], frame["state"])
    assert_same_covariance(fastols.ols(A[:, 1:], intercept=False, **options).cov, through_zero)


@pytest.mark.parametrize("effects", ["", "| year", "| firm + year"])
def test_dependent_columns_leave_the_others_as_they_were(effects):
    frame = states.panel().eval("twin = 2 * z")
    expected = fastols.ols(f"y ~ x + z {effects}", data=frame, **BY_STATE)
    absorbed = "+ year" * bool(effects)
    with pytest.warns(fastols.RankWarning):
        fit = fastols.ols(f"y ~ twin + x + z {absorbed} {effects}", data=frame, **BY_STATE)
    assert_allclose(fit["x"], expected["x"], rtol=1e-7)
    assert_allclose(fit.estimate("2 * twin + z"), expected["z"], rtol=1e-7)


@pytest.mark.parametrize("effects", ["", "| firm + year"])
def test_counts_gaps_and_empty_clusters(effects):
    frame = states.panel()
    frame.loc[frame["state"] == "s002", "x"] = np.nan
    frame.loc[::17, "state"] = None
    formula = f"y ~ x + kind {effects}"
    fit = fastols.ols(formula, data=frame, counts="n", missing="drop", **BY_STATE)
    repeated = frame.loc[frame.index.repeat(frame["n"])].dropna()
    assert_allclose(fit.cov, fastols.ols(formula, data=repeated, **BY_STATE).cov, rtol=1e-8)
    assert fit.df_test == 7


def exact_slope_error(x, y, keys):
    def slope(rows):
        xs, ys = ([Fraction(float(v[i])) for i in rows] for v in (x, y))
        centred = [value - sum(xs) / len(xs) for value in xs]
        return sum(a * b for a, b in zip(centred, ys, strict=True)) / sum(a * a for a in centred)

    moves = [slope(np.flatnonzero(keys != g)) - slope(range(len(x))) for g in set(keys)]
    return float(sum(move * move for move in moves) * (len(moves) - 1) / len(moves)) ** 0.5


@pytest.mark.parametrize("case", ["outlier", "near-perfect", "offset", "both"])
def test_hard_data_keep_their_digits(case):
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, 60))
    x[0] *= 1e7 if case in ("outlier", "both") else 1
    x += 1e9 * (case == "offset")
    y = 3 * x + 1e-11 * noise if case in ("near-perfect", "both") else noise
    keys = np.arange(60) % 6
    fit = fastols.ols(x, y, cov_type="jackknife", clusters=keys)
    assert fit.stderr[1] == pytest.approx(exact_slope_error(x, y, keys), rel=1e-7, abs=0)


def test_nearly_dependent_columns():
    frame = states.panel().eval("near = x + 1e-5 * treated")
    fit = fastols.ols("y ~ x + near", data=frame, **BY_STATE)
    expected = fastols.ols("y ~ x + treated", data=frame, **BY_STATE)
    assert fit["near"].t == pytest.approx(expected["treated"].t, rel=1e-7)
    assert fit.fvalue == pytest.approx(expected.fvalue, rel=1e-7)


@pytest.mark.parametrize("holder", ["frame", "stream", "dask"])
@pytest.mark.parametrize("factors", [(), ("state",), ("firm", "year")])
def test_one_treated_state_has_no_error(factors, holder):
    frame = states.panel()
    frame["treated"] = 0.1 + frame["treated"] * (frame["state"] == "s003")
    formula = "y ~ treated + x" + " | " * bool(factors) + " + ".join(factors)
    fit = reloaded(fastols.ols(formula, data=HOLDERS[holder](frame), **BY_STATE))
    expected = states.jackknife(
        states.design(frame, ["treated", "x"], factors), frame.y, frame.state
    )
    assert fit["x"].stderr == pytest.approx(expected[2, 2] ** 0.5, rel=1e-8)
    assert fit.test("x = 0").statistic == pytest.approx(fit["x"].t ** 2)
    assert np.isfinite(fit["treated"].estimate)
    unknown = fit["treated"].stderr, fit.estimate("x + treated").stderr, fit.fvalue
    assert np.isnan([*unknown, fit.test("treated = 0").pvalue]).all()
    assert_array_equal(np.isnan(fit.margins(frame, ["x", "treated"])["stderr"]), [False, True])
    assert "One cluster alone identifies" in str(fit.summary())


def test_intervals_avoid_only_the_lost_terms():
    frame = states.panel()
    frame["treated"] *= frame["state"] == "s003"
    fit = fastols.ols("y ~ x + treated", data=frame, **BY_STATE)
    limits = fit.predict_interval({"x": 2.0, "treated": [0.0, 1.0]}, kind="confidence")
    assert_allclose(limits[0], fit.estimate("intercept + 2 * x")[-2:])
    assert np.isnan(limits[1]).all()


def test_the_clusters_own_dummies_give_what_absorbing_them_does():
    frame = states.panel()
    fit = fastols.ols("y ~ x + state", data=frame, **BY_STATE)
    assert_allclose(fit["x"], fastols.ols("y ~ x | state", data=frame, **BY_STATE)["x"], rtol=1e-8)
    assert np.isnan(np.delete(fit.stderr, 1)).all()


def test_it_serves_tests_tables_and_files():
    frame = states.panel(14)
    fit = reloaded(fastols.ols("y ~ x + z + kind", data=frame, **BY_STATE))
    cov = states.jackknife(states.design(frame, ["x", "z"], ["kind"]), frame["y"], frame["state"])
    wald = fit.params[3:] @ np.linalg.solve(cov[3:, 3:], fit.params[3:]) / 2
    assert_allclose(fit.test_term("kind")[:2], [wald, stats.f.sf(wald, 2, 13)])
    assert fit.estimate("x + z").stderr == pytest.approx(cov[1:3, 1:3].sum() ** 0.5)
    assert fit.cov_type == "jackknife"
    assert fit.__maketables_stat__("se_type") == "jackknife (14 clusters)"


def test_the_summary_of_few_clusters_points_to_the_cures():
    for count, is_named in ((29, True), (30, False)):
        fit = fastols.ols("y ~ x", data=states.panel(count), cov_type="cluster", clusters="state")
        assert ("bootstrap_test" in str(fit.summary())) == is_named


def test_what_is_not_supported_names_what_is():
    frame = states.panel()
    with pytest.raises(ValueError, match=r'one key.*"cluster"'):
        fastols.ols("y ~ x", data=frame, cov_type="jackknife", clusters=["state", "year"])
    with pytest.raises(ValueError, match='"cluster"'):
        fastols.iv("y ~ [x ~ z]", data=frame, **BY_STATE)
    with pytest.raises(ValueError, match="each need the other"):
        fastols.ols("y ~ x", data=frame, cov_type="jackknife")
    with pytest.raises(ValueError, match="at least two"):
        fastols.ols("y ~ x", data=frame.assign(state=1), **BY_STATE)
    rows = np.arange(2000)
    wide = pd.DataFrame({"y": np.sin(rows), "x": np.cos(rows), "state": rows % 7, "f": rows // 4})
    with pytest.raises(ValueError, match=r"""'f' has 500.*"cluster\""""):
        fastols.ols("y ~ x | f", data=wide, **BY_STATE)


@pytest.mark.parametrize("factors", [(), ("year",), ("firm", "kind")])
def test_long_clusters_with_weights_gaps_and_targets(factors):
    frame = states.panel(4, years=600).assign(year=lambda each: each["year"] % 5)
    frame.loc[::9, "x"] = np.nan
    frame.loc[frame["state"] == "s001", "w"] = 0
    formula = "y + y2 ~ x + z" + " | " * bool(factors) + " + ".join(factors)
    fit = fastols.ols(formula, data=frame, weights="w", missing="drop", **BY_STATE)
    kept = frame.dropna().query("w > 0")
    A = states.design(kept, ["x", "z"], factors)
    expected = states.jackknife(A, kept["y2"], kept["state"], kept["w"])
    assert_same_covariance(fit.cov[1, -2:, -2:], expected[1:3, 1:3])
    assert fit.df_test == 2


def test_a_contrast_has_its_error_whichever_level_is_the_base():
    frame = states.panel()
    frame["kind"] = frame["kind"].replace("a", "b").mask(frame["state"] == "s000", "a")
    fit = reloaded(fastols.ols("y ~ x + kind", data=frame, **BY_STATE))
    other = fastols.ols('y ~ x + C(kind, Treatment("b"))', data=frame, **BY_STATE)
    assert np.isnan(fit["kind[T.c]"].stderr)
    assert np.isfinite(other.stderr[-1])
    assert fit.estimate("kind[T.c] - kind[T.b]").stderr == pytest.approx(other.stderr[-1])
    assert fit.test("kind[T.c] = kind[T.b]").pvalue == pytest.approx(other.pvalues[-1])
    rows = {"x": 1.0, "kind": ["a", "b", "c"]}
    assert_allclose(fit.predict_interval(rows), other.predict_interval(rows))
    assert_array_equal(np.isnan(fit.predict_interval(rows)[:, 0]), [True, False, False])
