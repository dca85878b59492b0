"""`iv` equals two stages in exact fractions, on plain and on hard data."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fastols import iv
from tests.instruments.markets import COV_TYPES, Equation, error_options, exact_options, market

SOURCES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "stream": lambda frame: [frame[:2], frame[2:25], frame[25:]],
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def fit_of(equation, data, cov_type="classical", **options):
    options |= error_options(cov_type)
    return iv(equation.formula, data=data, weights=equation.weights, **options)


def assert_exact(fit, equation, frame, cov_type="classical", rtol=1e-8):
    truth = equation.exact(frame)
    options = exact_options(frame, cov_type)
    assert (fit.nobs, fit.df_resid) == (truth.kept.sum(), truth.df)
    assert_allclose(fit.params, truth.params.astype(float), rtol=rtol / 100)
    assert_allclose(fit.stderr, truth.stderr(**options), rtol=rtol)
    assert_allclose(fit.overidentification.statistic, equation.sargan(frame), rtol=rtol)
    assert_allclose(fit.fvalue, truth.wald(equation.intercept, **options), rtol=rtol)
    assert_allclose(fit.first_stage_f, equation.first_stage_f(frame, **options), rtol=rtol)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("intercept", [True, False])
def test_two_endogenous_terms(rng, cov_type, weights, intercept):
    frame = market(rng, 30)
    equation = Equation(intercept=intercept, weights=weights)
    assert_exact(fit_of(equation, frame, cov_type), equation, frame, cov_type)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "one-way"])
@pytest.mark.parametrize("source", SOURCES)
def test_missing_rows_and_weights_of_0_are_absent_from_both_stages(rng, source, cov_type):
    frame = market(rng, 36)
    for row, name in enumerate(["y", "x", "price", "z2", "w"]):
        frame.loc[3 * row, name] = np.nan
    frame.loc[20, ["w", "price"]] = [0, 1e12]
    equation = Equation(weights="w")
    fit = fit_of(equation, SOURCES[source](frame), cov_type, missing="drop")
    assert fit.n_dropped == 5
    assert_exact(fit, equation, frame.dropna(), cov_type)


def test_lags_skip_the_missing_rows(rng):
    frame = market(rng, 30)
    frame.loc[[4, 11], "z1"] = np.nan
    assert_exact(
        fit_of(Equation(), frame, "HAC", missing="drop"), Equation(), frame.dropna(), "HAC"
    )


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_several_targets(rng, cov_type):
    frame = market(rng, 30).assign(other=1e6 * rng.standard_normal(30))
    fits = fit_of(Equation(target="y + other"), frame, cov_type).to_list()
    for target, fit in zip(["y", "other"], fits, strict=True):
        assert_exact(fit, Equation(target=target), frame, cov_type)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "one-way"])
@pytest.mark.parametrize("source", ["pandas", "stream"])
class TestHardData:
    def check(self, frame, source, cov_type, equation=None, rtol=1e-8):
        equation = equation or Equation()
        fit = fit_of(equation, SOURCES[source](frame), cov_type)
        assert_exact(fit, equation, frame, cov_type, rtol)

    def test_offsets(self, rng, source, cov_type):
        frame = market(rng, 30)
        frame[["x", "price", "z0", "y"]] += [1e9, -1e11, 1e12, 1e10]
        frame["z2"] = 1_700_000_000_000_000_000 + (20 * frame["z2"]).astype(int)
        frame["wage"] = 2**60 + (20 * frame["wage"]).astype(int)
        self.check(frame, source, cov_type)

    @pytest.mark.parametrize("unit", [1e-170, 1e170])
    @pytest.mark.parametrize("intercept", [True, False])
    def test_extreme_units(self, rng, source, cov_type, unit, intercept):
        frame = market(rng, 26)
        frame[["x", "price", "z0", "z1", "y", "w"]] *= [1, unit, 1 / unit, unit, unit, 1 / unit]
        self.check(frame, source, cov_type, Equation(intercept=intercept, weights="w"))

    def test_narrow_types(self, rng, source, cov_type):
        frame = market(rng, 30).astype({"price": "float32", "y": "float32"})
        frame["z0"] = frame["z0"] > 0
        frame["wage"] = (9 * frame["wage"]).astype("int8")
        self.check(frame, source, cov_type)

    def test_a_near_perfect_fit(self, rng, source, cov_type):
        self.check(market(rng, 30, noise=1e-6), source, cov_type)

    def test_a_near_perfect_first_stage(self, rng, source, cov_type):
        frame = market(rng, 30)
        frame["price"] = frame["z0"] + 1e-6 * frame["price"]
        self.check(frame, source, cov_type)

    def test_weak_instruments(self, rng, source, cov_type):
        frame = market(rng, 30)
        Z = np.column_stack([np.ones(30), frame[["x", "z0", "z1", "z2"]]])
        frame["price"] -= (1 - 1e-4) * Z @ np.linalg.lstsq(Z, frame["price"])[0]
        self.check(frame, source, cov_type)

    def test_instruments_that_are_nearly_alike(self, rng, source, cov_type):
        frame = market(rng, 30)
        frame["z1"] = frame["z0"] + 1e-4 * frame["z1"]
        self.check(frame, source, cov_type)


@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
def test_stacked_copies_have_the_same_bits_on_any_threads(rng, cov_type, on_threads):
    frame = market(rng, 30)
    copies = 3000
    stack = frame.iloc[np.tile(np.arange(30), copies)]
    first, *others = on_threads(lambda: fit_of(Equation(), stack, cov_type))
    truth = Equation().exact(frame)
    divisor = copies if cov_type == "HC0" else first.df_resid / truth.df
    assert_allclose(first.stderr, truth.stderr(cov_type) / divisor**0.5, rtol=1e-9)
    for other in others:
        assert np.array_equal(first.cov, other.cov)
        assert np.array_equal(first.first_stage_f, other.first_stage_f)
