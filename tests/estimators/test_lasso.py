import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils import estimator_checks

import fastols
from fastols import ElasticNet, ElasticNetCV, Lasso, LassoCV
from tests.selection import naive
from tests.selection.problems import numbers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TIGHT = {"tol": 1e-15, "max_iter": 10**5}


def pair(kind, **options):
    return kind(**options), getattr(linear_model, kind.__name__)(**options, **TIGHT)


def assert_same(ours, theirs, *names):
    for name in ("coef_", "intercept_", *names):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, strict=True)


def gap_of(model, X, y, w=None):
    w = np.ones(len(y)) if w is None else w
    intercept = model.intercept_ if model.fit_intercept else None
    penalty = model.alpha, model.l1_ratio
    return naive.optimality_gap(X, y, w, intercept, model.coef_, *penalty, 1.0, model.positive)


@estimator_checks.parametrize_with_checks([Lasso(), ElasticNet(), LassoCV(), ElasticNetCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [Lasso, ElasticNet, LassoCV, ElasticNetCV])
def test_names_and_parameters_are_those_of_scikit_learn(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())
    assert kind().get_params() == getattr(linear_model, kind.__name__)().get_params()


@pytest.mark.parametrize("kind", [Lasso, ElasticNet])
@pytest.mark.parametrize("shape", [(60, 7), (30, 70)])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_one_alpha_equals_scikit_learn(rng, kind, shape, options, targets):
    X, y = numbers(rng, *shape)
    y = np.multiply.outer(y, rng.normal(size=targets))
    w = rng.uniform(0.5, 2, len(y))
    ours, theirs = (each.fit(X, y, w) for each in pair(kind, alpha=0.3, **options))
    assert_same(ours, theirs, "dual_gap_")
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert ours.sparse_coef_.shape == theirs.sparse_coef_.shape
    copy = pickle.loads(pickle.dumps(ours))
    assert_allclose(copy.predict(X + 1), theirs.predict(X + 1), atol=1e-7, strict=True)


@pytest.mark.parametrize("shape", [(90, 7), (36, 60)])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LassoCV, {}),
        (LassoCV, {"cv": KFold(3, shuffle=True, random_state=0), "positive": True}),
        (LassoCV, {"cv": TimeSeriesSplit(2), "fit_intercept": False}),
        (ElasticNetCV, {"cv": ShuffleSplit(3, test_size=0.3, random_state=0)}),
        (ElasticNetCV, {"l1_ratio": [0.2, 1.0], "cv": 3}),
        (ElasticNetCV, {"l1_ratio": [0.0, 0.7], "alphas": [0.3, 3.0, 1.0], "cv": 3}),
    ],
)
def test_a_chosen_alpha_equals_scikit_learn(rng, shape, kind, options):
    X, y = numbers(rng, *shape)
    w = rng.uniform(0.5, 2, len(y))
    ours, theirs = (each.fit(X, y, w) for each in pair(kind, eps=0.03, **options))
    assert_same(ours, theirs, "alpha_", "alphas_", "mse_path_")
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)


def awkward(rng, kind, n, p):
    X, y = numbers(rng, n, p)
    if kind == "duplicates":
        X[:, 1::2] = X[:, : p // 2] * rng.choice([-1, 1], p // 2)
    if kind == "sums":
        X[:, p // 2 :] = X[:, : p // 2] @ rng.integers(-1, 2, (p // 2, p - p // 2))
    if kind == "dummies":
        X = np.column_stack([np.eye(4)[rng.integers(4, size=n)] for _ in range(p // 4)])
    if kind == "ties":
        X = rng.choice([-1.0, 1.0], (n, p))
        y = X[:, :4].sum(axis=1)
    if kind == "scales":
        X[:, ::3] *= 1e7
    if kind == "offsets":
        X += 1e9
    if kind == "constants":
        X[:, ::2] = rng.normal(size=X[0, ::2].shape)
    if kind == "nearly dependent":
        X = X[:, :1] + X * 10.0 ** -rng.integers(9, size=p)
    return X, y


KINDS = (
    "duplicates",
    "sums",
    "dummies",
    "ties",
    "scales",
    "offsets",
    "constants",
    "nearly dependent",
)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.999, 0.3])
def test_the_optimum_of_awkward_columns(kind, l1_ratio):
    for rng in map(np.random.default_rng, range(25)):
        X, y = awkward(rng, kind, rng.choice([8, 16, 100]), rng.choice([8, 24, 80]))
        options = {"l1_ratio": l1_ratio, "positive": rng.random() < 0.2}
        model = ElasticNet(10 ** rng.uniform(-5, 0.5), **options).fit(X, y)
        assert gap_of(model, X, y) < 1e-9


def test_a_constant_target_and_alpha_zero(rng):
    X, y = numbers(rng, 50, 4)
    for model in (Lasso(), LassoCV(), ElasticNetCV()):
        assert_array_equal(model.fit(X, np.full(50, 0.1)).predict(X), 0.1)
    assert_array_equal(Lasso(0.0).fit(X, y).coef_, fastols.ols(X, y).coef)
    assert LassoCV(alphas=[0, 1]).fit(X, X.sum(axis=1)).alpha_ == 0


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(rng, unit):
    X, y = numbers(rng, 50, 6)
    assert_allclose(Lasso(0.2 * unit).fit(X * unit, y).coef_ * unit, Lasso(0.2).fit(X, y).coef_)


@pytest.mark.parametrize("shape", [(300, 60), (40, 90)])
def test_sparse_columns(rng, shape):
    X, y = numbers(rng, *shape)
    X *= rng.random(shape) < 0.08
    for model in (Lasso(0.05), ElasticNetCV(eps=0.01)):
        expected = model.fit(X, y).coef_
        assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-10)


def test_very_wide_sparse_columns_go_to_scikit_learn(rng):
    X = sparse.random_array((60, 4097), density=0.02, format="csr", rng=rng)
    y = rng.normal(size=60)
    ours = Lasso(0.01).fit(X[:, :5], y).fit(X, y)
    assert_array_equal(ours.predict(X), linear_model.Lasso(0.01).fit(X, y).predict(X))
    assert not hasattr(ours, "result_")


def test_groups_are_routed_to_the_splitter(rng):
    X, y = numbers(rng, 60, 4)
    groups = np.arange(60) % 4
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        LassoCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same(*(each.fit(X, y, groups=groups) for each in pair(LassoCV, cv=GroupKFold(2))))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LassoCV(alphas=[-1.0]), "alphas must be"),
        (LassoCV(alphas=[]), "alphas must be"),
        (ElasticNetCV(l1_ratio=0), "list alphas"),
        (ElasticNetCV(l1_ratio=[0.5, 2]), "between 0 and 1"),
        (LassoCV(cv=31), "n_splits=31"),
    ],
)
def test_bad_parameters_name_their_cause(rng, model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*numbers(rng, 30, 3))


@pytest.mark.parametrize(("span", "alpha"), [(4, 1e-8), (6, 1e-10), (8, 1e-7)])
def test_a_wide_elastic_net_of_unlike_scales_and_a_tiny_alpha(rng, span, alpha):
    for _ in range(30):
        X = rng.normal(size=(28, 65)) * 10.0 ** rng.integers(-span, span + 1, 65)
        y = rng.normal(size=28)
        model = ElasticNet(alpha, l1_ratio=0.01).fit(X, y)
        assert gap_of(model, X, y) < 1e-9
        assert model.n_iter_ < 2000


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("units", [(1e60, 1e-70), (1e60, 1e-70, 1e-70), (1e120, 1e120, 1)])
def test_a_huge_column_is_not_penalised_beside_tiny_ones(rng, units, l1_ratio):
    X = rng.normal(size=(50, len(units)))
    y = X.sum(axis=1) + rng.normal(size=50)
    is_huge = np.array(units) > 1
    model = fastols.ElasticNet(alpha=100, l1_ratio=l1_ratio).fit(X * units, y)
    np.testing.assert_allclose((model.coef_ * units)[is_huge], fastols.ols(X[:, is_huge], y).coef)
    assert not model.coef_[~is_huge].any()
