"""Saved results as Markdown. A function whose measurements are absent raises KeyError."""

from functools import partial
from statistics import mean

from benchmarks.compare import nist, pairs, plan, verdicts
from benchmarks.compare.machine import least_seconds
from benchmarks.compare.race import US, fastest_peer, speedup
from benchmarks.compare.verdicts import (
    against,
    best_peer,
    duration,
    figure,
    megabytes,
    races,
    times,
)
from benchmarks.compare.whole_jobs import JOBS


def _table(headings, rows):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    rows = list(rows)
    if not rows:
        raise KeyError("nothing was measured")
    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def _digits(value):
    return "failed" if value is None else f"{value:.1f}"


def _hardware(machine):
    return f"{machine['processor']}, {machine['threads']} threads"


def machine(saved):
    about = saved["machine"]
    versions = (f"{name} {number or 'not installed'}" for name, number in about["versions"].items())
    return (
        f"{_hardware(about)}, {about['system']}. Measured limits: "
        f"{figure(about['bandwidth'] / 1e9)} GB/s from memory and {figure(about['flops'] / 1e9)} "
        f"GFLOP/s in float64.\n\n{', '.join(versions)}."
    )


def _fastest_cell(record):
    if not (peer := fastest_peer(record)):
        return "none"
    theirs = record["results"][peer]
    return f"{peer} {duration(theirs['seconds'])}"


def _speedup_cells(name, record):
    mine = record["results"][US]
    if not mine.get("right"):
        return [name, "failed" if "error" in mine else "wrong", "", "", "", ""]
    peer = fastest_peer(record)
    ratio = speedup(record, peer)
    theirs = record["results"].get(peer, {})
    return [
        name,
        duration(mine["seconds"]),
        _fastest_cell(record),
        f"**{times(ratio)}**" if ratio and ratio < 1 else times(ratio),
        " / ".join(filter(None, (megabytes(each.get("memory")) for each in (mine, theirs)))),
        " / ".join(_digits(each["digits"]) for each in (mine, theirs) if each),
    ]


def _share_of_limit(record, about):
    """Blank for data that a cache holds, which memory's speed does not limit."""
    least = least_seconds(record["case"], about)
    seconds = record["results"][US].get("seconds", 0)
    return f"{least / seconds:.0%}" if least and 1e-5 <= least <= seconds else ""


_SPEEDUP_HEADINGS = ["work", US, "fastest peer", "speedup", "extra memory", "digits"]


def _speedups(records, rows):
    cells = (_speedup_cells(name, record) for name, _, record in races(records, rows))
    return _table(_SPEEDUP_HEADINGS, cells)


def summary(saved):
    rows = (
        [
            *_speedup_cells(name, record),
            times(speedup(record, plan.SKLEARN)),
            _share_of_limit(record, saved["machine"]),
        ]
        for name, _, record in races(saved["records"])
    )
    return _table([*_SPEEDUP_HEADINGS, "over scikit-learn", "share of limit"], rows)


def _cell(result):
    if result is None or "error" in result:
        return "" if result is None else f"failed: `{result['error'].replace('`', '')}`"
    digits = f"{_digits(result['digits'])} digits" + ("" if result["right"] else ": wrong")
    parts = [duration(result["seconds"]), megabytes(result["memory"]), digits, result["way"]]
    return ", ".join(filter(None, parts))


def peers(saved):
    """Every contestant in every race. It is printed, and not published."""
    rows = (
        [work, name, _cell(result)]
        for work, _, record in races(saved["records"], plan.RACES)
        for name, result in record["results"].items()
    )
    return _table(["work", "contestant", "result"], rows)


def targets(saved):
    """For those who work on fastols: it is printed, and not published."""
    judged = verdicts.on_everything(saved["records"])
    rows = ([v.work, v.measured, v.target, "yes" if v.met else "**no**"] for v in judged)
    return _table(["work", "measured", "target", "met"], rows)


def _own_cells(result):
    return duration(result["seconds"]), megabytes(result["memory"]), _digits(result["digits"])


def _loop_over(record, method):
    return record["results"]["loop"]["seconds"] / record["results"][method]["seconds"]


def methods(saved):
    record = saved["records"]["methods"]
    rows = (
        [f"`{method}`", times(_loop_over(record, method)), *_own_cells(result)]
        for method, result in record["results"].items()
    )
    table = _table(["method", "speedup", "time", "extra memory", "digits"], rows)
    return (
        f"On {record['n']:,} points NumPy is {figure(_loop_over(record, 'vectorized'))} times as "
        f"fast as the loop here. The published ratio is {plan.PUBLISHED_LOOP_RATIO}.\n\n{table}"
    )


def inputs(saved):
    records = [record for key, record in saved["records"].items() if key.startswith("inputs")]
    kinds = records[0]["results"] if records else ()
    rows = ([kind, *(duration(r["results"][kind]["seconds"]) for r in records)] for kind in kinds)
    return _table(["`ols` of", *(f"{r['n']:,} x {r['p']}" for r in records)], rows)


def checks(saved):
    studies = "widths", "lengths", "stream memory", "Dask memory", "start-up"
    rows = ([v.work, v.measured] for v in verdicts.on_studies(saved["records"], studies))
    return _table(["work", "measured"], rows)


def _times_in_words(record):
    times = (f"{name} {duration(result['seconds'])}" for name, result in record["results"].items())
    return ", ".join(times)


def categories(saved):
    records = saved["records"]
    speedups = _speedups(records, plan.TABLE_ROWS)
    by_kind = _times_in_words(records[plan.TEXT])
    return f"{speedups}\n\nThe large table, by how it is held: {by_kind}."


def windows(saved):
    records = saved["records"]
    studies = (
        f"- On {record['n']:,} x {record['p']}, {name}: {_times_in_words(record)}."
        for name in plan.WINDOW_STUDIES
        for record in [records[name]]
    )
    return "\n".join([_speedups(records, plan.WINDOW_ROWS), "", *studies])


def _job_rows(name, record):
    mine = record["results"][US]
    for contestant, result in record["results"].items():
        is_ours = contestant == US
        yield [
            name if is_ours else "",
            contestant,
            duration(result["seconds"]),
            "" if is_ours else times(result["seconds"] / mine["seconds"]),
            duration(record["cold"]) if is_ours and record["cold"] else "",
            duration(result["before"]),
            megabytes(result["peak"]),
            result["lines"],
        ]


def _jobs_run(saved):
    return [(name, saved["records"][name]) for name in JOBS if name in saved["records"]]


def jobs(saved):
    headings = ["job", "library", "time", "over ours", "empty cache", "imports"]
    rows = (row for job in _jobs_run(saved) for row in _job_rows(*job))
    return _table([*headings, "peak memory", "lines"], rows)


def _pairs(saved, section):
    rows = (
        [name, duration(each["ours"]), f"{pair.other} {duration(each['other'])}", against(each)]
        for name, pair in pairs.SECTIONS[section].items()
        if (each := saved["records"].get(name))
    )
    return _table(["work", US, "beside", "ratio"], rows)


def choosing(saved):
    return f"{_speedups(saved['records'], plan.CHOOSING_ROWS)}\n\n{_pairs(saved, 'choosing')}"


def _process_cell(record):
    return f"{duration(record['seconds'])}, {megabytes(record['peak'])}"


def service(saved):
    rows = (
        [
            *(each["work"], each["table"], f"{each['rows']:,}"),
            *map(_process_cell, (each["ours"], each["bare"])),
            times(each["ours"]["seconds"] / each["bare"]["seconds"]),
        ]
        for each in saved["records"][plan.SERVICE]
    )
    return _table(["work", "columns", "rows", US, "with no fit", "ratio"], rows)


def _parquet_row(name, record):
    file, peak = map(megabytes, (record["file_size"], record["peak"]))
    return [name, file, duration(record["seconds"]), peak]


def parquet(saved):
    records = saved["records"]
    rows = (_parquet_row(name, records[name]) for name in plan.PARQUET if name in records)
    return _table(["work", "file", "time", "peak memory"], rows)


def descent(saved):
    curve = saved["records"]["descent"]
    behind = [point["p"] for point in curve if point["descent"] >= point["ols"]]
    ahead = [point["p"] for point in curve if point["p"] > max(behind, default=0)]
    if not ahead:
        outcome = f"does not overtake `ols` up to {curve[-1]['p']:,} columns"
    elif behind:
        outcome = f"overtakes `ols` between {behind[-1]:,} and {ahead[0]:,} columns"
    else:
        outcome = "is ahead of `ols` at every width"
    return f"On {curve[0]['n']:,} rows `gradient_descent` {outcome}."


def nist_digits(saved):
    scores = {name: [row[s] for s in nist.SETS] for name, row in saved["records"]["NIST"].items()}
    rows = (
        [name, *map(_digits, row), _digits(mean(score or 0 for score in row))]
        for name, row in scores.items()
        if any(score is not None for score in row)
    )
    return _table(["correct digits", *nist.SETS, "mean"], rows)


def _headline_job(name, record):
    mine = record["results"][US]
    peer, theirs = best_peer(record)
    return [
        name,
        duration(mine["seconds"]),
        f"{peer} {duration(theirs['seconds'])}",
        times(theirs["seconds"] / mine["seconds"]),
        f"{megabytes(mine['peak'])} / {megabytes(theirs['peak'])}",
        f"{mine['lines']} / {theirs['lines']}",
        duration(record["cold"]) if record["cold"] else "",
    ]


def headline(saved):
    """The README's figures."""
    headings = ["whole job, from Parquet", US, "fastest peer", "speedup", "peak memory", "lines"]
    rows = (_headline_job(*job) for job in _jobs_run(saved) if len(job[1]["results"]) > 1)
    table = _table([*headings, "first run, which compiles"], rows)
    race = saved["records"]["methods"]
    return (
        f"{table}\n\n"
        f"To fit a line to {race['n']:,} points, NumPy is {figure(_loop_over(race, 'vectorized'))} "
        "times as fast as a Python loop, and `fastols.simple` "
        f"{figure(_loop_over(race, 'jit_vectorized'))} times. Below are single calls, where "
        '"1e6 x 10" is a million rows of ten columns, and "raw BLAS" is unchecked NumPy:\n\n'
        "![Speedup of fastols over its peers](docs/images/headline.svg)\n\n"
        f"Measured on {_hardware(saved['machine'])}; "
        "[docs/performance.md](docs/performance.md) has the method, every row and every loss."
    )


def _races(saved, rows):
    return _speedups(saved["records"], rows)


_RACES = {
    "edges": plan.EDGE_ROWS,
    "effects": plan.EFFECT_ROWS,
    "shapes": plan.SHAPE_ROWS,
    "large": plan.LARGE_ROWS,
}
_TOGETHER = (machine, summary, methods, inputs, checks, descent)
_ALONE = (jobs, categories, windows, choosing, service, parquet)
SECTIONS = {name: partial(_pairs, section=name) for name in pairs.SECTIONS}
SECTIONS |= {name: partial(_races, rows=rows) for name, rows in _RACES.items()}
SECTIONS |= {section.__name__: section for section in (*_TOGETHER, *_ALONE)}
