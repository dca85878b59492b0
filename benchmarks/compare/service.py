"""Scoring a Parquet file, beside only reading it, or only copying it with a column added."""

import os
import tempfile
from itertools import product, repeat
from pathlib import Path

import fastols
from benchmarks.compare.processes import ROW_GROUP, run_fresh, write_parquet
from benchmarks.data import FLIGHTS, LEVELS, flights, formula, table, with_categories

SIZES = 10**7, 10**8
TARGET = 1.5
MEMORY_TARGET = 2e9

_BEFORE = """
import polars as pl, pyarrow, pyarrow.dataset, fastols
fit = fastols.load("fit.json")
lazy = pl.scan_parquet("rows.parquet")
dataset = pyarrow.dataset.dataset("rows.parquet")
fit.evaluate(fit.with_predictions(lazy.head(300_000)))  # loads the kernels
"""
_COUNT_WRITTEN = """
answer = pl.scan_parquet("out.parquet").select(pl.len()).collect().item()"""
# name: our work, and the same with no fit. Each answers with its number of rows.
_WORK = {
    "`evaluate`, Polars": (
        "answer = fit.evaluate(lazy).nobs",
        "answer = sum(map(len, lazy.collect_batches()))",
    ),
    "`evaluate`, pyarrow": (
        "answer = fit.evaluate(dataset).nobs",
        "answer = sum(map(len, dataset.to_batches()))",
    ),
    "`with_predictions`, Polars": (
        'fit.with_predictions(lazy).sink_parquet("out.parquet")' + _COUNT_WRITTEN,
        "lazy.with_columns(prediction=pl.nth(0) / pl.nth(1))"
        '.sink_parquet("out.parquet")' + _COUNT_WRITTEN,
    ),
}


def _numbers(rows, seed):
    X, y, codes = with_categories(rows, 5, LEVELS[:1], seed)
    return formula(X, codes), table(X, y, codes, "pandas text")


def _flights(rows, seed):
    return FLIGHTS, flights(rows, seed).drop(columns="plane")


_TABLES = {"6 numbers and 1 text": _numbers, "4 numbers and 4 texts": _flights}


def _measure(name, rows, folder):
    import pyarrow

    text, frame = _TABLES[name](min(rows, ROW_GROUP), seed=0)
    groups = repeat(pyarrow.Table.from_pandas(frame), rows // len(frame))
    write_parquet(groups, Path(folder, "rows.parquet"))
    os.sync()  # or writing the file would go on beside the first work
    fastols.ols(text, data=frame).save(Path(folder, "fit.json"))
    for work, programs in _WORK.items():
        ours, bare = (run_fresh(program, folder, _BEFORE) for program in programs)
        if not ours["answer"] == bare["answer"] == rows:
            raise ArithmeticError(f"{work} gave {ours['answer']:,} of {rows:,} rows")
        yield {"table": name, "work": work, "rows": rows, "ours": ours, "bare": bare}


def from_parquet(quick):
    cases = [(next(iter(_TABLES)), 5000)] if quick else product(_TABLES, SIZES)
    with tempfile.TemporaryDirectory() as folder:
        return [record for case in cases for record in _measure(*case, folder)]
