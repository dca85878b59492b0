"""Reading the rows that are given to a finished fit, to predict or to score."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.table import Table
from fastols._formula.formulas import column_names_in
from fastols._formula.terms import Variable
from fastols._inputs.encoding.raw_rows import RawRows, as_frame, targets_in
from fastols._inputs.encoding.unseen import Unseen
from fastols._inputs.frames.names import column_names, is_a, pick
from fastols._inputs.frames.sources import (
    as_source,
    from_columns,
    from_frame,
    named_source,
    refuse_lazy_frame,
    refuse_name,
)
from fastols._inputs.frames.table_shapes import as_columns, with_index_levels
from fastols._inputs.schema import Picked, Schema


def raw_features_of(
    X: Any, schema: Schema, width: int, weights: Source | None = None, unseen: Unseen | None = None
) -> Source:
    """New rows for a fit, encoded as the fitted ones were."""
    if schema.picked:
        return _picked_features(X, schema.feature_names, schema.picked)
    if not schema.needs_encoding:
        return features_of(X, schema.feature_names, width)
    assert schema.encoding is not None
    rows = RawRows.like_fitted(schema.encoding, as_frame(X, schema.encoding), schema.drops)
    rows.note_unseen(schema.encoding, weights, unseen or ("nan" if schema.drops else "raise"))
    return rows.features(schema.encoding)


def _picked_features(X: Any, names: tuple[str, ...] | None, picked: Picked) -> Source:
    """Like `features_of`, but X may have all the columns that the features were picked from."""
    places = list(picked.places)
    is_row_by_name = is_a(X, "pandas", "Series") and set(names or ()) <= set(map(str, X.index))
    if picked.by_name and (column_names(X) is not None or is_row_by_name):
        return features_of(X, names, len(places))
    if (present := column_names(X)) is not None and len(present) == picked.width:
        return from_frame(as_columns(X), [present[j] for j in places], "X")
    source = as_source(X, "X")
    is_one_row = source.vector and source.rows == picked.width
    if source.width == len(places) and not is_one_row:
        return source
    features_of(X, None, picked.width)  # raises for another width
    if source.sparse is not None:
        return features_of(X.tocsr()[:, places], None, len(places))
    return features_of(np.asanyarray(X).reshape(-1, picked.width)[:, places], None, len(places))


def features_of(X: Any, names: tuple[str, ...] | None, width: int) -> Source:
    """New rows for a fit of `width` features: a frame's columns by name, else by position."""
    refuse_name(X, "X")
    if names and column_names(X) is not None:
        if not isinstance(X, Mapping):
            return from_frame(with_index_levels(X, names), names, "X")
        X = as_columns(X)
        return from_columns(X, names, pick(X, names, "X"), "X")
    if names and is_a(X, "pandas", "Series") and set(names) <= set(map(str, X.index)):
        return features_of(X.to_dict(), names, width)
    if isinstance(X, int | float | np.number) or (isinstance(X, np.ndarray) and not X.ndim):
        X = [X]
    source = as_source(X, "X")
    if not width:
        return Source(source.rows, 0, False, [], None, index=source.index)
    if source.vector and width > 1 and source.rows == width:
        return from_array(Table(source, None).values()[1:], "X")
    if source.width != width:
        found = (
            f"is a vector of {source.rows} values"
            if source.vector
            else f"has {source.width} columns"
        )
        raise ValueError(f"X {found}, but the fit has {width} features")
    return source


def targets_of(X: Any, y: Any, schema: Schema) -> Source:
    """Observed values: a frame's columns by name if it has the fitted ones, else by position.

    With no `y`, they are found in X by their names or their formula.
    """
    names = schema.target_names
    if y is not None:
        refuse_name(y, "y")
        is_named = names and set(names) <= set(map(str, column_names(y) or ()))
        return from_frame(y, names, "y") if is_named else as_source(y, "y")
    if column_names(X) is None:
        refuse_lazy_frame(X, "X")
    if not names or column_names(X) is None:
        raise TypeError(
            "y is needed, unless X is a frame that has the columns that y was fitted from"
        )
    if schema.encoding and (formula := schema.encoding.formula).targets:
        return targets_in(as_columns(X), formula.targets, formula.constants)
    return targets_in(as_columns(X), tuple(map(Variable, names)), ())


def weights_of(X: Any, weights: Any) -> Source | None:
    """The weights of new rows, given as values or as the name of a column of the frame X."""
    if isinstance(weights, Source):
        return weights
    if isinstance(weights, str) and column_names(X) is not None:
        return named_source(with_index_levels(X, [weights]), weights, "weights")
    refuse_name(weights, "weights")
    return None if weights is None else as_source(weights, "weights")


def needed_columns(schema: Schema, width: int, has_targets: bool) -> list[str] | None:
    """The columns that a fit reads from a frame; None if it takes them all, by position."""
    if schema.encoding:
        variables = schema.encoding.formula.variables
        targets = schema.encoding.formula.targets
    elif (schema.picked and not schema.picked.by_name) or (width and not schema.feature_names):
        return None
    else:
        variables = list(map(Variable, schema.feature_names or ()))
        targets = ()
    if has_targets:
        variables += targets or map(Variable, schema.target_names or ())
    return column_names_in(variables)
