"""Robust errors and influence have 8 digits on hard data, against exact fractions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import fastols
from fastols import ols
from tests.exact_inference import regress
from tests.inference.problems import COV_TYPES, KINDS, Problem, error_options, hard_problem

Y10 = np.array([2.0, 1, 4, 3, 6, 5, 9, 7, 8, 5])
SOURCES = ["memory", "stream", "dask"]

# A stream warns that its coefficients are not refined. Its robust errors are.
pytestmark = pytest.mark.filterwarnings("ignore::fastols.AccuracyWarning")


def assert_eight_digits(found, expected):
    assert_allclose(found, expected, rtol=1e-8, atol=0)


def with_outlier(size):
    return Problem(np.append(np.arange(1.0, 10), size)[:, None], Y10)


def two_groups(rng, quiet, n=40):
    """The intercept is the mean of the rows whose noise is `quiet` times that of the others."""
    dummy = rng.permutation(n) % 2.0
    return Problem(dummy[:, None], rng.standard_normal(n) * np.where(dummy, 1, quiet))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_errors_of_hard_problems(kind, cov_type):
    rng = np.random.default_rng([KINDS.index(kind), COV_TYPES.index(cov_type)])
    for source in ["memory"] * 3 if cov_type == "HAC" else SOURCES:
        problem = hard_problem(rng, kind, n=30)
        options = error_options(rng, cov_type, n=30)
        assert_eight_digits(
            problem.fit(source, **options).stderr, problem.exact().stderr(**options)
        )


@pytest.mark.parametrize("kind", KINDS)
def test_influence_of_hard_problems(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for source in SOURCES * 2:
        problem = hard_problem(rng, kind)
        found = problem.fit(source).influence(problem.X, problem.y, weights=problem.weights)
        assert_eight_digits(found, problem.exact().influence())


@pytest.mark.parametrize("kind", KINDS)
def test_stacked_copies_of_hard_problems(kind, on_threads):
    """Copies leave the residuals as they were, and divide the variances of HC0 by their number."""
    problem, copies = hard_problem(np.random.default_rng(KINDS.index(kind)), kind), 2500
    weights = None if problem.weights is None else np.tile(problem.weights, copies)
    stack = Problem(
        np.tile(problem.X, (copies, 1)), np.tile(problem.y, copies), weights, problem.intercept
    )
    first, *others = on_threads(lambda: stack.fit(cov_type="HC0").stderr)
    assert_eight_digits(first, problem.exact().stderr("HC0") / copies**0.5)
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("size", [1e4, 9_999_999, 1e12, 1e18])
@pytest.mark.parametrize("source", SOURCES)
def test_a_leverage_near_1_is_not_1(size, source):
    problem = with_outlier(size)
    truth = problem.exact()
    for cov_type in ("HC2", "HC3"):
        fit = problem.fit(source, cov_type=cov_type)
        assert_eight_digits(fit.stderr, truth.stderr(cov_type))
        assert fit.fvalue == pytest.approx(truth.wald(1, cov_type), rel=1e-8, abs=1e-18)
    assert_eight_digits(fit.influence(problem.X, problem.y), truth.influence())


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_a_leverage_of_exactly_1_adds_nothing(rng, cov_type):
    """Row 0 is alone in the base level, and row 1 is alone in the difference of two columns."""
    x = rng.integers(-99, 99, 20) / 1
    X = np.column_stack([np.arange(20) > 0, x, x + (np.arange(20) == 1)])
    y = rng.standard_normal(20)
    fit, truth = ols(X, y, cov_type=cov_type), regress(X, y)
    assert_eight_digits(fit.stderr, truth.stderr(cov_type))
    assert_eight_digits(fit.influence(X, y), truth.influence())


@pytest.mark.parametrize("quiet", [0, 1e-7, 1e-8, 1e-14])
@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_quiet_rows_keep_their_own_error(rng, quiet, cov_type):
    for _ in range(4):
        problem = two_groups(rng, quiet)
        options = error_options(rng, cov_type, n=40)
        fit, truth = problem.fit(**options), problem.exact()
        assert_eight_digits(fit.stderr, truth.stderr(**options))
        assert_eight_digits(fit.cov.diagonal(), truth.cov(**options).diagonal().astype(float))
        limits = fit.predict_interval([0.0], kind="confidence")[0]
        assert_allclose(np.diff(limits), np.diff(fit.conf_int()[0]), rtol=1e-8, atol=1e-30)


def test_f_with_very_unequal_noise(rng):
    levels = np.arange(45) % 3
    X = np.eye(3)[levels][:, 1:]
    y = rng.standard_normal(45) * np.where(levels == 1, 1e9, 1)
    assert_eight_digits(ols(X, y, cov_type="HC1").fvalue, regress(X, y).wald(1, "HC1"))


@pytest.mark.parametrize("cov_type", ["HC3", "one-way", "HAC"])
def test_hard_targets_with_absent_rows_a_constant_column_and_huge_units(rng, cov_type):
    n = 50
    dummy = np.arange(n) % 2
    X = np.column_stack([np.full(n, -3.0), dummy * 1e150, rng.standard_normal(n) * dummy])
    X[1, 2] = 1e8
    Y = rng.standard_normal((n, 3))
    Y[:, 0] *= 1e-150 * np.where(dummy, 1, 1e-9)
    Y[:, 1] = X[:, 2] + 1e-12 * Y[:, 1]
    weights = rng.integers(3, size=n) * 1e-200
    weights[1] = 1e-200
    present = np.arange(n) % 7 != 3
    holed = np.where(present[:, None], X, [-3, 0, np.nan])
    options = error_options(rng, cov_type, n)
    fit = ols(holed, Y, weights=weights, intercept=False, missing="drop", **options)
    influence = fit.influence(holed, Y, weights=weights)
    for t in range(3):
        truth = regress(X, Y[:, t], weights * present, intercept=False)
        assert_eight_digits(fit.stderr[t], truth.stderr(**options))
        assert_eight_digits([each[truth.kept, t] for each in influence[1:]], truth.influence()[1:])
    assert np.isnan(influence.cooks_distance[~present]).all()


def test_hard_data_with_dependent_columns():
    problem = with_outlier(1e9)
    twice = np.arange(10) % 2
    with pytest.warns(fastols.RankWarning):
        fit = ols(np.column_stack([twice, problem.X, twice]), Y10, cov_type="HC3")
    expected = regress(np.column_stack([twice, problem.X]), Y10).stderr("HC3")
    assert_eight_digits(fit.stderr, [expected[0], np.nan, expected[2], np.nan])


@pytest.mark.parametrize("size", [1e3, 1e9, 1e15])
def test_a_row_that_holds_all_of_the_rss(size):
    x = np.arange(10.0)
    y = np.append(Y10[:9], size)
    assert_eight_digits(ols(x, y).influence(x, y), regress(x, y).influence())


def test_influence_of_some_rows_is_theirs_in_the_whole_fit():
    problem = with_outlier(1e3)
    found = problem.fit().influence(problem.X[4:], problem.y[4:])
    assert_eight_digits(found, problem.exact().influence()[:, 4:])


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("cov_type", ["HC0", "HC3"])
def test_many_levels_that_are_quiet_constant_or_alone(rng, container, cov_type):
    counts = np.tile([1, 2, 5, 9], 40)
    levels = np.repeat(np.arange(160), counts)
    y = rng.standard_normal(len(levels)) * rng.choice([0, 1e-10, 1], 160)[levels]
    fit = ols(container(np.eye(160)[levels]), y, intercept=False, cov_type=cov_type)
    each = [regress((), y[levels == level]).stderr(cov_type)[0] for level in range(160)]
    assert_eight_digits(fit.stderr, each)


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "cluster"])
def test_ordinary_rows_are_read_twice(rng, cov_type):
    x = rng.lognormal(size=20_000)
    frame = {"x": x, "y": 100 * x + x * rng.standard_normal(20_000), "key": np.arange(20_000) % 50}
    opened = []

    def open_rows():
        opened.append(True)
        return frame

    ols(
        "x",
        "y",
        data=open_rows,
        cov_type=cov_type,
        clusters="key" if cov_type == "cluster" else None,
    )
    assert len(opened) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_hard_fits_are_saved_with_the_same_bits(tmp_path, kind):
    problem = hard_problem(np.random.default_rng(KINDS.index(kind)), kind)
    fit = problem.fit(cov_type="HC3")
    fit.save(tmp_path / "fit.json")
    for copy in (fastols.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        for name in ("stderr", "cov", "tvalues", "fvalue"):
            assert_array_equal(getattr(copy, name), getattr(fit, name))
        assert_array_equal(copy.predict_interval(problem.X), fit.predict_interval(problem.X))
        rows = {"X": problem.X, "y": problem.y, "weights": problem.weights}
        assert_array_equal(copy.influence(**rows), fit.influence(**rows))


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC3"])
@pytest.mark.parametrize(
    ("far", "weight", "copies"), [(1e7, 1e3, 1), (1e12, 1e3, 1), (1e9, 1e9, 30)]
)
def test_a_far_and_heavy_row_rounds_no_other(far, weight, copies, cov_type):
    x = np.append(np.arange(1.0, 10), [far] * copies)
    y = x + 1e-8 * np.append(Y10[:9], [0] * copies)
    weights = np.where(x == far, weight, 1)
    found = ols(x, y, weights=weights, cov_type=cov_type).stderr
    assert_eight_digits(found, regress(x[:, None], y, weights).stderr(cov_type))


def test_one_row_that_outweighs_all_others_on_a_close_fit(rng):
    X = rng.standard_normal((16, 2))
    y = X.sum(axis=1) + 1e-6 * rng.standard_normal(16)
    weights = np.append(1e40, np.ones(15))
    found = ols(X, y, weights=weights, cov_type="HC1").stderr
    assert_eight_digits(found, regress(X, y, weights).stderr("HC1"))


@pytest.mark.parametrize("cov_type", ["HC1", "HC3"])
def test_weighted_nanosecond_times_keep_their_last_bits_on_a_close_fit(rng, cov_type):
    elapsed = rng.integers(10**12, size=30)
    times = 1_700_000_000 * 10**9 + elapsed
    y = 1e-9 * elapsed + 1e-7 * rng.standard_normal(30)
    weights = rng.uniform(1, 3, 30)
    fit = ols(times, y, weights=weights, cov_type=cov_type)
    assert_eight_digits(fit.stderr, regress(times, y, weights).stderr(cov_type))
