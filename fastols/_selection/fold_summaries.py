"""Reading the rows once, into a summary for each fold."""

import operator
import zlib
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._by_key.key_summaries import KeySummaries
from fastols._by_key.key_triangles import Unions
from fastols._by_key.splits import FoldPlan, Splits, splits_of_table
from fastols._categorical.dummy_layout import DummyLayout
from fastols._core.tables.table import Table, as_doubles, flag_fitted_rows
from fastols._inputs.keys.codes import present_codes
from fastols._inputs.keys.growing_keys import KeyTuples
from fastols._inputs.keys.keys import Keys
from fastols._inputs.schema import Schema
from fastols._inputs.streams.streams import Batches
from fastols._selection.fold_rules import (
    FoldRule,
    GivenFolds,
    GroupFolds,
    RandomFolds,
    keys_by_appearance,
)
from fastols._solvers.routes import design_of


class FoldSummaries(NamedTuple):
    schema: Schema  # of all the columns that any candidate may have
    splits: Splits
    dropped: int  # rows, for a missing value


class _FittedRows(NamedTuple):
    """The rows that count in a fit. Only they are dealt, so that gaps change no other's fold."""

    flags: np.ndarray | None  # None if all do
    keys: list[Keys]
    dropped: int

    @classmethod
    def of(cls, table: Table, keys: list[Keys]) -> "_FittedRows":
        table.require_rows()
        if (targets := table.columns - table.terms) > 1:
            raise ValueError(f"cross_validate takes one target, not {targets}. Call it for each")
        if not (table.drops or table.weights):
            return cls(None, keys, 0)
        flags, dropped = flag_fitted_rows(_columns_with_gaps(table))
        return cls(flags, [replace(each, codes=each.codes[flags]) for each in keys], dropped)

    def count_among(self, rows: int) -> int:
        return rows if self.flags is None else int(np.count_nonzero(self.flags))

    def folds(self, rule: FoldRule, rows: int) -> np.ndarray:
        """Each row's fold. The others go with the fitted row before them, to keep any order."""
        if self.flags is None:
            return rule.folds_of(self.keys, rows)
        if not (count := self.count_among(rows)):
            return np.zeros(rows, np.int32)
        return np.asarray(rule.folds_of(self.keys, count)[(self.flags.cumsum() - 1).clip(0)])


def _columns_with_gaps(table: Table) -> Table:
    """The table without those features that cannot drop a row, and are slow to read in full."""
    X = table.X
    if X is None:
        return table
    if not table.drops or (X.sparse is not None and not np.isnan(X.sparse.data).any()):
        return table.without_features()
    return table if X.parts is None else DummyLayout(table).plain_side.table


def _plan_for(rule: FoldRule, is_filled: np.ndarray, rows: int) -> FoldPlan:
    if not rows:
        raise ValueError("there are no rows to fit: every row has a missing value or weight 0")
    rule.require_enough(is_filled, rows)
    return rule.plan(is_filled)


def summarise_table(
    table: Table, keys: list[Keys], rule: FoldRule, for_penalty: bool
) -> FoldSummaries:
    fitted = _FittedRows.of(table, keys)
    if isinstance(rule, RandomFolds) and rule.folds > table.rows:
        rule.require_at_least(len(keys[0].values) if keys else table.rows)
    folds = fitted.folds(rule, table.rows)
    if not (rows := fitted.count_among(table.rows)):
        design_of(table).survey()  # a bad weight is the likelier cause
    plan = _plan_for(rule, present_codes(folds, rule.folds, fitted.flags), rows)
    splits = splits_of_table(table, folds, plan, for_penalty)
    return FoldSummaries(Schema.of(table), splits, fitted.dropped)


class _Read(NamedTuple):
    summaries: KeySummaries
    dropped: int

    def merged(self, other: "_Read") -> "_Read":
        return _Read(self.summaries.merged(other.summaries), self.dropped + other.dropped)


def _read_batch(
    rule: FoldRule, into: KeySummaries | None, for_penalty: bool, table: Table, keys: list[Keys]
) -> _Read:
    """Add a stream's batch `into` its summaries, or with None, summarise a partition."""
    fitted = _FittedRows.of(table, keys)
    if into is None and type(rule) is RandomFolds:
        assert table.y is not None
        rule = rule.restarted(zlib.crc32(as_doubles(table.y).tobytes()))
    if not isinstance(rule, GivenFolds):
        keys = [Keys(fitted.folds(rule, table.rows), np.arange(rule.folds))]
    return _Read((into or KeySummaries(for_penalty)).add(table, keys), fitted.dropped)


def _groups_in(table: Table, keys: list[Keys]) -> list[KeyTuples]:
    return [keys_by_appearance(_FittedRows.of(table, keys).keys)[1]]


def summarise_batches(batches: Batches, rule: FoldRule, for_penalty: bool) -> FoldSummaries:
    if isinstance(rule, GroupFolds) and not batches.is_sequential:
        for groups in batches.reduce(_groups_in, operator.add)[0] or ():
            rule.folds_of_keys(groups)  # so that all partitions deal them alike
    into = KeySummaries(for_penalty) if batches.is_sequential else None
    read, _ = batches.reduce(partial(_read_batch, rule, into, for_penalty), _Read.merged)
    if read is None or (columns := read.summaries.columns) is None:
        raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
    read.summaries.keys.require_one_spelling(rule.label)
    triangles = read.summaries.triangles()
    sizes = np.array([triangle.moments.nobs for triangle in triangles])
    splits = _plan_for(rule, sizes > 0, int(sizes.sum())).splits(Unions(triangles).of)
    return FoldSummaries(columns.without_bases().schema, splits, read.dropped)
