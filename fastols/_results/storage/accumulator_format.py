"""An accumulator as the groups of fields that docs/saving.md describes."""

from typing import NamedTuple

from fastols._json_fields import Fields, read_field, read_optional_field
from fastols._results.storage.schema_format import read_schema, schema_document
from fastols._results.storage.triangle_format import read_triangle, triangle_document
from fastols._solvers.accumulated import Accumulated
from fastols._solvers.merging import BatchColumns


class AccumulatorParts(NamedTuple):
    intercept: bool
    batches: Accumulated


def accumulator_document(parts: AccumulatorParts) -> Fields:
    columns, triangle, *_ = parts.batches.closed()
    if columns is None or triangle is None:
        return {"intercept": parts.intercept, "triangle": None}
    encoding = columns.schema.encoding
    schema = columns.schema._replace(intercept=encoding is None or encoding.formula.intercept)
    saved = schema_document(schema)
    return {"intercept": parts.intercept, **saved, "triangle": triangle_document(triangle)}


def read_accumulator(fields: Fields) -> AccumulatorParts:
    intercept = read_field(fields, "intercept", bool)
    if (saved := read_optional_field(fields, "triangle", dict)) is None:
        return AccumulatorParts(intercept, Accumulated())
    triangle = read_triangle(saved)
    terms = triangle.moments.terms
    targets = len(triangle.moments.offsets) - terms
    schema = read_schema(fields, targets, terms)._replace(intercept=True)
    return AccumulatorParts(
        intercept, Accumulated(BatchColumns(schema, terms - 1, targets), triangle)
    )
