import pickle

import numpy as np
import pandas as pd
import pytest
from mlxtend.data import boston_housing_data
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastols import KNeighborsRegressor, KNeighborsRegressorCV

_rng = np.random.default_rng(5)
X, QUERIES = _rng.normal(size=(120, 4)), _rng.normal(size=(30, 4))
Y = np.column_stack([X[:, 0] - X[:, 1], X[:, 2] ** 2]) + _rng.normal(scale=0.1, size=(120, 2))
y = Y[:, 0]
GRID = [{"n_neighbors": [1, 4]}, {"weights": ["distance"], "n_neighbors": [2, 7], "p": [1, 3]}]
BOTH = [KNeighborsRegressor(), KNeighborsRegressorCV({"n_neighbors": [1, 3]}, cv=2)]


@parametrize_with_checks(BOTH)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("targets", [y, Y, Y[:, :1]], ids=["vector", "two", "column"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "p": 1.5},
        {"weights": lambda distances: np.exp(-distances), "n_neighbors": 9},
        {"metric": "manhattan", "algorithm": "ball_tree"},
        {"metric": "chebyshev", "algorithm": "kd_tree", "n_neighbors": 1},
        {"p": None, "metric_params": {"p": 3}},
    ],
)
def test_matches_scikit_learn(options, targets):
    ours = KNeighborsRegressor(**options).fit(X, targets)
    theirs = neighbors.KNeighborsRegressor(**options).fit(X, targets)
    assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES), rtol=1e-11, strict=True)
    assert_allclose(ours.kneighbors(QUERIES, 3), theirs.kneighbors(QUERIES, 3), rtol=1e-12)
    assert ours.score(X, targets) == pytest.approx(theirs.score(X, targets))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graph_of_the_training_rows(mode):
    ours, theirs = KNeighborsRegressor().fit(X, y), neighbors.KNeighborsRegressor().fit(X, y)
    assert_allclose(*(model.kneighbors_graph(mode=mode).toarray() for model in (ours, theirs)))


def test_no_row_is_its_own_neighbour_among_duplicates():
    model = KNeighborsRegressor(2).fit(np.ones((5, 1)), np.arange(5))
    assert model.kneighbors(return_distance=False).tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 3


def test_batches_join_up(monkeypatch):
    model = KNeighborsRegressor().fit(X, Y)
    whole = model.kneighbors(), model.predict(X)
    monkeypatch.setattr("fastols._estimators.neighbors._BATCH_VALUES", 1)
    assert_array_equal(model.kneighbors(), whole[0])
    assert_array_equal(model.predict(sparse.csr_array(X)), whole[1])


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_training_row_predicts_its_own_target(algorithm):
    model = KNeighborsRegressor(weights="distance", algorithm=algorithm)
    assert_array_equal(model.fit(X + 1e6, y).predict(X + 1e6), y)
    assert model.fit([[0], [0], [1], [2], [3]], [2, 4, 9, 9, 9]).predict([[0]]) == 3


def test_one_hot_pipeline_with_an_unseen_category(rng):
    kinds, new = rng.integers(6, size=(40, 2)), [[0, 1], [9, 2]]
    ours, theirs = (
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), kind(40, weights="distance"))
        .fit(kinds, y[:40])
        .predict(new)
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("estimator", BOTH)
def test_pipeline_cross_validation_and_pickle(estimator):
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    assert cross_val_score(pipeline, X, y, cv=3).min() > 0.5
    copy = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    assert_array_equal(copy.predict(QUERIES), pipeline.predict(QUERIES))


def test_grid_search_in_two_processes():
    ours = GridSearchCV(BOTH[0], GRID, n_jobs=2).fit(X, y)
    nested = GridSearchCV(BOTH[1], {"param_grid": [GRID]}, n_jobs=2).fit(X, y)
    theirs = GridSearchCV(neighbors.KNeighborsRegressor(), GRID).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert ours.best_params_ == theirs.best_params_
    assert nested.best_score_ > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must"),
        ({"n_neighbors": 2.5}, "n_neighbors must"),
        ({"n_neighbors": 121}, "n_samples_fit = 120"),
        ({"weights": "near"}, "weights must"),
        ({"weights": np.sum}, "weights must return"),
        ({"p": np.nan}, "p must"),
        ({"p": 0}, "p must"),
        ({"metric": "cosine"}, "'cosine' is not supported"),
        ({"metric_params": {"w": np.ones(4)}}, "'w'"),
        ({"algorithm": "fast"}, "algorithm must"),
    ],
)
def test_unsupported_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(**options).fit(X, y).predict(QUERIES)


@pytest.mark.parametrize("rows", [10, 10_000])
def test_errors_locate_a_value_that_is_not_finite(rows):
    bad = np.ones((rows, 4))
    bad[-1, 2] = np.inf
    with pytest.raises(ValueError, match=f"X contains infinity in row {rows - 1}, column 2"):
        KNeighborsRegressor().fit(bad, np.ones(rows))
    with pytest.raises(ValueError, match=f"X contains infinity in row {rows - 1}, column 2"):
        KNeighborsRegressor().fit(X, y).predict(bad)
    with pytest.raises(ValueError, match="y contains NaN in row 1"):
        KNeighborsRegressor().fit(X[:2], [0, np.nan])


def test_a_huge_sparse_matrix_is_not_expanded():
    with pytest.raises(ValueError, match="too large to expand"):
        KNeighborsRegressor().fit(sparse.eye_array(10**5, format="csr"), np.ones(10**5))


def _scorer_that_looks_around(model, frame, targets):
    nearest = model.kneighbors(frame)[0].mean() + model.kneighbors(frame.iloc[:3], 2)[0].mean()
    return model.score(frame, targets) - nearest * frame["a"].abs().mean()


@pytest.mark.parametrize("targets", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "explained_variance",
        _scorer_that_looks_around,
    ],
)
def test_cv_gives_the_results_of_grid_search(scoring, targets):
    frame, groups = pd.DataFrame(X, columns=list("abcd")), np.arange(120) % 7
    options = {"cv": GroupKFold(3), "scoring": scoring}
    ours = KNeighborsRegressorCV(GRID, **options).fit(frame, targets, groups=groups)
    theirs = GridSearchCV(neighbors.KNeighborsRegressor(), GRID, **options)
    theirs.fit(frame, targets, groups=groups)
    tables = [pd.DataFrame(search.cv_results_) for search in (ours, theirs)]
    assert list(tables[0]) == list(tables[1])
    pd.testing.assert_frame_equal(*(table.iloc[:, 4:] for table in tables), rtol=1e-10)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    some = frame[:50], targets[:50] + 1
    assert ours.score(*some) == pytest.approx(theirs.score(*some))


def test_cv_ranks_ties_equally_and_an_impossible_k_last():
    with pytest.warns(UserWarning, match="1 of the 3 candidates"):
        search = KNeighborsRegressorCV({"n_neighbors": [110, 3, 3]}).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"k": [1]}}, "Invalid parameter 'k'"),
        ({"param_grid": {"p": [1, -1]}}, "p must"),
        ({"param_grid": {"n_neighbors": [500]}}, "n_neighbors exceeds"),
        ({"param_grid": GRID, "scoring": ["r2"]}, "scoring must"),
        ({"param_grid": GRID, "cv": []}, "no folds"),
    ],
)
def test_cv_refuses_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressorCV(**options).fit(X, y)


def test_published_boston_figures():
    features, prices = boston_housing_data()
    X_train, X_test, y_train, y_test = train_test_split(
        features[prices < 50], prices[prices < 50], random_state=666
    )
    default = KNeighborsRegressor().fit(X_train, y_train)
    assert default.score(X_test, y_test) == pytest.approx(0.602674505080953, abs=1e-12)
    grid = [
        {"weights": ["uniform"], "n_neighbors": range(1, 11)},
        {"weights": ["distance"], "n_neighbors": range(1, 11), "p": range(1, 6)},
    ]
    search = KNeighborsRegressorCV(grid).fit(X_train, y_train)
    assert search.best_params_ == {"n_neighbors": 6, "p": 1, "weights": "distance"}
    assert search.best_score_ == pytest.approx(0.6243135119018297, abs=1e-12)
    assert search.score(X_test, y_test) == pytest.approx(0.7353138117643773, abs=1e-12)


def test_large_integers_keep_their_differences():
    X, y = 1_700_000_000_000_000_001 + 10 * np.arange(20)[:, None], np.arange(20.0)
    distances, rows = KNeighborsRegressor(1).fit(X, y).kneighbors(X + 3)
    assert (list(distances[:, 0]), list(rows[:, 0])) == ([3] * 20, list(range(20)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric_params", "abc"),
        ("metric_params", [("p", 1)]),
        ("metric", ["l1"]),
        ("weights", np.ones(2)),
        ("algorithm", np.ones(2)),
    ],
)
def test_a_parameter_of_the_wrong_type_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        KNeighborsRegressor(1, **{name: value}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row", [0, 2**18 - 1, 2**18, 2**19 + 2])
def test_a_bad_value_anywhere_in_many_rows(dtype, row):
    X = np.ones((2**19 + 3, 4), dtype)
    X[row, 3] = np.inf
    with pytest.raises(ValueError, match=f"infinity in row {row}, column 3"):
        KNeighborsRegressor().fit(X, np.ones(len(X)))
