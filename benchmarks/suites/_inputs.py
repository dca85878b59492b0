"""The same numbers in each container that fastols reads."""

import importlib

import numpy as np

from . import data


def names(X):
    return [f"x{j}" for j in range(X.shape[1])]


def columns(X):
    return dict(zip(names(X), np.ascontiguousarray(X.T), strict=True))


def _library(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise NotImplementedError(f"{name} is not installed") from None


LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: (1000 * X).astype(np.int64),
    "pandas": lambda X: _library("pandas").DataFrame(columns(X)),
    "polars": lambda X: _library("polars").DataFrame(columns(X)),
    "arrow": lambda X: _library("pyarrow").table(columns(X)),
}


def arrow_batches(X, y, count, **others):
    """`count` Arrow tables with the columns of X, "y", and any `others`."""
    table = _library("pyarrow").table({**columns(X), "y": y, **others})
    rows = -(-len(y) // count)
    return [table.slice(start, rows) for start in range(0, len(y), rows)]


def formula_and_table(n, levels, kind="pandas categorical"):
    """Five numbers and categorical variables with so many `levels`."""
    for name in ("pandas", "polars", "pyarrow") if kind == "Polars text" else ("pandas",):
        _library(name)
    X, y, codes = data.with_categories(n, 5, levels)
    return data.formula(X, codes), data.table(X, y, codes, kind)
