"""The containers that a matrix can come in, and the quickest way out of each."""

import numpy as np

FRAMES = ("pandas", "polars", "arrow")


def frame_of(library, columns):
    """A frame that shares the memory of a dict of columns."""
    if library == "pandas":
        import pandas

        return pandas.DataFrame(columns, copy=False)
    if library == "polars":
        import polars

        return polars.DataFrame(columns)
    import pyarrow

    return pyarrow.table(columns)


def contain(X, container, names):
    """A C-ordered matrix in another container."""
    match container:
        case "C":
            return X
        case "F":
            return np.asfortranarray(X)
        case "strided":
            return np.repeat(X, 2, axis=1)[:, ::2]
        case "sparse":
            from scipy.sparse import csr_array

            return csr_array(X)
        case "dask":
            import dask.array

            return dask.array.from_array(X, chunks=(-(-len(X) // 8), -1))
    columns = (column.copy() for column in X.T)  # each in memory of its own, as a reader gives them
    frame = frame_of(container, dict(zip(names, columns, strict=True)))
    return frame.copy() if container == "pandas" else frame  # which joins the columns in one array


def _library(given):
    return type(given).__module__.partition(".")[0]


def as_matrix(given, dtype=None):
    """What `contain` gave, as an array that BLAS can read. It copies only where it must."""
    if type(given) is not np.ndarray:
        match _library(given):
            case "scipy":
                given = given.toarray()
            case "dask":
                given = given.compute()
            case "pyarrow":
                given = np.array(as_columns(given)).T
            case _:
                given = given.to_numpy()
    return np.asarray(given, dtype, "K" if given.flags.forc else "C")


def as_columns(given):
    """The same, as contiguous columns."""
    match _library(given):
        case "polars":
            return [column.to_numpy() for column in given.get_columns()]
        case "pyarrow":
            return [column.to_numpy() for column in given.columns]
    return list(np.asfortranarray(as_matrix(given)).T)
