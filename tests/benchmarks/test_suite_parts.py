import numpy as np
import pytest

from benchmarks.suites._define import require, timed
from benchmarks.suites._exact import exact_coef


def test_exact_coef_recovers_a_polynomial_that_defeats_floats():
    X = np.arange(100.0, 130)[:, None] ** np.arange(1, 7)
    coef = np.array([3.0, -2, 1, 5, -4, 1])
    assert exact_coef(X, X @ coef + 7).tolist() == coef.tolist()


def test_exact_coef_agrees_with_lstsq_on_easy_data():
    rng = np.random.default_rng(0)
    X, y = rng.random((50, 3)), rng.random(50)
    expected = np.linalg.lstsq(np.column_stack([np.ones(50), X]), y)[0][1:]
    np.testing.assert_allclose(exact_coef(X, y), expected, rtol=1e-11)


def test_a_case_is_prepared_and_warmed_once():
    events = []

    @timed(n=[1, 2])
    def time_example(n):
        events.append("prepare")
        return lambda: events.append(n)

    for n in (1, 1, 2):
        time_example.setup(n)
        time_example(n)
    assert events == ["prepare", 1, 1, 1, "prepare", 2, 2]


@pytest.mark.parametrize("missing", [("no_such_function",), ("ols", "no_such_argument")])
def test_a_missing_api_skips(missing):
    require("ols", "weights")
    with pytest.raises(NotImplementedError, match=missing[-1]):
        require(*missing)
