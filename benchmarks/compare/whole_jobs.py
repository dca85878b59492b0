"""Running the scripts of `benchmarks/jobs/`, each in a fresh process, and the files they read."""

import ast
import os
import re
import statistics
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import panels
from benchmarks.compare.machine import installed
from benchmarks.compare.processes import run_fresh
from benchmarks.compare.race import US
from benchmarks.data import flights

TARGET = 10
_SCRIPTS = Path(__file__).parents[1] / "jobs"
_ROUNDS = 3
_SLOW = 30  # seconds; a script that takes longer runs only once
_AGREEMENT = 1e-3  # lassos on other folds choose other penalties
_DAYS = 1000


def _flights(rows):
    days = np.random.default_rng(0).integers(365, size=rows)
    return flights(rows).assign(day=days)


def _workers(rows):
    (worker, firm, year), X, wage = panels.panel("movers 5%", rows, 2)
    union = (X[:, 0] > 0).astype(np.int8)
    keys = {"worker": worker, "firm": firm, "year": 2010 + year}
    return pd.DataFrame(keys | {"union": union, "tenure": X[:, 1], "wage": wage})


def _returns(rows):
    """Each stock's daily return beside those of three factors, in the order of the dates."""
    rng = np.random.default_rng(0)
    stocks = max(rows // _DAYS, 8)
    factors = rng.normal(0.001, 0.01, (_DAYS, 3))
    returns = factors @ rng.normal(1, 0.5, (3, stocks)) + rng.normal(0, 0.02, (_DAYS, stocks))
    frame = pd.DataFrame(factors.repeat(stocks, axis=0), columns=["market", "size", "value"])
    frame["date"] = pd.bdate_range("2020-01-01", periods=_DAYS).repeat(stocks)
    frame["stock"] = np.tile(10_000 + np.arange(stocks), _DAYS)
    return frame.assign(ret=returns.ravel())


class _Script(NamedTuple):
    imports: str
    work: str

    @classmethod
    def read(cls, name):
        lines = (_SCRIPTS / f"{name}.py").read_text(encoding="utf-8").splitlines()
        statements = ast.parse("\n".join(lines)).body
        last = max(s.end_lineno for s in statements if isinstance(s, ast.Import | ast.ImportFrom))
        return cls("\n".join(lines[:last]), "\n".join(lines[last:]))

    @property
    def lines(self):
        """How many are neither blank nor comments."""
        return len(re.findall(r"^ *[^#\s]", "\n".join(self), re.MULTILINE))

    def run(self, folder, **variables):
        return run_fresh(self.work, folder, self.imports, **variables)


def _summarised(script, runs):
    medians = {
        key: statistics.median(run[key] for run in runs) for key in ("seconds", "before", "peak")
    }
    return medians | {"lines": script.lines}


class Job(NamedTuple):
    name: str  # that its scripts start with
    frame: Callable  # from a number of rows
    rows: int
    peers: dict[str, str]  # the end of each one's script's name, by its distribution

    def measure(self, quick):
        """Each contestant's seconds, those of its imports, its peak memory and its lines."""
        ends = {US: US} | {peer: end for peer, end in self.peers.items() if installed(peer)}
        scripts = {name: _Script.read(f"{self.name}_{end}") for name, end in ends.items()}
        with tempfile.TemporaryDirectory() as folder:
            self.frame(8000 if quick else self.rows).to_parquet(Path(folder, "rows.parquet"))
            os.sync()  # or writing the file would go on beside the first script
            cache = {} if quick else {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
            cold = None if quick else scripts[US].run(folder, **cache)["seconds"]
            runs = {name: [script.run(folder, **cache)] for name, script in scripts.items()}
            for _, name in product(range(0 if quick else _ROUNDS - 1), scripts):
                if runs[name][0]["seconds"] < _SLOW:
                    runs[name].append(scripts[name].run(folder, **cache))
        answers = {name: each[0]["answer"] for name, each in runs.items()}
        tolerance = 0.05 if quick else _AGREEMENT
        if not all(np.allclose(each, answers[US], rtol=tolerance) for each in answers.values()):
            raise ArithmeticError(f"the answers differ: {answers}")
        results = {name: _summarised(script, runs[name]) for name, script in scripts.items()}
        return {"cold": cold, "results": results}


JOBS = {
    "choose a lasso for 2e6 flights, and score it": Job(
        "prediction", _flights, 2 * 10**6, {"scikit-learn": "sklearn"}
    ),
    "three fits of a panel of 5e6 rows, and their table": Job(
        "panel", _workers, 5 * 10**6, {"pyfixest": "pyfixest"}
    ),
    "betas and Fama-MacBeth on 5e6 returns": Job(
        "factors", _returns, 5 * 10**6, {"polars-ols": "polars_ols", "polars-ds": "polars_ds"}
    ),
}
