"""A table of workers, and the same model in statsmodels."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

ERRORS = {
    "classical": {},
    "HC1": {"cov_type": "HC1"},
    "HC3": {"cov_type": "HC3"},
    "cluster": {"cov_type": "cluster", "clusters": "firm"},
}


def people(rng, n=400):
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 70, n),
            "educ": rng.integers(8, 20, n),
            "black": rng.integers(0, 2, n),
            "region": rng.choice(["east", "north", "west"], n, p=[0.2, 0.3, 0.5]),
            "job": rng.choice(["blue", "white"], n),
            "firm": rng.integers(0, 25, n),
            "w": rng.uniform(0.5, 2, n),
            "n": rng.integers(0, 5, n),
        }
    )
    trend = np.sin(frame.age / 15) + frame.educ / 10 * (1 + (frame.region == "west"))
    return frame.assign(y=trend + rng.normal(size=n) * (1 + frame.black), z=rng.normal(size=n))


def in_statsmodels(formula, frame, errors="classical"):
    options = {"cov_type": "nonrobust" if errors == "classical" else errors, "use_t": True}
    if errors == "cluster":
        options["cov_kwds"] = {"groups": frame.firm}
    return smf.ols(formula, frame).fit(**options)


def as_row(test):
    """The fields of `fit["x"]`, from a t test of statsmodels."""
    parts = test.effect, test.sd, test.tvalue, test.pvalue, test.conf_int()
    return np.concatenate(list(map(np.ravel, parts)))
