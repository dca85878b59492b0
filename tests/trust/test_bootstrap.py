import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastols
from tests.trust import states
from tests.trust.test_jackknife import reloaded

BY_STATE = {"cov_type": "cluster", "clusters": "state"}


@pytest.mark.parametrize("count", [5, 11, 12])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [(), ("state",), ("year",), ("firm", "year")])
def test_it_equals_a_naive_one_on_the_same_draws(factors, weights, count):
    frame = states.panel(count)
    formula = "y ~ x + treated" + " | " * bool(factors) + " + ".join(factors)
    fit = fastols.ols(formula, data=frame, weights=weights, **BY_STATE)
    test = fit.bootstrap_test("x + 2 * treated = 1.5", frame, draws=199, seed=3, level=0.9)

    def naive(value):
        rows = states.design(frame, ["x", "treated"], factors), frame["y"], frame["state"]
        return states.bootstrap_pvalue(*rows, [0, 1, 2], value, 199, 3, weights and frame[weights])

    assert test.pvalue == naive(1.5)
    assert test.statistic == pytest.approx(fit.estimate("x + 2 * treated - 1.5").t)
    step = 1e-6 * (test.upper - test.lower)
    assert naive(test.lower - step) <= 0.1 < naive(test.lower + step)
    assert naive(test.upper + step) <= 0.1 < naive(test.upper - step)


def test_the_intercept_of_columns_far_from_zero():
    frame = states.panel()
    test = fastols.ols("y ~ z", data=frame, **BY_STATE).bootstrap_test(
        "intercept = 9", frame, draws=99
    )
    rows = states.design(frame, ["z"]), frame["y"], frame["state"]
    assert test.pvalue == states.bootstrap_pvalue(*rows, [1], 9, 99, 0)


def test_nearly_dependent_columns():
    frame = states.panel().eval("near = x + 1e-5 * treated")
    near = fastols.ols("y ~ x + near", data=frame, **BY_STATE).bootstrap_test("near", frame)
    plain = fastols.ols("y ~ x + treated", data=frame, **BY_STATE).bootstrap_test("treated", frame)
    assert_allclose(near, np.multiply(plain, [1, 1, 1e5, 1e5]), rtol=1e-6)


def test_a_seed_gives_the_same_result_at_any_thread_count():
    frame = states.panel(5, years=6000)
    fit = fastols.ols("y ~ x + z + treated", data=frame, **BY_STATE)
    found = []
    try:
        for threads in (1, 3):
            fastols.set_num_threads(threads)
            found.append(fit.bootstrap_test("x = 1", frame))
    finally:
        fastols.set_num_threads(None)
    assert found[0] == found[1] != fit.bootstrap_test("x = 1", frame, seed=1)


def test_it_finds_the_rows_however_the_fit_was_made():
    frame = states.panel()
    frame.loc[::19, "state"] = None
    frame.loc[::23, "x"] = np.nan
    frame.loc[1, "firm"] = 999
    clean = frame.drop(1).dropna()
    formula = "y ~ x + treated | firm"
    expected = fastols.ols(formula, data=clean, **BY_STATE).bootstrap_test("treated", clean)
    options = {"missing": "drop", "clusters": "state"}
    streamed = fastols.ols(formula, data=states.batches(frame), cov_type="jackknife", **options)
    assert_allclose(reloaded(streamed).bootstrap_test("treated", pl.from_pandas(frame)), expected)
    both = fastols.ols("y2 + " + formula, data=frame, cov_type="cluster", **options)
    assert_allclose(np.array(both.bootstrap_test("treated", frame))[:, 1], expected)
    assert_allclose(both.to_list()[1].bootstrap_test("treated", frame), expected)
    X, y, firms, keys = (clean[c].to_numpy() for c in (["x", "treated"], "y", "firm", "state"))
    plain = fastols.ols(X, y, absorb=firms)
    assert_allclose(plain.bootstrap_test("x1", X, y, absorb=firms, clusters=keys), expected)


def test_counts_equal_repeated_rows_and_keys_may_be_combined():
    frame = states.panel()
    repeated = frame.loc[frame.index.repeat(frame["n"])]
    options = {"cov_type": "cluster", "clusters": "state:kind"}
    fit = reloaded(fastols.ols("y ~ x | year", data=frame, counts="n", **options))
    expected = fastols.ols("y ~ x | year", data=repeated, **options).bootstrap_test("x=1", repeated)
    assert_allclose(fit.bootstrap_test("x = 1", frame), expected)


def test_what_cannot_be_tested_is_nan_or_unbounded():
    frame = states.panel()
    own_dummies = fastols.ols("y ~ state", data=frame, **BY_STATE)
    assert np.isnan(own_dummies.bootstrap_test("state[T.s001]", frame)).all()
    with pytest.warns(fastols.RankWarning):
        dependent = fastols.ols("y ~ x + year | year", data=frame, **BY_STATE)
    assert np.isnan(dependent.bootstrap_test("year", frame)).all()
    two = states.panel(2)
    test = fastols.ols("y ~ x", data=two, **BY_STATE).bootstrap_test("x", two)
    assert (test.lower, test.upper) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hypothesis": "x = z = 0"}, "one restriction"),
        ({"hypothesis": "x - x = 0"}, "restricts no term"),
        ({"data": states.panel()[5:]}, "rows that were fitted"),
        ({"data": states.panel().eval("y = y + x")}, "other values"),
        ({"data": states.panel().drop(columns="state")}, "no column named 'state'"),
        ({"clusters": ["state", "year"]}, "one key"),
        ({"draws": 0}, "draws"),
        ({"seed": 0.5}, "seed"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_arguments(change, message):
    frame = states.panel()
    fit = fastols.ols("y ~ x + z", data=frame, **BY_STATE)
    with pytest.raises((ValueError, TypeError), match=message):
        fit.bootstrap_test(**{"hypothesis": "x", "data": frame} | change)


def test_fits_that_have_no_bootstrap():
    frame = states.panel()
    with pytest.raises(ValueError, match="clusters="):
        fastols.ols("y ~ x", data=frame).bootstrap_test("x", frame)
    with pytest.raises(ValueError, match="anderson_rubin"):
        fastols.iv("y ~ [x ~ z]", data=frame, **BY_STATE).bootstrap_test("x", frame)
    with pytest.raises(ValueError, match="ridge"):
        fastols.ols("y ~ x", data=frame, ridge=1).bootstrap_test("x", frame, clusters="state")


@pytest.mark.parametrize("effects", ["", " | firm"])
@pytest.mark.parametrize("change", ["x = x * 100", "y = -y", "state = firm"])
def test_a_column_that_changed_since_the_fit(effects, change):
    frame = states.panel()
    fit = fastols.ols("y ~ x" + effects, data=frame, cov_type="cluster", clusters="state")
    with pytest.raises(ValueError, match="needs the rows that were fitted"):
        fit.bootstrap_test("x = 0", data=frame.eval(change))


def test_too_few_draws_and_lazy_rows():
    import polars as pl

    frame = states.panel()
    fit = fastols.ols("y ~ x", data=frame, weights="w", cov_type="cluster", clusters="state")
    with pytest.raises(ValueError, match="18 draws are too few"):
        fit.bootstrap_test("x = 0", frame, draws=18)
    with pytest.raises(TypeError, match="not in memory"):
        fit.bootstrap_test("x = 0", pl.from_pandas(frame).lazy())
