"""Keys of any type and library name the same levels. Bad ones raise."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastols
from fastols import ols
from tests.effects.dummies import DummyRegression, assert_same_fit
from tests.effects.panels import ROWS, panel


def _text(keys):
    return [f"firm {key}" for key in keys]


def _dates(keys):
    return np.datetime64("2020-01-01") + keys


KINDS = {
    "list": lambda keys: keys.tolist(),
    "int8": lambda keys: (keys * 20 - 120).astype(np.int8),
    "int32": lambda keys: keys.astype(np.int32),
    "far apart": lambda keys: (keys - 6) * 10**18,
    "uint64": lambda keys: np.uint64(2**64 - 1) - keys.astype(np.uint64),
    "strided": lambda keys: np.repeat(keys.astype(np.int32), 2)[::2],
    "swapped": lambda keys: keys.astype(">i4"),
    "float": lambda keys: keys / 3,
    "float16": lambda keys: keys.astype(np.float16),
    "bool": lambda keys: keys > 5,
    "text": _text,
    "unicode": lambda keys: np.array(_text(keys)),
    "bytes": lambda keys: np.array(_text(keys), "S"),
    "mixed": lambda keys: np.array([str(k) if k % 2 else k for k in keys.tolist()], object),
    "decimal": lambda keys: [decimal.Decimal(key) / 4 for key in keys.tolist()],
    "dates": _dates,
    "python dates": lambda keys: _dates(keys).tolist(),
    "nanoseconds": lambda keys: np.datetime64("2020-01-01", "ns") + keys,
    "durations": lambda keys: keys.astype("m8[s]"),
    "pandas text": lambda keys: pd.Series(_text(keys)),
    "pandas nullable": lambda keys: pd.Series(keys, dtype="Int16"),
    "pandas index": pd.Index,
    "pandas unused levels": lambda keys: pd.Categorical(keys, categories=range(40, -1, -1)),
    "pandas aware": lambda keys: pd.Series(_dates(keys)).dt.tz_localize("Asia/Tokyo"),
    "pandas periods": lambda keys: pd.Series(_dates(keys)).dt.to_period("D"),
    "pandas intervals": lambda keys: pd.cut(pd.Series(keys), np.arange(-1, 13)),
    "polars text": lambda keys: pl.Series(_text(keys)),
    "polars categorical": lambda keys: pl.Series(_text(keys), dtype=pl.Categorical),
    "polars enum": lambda keys: pl.Series(_text(keys), dtype=pl.Enum(_text(range(20)))),
    "polars dates": lambda keys: pl.Series(_dates(keys)),
    "polars times": lambda keys: pl.Series([datetime.time(key) for key in keys]),
    "arrow": pa.array,
    "arrow chunks": lambda keys: pa.chunked_array([_text(keys[:9]), _text(keys[9:])]),
    "arrow dictionary": lambda keys: pa.array(_text(keys)).dictionary_encode(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_keys(rng, kind):
    X, y, (firm, year) = panel(rng, "balanced")
    keys = KINDS[kind](firm)
    firm = firm > 5 if kind == "bool" else firm
    truth = DummyRegression(X, y, [firm, year])
    fit = ols(X, y, absorb=[keys, year])
    assert truth.answer.error(fit.coef) <= 1e-11
    assert len(fit.effects["f0"]) == len(set(firm))
    assert_allclose(y - fit.predict(X, absorb=[keys, year]), truth.residuals, atol=1e-9)
    assert_allclose(ols(X, y, absorb=keys).coef, ols(X, y, absorb=firm).coef, rtol=1e-12)
    combined = ols(X, y, absorb=[(keys, year // 3)])
    assert_allclose(combined.coef, ols(X, y, absorb=2 * firm + year // 3).coef, rtol=1e-12)
    assert len(combined.effects["f0:f1"]) == 2 * len(set(firm))


@pytest.fixture
def data(rng):
    X, y, (firm, year) = panel(rng, "balanced")
    columns = {"a": X[:, 0], "b": X[:, 1], "y": y, "firm": _text(firm), "year": year}
    return pd.DataFrame(columns | {"state": firm % 2})


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table, dict])
def test_ways_to_name_factors(data, library):
    factors = [data.firm.to_numpy(), (10 * data.state + data.year).to_numpy()]
    truth = DummyRegression(data[["a", "b"]].to_numpy(), data.y.to_numpy(), factors)
    frame = library(data)
    for fit in [
        ols("y ~ a + b | firm + state:year", data=frame),
        ols("y ~ . | firm + state:year", data=frame),
        ols("y ~ 0 + a + b | C(firm) + C(state):C(year)", data=frame),
        ols("y ~ a + b | firm", data=frame, absorb="state:year"),
        ols("y ~ .", data=frame, absorb=["firm", "state:year"]),
        ols(["a", "b"], "y", data=frame, absorb=["firm", ("state", "year")]),
        ols(data[["a", "b"]], data.y, absorb=[data.firm, (data.state, data.year)]),
    ]:
        assert_same_fit(fit, truth)
        assert fit.terms == ("a", "b")
        assert_allclose(data.y - fit.predict(frame), truth.residuals, atol=1e-9)
    assert list(fit.effects) == ["firm", "state:year"]


def test_levels_of_a_pandas_index(data):
    expected = ols("y ~ a | firm + year", data=data, cov_type="cluster", clusters="firm")
    indexed = data.set_index(["firm", "year"])
    options = {"data": indexed, "cov_type": "cluster", "clusters": "firm"}
    for fit in [
        ols("y ~ a | firm + year", **options),
        ols("a", "y", absorb=["firm", "year"], **options),
        ols(
            indexed.a, indexed.y, absorb=indexed.index, cov_type="cluster", clusters=data.firm.array
        ),
    ]:
        assert_array_equal(fit.stderr, expected.stderr)
        assert_array_equal(fit.predict(indexed), expected.predict(data))


def test_a_matrix_of_keys_and_sparse_features(rng):
    X, y, factors = panel(rng, "three")
    X[rng.random(X.shape) < 0.6] = 0
    truth = DummyRegression(X, y, factors)
    for features in (X, sparse.csr_array(X), sparse.csc_array(X), X.tolist()):
        assert_same_fit(ols(features, y, absorb=np.column_stack(factors)), truth)


def test_inputs_are_never_changed(rng):
    X, y, factors = panel(rng, "unbalanced")
    given = [X, y, np.ones(ROWS), *(keys.astype(np.int32) - 1 for keys in factors)]
    copies = [each.copy() for each in given]
    ols(X, y, weights=given[2], absorb=given[3:])
    for each, copy in zip(given, copies, strict=True):
        assert_array_equal(each, copy)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"absorb": "plant"}, ValueError, "plant"),
        ({"absorb": []}, ValueError, "absorb"),
        ({"absorb": np.arange(5)}, ValueError, "72 rows, but absorb has 5"),
        ({"absorb": np.zeros((ROWS, 2, 2))}, ValueError, "absorb"),
        ({"absorb": np.arange(ROWS)}, ValueError, "all are singletons"),
        ({"absorb": np.where(np.arange(ROWS) == 7, np.nan, 1)}, ValueError, "absorb.*row 7"),
        ({"absorb": np.full(ROWS, np.nan), "missing": "drop"}, ValueError, "no rows"),
        ({"absorb": pd.Series(np.ones(ROWS), range(1, ROWS + 1))}, ValueError, "index"),
        ({"absorb": "firm", "weights": np.zeros(ROWS)}, ValueError, "weight"),
        ({"absorb": "firm", "weights": -np.ones(ROWS)}, ValueError, "weights.*row 0"),
        ({"absorb": ["firm", "year"], "cov_type": "HC2"}, ValueError, "one absorbed factor"),
        ({"absorb": ["firm", "year"], "cov_type": "HC3"}, ValueError, "one absorbed factor"),
    ],
)
def test_bad_arguments(data, options, error, message):
    with pytest.raises(error, match=message):
        ols(["a", "b"], "y", data=data, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named(data, value):
    data.loc[71, "b"] = value
    with pytest.raises(ValueError, match=r"row 71.*'b'"):
        ols("y ~ a + b | firm", data=data)


def test_what_effects_do_not_allow(data):
    fit = ols("y ~ a | firm + year", data=data)
    with pytest.raises(ValueError, match="more than one absorbed factor"):
        fit.influence(data)
    with pytest.raises(ValueError, match="no intervals"):
        fit.predict_interval(data)
    with pytest.raises(TypeError, match="absorb="):
        fit.predict(np.ones((3, 1)))
    with pytest.raises(KeyError, match="firm"):
        fit.effects["plant"]
    with pytest.raises(ValueError, match="all the fitted rows"):
        ols("y ~ a | firm", data=data).influence(data[:50])
    with pytest.raises(ValueError, match="no rows"):
        ols("y ~ a | firm", data=data[:0])
    with pytest.raises(ValueError, match="only ols and iv"):
        fastols.rolling("y ~ a | firm", data=data, window=9)


def test_decimals_that_one_float_would_hold_are_different_levels():
    keys = [decimal.Decimal("0.1"), decimal.Decimal("0.10000000000000000000001")] * 2
    fit = ols([0, 0, 1, 1], [1, 5, 2, 6], absorb=keys)
    assert_allclose(fit.predict([0, 0, 1, 1], absorb=keys), [1, 5, 2, 6])


def test_one_row_of_a_frame_is_predicted_with_one_feature():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 5, 2, 6], "firm": list("abab")})
    assert_allclose(ols("y ~ x | firm", data=frame).predict(frame.iloc[3]), [6])
