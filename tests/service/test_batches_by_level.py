"""Batches that are long enough for passes by level keep the promise of rows that are read once."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import Accumulator, RankWarning, ols

FORMULAS = [
    "y ~ g + h",
    "y ~ x + z + g + h",
    "y + u ~ x + g * h",
    "y ~ z + g + h / x",
    "y ~ 0 + g + h:x + nest:z",
    "y ~ x + g + nest",  # dependent
]


def table(rng, n):
    g = rng.choice(90, n, p=(odds := rng.lognormal(0, 1, 90)) / odds.sum())
    h = rng.choice(2, n, p=[0.5, 0.5] if rng.random() < 0.6 else [0.01, 0.99])
    x = rng.normal(size=90)[g] + rng.normal(size=n) * rng.choice([1, 1e-2, 1e-4])
    z = rng.choice([0, 1e3]) + rng.normal(size=n)
    y = rng.normal(size=90)[g] + h + x + rng.normal(size=n) * rng.choice([1, 1e-2, 1e-7])
    texts = {"g": g, "h": h, "nest": g // 30}
    numbers = {"x": x, "z": z, "y": y, "u": rng.normal(size=n), "w": rng.lognormal(0, 2, n)}
    return pd.DataFrame(numbers | {name: pd.Categorical(each) for name, each in texts.items()})


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("seed", range(12))
def test_streams_and_updates_equal_the_refined_fit(formula, seed):
    rng = np.random.default_rng(seed)
    frame = table(rng, 24_000)
    frame.loc[frame.index % 97 == 0, "y"] = np.nan if seed % 3 else frame.y
    frame["u"] = frame.u.where(frame.y.notna())
    options = {"weights": "w" if seed % 2 else None, "missing": "drop"}
    batches = [frame[:8000], frame[8000:]]
    with warnings.catch_warnings(action="ignore", category=RankWarning):
        expected = ols(formula, data=frame, **options)
        fits = [
            ols(formula, data=batches, **options),
            ols(formula, data=batches, solver="qr", **options),
            Accumulator().update(formula, data=batches, **options).solve(),
        ]
    largest = np.abs(expected.coef).max()
    for fit in fits:
        assert fit.rank == expected.rank
        assert_array_equal(np.isnan(fit.stderr), np.isnan(expected.stderr))
        assert_allclose(fit.stderr, expected.stderr, rtol=1e-6)
        assert_allclose(fit.predict(frame), expected.predict(frame), rtol=0, atol=1e-11 * largest)
        condition = expected.scaled_condition
        promised = max(1e-11, 1e-15 * (condition + condition**2 * np.sqrt(1 - np.min(fit.r2))))
        assert np.abs(fit.coef - expected.coef).max() <= promised * largest
