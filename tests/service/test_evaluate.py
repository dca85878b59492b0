import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from fastols import ols
from tests.service.tables import EVERY_KIND, STREAMS, flights, pieces, with_gaps

FORMULAS = [
    "delay ~ distance + hour",
    "np.log(delay) ~ distance * carrier + origin",
    "delay ~ distance | carrier + origin",
]


def expected(fit, frame, weights=None, **options):
    errors = fit.residuals(frame, **options)
    predicted = fit.predict(frame, **options)
    used = ~np.isnan(errors)
    pair = (predicted + errors)[used], predicted[used]
    weights = None if weights is None else frame[weights][used]
    names = "mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score"
    scores = [getattr(metrics, name)(*pair, sample_weight=weights) for name in names]
    return *scores, used.sum(), (~used).sum()


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_scores_equal_those_of_scikit_learn(rng, kind, formula, weights):
    fit = ols(formula, data=flights(rng, 300), missing="drop")
    holdout = with_gaps(flights(rng, 200, "ABCDE"))
    for unseen in (None, "average"):
        found = fit.evaluate(EVERY_KIND[kind](holdout), weights=weights, unseen=unseen)
        assert_allclose(found, expected(fit, holdout, weights, unseen=unseen), rtol=1e-12)
        assert found.n_dropped > 0


@pytest.mark.parametrize("kind", STREAMS)
def test_score_takes_a_stream(rng, kind):
    frame = flights(rng, 200)
    fit = ols(["distance", "carrier"], "delay", data=frame)
    assert_allclose(fit.score(STREAMS[kind](frame)), fit.r2, rtol=1e-12)


def test_arrays_and_several_targets(rng):
    X = rng.normal(size=(80, 3))
    Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(80, 2)) * [1, 1e3]
    w = rng.uniform(0, 2, 80)
    fit = ols(X, Y)
    pair = Y, fit.predict(X)
    found = fit.evaluate(X, Y, weights=w)
    assert_allclose(found.rmse, metrics.root_mean_squared_error(*pair, sample_weight=w))
    assert_allclose(found.mae, metrics.mean_absolute_error(*pair, sample_weight=w))
    assert_allclose(found.r2, metrics.r2_score(*pair, sample_weight=w))


def test_an_offset_costs_no_digits(rng):
    frame = flights(rng, 400)
    frame["delay"] = (frame.delay * 64).round() / 64
    far = frame.assign(delay=frame.delay + 2.0**40)
    near, offset = (ols(FORMULAS[0], data=each).evaluate(pieces(each)) for each in (frame, far))
    assert_allclose(offset, near, rtol=1e-11)


def test_errors_name_the_cause_and_the_row_in_the_whole_stream(rng):
    frame = flights(rng, 100)
    fit = ols("delay ~ distance + carrier", data=frame)
    new = frame.assign(carrier=frame.carrier.mask(frame.index == 70, "Q"))
    with pytest.raises(ValueError, match=r"level 'Q'.* row 70.*unseen="):
        fit.evaluate(pieces(new))
    assert fit.evaluate(pieces(new), unseen="nan")[-2:] == (99, 1)
    with pytest.raises(ValueError, match="row 2"):
        fit.evaluate(pieces(frame.assign(delay=with_gaps(frame).delay)))
    with pytest.raises(ValueError, match="no column named 'delay'"):
        fit.evaluate(pieces(frame.drop(columns="delay")))
    with pytest.raises(ValueError, match="no rows to score"):
        fit.evaluate(iter([]))
    with pytest.raises(TypeError, match="with a stream, y"):
        fit.evaluate(pieces(frame), frame.delay)
    stream = iter(pieces(frame))
    with pytest.raises(ValueError, match="unseen must be"):
        fit.evaluate(stream, unseen="mean")
    assert fit.evaluate(stream).nobs == 100
