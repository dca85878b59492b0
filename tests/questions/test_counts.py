import io

import numpy as np
import polars as pl
import pyfixest
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import iv, ols
from tests.questions.people import ERRORS, people
from tests.service.tables import STREAMS

RESULTS = ["params", "cov", "pvalues", "nobs", "n_dropped", "n_singletons", "df_resid", "sigma"]
RESULTS += ["r2", "r2_within", "adj_r2", "fvalue", "aic", "bic", "rss"]


def repeated(frame):
    return frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True)


def assert_same(found, expected):
    assert found.terms == expected.terms
    for name in RESULTS:
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-8, 1e-13, err_msg=name)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "y + z ~ bs(age, df=4) + region * educ",
        "y ~ age + job | person",
        "y ~ job + [educ ~ z + age]",
    ],
)
def test_every_result_is_that_of_repeated_rows(rng, formula, errors, weights):
    frame = people(rng)
    frame = frame.assign(person=rng.integers(0, 250, 400), age=frame.age.mask(frame.firm == 2))
    is_iv = "[" in formula
    call = iv if is_iv else ols
    options = ERRORS["HC1" if is_iv and errors == "HC3" else errors]
    options = options | {"weights": weights, "missing": "drop"}
    expected = call(formula, data=repeated(frame), **options)
    for source in (frame, STREAMS["list"](frame), STREAMS["dask"](frame)):
        fit = call(formula, data=source, counts="n", **options)
        assert_same(fit, expected)
    if is_iv:
        assert_allclose(fit.first_stage_f, expected.first_stage_f)
        assert_allclose(fit.overidentification, expected.overidentification)
    fit.save(file := io.StringIO())
    assert_same(fastols.load(io.StringIO(file.getvalue())), expected)


@pytest.mark.parametrize("formula", ["y ~ age + region", "y ~ age | firm"])
def test_influence_and_intervals(rng, formula):
    frame = people(rng).query("n > 0")
    fit = ols(formula, data=frame, counts="n", weights="w")
    expected = ols(formula, data=repeated(frame), weights="w")
    assert_allclose(
        np.repeat(fit.influence(frame), frame.n, 1), expected.influence(repeated(frame))
    )
    if "|" not in formula:
        assert_allclose(fit.predict_interval(frame), expected.predict_interval(frame))


@pytest.mark.parametrize(("ours", "theirs"), [("classical", "iid"), ("HC1", "hetero")])
def test_like_the_frequency_weights_of_pyfixest(rng, ours, theirs):
    frame = people(rng).query("n > 0")
    peer = pyfixest.feols("y ~ age + educ", frame, theirs, weights="n", weights_type="fweights")
    fit = ols("y ~ age + educ", data=frame, counts="n", cov_type=ours)
    assert_allclose([fit.params, fit.stderr], [peer.coef(), peer.se()], rtol=1e-9)


def test_as_many_cells_as_terms_and_a_lone_row_with_a_count():
    cells = {"arm": ["a", "a", "b", "b"], "y": [0, 1, 0, 1], "n": [90, 10, 80, 20]}
    fit = ols("y ~ .", data=cells, counts="n", cov_type="HC0")
    assert_allclose(fit["arm[T.b]"][:2], [0.1, np.sqrt((0.1 * 0.9 + 0.2 * 0.8) / 100)])
    assert ols([0, 1], [1, 3], counts=[4, 5]).df_resid == 7
    rows = {"x": [1, 2, 3, 4, 9], "y": [1, 3, 2, 5, 7], "g": [0, 0, 0, 1, 2], "n": [1, 1, 1, 5, 1]}
    fit = ols("y ~ x | g", data=rows, counts="n")
    assert (fit.nobs, fit.n_singletons) == (8, 1)


@pytest.mark.parametrize(("count", "message"), [(1.5, "whole"), (-1, "whole"), (np.nan, "missing")])
def test_bad_counts(count, message):
    with pytest.raises(ValueError, match=message):
        ols([1, 2, 3], [1, 3, 2], counts=[2, count, 2])


def test_hac_takes_no_counts():
    with pytest.raises(ValueError, match="takes no counts"):
        ols([1, 2, 3], [1, 3, 2], counts=[2, 1, 2], cov_type="HAC", lags=1)


def test_scores_are_those_of_the_repeated_rows(rng):
    frame = people(rng)
    fit = fastols.ols("y ~ age + region", data=frame, counts="n")
    expected = fit.evaluate(frame.loc[frame.index.repeat(frame.n)].drop(columns="n"))
    assert expected.r2 == pytest.approx(fit.r2)
    for data in (frame, [frame[:100], frame[100:]], pl.from_pandas(frame).lazy()):
        assert fit.evaluate(data) == pytest.approx(expected)
