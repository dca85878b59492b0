import numpy as np
import pytest
import sklearn.metrics

from fastols import metrics

NAMES = ["mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(2,), (1031,), (300_001,), (77, 3), (20_000, 9)])
def test_like_scikit_learn(rng, name, shape):
    truth = rng.standard_normal(shape) + 50
    guess = truth + rng.standard_normal(shape)
    modes = ["uniform_average", "raw_values"] + ["variance_weighted"] * (name == "r2_score")
    for weights in (None, rng.random(len(truth))):
        for mode in modes + [rng.random(k) for k in shape[1:]]:
            options = {"sample_weight": weights, "multioutput": mode}
            expected = getattr(sklearn.metrics, name)(truth, guess, **options)
            found = getattr(metrics, name)(truth, guess, **options)
            if name == "r2_score":  # what is computed is the unexplained share
                found, expected = 1 - found, 1 - expected
            np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)
        scores = metrics.evaluate(truth, guess, sample_weight=weights)
        assert scores[NAMES.index(name)] == getattr(metrics, name)(
            truth, guess, sample_weight=weights
        )


@pytest.mark.parametrize("force_finite", [True, False])
@pytest.mark.parametrize("guess", [[2, 2, 2], [2, 2, 3]])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_constant_y(guess, force_finite):
    expected = sklearn.metrics.r2_score([2, 2, 2], guess, force_finite=force_finite)
    np.testing.assert_equal(metrics.r2_score([2, 2, 2], guess, force_finite=force_finite), expected)


def test_narrow_types_and_shapes(rng):
    assert metrics.mean_squared_error(np.uint8([0]), np.uint8([16])) == 256
    assert metrics.mean_squared_error([1, 2, 3], [[1], [2], [6]]) == 3
    column = np.array([[1.0], [2.0], [3.0]])
    assert metrics.mean_squared_error(column, 2 * column, multioutput="raw_values") == [14 / 3]
    with pytest.raises(ValueError, match="outputs"):
        metrics.mean_squared_error(column, np.asfortranarray(column.T))
    y = np.float32(1000) + np.float32(1e-4) * rng.integers(3, size=9999).astype(np.float32)
    guess = np.roll(y, 1)
    assert metrics.r2_score(y, guess) == pytest.approx(
        sklearn.metrics.r2_score(y.astype(float), guess.astype(float))
    )
    with pytest.warns(UserWarning, match="fewer than two"):
        assert np.isnan(metrics.r2_score([1], [1]))


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
def test_units_do_not_matter(rng, scale):
    truth, guess = rng.standard_normal((2, 100))
    plain, scaled = metrics.evaluate(truth, guess), metrics.evaluate(truth * scale, guess * scale)
    assert (scaled.rmse / scale, scaled.mae / scale, scaled.r2) == pytest.approx(plain[1:])


def test_a_few_heavy_rows_far_from_the_rest(rng):
    truth, weights = rng.standard_normal(5000), np.zeros(5000)
    truth[100:103], weights[100:103] = [1e9, 1e9 + 1, 1e9 + 2], 1
    assert metrics.r2_score(truth, truth + 1, sample_weight=weights) == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_pred": [1, np.nan]}, r"y_pred has .*NaN.* row 1"),
        ({"y_true": [np.inf, 1.0], "y_pred": [1.0, 1.0]}, "y_true has infinity at row 0"),
        ({"y_pred": [1]}, "y_true has 2 rows, but y_pred has 1"),
        ({"y_pred": np.eye(2)}, "1 outputs, but y_pred has 2"),
        ({"y_true": [], "y_pred": []}, "empty"),
        ({"sample_weight": [2, -1]}, "sample_weight has a negative weight"),
        ({"sample_weight": [0, 0]}, "non-zero"),
        ({"multioutput": "mean"}, "multioutput"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        metrics.mean_absolute_error(**{"y_true": [1, 2], "y_pred": [2, 2]} | change)


def test_values_of_very_different_sizes():
    assert metrics.mean_absolute_error([2**60, 2**60, 1], [2**60, 2**60, 2]) == 1 / 3
    assert metrics.mean_absolute_error([0] * 99 + [2**60 + 1], [0] * 99 + [2**60]) == 0.01
    assert metrics.mean_absolute_error(np.array([2**60 + 1], ">i8"), [2.0**60]) == 1
    assert metrics.r2_score(2**60 + np.arange(3), 2**60 + np.array([0, 1, 3])) == 0.5
    assert metrics.r2_score([1.0, 2, 3], [1e170, 2, 3]) == -np.inf
    assert metrics.root_mean_squared_error([1.0, 0], [1.0, 1e-170]) == pytest.approx(
        1e-170 / 2**0.5, rel=1e-15, abs=0
    )
    assert metrics.mean_absolute_error([1e308, 0], [-1e308, 0]) == 1e308
