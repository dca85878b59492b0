"""Saved results as Markdown. A function whose measurements are absent raises KeyError."""

from functools import partial
from statistics import mean

from benchmarks.compare import nist, pairs, plan, verdicts
from benchmarks.compare.machine import least_seconds
from benchmarks.compare.peers import PEERS
from benchmarks.compare.race import US, fastest_peer, speedup
from benchmarks.compare.verdicts import against, duration, figure, megabytes, races, times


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


def _speedup_cells(name, record):
    mine, peer = record["results"][US], fastest_peer(record)
    if not mine.get("right"):
        return [name, "failed" if "error" in mine else "wrong", "", "", "", ""]
    return [
        name,
        duration(mine["seconds"]),
        f"{peer} {duration(record['results'][peer]['seconds'])}" if peer else "none",
        times(speedup(record, peer)),
        megabytes(mine["memory"]),
        _digits(mine["digits"]),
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
        [*_speedup_cells(name, record), _share_of_limit(record, saved["machine"])]
        for name, _, record in races(saved["records"])
    )
    return _table([*_SPEEDUP_HEADINGS, "share of limit"], rows)


def _cell(result):
    if result is None or "error" in result:
        return "" if result is None else "failed"
    parts = [duration(result["seconds"]), megabytes(result["memory"])]
    digits = f"{_digits(result['digits'])} digits"
    return "<br>".join(
        [*filter(None, parts), digits if result["right"] else f"**{digits}: wrong**"]
    )


def peers(saved):
    run = races(saved["records"])
    names = [n for n in (US, *PEERS) if any(n in record["results"] for _, _, record in run)]
    rows = ([name, *(_cell(record["results"].get(n)) for n in names)] for name, _, record in run)
    failures = [
        f"- {peer}, {name}: `{result['error'].replace('`', '')}`"
        for name, _, record in run
        for peer, result in record["results"].items()
        if "error" in result
    ]
    table = _table(["work", *names], rows)
    return "\n".join([table, "", "The failures:", "", *failures]) if failures else table


def losses(saved):
    slower = [
        [name, peer, f"{times(1 / ratio)} as fast"]
        for name, _, record in races(saved["records"], plan.RACES)
        if (ratio := speedup(record, peer := fastest_peer(record))) and ratio < 1
    ]
    if not slower:
        return "No peer with a right answer is faster in any row."
    return _table(["work", "faster peer", "by"], slower)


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
    rows = (
        [name, f"{record['n']:,} x {record['p']}", *_own_cells(result)]
        for key, record in saved["records"].items()
        if key.startswith("inputs")
        for name, result in record["results"].items()
    )
    return _table(["input", "shape", "time", "extra memory", "digits"], rows)


def checks(saved):
    rows = ([v.work, v.measured] for v in verdicts.on_studies(saved["records"]))
    return _table(["work", "measured"], rows)


def _contestant_row(name, record):
    result = record["results"][name]
    if "error" in result:
        return [name, f"failed: `{result['error'].replace('`', '')}`", "", "", "", ""]
    seconds, memory, digits = _own_cells(result)
    digits = digits if result["right"] else f"**{digits}: wrong**"
    ratio = "" if name == US else times(speedup(record, name))
    return [name, result["way"], seconds, memory, digits, ratio]


def categories(saved):
    """It names its own machine, since it may be measured without the other sections."""
    records, headings = saved["records"], ["time", "extra memory", "digits"]
    parts = []
    for work, _, record in races(records, plan.TABLE_ROWS):
        rows = (_contestant_row(name, record) for name in record["results"])
        parts.append(_table([work, "best way", *headings, "speedup of fastols"], rows))
    if plan.TEXT in records:
        results = records[plan.TEXT]["results"]
        rows = ([kind, *_own_cells(result)] for kind, result in results.items())
        parts.append(_table([f"{plan.CATEGORIES}, as", *headings], rows))
    if not parts:
        raise KeyError("nothing was measured")
    return "\n\n".join([*parts, machine(saved)])


def _beside_peers(saved, rows, studies=()):
    """The speedups; each contestant's time, extra memory, digits and best way; any `studies`."""
    run = races(saved["records"], rows)
    names = [n for n in (US, *PEERS) if any(n in record["results"] for _, _, record in run)]

    def cell(name, result):
        if result and "error" in result:
            return f"failed: `{result['error'].replace('`', '')}`"
        return _cell(result) + (f"<br>{result['way']}" if result and name != US else "")

    cells = ([work, *(cell(n, r["results"].get(n)) for n in names)] for work, _, r in run)
    speedups = _speedups(saved["records"], rows)
    contestants = _table(["work", *names], cells)
    return "\n\n".join([speedups, contestants, *studies, _measured_on(saved, names)])


def _measured_on(saved, contestants):
    """For a section that may be measured without the others."""
    about = saved["machine"]
    libraries = [US, *(PEERS[name][0] for name in contestants if name != US)]
    versions = ", ".join(f"{name} {about['versions'][name]}" for name in libraries)
    return f"Measured on {_hardware(about)}, with {versions}."


def _window_study(record):
    rows = ([window, *_own_cells(result)] for window, result in record["results"].items())
    headings = ["time", "extra memory", "digits"]
    return _table([f"window, on {record['n']:,} x {record['p']}", *headings], rows)


def windows(saved):
    records = saved["records"]
    studies = [_window_study(records[name]) for name in plan.WINDOW_STUDIES if name in records]
    return _beside_peers(saved, plan.WINDOW_ROWS, studies)


def edges(saved):
    speedups = _speedups(saved["records"], plan.EDGE_ROWS)
    return f"{speedups}\n\n{_measured_on(saved, [US])}"


def effects(saved):
    return _beside_peers(saved, plan.EFFECT_ROWS)


def _pairs(saved, section):
    rows = (
        [name, duration(each["ours"]), f"{pair.other} {duration(each['other'])}", against(each)]
        for name, pair in pairs.SECTIONS[section].items()
        if (each := saved["records"].get(name))
    )
    return _table(["work", US, "beside", "ratio"], rows)


def choosing(saved):
    return _beside_peers(saved, plan.CHOOSING_ROWS, [_pairs(saved, "choosing")])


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


def shapes(saved):
    return _beside_peers(saved, plan.SHAPE_ROWS)


def large(saved):
    return _beside_peers(saved, plan.LARGE_ROWS)


def _parquet_row(name, record):
    file, peak = map(megabytes, (record["file_size"], record["peak"]))
    return [name, file, duration(record["seconds"]), peak]


def parquet(saved):
    records = saved["records"]
    rows = (_parquet_row(name, records[name]) for name in plan.PARQUET if name in records)
    table = _table(["work", "file", "time", "peak resident memory"], rows)
    return f"{table}\n\n{_measured_on(saved, [US])}"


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
    rows = (
        [
            f"{p['p']:,}",
            *map(duration, (p["ols"], p["descent"])),
            p["iterations"],
            _digits(p["digits"]),
        ]
        for p in curve
    )
    table = _table(
        ["columns", "`ols`", "`gradient_descent`", "iterations", "digits agreeing"], rows
    )
    return f"On {curve[0]['n']:,} rows `gradient_descent` {outcome}.\n\n{table}"


def nist_digits(saved):
    scores = {name: [row[s] for s in nist.SETS] for name, row in saved["records"]["NIST"].items()}
    rows = (
        [name, *map(_digits, row), _digits(mean(score or 0 for score in row))]
        for name, row in scores.items()
        if any(score is not None for score in row)
    )
    return _table(["correct digits", *nist.SETS, "mean"], rows)


def headline(saved):
    """The README's figures."""
    rows = []
    for name, row, record in races(saved["records"], plan.RACES):
        if row.headline and (ratio := speedup(record, peer := fastest_peer(record))):
            mine, theirs = (duration(record["results"][who]["seconds"]) for who in (US, peer))
            sklearn = times(speedup(record, plan.SKLEARN))
            rows.append([name, mine, f"{peer} {theirs}", times(ratio), sklearn])
    table = _table(["work", US, "fastest peer", "speedup", "over scikit-learn"], rows)
    race = saved["records"]["methods"]
    return (
        f"![Speedup of fastols over its peers](docs/images/headline.svg)\n\n{table}\n\n"
        f"On {race['n']:,} points, NumPy is {figure(_loop_over(race, 'vectorized'))} times as fast "
        f"as a Python loop, and `fastols.simple` {figure(_loop_over(race, 'jit_vectorized'))} "
        f"times. Measured on {_hardware(saved['machine'])}; "
        "[docs/performance.md](docs/performance.md) has every row and every loss."
    )


_TOGETHER = (machine, summary, peers, methods, inputs, checks, descent, losses)
_ALONE = (edges, categories, windows, effects, choosing, service, shapes, large, parquet)
SECTIONS = {name: partial(_pairs, section=name) for name in pairs.SECTIONS}
SECTIONS |= {section.__name__: section for section in (*_TOGETHER, *_ALONE)}
