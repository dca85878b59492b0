"""A table of flights, and the same rows as each kind of frame and stream."""

import itertools

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset


def flights(rng, n, carriers="ABCD"):
    frame = pd.DataFrame(
        {
            "distance": rng.uniform(100, 3000, n),
            "hour": rng.integers(5, 23, n),
            "carrier": np.array(list(carriers))[rng.permutation(n) % len(carriers)],
            "origin": rng.choice(["x", "y", "z"], n, p=[0.6, 0.3, 0.1]),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    effect = frame.carrier.map(ord) % 7 + 3 * (frame.origin == "y")
    return frame.assign(delay=frame.distance / 500 + frame.hour + effect + rng.normal(size=n))


def with_gaps(frame):
    rows = np.arange(len(frame))
    return frame.assign(
        distance=frame.distance.mask(rows % 11 == 3),
        carrier=frame.carrier.mask(rows % 13 == 5),
        delay=frame.delay.mask(rows % 17 == 2),
    )


def pieces(frame):
    cuts = [0, 1, 1, 8, len(frame) // 2, len(frame)]
    return [frame[start:stop] for start, stop in itertools.pairwise(cuts)]


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": arrow,
    "dict": lambda frame: {name: frame[name].to_numpy() for name in frame},
}
STREAMS = {
    "list": pieces,
    "iterator": lambda frame: map(pl.from_pandas, pieces(frame)),
    "function": lambda frame: lambda: iter(pieces(frame)),
    "reader": lambda frame: arrow(frame).to_reader(37),
    "dataset": lambda frame: pyarrow.dataset.dataset(arrow(frame).to_batches(37)),
    "duckdb": lambda frame: duckdb.from_arrow(arrow(frame)),
    "lazy": lambda frame: pl.concat([pl.from_pandas(frame[:9]), pl.from_pandas(frame[9:])]).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=4),
}
EVERY_KIND = FRAMES | STREAMS


def collected(result):
    """Any result of `with_predictions` as an Arrow table."""
    for method in ("compute", "collect", "read_all"):
        result = getattr(result, method)() if hasattr(type(result), method) else result
    return arrow(result) if isinstance(result, pd.DataFrame) else pa.table(result)
