"""The tour's steps for text and categories."""

import numpy as np
import pyarrow as pa
from numpy.testing import assert_allclose

import fastols
from tests.kernels.memory import naive


def categories(rng):
    """Few rows fill blocks with dummies, and many follow their levels, also on threads."""
    for n, width in [(131, 1), (5_003, 1), (20_011, 9)]:
        numbers = rng.standard_normal((n, width))
        g = np.arange(n) % (3 if n < 1000 else 61)
        h = rng.integers(3, size=n)
        y = rng.standard_normal(n)
        data = {f"x{j}": column.copy() for j, column in enumerate(numbers.T)}
        formula = f"y ~ {' + '.join(data)} + C(g) + C(h):x0"
        data |= {"g": (2 * g).astype(np.int8), "h": h, "y": y}
        dummies = np.eye(g.max() + 1)[g, 1:]
        X = np.column_stack([numbers, dummies, np.eye(3)[h, 1:] * numbers[:, :1]])
        weights = rng.random(n)
        fit = fastols.ols(formula, data=data, weights=weights, missing="drop")
        assert_allclose(fit.params, naive.fit(X, y, weights), atol=1e-10)
        fit = fastols.ols(formula, data=data, cov_type="HC3")
        assert_allclose(fit.stderr, naive.white_errors(X, y, 2), rtol=1e-9)
        assert_allclose(fit.residuals(data), naive.residuals(X, y), atol=1e-10)
        alone = fastols.ols(formula, data=data, cov_type="cluster", clusters=np.arange(n))
        assert_allclose(alone.stderr / naive.white_errors(X, y, 0), (n / alone.df_resid) ** 0.5)
        limits = fastols.ols(formula, data=data).predict_interval(data, kind="confidence")
        Q, _ = np.linalg.qr(naive.design(X))
        assert_allclose(np.corrcoef(np.ptp(limits, axis=1) ** 2, (Q * Q).sum(axis=1))[0, 1], 1)


def text_keys(rng):
    """The last text ends where its buffer does."""
    for n in (37, 70_001):
        codes = rng.integers(min(n // 9, 2_000), size=n)
        texts = [("é" * (code % 11) + str(code)).encode() for code in codes]
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.array(bytearray(b"".join(texts))))]
        column = pa.Array.from_buffers(pa.string(), n, buffers)
        for kind in (pa.string(), pa.large_string(), pa.string_view()):
            fits = fastols.grouped(None, codes, by=column.cast(kind))
            assert fits.intercept.tolist() == [int(key.lstrip("é")) for key in fits.keys]


def groups_that_lack_levels(rng):
    """In memory, and in batches of which the later ones bring new keys and levels."""
    rows = np.arange(301)
    x, y = rng.standard_normal((2, 301))
    data = {"x": x, "y": y, "g": rows % 2 + rows // 151, "key": rows // 101}
    batches = [{name: data[name][part] for name in data} for part in np.split(rows, [9, 140, 250])]
    X = np.column_stack([x, data["g"] == 1, data["g"] == 2])
    for source in (data, batches):
        fits = fastols.grouped("y ~ x + C(g)", data=source, by="key")
        assert_allclose(fits.params[0], [*naive.fit(X[:101, :2], y[:101]), np.nan])
        assert_allclose(fits.params[1], naive.fit(X[101:202], y[101:202]))
        predicted = fits.predict(data, by=data["key"])
        assert_allclose(predicted[202:], y[202:] - naive.residuals(X[202:], y[202:]))
