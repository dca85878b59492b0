"""Merging the summaries of two batches, whose dummies may differ."""

from typing import NamedTuple

from fastols._core.summaries.rearranging import ZEROS, with_columns
from fastols._core.summaries.triangle import Triangle, merge_triangles
from fastols._core.tables.table import Table
from fastols._formula.formulas import Coding
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.schema import Schema


class BatchColumns(NamedTuple):
    """What some batches' columns are, and how many."""

    schema: Schema
    features: int
    targets: int

    @classmethod
    def of(cls, table: Table) -> "BatchColumns":
        return cls(Schema.of(table), table.terms - 1, table.columns - table.terms)

    def __str__(self) -> str:
        features = list(self.schema.feature_names or ()) or self.features
        targets = list(self.schema.target_names or ()) or self.targets
        return f"features {features} and targets {targets}"

    @property
    def categorical(self) -> set[str]:
        encoding = self.schema.encoding
        return {variable.name for variable in encoding.levels} if encoding else set()

    @property
    def _variables(self) -> set[str]:
        if encoding := self.schema.encoding:
            return {variable.name for variable in encoding.formula.variables}
        return set(self.schema.feature_names or ())

    def has_room_for(self, batch: "BatchColumns") -> bool:
        """Whether a batch brings nothing to merge but its rows: no levels, names or options."""
        like = self.schema._replace(weighted=batch.schema.weighted, weights_name=None)
        is_known = self.schema.weighted or not batch.schema.weighted
        return is_known and not batch.categorical and self._replace(schema=like) == batch

    def _encoded_as(self, encoding: Encoding) -> "BatchColumns":
        schema = self.schema._replace(feature_names=encoding.names or None, encoding=encoding)
        return BatchColumns(schema, len(encoding.names), self.targets)

    def without_bases(self, coding: Coding | None = None) -> "BatchColumns":
        """These columns less the base levels, which are known once all the batches are in."""
        encoding = self.schema.encoding
        return self._encoded_as(encoding.finished(coding)) if encoding else self

    def merged(self, other: "BatchColumns") -> "BatchColumns":
        """The columns with the levels of both. It raises if they differ in anything else."""
        if differing := self.categorical ^ other.categorical:
            if (name := min(differing)) not in self._variables & other._variables:
                raise ValueError(f"the batches have different columns: only some have {name!r}")
            raise TypeError(f"{name!r} holds numbers in one batch, and text in another")
        if self.schema.encoding and other.schema.encoding:
            both = self.schema.encoding.merged(other.schema.encoding)
            return _merged_by_place(self._encoded_as(both), other._encoded_as(both))
        return _merged_by_place(self, other)

    def places_in(self, other: "BatchColumns") -> tuple[list[int], list[int]]:
        """The column that each feature and target has in the other's table, or else ZEROS."""
        features = list(range(self.features))
        if self.schema.encoding and other.schema.encoding:
            features = self.schema.encoding.places_in(other.schema.encoding)
        targets = range(1 + other.features, 1 + other.features + other.targets)
        return [j + 1 if j >= 0 else ZEROS for j in features], list(targets)


def _merged_by_place(first: BatchColumns, second: BatchColumns) -> BatchColumns:
    mine = first.schema
    theirs = second.schema
    features = {mine.feature_names, theirs.feature_names} - {None}
    targets = {mine.target_names, theirs.target_names} - {None}
    are_as_many = first.features == second.features and first.targets == second.targets
    if not are_as_many or len(features) > 1 or len(targets) > 1:
        raise ValueError(
            f"this batch has {second}, but those before it have {first}; the columns must be the "
            "same, in the same order"
        )
    schema = mine._replace(
        feature_names=mine.feature_names or theirs.feature_names,
        target_names=mine.target_names or theirs.target_names,
        drops=mine.drops or theirs.drops,
        weighted=mine.weighted or theirs.weighted,
        weights_name=mine.weights_name or theirs.weights_name,
    )
    return first._replace(schema=schema)


class Summarised(NamedTuple):
    columns: BatchColumns
    triangle: Triangle

    def triangle_on(self, columns: BatchColumns) -> Triangle:
        """The triangle on these columns, with zeros for the levels that its rows lack."""
        if self.columns.schema.encoding is None:
            return self.triangle
        return with_columns(self.triangle, *columns.places_in(self.columns))


def merged_triangles(first: Triangle, second: Triangle) -> Triangle:
    both = first.copy()
    merge_triangles(both, second)
    return both


def _with_dropped_of(full: Summarised, empty: Summarised) -> Summarised:
    triangle = full.triangle.copy()
    triangle.moments.dropped += empty.triangle.moments.dropped
    return full._replace(triangle=triangle)


def merged(first: Summarised, second: Summarised) -> Summarised:
    mine = first.columns
    theirs = second.columns
    if mine.categorical != theirs.categorical:
        for full, empty in ((first, second), (second, first)):
            if not empty.triangle.moments.nobs:  # a column of nothing but nulls has no type
                return _with_dropped_of(full, empty)
    both = mine.merged(theirs)
    triangle = merged_triangles(first.triangle_on(both), second.triangle_on(both))
    return Summarised(both, triangle)


def without_faded_levels(batches: Summarised) -> Summarised:
    schema = batches.columns.schema
    if not (schema.weighted and schema.encoding and schema.encoding.levels):
        return batches
    columns = batches.columns._encoded_as(schema.encoding.unfaded())
    return Summarised(columns, batches.triangle_on(columns))


def without_bases(batches: Summarised, coding: Coding | None) -> Summarised:
    columns = batches.columns.without_bases(coding)
    return Summarised(columns, batches.triangle_on(columns))
