"""Equal keys are one group, and a null key is none, whichever library holds them."""

from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fastols import grouped, ols

# The row at 2 has no key. The two before it have the slope 2, and the two after it 5.
X = [0, 1, 7, 0, 1]
Y = [0, 2, 9, 1, 6]
ZEROS = [0.0, -0.0, None, 1.0, 1.0]
TEXT = ["a", "a", None, "b", "b"]
IDS = [UUID(int=1), UUID(int=1), None, UUID(int=2), UUID(int=2)]
HUGE = [2**100, 2**100, None, 2**100 + 1, 2**100 + 1]
DECIMALS = [Decimal("0.1"), Decimal("0.1"), None, Decimal("0.2"), Decimal("0.2")]


def assert_two_groups(by, keys):
    fits = grouped(X, Y, by=by, missing="drop")
    assert list(fits.keys) == [keys[0], keys[-1]]
    assert fits.coef[:, 0] == pytest.approx([2, 5])


ARROW_KEYS = {
    "float64": (pa.array(ZEROS), ZEROS),
    "float32": (pa.array(ZEROS, pa.float32()), ZEROS),
    "float16": (pa.array(ZEROS).cast(pa.float16()), ZEROS),
    "dictionary of floats": (pa.array(ZEROS).dictionary_encode(), ZEROS),
    "string_view": (pa.array(TEXT, pa.string_view()), TEXT),
    "binary_view": (pa.array(TEXT, pa.binary_view()), [b"a", b"b"]),
    "dictionary of views": (pa.table(pl.DataFrame({"k": TEXT}, {"k": pl.Categorical}))["k"], TEXT),
    "uuid": (pa.array([key and key.bytes for key in IDS], pa.uuid()), IDS),
    "runs": (pc.run_end_encode(pa.array(["c", *TEXT]))[1:], TEXT),
    "decimal32": (pa.array(DECIMALS, pa.decimal32(3, 1)), DECIMALS),
    "bool8": (pa.array([0, 0, None, 1, 2], pa.int8()).view(pa.bool8()), [False, True]),
}


@pytest.mark.parametrize("kind", ARROW_KEYS)
def test_arrow_keys(kind):
    column, keys = ARROW_KEYS[kind]
    column = column.chunk(0) if isinstance(column, pa.ChunkedArray) else column
    chunked = pa.chunked_array([column[:1], column[1:1], column[1:]])
    for by in (column, chunked, pd.Series(pd.arrays.ArrowExtensionArray(chunked))):
        assert_two_groups(by, keys)


@pytest.mark.parametrize(
    ("by", "keys"),
    [
        (pl.Series(ZEROS), ZEROS),
        (pd.Series(ZEROS, dtype="Float64"), ZEROS),
        (pd.Series(ZEROS, dtype=object), ZEROS),
        (pl.Series(HUGE, dtype=pl.Int128), HUGE),
        (pl.Series(DECIMALS), DECIMALS),
        (pl.Series(IDS, dtype=pl.Object), IDS),
        (np.array(["a", "a", pd.NA, "b", "b"], object), TEXT),
        (np.ma.masked_equal([1, 1, -999, 2, 2], -999), [1, 2]),
        (np.ma.masked_equal([1.0, 1, -999, 2, 2], -999)[:, None], [1, 2]),
        (np.ma.array(list("aa?bb"), mask=[0, 0, 1, 0, 0]), TEXT),
        (list(np.ma.masked_equal([1, 1, -999, 2, 2], -999)), [1, 2]),
    ],
)
def test_other_keys(by, keys):
    assert_two_groups(by, keys)


def test_signed_zeros_are_one_cluster(rng):
    keys = rng.choice([0.0, -0.0, 1.0, 2.0], 200)
    table = pa.table({"x": rng.random(200), "y": rng.random(200), "k": keys})
    design = np.column_stack([np.ones(200), table["x"]])
    solver = np.linalg.pinv(design)
    scores = solver * (table["y"] - design @ (solver @ table["y"]))
    sums = np.array([scores[:, keys == key].sum(axis=1) for key in (0, 1, 2)])
    expected = np.sqrt((sums**2).sum(axis=0) * 3 / 2 * 199 / 198)
    for data in (table, table.to_batches(7), duckdb.from_arrow(table)):
        fit = ols("x", "y", data=data, cov_type="cluster", clusters="k")
        np.testing.assert_allclose(fit.stderr, expected, rtol=1e-10)


@pytest.mark.parametrize("index", [["firm"], ["firm", "year"]])
def test_a_key_may_name_an_index_level(index):
    frame = pd.DataFrame({"x": X, "y": Y, "firm": TEXT, "year": 2020}).set_index(index)
    fits = grouped("x", "y", data=frame, by=["firm", "year"], missing="drop")
    assert list(fits.keys) == [("a", 2020), ("b", 2020)]
    np.testing.assert_allclose(fits.predict(frame), [0, 2, np.nan, 1, 6], atol=1e-12)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8", "u8"])
def test_integer_keys_at_both_ends_of_their_type(dtype):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for values in ([highest, lowest], [highest, highest - 2], [lowest + 2, lowest]):
        keys = np.array(values * 100, dtype)
        fits = grouped(None, np.tile([1.0, 2.0], 100), by=keys)
        assert list(fits.keys) == sorted(values)
        assert list(fits.intercept) == [2.0, 1.0]
