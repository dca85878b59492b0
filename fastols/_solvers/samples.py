"""A sample: the rows of one fit, with the same methods whether they are in memory or in batches."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastols._core.checks import settled_column_sums
from fastols._core.design import Design
from fastols._core.solving.problem import QR, SVD, Model
from fastols._core.solving.solution import BAD_VALUE, Solution
from fastols._core.solving.solve import check_rows
from fastols._core.summaries.column_sums import ColumnSums
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.table import Table
from fastols._formula.terms import Term, name_of
from fastols._inputs.checksums import Checksum
from fastols._inputs.counts import Repeats
from fastols._inputs.keys.key_sets import KeySet, require_one_spelling
from fastols._inputs.keys.keys import Keys, null_rows
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._inputs.streams.streams import Batches, reduce_with_checksum
from fastols._solvers.accumulated import Accumulated, triangle_of
from fastols._solvers.fitted_rows import RowsInBatches, RowsInMemory, Transform
from fastols._solvers.merging import merged_triangles
from fastols._solvers.routes import design_of, solve_in_memory, solve_summary

_RUN_BATCHES = 64  # runs are merged in pairs, so rounding grows only with the log of their number


class TableSample:
    def __init__(self, request: Request | None, design: Design, keys: list[Keys]) -> None:
        self.request = request  # that gave the table, if it may be encoded again
        self.rows = RowsInMemory(design, keys)
        self.table = design.table
        self.terms = self.table.terms

    @classmethod
    def read(cls, request: Request) -> "TableSample":
        table, keys = request.read()
        table.require_rows()
        return cls(request, design_of(table), keys)

    @property
    def schema(self) -> Schema:
        return Schema.of(self.table)

    @property
    def factors(self) -> list[Term]:
        return [factor.term for factor in self.table.factors]

    @property
    def levels(self) -> list[KeySet]:
        return [factor.levels for factor in self.table.factors]

    @cached_property
    def totals(self) -> ColumnSums:
        """A sound `scaling`, and the columns' `moments`. It raises for a bad value."""
        design = Design(self.table)
        sums = settled_column_sums(design)
        if check_rows(sums.moments) == BAD_VALUE:
            design.refuse_bad_value()
        return sums

    @cached_property
    def triangle(self) -> Triangle:
        return triangle_of(self.table)

    @cached_property
    def repeats(self) -> Repeats | None:
        return Repeats.of(self.table)

    def solve(self, model: Model) -> Solution:
        if self.table.counts is not None and self.table.rows <= self.terms and not model.ridge:
            return solve_summary(self.triangle, model)  # a wide solve would keep no R⁻¹
        return solve_in_memory(self.rows.design, model)

    def transformed(self, transform: Transform) -> "TableSample":
        return TableSample(self.request, transform(self.rows.design), self.rows.keys)

    def with_factors(self, kept: list[int], transform: Transform) -> "TableSample":
        """The sample under a transform that changes its columns, and leaves it these factors."""
        return TableSample(None, transform(self.rows.design), self.rows.keys)

    def among(self, kept: list[np.ndarray]) -> "TableSample":
        """The rows whose absorbed levels are all `kept`, with dummies for only their categories."""
        levels = list(map(KeySet.taken, self.levels, kept))
        X = self.table.X
        if self.request and X and X.encoding and X.encoding.levels:
            return TableSample.read(replace(self.request, missing="drop", levels=levels))
        factors = [
            factor if flags.all() else factor.recoded(np.where(flags, flags.cumsum() - 1, -1), own)
            for factor, flags, own in zip(self.table.factors, kept, levels, strict=True)
        ]
        table = self.table.without_rows(null_rows(factors), factors)
        return TableSample(self.request, design_of(table), self.rows.keys)


class _FirstPass(NamedTuple):
    accumulated: Accumulated
    factors: list[Term]
    levels: list[KeySet]
    repeats: Repeats | None = None

    def merged(self, other: "_FirstPass") -> "_FirstPass":
        pairs = zip(self.levels, other.levels, strict=True)
        levels = [mine if mine is theirs else mine.joined(theirs) for mine, theirs in pairs]
        repeats = self.repeats and other.repeats and self.repeats.merged(other.repeats)
        return _FirstPass(self.accumulated.merged(other.accumulated), self.factors, levels, repeats)


def _found_in(table: Table, accumulated: Accumulated) -> _FirstPass:
    factors = [factor.term for factor in table.factors]
    levels = [factor.levels for factor in table.factors]
    return _FirstPass(accumulated, factors, levels, Repeats.of(table))


def _first_pass(by_qr: bool, table: Table, keys: list[Keys]) -> _FirstPass:
    return _found_in(table, Accumulated().added(table, by_qr).closed())


class _Runs:
    """The first pass over batches that come in turn: each is added to the run before it."""

    def __init__(self, by_qr: bool) -> None:
        self.by_qr = by_qr
        self.run = Accumulated()
        self.batches = 0

    def __call__(self, table: Table, keys: list[Keys]) -> _FirstPass | None:
        """Add a batch. Returns its levels, and the run's summary too if the run is now complete."""
        self.run = self.run.added(table, self.by_qr)
        self.batches += 1
        complete = Accumulated()
        if not self.batches % _RUN_BATCHES:
            complete, self.run = self.run, complete
        has_news = complete.columns or table.factors or table.counts is not None
        return _found_in(table, complete) if has_news else None


def _read_first(batches: Batches, by_qr: bool) -> tuple[_FirstPass, Checksum]:
    runs = _Runs(by_qr)
    measure = runs if batches.is_sequential else partial(_first_pass, by_qr)
    found, checksum = reduce_with_checksum(batches, measure, _FirstPass.merged)
    found = found or _FirstPass(Accumulated(), [], [])
    for term, levels in zip(found.factors, found.levels, strict=True):
        for part in levels.parts:
            require_one_spelling(part, repr(name_of(term)))
    return found._replace(accumulated=found.accumulated.merged(runs.run)), checksum


def accumulate(batches: Batches) -> Accumulated:
    """The summary of all the batches, which have no absorbed effects."""
    return _read_first(batches, by_qr=False)[0].accumulated


def _triangle_of(by_qr: bool, design: Design, keys: list[Keys]) -> Triangle:
    return triangle_of(design.table, by_qr)


def _with_request(batches: Batches, **changes: object) -> Batches:
    other = copy.copy(batches)
    other.request = replace(batches.request, **changes)  # type: ignore[arg-type]
    return other


class BatchSample:
    """The rows of a stream or of Dask. Making one reads them, to find their columns and levels."""

    def __init__(self, batches: Batches, model: Model, earlier: Checksum | None = None) -> None:
        self._batches = batches
        self._model = model
        self._by_qr = model.solver in (QR, SVD)
        found, self._checksum = _read_first(batches, self._by_qr)
        if earlier is not None:
            earlier.require_same(self._checksum)
        accumulated, self.factors, self.levels, self.repeats = found
        self.totals, self.schema = accumulated.ready(model)
        self.triangle = self.totals
        self.terms = self.totals.moments.terms

    @cached_property
    def rows(self) -> RowsInBatches:
        known = _with_request(self._batches, encoding=self.schema.encoding, levels=self.levels)
        return RowsInBatches(known, self._checksum, len(self.totals.moments.offsets))

    @cached_property
    def triangle(self) -> Triangle:
        """The triangle of rows that were transformed after the first pass, from another pass."""
        triangle: Triangle = self.rows.read(partial(_triangle_of, self._by_qr), merged_triangles)
        return triangle

    def solve(self, model: Model) -> Solution:
        return solve_summary(self.triangle, model)

    def transformed(self, transform: Transform) -> "BatchSample":
        other = copy.copy(self)
        vars(other).pop("triangle", None)
        other.rows = self.rows.transformed(transform)
        return other

    def with_factors(self, kept: list[int], transform: Transform) -> "BatchSample":
        other = self.transformed(transform)
        other.factors = [self.factors[k] for k in kept]
        other.levels = [self.levels[k] for k in kept]
        other.totals = other.triangle
        other.terms = other.totals.moments.terms
        return other

    def among(self, kept: Sequence[np.ndarray]) -> "BatchSample":
        levels = list(map(KeySet.taken, self.levels, kept))
        batches = _with_request(self._batches, missing="drop", levels=levels)
        return BatchSample(batches, self._model, self._checksum)


Sample = TableSample | BatchSample
