"""The summaries of scikit-learn's splits: from one pass, where the splits are made of folds."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import indexable

from fastols._by_key.splits import FoldPlan, Split, Splits, among_rows, splits_of_table, summary_of
from fastols._core.tables.table import Table
from fastols._core.wide import Summary


class RowNumbers(NamedTuple):
    """The rows to fit, and those to score. Either may repeat a row."""

    training: np.ndarray
    held_out: np.ndarray


class _Folds(NamedTuple):
    """Fold k is what split k holds out. One more fold has any rows that no split holds out."""

    codes: np.ndarray
    plan: FoldPlan


def row_numbers_of(cv: Any, X: Any, y: Any, rows: int, **params: Any) -> Iterator[RowNumbers]:
    X, y = indexable(X, y)
    places = np.arange(rows)  # by which a mask or a list becomes numbers
    splits = iter(check_cv(cv).split(X, y, **params))
    if (first := next(splits, None)) is None:
        raise ValueError("cv gave no splits: an iterator can be used only once")
    return (
        RowNumbers(*(places[np.asarray(rows)] if len(rows) else places[:0] for rows in split))
        for split in chain([first], splits)
    )


def _consecutive_folds(cv: Any, rows: int) -> _Folds | None:
    """The folds of an unshuffled `KFold`, whose lists of rows take longer to make than to fit."""
    cv = check_cv(cv) if cv is None or isinstance(cv, int) else cv
    if type(cv) is not KFold or cv.shuffle or cv.n_splits > rows:
        return None
    folds = np.arange(cv.n_splits, dtype=np.int32)
    sizes = rows // len(folds) + (folds < rows % len(folds))
    return _Folds(folds.repeat(sizes), FoldPlan.leaving_each_out(len(folds), folds))


def _as_folds(splits: list[RowNumbers], rows: int) -> _Folds | None:
    """None unless no row is held out twice, and each split fits whole folds, once each."""
    codes = np.full(rows, len(splits), np.int32)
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
        training.append(folds)
    count = len(splits) + bool(sizes[-1])
    return _Folds(codes, FoldPlan(count, range(len(splits)), training.__getitem__))


def _summary_among(table: Table, rows: np.ndarray) -> Summary:
    return summary_of(among_rows(table, np.bincount(rows, minlength=table.rows)), for_penalty=True)


def splits_of(table: Table, cv: Any, X: Any, y: Any, **params: Any) -> Splits:
    """The splits that `cv` makes of a table, which holds X and y, for penalised fits."""
    if (folds := _consecutive_folds(cv, table.rows)) is None:
        numbers = list(row_numbers_of(cv, X, y, table.rows, **params))
        if (folds := _as_folds(numbers, table.rows)) is None:
            each = [Split(*(partial(_summary_among, table, rows) for rows in n)) for n in numbers]
            return Splits(partial(summary_of, table, for_penalty=True), each)
    return splits_of_table(table, *folds, for_penalty=True)
