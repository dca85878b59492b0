"""With several cluster keys, a joint test is the smallest of its own and those under each key."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastols import iv, load, ols
from tests.effects.dummies import DummyRegression
from tests.exact_inference import smallest
from tests.formulas.passes import forced
from tests.inference import naive_clusters
from tests.inference.problems import KINDS, hard_problem

KEYS = ["firm", "year"]
TWO_WAYS = {"cov_type": "cluster", "clusters": KEYS}
NOISE = "a + b + c + d + e"


def noise_panel(rng, firms=50, years=10):
    frame = pd.DataFrame(rng.standard_normal((firms * years, 7)), columns=list("abcdepy"))
    frame["firm"], frame["year"] = np.divmod(np.arange(len(frame)), years)
    return frame.assign(g=rng.integers(4, size=len(frame)))


def statistic(estimates, cov):
    """NaN if the covariance is singular."""
    if np.linalg.cond(cov) > 1e12:
        return np.nan
    return estimates @ np.linalg.solve(cov, estimates) / len(estimates)


def naive_statistics(X, y, keys, tested):
    """The F that some terms are 0: under all the keys, and then under each."""
    design = np.column_stack([np.ones(len(X)), X])
    y, keys, weights = np.asarray(y), np.asarray(keys), np.ones(len(X))
    estimates = np.linalg.lstsq(design, y)[0][tested]
    ways = [keys, *np.hsplit(keys, keys.shape[1])]
    covs = [naive_clusters.multiway(design, y, way, weights) for way in ways]
    covs[0] = naive_clusters.repaired(covs[0], design, weights)
    return [statistic(estimates, cov[tested, tested]) for cov in covs]


def naive_f(X, y, keys, tested):
    own, *alone = naive_statistics(X, y, keys, tested)
    return smallest(own, alone)


def test_noise_is_seldom_significant(rng):
    """The two-way statistic alone rejects over 30% of these, and calls 20% strong instruments."""
    frame = noise_panel(rng)
    targets = pd.DataFrame(rng.standard_normal((len(frame), 300))).add_prefix("y")
    fit = ols(frame[list("abcde")], targets, cov_type="cluster", clusters=frame[KEYS])
    assert np.mean(fit.f_pvalue < 0.05) < 0.05
    assert np.mean(fit.test("a = b = c = d = e = 0").pvalue < 0.05) < 0.05
    for _ in range(30):
        assert iv(f"y ~ [p ~ {NOISE}]", data=noise_panel(rng), **TWO_WAYS).first_stage_f < 10


@pytest.mark.parametrize("source", ["blocks", "levels", "stream", "dask"])
def test_every_joint_test_of_each_target(rng, tmp_path, source):
    frame = noise_panel(rng)
    data = {"stream": [frame[:130], frame[130:]], "dask": dd.from_pandas(frame, npartitions=3)}
    with forced("by level" if source == "levels" else "in blocks"):
        fit = ols("c + d + e + y ~ a + b + C(g)", data=data.get(source, frame), **TWO_WAYS)
    X = np.column_stack([frame[["a", "b"]], np.eye(4)[frame["g"], 1:]])

    def results(fit):
        return [fit.fvalue, fit.test("a = b = 0").statistic, fit.test_term("g").statistic]

    expected = [
        [naive_f(X, frame[target], frame[KEYS], tested) for target in "cdey"]
        for tested in (slice(1, 6), slice(1, 3), slice(3, 6))
    ]
    assert_allclose(results(fit), expected, rtol=1e-8)
    assert_allclose(fit.f_pvalue, scipy.stats.f.sf(expected[0], 5, 9), rtol=1e-8)
    assert_allclose(np.transpose(list(map(results, fit.to_list()))), expected, rtol=1e-8)
    fit.save(tmp_path / "fit.json")
    assert_array_equal(results(load(tmp_path / "fit.json")), results(fit))


def test_a_wide_sparse_matrix_under_three_keys(rng):
    X = rng.standard_normal((3000, 110)) * (rng.random((3000, 110)) < 0.03)
    Y = rng.standard_normal((3000, 3))
    keys = rng.integers([8, 10, 40], size=(3000, 3))
    fit = ols(csr_array(X), Y, cov_type="cluster", clusters=keys)
    expected = [naive_f(X, y, keys, slice(1, 5)) for y in Y.T]
    assert_allclose(fit.test(np.eye(111)[1:5]).statistic, expected, rtol=1e-8)


def test_one_restriction_agrees_with_its_t(rng):
    fit = ols("b + c + d + e + p + y ~ a", data=noise_panel(rng), **TWO_WAYS)
    for found in (fit.fvalue, fit.test_term("a").statistic, fit.test("a = 0, 2 * a = 0").statistic):
        assert_allclose(found, fit.tvalues[:, 1] ** 2)


def test_a_covariance_that_the_repair_left_singular_gives_way_to_the_keys(rng):
    frame = noise_panel(rng, firms=8, years=8)
    X = frame[list("abcde")]
    Y = rng.standard_normal((len(frame), 10))
    own, *alone = np.transpose([naive_statistics(X, y, frame[KEYS], slice(1, 6)) for y in Y.T])
    is_singular = np.isnan(own)
    assert is_singular.any()
    fit = ols(X, Y, cov_type="cluster", clusters=frame[KEYS])
    assert_allclose(fit.fvalue[is_singular], np.min(alone, axis=0)[is_singular], rtol=1e-8)


def test_what_one_key_cannot_test_is_not_tested(rng):
    frame = noise_panel(rng, years=4)
    fit = ols(f"p + y ~ {NOISE}", data=frame, **TWO_WAYS)
    assert np.isfinite(fit.test("a = b = c = 0").statistic).all()
    assert np.isnan(fit.test("a = b = c = d = 0").statistic).all()
    assert np.isnan(fit.fvalue).all()
    assert np.isnan(iv(f"y ~ [p ~ {NOISE}]", data=frame, **TWO_WAYS).first_stage_f)
    assert np.isnan(ols("y ~ a + C(year)", data=frame, **TWO_WAYS).test_term("year").statistic)


@pytest.mark.parametrize("factors", [["firm"], ["firm", "year"], ["year", "g"]])
def test_each_key_alone_ignores_only_the_effects_that_are_nested_in_it(rng, factors):
    frame = noise_panel(rng, firms=9, years=7).round(1)
    fit = ols(f"d + e + y ~ a + b | {' + '.join(factors)}", data=frame, **TWO_WAYS)
    for target, found in zip("dey", fit.fvalue, strict=True):
        truth = DummyRegression(frame[["a", "b"]], frame[target], list(frame[factors].values.T))
        covs = [truth.cov("cluster", frame[way]) for way in (KEYS, *KEYS)]
        own, *alone = (statistic(truth.answer.coef, cov.astype(float)) for cov in covs)
        assert_allclose(found, smallest(own, alone), rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_problems(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for source in ("memory", "stream", "dask"):
        problem = hard_problem(rng, kind)
        options = {"cov_type": "cluster", "clusters": rng.integers(12, size=(36, 2))}
        fit = problem.fit(source, **options)
        first = len(fit.params) - 2
        found = fit.test(np.eye(len(fit.params))[first:]).statistic
        assert_allclose(found, problem.exact().wald(first, **options), rtol=1e-6)


@pytest.mark.parametrize("damage", [lambda each: each[:1], lambda each: each[::-1], len])
def test_a_file_needs_a_covariance_for_each_key(rng, tmp_path, damage):
    path = tmp_path / "fit.json"
    ols("y ~ a + b", data=noise_panel(rng), **TWO_WAYS).save(path)
    fields = json.loads(path.read_text())
    fields["robust"]["by_key"] = damage(fields["robust"]["by_key"])
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="damaged fastols fit"):
        load(path)


@pytest.mark.parametrize("terms", ["C(year)", "a + C(year)"])
def test_a_keys_own_dummies_need_no_more_passes(rng, terms):
    frame = noise_panel(rng)
    passes = []

    def opened():
        passes.append(1)
        return frame

    fit = ols(f"y ~ {terms}", data=opened, **TWO_WAYS)
    assert len(passes) == 2
    assert np.isnan([fit.fvalue, fit.test("C(year)[T.1] = C(year)[T.2] = 0").statistic]).all()


def test_the_size_of_the_noise_changes_nothing(rng):
    frame = noise_panel(rng).mul(256).round()
    expected = naive_f(frame[["a", "b"]], frame["y"], frame[KEYS], slice(1, 3))
    for power in range(14, 30):
        frame["close"] = frame["a"] - frame["b"] + 2.0**-power * frame["y"]
        found = ols("close ~ a + b", data=frame, **TWO_WAYS).test("a = 1, b = -1")
        assert_allclose(found.statistic, expected, rtol=1e-5)
