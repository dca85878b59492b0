"""Merging the summaries of two batches, whose dummies may differ."""

from typing import NamedTuple

from fastols._inputs.encoding.columns import Encoding
from fastols._inputs.schema import Schema
from fastols._kernels.summaries.triangle import Triangle, merge_triangles
from fastols._solvers.rearranging import with_features


class Summarised(NamedTuple):
    triangle: Triangle
    schema: Schema

    @property
    def shape(self) -> tuple[int, int]:
        """Its numbers of features and of targets."""
        moments = self.triangle.moments
        return moments.terms - 1, len(moments.offsets) - moments.terms

    def __str__(self) -> str:
        features = list(self.schema.feature_names or ()) or self.shape[0]
        targets = list(self.schema.target_names or ()) or self.shape[1]
        return f"features {features} and targets {targets}"

    def encoded_as(self, encoding: Encoding) -> "Summarised":
        """With columns of zeros for the levels that it lacks."""
        assert self.schema.encoding is not None
        triangle = with_features(self.triangle, encoding.places_in(self.schema.encoding))
        schema = self.schema._replace(feature_names=encoding.names or None, encoding=encoding)
        return Summarised(triangle, schema)


def merged_triangles(first: Triangle, second: Triangle) -> Triangle:
    both = first.copy()
    merge_triangles(both, second)
    return both


def _merged_by_place(first: Summarised, second: Summarised) -> Summarised:
    mine = first.schema
    theirs = second.schema
    features = {mine.feature_names, theirs.feature_names} - {None}
    targets = {mine.target_names, theirs.target_names} - {None}
    if first.shape != second.shape or len(features) > 1 or len(targets) > 1:
        raise ValueError(
            f"this batch has {second}, but those before it have {first}; the columns must be the "
            "same, in the same order"
        )
    schema = mine._replace(
        feature_names=mine.feature_names or theirs.feature_names,
        target_names=mine.target_names or theirs.target_names,
        drops=mine.drops or theirs.drops,
        weighted=mine.weighted or theirs.weighted,
    )
    return Summarised(merged_triangles(first.triangle, second.triangle), schema)


def _with_dropped_of(full: Summarised, empty: Summarised) -> Summarised:
    triangle = full.triangle.copy()
    triangle.moments.dropped += empty.triangle.moments.dropped
    return full._replace(triangle=triangle)


def _categorical(batch: Summarised) -> set[str]:
    encoding = batch.schema.encoding
    return {variable.name for variable in encoding.levels} if encoding else set()


def merged(first: Summarised, second: Summarised) -> Summarised:
    if differing := _categorical(first) ^ _categorical(second):
        for full, empty in ((first, second), (second, first)):
            if not empty.triangle.moments.nobs:  # a column of nothing but nulls has no type
                return _with_dropped_of(full, empty)
        raise TypeError(f"{min(differing)!r} holds numbers in one batch, and text in another")
    if first.schema.encoding and second.schema.encoding:
        both = first.schema.encoding.merged(second.schema.encoding)
        return _merged_by_place(first.encoded_as(both), second.encoded_as(both))
    return _merged_by_place(first, second)


def without_bases(batches: Summarised) -> Summarised:
    """Once all the batches are in, their base levels are known."""
    encoding = batches.schema.encoding
    return batches.encoded_as(encoding.finished()) if encoding else batches
