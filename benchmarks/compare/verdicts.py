"""Each measurement beside its target. Targets are not saved, so old results follow new ones."""

from dataclasses import dataclass
from itertools import pairwise

from benchmarks.compare import pairs, plan, service, whole_jobs
from benchmarks.compare.cases import RIGHT_DIGITS
from benchmarks.compare.race import US, fastest_peer, speedup
from benchmarks.compare.studies import PLAIN_INPUT


@dataclass(frozen=True)
class Verdict:
    work: str
    measured: str
    target: str
    met: bool


def figure(value):
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def times(ratio):
    return "" if ratio is None else f"{figure(ratio)}x"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def megabytes(size):
    return "" if size is None else f"{size / 1e6:,.{0 if size >= 1e7 else 1}f} MB"


def races(records, rows=plan.ROWS):
    """The name, row and record of every race that was run, in the plan's order."""
    return [(name, row, records[name]) for name, row in rows.items() if name in records]


def on_race(name, row, record):
    peer = fastest_peer(record) if row.against == plan.FASTEST else row.against
    ratio, mine = speedup(record, peer), record["results"][US]
    if ratio is not None:
        measured = f"{times(ratio)} {peer}"
    else:
        measured = "no peer to compare" if mine.get("right") else "no right answer"
    against = "" if row.against == plan.FASTEST else f" {row.against}"
    return Verdict(name, measured, f"{row.target:g}x{against}", (ratio or 0) >= row.target)


def _methods(record):
    results = record["results"]
    ratio = results["loop"]["seconds"] / results["jit_vectorized"]["seconds"]
    target = plan.LOOP_TARGET
    yield Verdict("`simple` against the Python loop", times(ratio), f"{target}x", ratio >= target)


def _inputs(record):
    results, shape = record["results"], f"{record['n']:,} x {record['p']}"
    for name, result in results.items():
        if name != PLAIN_INPUT:
            ratio, target = result["seconds"] / results[PLAIN_INPUT]["seconds"], plan.INPUT_TARGET
            measured = f"{times(ratio)} the time of {PLAIN_INPUT}"
            yield Verdict(f"{name}, {shape}", measured, f"at most {target}x", ratio <= target)
    if results[PLAIN_INPUT]["memory"] is not None:
        most, target = max(result["memory"] for result in results.values()), plan.MEMORY_TARGET
        work = f"extra memory, the most of any input, {shape}"
        yield Verdict(work, megabytes(most), f"under {megabytes(target)}", most < target)


def _cliffs(work, axis, curve):
    def cost(point):
        return point["seconds"] / (point["n"] * (point["p"] + 1))

    step, where = max((cost(b) / cost(a), b[axis]) for a, b in pairwise(curve))
    span = f"{axis} from {curve[0][axis]:,} to {curve[-1][axis]:,}"
    measured, target = f"{times(step)}, at {axis} = {where:,}", plan.STEP_TARGET
    yield Verdict(f"{work}, {span}", measured, f"under {target}x", step < target)


def _growth(work, record):
    short, long = record
    if short["memory"] is not None:
        yield Verdict(
            f"extra memory of {work}, {short['n']:,} and {long['n']:,} rows",
            f"{megabytes(short['memory'])} and {megabytes(long['memory'])}",
            f"under {megabytes(plan.MEMORY_TARGET)} apart",
            long["memory"] - short["memory"] < plan.MEMORY_TARGET,
        )


def _start_up(record):
    ours, theirs, compiling = record[US], record[plan.SKLEARN], record["compiling"]
    yield Verdict(
        "new process, import and first `ols`, kernels cached",
        f"{duration(ours)}, {ours / theirs:.2f} of scikit-learn's {duration(theirs)}",
        f"at most {plan.START_UP_TARGET}",
        ours / theirs <= plan.START_UP_TARGET,
    )
    work, target = "new process, import and first `ols`, compiling", plan.COMPILE_TARGET
    yield Verdict(work, duration(compiling), f"under {target} s", compiling < target)


def against(record):
    """Our time beside another's, in words."""
    ratio = record["ours"] / record["other"]
    return f"{times(ratio)} as long" if ratio > 1 else f"{times(1 / ratio)} as fast"


def _on_pair(name, record):
    target = pairs.PAIRS[name].target
    is_met = record["ours"] <= target * record["other"]
    return Verdict(name, against(record), against({"ours": target, "other": 1}), is_met)


def _on_service(record):
    work = f"{record['work']}, {record['rows']:,} rows of {record['table']}"
    ours, bare = record["ours"], record["bare"]
    ratio = ours["seconds"] / bare["seconds"]
    yield Verdict(work, times(ratio), f"at most {service.TARGET}x", ratio <= service.TARGET)
    most = service.MEMORY_TARGET
    yield Verdict(work, megabytes(ours["peak"]), f"under {megabytes(most)}", ours["peak"] < most)


_STEP = "largest step in time per value"
_STUDIES = {
    "methods": _methods,
    "inputs 10": _inputs,
    "inputs 50": _inputs,
    "widths": lambda curve: _cliffs(_STEP, "p", curve),
    "lengths": lambda curve: _cliffs(_STEP, "n", curve),
    "stream memory": lambda record: _growth("a stream", record),
    "Dask memory": lambda record: _growth("a Dask fit", record),
    "start-up": _start_up,
}


def on_studies(records, names=_STUDIES):
    return [v for name in names if name in records for v in _STUDIES[name](records[name])]


def on_tables(records):
    for name, row, record in races(records, plan.TABLE_ROWS):
        yield on_race(name, row, record)
        memory, target = record["results"][US].get("memory"), plan.MEMORY_TARGET
        if name == plan.CATEGORIES and memory is not None:
            limit = f"under {megabytes(target)}"
            yield Verdict("its extra memory", megabytes(memory), limit, memory < target)
    if plan.TEXT in records:
        results, target = records[plan.TEXT]["results"], plan.TEXT_TARGET
        for kind in ("pandas text", "Polars text"):
            ratio = results[kind]["seconds"] / results["pandas categorical"]["seconds"]
            measured = f"{times(ratio)} the time of pandas categorical"
            yield Verdict(kind, measured, f"at most {target}x", ratio <= target)


def on_memory(row, record):
    """Our extra memory beside that of the row's peer; None with no target or no measurement."""
    mine, theirs = (record["results"].get(name, {}).get("memory") for name in (US, row.against))
    if row.memory_share is None or mine is None or not theirs:
        return None
    measured = f"{mine / theirs:.2f} of {row.against}'s"
    return Verdict(
        "its extra memory", measured, f"under {row.memory_share}", mine / theirs < row.memory_share
    )


def on_rows(records, rows):
    for name, row, record in races(records, rows):
        if row.target:
            yield on_race(name, row, record)
        if verdict := on_memory(row, record):
            yield verdict


def on_window_study(record):
    """Each window's time beside that of the first."""
    (plain, first), *others = record["results"].items()
    target = plan.WINDOW_TARGET
    for window, result in others:
        ratio = result["seconds"] / first["seconds"]
        is_right = min(result["digits"], first["digits"]) >= RIGHT_DIGITS
        yield Verdict(
            window,
            f"{times(ratio)} the time of {plain}" if is_right else "no right answer",
            f"at most {target}x",
            is_right and ratio <= target,
        )


def _on_parquet(name, record):
    if (peak := record["peak"]) is not None:
        limit = f"under {megabytes(plan.PARQUET_TARGET)}"
        yield Verdict(name, megabytes(peak), limit, peak < plan.PARQUET_TARGET)


def best_peer(job):
    """The name and result of the fastest peer in a whole job's record."""
    peers = {name: result for name, result in job["results"].items() if name != US}
    return min(peers.items(), key=lambda item: item[1]["seconds"])


def _on_job(name, record):
    if len(record["results"]) > 1:
        ratio = best_peer(record)[1]["seconds"] / record["results"][US]["seconds"]
        yield Verdict(name, times(ratio), f"{whole_jobs.TARGET}x", ratio >= whole_jobs.TARGET)


def on_everything(records):
    others = {name: row for name, row in plan.RACES.items() if name not in plan.TABLE_ROWS}
    judged = [*on_rows(records, others), *on_tables(records), *on_studies(records)]
    for name, record in records.items():
        if name in plan.WINDOW_STUDIES:
            judged += on_window_study(record)
        elif name in pairs.PAIRS:
            judged.append(_on_pair(name, record))
        elif name in whole_jobs.JOBS:
            judged += _on_job(name, record)
        elif name == plan.SERVICE:
            judged += [verdict for each in record for verdict in _on_service(each)]
        elif name in plan.PARQUET:
            judged += _on_parquet(name, record)
    return judged
