"""Windows of fastols against each other: by time or by rows, and short or long."""

from dataclasses import replace

from benchmarks.compare import ours, references
from benchmarks.compare.cases import Case
from benchmarks.compare.studies import compare_ways
from benchmarks.compare.timing import FULL, QUICK
from benchmarks.compare.window_cases import WindowData
from benchmarks.data import ROWS_A_DAY


def _compare(windows, quick):
    """`windows` maps a label to the fields of its case."""
    plain = WindowData(Case("rolling", 2000 if quick else 10**6, 3))
    ways = {}
    judges = {}
    for label, fields in windows.items():
        data = WindowData(replace(plain.case, **fields), (plain.X, plain.y))
        ways[label] = ours.rolling(data)
        judges[label] = references.judge(data, {})
    results = compare_ways(ways, judges, QUICK if quick else FULL)
    return {"n": plain.case.n, "p": plain.case.p, "results": results}


def by_time(quick):
    """Windows by time, after one by rows that is as long on average."""
    rows = 90 * ROWS_A_DAY
    durations = {f'"{duration}"': {"duration": duration} for duration in ("90d", "3mo")}
    return _compare({f"{rows} rows": {"size": rows}, **durations}, quick)


def by_length(quick):
    """Ever longer windows, the shortest first."""
    lengths = [10**power for power in range(1, 4 if quick else 6)]
    windows = {f"{length:,} rows": {"size": length} for length in lengths}
    return _compare({**windows, "expanding": {}}, quick)
