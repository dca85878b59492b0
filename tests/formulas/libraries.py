"""One pandas frame in every library. Its categorical columns become each type of text there is."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import pandas as pd
import polars as pl
import pyarrow as pa


def _categorical(frame):
    return list(frame.select_dtypes("category"))


def _pandas(dtype):
    return lambda frame: frame.astype(dict.fromkeys(_categorical(frame), dtype))


def _arrow(text_type=None):
    """In three chunks, with nulls for NaN."""

    def convert(frame):
        columns = {name: pa.array(column, from_pandas=True) for name, column in frame.items()}
        for name in _categorical(frame) if text_type else ():
            columns[name] = columns[name].dictionary_decode().cast(text_type)
        table = pa.table(columns)
        cuts = [0, min(1, len(frame)), max(len(frame) // 2, 1), len(frame)]
        return pa.concat_tables([table[start:stop] for start, stop in pairwise(cuts)])

    return convert


def _polars(dtype_of):
    def convert(frame):
        text = pl.from_arrow(_arrow(pa.string())(frame), rechunk=False)
        dtypes = {name: dtype_of(list(frame[name].cat.categories)) for name in _categorical(frame)}
        return text.cast(dtypes)

    return convert


def _lists(frame):
    return _arrow(pa.string())(frame).to_pydict()


class Library(NamedTuple):
    convert: Callable
    keeps_order: bool = False  # of the categories; else the levels are sorted


LIBRARIES = {
    "pandas objects": Library(_pandas(object)),
    "pandas text": Library(_pandas("string")),
    "pandas categorical": Library(pd.DataFrame.copy, keeps_order=True),
    "polars text": Library(_polars(lambda levels: pl.String)),
    "polars categorical": Library(_polars(lambda levels: pl.Categorical)),
    "polars enum": Library(_polars(pl.Enum), keeps_order=True),
    "arrow text": Library(_arrow(pa.string())),
    "arrow large text": Library(_arrow(pa.large_string())),
    "arrow views": Library(_arrow(pa.string_view())),
    "arrow dictionary": Library(_arrow(), keeps_order=True),
    "lists": Library(_lists),
}
