"""Write a panel of workers, firms and years to Parquet, and fit it in a fresh process."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

import fastols
from benchmarks.compare.processes import ROW_GROUP, write_parquet
from benchmarks.compare.timing import gauge, peak_bytes
from benchmarks.panels import careers, draw_rows

FORMULA = "y ~ x0 + x1 | worker + firm + year"
ROWS_A_WORKER = 100
# name: the module and the function that open a file
READERS = {
    "pyarrow": ("pyarrow.dataset", "dataset"),
    "polars": ("polars", "scan_parquet"),
    "duckdb": ("duckdb", "read_parquet"),
}
_MOBILITY = 0.05
_MOST_STANDARD_ERRORS = 5  # between a right slope and the true one


@dataclass(frozen=True)
class Study:
    """A worker's rows are spread evenly over the years."""

    rows: int = 10**8
    years: int = 10
    shuffled: bool = False
    reader: str = "pyarrow"


def _row_groups(study):
    rng = np.random.default_rng(0)
    workers = -(-study.rows // ROWS_A_WORKER)
    firms = careers(rng, workers, study.years, _MOBILITY)
    effects = [rng.standard_normal(size) for size in (workers, firms.max() + 1, study.years)]
    order = rng.permutation(study.rows) if study.shuffled else np.arange(study.rows)
    for start in range(0, study.rows, ROW_GROUP):
        worker, record = np.divmod(order[start : start + ROW_GROUP], ROWS_A_WORKER)
        year = record * study.years // ROWS_A_WORKER
        firm = firms[worker, year]
        _, X, y = draw_rows(rng, [worker, firm, year], effects, p=2)
        yield {"worker": worker, "firm": firm, "year": year, "x0": X[:, 0], "x1": X[:, 1], "y": y}


def write(study, path):
    import pyarrow

    write_parquet(map(pyarrow.table, _row_groups(study)), path)


def fit(path, reader):
    """Print the time of a fit, this process's peak resident memory, and the answer, as JSON."""
    module, function = READERS[reader]
    stream = getattr(import_module(module), function)(path)
    seconds, result, growth = gauge(lambda: fastols.ols(FORMULA, data=stream, progress=False))
    record = {
        "seconds": seconds,
        "peak": None if growth is None else peak_bytes(),
        "rows_read": int(result.nobs + result.n_singletons),
        "miss": float(np.abs((result.coef - 1) / result.stderr).max()),
    }
    print(json.dumps(record))


def _write_and_fit(study):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.parquet")
        write(study, path)
        program = "import sys; from benchmarks.parquet import fit; fit(*sys.argv[1:])"
        command = [sys.executable, "-c", program, path, study.reader]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        return {**asdict(study), **json.loads(output), "file_size": path.stat().st_size}


def measure(study):
    """The record of a study. Raises if the slopes are far from the true ones, or rows are lost."""
    if study.rows > 2 * ROW_GROUP:
        _write_and_fit(replace(study, rows=2 * ROW_GROUP))  # fills the cache of compiled kernels
    record = _write_and_fit(study)
    if record["rows_read"] != study.rows or not record["miss"] < _MOST_STANDARD_ERRORS:
        raise ArithmeticError(f"the answer is wrong: {record}")
    return record


def _count(text):
    return int(float(text))


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parquet", description=__doc__)
    add = parser.add_argument
    add("--rows", type=_count, default=Study.rows, help="100 for each worker; default: 1e8")
    add("--years", type=int, default=Study.years, help="at most 100; default: %(default)s")
    add("--shuffled", action="store_true", help="rows in random order, not in worker order")
    add("--reader", choices=READERS, default=Study.reader, help="default: %(default)s")
    study = Study(**vars(parser.parse_args(arguments)))
    if study.rows < 10 * ROWS_A_WORKER or not 1 <= study.years <= ROWS_A_WORKER:
        parser.error("--rows must be at least 1000, and --years from 1 to 100")
    record = measure(study)
    peak = "not measured" if record["peak"] is None else f"{record['peak'] / 1e9:.2f} GB"
    print(
        f"{study.rows:,} rows in a file of {record['file_size'] / 1e9:.2f} GB: "
        f"{record['seconds']:.1f} s, peak resident memory {peak}"
    )


if __name__ == "__main__":
    main()
