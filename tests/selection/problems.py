import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def numbers(rng, n, p):
    """Neighbouring columns are correlated, and a third of them matter."""
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.6 * X[:, :-1]
    y = X[:, ::3] @ rng.normal(size=len(range(0, p, 3))) + rng.normal(size=n) + 2
    return X * rng.uniform(0.5, 5, p) + rng.normal(size=p), y


def flats(rng, n):
    frame = pd.DataFrame(rng.normal(size=(n, 3)) * [1, 5, 0.2], columns=["x", "z", "v"])
    frame["g"] = np.array(list("abcd"))[rng.permutation(n) % 4]
    frame["h"] = np.array(["no", "yes"])[rng.permutation(n) % 2]
    frame["y"] = frame.x * (1 + (frame.g == "b")) + (frame.g == "c") + rng.normal(size=n)
    return frame.assign(w=rng.uniform(0.5, 2, n), fold=np.arange(n) % 3)


def assert_scores(cv, expected, rtol=1e-9):
    frame = cv.to_frame("pandas")
    for name, values in zip(("mse", "mse_stderr", "r2"), expected, strict=True):
        assert_allclose(frame[name], values, rtol=rtol, atol=rtol * (name == "r2"), err_msg=name)


def scores_of(cv):
    return cv.to_frame("pandas")[["mse", "mse_stderr", "r2"]].to_numpy().T
