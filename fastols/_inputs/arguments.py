"""Reading the numeric arguments of a fit (X, y and the weights) into a `Table`."""

from typing import Any

from fastols._core.tables.arrays import Source
from fastols._core.tables.bad_values import refuse_uneven_gaps
from fastols._core.tables.table import Table
from fastols._inputs.frames.names import column_names, lists_names, names_columns
from fastols._inputs.frames.sources import as_source, named_source
from fastols._inputs.frames.table_shapes import from_records, with_index_levels


def check_missing(missing: str) -> bool:
    """Check the `missing` option, and return whether it drops rows."""
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    return missing == "drop"


def read_argument(value: Any, data: Any, label: str) -> Source:
    """Describe an argument as a `Source`. With `data`, it may name columns there."""
    if isinstance(value, Source):
        return value
    if data is None:
        return as_source(value, label)
    if column_names(data) is None:
        raise TypeError(f"data must be a frame or a dict of columns, not {type(data).__name__}")
    if names_columns(value):
        data = with_index_levels(data, value if lists_names(value) else [value])
    return named_source(data, value, label)


def read_table(
    X: Any,
    y: Any,
    data: Any = None,
    weights: Any = None,
    missing: str = "raise",
) -> Table:
    """Check X, y and the weights, and put them side by side in a table."""
    drops = check_missing(missing)
    features = None if X is None else read_argument(X, data, "X")
    targets = read_argument(y, data, "y")
    weighting = None if weights is None else read_argument(weights, data, "weights")
    features = features if features and features.width else None
    return Table(features, targets, weighting, drops)


def table_to_fit(X: Any, y: Any, data: Any, weights: Any, missing: str) -> Table:
    """`read_table` for entry points without formulas, text or keys. It also takes records."""
    table = read_table(from_records(X), y, from_records(data), weights, missing)
    refuse_uneven_gaps(table)
    return table
