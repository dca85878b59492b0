"""Work on a Parquet file, timed in a fresh process, whose whole memory counts."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROW_GROUP = 10**6
_REPORT = """
import json
from benchmarks.compare.timing import peak_bytes
print(json.dumps({"seconds": _seconds, "peak": peak_bytes(), "answer": answer}))
"""


def write_parquet(tables, path):
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def run_fresh(work, folder, before="", **variables):
    """The seconds of the code `work`, the process's peak memory, and the `answer` that it sets."""
    clock = "from time import perf_counter as _now\n_start = _now()"
    program = "\n".join([before, clock, work, "_seconds = _now() - _start", _REPORT])
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment)
    return json.loads(output.splitlines()[-1])
