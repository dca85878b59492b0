import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

from fastols import LinearRegression, Ridge, RidgeCV


def problem(rng, n=60, p=5, targets=()):
    X = rng.standard_normal((n, p)) + 1
    y = X @ rng.standard_normal((p, *targets)) + 3 + rng.standard_normal((n, *targets))
    return X, y, rng.random(n) + 0.1


def assert_same_model(ours, theirs, X, atol=1e-9):
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=atol, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=atol, strict=True)


def expected_failures(estimator):
    """scikit-learn's own Ridge fails this one too."""
    reason = {"check_non_transformer_estimators_n_iter": "a direct solve has no iterations"}
    return reason if isinstance(estimator, Ridge) else {}


@estimator_checks.parametrize_with_checks(
    [LinearRegression(), LinearRegression(positive=True), Ridge(), RidgeCV(), RidgeCV(cv=3)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, RidgeCV])
def test_feature_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 5), (20, 70)])
def test_attributes_and_shapes_match(rng, kind, targets, intercept, shape):
    X, y, w = problem(rng, *shape, targets)
    ours = kind(fit_intercept=intercept).fit(X, y, w)
    theirs = getattr(linear_model, kind.__name__)(fit_intercept=intercept).fit(X, y, w)
    assert_same_model(ours, theirs, X + 1)
    assert_allclose(ours.score(X + 1, y, w), theirs.score(X + 1, y, w))


@pytest.mark.parametrize("intercept", [True, False])
def test_rank_and_singular_values(rng, intercept):
    X, y, w = problem(rng)
    ours = LinearRegression(fit_intercept=intercept).fit(X, y, w)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, w)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.singular_, theirs.singular_)
    assert ours.fit(X[:, [0, 0, 1]], y).rank_ == 2
    assert_allclose(ours.singular_, theirs.fit(X[:, [0, 0, 1]], y).singular_, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 8), (12, 16)])
@pytest.mark.parametrize("alpha", [0.0, 5.0])
def test_positive_meets_the_optimality_conditions(rng, intercept, shape, alpha):
    X, y, w = problem(rng, *shape, (2,))
    model = Ridge(alpha, positive=True, fit_intercept=intercept).fit(X, y, w)
    residuals = y - model.predict(X)
    downhill = (w * residuals.T) @ X - alpha * model.coef_
    assert model.coef_.min() == 0 < model.coef_.max()
    assert downhill.max() < 1e-9
    assert_allclose(downhill * model.coef_, 0, atol=1e-9)
    assert_allclose(w @ residuals * intercept, 0, atol=1e-9)
    assert_allclose(model.result_.rss, w @ residuals**2, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 5), (20, 70)])
def test_an_alpha_for_each_target(rng, shape):
    X, y, w = problem(rng, *shape, (4,))
    alphas = np.array([10, 0.1, 10, 3])
    assert_same_model(Ridge(alphas).fit(X, y, w), linear_model.Ridge(alphas).fit(X, y, w), X)
    with pytest.raises(ValueError, match="2 values, but y has 4 targets"):
        Ridge(np.ones(2)).fit(X, y)


def test_large_sparse_ridge_iterates_to_the_direct_answer(rng):
    X = rng.standard_normal((600, 2000)) * (rng.random((600, 2000)) < 0.005)
    y = rng.standard_normal(600)
    ours = Ridge().fit(sparse.csr_array(X), y)
    assert ours.solver_ == "conjugate"
    assert_same_model(ours, linear_model.Ridge().fit(X, y), X, atol=1e-11)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, RidgeCV])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_one_hot_pipelines_match_on_unseen_categories(rng, kind, sparse_threshold):
    frame = pd.DataFrame({"a": rng.integers(30, size=400), "b": rng.integers(25, size=400)})
    frame["x"], y = rng.standard_normal((2, 400))

    def predictions(model, threshold):
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["a", "b"]),
            remainder="passthrough",
            sparse_threshold=threshold,
        )
        return make_pipeline(encoder, model).fit(frame, y).predict(frame + 5)

    expected = predictions(getattr(linear_model, kind.__name__)(), 0)
    assert_allclose(predictions(kind(), sparse_threshold), expected, atol=1e-9)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, RidgeCV])
def test_model_selection_in_two_processes_and_pickle(rng, kind):
    X, y, _ = problem(rng)
    scores = []
    for each, jobs in ((kind, 2), (getattr(linear_model, kind.__name__), 1)):
        pipeline = make_pipeline(StandardScaler(), each())
        grid = {f"{kind.__name__.lower()}__fit_intercept": [False, True]}
        search = GridSearchCV(pipeline, grid, n_jobs=jobs).fit(X, y)
        assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
        folds = cross_val_score(pipeline, X, y, n_jobs=jobs)
        scores.append([*search.cv_results_["mean_test_score"], *folds])
    assert_allclose(*scores)


def test_frames_go_by_position_and_name_the_result(rng):
    X, y, _ = problem(rng, p=2)
    expected = LinearRegression().fit(X, y).coef_
    shuffled = pd.Series(y, index=rng.permutation(60))
    for frame in (pd.DataFrame(X, columns=["a", "b"]), pl.DataFrame(X, schema=["a", "b"])):
        model = LinearRegression().fit(frame, shuffled)
        assert_allclose(model.coef_, expected)
        assert model.result_.feature_names == ("a", "b")
        # Older scikit-learn does not see the names of newer Polars frames.
        theirs = getattr(linear_model.LinearRegression().fit(frame, y), "feature_names_in_", [])
        assert list(getattr(model, "feature_names_in_", [])) == list(theirs)
    assert list(model.fit(frame.to_pandas(), y).feature_names_in_) == ["a", "b"]
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_numeric_categories_are_converted_as_scikit_learn_does():
    frame = pd.DataFrame({"a": pd.Categorical([1, 2, 4])})
    assert_allclose(LinearRegression().fit(frame, [2, 4, 8]).predict(frame), [2, 4, 8])


def test_coefficients_set_by_the_user_are_used(rng):
    X, y, _ = problem(rng)
    model = LinearRegression().fit(X, y)
    model.coef_[1:] = 0
    assert_allclose(model.predict(X), X[:, 0] * model.coef_[0] + model.intercept_)


def test_scales_and_offsets_that_defeat_a_plain_solver(rng):
    X = rng.standard_normal((50, 2)) * [1e7, 1]
    assert_allclose(LinearRegression().fit(X, X @ [1e-7, 2]).coef_, [1e-7, 2], rtol=1e-12)
    steps = np.arange(10)
    times = 1_700_000_000_000_000_000 + steps[:, None]
    assert_allclose(LinearRegression().fit(times, steps).predict(times), steps, atol=1e-12)


def test_errors_name_their_cause(rng):
    X, y, _ = problem(rng)
    with pytest.raises(ValueError, match="'alpha' parameter of Ridge"):
        Ridge(-1.0).fit(X, y)
    with pytest.raises(ValueError, match="'fit_intercept' parameter"):
        Ridge().fit(X, y).set_params(fit_intercept="yes").fit(X, y)
    X[59, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN or null\) at row 59, column 3"):
        LinearRegression().fit(sparse.csr_array(X), y)


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), Ridge(np.array([2.0, 0.5])), Ridge(positive=True, fit_intercept=False)],
)
def test_batches_give_the_answer_of_one_fit(rng, model):
    X, y, w = problem(rng, targets=(2,))
    whole = type(model)(**model.get_params()).fit(X, y, w)
    for rows in np.split(np.arange(60), [1, 3, 30]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], w[rows])))
        with pytest.raises(ValueError, match="expecting 5 features"):
            model.partial_fit(X[:, :2], y)
        with pytest.raises(ValueError, match="infinity"):
            model.partial_fit(X, y * np.inf)
    assert_same_model(model, whole, X, atol=1e-12)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_a_batch_after_fit_adds_to_its_rows(rng, alpha, positive):
    X, y, _ = problem(rng)
    model = Ridge(alpha, positive=positive).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_allclose(model.coef_, Ridge(alpha, positive=positive).fit(X, y).coef_, atol=1e-12)


def test_a_plain_fit_does_not_import_scikit_learn(python):
    code = "import sys, fastols; fastols.gradient_descent; print('sklearn' in sys.modules)"
    assert python(code) == "False"


def test_reshaped_coefficients_are_the_users_own(rng):
    x = rng.random((1000, 1))
    model = LinearRegression().fit(x, rng.random((1000, 3)))
    model.coef_ = model.coef_.ravel()
    with pytest.raises(ValueError, match="matmul"):
        model.predict(x)


def test_feature_names_may_be_set_as_a_list(rng):
    frame = pd.DataFrame(rng.random((20, 2)), columns=["a", "b"])
    model = LinearRegression().fit(frame, rng.random(20))
    expected = model.predict(frame)
    model.feature_names_in_ = ["a", "b"]
    assert_array_equal(model.predict(frame), expected)


def test_a_subclass_with_a_single_parameter(rng):
    class Shrunk(Ridge):
        def __init__(self, alpha=1.0):
            super().__init__(alpha)

    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    assert np.array_equal(Shrunk(3.0).fit(X, y).coef_, Ridge(3.0).fit(X, y).coef_)
