"""Ways to hold X. Each takes an array or a CSR matrix."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse


def dense(X):
    return X.toarray() if scipy.sparse.issparse(X) else X


def columns_of(X, prefix="x"):
    return {f"{prefix}{j}": column for j, column in enumerate(dense(X).T.copy())}


def _masked(X):
    masked = np.ma.masked_invalid(dense(X))
    return np.ma.array(masked.filled(7), mask=masked.mask)


def _arrow(columns):
    """In two chunks, and with nulls for NaN."""
    table = pa.table({name: pa.array(c, from_pandas=True) for name, c in columns.items()})
    return pa.concat_tables([table[:1], table[1:]])


# A dict of columns -> a frame
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": _arrow}
SPARSE = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_matrix}

CONTAINERS = {
    "array": dense,
    "fortran": lambda X: np.asfortranarray(dense(X)),
    "strided": lambda X: dense(X).repeat(2, axis=1)[:, ::2],
    "masked": _masked,
    **{name: lambda X, frame=frame: frame(columns_of(X)) for name, frame in FRAMES.items()},
    **SPARSE,
}
