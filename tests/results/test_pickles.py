"""A pickle holds the saved format under public names, and none of the fitted rows."""

import copy
import doctest
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols

ESTIMATORS = [name for name in fastols._LAZY if name[0].isupper()]


def texts_in(pickled):
    return {value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)}


def fitted(name, X, y):
    if name == "KNeighborsRegressorCV":
        return fastols.KNeighborsRegressorCV({"n_neighbors": [1, 3]}).fit(X, y)
    if name in ESTIMATORS:
        return getattr(fastols, name)().fit(X, y)
    if name == "simple":
        return fastols.simple(X[:, 0], y)
    return fastols.ols(X, y, cov_type="HC1")


@pytest.mark.parametrize("name", [*ESTIMATORS, "ols", "simple"])
def test_a_pickle_names_nothing_private(rng, name):
    X = rng.normal(size=(50, 1))
    model = fitted(name, X, rng.normal(size=50))
    pickled = pickle.dumps(model)
    assert [text for text in texts_in(pickled) if text.startswith("fastols._")] == []
    assert_array_equal(pickle.loads(pickled).predict(X), model.predict(X))


def test_a_pickle_that_cannot_be_read_raises():
    pickled = pickle.dumps(fastols.ols([1, 2, 4], [1, 3, 2]))
    with pytest.raises(ValueError, match="the pickle is a damaged fastols fit: it has no 'nobs'"):
        pickle.loads(pickled.replace(b"nobs", b"rows"))


@pytest.mark.parametrize("shape", [(30, 200), (60, 2000), (3000, 600)])
@pytest.mark.parametrize("name", ["Ridge", "RidgeCV"])
def test_a_pickled_ridge_is_small_and_has_no_rows(rng, name, shape):
    X = rng.normal(size=shape)
    pickled = pickle.dumps(fitted(name, X, X[:, 0]))
    assert len(pickled) < 100 * shape[1] + 400_000 * (shape[1] <= 256) + 3000
    for row in X[:30]:  # each column's origin is one of its values, but no row is kept
        assert sum(x.tobytes() in pickled or x.tobytes()[::-1] in pickled for x in row[:100]) < 50


def test_partial_fit_says_that_a_pickle_left_its_summary_out(rng):
    X = rng.normal(size=(700, 300))
    y = rng.normal(size=700)
    model = fastols.Ridge().fit(X[:600], y[:600])
    with pytest.raises(ValueError, match="pickle of more than 256"):
        pickle.loads(pickle.dumps(model)).partial_fit(X[600:], y[600:])
    for kept in (copy.deepcopy(model), model):
        assert_allclose(kept.partial_fit(X[600:], y[600:]).coef_, fastols.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_examples_of_a_class_with_a_public_path(name):
    """pytest looks for them only in the module that a class claims."""
    kind = getattr(fastols, name)
    test = doctest.DocTestParser().get_doctest(
        kind.__doc__, {name: kind, "np": np}, name, None, None
    )
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
