"""The summaries of scikit-learn's splits: from one pass, where the splits are made of folds."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, check_cv

from fastols._by_key.key_triangles import Unions, triangles_by_key
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table, as_doubles
from fastols._solvers.accumulated import triangle_of

_MOST_FOLDS = 64  # whose lists of rows are held at once


class Split(NamedTuple):
    """The numbers of the rows to fit, and of those to score. Either may repeat a row."""

    training: np.ndarray
    held_out: np.ndarray


class SplitTriangles(NamedTuple):
    training: Triangle
    held_out: Triangle


class _Folds(NamedTuple):
    """Fold k is what split k holds out. One more fold has any rows that no split holds out."""

    codes: np.ndarray
    training: list[list[int]]  # the folds that each split fits


def splits_of(cv: Any, X: Any, y: Any, rows: int, **params: Any) -> Iterator[Split]:
    places = np.arange(rows)  # by which a mask or a list becomes numbers
    splits = iter(check_cv(cv).split(X, y, **params))
    if (first := next(splits, None)) is None:
        raise ValueError("cv gave no splits: an iterator can be used only once")
    return (Split(places[train], places[test]) for train, test in chain([first], splits))


def _consecutive_folds(cv: Any, rows: int) -> _Folds | None:
    """The folds of an unshuffled `KFold`, whose lists of rows take longer to make than to fit."""
    cv = check_cv(cv) if cv is None or isinstance(cv, int) else cv
    if type(cv) is not KFold or cv.shuffle or not cv.n_splits <= min(rows, _MOST_FOLDS):
        return None
    folds = np.arange(cv.n_splits, dtype=np.int8)
    sizes = rows // len(folds) + (folds < rows % len(folds))
    return _Folds(folds.repeat(sizes), [np.delete(folds, k).tolist() for k in folds])


def _as_folds(splits: list[Split], rows: int) -> _Folds | None:
    """None unless no row is held out twice, and each split fits whole folds, once each."""
    codes = np.full(rows, len(splits), np.int8)
    for k, split in enumerate(splits):
        codes[split.held_out] = k
    sizes = np.bincount(codes, minlength=len(splits) + 1)
    if sizes[:-1].tolist() != [len(split.held_out) for split in splits]:
        return None
    training = []
    for split in splits:
        is_fitted = np.zeros(rows, bool)
        is_fitted[split.training] = True
        folds = np.flatnonzero(np.bincount(codes[split.training]))
        if not 0 < sizes[folds].sum() == np.count_nonzero(is_fitted) == len(split.training):
            return None
        training.append(folds.tolist())
    return _Folds(codes, training)


def among_rows(table: Table, rows: np.ndarray) -> Table:
    """The table with a weight of 0 for all other rows, which spares a copy of X."""
    counts = np.bincount(rows, minlength=table.rows)
    weights = counts * as_doubles(table.weights) if table.weights else counts
    return Table(table.X, table.y, from_array(weights, "sample_weight"), labels=table.labels)


def split_triangles(
    table: Table, cv: Any, X: Any, y: Any, **params: Any
) -> Iterator[SplitTriangles]:
    """The triangles of each split of the table, which holds X and y."""
    if (folds := _consecutive_folds(cv, table.rows)) is None:
        splits = splits_of(cv, X, y, table.rows, **params)
        first = list(islice(splits, _MOST_FOLDS + 1))
        if len(first) > _MOST_FOLDS or (folds := _as_folds(first, table.rows)) is None:
            for split in chain(first, splits):
                yield SplitTriangles(*(triangle_of(among_rows(table, rows)) for rows in split))
            return
    count = max(len(folds.training), int(folds.codes.max()) + 1)
    triangles = triangles_by_key(table, folds.codes, count)
    unions = Unions(triangles)
    for training, held_out in zip(folds.training, triangles, strict=False):
        yield SplitTriangles(unions.of(training), held_out)
