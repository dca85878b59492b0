"""Generated formulas and frames, against formulaic, exact fractions and statsmodels."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pytest

from fastols import ols
from tests.formulas.generated import draw_sample
from tests.formulas.libraries import LIBRARIES
from tests.formulas.passes import PASSES, forced
from tests.formulas.reference import COVARIANCES, assert_errors, assert_fits

STREAMED = [name for name in COVARIANCES if name != "HAC"]
LIBRARY_NAMES = list(LIBRARIES)


def library_for(seed):
    return LIBRARIES[LIBRARY_NAMES[seed % len(LIBRARIES)]]


def passes_for(seed):
    return forced(list(PASSES)[seed // 8 % 2])


def assert_like_reference(fit, sample, reference):
    assert_fits(fit, reference)
    assert fit.n_dropped == (~sample.is_complete).sum()
    assert_errors(fit, reference, sample.cov)


def first_target(values, reference):
    return values if reference.Y.shape[1] == 1 else values[:, 0]


def assert_predictions(fit, rows, sample, reference):
    results = reference.statsmodels(sample.cov)
    predictions = first_target(fit.predict(rows), reference)
    np.testing.assert_allclose(predictions, results.fittedvalues, atol=1e-9)
    residuals = first_target(fit.residuals(rows), reference)
    np.testing.assert_allclose(residuals, results.resid, atol=1e-9)
    for kind in ("prediction", "confidence"):
        limits = first_target(fit.predict_interval(rows, kind=kind), reference)
        with np.errstate(invalid="ignore"):  # two-way variances can be negative
            np.testing.assert_allclose(limits, reference.intervals(results, kind), atol=1e-7)


def assert_influence(fit, rows, is_fitted, reference):
    leverage, *others = fit.influence(rows)
    found = [leverage, *(first_target(values, reference) for values in others)]
    for values, expected in zip(found, reference.influence(), strict=False):
        np.testing.assert_allclose(values[is_fitted], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("seed", range(88))
def test_in_memory(seed):
    sample = draw_sample(seed)
    library = library_for(seed)
    reference = sample.reference(library.keeps_order)
    data = library.convert(sample.frame)
    with passes_for(seed):
        fit = ols(sample.formula, data=data, **sample.options)
        assert_like_reference(fit, sample, reference)
        assert_predictions(fit, library_for(seed + 4).convert(reference.rows), sample, reference)
        assert_influence(fit, data, sample.is_fitted, reference)


def late_levels(seed):
    """The rows are in an order that brings the first levels last, and some have only nulls."""
    sample = draw_sample(seed, STREAMED)
    frame = sample.frame.sort_values(["g", "k"], ascending=False, key=lambda c: c.astype(str))
    frame = frame if seed % 2 else sample.frame.sort_values(["h", "g"], ascending=False)
    sample.frame = frame.reset_index(drop=True)
    cuts = [0, 1, 5, 70, 74, 150, len(frame)]
    if sample.missing == "drop":
        blank = slice(0, 4) if seed % 3 else slice(70, 73)
        sample.frame.loc[blank, ["g", "h", "x", "y", "v"]] = np.nan
    return sample, [sample.frame[start:stop] for start, stop in pairwise(cuts)]


@pytest.mark.parametrize("seed", range(100, 144))
def test_streams_whose_later_batches_bring_new_levels(seed):
    sample, batches = late_levels(seed)
    library = library_for(seed)
    reference = sample.reference(library.keeps_order)
    with passes_for(seed):
        fit = ols(sample.formula, data=list(map(library.convert, batches)), **sample.options)
    assert_like_reference(fit, sample, reference)  # so well conditioned, the promises are one
    assert_predictions(fit, reference.rows, sample, reference)


@pytest.mark.parametrize("seed", range(200, 214))
def test_dask(seed):
    sample, _ = late_levels(seed)
    library = LIBRARIES["pandas text" if seed % 4 < 2 else "pandas categorical"]
    data = dd.from_pandas(library.convert(sample.frame), npartitions=10)
    with passes_for(seed):
        fit = ols(sample.formula, data=data, **sample.options)
    assert_like_reference(fit, sample, sample.reference(library.keeps_order))


@pytest.mark.parametrize("seed", range(300, 311))
def test_columns_without_a_formula(seed):
    sample = draw_sample(seed)
    intercept = bool(seed % 2)
    sample.formula = f"y ~ {intercept:d} + x + g + b + h"
    library = library_for(seed)
    data = library.convert(sample.frame)
    fit = ols(["x", "g", "b", "h"], "y", data=data, intercept=intercept, **sample.options)
    reference = sample.reference(library.keeps_order)
    assert_like_reference(fit, sample, reference)
    assert_predictions(fit, reference.rows, sample, reference)
