"""Published figures, and pyfixest's where the conventions agree."""

import numpy as np
import pandas as pd
import pyfixest
import pytest
from linearmodels.datasets import jobtraining
from numpy.testing import assert_allclose

from fastols import ols


def test_job_training():
    formula = "lscrap ~ grant + grant_1 | fcode + year"
    options = {"data": jobtraining.load(), "missing": "drop"}
    fit = ols(formula, **options)
    assert (fit.nobs, fit.df_resid) == (162, 104)
    assert_allclose(fit.coef, [-0.252315, -0.421590], atol=5e-7)
    assert_allclose(fit.stderr, [0.150629, 0.210200], atol=5e-7)
    assert_allclose([fit.r2, fit.r2_within], [0.927572, 0.041111], atol=5e-7)
    clustered = ols(formula, cov_type="cluster", clusters="fcode", **options)
    assert clustered.df_test == 53
    assert_allclose(clustered.stderr, [0.143440, 0.282460], atol=5e-7)


def test_grunfeld(reference_data):
    fit = ols("inv ~ value + capital | firm", data=pd.read_csv(reference_data / "Grunfeld.csv"))
    assert_allclose(fit.coef, [0.110124, 0.310065], atol=5e-7)
    assert_allclose(fit.stderr, [0.011857, 0.017355], atol=5e-7)


@pytest.mark.filterwarnings("ignore:.*singleton")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", ["worker", "worker + year", "worker + firm + year"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, "iid"),
        ({"cov_type": "HC1"}, "hetero"),
        ({"cov_type": "cluster", "clusters": "worker"}, {"CRV1": "worker"}),
        ({"cov_type": "cluster", "clusters": "town"}, {"CRV1": "town"}),
    ],
)
def test_pyfixest_agrees(rng, factors, weights, ours, theirs):
    sizes = {"worker": 150, "firm": 20, "year": 5, "town": 30}
    data = pd.DataFrame({name: rng.integers(0, size, 600) for name, size in sizes.items()})
    data[["y", "a", "b"]] = rng.standard_normal((600, 3))
    data["w"] = rng.uniform(0.5, 2, 600)
    formula = f"y ~ a + b | {factors}"
    fit = ols(formula, data=data, weights=weights, **ours)
    peer = pyfixest.feols(formula, data, vcov=theirs, weights=weights)
    found = np.array([fit.coef, fit.stderr, fit.pvalues])
    assert_allclose(found, [peer.coef(), peer.se(), peer.pvalue()], rtol=1e-6)
