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
_times = {"seconds": _seconds, "before": _start - _launch}
print(json.dumps(_times | {"peak": peak_bytes(), "answer": answer}))
"""


def write_parquet(tables, path):
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def run_fresh(work, folder, before="", **variables):
    """The seconds of the code `work` and of that `before` it, the peak memory, and its `answer`."""
    steps = [before, "_start = _now()", work, "_seconds = _now() - _start", _REPORT]
    program = "\n".join(["from time import perf_counter as _now", "_launch = _now()", *steps])
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment)
    return json.loads(output.splitlines()[-1])
