"""Inputs that have broken other libraries; constants, weights and missing rows."""

import dataclasses
import pickle

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import fastols
from fastols import RankWarning, ols
from tests import exact

METHODS = ["loop", "vectorized", "jit_loop", "jit_vectorized"]


@pytest.mark.parametrize("method", METHODS)
def test_five_points(method):
    line = fastols.simple([1, 2, 3, 4, 5], [1, 3, 2, 3, 5], method)
    assert (line.slope, line.intercept, line.predict(6)) == approx((0.8, 0.4, 5.2), rel=1e-14)
    assert line.predict([0, 6]) == approx([0.4, 5.2])


def test_boston():
    from mlxtend.data import boston_housing_data
    from sklearn.model_selection import train_test_split

    X, y = boston_housing_data()
    X, y = X[y < 50], y[y < 50]
    x, x_test, y_rooms, y_test = train_test_split(X[:, 5], y, test_size=0.2, random_state=666)
    scores = fastols.metrics.evaluate(y_test, fastols.simple(x, y_rooms).predict(x_test))
    assert scores[:3] == approx(
        (24.156602134387438, 4.914936635846635, 3.5430974409463873), rel=1e-12
    )
    X, X_test, y, y_test = train_test_split(X, y, random_state=666)
    fit = ols(X, y)
    assert (fit.intercept, fit.score(X_test, y_test)) == approx(
        (32.59756158869959, 0.8009390227581041), rel=1e-11
    )
    published = [
        -1.15625837e-01, 3.13179564e-02, -4.35662825e-02, -9.73281610e-02, -1.09500653e01,
        3.49898935e00, -1.41780625e-02, -1.06249020e00, 2.46031503e-01, -1.23291876e-02,
        -8.79440522e-01, 8.31653623e-03, -3.98593455e-01,
    ]  # fmt: skip
    assert fit.coef == approx(published, rel=5e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [9, 30_000])
@pytest.mark.parametrize(
    ("start", "step"),
    [(4.156e9, 200), (2e14, 1), (1_700_000_000_000_000_077, 1), (1e-170, 1e-170), (1e170, 1e170)],
)
def test_lines_far_from_zero(method, n, start, step):
    i = np.arange(n)
    x, y = start + step * i, 3.0 * i + 7
    line = fastols.simple(x, y, method)
    assert line.slope == approx(3 / step, rel=1e-12, abs=0)
    assert line.predict(x) == approx(y, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_simple_refuses_what_has_no_line(method):
    same = np.full(1000, 0.0125)
    with pytest.raises(ValueError, match="x is constant"):
        fastols.simple(same, same, method)
    with pytest.raises(ValueError, match=r"y has infinity at row 2"):
        fastols.simple([1, 2, 3], [1, 2, np.inf], method)
    with pytest.raises(ValueError, match="one column each"):
        fastols.simple(np.eye(3), [1, 2, 3], method)
    assert fastols.simple(np.arange(661) * 0.1, np.full(661, 66094598367756.0), method).slope == 0


def test_scales_far_apart(rng):
    X = rng.standard_normal((100, 2)) * [1e7, 1]
    fit = ols(X, X @ [1e-7, 2])
    assert (fit.rank, *fit.coef) == approx((3, 1e-7, 2), rel=1e-14, abs=0)


def test_float32_is_summed_in_float64(rng):
    x = rng.random(2_000_000, np.float32)
    y = 3 * x + 7
    expected = np.polyfit(x.astype(float), y.astype(float), 1)
    assert ols(x, y).params == approx(expected[::-1], rel=1e-12)


def test_raw_powers_far_from_zero(rng):
    x = np.arange(1990.0, 2030)
    X, y = np.column_stack([x, x**2, x**3]), rng.standard_normal(40)
    truth = exact.solve(X, y)
    assert ols(X, y).params == approx([truth.intercept, *truth.coef], rel=1e-14)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [50, 50_000])
def test_a_rounded_difference_is_dependent(rng, dtype, n):
    X, y = (rng.standard_normal((n, 3)) + 30).astype(dtype), rng.standard_normal(n)
    with pytest.warns(RankWarning, match="x0, x1, x3"):
        fit = ols(np.column_stack([X, X[:, 1] * dtype(1.1) - X[:, 0]]), y)
    assert (fit.rank, fit.r2) == approx((4, ols(X, y).r2), rel=1e-4)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_extreme_magnitudes(rng, scale):
    X, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    assert ols(X * scale, y * scale).coef == approx(ols(X, y).coef, rel=1e-12)


def test_constant_y_and_two_points(rng):
    fit = ols(rng.random((661, 2)), np.full(661, 66094598367756))
    assert (*fit.params, fit.rss) == (66094598367756, 0, 0, 0)
    assert tuple(ols([1, 3], [2, 8]).params) == (-1, 3)


def test_near_perfect_fit(rng):
    X = rng.standard_normal((20_000, 3))
    y = X @ [1, 2, 3] + 1e-8 * rng.standard_normal(len(X))
    fit = ols(X, y)
    assert fit.rss == approx(exact.solve(X, y).rss, rel=1e-9, abs=0)
    assert fit.r2 <= 1


@pytest.mark.parametrize("shape", [(32, 3), (6, 10), (6, 60)])
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_integer_weights_repeat_rows(rng, shape):
    X, y, w = rng.standard_normal(shape), rng.standard_normal(shape[0]), np.arange(shape[0]) % 3
    fit = ols(X, y, weights=w)
    assert fit.params == approx(ols(X.repeat(w, axis=0), y.repeat(w)).params, abs=1e-12)
    assert fit.nobs == np.count_nonzero(w)


@pytest.mark.parametrize("n", [32, 40_000])
def test_rows_of_weight_zero_are_absent(rng, n):
    X, y, w = rng.standard_normal((n, 2)) + 1e6, rng.standard_normal(n), np.zeros(n)
    X[0], y[0], w[-22:] = 1e12, 1e12, 1
    fit = ols(X, y, weights=w)
    assert fit.nobs == 22
    assert fit.params == approx(ols(X[-22:], y[-22:]).params, rel=1e-10)


def test_a_rare_value_makes_a_column_vary(rng):
    x, y = np.full(10**6, 1e6, np.float32), rng.standard_normal(10**6)
    x[5] += 8
    assert ols(x, y).coef[0] == approx((y[5] - np.delete(y, 5).mean()) / 8)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr"])
def test_a_constant_column(rng, solver):
    X, y = rng.standard_normal((40, 2)) + 1e8, rng.standard_normal(40) + 5
    plain, padded = ols(X, y), np.column_stack([X[:, 0], np.full(40, 2.0), X[:, 1]])
    fit = ols(padded, y, intercept=False, solver=solver)
    assert fit.params == approx([plain.coef[0], plain.intercept / 2, plain.coef[1]], rel=1e-13)
    assert (fit.intercept, fit.rank, fit.r2) == approx((0, 3, plain.r2))
    assert fit.predict(padded) == approx(plain.predict(X))
    with pytest.warns(RankWarning, match="intercept=False"):
        fit = ols(padded, y, solver=solver)
    assert fit.params == approx([plain.intercept, plain.coef[0], 0, plain.coef[1]], rel=1e-13)


def test_r2_without_an_intercept(rng):
    x, y = rng.standard_normal(60), rng.standard_normal(60) + 5
    for X in (x, x + 1e9, np.column_stack([x + 1e5, x**2])):
        fit = ols(X, y, intercept=False)
        assert fit.r2 == approx(1 - fit.rss / (y @ y))
        assert fit.score(X, y) == approx(1 - fit.rss / (60 * y.var()))
    X = np.column_stack([np.eye(3)[np.arange(60) % 3], x])
    assert ols(X, y, intercept=False).r2 == approx(ols(X[:, 1:], y).r2)


def test_an_intercept_alone():
    fit = ols(None, [1, 2, 6], weights=[1, 1, 2])
    assert (fit.intercept, fit.coef.shape, fit.terms, fit.r2) == (
        3.75,
        (0,),
        ("intercept",),
        approx(0),
    )
    assert fit.residuals(None, [4, 5]) == approx([0.25, 1.25])
    assert fit.predict(np.empty((2, 0))) == approx([3.75, 3.75])


@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_dropping_missing_rows(rng, solver):
    X, y, w = rng.standard_normal((999, 3)), rng.standard_normal(999), rng.random(999)
    X[3, 1] = y[500] = y[3] = w[998] = np.nan
    kept = np.isfinite(X.sum(axis=1) + y + w)
    fit = ols(X, y, weights=w, missing="drop", solver=solver)
    assert (fit.nobs, fit.n_dropped) == (996, 3)
    assert fit.params == approx(ols(X[kept], y[kept], weights=w[kept]).params, rel=1e-13)
    assert list(np.flatnonzero(np.isnan(fit.predict(X)))) == [3]
    assert list(np.flatnonzero(np.isnan(fit.residuals(X, y)))) == [3, 500]
    with pytest.warns(UserWarning, match="left out 2 of 999 rows"):
        score = fit.score(X, y)
    assert score == approx(fit.score(np.delete(X, [3, 500], 0), np.delete(y, [3, 500])))
    X[3, 2] = np.inf
    with pytest.raises(ValueError, match="X has infinity at row 3, column 2"):
        ols(X, y, missing="drop", solver=solver)


@pytest.mark.parametrize("shape", [(5, 3), (100_001, 3), (5, 60)])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_named(rng, shape, value, word):
    last = shape[0] - 1
    for argument, place, text in [
        ("X", (last, 2), ", column 2"),
        ("y", last, ""),
        ("weights", last, ""),
    ]:
        arguments = {
            "X": rng.random(shape),
            "y": rng.random(last + 1),
            "weights": np.ones(last + 1),
        }
        arguments[argument][place] = value
        before = arguments[argument].copy()
        with pytest.raises(ValueError, match=f"{argument} has .*{word}.* at row {last}{text}"):
            ols(**arguments)
        np.testing.assert_array_equal(arguments[argument], before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [], "y": []}, "X is empty"),
        ({"y": [1, 2]}, "X has 3 rows, but y has 2"),
        ({"X": np.ones((3, 1, 1))}, "X must have 1 or 2 dimensions"),
        ({"X": [[1], [2, 3], [4]]}, "X is not a rectangular"),
        ({"y": np.ones((3, 0))}, "y is empty"),
        ({"y": None}, "y is missing"),
        ({"weights": [0, 0, 0]}, "all weights are zero"),
        ({"weights": [1, -2, 1]}, r"negative weight \(-2\) at row 1"),
        ({"weights": [1, -2, 1], "missing": "drop"}, "negative weight"),
        ({"weights": np.ones((3, 2))}, "weights must be one column"),
        ({"y": [np.nan] * 3, "missing": "drop"}, "every row has a missing value"),
        ({"y": ["a", "b", "c"]}, "y holds text"),
        ({"weights": ["a", "b", "c"]}, "weights holds text"),
        ({"X": [["a", 1], ["b", 2], ["c", 3]]}, "X holds text"),
        ({"X": [1j, 2, 3]}, "complex"),
        ({"solver": "lu"}, "solver must be one of"),
        ({"missing": "skip"}, "missing must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"X": None, "intercept": False}, "nothing to fit"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ols(**{"X": [1, 2, 4], "y": [1, 2, 3]} | change)


def test_what_cannot_fit_in_memory_is_refused():
    X = np.broadcast_to(1.0, (2_000_000, 1_000_000))
    with pytest.raises(MemoryError, match=r"1,000,000 columns.* GB"):
        ols(X, X[:, 0])


@pytest.mark.parametrize("p", [11, 12, 16, 17, 70])
def test_one_row_predicts_the_bits_of_many(rng, p):
    X, y = rng.standard_normal((5000, p)) + 9, rng.standard_normal(5000)
    fit = ols(X, y)
    np.testing.assert_allclose(fit.predict(X), X @ fit.coef + fit.intercept, atol=1e-13)
    assert fit.predict(X[7]) == fit.predict(X)[7] == fit.predict(X[::-1])[-8]
    X[4999, -1] = np.inf
    with pytest.raises(ValueError, match=f"row 4999, column {p - 1}"):
        fit.predict(X)


def test_predict_shapes_and_errors(rng):
    X, y = rng.standard_normal((5000, 3)), rng.standard_normal(5000)
    fit = ols(X, y)
    assert fit.predict(X[7]) == fit.predict(list(X[7])) == fit.predict(X)[7:8]
    assert fit.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="2 columns, but the fit has 3"):
        fit.predict(X[:, :2])
    with pytest.raises(ValueError, match=r"NaN.* row 0, column 1"):
        fit.predict(np.array([1, np.nan, 2]))


def test_a_fit_is_frozen_small_and_picklable(rng):
    X = rng.standard_normal((50_000, 3))
    fit = ols(X, rng.standard_normal(len(X)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0
    assert len(pickle.dumps(fit)) < 3000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))


def test_a_list_of_text_becomes_dummies():
    fit = ols(["b", "a", "c", "a"], [5, 1, 9, 3])
    assert fit.terms == ("intercept", "x0[T.b]", "x0[T.c]")
    assert fit.params == approx([2, 3, 7])


def test_score_of_large_integers_and_named_targets(rng):
    i = np.arange(100)
    assert ols(i, 17 * 10**17 + i).score(i, 17 * 10**17 + i) == approx(1)
    targets = {"a": rng.random(100), "b": i + rng.random(100)}
    fit = ols(i, targets)
    assert fit.score(i, dict(reversed(targets.items()))) == approx(fit.r2.mean())
    with pytest.raises(TypeError, match="y is needed"):
        fit.residuals(i, None)


def test_an_intercept_alone_on_many_rows(rng):
    X, y = np.empty((9000, 0)), rng.standard_normal(9000)
    fit = ols(None, y)
    assert fit.predict(X) == approx(np.full(9000, y.mean()))
    assert (fit.score(None, y), fit.influence(X, y).leverage.sum()) == approx((0, 1), abs=1e-12)
    assert fit.predict_interval(X[:1], kind="confidence") == approx(fit.conf_int())
    with pytest.warns(RankWarning):
        assert np.isnan(ols(np.zeros(9000), y, intercept=False).stderr).all()
