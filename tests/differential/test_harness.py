"""The differential test's own parts: its shortcuts to the truth, its reach, and its judge."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from fastols._categorical.categorical_design import CategoricalDesign
from tests import exact, exact_inference
from tests.conftest import QUICK_SEEDS
from tests.differential import truth as oracle
from tests.differential.cases import CHOICES, Case, draw
from tests.differential.containers import dense
from tests.differential.judge import Trial
from tests.differential.problems import LAGS, build, within


@pytest.mark.parametrize("size", ["below one block", "below sparse kernels"])
@pytest.mark.parametrize("features", ["plain", "dependent", "full dummies"])
@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (False, 0), (True, 2)])
def test_the_small_problem_gives_the_answer_of_all_rows(size, features, intercept, ridge):
    problem = build(Case(1, size=size, features=features, weights="zeros"))
    rows = problem.rows
    whole = exact.solve(dense(rows.X), rows.y, rows.weights, intercept, ridge, errors=True)
    short = oracle.solve(problem, 0, intercept, ridge)
    for name in ("coef", "intercept", "rank", "nobs", "rss", "r2", "spreads", "stderr"):
        np.testing.assert_allclose(getattr(short, name), getattr(whole, name), rtol=1e-13)
    assert 1 / 3 < short.condition / whole.condition < 3 or whole.rank < len(whole.stderr)


@pytest.mark.parametrize("cov", CHOICES["cov"][1:])
def test_the_small_problem_gives_the_robust_errors_of_its_copies(cov):
    once = build(Case(1, weights="uneven"))
    problem = replace(once, copies=3)
    rows = once.rows[np.tile(np.arange(len(once.rows)), 3)]
    arguments = {
        "cluster": ("cluster", rows.clusters[:, 0]),
        "two-way": ("cluster", rows.clusters),
        "HAC": ("HAC", None, LAGS),
    }
    whole = exact_inference.regress(rows.X, rows.y, rows.weights)
    short = oracle.robust_errors(problem, 0, True, cov, oracle.solve(problem, 0, True, 0))
    np.testing.assert_allclose(short, whole.stderr(*arguments.get(cov, [cov])), rtol=1e-13)


@pytest.mark.parametrize("cov", ["HC1", "HC3", "HAC"])
def test_the_within_columns_give_the_answer_of_the_dummies(cov):
    problem = build(Case(1, effects="one factor", weights="zeros"))
    rows = problem.small
    X = np.column_stack([rows.X, rows.absorbed == np.unique(rows.absorbed)])
    whole = exact_inference.regress(X, rows.y, rows.weights, intercept=False)
    short = oracle.solve(within(problem), 0, False, 0)
    errors = oracle.robust_errors(within(problem), 0, False, cov, short)
    lags = LAGS if cov == "HAC" else None
    expected = [whole.params.astype(float), whole.stderr(), whole.stderr(cov, lags=lags)]
    found = [short.coef, short.stderr, errors]
    np.testing.assert_allclose(found, np.array(expected)[:, : len(errors)], rtol=1e-13)


def test_the_default_seeds_take_every_choice():
    cases = [draw(seed) for seed in range(QUICK_SEEDS)]
    for name, choices in CHOICES.items():
        assert {getattr(case, name) for case in cases} == set(choices)


@pytest.mark.parametrize("choice", [{"size": "long enough to follow levels"}, {"by_level": True}])
def test_categories_reach_the_passes_that_follow_levels(choice):
    with mock.patch("fastols._solvers.routes.CategoricalDesign", wraps=CategoricalDesign) as design:
        trial = Trial(Case(1, categories="one factor", container="pandas", **choice))
    assert design.called
    assert not dict(trial.faults())


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ("coef", 1e-10),
        ("intercept", 1e-8),
        ("predictions", 1e-9),
        ("sigma", 1e-7),
        ("stderr", 1e-7),
        ("r2", 1e-7),
        ("rank", 1),
        ("nobs", 1),
    ],
)
def test_the_judge_notices_a_planted_error(result, error):
    trial = Trial(Case(1))
    assert not dict(trial.faults())
    setattr(trial.answer, result, getattr(trial.answer, result) * (1 + error))
    assert list(dict(trial.faults())) == [result]
