"""Keys may be named, given or both, and are never taken for other keys."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import iv, ols


@pytest.fixture
def frame(rng):
    numbers = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("yxpabc"))
    return numbers.assign(firm=rng.integers(20, size=300), year=rng.integers(8, size=300))


def test_a_derived_series_is_not_looked_up_by_its_name(frame):
    fit = ols("y ~ x", data=frame, absorb=frame.firm // 4)
    with pytest.raises(TypeError, match="absorb="):
        fit.predict(frame)
    assert fit.score(frame, absorb=frame.firm // 4) == pytest.approx(fit.r2)


def test_named_keys_are_matched_by_name(frame):
    fit = ols("y ~ x | firm + year", data=frame)
    for absorb in (frame[["year", "firm"]], ["year", "firm"], frame.firm):
        assert_allclose(fit.predict(frame, absorb=absorb), fit.predict(frame))


def test_a_list_may_mix_names_and_keys(frame):
    options = {"data": frame, "cov_type": "cluster"}
    named = ols("y ~ x", absorb=["firm", "year"], clusters=["firm", "year"], **options)
    for keys in (["firm", frame.year], [frame.firm.to_numpy(), frame.year.to_numpy()]):
        assert_allclose(ols("y ~ x", absorb=keys, clusters=keys, **options).stderr, named.stderr)


@pytest.mark.parametrize("clusters", ["firm:year", [("firm", "year")]])
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_combined_key_is_one_way_of_clustering(frame, clusters, is_stream):
    data = [frame[:100], frame[100:]] if is_stream else frame
    fit = ols("y ~ x", data=data, cov_type="cluster", clusters=clusters)
    pairs = ols(frame.x, frame.y, cov_type="cluster", clusters=frame.firm * 8 + frame.year)
    assert_allclose(fit.stderr, pairs.stderr)


def test_c_changes_nothing_after_the_bar(frame):
    assert list(ols("y ~ x | C(firm)", data=frame).effects) == ["firm"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ x | firm^year", "a:b"), ("y ~ x | C(year, Treatment(3))", "no base level")],
)
def test_formulas_that_would_mislead(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, data=frame)


def test_new_rows_that_cannot_be_used(frame):
    fit = ols("y ~ x | firm", data=frame)
    with pytest.raises(TypeError, match="Collect"):
        fit.predict(pl.from_pandas(frame).lazy())
    with pytest.raises(TypeError, match="absorbed"):
        fit.predict({"x": 1})
    with pytest.raises(ValueError, match="none has keys"):
        fit.score(frame.assign(firm=-1))


def test_an_endogenous_column_outside_the_brackets(frame):
    with pytest.warns(UserWarning, match="made from the endogenous 'p'"):
        iv("y ~ p:x + [p ~ a]", frame)
    with pytest.raises(ValueError, match="target among its instruments"):
        iv("y ~ [p ~ y]", frame)


def test_a_repaired_first_stage_is_bounded_or_else_the_summary_tells_of_it(tmp_path):
    rng = np.random.default_rng(85)
    frame = pd.DataFrame(rng.normal(size=(600, 6)), columns=list("yxpabc"))
    frame = frame.assign(firm=rng.integers(40, size=600), year=rng.integers(8, size=600))
    formula = "y ~ x + [p ~ a + b + c] | firm + year"
    fit = iv(formula, frame, cov_type="cluster", clusters=["firm", "year"])
    for key in ("firm", "year"):
        alone = iv(formula, frame, cov_type="cluster", clusters=key)
        assert fit.first_stage_f <= alone.first_stage_f * (1 + 1e-9)
    assert "first stage's covariance" not in fit.summary()
    path = tmp_path / "fit.json"
    fit.save(path)
    unbounded = json.loads(path.read_text("utf-8"))
    del unbounded["robust"]["by_key"]  # as in a file of version 2
    path.write_text(json.dumps(unbounded), "utf-8")
    assert "first stage's covariance" in fastols.load(path).summary()
    assert "covariance" not in iv(formula, frame).summary()
